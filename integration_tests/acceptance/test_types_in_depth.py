"""Parquet's pages, deep schemas and supplied schemas, each through every reader that takes the format."""

import datetime as dt
import io
import json
import random
import uuid
from decimal import Decimal

import duckdb
import fastavro
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from harness import AVRO, CSV, META, PARQUET, record, stream
from typed import stored

TYPED = pytest.mark.parametrize("layout", [AVRO, PARQUET], ids=["avro", "parquet"])
INT, TEXT = {"type": "integer"}, {"type": "string"}
DATA_PAGE, DICTIONARY_PAGE = 0, 2
PLAIN, PLAIN_DICTIONARY = 0, 2


def only_body(lake):
    (key,) = lake.keys()
    return lake.body(key)


def array(items):
    return {"type": "array", "items": items}


def tables(body, folder):
    """One Parquet file as pyarrow, DuckDB and Polars read it."""
    path = folder / "file.parquet"
    path.write_bytes(body)
    return {
        "pyarrow": pq.read_table(path),
        "DuckDB": pa.table(duckdb.connect().read_parquet(str(path))),
        "Polars": pl.read_parquet(path).to_arrow(),
    }


def varint(source):
    value, shift = 0, 0
    while (byte := source.read(1)[0]) >= 0x80:
        value, shift = value | (byte & 0x7F) << shift, shift + 7
    return value | byte << shift


def thrift_struct(source):
    """A page header by field number. No reader shows pages, and headers hold only these three kinds."""
    fields, number = {}, 0
    while head := source.read(1)[0]:
        number, kind = number + (head >> 4), head & 0xF
        fields[number] = thrift_struct(source) if kind == 12 else kind == 1 if kind <= 2 else varint(source) // 2
    return fields


def pages(body, column):
    """For each row group, the column's pages as (kind, encoding, size before compression)."""
    metadata, source, groups = pq.read_metadata(io.BytesIO(body)), io.BytesIO(body), []
    for group in map(metadata.row_group, range(metadata.num_row_groups)):
        (chunk,) = (c for c in map(group.column, range(group.num_columns)) if c.path_in_schema == column)
        end = source.seek(chunk.dictionary_page_offset or chunk.data_page_offset) + chunk.total_compressed_size
        groups.append([])
        while source.tell() < end:
            header = thrift_struct(source)
            groups[-1].append((header[1], (header.get(5) or header[7])[2], header[2]))
            source.seek(header[3], io.SEEK_CUR)
    return groups


@pytest.fixture(scope="module")
def many_rows():
    draw = random.Random(1)
    fields = {
        "id": INT,
        "noise": TEXT,
        "drifting": TEXT,
        "never": TEXT,
        "flag": {"type": "boolean"},
        "grid": array(array(INT)),
        "items": array({"type": "object", "properties": {"price": {"type": "number"}, "never": INT}}),
    }
    data = [
        {
            "id": i,
            "noise": draw.randbytes(500).hex(),
            "drifting": None if i % 11 == 0 else f"{i // 4:0>200}",
            "never": None,
            "flag": draw.choice([True, False, None]),
            "grid": draw.choice([None, [], [None], [[]], [[i, None], [], [-i]]]),
            "items": [draw.choice([None, {"price": i / 4, "never": None}]) for _ in range(i % 3)],
        }
        for i in range(12_000)
    ]
    return fields, data, [record(row) for row in data]


@pytest.mark.parametrize("codec", ["UNCOMPRESSED", "SNAPPY", "GZIP", "BROTLI", "LZ4", "ZSTD"])
def test_every_reader_reads_large_pages_and_full_dictionaries(lake, tmp_path, many_rows, codec):
    fields, data, lines = many_rows
    layout = {**PARQUET, "compression_codec": codec, "block_size_mb": 8, "dictionary_page_size_kb": 200}
    lake.write(lines, [stream(fields=fields)], format=layout).ok()
    body = only_body(lake)
    noise = pages(body, "noise")
    assert len(noise) > 1, "one row group"
    assert (max(size for _, _, size in noise[0]) > 256 * 1024) == (codec != "LZ4")
    encodings = [encoding for kind, encoding, _ in pages(body, "drifting")[0] if kind == DATA_PAGE]
    assert (encodings[0], encodings[-1]) == (PLAIN_DICTIONARY, PLAIN)
    for reader, table in tables(body, tmp_path).items():
        assert table.select(list(fields)).to_pylist() == data, reader


def test_a_value_that_takes_several_lz4_blocks(lake, tmp_path):
    text = random.Random(1).randbytes(300_000).hex()
    lake.write([record({"text": text})], format={**PARQUET, "compression_codec": "LZ4"}).ok()
    (path := tmp_path / "file.parquet").write_bytes(only_body(lake))
    assert duckdb.read_parquet(str(path))["text"].fetchall() == [(text,)] and lake.read()[0]["text"] == text


