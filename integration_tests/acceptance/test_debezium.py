"""The keys and values that Debezium 3.7.1 sent from PostgreSQL 15, as debezium.json.gz has them."""

import gzip
import json
import math
from datetime import UTC, date, datetime, time
from decimal import Decimal
from pathlib import Path

import pytest

from common import TYPED
from connectors import AS_PARQUET, ENVELOPE, JSON_CONVERTER, transforms
from harness import JSONL
from iceberg_tables import ICEBERG, FolderTable, scan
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


@pytest.mark.parametrize("has_schemas", [True, False], ids=["schemas", "plain"])
class TestTables:
    @pytest.fixture
    def mirror(self, flow, has_schemas):
        def run(messages):
            for pair in messages:
                key, value = (part if has_schemas or part is None else part["payload"] for part in pair)
                flow.topic.send([value], key=key and json.dumps(key))
            converters = {f"{part}.converter": JSON_CONVERTER for part in ("key", "value")}
            flags = {f"{name}.schemas.enable": has_schemas for name in converters}
            return flow.drain(format=ICEBERG, deduplicate=True, **converters, **flags)

        return run

    @pytest.fixture
    def table(self, flow):
        return FolderTable(flow.lake, flow.topic.name, "default")

    def test_an_update_a_change_of_key_and_a_delete(self, mirror, table):
        mirror(CAPTURED["full_identity"][:5]).ok()
        assert table.read("id", "name", "big") == [(2, "b", "z" * 9000)]
        mirror(CAPTURED["full_identity"][5:]).ok()
        assert table.read("id") == []

    def test_every_type_has_a_column(self, mirror, table, has_schemas):
        mirror(CAPTURED["types"]).ok()
        assert len(table.read("id")) == 3
        if has_schemas:
            usual = scan(table.load(), "id", "amount", "ts", "tm")[0]
            assert usual[1:] == (
                Decimal("-1234.56"),
                datetime(2024, 3, 5, 10, 20, 30, 123456),
                time(10, 20, 30, 123456),
            )

    def test_a_placeholder_replaces_no_data(self, mirror, table):
        said = mirror(CAPTURED["toast"]).failed()
        assert "REPLICA IDENTITY FULL" in said and "offset 2" in said
        assert table.read("id", "big") == [(0, None), (1, "z" * 9000)]

    def test_rows_without_a_key_do_not_collapse(self, mirror):
        assert "primary_key" in mirror(CAPTURED["no_key"] * 2).failed()

    def test_a_truncation_is_a_bad_record(self, mirror):
        _, value = CAPTURED["full_identity"][0]
        truncation = {**value, "payload": {**value["payload"], "op": "t", "after": None}}
        assert "truncated" in mirror([(None, truncation)]).failed()
