"""One row for each key in an Iceberg table."""

import random
import time

import pytest

from harness import record, state, status, stream
from iceberg_tables import CHANGES, ICEBERG, STAMP, TEXT, WHOLE, change, keyed, scan, sync


def test_the_greatest_cursor_wins_in_and_across_syncs(lake, users, trino):
    syncs = [
        [change(1, 5, "five"), change(1, 3, "three"), change(2, 1, "a"), change(2, 1, "b"), change(3, 1, "x")],
        [change(2, None, "none"), change(6, 1, "old"), change(7, 4, "kept")],
        [change(1, 4, "four"), change(3, 2, deleted=True), change(4, 1, deleted=True), change(5, None, "n")],
        [change(6, 1, "new"), change(7, 3, deleted=True), *(change(key, 1, "k") for key in range(10, 20))],
        [change(10, 2, deleted=True)],
    ]
    for lines in syncs:
        sync(lake, lines, keyed()).ok()
    expected = [(1, "five"), (2, "b"), (5, "n"), (6, "new"), (7, "kept"), *((key, "k") for key in range(11, 20))]
    assert users.read("id", "text") == expected
    assert trino.query(f"SELECT id, text FROM {users.in_trino(trino)} ORDER BY id") == list(map(list, expected))
    summary = users.load().current_snapshot().summary
    assert summary["total-equality-deletes"] == "0" and summary["total-position-deletes"] != "0"


def test_a_row_moves_between_partitions(lake, users, trino):
    sync(lake, [change(i, 1, "eu") for i in range(50)], keyed(), partition_by=["text"]).ok()
    moves = [change(7, 2, "us"), change(8, 1, "us"), change(8, 1, "eu"), change(9, 1, "eu"), change(9, 1, "us")]
    sync(lake, moves, keyed(), partition_by=["text"]).ok()
    assert users.read("id", "text") == [(i, "us" if i in (7, 9) else "eu") for i in range(50)]
    assert trino.query(f"SELECT count(*), count(DISTINCT id) FROM {users.in_trino(trino)}") == [[50, 50]]


def test_the_setting_uses_the_source_s_key_in_which_null_is_a_value(lake, users):
    entry = stream(fields=CHANGES)
    entry["stream"]["source_defined_primary_key"] = [["id"], ["text"]]
    sync(lake, [change(1, 1, "a"), change(1, 2, "b"), change(1, 3, "a"), change(1, 4)], [entry], deduplicate=True).ok()
    sync(lake, [change(1, 5), change(1, 6, "")], [entry], deduplicate=True).ok()
    assert users.read("version") == [2, 3, 5, 6]


@pytest.mark.parametrize(
    ("kind", "low", "high"),
    [
        ("timestamp", "2024-03-05T12:00:00+05:00", "2024-03-05T08:00:00Z"),
        ("date", "1969-12-31", "1970-01-01"),
        ("decimal(30,2)", "-0.01", "0"),
        ("double", "-2.5", "1e-3"),
        ("float", "0.1", "0.2"),
        ("boolean", "false", "true"),
        ("time", "09:00:00", "10:00:00"),
        ("string", "z" * 99 + "a", "z" * 99 + "é"),
    ],
)
def test_overrides_name_a_nested_key_and_a_cursor_of_any_type(lake, users, kind, low, high):
    fields = {"n": WHOLE, "in": {"type": "object", "properties": {"key": TEXT, "cursor": TEXT}}}
    types = [f"in.key={kind}", f"in.cursor={kind}"]
    overrides = [{"stream": "*", "primary_key": ["in.key"], "cursor_field": "in.cursor", "column_types": types}]
    for data in [[(1, low, high), (2, high, low)], [(3, low, low)], [(4, high, high)]]:
        lines = [record({"n": n, "in": {"key": key, "cursor": cursor}}) for n, key, cursor in data]
        sync(lake, lines, keyed(fields=fields), stream_overrides=overrides).ok()
    assert scan(users.load(), "n") == [1, 4]


def test_earlier_duplicates_go_when_their_key_arrives(lake, users):
    sync(lake, [change(key, version) for key in (1, 2) for version in (1, 9, 2)], [stream(fields=CHANGES)]).ok()
    sync(lake, [change(1, 5)], keyed()).ok()
    assert users.read("id", "version") == [(1, 9), (2, 1), (2, 2), (2, 9)]


@pytest.mark.parametrize(("declared", "key"), [(WHOLE, "abc"), (STAMP, "noon"), ({"type": "number"}, 2**53 + 1)])
def test_a_key_that_does_not_fit_fails_the_sync(lake, users, declared, key):
    result = sync(lake, [change(None, 1), state(1), change(key, 2)], keyed(fields={**CHANGES, "id": declared}))
    assert "key field id" in result.failed() and len(result.states) == 1 and users.read("version") == [1]


def test_a_key_of_another_type_must_convert_exactly(lake, users):
    sync(lake, [change(7, 1)], keyed()).ok()
    as_text = keyed(fields={**CHANGES, "id": TEXT})
    sync(lake, [change("7", 2)], as_text).ok()
    assert "007" in sync(lake, [change("007", 3)], as_text).failed() and users.read("id", "version") == [(7, 2)]


def test_rows_after_the_last_state_replace_nothing(lake, users):
    sync(lake, [change(1, 1), change(2, 1)], keyed()).ok()
    lines = [change(1, 2), state(1), change(1, 3), change(2, 3, deleted=True)]
    sync(lake, [*lines, status("INCOMPLETE")], keyed(), complete=False).failed()
    assert users.read("id", "version") == [(1, 2), (2, 1)]


