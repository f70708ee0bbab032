"""Iceberg's Kafka Connect sink in a standalone worker, writing to a Hadoop catalog on the local disk."""

import json
import re
import subprocess
import sys
import time
import urllib.request
import uuid
from collections import defaultdict
from collections.abc import Callable
from datetime import datetime
from pathlib import Path
from typing import Any, NamedTuple

import pyarrow as pa
from pyiceberg.catalog import Catalog
from pyiceberg.partitioning import UNPARTITIONED_PARTITION_SPEC
from pyiceberg.table.metadata import new_table_metadata
from pyiceberg.table.sorting import UNSORTED_SORT_ORDER

import jvm
from backlog import CORES, TIMEOUT_S, Backlog
from broker import Topic
from harness import Json, clean_environment, free_port
from maven import LOGGER, jars
from peer import kind_of
from rest_catalog import ICEBERG_VERSION
from results import Usage

# The sink's tasks die on Connect 4.4.0.
CONNECT_VERSION, HADOOP_VERSION = "4.3.2", "3.4.3"
COMMIT_INTERVAL_MS, WARM_UP_COMMIT_INTERVAL_MS = 10_000, 1000
SCALARS = {"string": pa.string(), "integer": pa.int64(), "number": pa.float64(), "boolean": pa.bool_()}
# This logger tells of each batch that a task's consumer returns.
FETCHES = "org.apache.kafka.clients.consumer.internals.FetchCollector"
BATCH = re.compile(r"^(\S+) (\S+) .* fetch position from \w+\{offset=(\d+),.* for partition (\S+)-(\d+) ", re.M)
LOGGING = {
    "defaultLogLevel": "warn",
    f"log.{FETCHES}": "trace",
    "log.org.apache.iceberg.connect.channel.Coordinator": "info",
    "showDateTime": "true",
    "dateTimeFormat": "yyyy-MM-dd'T'HH:mm:ss.SSSXXX",
}


class Batch(NamedTuple):
    moment: float
    task: str
    partition: str
    offset: int


def arrow_type(schema: Json) -> Any:
    match kind_of(schema, typed=False):
        case "object":
            return pa.struct({name: arrow_type(child) for name, child in schema["properties"].items()})
        case "array":
            return pa.list_(arrow_type(schema["items"]))
        case kind:
            return SCALARS[kind]


def create_table(location: Path, schema: Json) -> None:
    """So that the sink need not infer or evolve a schema. PyIceberg has no Hadoop catalog, so this writes the files."""
    columns = Catalog._convert_schema_if_needed(pa.schema(arrow_type(schema)))
    properties = {"write.parquet.compression-codec": "zstd"}
    table = new_table_metadata(columns, UNPARTITIONED_PARTITION_SPEC, UNSORTED_SORT_ORDER, str(location), properties)
    (location / "metadata").mkdir(parents=True)
    (location / "metadata/v1.metadata.json").write_text(table.model_dump_json())
    (location / "metadata/version-hint.text").write_text("1")


def snapshots(location: Path) -> list[Json]:
    try:
        version = (location / "metadata/version-hint.text").read_text()
    except FileNotFoundError:
        # A commit deletes the hint before it puts the new one in place.
        return []
    return list(json.loads((location / f"metadata/v{version}.metadata.json").read_text())["snapshots"])


def committed_rows(location: Path) -> int:
    return sum(int(snapshot["summary"].get("added-records", 0)) for snapshot in snapshots(location))


def last_commit_span(log: str, location: Path) -> tuple[float, float]:
    """From the coordinator's call for the commit, at which the tasks close their files, to its snapshot."""
    last = max(snapshots(location), key=lambda snapshot: snapshot["timestamp-ms"])
    commit_id = last["summary"]["kafka.connect.commit-id"]
    call = next(line for line in log.splitlines() if commit_id in line and "initiated" in line)
    return datetime.fromisoformat(call.split()[0]).timestamp(), last["timestamp-ms"] / 1000


def reading_span(log: str, topic: str) -> tuple[float, float]:
    """From the end of the tasks' start-up to the last batch that one of them got."""
    batches = [
        Batch(datetime.fromisoformat(stamp).timestamp(), task, partition, int(offset))
        for stamp, task, offset, name, partition in BATCH.findall(log)
        if name == topic
    ]
    # The first task to join can start on every partition, and loses that work when the other joins.
    last_starts = {batch.partition: batch.moment for batch in batches if batch.offset == 0}
    joined = min(last_starts.values())
    moments_by_task = defaultdict(list)
    for batch in batches:
        if batch.moment >= joined:
            moments_by_task[batch.task].append(batch.moment)
    # During its first batch, a task joins the control topic's group, which is start-up too.
    return min(moments[1] for moments in moments_by_task.values()), batches[-1].moment


