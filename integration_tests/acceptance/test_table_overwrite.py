"""An Iceberg table's overwrite is atomic."""

import pytest

from common import failure_type
from harness import overwrite, record, rows, state, status, stream
from iceberg_tables import ICEBERG, STAMP, TEXT, WHOLE, change, keyed, scan, sync

BY_TEXT = {"overwrite_scope": "partition", "partition_by": ["text"]}
FORGETFUL = {"history.expire.max-snapshot-age-ms": "1"}


def refresh(generation):
    return keyed("overwrite_dedup", generation=generation, minimum=generation)


def test_readers_see_the_old_rows_and_columns_until_the_end(lake, users):
    sync(lake, rows([1, 2]), [overwrite(2)]).ok()
    running = lake.start([overwrite(3, fields={"id": TEXT})], format=ICEBERG, rotate_interval_ms=200)
    running.send([record({"id": "c"}), state(1)]).acks.get(timeout=15)
    assert users.read("id") == [1, 2] and users.columns() == {"id": "long", "text": "string"}
    sync(lake, rows([9])).ok()
    running.send([record({"id": "d"}), status()]).finish().ok()
    assert users.read("id") == ["c", "d"] and users.columns() == {"id": "string"}
    assert list(users.load().refs()) == ["main"]


def test_resumed_abandoned_and_repeated_attempts(lake, users):
    sync(lake, rows([1]), [overwrite(2)]).ok()
    sync(lake, [*rows([99]), state(1)], [overwrite(3)], complete=False).failed()
    assert sync(lake, [*rows([2]), state(1), *rows([3])], [overwrite(4)], complete=False).states
    assert users.read("id") == [1]
    for generation, lines, expected in [(4, rows([3]), [2, 3]), (4, [], [2, 3]), (5, [], [])]:
        sync(lake, lines, [overwrite(generation)]).ok()
        assert users.read("id") == expected and list(users.load().refs()) == ["main"]
    assert "staged are gone" in sync(lake, rows([98]), [overwrite(3)]).failed()


def test_a_resumed_attempt_with_no_rows_left_and_a_new_column(lake, users):
    sync(lake, rows([1]), [overwrite(2)]).ok()
    assert sync(lake, [*rows([2]), state(1)], [overwrite(3)], complete=False).states
    sync(lake, [], [overwrite(3, fields={"id": WHOLE, "more": TEXT})]).ok()
    assert users.read("id", "more") == [(2, None)]


def test_a_resumed_overwrite_is_deduplicated_by_itself(lake, users):
    sync(lake, [change(1, 9), change(2, 9)], refresh(2)).ok()
    assert sync(lake, [change(1, 1), change(3, 2), state(1)], refresh(3), complete=False).states
    sync(lake, [change(3, 1), change(1, 2)], refresh(3)).ok()
    assert users.read("id", "version") == [(1, 2), (3, 2)]


def test_as_a_custom_connector(lake, users):
    streams, env = [stream(mode="overwrite", generation=None)], {"WORKER_JOB_ID": "1"}
    sync(lake, [*rows([1]), state(1)], streams, complete=False, env=env).ok()
    doubtful = sync(lake, [*rows([2]), state(1), *rows([3])], streams, complete=False, env=env).ok()
    assert "new rows were dropped" in doubtful.warnings
    assert users.read("id") == [1] and list(users.load().refs()) == ["main"]
    sync(lake, [*rows([4]), state(1)], streams, complete=False, env=env).ok()
    assert users.read("id") == [4]


def test_a_minimum_between_generations_is_refused(lake):
    result = sync(lake, rows([1]), [stream(generation=5, minimum=3)])
    assert "minimum_generation_id 3" in result.failed() and failure_type(result) == "config_error"


def test_a_staging_branch_expires_and_its_generation_then_fails(lake, users):
    assert sync(lake, [*rows([1]), state(1)], [overwrite(2)], complete=False).states
    users.set_properties(FORGETFUL)
    sync(lake, rows([2])).ok()
    assert list(users.load().refs()) == ["main"] and users.stray_and_missing() == (set(), set())
    assert "Refresh the stream" in sync(lake, rows([3]), [overwrite(2)]).failed() and users.read("id") == [2]


