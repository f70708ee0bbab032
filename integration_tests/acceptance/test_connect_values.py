"""Typed messages, from Confluent's own serializers, in Confluent's columns and in our own."""

import base64
import io
import json
import math
import time
from datetime import UTC, date, datetime
from datetime import time as clock
from decimal import Decimal

import duckdb
import fastavro
import pyarrow.parquet as pq
import pytest
from confluent_kafka.schema_registry import header_schema_id_serializer

from broker import Topic, eventually
from common import TYPED
from connectors import AS_AVRO, AS_JSON, AS_PARQUET, ENVELOPE, JSON_CONVERTER, STRINGS, transforms
from consumers import QUICKLY, TOLERANT
from harness import AVRO, CSV, JSONL, META, PARQUET
from schema_registry import avro_record

MOMENT = datetime(2026, 6, 8, 13, 30, 0, 123000, UTC)
MILLIS = 1780925400123
MONEY = {"type": "bytes", "logicalType": "decimal", "precision": 12, "scale": 2}
ORDER = avro_record(
    {
        "id": "long",
        "total": MONEY,
        "cents": {"type": "fixed", "name": "Cents", "size": 8, "logicalType": "decimal", "precision": 9, "scale": 2},
        "at": {"type": "long", "logicalType": "timestamp-millis"},
        "us": {"type": "long", "logicalType": "timestamp-micros"},
        "day": {"type": "int", "logicalType": "date"},
        "lunch": {"type": "int", "logicalType": "time-millis"},
        "raw": "bytes",
        "note": ["string", "null"],
        "size": {"type": "enum", "name": "Size", "symbols": ["S", "L"], "doc": "Of the box"},
        "stock": {"type": "map", "values": "int"},
        "ratio": "double",
        "either": ["null", "int", "string"],
        "lines": {"type": "array", "items": avro_record({"sku": "string", "weight": "float"}, "Line")},
    }
)
AN_ORDER = {
    "id": 1,
    "total": Decimal("-12.34"),
    "cents": Decimal("0.05"),
    "at": MOMENT,
    "us": MOMENT,
    "day": date(2024, 3, 5),
    "lunch": clock(12, 30),
    "raw": b"\xff\x00",
    "note": None,
    "size": "L",
    "stock": {"a": 1},
    "ratio": math.inf,
    "either": "s",
    "lines": [{"sku": "é", "weight": 0.5}],
}
AS_TEXT = {
    **AN_ORDER,
    "at": "2026-06-08T13:30:00.123Z",
    "us": "2026-06-08T13:30:00.123Z",
    "day": "2024-03-05",
    "lunch": "12:30:00",
    "raw": "/wA=",
    "ratio": "Infinity",
}
IN_PARQUET = {**AN_ORDER, "stock": [("a", 1)], "either": {"type": "string", "int": None, "string": "s"}}
EVERY_CLASS = pytest.mark.parametrize("layout", [AS_AVRO, AS_PARQUET, AS_JSON], ids=["avro", "parquet", "json"])


def send_order(flow, registry, count=1):
    flow.topic.send(registry.avro(flow.topic.name, ORDER, AN_ORDER) * count, key=b"k", timestamp=MILLIS)
    registry.requests.clear()


@pytest.mark.parametrize(
    "layout, row", [(AVRO, AN_ORDER), (PARQUET, IN_PARQUET), (JSONL, AS_TEXT)], ids=["avro", "parquet", "json"]
)
def test_avros_types_survive(flow, registry, layout, row):
    send_order(flow, registry, 3000)
    assert not flow.drain(format=layout, **registry.converter()).ok().warnings
    assert flow.rows() == [row] * 3000 and len(registry.requests) == 1


def test_avro_files_have_the_writers_schema(flow, registry):
    send_order(flow, registry)
    flow.drain(format=AVRO, **registry.converter()).ok()
    (key,) = flow.keys()
    written = fastavro.reader(io.BytesIO(flow.lake.body(key))).metadata["avro.schema"]
    assert fastavro.parse_schema(json.loads(written)) == fastavro.parse_schema(ORDER)


