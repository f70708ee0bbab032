"""The keys and values that Debezium 3.7.1 sent from PostgreSQL 15, as debezium.json.gz has them."""

import gzip
import json
import math
from datetime import UTC, date, datetime, time
from decimal import Decimal
from pathlib import Path

import pytest

from common import TYPED
from connectors import AS_PARQUET, ENVELOPE, transforms
from harness import JSONL
from schema_registry import avro_record

CAPTURED = json.loads(gzip.decompress(Path(__file__).with_name("debezium.json.gz").read_bytes()))
UNWRAP = "io.debezium.transforms.ExtractNewRecordState"


def send(topic, name):
    for key, value in CAPTURED[name]:
        topic.send([value], key=key and json.dumps(key))


@TYPED
def test_types_survive_and_infinities_are_clamped(flow, layout):
    send(flow.topic, "types")
    consumer = flow.drain(format=layout, **ENVELOPE, **transforms(u=(UNWRAP, {}))).ok()
    usual, last, first = flow.rows()
    assert (usual["amount"], usual["m"], usual["d"]) == (Decimal("-1234.56"), Decimal("12.34"), date(2024, 3, 5))
    assert usual["ts"].replace(tzinfo=None) == datetime(2024, 3, 5, 10, 20, 30, 123456)
    assert (usual["tm"], usual["tstz"]) == (time(10, 20, 30, 123456), datetime(2024, 3, 5, 8, 20, 30, 123456, UTC))
    assert [last[name].year for name in ("ts", "ts3", "tstz", "d")] == [9999] * 4 and math.isnan(last["fl"])
    assert [first[name].year for name in ("ts", "tstz", "d")] == [1] * 3 and last["tm"] == time(23, 59, 59, 999999)
    assert "came as an infinite time or as 24:00" in consumer.warnings and "tstz (2)" in consumer.warnings


def test_our_json_has_iso_times_and_exact_decimals(flow):
    send(flow.topic, "types")
    flow.drain(format=JSONL, **ENVELOPE).ok()
    row = flow.rows()[0]["after"]
    assert (row["amount"], row["ts"], row["d"]) == (Decimal("-1234.56"), "2024-03-05T10:20:30.123456", "2024-03-05")


def test_confluents_columns_have_plain_numbers_for_debeziums_times(connector):
    send(connector.topic, "types")
    connector.drain(ENVELOPE, AS_PARQUET, transforms(u=(UNWRAP, {}))).ok()
    row = connector.rows()[0]
    assert (row["amount"], row["ts"], row["d"]) == (Decimal("-1234.56"), 1709634030123456, 19787)


@pytest.mark.parametrize(
    "options", [{"delete.tombstone.handling.mode": "rewrite"}, {"delete.handling.mode": "rewrite"}], ids=["new", "old"]
)
def test_a_delete_is_rewritten_as_a_row(connector, registry, options):
    schema = avro_record(
        {"before": ["null", avro_record({"id": "long"}, "Value")], "after": ["null", "Value"], "op": "string"},
        "Envelope",
    )
    changes = [{"before": None, "after": {"id": 1}, "op": "c"}, {"before": {"id": 1}, "after": None, "op": "d"}]
    connector.topic.send([*registry.avro(connector.topic.name, schema, *changes), None], key=b"1")
    connector.drain(registry.converter(), transforms(u=(UNWRAP, {**options, "add.fields": "op"}))).ok()
    assert connector.rows() == [
        {"id": 1, "__op": "c", "__deleted": "false"},
        {"id": 1, "__op": "d", "__deleted": "true"},
    ]