def test_min_overwrite_percent_and_a_dry_run(lake, users):
    sync(lake, rows(range(1000), noise=50), [overwrite(2)]).ok()
    keys = lake.keys()
    assert "Would replace 1 data file" in sync(lake, rows([1]), [overwrite(3)], flags=["--dry-run"]).ok().logs
    assert sync(lake, rows([1]), [overwrite(3)], flags=["--dry-run"], min_overwrite_percent=50).failed()
    assert lake.keys() == keys
    for generation, lines in [(3, rows([1])), (4, [])]:
        assert "min_overwrite_percent" in sync(lake, lines, [overwrite(generation)], min_overwrite_percent=50).failed()
    assert len(users.read("id")) == 1000
    sync(lake, rows(range(600), noise=50), [overwrite(5)], min_overwrite_percent=50).ok()
    assert len(users.read("id")) == 600


def test_a_refresh_can_retype_a_column_and_partition_by_it(lake, users, trino):
    data = [record({"id": 1, "at": "2024-03-05T10:00:00Z"})]
    sync(lake, data, [overwrite(2, fields={"id": WHOLE, "at": TEXT})], partition_by=["id"]).ok()
    sync(lake, data, [overwrite(3, fields={"at": STAMP})], partition_by=["day(at)"]).ok()
    assert users.columns() == {"at": "timestamptz", "id": "long"}
    assert trino.query(f'SELECT day("at"), id FROM {users.in_trino(trino)}') == [[5, None]]


def test_only_the_partitions_that_were_written_to_are_replaced(lake, users):
    old = [change(1, 1, "eu"), change(2, 1, "us"), change(3, 1, "us"), change(4, 1, "asia"), change(5, 1)]
    sync(lake, old, refresh(2), **BY_TEXT).ok()
    assert sync(lake, [change(6, 1, "eu"), state(1), change(9, 1, "eu")], refresh(3), complete=False, **BY_TEXT).states
    sync(lake, [change(7, 1, "eu"), change(8, 1, "asia")], keyed(), **BY_TEXT).ok()
    assert users.read("id") == [1, 2, 3, 4, 5, 7, 8]
    users.set_properties(FORGETFUL)
    sync(lake, [change(2, 2)], refresh(3), **BY_TEXT).ok()
    assert users.read("id", "text") == [(2, None), (3, "us"), (4, "asia"), (6, "eu"), (8, "asia")]
    assert users.stray_and_missing() == (set(), set())
    sync(lake, [], refresh(4), **BY_TEXT).ok()
    assert len(users.read("id")) == 5


def test_a_spec_of_void_fields_is_one_partition(lake, users):
    """A table from format 1 keeps a void field for each that it was once partitioned by."""
    sync(lake, rows([1])).ok()
    metadata = users.metadata()
    source = users.load().schema().find_field("text").field_id
    void = {"source-id": source, "field-id": 1000, "name": "text_null", "transform": "void"}
    metadata["partition-specs"].append({"spec-id": 1, "fields": [void]})
    users.commit(metadata | {"default-spec-id": 1, "last-partition-id": 1000})
    sync(lake, rows([2]), [overwrite(2)], overwrite_scope="partition").ok()
    assert scan(users.load(), "id") == [2]


@pytest.mark.parametrize("more", [{}, {"more": TEXT}], ids=["same columns", "a new column"])
def test_an_attempt_in_another_scope_loses_no_staged_value(lake, users, more):
    sync(lake, rows([1]), [overwrite(2)]).ok()
    streams = [overwrite(3, fields={"id": WHOLE, "text": TEXT, **more})]
    assert sync(lake, [record({"id": 2, "text": "a", "more": "b"}), state(1)], streams, complete=False).states
    result = sync(lake, [], streams, overwrite_scope="partition")
    if more:
        assert "values of more" in result.failed() and failure_type(result) == "config_error"
        result = sync(lake, [], streams)
    assert result.ok() and users.read("id", "text", *more) == [(2, "a", "b")[: 2 + len(more)]]


