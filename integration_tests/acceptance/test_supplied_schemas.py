"""An avro_schema in place of the source's schema."""

import datetime as dt
import io
import json
import uuid
from decimal import Decimal

import fastavro
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from common import TYPED, array, only_body, tables
from harness import META, PARQUET, record
from typed import stored

A_UUID = uuid.UUID("01890a5d-ac96-774b-bcce-b302099a8057")
MOMENT = "2024-03-05T12:20:30.123456+02:00"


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
    "uid": (logical("string", "uuid"), A_UUID.hex.upper(), str(A_UUID), str(A_UUID), str(A_UUID)),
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


def test_a_supplied_avro_schema_gives_exact_decimals(lake):
    price = {"type": "bytes", "logicalType": "decimal", "precision": 30, "scale": 2}
    schema = {
        "type": "record",
        "name": "r",
        "fields": [{"name": "id", "type": "int"}, {"name": "price", "type": ["null", price]}],
    }
    lake.write(
        [record('{"id":1,"price":12345678901234567890.12}')],
        format=PARQUET,
        metadata_columns=False,
        stream_overrides=[{"stream": "users", "avro_schema": json.dumps(schema)}],
    ).ok()
    assert lake.read() == [{"id": 1, "price": Decimal("12345678901234567890.12")}]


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


@TYPED
def test_avro_schema_names_a_field_as_its_column_would_be_named(lake, layout):
    schema = avro_record("Row", first_name="string", home=avro_record("Home", _2nd_line="string"))
    data = {"first name": "a", "home": {"2nd-line": "x", "_2nd_line": "b"}}
    result = write_supplied(lake, layout, schema, [data]).ok()
    (row,) = lake.read()
    assert (row["first_name"], row["home"]) == ("a", {"_2nd_line": "b"})
    assert "home.2nd-line" in result.warnings and "first name" not in result.warnings
