"""Iceberg tables from Kafka: exactly once, and upserts."""

import json
import random
import signal
import threading
import time
from datetime import UTC, datetime
from decimal import Decimal

import pytest

from broker import eventually
from connectors import JSON_CONVERTER, transforms
from faults import HANG_UP, LOSE_REPLY
from iceberg_tables import ICEBERG, FolderTable, scan
from schema_registry import avro_record

TABLE = {"format": ICEBERG, "rotate_interval_ms": 500}
UPSERTS = {**TABLE, "deduplicate": True, "key.converter": JSON_CONVERTER, "key.converter.schemas.enable": "false"}


def table_of(flow, name=None):
    return FolderTable(flow.lake, name or flow.topic.name, "default")


def send_ids(flow, ids):
    flow.topic.send({"id": i} for i in ids)


def send_pairs(flow, *pairs):
    for key, value in pairs:
        flow.topic.send([value], key=key if isinstance(key, str | None) else json.dumps(key))


def holding_commits(proxy, verdict):
    """A proxy that applies `verdict` to the commits which follow a data file."""
    has_file = threading.Event()

    def rule(request):
        if ".parquet" in request.path:
            has_file.set()
        is_commit = has_file.is_set() and request.operation == "put" and ".metadata.json" in request.path
        return verdict() if is_commit else None

    return proxy(rule)


class TestExactlyOnce:
    def test_two_consumers_killed_and_paused(self, new_flow):
        flow, rng = new_flow(4), random.Random(2)
        sinks = [flow.start(**TABLE) for _ in range(2)]
        for step in range(70):
            send_ids(flow, range(step * 40, step * 40 + 40))
            time.sleep(0.25)
            if step in (12, 25, 62):
                sinks.pop(rng.randrange(2)).kill()
                sinks.append(flow.start(**TABLE))
            if step in (38, 58):
                sinks[0].signal(signal.SIGSTOP if step == 38 else signal.SIGCONT)
        flow.reaches(2800)
        for sink in sinks:
            sink.stop()
        assert table_of(flow).read("id") == list(range(2800))

    def test_a_paused_consumer_does_not_commit_on_top_of_its_successor(self, flow, proxy):
        stuck, woken = threading.Event(), threading.Event()
        send_ids(flow, range(20))
        zombie = flow.start(
            s3_endpoint=holding_commits(proxy, lambda: stuck.set() or woken.wait(99) and None).url, **TABLE
        )
        assert stuck.wait(60)
        zombie.signal(signal.SIGSTOP)
        flow.drain(**TABLE).ok()
        woken.set()
        zombie.signal(signal.SIGCONT)
        send_ids(flow, [20])
        flow.reaches(21)
        zombie.stop()
        assert table_of(flow).read("id") == list(range(21))

    def test_a_kill_between_the_table_s_commit_and_the_group_s_repeats_nothing(self, flow, proxy):
        send_ids(flow, range(20))
        table, versions = table_of(flow), []

        def lose_reply_and_go_down(request):
            if versions:
                return HANG_UP
            if request.operation == "put" and ".metadata.json" in request.path and b"added-records" in request.body:
                versions.append(request.path)
                return LOSE_REPLY

        first = flow.start(s3_endpoint=proxy(lose_reply_and_go_down).url, **TABLE)
        eventually(lambda: versions and table.version_key(1) in flow.lake.keys())
        first.kill()
        assert flow.offsets() == [0]
        flow.drain(**TABLE).ok()
        assert table.read("id") == list(range(20)) and len(table.load().snapshots()) == 1 and flow.offsets() == [20]

    def test_a_few_records_appear_and_idle_time_makes_no_commit(self, new_flow):
        flow = new_flow(3)
        sink, table = flow.start(**TABLE), table_of(flow)
        send_ids(flow, range(50))
        flow.reaches(50, seconds=30)
        keys = flow.lake.keys()
        time.sleep(3)
        sink.stop()
        flow.drain(**TABLE).ok()
        assert table.read("id") == list(range(50)) and flow.lake.keys() == keys

    def test_the_table_s_offsets_outlive_compaction_expiry_and_the_group(self, flow):
        send_ids(flow, [0])
        flow.drain(**TABLE).ok()
        table = table_of(flow)
        unlogged = table.version_key()
        table.set_properties({"history.expire.max-snapshot-age-ms": "1", "write.metadata.previous-versions-max": "5"})
        sink = flow.start(**TABLE, flush_size=1)
        for i in range(1, 60):
            send_ids(flow, [i])
            time.sleep(0.1)
        flow.reaches(60)
        sink.stop()
        flow.drain(**TABLE, **{"group.id": "another"}).ok()
        loaded = table.load()
        assert len(loaded.snapshots()) == 1 and len(loaded.current_snapshot().manifests(loaded.io)) <= 10
        versions = {key for key in flow.lake.keys(table.folder) if key.endswith(".metadata.json")}
        assert len(table.data_files()) <= 20 and len(versions - {unlogged}) == 6
        assert table.read("id") == list(range(60))

    def test_a_reset_moves_to_a_topic_with_other_offsets(self, flow):
        send_ids(flow, range(10))
        flow.drain(**TABLE).ok()
        flow.topic.delete()
        flow.topic.create()
        send_ids(flow, range(8, 15))
        flow.topic.reset(flow.group, 2)
        assert "reset from 10 to 2" in flow.drain(**TABLE).ok().warnings
        assert table_of(flow).read("id") == list(range(15))

    def test_a_dropped_table_is_not_filled_from_the_middle(self, flow):
        send_ids(flow, range(3))
        flow.drain(**TABLE).ok()
        for key in flow.lake.keys():
            flow.lake.s3.delete_object(Bucket=flow.lake.bucket, Key=key)
        assert "is gone" in flow.drain(**TABLE).failed()


