"""Reads Avro and Parquet down to stored values: days and microseconds as integers."""

import io
import json
from typing import Any
from unittest.mock import patch

import fastavro
import pyarrow as pa
import pyarrow.parquet as pq

from harness import Json, Lake


def avro_schema(body: bytes) -> Any:
    return json.loads(fastavro.reader(io.BytesIO(body)).metadata["avro.schema"])


def unnamed(schema: Any) -> Any:
    """An Avro schema without record names and docs."""
    if isinstance(schema, list):
        return [unnamed(member) for member in schema]
    if not isinstance(schema, dict):
        return schema
    if schema["type"] == "record":
        fields = [{k: unnamed(v) for k, v in f.items() if k in ("name", "type", "default")} for f in schema["fields"]]
        return {"type": "record", "fields": fields}
    return {k: unnamed(v) for k, v in schema.items()}


def plain(kind: pa.DataType) -> pa.DataType:
    if pa.types.is_struct(kind):
        return pa.struct([field.with_type(plain(field.type)) for field in kind])
    if pa.types.is_list(kind):
        return pa.list_(kind.value_field.with_type(plain(kind.value_type)))
    if pa.types.is_temporal(kind):
        return pa.int32() if kind.bit_width == 32 else pa.int64()
    return kind


def stored_rows(key: str, body: bytes) -> list[Any]:
    if key.endswith(".avro"):
        with patch.dict(fastavro.read.LOGICAL_READERS, clear=True):
            return list(fastavro.reader(io.BytesIO(body)))
    table = pq.read_table(io.BytesIO(body))
    return list(table.cast(pa.schema([f.with_type(plain(f.type)) for f in table.schema])).to_pylist())


def stored(lake: Lake, prefix: str = "") -> list[Json]:
    return [row for key in lake.keys(prefix) for row in stored_rows(key, lake.body(key))]
