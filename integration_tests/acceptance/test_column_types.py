"""`column_types` changes some columns, and leaves the rest to the source."""

import io
from datetime import UTC, date, datetime, time
from decimal import Decimal

import pyarrow.parquet as pq
import pytest

from common import INT, TEXT, TYPED, array, check_warnings, failure_type, only_body
from harness import JSONL, META, PARQUET, record, stream

NUMBER = {"type": "number"}
LINE = {"type": "object", "properties": {"sku": TEXT, "price": NUMBER}}
FIELDS = {"id": INT, "total": NUMBER, "lines": array(LINE), "rates": array(NUMBER), "blob": {"type": "object"}}


def typed(*entries):
    return {"stream_overrides": [{"stream": "*", "column_types": list(entries)}]}


def own(row):
    return {name: value for name, value in row.items() if name not in META}


@TYPED
def test_money_is_exact_at_any_depth_and_other_columns_follow_the_source(lake, layout):
    data = '{"id":1,"total":123456789012345678.91,"lines":[{"sku":"a","price":"0.125"}],"rates":[0.1],"blob":{}}'
    types = typed(" total = Decimal(20, 2)", "", "lines.price=decimal(8,3)", "rates=decimal(3,2)")
    assert not lake.write([record(data)], [stream(fields=FIELDS)], format=layout, **types).ok().warnings
    assert list(map(own, lake.read())) == [
        {
            "id": 1,
            "total": Decimal("123456789012345678.91"),
            "lines": [{"sku": "a", "price": Decimal("0.125")}],
            "rates": [Decimal("0.10")],
            "blob": "{}",
        }
    ]


@TYPED
def test_every_type(lake, layout):
    cases = {
        "string": (12.50, "12.5"),
        "json": ("x", '"x"'),
        "boolean": ("true", True),
        "int": ("7", 7),
        "long": (2**40, 2**40),
        "float": (0.5, 0.5),
        "double": ("1.5", 1.5),
        "date": ("2024-03-05", date(2024, 3, 5)),
        "time": ("10:20:30", time(10, 20, 30)),
        "timestamp": ("2024-03-05T12:00:00+02:00", datetime(2024, 3, 5, 10, tzinfo=UTC)),
    }
    line, streams = (
        record({name: sent for name, (sent, _) in cases.items()}),
        [stream(fields=dict.fromkeys(cases, TEXT))],
    )
    lake.write([line], streams, format=layout, **typed(*(f"{name}={name}" for name in cases))).ok()
    assert list(map(own, lake.read())) == [{name: stored for name, (_, stored) in cases.items()}]


@TYPED
def test_a_path_that_the_stream_lacks_adds_its_column_last(lake, layout):
    data = {"new one": 5, "id": 1, "lines": [{"tax": "1"}], "geo": {"lat": 0.5}}
    types = typed("new one=int", "lines.tax=long", "geo.lat=double")
    streams = [stream(fields={"lines": array(LINE), "id": INT})]
    assert not lake.write([record(data)], streams, format=layout, **types).ok().warnings
    (row,) = map(own, lake.read())
    assert list(row) == ["lines", "id", "new_one", "geo"]
    assert row == {"lines": [{"sku": None, "price": None, "tax": 1}], "id": 1, "new_one": 5, "geo": {"lat": 0.5}}


def test_a_dot_may_be_in_a_fields_name(lake):
    fields = {"a": {"type": "object", "properties": {"b": TEXT}}, "a.b": TEXT, "a.c": TEXT}
    lake.write([record({})], [stream(fields=fields)], format=PARQUET, **typed("a.b=int", "a.c=date")).ok()
    schema = pq.read_schema(io.BytesIO(only_body(lake)))
    assert [str(schema.field(name).type) for name in ["a", "a_b", "a_c"]] == [
        "struct<b: int32>",
        "string",
        "date32[day]",
    ]


@TYPED
def test_a_stream_with_no_fields_keeps_its_whole_record(lake, layout):
    result = lake.write(
        [record({"id": 1, "total": 2.5})], [stream(schema={})], format=layout, **typed("total=decimal(4,2)")
    )
    assert list(map(own, lake.read())) == [{"_airbyte_data": '{"id":1,"total":2.5}', "total": Decimal("2.50")}]
    assert not result.ok().warnings


def test_a_decimal_is_never_rounded(lake):
    lines = [record({"id": 1, "total": 0.125})]
    result = lake.write(
        lines, [stream(fields=FIELDS)], format=PARQUET, rescue_column=True, **typed("total=decimal(4,2)")
    )
    (row,) = lake.read()
    assert (row["total"], row["_airbyte_rescued"]) == (None, '{"total":0.125}')
    assert "total (1)" in result.ok().warnings and "column_types" in result.warnings


@pytest.mark.parametrize(
    ("options", "words"),
    [
        (typed("Total=double"), 'its field "total"'),
        (typed("lines.prcie=double"), 'its field "price"'),
        (typed("blob.n=int"), "from JSON text into a record"),
        (typed("total=double") | {"format": JSONL}, "neither Avro nor Parquet"),
        ({"column_types": ["total=double"]}, "Move it into an entry of stream_overrides"),
    ],
)
def test_an_entry_that_may_not_do_what_it_seems_to_gets_a_warning(lake, tmp_path, options, words):
    assert words in check_warnings(lake, tmp_path, [stream(fields=FIELDS)], **{"format": PARQUET} | options)


@pytest.mark.parametrize(
    ("entries", "words"),
    [
        (["total=money"], '"money" is no type'),
        (["total"], "total=decimal(12,2)"),
        ([7], "holds 7"),
        (["=int"], "a path must be"),
        (["lines[].price=int"], "lines.price"),
        (["total=decimal(2,5)"], "decimal(P,S)"),
        (["total=decimal(39,0)"], "from 1 to 38"),
        (["total=int", "total=long"], "has a type already"),
        (["total.cents=int"], "total is neither an object nor an array"),
        (["lines.price=int", "lines=string"], "lines is neither"),
        (["_airbyte_raw_id=long"], "the connector's own column"),
    ],
)
def test_a_bad_entry_is_named(lake, entries, words):
    result = lake.write([], [stream(fields=FIELDS)], format=PARQUET, **typed(*entries))
    assert words in result.failed() and "column_types" in result.failed() and failure_type(result) == "config_error"


def test_it_cannot_be_set_beside_avro_schema(lake):
    schema = {"type": "record", "name": "r", "fields": [{"name": "id", "type": "long"}]}
    answer = lake.check(
        format=PARQUET, stream_overrides=[{"stream": "*", "avro_schema": schema, "column_types": ["a=int"]}]
    )
    assert answer["status"] == "FAILED" and "beside avro_schema" in answer["message"]
