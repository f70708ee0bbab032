"""Settings, messages and small helpers that tests of several subjects use."""

import itertools
import json
import subprocess
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import duckdb
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from faults import Proxy, Rule, Verdict
from harness import AVRO, FORMATS, PARQUET, Json, Lake, Result, Running, record, rows, state, stream

EVERY_FORMAT = pytest.mark.parametrize("layout", FORMATS.values(), ids=FORMATS)
TYPED = pytest.mark.parametrize("layout", [AVRO, PARQUET], ids=["avro", "parquet"])

BY_STREAM = "${STREAM_NAME}/"
BY_REGION = "${STREAM_NAME}/region=${FIELD:region}/"
FOLDER = {"s3_path_format": "${STREAM_NAME}/"}
BY_AT = {"timestamp_extractor": "RecordField", "timestamp_field": "at"}
FOUR_RETRIES = {"part_size_mb": 5, "max_retries": 4, "retry_backoff_ms": 10}
TWO_RETRIES = {"part_size_mb": 5, "max_retries": 2, "retry_backoff_ms": 1}
BACKOFF_10_MS = {"retry_backoff_ms": 10}
ON_PLATFORM = {"WORKER_JOB_ID": "7"}
OUTSIDE = {"WORKER_JOB_ID": ""}

INT = {"type": "integer"}
TEXT = {"type": "string"}
FIELDS = {
    "id": {"type": "integer"},
    "text": {"type": "string"},
    "region": {"type": "string"},
    "at": {"type": "string", "format": "date-time"},
}
ORDERS = [stream(fields=FIELDS)]

ONE = record({"id": 1})
GLOBAL = json.dumps({"type": "STATE", "state": {"type": "GLOBAL", "global": {"stream_states": []}}})
LOG = json.dumps({"type": "LOG", "log": {"level": "INFO", "message": "Starting"}})

MIB = 2**20
SINGLE = 1
MULTIPART = 300
PAGE = 200, b"<html><body>Sign in</body></html>"


def counts(result: Result) -> list[int]:
    return [echo["destinationStats"]["recordCount"] for echo in result.states]


def failure_type(result: Result) -> Any:
    (error,) = result.errors
    return error["failure_type"]


def without_ids(name: str = "users") -> Json:
    return stream(name, mode="overwrite", generation=None)


def only_body(lake: Lake) -> bytes:
    (key,) = lake.keys()
    return lake.body(key)


def array(items: Json) -> Json:
    return {"type": "array", "items": items}


def tables(body: bytes, folder: Path) -> dict[str, pa.Table]:
    """One Parquet file as pyarrow, DuckDB and Polars read it."""
    path = folder / "file.parquet"
    path.write_bytes(body)
    return {
        "pyarrow": pq.read_table(path),
        "DuckDB": pa.table(duckdb.connect().read_parquet(str(path))),
        "Polars": pl.read_parquet(path).to_arrow(),
    }


def checkpointed(total: int, every: int = 1000, noise: int = 200) -> Iterator[str]:
    """Each state's cursor is the number of records before it."""
    for start in range(0, total, every):
        yield from rows(range(start, start + every), noise=noise)
        yield state(start + every)


def acknowledged(result: Result) -> int:
    return max((s["stream"]["stream_state"]["cursor"] for s in result.states), default=0)


def load(total: int) -> list[str]:
    """300 of these rows make two parts."""
    return [*rows(range(total), noise=10_000), state(total)]


def once(operation: str, verdict: Verdict) -> Rule:
    count = itertools.count()
    return lambda request: verdict if request.operation == operation and next(count) == 0 else None


def sent(store: Proxy, *operations: str) -> list[dict[str, str]]:
    return [headers for operation, _, headers, _ in store.seen if operation in operations]


def as_aws(store: Proxy) -> Json:
    return {"s3_endpoint": "", "env": {"AWS_ENDPOINT_URL_S3": store.url}}


def source_error(message: str) -> str:
    return json.dumps({"type": "TRACE", "trace": {"type": "ERROR", "emitted_at": 1, "error": {"message": message}}})


def check_warnings(lake: Lake, tmp_path: Path, streams: list[Json] | None = None, **options: Any) -> str:
    result = Running(["check", *lake.files(streams, s3_endpoint=tmp_path.as_uri(), **options)]).finish().ok()
    assert result.of("connectionStatus")[0]["status"] == "SUCCEEDED"
    return result.warnings


def make_certificate(folder: Path, name: str, key: str, *options: str) -> Path:
    command = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 2".split()
    command += ["-subj", f"/CN={name}", "-out", name, "-keyout", key, *options]
    subprocess.run(command, cwd=folder, check=True, capture_output=True)
    return folder / name
