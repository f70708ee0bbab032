"""Has `consume --until-end` and a peer drain the same backlog of plain JSON orders from a real broker, in turn.

parquet: Spark Structured Streaming, to Parquet with snappy.
iceberg: Iceberg's Kafka Connect sink, to a table with zstd in a Hadoop catalog.

All write to the local disk, and share two cores with the broker. Every result is read back. Each run of a peer
has a new JVM with a heap of 2 GB. It is given the schema, and first drains another topic of a twentieth of the size,
so that its classes are loaded and compiled. Its peak is that JVM's resident memory.

The clock runs
  for consume, from the start of the process to its exit, so with its group's join and its last commit;
  for Spark, from the making of the query in a running session to its end, after its one batch is committed;
  for the sink, from the first moment that a task gets its second batch, when it has joined the groups of the topic
    and of the control topic, to the moment that a task gets the last batch. The consumers' log has both. It commits
    every 10 s meanwhile. The last commit is added, from the call for it to its snapshot. The wait for that call is
    left out, so the interval adds no waiting, and so are the first and last batches, of at most 5,000 records.
"""

import argparse
import json
import os
import shutil
import signal
import subprocess
import sys
from collections.abc import Callable
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
from pyiceberg.table import StaticTable

import dataset
import peer_iceberg_sink
from backlog import CORES, PARTITIONS, TIMEOUT_S, Backlog, Consume, values_of
from bench import setup
from broker import Broker, Topic
from cases import CONNECTOR, OUTPUTS
from harness import Json, clean_environment
from job import HERE
from maven import jars
from rest_catalog import ICEBERG_VERSION
from results import Series, Usage
from shapes import SHAPES
from tables import table

SHAPE, WARM_UP_SHARE = "orders", 20
ACCEPTANCE = HERE.parent / "integration_tests/acceptance"
SPARK_REQUIREMENTS = [ACCEPTANCE / "requirements" / name for name in ("readers.txt", "spark-tables.txt")]
SPARK_VERSION = SPARK_REQUIREMENTS[-1].read_text().strip().removeprefix("pyspark==")


def measure_spark(backlog: Backlog, folder: Path) -> tuple[Usage, Path]:
    install = [ACCEPTANCE / "install", "venv", "spark-tables", *SPARK_REQUIREMENTS]
    python = subprocess.check_output(list(map(str, install)), text=True).strip() + "/python"
    kafka_jars = jars("spark-kafka", f"org.apache.spark:spark-sql-kafka-0-10_2.13:{SPARK_VERSION}")
    # Spark has the other dependencies already.
    needed = [*kafka_jars.glob("*kafka*"), *kafka_jars.glob("commons-pool2*")]
    topics = [backlog.topic.broker.addresses["OPEN"], backlog.warm_up.name, backlog.topic.name]
    command = [python, HERE / "peer_spark.py", *topics, folder, json.dumps(backlog.schema), *needed]
    env = {**clean_environment(), "SPARK_LOCAL_IP": "127.0.0.1", "PYSPARK_PYTHON": python}
    done = subprocess.run(
        list(map(str, command)), env=env, cwd=folder, capture_output=True, text=True, timeout=TIMEOUT_S
    )
    if done.returncode:
        sys.exit(f"Spark failed:\n{done.stderr[-6000:]}")
    return Usage(*map(float, done.stdout.split()[-3:])), folder / backlog.topic.name


def parquet_files(location: Path) -> list[Path]:
    return list(location.rglob("*.parquet"))


def table_files(location: Path) -> list[Path]:
    """Only those that were committed."""
    tasks = StaticTable.from_metadata(str(location)).scan().plan_files()
    return [Path(task.file.file_path.removeprefix("file:")) for task in tasks]


@dataclass(frozen=True)
class Pair:
    format: Json
    # The folder of the connector's output, under the bucket path and above the topic's name.
    namespace: str
    data_files: Callable[[Path], list[Path]]
    peer: str
    # Drains the backlog into an empty folder. It gives what was used, and where the output is.
    measure_peer: Callable[[Backlog, Path], tuple[Usage, Path]]


PAIRS = {
    "parquet": Pair(OUTPUTS["parquet"], "", parquet_files, f"Spark {SPARK_VERSION}", measure_spark),
    "iceberg": Pair(
        {"format_type": "Iceberg", "compression_codec": "ZSTD"},
        "default",
        table_files,
        f"Iceberg's sink {ICEBERG_VERSION}",
        peer_iceberg_sink.measure,
    ),
}


def record(series: Series, usage: Usage, files: list[Path], order_lines: int) -> None:
    """Adds a run if it stored each order once. Spark stores nulls for what it cannot parse, so lines count too."""
    stored = pa.concat_tables(pq.ParquetFile(path).read(["order_id", "lines"]) for path in files)
    skus = pc.struct_field(pc.list_flatten(stored["lines"]), "sku")
    found = (stored.num_rows, pc.count_distinct(stored["order_id"]).as_py(), pc.count(skus).as_py())
    if found != (wanted := (series.rows, series.rows, order_lines)):
        sys.exit(f"{series.tool} stored {found} rows, orders and order lines, not {wanted}")
    series.files, series.output_bytes = len(files), sum(path.stat().st_size for path in files)
    series.runs.append(usage)
    print(f"{series.output}, {series.tool}: {usage.wall_s:.2f} s, {usage.peak_mb:.0f} MB", file=sys.stderr)


