"""Runs the connector, ClickHouse, DuckDB and Polars in turn on the same seeded messages, and compares them."""

import argparse
import os
import platform
import shutil
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from importlib.metadata import version
from pathlib import Path
from tempfile import TemporaryDirectory

import chart
import dataset
from cases import CASES, CONNECTOR, HEADLINES, OUTPUTS, TOOLS, Case
from harness import Minio
from job import BUCKET, Job
from results import Results, Series
from shapes import SHAPES
from tables import markdown

# A peer that needs this long is not run again on the same job, which keeps the whole benchmark short.
SLOW_RUN_S = {"clickhouse": 25, "duckdb": 25, "polars": 6}
# Nor is one that needs so many times as long as another peer, since no noise would make it the fastest.
FAR_BEHIND = 2


def parse_arguments() -> argparse.Namespace:
    cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
    binary = Path(os.environ.get("CARGO_TARGET_DIR", "target")) / "release" / CONNECTOR
    parser = argparse.ArgumentParser(prog="benches/run", description=__doc__)
    filters = {"--case": list(CASES), "--shape": list(SHAPES), "--output": list(OUTPUTS), "--tools": list(TOOLS)}
    for flag, choices in filters.items():
        listed = f"any of {', '.join(choices)} (default: all)"
        parser.add_argument(flag, nargs="+", choices=choices, default=choices, metavar="NAME", help=listed)
    parser.add_argument(
        "--headline", dest="case", action="store_const", const=list(HEADLINES), help=f"--case {' '.join(HEADLINES)}"
    )
    parser.add_argument("--repeats", type=int, default=3, help="default: 3")
    parser.add_argument("--size-mb", type=int, default=400, help="default: 400; the partition cases take 2.56 times it")
    parser.add_argument("--timeout", type=int, default=120, help="seconds for one run (default: 120)")
    parser.add_argument(
        "--connector", type=Path, default=os.environ.get("CONNECTOR", binary), help=f"default: $CONNECTOR, or {binary}"
    )
    parser.add_argument(
        "--home", type=Path, default=cache / "destination-s3/bench", help="for data and outputs (default: %(default)s)"
    )
    parser.add_argument(
        "--json", type=Path, help="the results, with the chart beside them (default: HOME/results.json)"
    )
    mode = parser.add_mutually_exclusive_group()
    mode.add_argument("--generate-only", action="store_true", help="make the data, and run nothing")
    mode.add_argument("--print-command", action="store_true", help="print the connector's commands, and run nothing")
    mode.add_argument("--report-only", action="store_true", help="make the tables and the chart from the JSON file")
    arguments = parser.parse_args()

    arguments.home, arguments.connector = arguments.home.absolute(), arguments.connector.absolute()
    arguments.json = arguments.json or arguments.home / "results.json"
    if min(arguments.repeats, arguments.size_mb, arguments.timeout) < 1:
        parser.error("--repeats, --size-mb and --timeout must be at least 1")
    if not selection(arguments):
        parser.error("no case has that combination of shape, output and tools")
    measuring = not (arguments.generate_only or arguments.print_command or arguments.report_only)
    if measuring and CONNECTOR in arguments.tools and not shutil.which(arguments.connector):
        parser.error(f"no binary at {arguments.connector}: run cargo build --release")
    return arguments


def selection(arguments: argparse.Namespace) -> list[tuple[str, str, list[str]]]:
    """The chosen cases and outputs, each with its tools."""
    return [
        (name, output, tools)
        for name, case in CASES.items()
        if name in arguments.case and case.shape in arguments.shape
        for output in case.outputs
        if output in arguments.output and (tools := [t for t in case.tools_for(output) if t in arguments.tools])
    ]


def setup() -> dict[str, str]:
    cpu_info = Path("/proc/cpuinfo").read_text().splitlines()
    models = (line.partition(":")[2].strip() for line in cpu_info if line.startswith("model name"))
    return {
        "CPU": next(models, platform.machine()),
        "cores": str(len(os.sched_getaffinity(0))),
        "chDB": version("chdb"),
        "DuckDB": version("duckdb"),
        "Polars": version("polars"),
    }


def data_for(case: Case, arguments: argparse.Namespace) -> dataset.Dataset:
    return dataset.load(arguments.home, case.shape, max(1, round(arguments.size_mb * case.size_factor)))


def job_for(name: str, output: str, arguments: argparse.Namespace, minio: Minio | None = None) -> Job:
    (folder := arguments.home / "jobs" / f"{name}-{output}").mkdir(parents=True, exist_ok=True)
    data = data_for(CASES[name], arguments)
    return Job(CASES[name], output, data, arguments.connector, folder, arguments.timeout, minio)


@contextmanager
def store_for(case: Case, home: Path) -> Iterator[Minio | None]:
    if not case.minio:
        yield None
        return
    with TemporaryDirectory(dir=home) as folder:
        minio = Minio(Path(folder))
        try:
            minio.client.create_bucket(Bucket=BUCKET)
            yield minio
        finally:
            minio.stop()


def warm_page_cache(path: Path) -> None:
    """Otherwise the first tool of a round would pay for reading the disk."""
    with path.open("rb", buffering=0) as file:
        while file.read(2**20):
            pass


def has_run_enough(series: Series, case: Case, all_series: list[Series]) -> bool:
    if series.tool == CONNECTOR or not series.runs:
        return False
    fastest_s = min(peer.wall_s for peer in all_series if peer.tool != CONNECTOR and peer.runs)
    return case.peers_once or series.wall_s > min(SLOW_RUN_S[series.tool], FAR_BEHIND * fastest_s)


def run_rounds(name: str, job: Job, tools: list[str], repeats: int) -> list[Series]:
    copies = job.case.copies
    all_series = [Series(name, job.output, tool, job.data.size * copies, job.data.rows * copies) for tool in tools]
    for _ in range(repeats):
        for series in all_series:
            if series.failure or has_run_enough(series, job.case, all_series):
                continue
            warm_page_cache(job.data.messages)
            job.run(series)
            outcome = series.failure or f"{series.runs[-1].wall_s:.2f} s"
            print(f"{name} {job.output} {series.tool}: {outcome}", file=sys.stderr)
    return all_series


def measure(arguments: argparse.Namespace) -> None:
    results = Results(setup())
    for name, output, tools in selection(arguments):
        with store_for(CASES[name], arguments.home) as minio:
            results.series += run_rounds(name, job_for(name, output, arguments, minio), tools, arguments.repeats)
        results.save(arguments.json)


def report(path: Path) -> bool:
    """Prints the tables and draws the chart. Returns whether all of the connector's runs succeeded."""
    results = Results.load(path)
    print(markdown(results))
    print(f"results: {path}", file=sys.stderr)
    if chart.charted(results):
        path.with_suffix(".svg").write_text(chart.svg(results))
        print(f"chart: {path.with_suffix('.svg')}", file=sys.stderr)
    return not any(series.failure for series in results.series if series.tool == CONNECTOR)


def print_commands(arguments: argparse.Namespace) -> None:
    for name, output, _ in selection(arguments):
        print(f"# {name} {output}")
        if CASES[name].minio:
            print("# needs the MinIO server that a measured run starts")
        else:
            print(job_for(name, output, arguments).shell_command())


def main() -> int:
    arguments = parse_arguments()
    if arguments.print_command:
        print_commands(arguments)
        return 0
    if not arguments.report_only:
        for name, _, _ in selection(arguments):
            data_for(CASES[name], arguments)
        if arguments.generate_only:
            return 0
        measure(arguments)
    return 0 if report(arguments.json) else 1


if __name__ == "__main__":
    sys.exit(main())