def test_rising_keys_read_no_old_file(lake, proxy):
    sync(lake, [change(i, 1) for i in range(100)], keyed()).ok()
    front = proxy()
    sync(lake, [change(i, 1) for i in range(100, 200)], keyed(), s3_endpoint=front.url).ok()
    assert [operation for operation, path, _, _ in front.seen if ".parquet" in path] == ["put"]


def test_random_changes_with_kills(lake, users):
    rng, truth, batches = random.Random(3), {}, []
    for batch in range(30):
        batches.append([])
        for version in range(batch * 100, batch * 100 + 100):
            key, is_gone = rng.randrange(1000), rng.random() < 0.15
            batches[-1].append(change(key, version, deleted=is_gone))
            truth = {**truth, key: None if is_gone else version}
    # The platform saves only four states of each attempt.
    for done in range(0, 25, 4):
        running = lake.start(keyed(), format=ICEBERG, flush_size=70)
        for batch in range(done, min(30, done + 8)):
            running.send([*batches[batch], state(batch + 1)])
            time.sleep(0.02)
        if done < 24:
            for _ in range(4):
                running.acks.get(timeout=30)
            time.sleep(rng.random() / 20)
            running.process.kill()
            running.process.wait()
            # A kill can leave the hint a version behind, and ClickHouse does not use it.
            ids = scan(users.load(), "id")
            assert len(ids) == len(set(ids))
    running.send([status()]).finish().ok()
    assert users.read("id", "version") == sorted(pair for pair in truth.items() if pair[1] is not None)


def test_more_keys_than_fit_in_memory(lake, users):
    streams, count = [stream(fields={"id": TEXT, "n": WHOLE}, mode="append_dedup", primary_key=[["id"]])], 3_000_000
    template = record('{"id":"%032x","n":%d}')
    options = {"memory_limit_mb": 128, "metadata_columns": False}
    for n, step in [(0, 1), (1, 100)]:
        lines = (template % (i * 0x9E3779B97F4A7C15F39CC0605CEDC835 % 2**128, n) for i in range(0, count, step))
        assert sync(lake, lines, streams, **options).ok().peak_mib <= 150
    assert users.in_clickhouse("count(), sum(n)") == [(count, count // 100)]


def typed(**fields):
    return keyed(fields={**CHANGES, **fields})


@pytest.mark.parametrize(
    "kind", [{"type": "string", "airbyte_type": "big_integer"}, {"type": ["integer", "string"]}, {}, WHOLE], ids=str
)
def test_numbers_in_a_cursor_of_text_go_by_value(lake, users, kind):
    if kind == WHOLE:
        sync(lake, [change(3, "1", "text")], typed(version=TEXT)).ok()
    sync(lake, [change(1, 9, "old"), change(2, 10, "new"), change(2, 9, "old")], typed(version=kind)).ok()
    sync(lake, [change(1, 10, "new"), change(2, -11, "old"), change(3, 2, "new")], typed(version=kind)).ok()
    assert users.read("id", "text") == [(1, "new"), (2, "new"), (3, "new")]


def test_a_cursor_of_plain_text_goes_by_its_bytes(lake, users):
    sync(lake, [change(1, "9", "nine"), change(1, "10", "ten")], typed(version=TEXT)).ok()
    assert users.read("text") == ["nine"]


def test_a_cursor_whose_new_type_does_not_fit_fails(lake, users):
    sync(lake, [change(1, 1700000000, "old")], keyed()).ok()
    result = sync(lake, [change(1, "2024-02-01T10:00:00Z", "new"), state(1)], typed(version=STAMP))
    assert "its cursor version" in result.failed() and not result.states and users.read("text") == ["old"]


@pytest.mark.parametrize(("line", "words"), [(change(1, None, deleted=True), "a delete"), (change(1, "x"), "not fit")])
def test_a_record_that_loses_for_want_of_a_cursor_is_warned_of(lake, users, line, words):
    sync(lake, [change(1, 5, "kept")], keyed()).ok()
    warnings = sync(lake, [line], keyed()).ok().warnings
    assert words in warnings and "the least cursor" in warnings and users.read("text") == ["kept"]


@pytest.mark.parametrize(
    ("kind", "exact", "inexact"),
    [
        ({"type": "string", "format": "date"}, ['"2024-01-01"', '"2024-01-02T00:00:00Z"'], '"2024-01-01T01:00:00Z"'),
        (STAMP, ['"2024-01-01T00:00:00.123456Z"', '"2024-01-01T00:00:00.1234570Z"'], '"2024-01-01T00:00:00.1234567Z"'),
        ({"type": "number"}, ["0.1", "0.30000000000000004", "1.1000000000000001", "1e300", "5"], "12345678901234567.1"),
        ({"type": "number"}, ["9007199254740992"], "9007199254740993"),
    ],
)
def test_a_key_that_its_column_would_round_fails(lake, users, kind, exact, inexact):
    def lines(keys):
        return [record(f'{{"id": {key}, "version": 1}}') for key in keys]

    sync(lake, lines(exact * 2), typed(id=kind)).ok()
    assert f"its key field id is {inexact}" in sync(lake, lines([inexact]), typed(id=kind)).failed()
    assert users.read("version") == [1] * len(exact)


def test_a_new_key_column_is_warned_of(lake, users):
    sync(lake, [change(1, 1), change(2, 1)], keyed()).ok()
    streams = keyed(fields={**CHANGES, "uid": TEXT}, primary_key=[["uid"]])
    assert "key column uid is new" in sync(lake, [record({"id": 3, "uid": "c"})], streams).ok().warnings
    assert not sync(lake, [record({"id": 4, "uid": "c"})], streams).ok().warnings
    assert users.read("id") == [1, 2, 4]