@pytest.mark.parametrize("layout, row", [(AVRO, AN_ORDER), (PARQUET, IN_PARQUET)], ids=["avro", "parquet"])
@pytest.mark.parametrize("column_types", [[], ["total=string"]], ids=["direct", "coerced"])
def test_our_settings_work_on_typed_values(flow, registry, layout, row, column_types):
    send_order(flow, registry)
    path = {"s3_path_format": "${STREAM_NAME}/size=${FIELD:size}/${TIME:yyyy}/", "drop_partition_fields": True}
    time_field = {"timestamp_extractor": "RecordField", "timestamp_field": "day"}
    more = {
        "metadata_columns": True,
        "kafka_columns": True,
        "stream_overrides": [{"stream": "*", "column_types": column_types}],
    }
    assert not flow.drain(format=layout, **registry.converter(), **path, **time_field, **more).ok().warnings
    (key,), (found,) = flow.keys(), flow.rows()
    own = {name: value for name, value in row.items() if name != "size"} | ({"total": "-12.34"} if column_types else {})
    kafkas = {"topic": flow.topic.name, "partition": 0, "offset": 0, "timestamp": MOMENT, "key": "k", "headers": []}
    assert "/size=L/2024/" in key and list(found)[:4] == META
    assert dict(list(found.items())[4:]) == own | {f"_kafka_{name}": value for name, value in kafkas.items()}


def test_typed_values_as_csv(flow, registry):
    send_order(flow, registry)
    flow.drain(format=CSV, **registry.converter()).ok()
    (row,) = flow.rows()
    assert (row["total"], row["at"], row["stock"], row["note"]) == ("-12.34", AS_TEXT["at"], '{"a":1}', "")


CONFLUENTS_JSON = {
    **AS_TEXT,
    **{"total": "+y4=", "cents": "AAAAAAAAAAU=", "at": MILLIS, "us": MILLIS * 1000, "day": 19787, "lunch": 45_000_000},
    "either": {"int": None, "string": "s"},
}


@pytest.mark.parametrize(
    "settings, row",
    [
        (AS_AVRO, {**AN_ORDER, "us": MILLIS * 1000}),
        (AS_PARQUET, {**IN_PARQUET, "us": MILLIS * 1000, "either": {"member0": None, "member1": "s"}}),
        (AS_JSON, CONFLUENTS_JSON),
        ({"json.decimal.format": "NUMERIC"}, {**CONFLUENTS_JSON, "total": Decimal("-12.34"), "cents": Decimal("0.05")}),
    ],
    ids=["avro", "parquet", "json", "numeric"],
)
def test_confluents_columns(connector, registry, settings, row):
    send_order(connector.flow, registry)
    connector.drain(registry.converter(), settings).ok()
    assert [list(found.items()) for found in connector.rows()] == [list(row.items())]


@EVERY_CLASS
@pytest.mark.parametrize("is_avro", [True, False], ids=["registry", "envelope"])
def test_a_null_does_not_become_the_default(connector, registry, layout, is_avro):
    """Confluent's report 716."""
    avro = avro_record({"note": ([{"type": "string", "connect.default": "x"}, "null"], "x")})
    schema = {"type": "struct", "fields": [{"field": "note", "type": "string", "optional": True, "default": "x"}]}
    envelope = [{"schema": schema, "payload": {"note": None}}]
    connector.topic.send(registry.avro(connector.topic.name, avro, {"note": None}) if is_avro else envelope)
    connector.drain(layout, registry.converter() if is_avro else ENVELOPE).ok()
    assert connector.rows() == [{"note": None}]


@pytest.mark.parametrize(
    "settings, row",
    [
        ({"value.converter.schemas.enable": "true"}, {"id": 1}),
        (STRINGS, '{\n "id": 1\n}'),
        (STRINGS | AS_AVRO, '{\n "id": 1\n}'),
    ],
)
def test_a_message_is_one_row(connector, settings, row):
    connector.topic.send([b'{\n "id": 1\n}'])
    connector.drain(settings).ok()
    assert connector.rows() == [row]


@TYPED
def test_avro_with_a_reference_a_recursion_and_its_id_in_a_header(flow, registry, layout):
    node = avro_record({"item": "shop.Item", "next": ["null", "Node"]}, "Node")
    value, headers = {"item": {"sku": "a"}, "next": {"item": {"sku": "b"}, "next": None}}, []
    conf = {"schema.id.serializer": header_schema_id_serializer}
    body = registry.avro(
        flow.topic.name, node, value, uses=avro_record({"sku": "string"}, "Item"), conf=conf, headers=headers
    )
    flow.topic.send(body, headers=headers)
    flow.drain(format=layout, **registry.converter()).ok()
    assert flow.rows() == [value if layout == AVRO else {**value, "next": '{"item":{"sku":"b"},"next":null}'}]


