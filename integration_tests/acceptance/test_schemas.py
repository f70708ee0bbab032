"""From a source's JSON schema to columns: odd, deep and real schemas, and undeclared fields."""

import io
import json

import pytest
from avro.datafile import DataFileReader
from avro.io import DatumReader

from common import INT, TEXT, TYPED, array
from corpus import round_trip
from harness import AVRO, CSV, META, PARQUET, record, rows, stream
from typed import stored


def unwrap(value):
    """How many levels are typed, and the value below them."""
    levels = 0
    while isinstance(value, dict | list):
        value, levels = value["a"] if isinstance(value, dict) else value[0], levels + 1
    return levels, value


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


@TYPED
@pytest.mark.parametrize("levels", [64, 65, 300])
@pytest.mark.parametrize("container", ["object", "array"])
def test_deep_nesting_ends_in_json_text(lake, layout, container, levels):
    schema, value = INT, 7
    for _ in range(levels):
        schema, value = (
            (array(schema), [value]) if container == "array" else ({"properties": {"a": schema}}, {"a": value})
        )
    lake.write([record({"v": value})], [stream(fields={"v": schema})], format=layout).ok()
    (row,) = lake.read()
    typed, rest = unwrap(row["v"])
    # pyarrow takes 100 levels of schema, and a list is two of them.
    assert typed == (48 if (layout, container) == (PARQUET, "array") else 64)
    assert unwrap(rest if typed == levels else json.loads(rest)) == (levels - typed, 7)
    assert row["_airbyte_meta"]["changes"] == []


def test_deep_unions_stay_within_what_pyarrow_reads(lake):
    streams, lines = [], []
    for padding in range(3):
        schema, value = {"type": ["integer", "string"]}, 7
        for _ in range(40):
            schema, value = {"type": ["array", "boolean"], "items": schema}, [value]
        for _ in range(padding):
            schema, value = {"properties": {"a": schema}}, {"a": value}
        streams.append(stream(f"s{padding}", {"v": schema}))
        lines.append(record({"v": value}, f"s{padding}"))
    lake.write(lines, streams, format=PARQUET).ok()
    assert [("[7]" in str(row["v"]), row["_airbyte_meta"]["changes"]) for row in lake.read()] == [(True, [])] * 3


@pytest.mark.parametrize("layout", [AVRO, PARQUET, CSV], ids=["avro", "parquet", "csv"])
@pytest.mark.parametrize("metadata", [True, False])
def test_a_stream_with_no_fields_keeps_its_records_whole(lake, layout, metadata):
    schemas = [{}, {"type": "object"}, {"type": "object", "properties": {}}, {"type": "string"}, {"$ref": "#"}]
    streams = [stream(f"s{number}", schema=schema) for number, schema in enumerate(schemas)]
    text = '{"a":[1.50,{"b":null}],"é":"x"}'
    lines = [record(text, entry["stream"]["name"]) for entry in streams]
    lake.write(lines, streams, format=layout, metadata_columns=metadata).ok()
    columns = [*(META if metadata else []), "_airbyte_data"]
    assert [(list(row), row["_airbyte_data"]) for row in lake.read()] == [(columns, text)] * len(schemas)


def test_rescue_column_in_csv(lake):
    lines = [record('{"id":"x","extra":{"a":[1.50]},"text":NaN,"_airbyte_rescued":"theirs"}'), record({"id": 2})]
    fields = {"id": INT, "text": TEXT, "_airbyte_rescued": TEXT}
    result = lake.write(lines, [stream(fields=fields)], format=CSV, rescue_column=True).ok()
    first, second = lake.read()
    assert list(first) == [*META, "id", "text", "_airbyte_rescued_1", "_airbyte_rescued"]
    assert (first["id"], first["text"], first["_airbyte_rescued_1"]) == ("x", "", "theirs")
    assert json.loads(first["_airbyte_rescued"], parse_float=str) == {"extra": {"a": ["1.50"]}, "text": "NaN"}
    assert second["_airbyte_rescued"] == ""
    assert "extra" in result.warnings


def test_an_undeclared_nan_is_rescued_once(lake):
    lake.write([record('{"w":NaN}')], format=PARQUET, rescue_column=True).ok()
    assert lake.read()[0]["_airbyte_rescued"] == '{"w":"NaN"}'


@pytest.mark.parametrize(
    "schema",
    [
        {"type": "object", "allOf": [{"properties": {"id": INT}}]},
        {"type": "object", "$ref": "#/$defs/row", "$defs": {"row": {"properties": {"id": INT}}}},
        {"properties": {"id": INT}, "oneOf": [{"required": ["id"]}]},
    ],
)
def test_a_root_finds_its_fields_under_any_keyword(lake, schema):
    lake.write([record({"id": 7})], [stream(schema=schema)], format=PARQUET).ok()
    assert lake.ids() == [7]


@pytest.mark.parametrize("layout", [AVRO, PARQUET, CSV], ids=["avro", "parquet", "csv"])
@pytest.mark.parametrize("typed", [{}, {"type": "object"}], ids=["untyped", "typed"])
def test_properties_beside_all_of(lake, layout, typed):
    schema = {**typed, "properties": {"a": TEXT}, "allOf": [{"properties": {"b": TEXT}}]}
    lake.write([record({"a": "x", "b": "y"})], [stream(schema=schema)], format=layout, metadata_columns=False).ok()
    assert lake.read() == [{"a": "x", "b": "y"}]


def test_an_object_named_like_a_primitive(lake):
    fields = {"long": {"type": "object", "properties": {"a": INT}}}
    lake.write(
        [record({"long": {"a": 7}})],
        [stream(fields=fields)],
        format={**AVRO, "compression_codec": {"codec": "no compression"}},
    ).ok()
    (row,) = DataFileReader(io.BytesIO(lake.body(lake.keys()[0])), DatumReader())
    assert row["long"] == {"a": 7}