class TestColumns:
    def test_inferred_types_follow_the_table_in_later_runs(self, flow):
        options = {**TABLE, "partition_by": ["shop"]}
        runs = [{"n": 1.5, "tags": ["a"], "whole": 1}, {"n": 2, "tags": [], "shop": "x"}, {"whole": 1.5}]
        warnings = [flow.topic.send([value]) and flow.drain(**options).ok().warnings for value in runs]
        table = table_of(flow)
        assert "no record has had that field" in warnings[0] and not warnings[1] and "whole" in warnings[2]
        assert table.columns()["n"] == "double" and [field.name for field in table.load().spec().fields] == ["shop"]
        assert table.read("whole", "_airbyte_rescued") == [(1, None), (None, '{"whole":1.5}'), (None, None)]

    def test_typed_messages_keep_their_types_through_a_changed_schema(self, flow, registry):
        price = {"type": "bytes", "logicalType": "decimal", "precision": 9, "scale": 2}
        at = datetime(2024, 3, 5, 10, 0, 0, 123000, UTC)
        fields = {
            "at": {"type": "long", "logicalType": "timestamp-millis"},
            "price": price,
            "either": ["null", "int", "string"],
            "sizes": {"type": "map", "values": "int"},
        }
        value = {"at": at, "price": Decimal("-1.25"), "either": "x", "sizes": {"s": 1}}
        for kind, key in [("int", 1), ("long", 2**40), ("int", 3), ("string", "4"), ("string", "five")]:
            flow.topic.send(registry.avro(flow.topic.name, avro_record({"id": kind, **fields}), {"id": key, **value}))
        flow.drain(**TABLE, **registry.converter(), partition_by=["day(at)"]).ok()
        table = table_of(flow)
        assert table.read("id", "_airbyte_rescued") == [
            (1, None),
            (3, None),
            (4, None),
            (2**40, None),
            (None, '{"id":"five"}'),
        ]
        assert scan(table.load(), "at", "price", "either", "sizes") == [(at, Decimal("-1.25"), '"x"', [("s", 1)])] * 5

    def test_a_router_names_the_table_and_bad_records_are_dead_letters(self, flow):
        flow.topic.send([{"id": 1}, b"{", {"id": 2}])
        router = transforms(r=("RegexRouter", {"regex": ".*", "replacement": "orders"}))
        flow.drain(**TABLE, **router, **{"errors.tolerance": "all"}).ok()
        assert table_of(flow, "orders").read("id") == [1, 2] and len(flow.lake.read("d/_dead_letters/")) == 1