ITEM = 'syntax = "proto3"; package shop; enum Size { SMALL = 0; } message Item { Size size = 1; }'
PROTO = """syntax = "proto3"; package shop;
import "item.proto"; import "google/protobuf/timestamp.proto"; import "google/protobuf/wrappers.proto";
message Other {}
message Order {
  uint32 order_id = 1; repeated Item items = 2; google.protobuf.Timestamp at = 3;
  google.protobuf.StringValue note = 4; oneof pay { string card = 5; bool cash = 6; } map<string, int32> stock = 7;
}"""


@pytest.mark.parametrize("in_header", [False, True])
def test_protobuf_with_references(connector, registry, tmp_path, in_header):
    value = {"order_id": 2**32 - 1, "items": [{}], "at": AS_TEXT["at"], "note": "n", "card": "c", "stock": {"a": 1}}
    options = {"conf": {"schema.id.serializer": header_schema_id_serializer}, "headers": []} if in_header else {}
    files = {"item.proto": ITEM, "order.proto": PROTO}
    body = registry.protobuf(connector.topic.name, tmp_path, files, "shop.Order", value, **options)
    connector.topic.send(body, headers=options.get("headers"))
    connector.drain(registry.converter("Protobuf"), AS_PARQUET).ok()
    row = {"pay_0": {"card": "c", "cash": None}, "order_id": 2**32 - 1, "items": [{"size": "SMALL"}], "at": MOMENT}
    assert connector.rows() == [{**row, "note": "n", "stock": [{"key": "a", "value": 1}]}]


HARD = """syntax = "proto3"; package shop; import "google/protobuf/struct.proto";
message Event {
  message A { message Data { int32 n = 1; } Data data = 1; }
  message B { message Data { string s = 1; } Data data = 1; }
  message Nothing {}
  A a = 1; B b = 2; oneof kind { Nothing nothing = 3; string text = 4; }
  google.protobuf.Struct extra = 5; Event cause = 6;
}"""


@pytest.mark.parametrize("layout", [AS_AVRO, AS_PARQUET], ids=["avro", "parquet"])
def test_protobuf_that_other_sinks_die_of(connector, registry, tmp_path, layout):
    """Confluent's report 406."""
    value = {
        "a": {"data": {"n": 1}},
        "b": {"data": {"s": "x"}},
        "nothing": {},
        "extra": {"k": [True]},
        "cause": {"text": "t"},
    }
    connector.topic.send(registry.protobuf(connector.topic.name, tmp_path, {"event.proto": HARD}, "shop.Event", value))
    connector.drain(registry.converter("Protobuf"), layout).ok()
    (row,) = connector.rows()
    assert (row["a"], row["b"], row["kind_0"]) == (value["a"], value["b"], {"nothing": "{}", "text": None})
    assert json.loads(row["extra"]) == value["extra"] and json.loads(row["cause"])["kind_0"]["text"] == "t"
    if layout == AS_PARQUET:
        files = connector.lake.download().parent / "topics/t*/*/*.parquet"
        assert duckdb.sql(f"select a.data.n from '{files}'").fetchall() == [(1,)]


JSON_SCHEMA = {
    "title": "Order",
    "type": "object",
    "properties": {
        "id": {"type": "integer"},
        "at": {"type": "string", "format": "date-time"},
        "either": {"oneOf": [{"type": "integer"}, {"type": "array", "items": {"type": "string"}}]},
    },
}
A_DOCUMENT = {"id": 1, "at": AS_TEXT["at"], "either": ["a"], "undeclared": 2}


def test_json_schema_in_confluents_columns(connector, registry):
    connector.topic.send(registry.json_schema(connector.topic.name, JSON_SCHEMA, A_DOCUMENT))
    assert "undeclared (1)" in connector.drain(registry.converter("JsonSchema"), AS_PARQUET).ok().warnings
    assert connector.rows() == [{"id": 1, "at": AS_TEXT["at"], "either": {"member0": None, "member1": ["a"]}}]


@pytest.mark.parametrize(
    "options, row",
    [
        ({"format": JSONL}, A_DOCUMENT),
        (
            {"format": AVRO, "rescue_column": True},
            {"id": 1, "at": MOMENT, "either": ["a"], "_airbyte_rescued": '{"undeclared":2}'},
        ),
    ],
)
def test_json_schemas_undeclared_fields_can_be_kept(flow, registry, options, row):
    flow.topic.send(registry.json_schema(flow.topic.name, JSON_SCHEMA, A_DOCUMENT))
    flow.drain(**registry.converter("JsonSchema"), **options).ok()
    assert flow.rows() == [row]


