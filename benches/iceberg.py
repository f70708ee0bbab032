"""Measures Iceberg tables in a local folder against their targets, and checks what each run stored.

append: an append to a new table, in turn with plain Parquet, both in ZSTD.
load:   a first deduplicated load, in turn with one of a tenth of the rows.
update: a change to 1% of a deduplicated table's keys, in turn with PyIceberg's `upsert` on the same table.

Run it with the acceptance suite's Python:
  source integration_tests/acceptance/setup.sh && "$ACCEPTANCE_PYTHON" benches/iceberg.py
A wrong result ends it with an error. A missed target is only reported.
"""

import argparse
import hashlib
import json
import os
import shutil
import subprocess
import sys
from dataclasses import dataclass
from importlib.metadata import version
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory

import polars as pl
import pyarrow.parquet as pq
from pyiceberg.table import StaticTable

import dataset
from bench import setup, warm_page_cache
from cases import CONNECTOR
from dataset import FIRST_EMITTED_AT, GENERATION_ID, MB, SYNC_ID, Dataset
from harness import Json, clean_environment
from job import BUCKET, HERE
from results import Series, Usage
from row_count import count_rows
from tables import table

CORES, ROWS_PER_STATE, NAMESPACE, STREAM = 2, 10_000, "public", "orders"
ICEBERG = {"format_type": "Iceberg", "compression_codec": "ZSTD"}
PARQUET = {**ICEBERG, "format_type": "Parquet"}
MOST_APPEND_RATIO, UPDATE_LIMIT_MB, LEAST_UPSERT_RATIO, MOST_LOAD_RATIO = 1.15, 256, 5, 13
# PyIceberg is not run again once it has needed this long.
SLOW_RUN_S = 25
LOADED, UPDATED = 1, 2
FIELDS = {
    "id": {"type": "integer"},
    "version": {"type": "integer"},
    "customer_id": {"type": "integer"},
    "status": {"type": "string"},
    "amount": {"type": "number"},
    "email": {"type": "string"},
    "created_at": {"type": "string", "format": "date-time"},
}
STATUSES = ["delivered", "shipped", "paid", "pending", "cancelled", "refunded"]
FIGURES = ["Seconds", "CPU s", "Peak MB", "Runs"]


