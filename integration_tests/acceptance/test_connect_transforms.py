"""`cargo test` compares each transform with real.jsonl. This holds that file to Kafka's and Debezium's own code."""

import os
import subprocess
from pathlib import Path

from connect import connect_java

HERE = Path(__file__).resolve().parent
CASES = HERE.parents[1] / "src/connect/transforms/tests"


def test_the_recorded_results_are_those_of_the_real_transforms():
    java, *options = connect_java()
    command = [
        java,
        "-Dfile.encoding=UTF-8",
        "-Dstdout.encoding=UTF-8",
        *options,
        HERE / "transforms/RunCases.java",
        CASES,
    ]
    run = subprocess.run(command, capture_output=True, encoding="utf-8")
    assert run.returncode == 0, run.stderr[-3000:]
    if os.environ.get("RECORD_TRANSFORMS"):
        (CASES / "real.jsonl").write_text(run.stdout, "utf-8")
    assert run.stdout.splitlines() == (CASES / "real.jsonl").read_text("utf-8").splitlines()