@pytest.mark.parametrize(
    "options, infinity", [({"format": JSONL}, "Infinity"), ({"format": AVRO, "rescue_column": True}, float("inf"))]
)
def test_a_bare_infinity_survives_json_schema(flow, registry, options, infinity):
    (message,) = registry.json_schema(flow.topic.name, {"title": "T", "properties": {"x": {"type": "number"}}}, {})
    flow.topic.send([message[:5] + b'{"x":Infinity}'])
    flow.drain(**registry.converter("JsonSchema"), **options).ok()
    assert [row["x"] for row in flow.rows()] == [infinity]


def test_json_schemas_map_that_comes_as_a_list_fills_its_column(flow, registry):
    entry = {"type": "object", "properties": {"key": {"type": ["null", "string"]}, "value": {"type": "integer"}}}
    schema = {"title": "T", "properties": {"m": {"type": "array", "connect.type": "map", "items": entry}}}
    flow.topic.send(registry.json_schema(flow.topic.name, schema, {"m": [{"key": "a", "value": 1}]}))
    flow.drain(**registry.converter("JsonSchema"), format=AVRO, rescue_column=True).ok()
    assert flow.rows() == [{"m": {"a": 1}, "_airbyte_rescued": None}]


def test_connects_envelope(connector):
    logical = "org.apache.kafka.connect.data."
    fields = [
        {"field": "price", "type": "bytes", "name": logical + "Decimal", "parameters": {"scale": "2"}},
        {"field": "day", "type": "int32", "name": logical + "Date"},
        {"field": "by id", "type": "map", "keys": {"type": "int8"}, "values": {"type": "boolean"}},
    ]
    payloads = [
        {"price": price, "day": 19787, "by id": [[1, True]]}
        for price in (base64.b64encode(b"\x04\xd2").decode(), 12.34)
    ]
    connector.topic.send(
        [*({"schema": {"type": "struct", "fields": fields}, "payload": one} for one in payloads), {"id": 1}]
    )
    assert "offset 2: its value is not Connect's envelope" in connector.drain(ENVELOPE, AS_PARQUET).failed()
    assert (
        connector.rows()
        == [{"price": Decimal("12.34"), "day": date(2024, 3, 5), "by_id": [{"key": 1, "value": True}]}] * 2
    )
    assert pq.read_schema(io.BytesIO(connector.lake.body(connector.full_keys()[0]))).field("price").type.precision == 64


def test_bad_messages_are_dead_letters_and_an_outage_of_the_registry_makes_none(connector, registry, broker):
    letters, schema = Topic(broker), avro_record({"id": "long", "tags": {"type": "array", "items": "string"}})
    one, two = registry.avro(connector.topic.name, schema, {"id": 1, "tags": []}, {"id": 2, "tags": ["a"]})
    gigabytes = b"\xfe\xff\xff\xff\x3f"
    bad = [b"{}", b"\x00\x00\x00\x00\x63\x02", two[:-2], one[:6] + gigabytes, one[:6] + b"\x02" + gigabytes, b""]
    connector.topic.send([one, *bad, two])
    registry.is_down = True
    registry.requests.clear()
    queue = {"errors.deadletterqueue.topic.name": letters.name, "errors.deadletterqueue.context.headers.enable": "true"}
    consumer = connector.drain(registry.converter(), TOLERANT, queue)
    eventually(lambda: len(registry.requests) > 3)
    assert consumer.memory_mib() < 100
    registry.is_down = False
    assert "waits until Schema Registry answers" in consumer.ok().warnings
    found = broker.messages(letters.name)
    assert [row["id"] for row in connector.rows()] == [1, 2] and [letter.value() for letter in found] == bad
    headers = {name.removeprefix("__connect.errors."): value.decode() for name, value in found[1].headers()}
    assert (headers["offset"], headers["stage"], headers["topic"]) == ("2", "VALUE_CONVERTER", connector.topic.name)
    assert "schema 99" in headers["exception.message"] and headers["class.name"].endswith("AvroConverter")


