"""How an Iceberg table's schema follows its stream's."""

import json

from common import array
from harness import overwrite, record, stream
from iceberg_tables import TEXT, WHOLE, keyed, scan, sync


def send(lake, *data, fields=None, types=(), **options):
    """Unless `fields` is given, the first record's values decide the schema."""
    fields = fields or {name: WHOLE if isinstance(value, int) else TEXT for name, value in data[0].items()}
    overrides = [{"stream": "*", "column_types": list(types)}]
    return sync(lake, map(record, data), [stream(fields=fields)], stream_overrides=overrides, **options)


def struct(**fields):
    return {"type": "object", "properties": fields}


def test_columns_come_go_and_move(lake, users):
    send(lake, {"id": 1, "a": "a1", "b": "b1"}).ok()
    assert not send(lake, {"c": "c2", "b": "b2", "id": 2}).ok().warnings
    assert users.read("id", "a", "b", "c") == [(1, "a1", "b1", None), (2, None, "b2", "c2")]


def test_members_come_and_go_at_any_level(lake, users, trino):
    for key, name in enumerate(["old", "new"]):
        inner = struct(kept=WHOLE, **{name: WHOLE})
        value = {"kept": key, name: 7}
        send(lake, {"id": key, "s": value, "l": [value]}, fields={"id": WHOLE, "s": inner, "l": array(inner)}).ok()
    first, second = [0, 7, None], [1, None, 7]
    found = trino.query(f"SELECT s, l FROM {users.in_trino(trino)} ORDER BY id")
    assert found == [[first, [first]], [second, [second]]]
    assert [list(s.values()) for _, s in scan(users.load(), "id", "s")] == [first, second]


def test_names_that_differ_only_in_case_stay_with_their_columns(lake, users):
    send(lake, {"id": 1, "Name": "upper", "name": "lower"}).ok()
    send(lake, {"id": 2, "name_1": "own", "name": "lower", "Name": "upper"}).ok()
    assert users.read("Name", "name_1", "name_1_1") == [("upper", "lower", "own"), ("upper", "lower", None)]


def test_a_type_is_widened_where_iceberg_allows_it(lake, users):
    options = {"partition_by": ["id"], "deduplicate": True}
    for types, data in [
        (["id=int", "f=float", "d=decimal(4,1)"], [{"id": 1, "f": "0.5", "d": "1.5"}, {"id": 2, "f": "1", "d": "1"}]),
        (["f=double", "d=decimal(20,1)"], [{"id": 1, "f": "0.1", "d": "1e18"}, {"id": 2**40, "f": "1", "d": "1"}]),
    ]:
        overrides = [{"stream": "*", "column_types": types, "primary_key": ["id"]}]
        entry = stream(fields={"id": WHOLE, "f": TEXT, "d": TEXT})
        assert not sync(lake, map(record, data), [entry], stream_overrides=overrides, **options).ok().warnings
    assert users.columns() == {"id": "long", "f": "double", "d": "decimal(20, 1)"}
    assert scan(users.load(), "id", "f", "d") == [(1, 0.1, 10**18), (2, 1, 1), (2**40, 1, 1)]


def test_a_changed_type_loses_nothing_and_a_refresh_adopts_it(lake, users):
    send(lake, {"id": 1, "customer": 7}).ok()
    data = [{"id": 2, "customer": "8"}, {"id": 3, "customer": "C-9"}]
    warnings = send(lake, *data).ok().warnings
    assert all(word in warnings for word in ["customer", "refresh", "column_types", "_airbyte_rescued"])
    assert users.read("id", "customer") == [(1, 7), (2, 8), (3, None)]
    assert json.loads(users.read("_airbyte_rescued")[0]) == {"customer": "C-9"}
    assert [len(meta["changes"]) for _, meta in scan(users.load(), "id", "_airbyte_meta")] == [0, 0, 1]
    sync(lake, map(record, data), [overwrite(2, fields={"id": WHOLE, "customer": TEXT})]).ok()
    assert users.read("id", "customer") == [(2, "8"), (3, "C-9")] and list(users.columns()) == ["id", "customer"]


def test_text_stays_text_and_json_stays_json(lake, users):
    either = {"type": ["string", "array"]}
    send(lake, {"t": "a", "j": "a"}, fields={"t": TEXT, "j": either}).ok()
    send(lake, {"t": "b", "j": "b"}, fields={"t": either, "j": TEXT}).ok()
    assert users.read("t", "j") == [("a", '"a"'), ("b", '"b"')] and "_airbyte_rescued" not in users.columns()


def test_column_types_replaces_a_column_that_cannot_be_widened(lake, users):
    send(lake, {"id": 1, "total": 7}).ok()
    assert "total_long" in send(lake, {"id": 2, "total": 8}, types=["total=string"]).ok().warnings
    assert not send(lake, {"id": 3, "total": 9}, types=["total=string"]).ok().warnings
    assert users.read("id", "total_long", "total") == [(1, 7, None), (2, None, "8"), (3, None, "9")]


def test_a_key_cursor_or_partition_column_is_not_replaced(lake, users):
    fields = {"id": WHOLE, "version": WHOLE, "shop": WHOLE}
    sync(lake, [record({"id": 1})], keyed(fields=fields), partition_by=["shop"]).ok()
    version = users.version()
    for name in fields:
        overrides = [{"stream": "*", "column_types": [f"{name}=string"]}]
        result = sync(lake, [], keyed(fields=fields), partition_by=["shop"], stream_overrides=overrides)
        assert "cannot be replaced" in result.failed() and users.version() == version


def test_rows_are_not_committed_to_a_column_that_has_gone(lake, users):
    running = lake.start(format={"format_type": "Iceberg"}, flush_size=1)
    running.send([record({"id": 1, "text": "a"}), json.dumps({"type": "STATE", "state": {"data": {}}})])
    running.acks.get(timeout=15)
    sync(lake, [record({"id": 2})], [overwrite(2, fields={"id": WHOLE})]).ok()
    assert "column text" in running.send([record({"id": 3, "text": "c"})]).finish().failed()
    assert users.read("id") == [2]


def test_a_field_may_have_the_name_of_a_lists_elements(lake, users):
    fields = {"a": array(TEXT), "a.element": TEXT, "b.element": TEXT, "b": array(TEXT)}
    for _ in range(2):
        send(lake, {"a": ["w"], "a.element": "x", "b.element": "y", "b": ["z"]}, fields=fields).ok()
    assert scan(users.load(), "a", "a.element_1", "b.element", "b_1") == [(["w"], "x", "y", ["z"])] * 2
