"""Runs one tool once on one case and output, as a child process, and checks what it wrote."""

import json
import os
import shlex
import shutil
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict, dataclass
from pathlib import Path

import socket_source
from cases import CONNECTOR, OUTPUTS, Case
from dataset import GENERATION_ID, SYNC_ID, Dataset
from harness import KEY, SECRET, Minio, clean_environment
from peer import PeerJob
from results import Series, Usage
from row_count import count_rows
from shapes import SHAPES

HERE = Path(__file__).parent
BUCKET = "bench"


class RunFailed(Exception):
    pass


@dataclass(frozen=True)
class Job:
    case: Case
    output: str
    data: Dataset
    connector: Path
    # Holds the job's settings, and its output while that is being checked.
    folder: Path
    timeout_s: int
    minio: Minio | None = None

    @property
    def out(self) -> Path:
        return self.folder / "out"

    def connector_command(self) -> list[str]:
        """Also writes the config that the command names."""
        config: dict[str, object] = {
            "s3_endpoint": self.out.as_uri(),
            "s3_bucket_name": BUCKET,
            "s3_bucket_path": "data",
            "s3_bucket_region": "us-east-1",
            "format": OUTPUTS[self.output],
        }
        if self.minio:
            config.update(s3_endpoint=self.minio.url, access_key_id=KEY, secret_access_key=SECRET)
        if field := self.case.partition_field:
            ending = "_" if self.case.old_files_per_row else "/"
            config["s3_path_format"] = f"${{STREAM_NAME}}/{field}=${{FIELD:{field}}}{ending}"
        if self.case.memory_limit_mb:
            config["memory_limit_mb"] = self.case.memory_limit_mb
        (path := self.folder / "config.json").write_text(json.dumps(config, indent=2))
        return [str(self.connector), "write", "--config", str(path), "--catalog", str(self.data.catalog)]

    def shell_command(self) -> str:
        """The connector's run, as a line to paste into a shell."""
        pinned = ["taskset", "-c", ",".join(map(str, sorted(os.sched_getaffinity(0))[: self.case.cores]))]
        line = shlex.join(["env", "AWS_EC2_METADATA_DISABLED=true", *pinned, *self.connector_command()])
        line = (
            f"{shlex.join(self.feeder())} | {line}"
            if self.case.piped_copies
            else f"{line} < {shlex.quote(str(self.data.messages))}"
        )
        return f"rm -rf {shlex.quote(str(self.out))}; {line} > /dev/null"

    def peer_command(self, tool: str) -> list[str]:
        shape = SHAPES[self.case.shape]
        job = PeerJob(
            messages="/dev/stdin" if self.case.piped_copies else str(self.data.messages),
            folder=str(self.out / BUCKET),
            output=self.output,
            schema=shape.record.schema,
            threads=self.case.cores,
            partition_by="stream" if len(shape.streams) > 1 else self.case.partition_field,
            generation_id=GENERATION_ID,
            sync_id=SYNC_ID,
        )
        (path := self.folder / "peer.json").write_text(json.dumps(asdict(job)))
        return [sys.executable, str(HERE / f"peer_{tool}.py"), str(path)]

    def feeder(self) -> list[str]:
        return ["cat", *[str(self.data.messages)] * self.case.piped_copies]

    @contextmanager
    def stdin(self) -> Iterator[int]:
        if self.case.piped_copies:
            with subprocess.Popen(self.feeder(), stdout=subprocess.PIPE) as cat:
                assert cat.stdout
                yield cat.stdout.fileno()
        else:
            with self.data.messages.open("rb") as file:
                yield file.fileno()

    def measure(self, tool: str) -> Usage:
        command = self.connector_command() if tool == CONNECTOR else self.peer_command(tool)
        report, stdout = self.folder / "usage.txt", self.folder / "stdout.txt"
        launcher = [
            sys.executable,
            "-IS",
            str(HERE / "launch.py"),
            str(report),
            str(self.case.cores),
            str(self.timeout_s),
        ]
        env = {**clean_environment(), "POLARS_MAX_THREADS": str(self.case.cores)}
        sockets = socket_source.serve(self.data.messages, self.case.sockets)
        with sockets as socket_env, self.stdin() as stdin, stdout.open("wb") as file:
            env |= socket_env
            done = subprocess.run(
                launcher + command, stdin=stdin, stdout=file, stderr=subprocess.PIPE, text=True, env=env, cwd=self.out
            )
        usage = Usage(*map(float, report.read_text().split())) if report.exists() else None
        if usage and usage.wall_s >= self.timeout_s:
            raise RunFailed(f"stopped after {self.timeout_s} s, at {usage.peak_mb:.0f} MB")
        if done.returncode or not usage:
            last_lines = (stdout.read_text() + done.stderr).strip().splitlines()[-3:]
            raise RunFailed(f"exit {done.returncode}: {' '.join(last_lines)[-600:]}")
        return usage if tool == CONNECTOR else Usage(*map(float, stdout.read_text().split()))

    def drain_minio(self, download: bool) -> None:
        if self.minio:
            s3 = self.minio.client
            for item in s3.list_objects_v2(Bucket=BUCKET).get("Contents", []):
                if download:
                    s3.download_file(BUCKET, item["Key"], str(self.out / BUCKET / Path(item["Key"]).name))
                s3.delete_object(Bucket=BUCKET, Key=item["Key"])

    def check_output(self, series: Series) -> None:
        self.drain_minio(download=True)
        files = [path for path in (self.out / BUCKET).rglob("*") if path.is_file() and path.stat().st_size]
        series.files, series.output_bytes = len(files), sum(path.stat().st_size for path in files)
        if (rows := sum(map(count_rows, files))) != series.rows:
            raise RunFailed(f"wrote {rows} rows, not {series.rows}")

    def make_old_files(self) -> None:
        """Empty ones, whose part numbers the connector must find."""
        folder = self.out / BUCKET / "data" / SHAPES[self.case.shape].streams[0]
        for number in range(self.data.rows * self.case.old_files_per_row):
            folder.mkdir(parents=True, exist_ok=True)
            (folder / f"{self.case.partition_field}={number}_0.{self.output}").touch()

    def run(self, series: Series) -> None:
        """Adds one run to the series. The first run's rows are counted, and every run's output is deleted."""
        shutil.rmtree(self.out, ignore_errors=True)
        (self.out / BUCKET).mkdir(parents=True)
        self.make_old_files()
        (self.folder / "usage.txt").unlink(missing_ok=True)
        # Otherwise a tool that syncs its files would pay for the deletion of the last tool's.
        os.sync()
        try:
            usage = self.measure(series.tool)
            if not series.runs:
                self.check_output(series)
            series.runs.append(usage)
        except RunFailed as failure:
            series.failure = str(failure)
        finally:
            self.drain_minio(download=False)
            shutil.rmtree(self.out)
