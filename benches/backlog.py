"""What the benchmarks of Kafka have in common: a backlog's values, and the run of `consume` that drains it."""

import json
import shlex
import subprocess
import sys
import uuid
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from broker import Topic
from dataset import Dataset
from harness import Json, clean_environment
from job import BUCKET, HERE
from results import Usage

PARTITIONS, CORES, TIMEOUT_S = 8, 2, 300


def values_of(data: Dataset) -> Iterator[bytes]:
    """Each record, without Airbyte's message around it."""
    with data.messages.open("rb") as lines:
        for line in lines:
            if line.startswith(b'{"type":"RECORD"'):
                yield line.partition(b'"data":')[2].rpartition(b',"emitted_at"')[0]


@dataclass(frozen=True)
class Backlog:
    topic: Topic
    data: Dataset
    # The JSON schema of a value.
    schema: Json
    # The first values again, for a JVM to drain before it is timed.
    warm_up: Topic
    warm_up_rows: int


@dataclass(frozen=True)
class Consume:
    """Each run has a new group, so it reads the whole topic."""

    connector: Path
    topic: Topic
    # Holds the config, and the output under `out`.
    folder: Path
    settings: Json

    @property
    def out(self) -> Path:
        return self.folder / "out"

    @property
    def bucket_path(self) -> Path:
        return self.out / BUCKET / "data"

    def command(self) -> list[str]:
        """Also writes the config that the command names."""
        config = {
            "bootstrap.servers": self.topic.broker.addresses["OPEN"],
            "topics": self.topic.name,
            "group.id": "${env:BENCH_GROUP}",
            "s3_endpoint": self.out.as_uri(),
            "s3_bucket_name": BUCKET,
            "s3_bucket_path": "data",
            **self.settings,
        }
        self.folder.mkdir(exist_ok=True)
        (path := self.folder / "kafka.json").write_text(json.dumps(config, indent=2))
        return [str(self.connector), "consume", "--config", str(path), "--until-end"]

    def shell_command(self) -> str:
        """The run, as a line to paste into a shell."""
        variables = "AWS_EC2_METADATA_DISABLED=true BENCH_GROUP=bench-$RANDOM$RANDOM"
        return f"rm -rf {shlex.quote(str(self.out))}; env {variables} {shlex.join(self.command())}"

    def measure(self) -> Usage:
        report = self.folder / "usage.txt"
        launcher = [sys.executable, "-IS", str(HERE / "launch.py"), str(report), str(CORES), str(TIMEOUT_S)]
        env = {**clean_environment(), "BENCH_GROUP": uuid.uuid4().hex}
        done = subprocess.run(launcher + self.command(), env=env, capture_output=True, text=True)
        if done.returncode:
            sys.exit(f"consume failed, or took over {TIMEOUT_S} s (exit {done.returncode}):\n{done.stderr[-2000:]}")
        return Usage(*map(float, report.read_text().split()))
