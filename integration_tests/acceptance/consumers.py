"""`consume` as processes between a topic and a bucket."""

import os
import re
import signal
import subprocess
import urllib.request
import uuid
from collections.abc import Iterable
from pathlib import Path
from typing import Any, Self

from broker import Topic, eventually
from harness import SECRET, Environment, Json, Lake, clean_environment, free_port

QUICKLY = {"rotate_interval_ms": 250}
BY_KIND = {"s3_path_format": "${STREAM_NAME}/kind=${FIELD:kind}/"}
TOLERANT = {"errors.tolerance": "all"}


def events(ids: Iterable[int]) -> list[Json]:
    return [{"id": number, "kind": "abc"[number % 3]} for number in ids]


class Consume:
    """One process, which always listens."""

    def __init__(self, folder: Path, arguments: Iterable[str | Path], env: Environment = None) -> None:
        self.path, self.address = folder / f"{uuid.uuid4().hex}.log", f"127.0.0.1:{free_port()}"
        command = [os.environ["CONNECTOR"], "consume", *map(str, arguments), "--listen", self.address]
        with self.path.open("w") as log:
            environment = {**clean_environment(), **(env or {})}
            self.process = subprocess.Popen(command, stdin=subprocess.DEVNULL, stderr=log, env=environment, cwd=folder)

    @property
    def log(self) -> str:
        text = self.path.read_text()
        assert SECRET not in text and "hit a bug" not in text, text
        return text

    @property
    def warnings(self) -> str:
        return "\n".join(line for line in self.log.splitlines() if " WARN " in line)

    def memory_mib(self, field: str = "VmHWM") -> float:
        found = re.search(rf"{field}:\s*(\d+)", Path(f"/proc/{self.process.pid}/status").read_text())
        assert found
        return int(found[1]) / 1024

    def get(self, path: str) -> str:
        opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        return str(opener.open(f"http://{self.address}{path}", timeout=10).read().decode())

    def metrics(self) -> dict[str, int]:
        samples = re.findall(r"^destination_s3_(\S+) (\d+)$", self.get("/metrics"), re.MULTILINE)
        return {name: int(value) for name, value in samples}

    def has_read(self) -> Self:
        """Waits until it has started on a partition, and the brokers have told it the lag."""
        eventually(lambda: "reading from offset" in self.log and any("lag{" in name for name in self.metrics()))
        return self

    def ok(self) -> Self:
        assert self.process.wait(120) == 0, self.log[-3000:]
        return self

    def failed(self) -> str:
        """Asserts an orderly failure, and returns its message."""
        assert self.process.wait(120) == 1, self.log[-3000:]
        return self.log.partition(" ERROR ")[2]

    def signal(self, number: signal.Signals) -> Self:
        self.process.send_signal(number)
        return self

    def stop(self) -> Self:
        return self.signal(signal.SIGTERM).ok()

    def kill(self) -> None:
        self.signal(signal.SIGKILL).process.wait()


class Flow:
    """A new group, between a topic and a bucket."""

    def __init__(self, topic: Topic, lake: Lake) -> None:
        self.topic, self.lake, self.group = topic, lake, f"g-{topic.name}"
        self.started: list[Consume] = []

    def config(self, **options: Any) -> Path:
        kafka = {"bootstrap.servers": self.topic.broker.addresses["OPEN"], "topics": self.topic.name}
        group = {"group.id": self.group, "session.timeout.ms": 3000, "heartbeat.interval.ms": 300}
        return self.lake.config(**{**kafka, **group, **options})

    def run(self, *arguments: str | Path, env: Environment = None) -> Consume:
        self.started.append(Consume(self.lake.folder, arguments, env))
        return self.started[-1]

    def start(self, **options: Any) -> Consume:
        return self.run("--config", self.config(**options))

    def drain(self, **options: Any) -> Consume:
        return self.run("--config", self.config(**options), "--until-end")

    def close(self) -> None:
        for consumer in self.started:
            consumer.kill()

    def offsets(self) -> list[int]:
        return self.topic.offsets(self.group)

    def reaches(self, total: int, seconds: float = 90) -> None:
        eventually(lambda: sum(max(offset, 0) for offset in self.offsets()) == total, seconds)

    def members(self) -> list[Any]:
        return self.topic.broker.members(self.group)

    def keys(self) -> list[str]:
        return self.lake.keys(f"d/{self.topic.name}/")

    def rows(self) -> list[Json]:
        return self.lake.read(f"d/{self.topic.name}/")

    def ids(self) -> list[int]:
        return self.lake.ids(f"d/{self.topic.name}/")