def orders(keys: pl.DataFrame) -> pl.LazyFrame:
    """The row for each `id` and `version`. It depends on nothing else, so a check can work it out again."""

    def draw(seed: int, below: int) -> pl.Expr:
        return ((pl.col("id") * 4 + pl.col("version")).hash(seed) % below).cast(pl.Int64)

    created_at = pl.from_epoch(FIRST_EMITTED_AT // 1000 - draw(5, 10**8), "s")
    return keys.lazy().with_columns(
        customer_id=draw(1, 2_000_000),
        status=draw(2, len(STATUSES)).replace_strict(dict(enumerate(STATUSES))),
        amount=(draw(3, 100_000) / 100).round(2),
        email=pl.format("user{}@example.org", draw(4, 10**7)),
        created_at=created_at.dt.strftime("%Y-%m-%dT%H:%M:%SZ"),
    )


def keys_of(rows: int, row_version: int) -> pl.DataFrame:
    """In random order: all of a table's keys for its load, and 1% of them for its update."""
    ids = pl.int_range(rows, eager=True).shuffle(seed=row_version)
    chosen = ids if row_version == LOADED else ids.head(rows // 100)
    return chosen.to_frame("id").with_columns(version=pl.lit(row_version, pl.Int64))


def generate(keys: pl.DataFrame, path: Path) -> None:
    emitted_at = pl.lit(FIRST_EMITTED_AT)
    record = pl.struct(
        namespace=pl.lit(NAMESPACE), stream=pl.lit(STREAM), data=pl.struct(*FIELDS), emitted_at=emitted_at
    )
    with path.open("wb") as file:
        for number, batch in enumerate(keys.iter_slices(ROWS_PER_STATE)):
            messages = orders(batch).select(type=pl.lit("RECORD"), record=record).collect()
            position = {"stream_descriptor": {"name": STREAM, "namespace": NAMESPACE}, "stream_state": {"n": number}}
            state = json.dumps({"type": "STATE", "state": {"type": "STREAM", "stream": position}})
            file.write(f"{messages.write_ndjson()}{state}\n".encode())


def keyed_data(home: Path, rows: int, row_version: int) -> Dataset:
    """The cached messages for a table of so many rows, made anew if they are missing or the generator has changed."""
    folder, keys = home / "data" / f"keyed-{rows}-v{row_version}", keys_of(rows, row_version)
    messages, catalog, stamp = folder / "messages.jsonl", folder / "catalog.json", folder / "stamp.txt"
    # Polars' hashes and shuffles differ between its versions.
    generator = hashlib.sha256(Path(__file__).read_bytes() + version("polars").encode()).hexdigest()
    if not stamp.exists() or stamp.read_text() != generator:
        print(f"generating {messages}", file=sys.stderr)
        folder.mkdir(parents=True, exist_ok=True)
        stamp.unlink(missing_ok=True)
        stream = {"name": STREAM, "namespace": NAMESPACE, "json_schema": {"type": "object", "properties": FIELDS}}
        configured = {
            "stream": {**stream, "supported_sync_modes": ["incremental"]},
            "sync_mode": "incremental",
            "destination_sync_mode": "append_dedup",
            "primary_key": [["id"]],
            "cursor_field": ["version"],
            "generation_id": GENERATION_ID,
            "minimum_generation_id": 0,
            "sync_id": SYNC_ID,
        }
        catalog.write_text(json.dumps({"streams": [configured]}))
        generate(keys, messages)
        stamp.write_text(generator)
    return Dataset(messages, catalog, keys.height, messages.stat().st_size)


@dataclass(frozen=True)
class Lake:
    """A local bucket, and the two writers of its one table."""

    arguments: argparse.Namespace
    folder: Path

    @property
    def bucket(self) -> Path:
        return self.folder / "out" / BUCKET

    @property
    def location(self) -> Path:
        return self.bucket / "data" / NAMESPACE / STREAM

    def reset(self, saved: Path | None = None) -> None:
        """A table's metadata has absolute paths, so a saved one works only where it was written."""
        shutil.rmtree(self.bucket, ignore_errors=True)
        self.bucket.mkdir(parents=True)
        if saved:
            shutil.copytree(saved, self.location)

    def table(self) -> StaticTable:
        return StaticTable.from_metadata(str(self.location))

    def launch(self, name: str, command: list[object], stdin: Path, timeout_s: int) -> tuple[Usage, str]:
        """What the command used, and what it printed."""
        report = self.folder / "usage.txt"
        line = list(map(str, [sys.executable, "-IS", HERE / "launch.py", report, CORES, timeout_s, *command]))
        # Otherwise this run would wait for the writing of generated data or of a restored table.
        os.sync()
        warm_page_cache(stdin)
        with stdin.open("rb") as file:
            done = subprocess.run(line, stdin=file, env=clean_environment(), capture_output=True, text=True)
        if done.returncode:
            printed = done.stdout[-1000:] + done.stderr[-2000:]
            sys.exit(f"{name} failed, or took over {timeout_s} s (exit {done.returncode}):\n{printed}")
        return Usage(*map(float, report.read_text().split())), done.stdout

    def write(self, series: Series, data: Dataset, **settings: object) -> None:
        """Adds one run of the connector to the series."""
        config: Json = {
            "s3_endpoint": self.bucket.parent.as_uri(),
            "s3_bucket_name": BUCKET,
            "s3_bucket_path": "data",
            "s3_bucket_region": "us-east-1",
            "format": ICEBERG,
            **settings,
        }
        (path := self.folder / "config.json").write_text(json.dumps(config))
        command = [self.arguments.connector, "write", "--config", path, "--catalog", data.catalog]
        usage, _ = self.launch(CONNECTOR, command, data.messages, self.arguments.timeout)
        add(series, usage)

    def upsert(self, series: Series, rows: Path) -> None:
        """Adds one run of PyIceberg to the series, whose `failure` then names any limit that stopped it."""
        seconds, megabytes = self.arguments.peer_timeout, self.arguments.peer_memory_mb
        command = [sys.executable, HERE / "peer_pyiceberg.py", self.location, rows, seconds, megabytes]
        *figures, outcome = self.launch("PyIceberg", command, Path(os.devnull), seconds + 60)[1].split()
        series.failure = {"done": None, "time": f"{seconds} s", "memory": f"{megabytes} MB"}[outcome]
        add(series, Usage(*map(float, figures)))

    def check_keys(self, writer: str, rows: int, updated: bool) -> None:
        """PyIceberg must find each key once, with the values of its latest version."""
        columns = ("id", "version", "customer_id")
        found = pl.DataFrame(self.table().scan(selected_fields=columns).to_arrow()).select(columns).sort("id")
        keys = keys_of(rows, LOADED)
        if updated:
            keys = keys.update(keys_of(rows, UPDATED), on="id")
        if not found.equals(orders(keys).select(columns).sort("id").collect()):
            counts = (
                f"{found.height} rows, {found['id'].n_unique()} keys, {(found['version'] == UPDATED).sum()} updated"
            )
            sys.exit(f"{writer} left wrong rows in the table of {rows} keys: {counts}")


def series_of(part: str, tool: str, data: Dataset) -> Series:
    return Series(part, "", tool, data.size, data.rows)


def add(series: Series, usage: Usage) -> None:
    series.runs.append(usage)
    print(f"{series.case}, {series.tool}: {usage.wall_s:.2f} s, {usage.peak_mb:.0f} MB", file=sys.stderr)


def figures(series: Series) -> list[str]:
    bound, cpu_s = "> " if series.failure else "", median(run.cpu_s for run in series.runs)
    cells = [f"{series.wall_s:.2f}", f"{cpu_s:.2f}", f"{series.peak_mb:.0f}"]
    return [series.tool, *(bound + cell for cell in cells), str(len(series.runs))]


def verdict(met: bool) -> str:
    return "met" if met else "MISSED"


def append(lake: Lake, arguments: argparse.Namespace) -> str:
    data = dataset.load(arguments.home, "mixed", arguments.size_mb)
    plain, ours = series_of("append", "Parquet", data), series_of("append", "Iceberg", data)
    for number in range(arguments.append_repeats):
        # They take turns to go first.
        for series in (ours, plain) if number % 2 else (plain, ours):
            lake.reset()
            lake.write(series, data, format=PARQUET if series is plain else ICEBERG)
            if series is plain:
                rows = sum(map(count_rows, lake.bucket.rglob("*.parquet")))
            else:
                rows = lake.table().scan(selected_fields=("id",)).to_arrow().num_rows
            if rows != data.rows:
                sys.exit(f"{series.tool} has {rows} of {data.rows} rows")
            series.output_bytes = sum(path.stat().st_size for path in lake.bucket.rglob("*") if path.is_file())
    ratio = ours.time_over(plain)
    cpu_ratio = median(a.cpu_s / b.cpu_s for a, b in zip(ours.runs, plain.runs, strict=True))
    title = f"Appending {data.rows:,} rows of `mixed` ({data.size / MB:.0f} MB), in ZSTD"
    lines = [[*figures(series), f"{series.output_bytes / MB:.1f}"] for series in (plain, ours)]
    return (
        f"{table(title, ['Output', *FIGURES, 'Output MB'], lines)}\n"
        f"Iceberg's time over Parquet's: {ratio:.2f}, and {cpu_ratio:.2f} in CPU time. "
        f"At most {MOST_APPEND_RATIO}: {verdict(ratio <= MOST_APPEND_RATIO)}.\n"
    )


def update(lake: Lake, arguments: argparse.Namespace) -> str:
    rows, saved, new_rows = arguments.rows, lake.folder / "saved", lake.folder / "rows.parquet"
    first, changes = keyed_data(arguments.home, rows, LOADED), keyed_data(arguments.home, rows, UPDATED)
    lake.reset()
    lake.write(series_of("update", "making the table", first), first)
    lake.check_keys(CONNECTOR, rows, updated=False)
    lake.location.rename(saved)

    ours, peer = series_of("update", CONNECTOR, changes), series_of("update", "PyIceberg", changes)
    for _ in range(arguments.repeats):
        lake.reset(saved)
        lake.write(ours, changes, memory_limit_mb=UPDATE_LIMIT_MB)
        lake.check_keys(CONNECTOR, rows, updated=True)
        if not peer.runs:
            # PyIceberg gets the rows as the connector stored them, so with the `_airbyte_*` columns.
            pq.write_table(lake.table().scan(f"version = {UPDATED}").to_arrow(), new_rows)
        elif peer.failure or peer.wall_s > SLOW_RUN_S:
            continue
        lake.reset(saved)
        lake.upsert(peer, new_rows)
        if not peer.failure:
            lake.check_keys("PyIceberg", rows, updated=True)

    ratio = peer.time_over(ours) if len(peer.runs) == len(ours.runs) else peer.wall_s / ours.wall_s
    speed, outcome = f"{ratio:.1f}", verdict(ratio >= LEAST_UPSERT_RATIO)
    if peer.failure:
        speed = f"more than {speed}, since it was stopped unfinished at its limit of {peer.failure}"
        outcome = outcome if ratio >= LEAST_UPSERT_RATIO else "not known"
    title = f"Updating {changes.rows:,} of {rows:,} keys, with a memory limit of {UPDATE_LIMIT_MB} MB"
    return (
        f"{table(title, ['Writer', *FIGURES], [figures(ours), figures(peer)])}\n"
        f"Our peak: {ours.peak_mb:.0f} MB. At most {UPDATE_LIMIT_MB}: {verdict(ours.peak_mb <= UPDATE_LIMIT_MB)}.\n"
        f"PyIceberg's time over ours: {speed}. At least {LEAST_UPSERT_RATIO}: {outcome}.\n"
    )


def load(lake: Lake, arguments: argparse.Namespace) -> str:
    inputs = [keyed_data(arguments.home, rows, LOADED) for rows in (arguments.rows // 10, arguments.rows)]
    small, large = both = [series_of("load", f"{data.rows:,}", data) for data in inputs]
    snapshots = {}
    for _ in range(arguments.repeats):
        for series, data in zip(both, inputs, strict=True):
            lake.reset()
            lake.write(series, data)
            lake.check_keys(CONNECTOR, data.rows, updated=False)
            snapshots[data.rows] = len(lake.table().snapshots())
    ratio, title = large.time_over(small), f"A first deduplicated load, with a STATE every {ROWS_PER_STATE:,} rows"
    lines = [[*figures(one), f"{one.input_bytes / MB:.0f}", str(snapshots[one.rows])] for one in both]
    return (
        f"{table(title, ['Rows', *FIGURES, 'Input MB', 'Snapshots'], lines)}\n"
        f"The larger's time over the smaller's: {ratio:.1f}. "
        f"At most {MOST_LOAD_RATIO}: {verdict(ratio <= MOST_LOAD_RATIO)}.\n"
    )


PARTS = {"append": append, "load": load, "update": update}


def parse_arguments() -> argparse.Namespace:
    cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
    binary = Path(os.environ.get("CARGO_TARGET_DIR", "target")) / "release" / CONNECTOR
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--part", nargs="+", choices=PARTS, default=list(PARTS), help="default: all")
    numbers = {
        "--size-mb": (400, "the append's input"),
        "--rows": (10_000_000, "the updated table, and the larger load"),
        "--append-repeats": (9, "rounds of the append"),
        "--repeats": (3, "rounds of the update and of the load"),
        "--timeout": (300, "seconds for one run of the connector"),
        "--peer-timeout": (150, "seconds after which PyIceberg is stopped"),
        "--peer-memory-mb": (8192, "added memory at which PyIceberg is stopped"),
    }
    for flag, (default, meaning) in numbers.items():
        parser.add_argument(flag, type=int, default=default, metavar="N", help=f"{meaning} (default: {default})")
    parser.add_argument("--connector", type=Path, default=os.environ.get("CONNECTOR", binary))
    parser.add_argument("--home", type=Path, default=cache / "destination-s3/bench", help="default: %(default)s")
    arguments = parser.parse_args()

    arguments.home, arguments.connector = arguments.home.resolve(), arguments.connector.absolute()
    for flag in numbers:
        if getattr(arguments, flag[2:].replace("-", "_")) < 1:
            parser.error(f"{flag} must be at least 1")
    if arguments.rows % 100:
        parser.error("--rows must be a multiple of 100")
    if not shutil.which(arguments.connector):
        parser.error(f"no binary at {arguments.connector}: run cargo build --release")
    return arguments


def main() -> None:
    arguments, machine = parse_arguments(), setup()
    print(f"CPU: {machine['CPU']}; cores: {min(CORES, int(machine['cores']))}; PyIceberg: {version('pyiceberg')}\n")
    arguments.home.mkdir(parents=True, exist_ok=True)
    for part in arguments.part:
        with TemporaryDirectory(dir=arguments.home) as folder:
            print(PARTS[part](Lake(arguments, Path(folder)), arguments), flush=True)


if __name__ == "__main__":
    main()