class TestUpserts:
    def test_upserts_tombstones_and_a_new_field(self, flow):
        send_pairs(flow, *(({"id": key}, {"id": key, "v": text}) for key, text in enumerate("abcd")))
        flow.drain(**UPSERTS).ok()
        gone = [({"id": 1}, None), ({"id": 2}, {"id": 2, "__deleted": "true"}), ({"id": 3}, None)]
        send_pairs(flow, ({"id": 0}, {"id": 0, "v": "A", "new": 5}), *gone, ({"id": 3}, {"v": "back"}))
        assert not flow.drain(**UPSERTS).ok().warnings
        table = table_of(flow)
        assert table.read("id", "v", "new") == [(0, "A", 5), (3, "back", None)] and len(table.columns()) == 3

    def test_primary_key_takes_a_tombstone_s_plain_key(self, flow):
        options = {**TABLE, "deduplicate": True, "stream_overrides": [{"stream": "*", "primary_key": ["id"]}]}
        send_pairs(flow, ("1", {"id": 1, "v": "a"}), ("2", {"id": 2, "v": "b"}), (None, {"id": 1, "v": "c"}))
        flow.drain(**options).ok()
        send_pairs(flow, ("2", None))
        assert not flow.drain(**options).ok().warnings
        assert table_of(flow).read("id", "v") == [(1, "c")]

    def test_typed_rows_take_the_key_s_fields(self, flow, registry):
        name, key_schema = flow.topic.name, avro_record({"shop": "string", "id": "int"}, "Key")
        for key, value in [(1, "a"), (2, "b"), (1, "c"), (2, None)]:
            (encoded,) = registry.avro(name, key_schema, {"shop": "s", "id": key}, part="key")
            flow.topic.send(registry.avro(name, avro_record({"v": "string"}), value and {"v": value}), key=encoded)
        flow.drain(**TABLE, deduplicate=True, **registry.converter(), **registry.converter(part="key")).ok()
        assert table_of(flow).read("shop", "id", "v") == [("s", 1, "c")]

    @pytest.mark.parametrize(
        ("key", "said"), [(None, "primary_key"), ("7", "primary_key"), ({"id": 2}, "differ in the field id")]
    )
    def test_a_message_with_no_usable_key_is_a_bad_record(self, flow, key, said):
        send_pairs(flow, ({"id": 0}, {"id": 0}), (key, {"id": 1}))
        assert said in flow.drain(**UPSERTS).failed() and table_of(flow).read("id") == [0]


class TestKeysThatCannotBeFound:
    def drain(self, flow, settings=UPSERTS, **own):
        overrides = [{"stream": flow.topic.name, **own}]
        return flow.drain(**settings, **{"errors.tolerance": "all"}, stream_overrides=overrides).ok()

    def test_a_message_that_lacks_a_nested_key_is_a_dead_letter(self, flow):
        values = [{"u": {"id": 1}, "v": 1}, {"u": {"x": 1}, "v": 2}, {"u": {"x": 2}, "v": 3}, {"u": {"id": 2}, "v": 4}]
        send_pairs(flow, *((None, value) for value in values), (1, None))
        self.drain(flow, primary_key=["u.id"])
        assert table_of(flow).read("v") == [1, 4] and len(flow.lake.read("d/_dead_letters/")) == 3
        assert list(table_of(flow).columns()) == ["u", "v"]

    def test_a_key_that_is_a_list_stops_no_other_message(self, flow):
        send_pairs(flow, ({"id": 1}, {"v": 1}), ({"k": [1]}, {"v": 2}), ({"id": 3}, {"v": 3}))
        self.drain(flow)
        assert table_of(flow).read("v") == [1, 3] and len(flow.lake.read("d/_dead_letters/")) == 1

    def test_a_tombstone_whose_key_was_left_as_text_is_a_dead_letter(self, flow):
        send_pairs(flow, ({"id": "a"}, {"id": "a"}), ({"id": "a"}, None))
        log = self.drain(flow, {**TABLE, "deduplicate": True}, primary_key=["id"]).log
        assert "a tombstone would delete the wrong row" in log and len(flow.lake.read("d/_dead_letters/")) == 1

    def test_debeziums_delete_must_give_the_configured_key(self, flow):
        def event(operation, before, after):
            return {"id": 1}, {"op": operation, "source": {"db": "x"}, "before": before, "after": after}

        row = {"id": 1, "email": "a"}
        send_pairs(flow, event("c", None, row), event("u", None, row), event("d", {"id": 1, "email": None}, None))
        assert "REPLICA IDENTITY FULL" in self.drain(flow, primary_key=["email"]).log
        assert table_of(flow).read("email") == ["a"] and len(flow.lake.read("d/_dead_letters/")) == 1

    def test_avro_schema_must_have_the_key_and_asks_nothing_more_of_a_tombstone(self, flow):
        def schema(**types):
            return {"type": "record", "name": "r", "fields": [{"name": n, "type": t} for n, t in types.items()]}

        money = {"type": "bytes", "logicalType": "decimal", "precision": 9, "scale": 2}
        others = {"v": "string", "d": "double", "m": money, "l": {"type": "array", "items": "int"}}
        row = {"v": "a", "d": 1.5, "m": 2.25, "l": [1]}
        send_pairs(flow, ({"id": 1}, row), ({"id": 1}, None), ({"id": 2}, row))
        overrides = [{"stream": flow.topic.name, "avro_schema": schema(**others)}]
        assert "primary key has the field id" in flow.drain(**UPSERTS, stream_overrides=overrides).failed()
        self.drain(flow, avro_schema=schema(**others, id="long"))
        assert table_of(flow).read("id") == [2] and not flow.lake.read("d/_dead_letters/")