@pytest.mark.parametrize("kilobytes", [1, 16])
def test_page_size_takes_effect(lake, kilobytes):
    lines = (record({"text": f"{i:0>100}"}) for i in range(2000))
    lake.write(lines, format={**PARQUET, "page_size_kb": kilobytes, "dictionary_encoding": False}).ok()
    (found,) = pages(only_body(lake), "text")
    assert {(kind, encoding) for kind, encoding, _ in found} == {(DATA_PAGE, PLAIN)}
    assert 0.85 < max(size for _, _, size in found) / (kilobytes * 1024) < 1.02


@pytest.mark.parametrize("kilobytes, overflows", [(4, True), (16, True), (64, False)])
def test_dictionary_page_size_takes_effect(lake, kilobytes, overflows):
    texts = [f"{i // 5:0>100}" for i in range(2000)]
    layout = {**PARQUET, "page_size_kb": 1, "dictionary_page_size_kb": kilobytes}
    lake.write((record({"text": text}) for text in texts), format=layout).ok()
    (((kind, _, size), *data_pages),) = pages(only_body(lake), "text")
    assert kind == DICTIONARY_PAGE
    assert 0.9 < size / (kilobytes * 1024) <= 1 if overflows else size == 400 * 104
    assert any(encoding == PLAIN for _, encoding, _ in data_pages) == overflows
    assert [row["text"] for row in lake.read()] == texts


def unwrap(value):
    """How many levels are typed, and the value below them."""
    levels = 0
    while isinstance(value, dict | list):
        value, levels = value["a"] if isinstance(value, dict) else value[0], levels + 1
    return levels, value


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


def logical(base, kind, **more):
    return {"type": base, "logicalType": kind, **more}


def avro_record(name, **fields):
    """Each field is a type, or a type and its default."""
    entries = [
        {"name": key, "type": kind[0], "default": kind[1]} if isinstance(kind, tuple) else {"name": key, "type": kind}
        for key, kind in fields.items()
    ]
    return {"type": "record", "name": name, "fields": entries}


def write_supplied(lake, layout, schema, data):
    overrides = [{"stream": "*", "avro_schema": json.dumps(schema)}]
    return lake.write(map(record, data), format=layout, stream_overrides=overrides)


def stored_values(lake):
    """Days and times as integers, decimals as Decimal, and maps as dicts, in both formats."""
    (key,) = lake.keys()
    if key.endswith(".parquet"):
        maps = [field.name for field in pq.read_schema(io.BytesIO(lake.body(key))) if pa.types.is_map(field.type)]
        return [{**row, **{name: dict(row[name]) for name in maps}} for row in stored(lake)]
    fields = fastavro.reader(io.BytesIO(lake.body(key))).writer_schema["fields"]
    scales = {f["name"]: f["type"]["scale"] for f in fields if isinstance(f["type"], dict) and "scale" in f["type"]}

    def decimal(raw, scale):
        return Decimal(f"{int.from_bytes(raw, signed=True)}e-{scale}")

    return [{**row, **{name: decimal(row[name], scale) for name, scale in scales.items()}} for row in stored(lake)]


ID = uuid.UUID("01890a5d-ac96-774b-bcce-b302099a8057")
MOMENT = "2024-03-05T12:20:30.123456+02:00"
# The type; a value and how it is stored; a default and how it is stored.
EVERY_TYPE = {
    "flag": ("boolean", "TRUE", True, False, False),
    "small": ("int", "-7.0", -7, 2**31 - 1, 2**31 - 1),
    "large": ("long", 2**63 - 1, 2**63 - 1, -1, -1),
    "single": ("float", 0.1, 0.10000000149011612, 1.5, 1.5),
    "double": ("double", "0.1", 0.1, 2, 2.0),
    "text": ("string", {"a": [1]}, '{"a":[1]}', "é", "é"),
    "raw": ("bytes", "é", "é".encode(), "\xff\0", b"\xff\0"),
    "code": ({"type": "fixed", "name": "Code", "size": 2}, "ab", b"ab", "\xff\0", b"\xff\0"),
    "size": ({"type": "enum", "name": "Size", "symbols": ["S", "M", "L"]}, "L", "L", "M", "M"),
    "uid": (logical("string", "uuid"), ID.hex.upper(), str(ID), str(ID), str(ID)),
    "price": (logical("bytes", "decimal", precision=9, scale=2), -12.5, Decimal("-12.5"), "\xff", Decimal("-0.01")),
    "exact": (
        logical("fixed", "decimal", name="Exact", size=16, precision=38, scale=9),
        "12345678901234567890123456789.123456789",
        Decimal("12345678901234567890123456789.123456789"),
        "\0" * 16,
        Decimal(0),
    ),
    "day": (logical("int", "date"), MOMENT, (dt.date(2024, 3, 5) - dt.date(1970, 1, 1)).days, -1, -1),
    "time_ms": (logical("int", "time-millis"), "10:20:30.1239", 37_230_123, 1, 1),
    "time_us": (logical("long", "time-micros"), "12:20:30.1239+02:00", 37_230_123_900, 1, 1),
    "at_ms": (logical("long", "timestamp-millis"), MOMENT, 1_709_634_030_123, 1, 1),
    "at_us": (logical("long", "timestamp-micros"), 1_709_634_030_123_456, 1_709_634_030_123_456, 1, 1),
    "local_ms": (logical("long", "local-timestamp-millis"), MOMENT, 1_709_641_230_123, 1, 1),
    "local_us": (logical("long", "local-timestamp-micros"), MOMENT, 1_709_641_230_123_456, 1, 1),
    "sizes": (array("Size"), ["S", "L"], ["S", "L"], ["M", "M"], ["M", "M"]),
    "counts": ({"type": "map", "values": ["null", "int"]}, {"a": "1", "": None}, {"a": 1, "": None}, {}, {}),
    "home": (
        avro_record("geo.Place", x="int", y=("int", 9)),
        {"x": 1},
        {"x": 1, "y": 9},
        {"x": 2, "y": 3},
        {"x": 2, "y": 3},
    ),
    "work": ("geo.Place", {"y": 5, "x": 4}, {"x": 4, "y": 5}, {"x": 0, "y": 0}, {"x": 0, "y": 0}),
    "note": (["string", "null"], None, None, "none given", "none given"),
}


