"""What the peers of `write` have in common: the job, and timing that leaves out Python's start-up."""

import json
import resource
import sys
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any


@dataclass(frozen=True)
class PeerJob:
    messages: str
    folder: str
    output: str
    schema: dict[str, Any]
    threads: int
    partition_by: str | None
    generation_id: int
    sync_id: int

    @property
    def typed(self) -> bool:
        """Text outputs keep dates and times as they came, as the connector's do."""
        return self.output in ("parquet", "avro")

    @property
    def file(self) -> str:
        return f"{self.folder}/0.{self.output}"


def kind_of(schema: dict[str, Any], typed: bool) -> str:
    kind = schema["type"][-1] if isinstance(schema["type"], list) else schema["type"]
    return str(schema.get("format", kind) if typed else kind)


def run(convert: Callable[[PeerJob], None]) -> None:
    """Does the job in the file that the first argument names. Prints wall seconds, CPU seconds and MB added."""
    job = PeerJob(**json.loads(Path(sys.argv[1]).read_text()))
    before, started = resource.getrusage(resource.RUSAGE_SELF), time.perf_counter()
    convert(job)
    wall, after = time.perf_counter() - started, resource.getrusage(resource.RUSAGE_SELF)
    cpu = after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime
    print(wall, cpu, (after.ru_maxrss - before.ru_maxrss) / 1024)
