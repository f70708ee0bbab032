"""Typed values at the edges of their columns, and under settings that change columns."""

import io
from datetime import UTC, date, datetime
from decimal import Decimal

import fastavro
import pyarrow.parquet as pq
import pytest

from connectors import transforms
from consumers import TOLERANT
from harness import AVRO, JSONL, PARQUET
from schema_registry import avro_record

MILLIS = 1780925400123
MOMENT = datetime(2026, 6, 8, 13, 30, 0, 123000, UTC)
MICRO_TIME = {"type": "long", "connect.name": "io.debezium.time.MicroTime"}
VARIABLE = {
    **avro_record({"scale": "int", "value": "bytes"}, "Variable"),
    "connect.name": "io.debezium.data.VariableScaleDecimal",
}


def send(flow, registry, fields, *values, **message):
    flow.topic.send(registry.avro(flow.topic.name, avro_record(fields), *values), **message)


def pins(*column_types):
    return {"stream_overrides": [{"stream": "*", "column_types": column_types}]}


@pytest.mark.parametrize(
    "options, changes",
    [
        ({"rescue_column": True}, {"_airbyte_rescued": None}),
        (pins("id=string", "last=double", "added=long"), {"id": "7", "last": 8.0, "added": None}),
    ],
    ids=["rescue", "pins"],
)
def test_a_union_keeps_its_branch_when_other_columns_change(flow, registry, options, changes):
    events = [avro_record({"a": "int"}, name) for name in "AB"]
    fields = {"id": "long", "real": ["float", "double"], "raw": ["string", "bytes"], "event": events, "last": "int"}
    value = {"id": 7, "real": ("double", 1234567.891), "raw": b"\xff", "event": ("shop.B", {"a": 1}), "last": 8}
    send(flow, registry, fields, value)
    assert not flow.drain(format=AVRO, **registry.converter(), **options).ok().warnings
    (row,) = fastavro.reader(io.BytesIO(flow.lake.body(flow.keys()[0])), return_record_name=True)
    assert row.pop("event")[0].endswith("_1")
    assert row == {"id": 7, "real": 1234567.891, "raw": b"\xff", "last": 8, **changes}


@pytest.mark.parametrize(
    "options, day",
    [({"format": JSONL}, "2024-03-05"), ({"format": PARQUET, **pins("id=string")}, date(2024, 3, 5))],
)
def test_connects_dates_in_json_schema_are_dates(flow, registry, options, day):
    schema = {
        "title": "Order",
        "type": "object",
        "properties": {
            "id": {"type": "string"},
            "day": {"type": "integer", "title": "org.apache.kafka.connect.data.Date"},
        },
    }
    flow.topic.send(registry.json_schema(flow.topic.name, schema, {"id": "a", "day": 19787, "extra": 1}))
    warnings = flow.drain(**registry.converter("JsonSchema"), **options, rescue_column=True).ok().warnings
    assert [row["day"] for row in flow.rows()] == [day]
    assert "extra (1). Have the producer add them" in warnings and "originals are in" not in warnings


def test_a_time_outside_a_day_is_refused_until_it_is_pinned(flow, registry):
    send(flow, registry, {"took": MICRO_TIME}, {"took": 30 * 3600 * 10**6})
    assert (
        "its field took is a time that its column cannot hold"
        in flow.drain(format=PARQUET, **registry.converter()).failed()
    )
    flow.drain(format=PARQUET, **registry.converter(), **pins("took=string")).ok()
    assert flow.rows() == [{"took": "108000000000"}]


def test_an_infinity_is_clamped_under_the_writers_schema(flow, registry):
    send(flow, registry, {"at": {"type": "long", "logicalType": "timestamp-millis"}}, {"at": 9223372036825200000})
    assert "came as an infinite time" in flow.drain(format=AVRO, **registry.converter()).ok().warnings
    assert flow.rows() == [{"at": datetime(9999, 12, 31, 23, 59, 59, 999000, UTC)}]


def test_a_decimal_that_is_too_wide_for_parquets_readers_is_text(flow, registry):
    send(
        flow,
        registry,
        {"wei": {"type": "bytes", "logicalType": "decimal", "precision": 78}},
        {"wei": Decimal(2**256 - 1)},
    )
    flow.drain(format=PARQUET, **registry.converter()).ok()
    assert flow.rows() == [{"wei": str(2**256 - 1)}]


@pytest.mark.parametrize("layout", [PARQUET, JSONL], ids=["parquet", "json"])
def test_a_short_message_cannot_make_a_huge_row(flow, registry, layout):
    symbol = "S" * 2000
    fields = {"all": {"type": "array", "items": {"type": "enum", "name": "Long", "symbols": [symbol]}}}
    send(flow, registry, fields, {"all": [symbol] * 300_000}, {"all": []})
    assert "a row of over 64 MiB" in flow.drain(format=layout, **registry.converter(), **TOLERANT).ok().warnings


def test_a_null_key_has_the_type_of_the_keys_before_it(flow, registry):
    (key,) = registry.avro(flow.topic.name, avro_record({"id": "long"}, "Key"), {"id": 1}, part="key")
    for one in (key, None):
        send(flow, registry, {"id": "long"}, {"id": 1}, key=one)
    flow.drain(format=PARQUET, kafka_columns=True, **registry.converter(), **registry.converter(part="key")).ok()
    (file,) = flow.keys()
    assert pq.read_table(io.BytesIO(flow.lake.body(file)))["_kafka_key"].to_pylist() == [{"id": 1}, None]


@pytest.mark.parametrize("other", ["soon", MILLIS * 1000], ids=["skipped", "too far"])
@pytest.mark.parametrize("is_first", [True, False], ids=["first", "last"])
def test_a_converted_time_of_plain_json_nulls_no_other_value(flow, other, is_first):
    for value in [other, MILLIS] if is_first else [MILLIS, other]:
        flow.topic.send([{"at": value}], headers=[] if value == "soon" else [("convert", b"")])
    options = {"field": "at", "target.type": "Timestamp", "predicate": "p"}
    predicate = {"predicates": "p", "predicates.p.type": "HasHeaderKey", "predicates.p.name": "convert"}
    settings = transforms(t=("TimestampConverter$Value", options)) | predicate
    assert not flow.drain(format=PARQUET, **settings).ok().warnings
    assert [row["at"] is None for row in flow.rows()] == [False, False]


def test_transforms_know_our_own_types_and_a_mask_that_misses_is_reported(flow, registry):
    fields = {"us": {"type": "long", "logicalType": "timestamp-micros"}, "a": VARIABLE, "b": "shop.Variable"}
    number = {"scale": 1, "value": b"\x0f"}
    send(flow, registry, fields, {"us": MOMENT, "a": number, "b": number})
    steps = transforms(
        time=("TimestampConverter$Value", {"field": "us", "target.type": "Timestamp"}),
        cast=("Cast$Value", {"spec": "a:float64"}),
        mask=("MaskField$Value", {"fields": "b,Email"}),
    )
    assert (
        "transforms.mask.fields names Email"
        in flow.drain(format=PARQUET, **registry.converter(), **steps).ok().warnings
    )
    assert flow.rows() == [{"us": MOMENT, "a": 1.5, "b": "0"}]