class Worker:
    def __init__(self, broker_address: str, folder: Path) -> None:
        self.folder, self.url, self.log = folder, f"http://127.0.0.1:{free_port()}", folder / "worker.log"
        # The time and the JVM's CPU seconds, as they were at each look.
        self.cpu_samples: list[tuple[float, float]] = []
        runtime = [f"org.apache.kafka:connect-{part}:{CONNECT_VERSION}" for part in ("runtime", "json")]
        sink = [f"org.apache.iceberg:iceberg-{part}:{ICEBERG_VERSION}" for part in ("kafka-connect", "parquet", "orc")]
        sink += [f"org.apache.hadoop:hadoop-client-{part}:{HADOOP_VERSION}" for part in ("api", "runtime")]
        (plugins := folder / "plugins").mkdir()
        (plugins / "iceberg").symlink_to(jars("iceberg-sink", *sink))
        settings = {
            "bootstrap.servers": broker_address,
            "listeners": self.url,
            "plugin.path": plugins,
            "plugin.discovery": "service_load",
            "key.converter": "org.apache.kafka.connect.converters.ByteArrayConverter",
            "value.converter": "org.apache.kafka.connect.json.JsonConverter",
            "value.converter.schemas.enable": "false",
            "offset.storage.file.filename": folder / "offsets",
            # An idle task looks for the start of a commit only this often.
            "offset.flush.interval.ms": 200,
            # The first task then learns at once that the second has joined.
            "consumer.heartbeat.interval.ms": 200,
            **{f"consumer.{name}": value for name, value in jvm.CONSUMER.items()},
        }
        properties = folder / "worker.properties"
        properties.write_text("".join(f"{name}={value}\n" for name, value in settings.items()))
        command = ["java", f"-Xmx{jvm.HEAP}", jvm.COLLECTOR, "-cp", f"{jars('sink-worker', *runtime, LOGGER)}/*"]
        command += [f"-Dorg.slf4j.simpleLogger.{name}={value}" for name, value in LOGGING.items()]
        command += ["org.apache.kafka.connect.cli.ConnectStandalone", str(properties)]
        with self.log.open("w") as log:
            self.process = subprocess.Popen(command, stdout=log, stderr=log, env=clean_environment())

    def stop(self) -> None:
        self.process.kill()
        self.process.wait()

    def request(self, method: str, path: str, body: Json | None = None) -> None:
        data, headers = json.dumps(body).encode() if body else None, {"Content-Type": "application/json"}
        opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        opener.open(urllib.request.Request(self.url + path, data, headers, method=method), timeout=TIMEOUT_S).close()

    def is_ready(self) -> bool:
        try:
            self.request("GET", "/health")
        except OSError:
            return False
        return True

    def wait_until(self, condition: Callable[[], bool]) -> None:
        """A dead task leaves the worker running, so this watches the log too."""
        give_up = time.monotonic() + TIMEOUT_S
        with self.log.open() as log:
            while not condition():
                task_died = "Task is being killed" in log.read()
                if task_died or self.process.poll() is not None or time.monotonic() > give_up:
                    told = "".join(line for line in self.log.read_text().splitlines(True) if FETCHES not in line)
                    sys.exit(f"Iceberg's sink failed, or took over {TIMEOUT_S} s:\n{told[-6000:]}")
                self.cpu_samples.append((time.time(), jvm.cpu_s(self.process.pid)))
                time.sleep(0.1)

    def cpu_s_at(self, moment: float) -> float:
        return min(self.cpu_samples, key=lambda sample: abs(sample[0] - moment))[1]

    def drain(self, topic: Topic, rows: int, schema: Json, commit_interval_ms: int) -> Path:
        """Runs a new connector until its table has so many rows, and returns the table's location."""
        name, control, location = uuid.uuid4().hex, Topic(topic.broker), self.folder / "default" / topic.name
        create_table(location, schema)
        config = {
            "connector.class": "org.apache.iceberg.connect.IcebergSinkConnector",
            "tasks.max": CORES,
            "topics": topic.name,
            "iceberg.tables": f"default.{topic.name}",
            "iceberg.catalog.type": "hadoop",
            "iceberg.catalog.warehouse": str(self.folder),
            "iceberg.control.topic": control.name,
            "iceberg.control.commit.interval-ms": commit_interval_ms,
            # Otherwise a task can miss the start of a commit, which then waits for 30 s.
            "iceberg.kafka.auto.offset.reset": "earliest",
        }
        self.request("PUT", f"/connectors/{name}/config", config)
        self.wait_until(lambda: committed_rows(location) >= rows)
        self.request("DELETE", f"/connectors/{name}")
        return location


def measure(backlog: Backlog, folder: Path) -> tuple[Usage, Path]:
    worker = Worker(backlog.topic.broker.addresses["OPEN"], folder)
    try:
        worker.wait_until(worker.is_ready)
        worker.drain(backlog.warm_up, backlog.warm_up_rows, backlog.schema, WARM_UP_COMMIT_INTERVAL_MS)
        location = worker.drain(backlog.topic, backlog.data.rows, backlog.schema, COMMIT_INTERVAL_MS)
        log = worker.log.read_text()
        (start, read), (called, end) = reading_span(log, backlog.topic.name), last_commit_span(log, location)
        spans = [(start, read), (max(read, called), end)]
        wall_s = sum(last - first for first, last in spans)
        cpu_s = sum(worker.cpu_s_at(last) - worker.cpu_s_at(first) for first, last in spans)
        print(f"The sink read for {read - start:.2f} s, and committed in {end - called:.2f} s.", file=sys.stderr)
        return Usage(wall_s, cpu_s, jvm.peak_mb(worker.process.pid)), location
    finally:
        worker.stop()
