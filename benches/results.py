"""What a benchmark run measured, and the JSON file that keeps it."""

import json
from dataclasses import asdict, dataclass, field
from pathlib import Path
from statistics import median
from typing import Self

from cases import CONNECTOR

GB = 2**30


@dataclass(frozen=True)
class Usage:
    wall_s: float
    cpu_s: float
    peak_mb: float


@dataclass
class Series:
    """One tool's runs of one case and output."""

    case: str
    output: str
    tool: str
    input_bytes: int
    rows: int
    output_bytes: int = 0
    files: int = 0
    runs: list[Usage] = field(default_factory=list)
    failure: str | None = None

    @property
    def wall_s(self) -> float:
        return median(run.wall_s for run in self.runs)

    @property
    def mb_per_s(self) -> float:
        return self.input_bytes / 2**20 / self.wall_s

    @property
    def cpu_s_per_gb(self) -> float:
        return median(run.cpu_s for run in self.runs) * GB / self.input_bytes

    @property
    def peak_mb(self) -> float:
        return max(run.peak_mb for run in self.runs)

    def time_over(self, other: Self) -> float:
        """The median of the rounds' ratios. Runs of one round are neighbours in time, so they meet the same noise."""
        return median(a.wall_s / b.wall_s for a, b in zip(self.runs, other.runs, strict=False))


@dataclass
class Results:
    setup: dict[str, str]
    series: list[Series] = field(default_factory=list)

    def find(self, case: str | None, output: str, tool: str = CONNECTOR) -> Series | None:
        """That series, if it ran without a failure."""
        wanted = (case, output, tool)
        return next((s for s in self.series if (s.case, s.output, s.tool) == wanted and not s.failure), None)

    def save(self, path: Path) -> None:
        path.write_text(json.dumps(asdict(self), indent=1) + "\n")

    @classmethod
    def load(cls, path: Path) -> Self:
        saved = json.loads(path.read_text())
        series = [Series(**{**one, "runs": [Usage(**run) for run in one["runs"]]}) for one in saved["series"]]
        return cls(saved["setup"], series)
