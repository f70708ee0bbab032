"""How a value is stored in Avro and Parquet, and what becomes of one that does not fit."""

import io
import json
from pathlib import Path

import pyarrow.parquet as pq
import pytest

from common import INT, TEXT, TYPED, only_body
from harness import AVRO, PARQUET, record, stream
from typed import avro_schema, stored, unnamed

CASES = json.loads((Path(__file__).parent / "type-cases.json").read_text())


@TYPED
@pytest.mark.parametrize("case", CASES, ids=lambda case: case["name"])
def test_type_case(lake, case, layout):
    lake.write([record('{"v":' + case["input_json"] + "}")], [stream(fields={"v": case["schema"]})], format=layout).ok()
    (row,) = stored(lake)
    assert row.get("v") == (case["avro_value"] if layout is AVRO else case.get("parquet_value", case["avro_value"]))
    assert bool(row["_airbyte_meta"]["changes"]) == case["changed"]
    if layout is AVRO:
        assert unnamed(avro_schema(only_body(lake)))["fields"][4]["type"] == case["avro_type"]


def test_parquet_columns_match_upstream(lake):
    lake.write(
        [record({"tags": ["a"]})], [stream(fields={"tags": {"type": "array", "items": TEXT}})], format=PARQUET
    ).ok()
    columns = pq.ParquetFile(io.BytesIO(only_body(lake))).schema
    assert [(c.path, c.physical_type, c.max_definition_level) for c in columns] == [
        ("_airbyte_raw_id", "BYTE_ARRAY", 0),
        ("_airbyte_extracted_at", "INT64", 0),
        ("_airbyte_meta.sync_id", "INT64", 0),
        *[(f"_airbyte_meta.changes.list.element.{name}", "BYTE_ARRAY", 1) for name in ["field", "change", "reason"]],
        ("_airbyte_generation_id", "INT64", 0),
        ("tags.list.element", "BYTE_ARRAY", 3),
    ]
    assert "isAdjustedToUTC=true, timeUnit=milliseconds" in str(columns[1].logical_type)


@pytest.mark.parametrize(
    "schema, physical, logical",
    [
        (TEXT, "BYTE_ARRAY", "String"),
        (INT, "INT64", "None"),
        ({"type": "number"}, "DOUBLE", "None"),
        ({"type": "boolean"}, "BOOLEAN", "None"),
        ({**TEXT, "format": "date"}, "INT32", "Date"),
        ({**TEXT, "format": "date-time"}, "INT64", "Timestamp(isAdjustedToUTC=true, timeUnit=microseconds"),
        (
            {**TEXT, "format": "date-time", "airbyte_type": "timestamp_without_timezone"},
            "INT64",
            "Timestamp(isAdjustedToUTC=true, timeUnit=microseconds",
        ),
        ({**TEXT, "format": "time"}, "INT64", "Time(isAdjustedToUTC=true, timeUnit=microseconds"),
    ],
    ids=["string", "integer", "number", "boolean", "date", "timestamp", "naive-timestamp", "time"],
)
def test_parquet_types_match_upstream(lake, schema, physical, logical):
    lake.write([record({})], [stream(fields={"v": schema})], format=PARQUET).ok()
    column = pq.ParquetFile(io.BytesIO(only_body(lake))).schema.column(7)
    assert column.physical_type == physical and str(column.logical_type).startswith(logical)


@TYPED
def test_changes_name_the_innermost_field(lake, layout):
    fields = {"rows": {"type": "array", "items": {"type": "object", "properties": {"an id": INT}}}, "big": INT}
    lake.write(
        [record({"rows": [{"an id": 1}, {"an id": "x"}], "big": 2**70})], [stream(fields=fields)], format=layout
    ).ok()
    assert stored(lake)[0]["_airbyte_meta"] == {
        "sync_id": 42,
        "changes": [
            {"field": "rows.[1].an id", "change": "NULLED", "reason": "DESTINATION_SERIALIZATION_ERROR"},
            {"field": "big", "change": "NULLED", "reason": "DESTINATION_FIELD_SIZE_LIMITATION"},
        ],
    }


@TYPED
def test_what_python_sources_really_print(lake, layout):
    fields = {"n": {"type": "number"}, "text": TEXT}
    lines = [record('{"n":NaN,"text":"cut \\ud83d"}'), record({"n": 1, "text": "x" * 25_000_000})]
    lake.write(lines, [stream(fields=fields)], format=layout).ok()
    odd, long = stored(lake)
    assert (odd["n"], odd["text"]) == (None, "cut \ufffd") and odd["_airbyte_meta"]["changes"]
    assert len(long["text"]) == 25_000_000


@pytest.mark.parametrize("kinds", [["string", "number"], ["number", "string"]])
def test_a_union_keeps_as_text_the_digits_that_a_double_would_round(lake, kinds):
    lines = [record({"v": value}) for value in (2**53, 2**53 + 1)]
    lake.write(lines, [stream(fields={"v": {"type": kinds}})], format=AVRO).ok()
    assert [row["v"] for row in lake.read()] == [2.0**53, str(2**53 + 1)]