@TYPED
def test_avro_schema_takes_every_type_and_its_default(lake, tmp_path, layout):
    schema = avro_record("Order", **{name: (case[0], case[3]) for name, case in EVERY_TYPE.items()})
    write_supplied(lake, layout, schema, [{name: case[1] for name, case in EVERY_TYPE.items()}, {}]).ok()
    given, defaulted = stored_values(lake)
    assert list(given) == [*META, *EVERY_TYPE]
    for name, (_, _, value, _, default) in EVERY_TYPE.items():
        assert (given[name], defaulted[name]) == (value, default), name
    assert given["_airbyte_meta"]["changes"] == defaulted["_airbyte_meta"]["changes"] == []
    if layout is PARQUET:
        for reader, table in tables(only_body(lake), tmp_path).items():
            assert table.column_names == list(given), reader
            for name in ["small", "size", "code", "price", "exact", "sizes", "home"]:
                assert table[name].to_pylist() == [given[name], defaulted[name]], (reader, name)


@TYPED
def test_avro_schema_union_takes_the_branch_that_fits(lake, layout):
    options = ["int", "null", "double", avro_record("Cat", lives="int"), avro_record("Dog", tricks=array("string"))]
    values = [7, 2**40, None, {"tricks": ["sit"]}, {"lives": 9}, [1]]
    write_supplied(lake, layout, avro_record("Row", v=options), [{"v": value} for value in values]).ok()
    found = stored(lake)
    if layout is PARQUET:
        assert [row["v"] and row["v"]["type"] for row in found] == ["int", "number", None, "object_1", "object", None]
        found = [{**row, "v": row["v"] and row["v"][row["v"]["type"]]} for row in found]
    assert [row["v"] for row in found] == [*values[:-1], None]
    assert [len(row["_airbyte_meta"]["changes"]) for row in found] == [0, 0, 0, 0, 0, 1]


@TYPED
@pytest.mark.parametrize(
    "data, problem",
    [
        ({"lines": []}, "the field id is missing"),
        ({"id": 2**31, "lines": []}, "the field id has a value that does not fit"),
        ({"id": 1, "lines": [{"sku": "a"}, {"sku": None}]}, "the field lines.[1].sku is missing"),
    ],
)
def test_a_required_field_fails_by_name(lake, layout, data, problem):
    schema = avro_record("Order", id="int", lines=array(avro_record("Line", sku="string")))
    message = write_supplied(lake, layout, schema, [{"id": 1, "lines": []}, data]).failed()
    assert problem in message and "line 2" in message
    assert lake.keys() == []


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


@TYPED
def test_avro_schema_names_a_field_as_its_column_would_be_named(lake, layout):
    schema = avro_record("Row", first_name="string", home=avro_record("Home", _2nd_line="string"))
    data = {"first name": "a", "home": {"2nd-line": "x", "_2nd_line": "b"}}
    result = write_supplied(lake, layout, schema, [data]).ok()
    (row,) = lake.read()
    assert (row["first_name"], row["home"]) == ("a", {"_2nd_line": "b"})
    assert "home.2nd-line" in result.warnings and "first name" not in result.warnings


@pytest.mark.parametrize("kinds", [["string", "number"], ["number", "string"]])
def test_a_union_keeps_as_text_the_digits_that_a_double_would_round(lake, kinds):
    lines = [record({"v": value}) for value in (2**53, 2**53 + 1)]
    lake.write(lines, [stream(fields={"v": {"type": kinds}})], format=AVRO).ok()
    assert [row["v"] for row in lake.read()] == [2.0**53, str(2**53 + 1)]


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


@pytest.mark.parametrize("options", [{"block_size_mb": 0}, {"block_size_mb": 2**27}, {"dictionary_page_size_kb": 0}])
def test_parquet_sizes_that_upstream_lets_pass(lake, options):
    lake.write([record({"id": 7})], format={**PARQUET, **options}).ok()
    assert lake.ids() == [7]