def test_partitions_of_another_spec_cannot_be_replaced(lake, users):
    sync(lake, [change(1, 1, "eu")], keyed()).ok()
    assert "overwrite_scope stream" in sync(lake, [change(2, 1, "eu")], refresh(2), **BY_TEXT).failed()
    assert users.read("id") == [1]


@pytest.mark.parametrize("scope", ["stream", "partition"])
def test_trino_s_expiry_deletes_no_live_file(lake, users, trino, scope):
    for generation in (2, 3):
        lines = [change(generation, 1, "eu"), state(1), change(generation + 10, 1, f"p{generation}")]
        sync(lake, lines, refresh(generation), flush_size=1, **{**BY_TEXT, "overwrite_scope": scope}).ok()
    for key in range(20, 30):
        sync(lake, [change(key, 1, f"p{key}")], keyed(), **BY_TEXT).ok()
    name, expected = users.in_trino(trino), [[key] for key in users.read("id")]
    trino.query(f"ALTER TABLE {name} EXECUTE expire_snapshots(retention_threshold => '0s')")
    assert trino.query(f"SELECT id FROM {name} ORDER BY id") == expected


@pytest.mark.parametrize("scope", ["stream", "partition"])
def test_a_refused_overwrite_keeps_only_its_acknowledged_rows_for_the_retry(lake, users, scope):
    options = {"overwrite_scope": scope, "min_overwrite_percent": 60}
    sync(lake, rows(range(1000), noise=50), [overwrite(2)]).ok()
    first, rest = list(rows(range(100), noise=50)), list(rows(range(100, 400), noise=50))
    assert "min_overwrite_percent" in sync(lake, [*first, state(1), *rest], [overwrite(3)], **options).failed()
    assert "min_overwrite_percent" in sync(lake, rest, [overwrite(3)], **options).failed()
    assert users.read("id") == list(range(1000))
    sync(lake, rest, [overwrite(3)], overwrite_scope=scope).ok()
    assert users.read("id") == list(range(400))


@pytest.mark.parametrize(("term", "name"), [("bucket(4, id)", "id"), ("id", "id_1")])
@pytest.mark.parametrize("stays", [False, True])
def test_a_partition_column_takes_a_new_type(lake, users, term, name, stays):
    sync(lake, rows([1]), [overwrite(2)], partition_by=[term]).ok()
    for generation in (3, 4):
        streams = [overwrite(generation, fields={"id": TEXT})]
        result = sync(lake, [record({"id": "u-1"})], streams, partition_by=[term] * stays).ok()
        assert ("id_long" in result.warnings) == (generation == 3)
        assert users.columns() == {name: "string", "id_long": "long"} and users.read(name) == ["u-1"]


def test_an_abandoned_overwrite_leaves_no_column_astray(lake, users):
    def abandon(generation, fields, data, **options):
        lines = [record(data), state(1), status("INCOMPLETE")]
        sync(lake, lines, [overwrite(generation, fields=fields)], complete=False, **options).failed()

    sync(lake, rows([1]), [overwrite(2)]).ok()
    abandon(3, {"id": WHOLE}, {"id": 2})
    abandon(3, {"id": WHOLE}, {"id": 2}, stream_overrides=[{"stream": "users", "column_types": ["id=string"]}])
    sync(lake, rows([3])).ok()
    assert users.read("id") == [1, 3]

    nested = {"id": WHOLE, "a": {"type": "object", "properties": {"c": TEXT}}}
    abandon(4, nested, {"id": 4, "a": {"c": "x"}}, partition_by=["a.c"])
    sync(lake, [record({"id": 5, "a": {"c": "y"}})], [overwrite(5, fields=nested)], partition_by=["a.c"]).ok()
    assert list(users.columns()) == ["id", "a"] and users.read("id") == [5]


def test_an_overwrite_of_partitions_warns_that_it_may_miss_deletes(lake):
    assert "a delete removes no row" in sync(lake, [change(1, 1, "a")], refresh(2), **BY_TEXT).ok().warnings
