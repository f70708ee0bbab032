"""Avro and Parquet: types, codecs and real schemas, read by fastavro, pyarrow and DuckDB."""

import io
import json
from pathlib import Path

import duckdb
import fastavro
import pyarrow.parquet as pq
import pytest

from corpus import round_trip
from harness import AVRO, META, PARQUET, record, rows, stream
from typed import avro_schema, stored, unnamed

CASES = json.loads((Path(__file__).parent / "type-cases.json").read_text())
TYPED = pytest.mark.parametrize("layout", [AVRO, PARQUET], ids=["avro", "parquet"])
INT, TEXT = {"type": "integer"}, {"type": "string"}


def only_body(lake):
    (key,) = lake.keys()
    return lake.body(key)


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
def test_schemas_that_stop_upstream(lake, layout):
    person = {"type": "object", "properties": {"n": TEXT}}
    fields = {
        "+1": TEXT,
        "-1": TEXT,
        "名前": TEXT,
        "住所": TEXT,
        "": TEXT,
        "_airbyte_raw_id": TEXT,
        "anything": True,
        "author": person,
        "commit": {"type": "object", "properties": {"author": person}},
        "local": {"$ref": "#/definitions/person"},
        "loop": {"$ref": "#"},
        "odd": {"type": "varchar"},
        "when": {"oneOf": [INT, {"type": "string", "format": "date-time"}, TEXT, {"type": "object"}]},
        "lists": {"oneOf": [{"type": "array", "items": INT}, {"type": "array", "items": person}]},
        "nulls": {"type": "object", "properties": {"a": {"type": "null"}}},
    }
    data = {
        name: f"<{i}>"
        for i, name in enumerate(["+1", "-1", "名前", "住所", "", "_airbyte_raw_id", "anything", "odd", "when"])
    }
    data |= {
        "author": {"n": "<9>"},
        "commit": {"author": {"n": "<10>"}},
        "local": {"n": "<11>"},
        "loop": {"odd": "<12>"},
        "lists": [{"n": "<13>"}],
        "nulls": {"a": None},
    }
    schema = {"type": "object", "properties": fields, "definitions": {"person": person}}
    lake.write([record(data, "1st")], [stream("1st", schema=schema)], format=layout).ok()
    (row,) = stored(lake)
    assert not [i for i in range(14) if f"<{i}>" not in repr(row)] and not row["_airbyte_meta"]["changes"]


@TYPED
def test_undeclared_fields_warn_and_can_be_rescued(lake, layout):
    line = record({"id": "seven", "text": "t", "surprise": [1]})
    assert "surprise" in lake.write([line], format=layout, s3_bucket_path="off").ok().warnings
    assert list(stored(lake, "off/")[0]) == META + ["id", "text"]
    lake.write([line, *rows([1])], format=layout, s3_bucket_path="on", rescue_column=True).ok()
    bad, good = stored(lake, "on/")
    assert json.loads(bad["_airbyte_rescued"]) == {"id": "seven", "surprise": [1]} and good["_airbyte_rescued"] is None


@TYPED
def test_what_python_sources_really_print(lake, layout):
    fields = {"n": {"type": "number"}, "text": TEXT}
    lines = [record('{"n":NaN,"text":"cut \\ud83d"}'), record({"n": 1, "text": "x" * 25_000_000})]
    lake.write(lines, [stream(fields=fields)], format=layout).ok()
    odd, long = stored(lake)
    assert (odd["n"], odd["text"]) == (None, "cut \ufffd") and odd["_airbyte_meta"]["changes"]
    assert len(long["text"]) == 25_000_000


@pytest.mark.parametrize(
    "codec, header",
    [
        ({"codec": "no compression"}, "null"),
        ({"codec": "snappy"}, "snappy"),
        ({"codec": "bzip2"}, "bzip2"),
        ({"codec": "Deflate", "compression_level": 0}, "deflate"),
        ({"codec": "deflate", "compression_level": 9}, "deflate"),
        ({"codec": "xz", "compression_level": 9}, "xz"),
        ({"codec": "zstandard", "compression_level": -5}, "zstandard"),
        ({"codec": "zstandard", "compression_level": 22, "include_checksum": True}, "zstandard"),
    ],
)
def test_avro_codecs(lake, codec, header):
    lake.write(rows(range(20_000), noise=8), format={"format_type": "Avro", "compression_codec": codec}).ok()
    body = only_body(lake)
    assert fastavro.reader(io.BytesIO(body)).codec == header and lake.ids() == list(range(20_000))
    assert (len(body) > 1_200_000) == (header == "null" or codec.get("compression_level") == 0) or header == "snappy"
    if header == "zstandard":
        assert bool(body[body.index(b"\x28\xb5\x2f\xfd") + 4] & 4) == codec.get("include_checksum", False)


@pytest.mark.parametrize("codec", ["UNCOMPRESSED", "SNAPPY", "GZIP", "BROTLI", "LZ4", "ZSTD"])
def test_parquet_codecs(lake, tmp_path, codec):
    lake.write(rows(range(20_000), noise=8), format={"format_type": "Parquet", "compression_codec": codec}).ok()
    (file := tmp_path / "f.parquet").write_bytes(only_body(lake))
    # Not pyarrow's codec name: it calls LZ4_RAW "LZ4", and the Hadoop-framed LZ4 "UNKNOWN".
    assert duckdb.sql(f"select distinct compression from parquet_metadata('{file}')").fetchall() == [(codec,)]
    assert lake.ids() == list(range(20_000))
    assert duckdb.sql(f"select count(*), sum(id) from '{file}'").fetchall() == [(20_000, sum(range(20_000)))]


def test_parquet_options_take_effect(lake):
    layout = {"format_type": "Parquet", "block_size_mb": 4, "dictionary_encoding": False}
    lake.write(rows(range(100_000), noise=100), format=layout).ok()
    meta = pq.ParquetFile(io.BytesIO(only_body(lake))).metadata
    sizes = [meta.row_group(i).total_byte_size for i in range(meta.num_row_groups)]
    assert all(2 * 2**20 < size < 6 * 2**20 for size in sizes[:-1]) and len(sizes) > 3
    column = meta.row_group(0).column(7)
    assert not column.has_dictionary_page and column.statistics.min == 0


@TYPED
@pytest.mark.parametrize(
    "source, version",
    [
        ("shopify", "4.3.0"),
        ("facebook-marketing", "6.1.9"),
        ("zendesk-support", "4.9.1"),
        ("gitlab", "4.3.7"),
    ],
)
def test_real_source_schemas(lake, source, version, layout):
    assert round_trip(lake, source, version, layout, seed=1) > 10
