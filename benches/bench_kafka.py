"""Has `consume` drain a backlog from a real broker, in turn with `write` on the same records, and compares them.

Then it compares the same records as Schema Registry's Avro and as plain JSON.
"""

import argparse
import io
import json
import os
import shutil
import sys
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory

import fastavro

import dataset
from backlog import PARTITIONS, TIMEOUT_S, Consume, values_of
from broker import Broker, Topic
from cases import CASES, CONNECTOR, OUTPUTS
from harness import Json
from job import Job
from results import Series, Usage
from row_count import count_rows
from schema_registry import Registry, avro_record
from shapes import SHAPES

CASE = "events"
AVRO_TYPES = {"integer": "long", "number": "double", "string": "string", "boolean": "boolean"}


def parse_arguments() -> argparse.Namespace:
    cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
    binary = Path(os.environ.get("CARGO_TARGET_DIR", "target")) / "release" / CONNECTOR
    parser = argparse.ArgumentParser(prog="benches/kafka", description=__doc__)
    parser.add_argument("--output", choices=OUTPUTS, default="parquet")
    parser.add_argument("--codec", nargs="+", default=["none", "lz4"], help="the producer's (default: none lz4)")
    parser.add_argument("--memory-limit-mb", nargs="+", type=int, default=[512, 128], help="default: 512 128")
    parser.add_argument("--repeats", type=int, default=5, help="default: 5")
    parser.add_argument("--size-mb", type=int, default=1024, help="default: 1024")
    parser.add_argument("--connector", type=Path, default=os.environ.get("CONNECTOR", binary))
    parser.add_argument("--home", type=Path, default=cache / "destination-s3/bench")
    return parser.parse_args()


def avro_values_of(data: dataset.Dataset, registry: Registry, topic: Topic) -> Iterator[bytes]:
    """Under the types that are inferred for the JSON, so that both make the same files."""
    properties = SHAPES[CASE].record.schema["properties"]
    schema = avro_record({name: ["null", AVRO_TYPES[field["type"][1]]] for name, field in properties.items()})
    prefix = b"\0" + registry.register(f"{topic.name}-value", {"schema": json.dumps(schema)}).to_bytes(4)
    parsed = fastavro.parse_schema(schema)
    for value in values_of(data):
        fastavro.schemaless_writer(body := io.BytesIO(), parsed, json.loads(value))
        yield prefix + body.getvalue()


def consume(job: Job, topic: Topic, converter: Json | None = None) -> Usage:
    settings = {**(converter or {}), "format": OUTPUTS[job.output], "memory_limit_mb": job.case.memory_limit_mb}
    run = Consume(job.connector, topic, job.folder, settings)
    usage = run.measure()
    if (rows := sum(map(count_rows, (run.bucket_path / topic.name).glob("*/*")))) != job.data.rows:
        sys.exit(f"consume stored {rows} of {job.data.rows} rows")
    shutil.rmtree(run.out)
    return usage


def compare(job: Job, topic: Topic, limit: int, value_bytes: int, repeats: int) -> str:
    """A row of the table. Each command's CPU time is divided by the size of its own input."""
    written = Series(CASE, job.output, CONNECTOR, job.data.size, job.data.rows)
    consumed = Series(CASE, job.output, CONNECTOR, value_bytes, job.data.rows)
    job = replace(job, case=replace(job.case, memory_limit_mb=limit))
    for _ in range(repeats):
        job.run(written)
        if written.failure:
            sys.exit(f"write failed: {written.failure}")
        consumed.runs.append(consume(job, topic))
    pairs = zip(consumed.runs, written.runs, strict=True)
    ratio = median(ours.cpu_s / theirs.cpu_s for ours, theirs in pairs) * job.data.size / value_bytes
    cells = [topic.codec, limit, f"{consumed.wall_s:.1f}", f"{consumed.cpu_s_per_gb:.1f}"]
    cells += [f"{written.cpu_s_per_gb:.1f}", f"{ratio:.2f}", f"{consumed.peak_mb:.0f}"]
    return "| " + " | ".join(map(str, cells)) + " |"


def compare_avro(job: Job, plain: Topic, repeats: int) -> str:
    """The second table."""
    registry, avro = Registry(), Topic(plain.broker, PARTITIONS, codec=plain.codec)
    avro.send(avro_values_of(job.data, registry, avro))
    rounds = [(consume(job, plain), consume(job, avro, registry.converter())) for _ in range(repeats)]
    registry.stop()
    lines = [f"| Values, in {plain.codec} | Seconds | CPU µs per record | Peak MB |", "|---" * 4 + "|"]
    for name, runs in zip(["Plain JSON", "Registry Avro"], zip(*rounds, strict=True), strict=True):
        series = Series(CASE, job.output, CONNECTOR, job.data.size, job.data.rows, runs=list(runs))
        per_record = median(run.cpu_s for run in runs) / job.data.rows * 1e6
        lines.append(f"| {name} | {series.wall_s:.1f} | {per_record:.1f} | {series.peak_mb:.0f} |")
    return "\n".join(lines)


def main() -> None:
    arguments = parse_arguments()
    data = dataset.load(arguments.home, CASE, arguments.size_mb)
    value_bytes = sum(map(len, values_of(data)))
    print(f"{data.rows} values of {value_bytes / data.rows:.0f} bytes, in {PARTITIONS} partitions\n")
    print(
        "| Producer's codec | Limit, MB | Seconds | CPU s per GB | `write`'s | Ratio | Peak MB |\n" + "|---" * 7 + "|"
    )
    with TemporaryDirectory(dir=arguments.home) as name:
        broker = Broker(Path(name))
        try:
            job = Job(CASES[CASE], arguments.output, data, arguments.connector.absolute(), Path(name), TIMEOUT_S)
            for codec in arguments.codec:
                topic = Topic(broker, PARTITIONS, codec=codec).send(values_of(data))
                for limit in arguments.memory_limit_mb:
                    print(compare(job, topic, limit, value_bytes, arguments.repeats), flush=True)
                if codec == arguments.codec[-1]:
                    print("\n" + compare_avro(job, topic, arguments.repeats))
                topic.delete()
        finally:
            broker.stop()


if __name__ == "__main__":
    main()