def figures(series: Series, ours: Series) -> list[str]:
    return [
        series.output,
        series.tool,
        f"{series.wall_s:.2f}",
        "" if series is ours else f"{series.time_over(ours):.1f}",
        f"{series.rows / series.wall_s:,.0f}",
        f"{median(run.cpu_s for run in series.runs):.1f}",
        f"{series.peak_mb:.0f}",
        f"{series.output_bytes / dataset.MB:.1f}",
        str(series.files),
    ]


def compare(name: str, consume: Consume, backlog: Backlog, arguments: argparse.Namespace) -> list[list[str]]:
    """One pair's rows of the table."""
    pair = PAIRS[name]
    ours, peer = (Series(SHAPE, name, tool, backlog.data.size, backlog.data.rows) for tool in (CONNECTOR, pair.peer))
    order_lines = sum(value.count(b'{"sku":') for value in values_of(backlog.data))
    for _ in range(arguments.repeats):
        # Otherwise a run would share the disk with what was written before it.
        os.sync()
        usage = consume.measure()
        record(ours, usage, pair.data_files(consume.bucket_path / pair.namespace / backlog.topic.name), order_lines)
        shutil.rmtree(consume.out)
        if arguments.ours_only:
            continue
        with TemporaryDirectory(dir=consume.folder) as folder:
            os.sync()
            usage, location = pair.measure_peer(backlog, Path(folder))
            record(peer, usage, pair.data_files(location), order_lines)
    return [figures(series, ours) for series in (ours, peer) if series.runs]


def fill(broker: Broker, data: dataset.Dataset, codec: str) -> Backlog:
    warm_up_rows = data.rows // WARM_UP_SHARE
    warm_up = Topic(broker, PARTITIONS, codec=codec).send(islice(values_of(data), warm_up_rows))
    topic = Topic(broker, PARTITIONS, codec=codec).send(values_of(data))
    return Backlog(topic, data, SHAPES[SHAPE].record.schema, warm_up, warm_up_rows)


def run(broker: Broker, data: dataset.Dataset, folder: Path, arguments: argparse.Namespace) -> None:
    backlog, limit = fill(broker, data, arguments.codec), {"memory_limit_mb": arguments.memory_limit_mb}
    consumes = {
        name: Consume(arguments.connector, backlog.topic, folder / name, {"format": PAIRS[name].format, **limit})
        for name in arguments.pair
    }
    if arguments.print_command:
        for name, consume in consumes.items():
            print(f"# {name}\n{consume.shell_command()}", flush=True)
        print(f"The broker runs until Ctrl-C, or: kill {os.getpid()}", file=sys.stderr)
        signal.pause()
    rows = [row for name, consume in consumes.items() for row in compare(name, consume, backlog, arguments)]
    value_bytes = sum(map(len, values_of(data))) / data.rows
    title = f"{data.rows:,} values of {value_bytes:.0f} bytes, in {PARTITIONS} partitions and {arguments.codec}"
    header = "Output, Tool, Seconds, Time over ours, Records/s, CPU s, Peak MB, Output MB, Files".split(", ")
    print(f"CPU: {setup()['CPU']}; rounds: {arguments.repeats}; our limit: {arguments.memory_limit_mb} MB\n")
    print(table(f"{title} (medians; the highest peak)", header, rows))


def parse_arguments() -> argparse.Namespace:
    cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
    binary = Path(os.environ.get("CARGO_TARGET_DIR", "target")) / "release" / CONNECTOR
    parser = argparse.ArgumentParser(
        prog="benches/kafka-peers", description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--pair", nargs="+", choices=PAIRS, default=list(PAIRS), help="default: both")
    parser.add_argument("--repeats", type=int, default=3, help="default: 3")
    parser.add_argument("--size-mb", type=int, default=1048, help="as Airbyte's messages (default: 1048, or 2 million)")
    parser.add_argument("--codec", default="lz4", help="the producer's (default: lz4)")
    parser.add_argument("--memory-limit-mb", type=int, default=256, help="the connector's (default: 256)")
    parser.add_argument("--connector", type=Path, default=os.environ.get("CONNECTOR", binary))
    parser.add_argument("--home", type=Path, default=cache / "destination-s3/bench", help="default: %(default)s")
    mode = parser.add_mutually_exclusive_group()
    mode.add_argument("--ours-only", action="store_true", help="run no peer")
    mode.add_argument("--print-command", action="store_true", help="print our commands, and keep the broker running")
    arguments = parser.parse_args()

    arguments.home, arguments.connector = arguments.home.resolve(), arguments.connector.absolute()
    if min(arguments.repeats, arguments.size_mb) < 1:
        parser.error("--repeats and --size-mb must be at least 1")
    if not shutil.which(arguments.connector):
        parser.error(f"no binary at {arguments.connector}: run cargo build --release")
    return arguments


def main() -> None:
    arguments = parse_arguments()
    data = dataset.load(arguments.home, SHAPE, arguments.size_mb)
    # The broker and the peers inherit these cores.
    os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[:CORES])
    # An exit, unlike the default action, stops the servers and deletes their data.
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, lambda received, _: sys.exit(128 + received))
    with TemporaryDirectory(dir=arguments.home) as name:
        broker = Broker(Path(name))
        try:
            run(broker, data, Path(name), arguments)
        finally:
            broker.stop()


if __name__ == "__main__":
    main()