def test_a_stop_in_an_outage_of_the_registry_stores_what_came_before(flow, registry):
    flow.topic.send(registry.avro(flow.topic.name, avro_record({"id": "long"}), {"id": 1}))
    later = registry.avro(flow.topic.name, avro_record({"id": "int"}), {"id": 2})
    consumer = flow.start(**registry.converter(), **QUICKLY)
    flow.reaches(1)
    registry.is_down = True
    flow.topic.send(later)
    eventually(lambda: "waits until Schema Registry" in consumer.log)
    time.sleep(4)
    assert len(flow.members()) == 1
    consumer.stop()
    registry.is_down = False
    flow.drain(**registry.converter()).ok()
    assert flow.ids() == [1, 2]


def test_more_memory_caches_more_schemas(flow, registry):
    schemas = [{**avro_record({"id": "long"}), "doc": str(number % 10) * (300_000 + number)} for number in range(12)]
    values = [registry.avro(flow.topic.name, schema, {"id": 1})[0] for schema in schemas]
    registry.requests.clear()
    flow.start(memory_limit_mb=1024, **registry.converter(), **QUICKLY)
    for total in (12, 24):
        flow.topic.send(values)
        flow.reaches(total)
    assert len(registry.requests) == 12


def test_the_registrys_password(flow, registry):
    flow.topic.send(registry.avro(flow.topic.name, avro_record({"id": "long"}), {"id": 1}))
    registry.password = "me:open sesame"
    assert "basic.auth" in flow.drain(**registry.converter(), **TOLERANT).failed()
    login = {
        "value.converter.basic.auth.credentials.source": "USER_INFO",
        "value.converter.basic.auth.user.info": registry.password,
    }
    assert "sesame" not in flow.drain(**registry.converter(), **login).ok().log
    assert flow.ids() == [1]


CHAIN = transforms(
    flat=("Flatten$Value", {"delimiter": "_"}),
    mask=("MaskField$Value", {"fields": "card", "replacement": "***"}),
    names=("ReplaceField$Value", {"renames": "old:new", "exclude": "gone"}),
    cast=("Cast$Value", {"spec": "id:int64"}),
    time=("TimestampConverter$Value", {"field": "at", "target.type": "Timestamp"}),
    add=("InsertField$Value", {"offset.field": "o", "static.field": "env", "static.value": "prod"}),
)


@EVERY_CLASS
@pytest.mark.parametrize("is_typed", [True, False], ids=["typed", "plain"])
def test_a_chain_of_transforms(connector, registry, layout, is_typed):
    value = {"id": "7", "card": "4111", "old": 1, "gone": 2, "geo": {"city": "Oslo"}, "at": MILLIS}
    fields = {
        "id": "string",
        "card": "string",
        "old": "int",
        "gone": "int",
        "geo": avro_record({"city": "string"}, "Geo"),
        "at": "long",
    }
    connector.topic.send(registry.avro(connector.topic.name, avro_record(fields), value) if is_typed else [value])
    connector.drain(CHAIN, layout, registry.converter() if is_typed else {}).ok()
    at = MILLIS if layout == AS_JSON else MOMENT
    assert connector.rows() == [{"id": 7, "card": "***", "new": 1, "geo_city": "Oslo", "at": at, "o": 0, "env": "prod"}]


def test_filtered_records_leave_no_lag_and_keys_are_transformed(flow):
    flow.topic.send([{"id": 1}], key=b'{"user":"u"}').send([{"id": 2}], key=b'{"user":"v"}', headers=[("skip", b"")])
    steps = transforms(drop=("Filter", {"predicate": "marked"}), key=("ExtractField$Key", {"field": "user"}))
    marked = {"type": "org.apache.kafka.connect.transforms.predicates.HasHeaderKey", "name": "skip"}
    steps |= {"predicates": "marked", **{f"predicates.marked.{key}": value for key, value in marked.items()}}
    keys = {"kafka_columns": True, "key.converter": JSON_CONVERTER, "key.converter.schemas.enable": False}
    assert "Transforms dropped 1 record" in flow.drain(format=PARQUET, **steps, **keys).ok().log
    assert [(row["id"], row["_kafka_key"]) for row in flow.rows()] == [(1, "u")] and flow.offsets() == [2]


def test_a_failed_transform_is_a_bad_record_and_an_unknown_one_is_refused(connector):
    connector.topic.send([{"id": "x"}])
    assert "partition 0, offset 0" in connector.drain(transforms(cast=("Cast$Value", {"spec": "id:int32"}))).failed()
    assert "com.example.Redact" in connector.drain(transforms(hide=("com.example.Redact", {}))).failed()
