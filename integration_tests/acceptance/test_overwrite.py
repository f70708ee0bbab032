"""Which generations, keys and partitions an overwrite deletes, and which it leaves."""

import json

import pytest

from common import (
    BY_AT,
    BY_REGION,
    BY_STREAM,
    FIELDS,
    FOLDER,
    FOUR_RETRIES,
    ON_PLATFORM,
    ONE,
    OUTSIDE,
    PAGE,
    TWO_RETRIES,
    load,
    once,
    without_ids,
)
from faults import error
from harness import CSV, overwrite, record, rows, state, status, stream


def test_overwrite_deletes_only_its_own_stream(lake):
    layout = {"s3_path_format": "${STREAM_NAME}"}
    lake.write(
        [*rows([1], "u"), *rows([2], "u2")], [stream("u", generation=2), stream("u2", generation=2)], **layout
    ).ok()
    lake.put("d/u_notes.txt")
    lake.write(rows([3], "u"), [overwrite(3, name="u")], **layout).ok()
    *data, notes = lake.keys()
    assert notes == "d/u_notes.txt" and sorted(json.loads(lake.body(key))["id"] for key in data) == [2, 3]


@pytest.mark.parametrize(
    "entry, kept",
    [
        (stream(mode="append", generation=5, minimum=5), [5]),
        (stream(mode="overwrite", generation=5, minimum=5), [5]),
        (stream(mode="append", generation=5, minimum=4), [4, 5, 9]),
        (stream(mode="append", generation=5, minimum=0), [0, 3, 4, 5, 9]),
        (stream(mode="overwrite", generation=None), []),
        (stream(mode="overwrite", generation=1, minimum=1, sync=1), []),
        (stream(mode="append", generation=1, minimum=1, sync=1), [0, 3, 4, 5, 9]),
    ],
)
def test_generations(lake, entry, kept):
    for g in [0, 3, 4, 5, 9]:
        lake.put(f"d/public/users/2024_01_01_170000000000{g}_0.jsonl", b'{"id":%d}\n' % g, g or None)
    lake.write(rows([100]), [entry]).ok()
    assert lake.ids() == kept + [100]


def test_overwrite_keeps_a_users_own_file(lake):
    lake.put("d/users/2023.parquet")
    lake.write(rows([1]), [overwrite(2)], s3_path_format=BY_STREAM).ok()
    assert "d/users/2023.parquet" in lake.keys()


def test_overwrite_after_a_change_of_format_and_a_clear(lake):
    lake.write(rows([1]), [overwrite(2)], format=CSV).ok()
    lake.write(rows([2]), [overwrite(3)]).ok()
    assert lake.ids() == [2]
    lake.write([], [overwrite(4)]).ok()
    assert not lake.keys()


@pytest.mark.parametrize(
    "mode, ids, env, kept",
    [
        ("overwrite", (1, 1, 1), OUTSIDE, []),
        ("append", (1, 1, 1), OUTSIDE, [0, 1, 2, 3]),
        ("append", (1, 1, 1), ON_PLATFORM, [1]),
        ("overwrite", (0, 0, 9), ON_PLATFORM, []),
        ("overwrite", (2, 0, 9), ON_PLATFORM, [0, 1, 2, 3]),
        ("append", (2, 2, 9), ON_PLATFORM, [2]),
        ("append", (3, 2, 9), ON_PLATFORM, [2, 3]),
    ],
)
def test_which_generations_stay(lake, mode, ids, env, kept):
    for generation in range(4):
        lake.put(f"d/users/{generation}.jsonl", generation=generation)
    generation, minimum, sync = ids
    entry = stream(mode=mode, generation=generation, minimum=minimum, sync=sync)
    result = lake.write([], [entry], env=env, **FOLDER).ok()
    assert lake.keys() == [f"d/users/{generation}.jsonl" for generation in kept]
    assert ("minimum_generation_id" in result.warnings) == (ids == (2, 0, 9))


def test_which_keys_are_the_streams(lake):
    with_generation = {"1.csv.gz": False, "2": False, "3.jsonl-1": False, "4.txt": True, "x/5.jsonl": True}
    without = {"6.jsonl": False, "6-2.jsonl": False, "7.csv": True, "8": True, "_SUCCESS": True}
    for name in with_generation:
        lake.put(f"d/users/{name}", generation=1)
    for name in without:
        lake.put(f"d/users/{name}")
    lake.write([], [overwrite(2)], **FOLDER).ok()
    assert lake.keys() == sorted(f"d/users/{name}" for name, stays in (with_generation | without).items() if stays)


def test_an_unnamed_object_that_fits_two_streams_stays(lake):
    lake.put("d/shared/0.jsonl", generation=1)
    lake.write([], [overwrite(2), overwrite(2, name="orders")], s3_path_format="shared/").ok()
    assert lake.keys() == ["d/shared/0.jsonl"]


def test_another_connections_stream_in_the_same_folder_stays(lake):
    lake.write(rows([2], "orders"), [stream("orders")], s3_path_format="shared/").ok()
    lake.write([ONE], [overwrite(2)], s3_path_format="shared/").ok()
    assert lake.ids() == [1, 2]


def test_what_appears_during_the_run_stays(lake):
    lake.put("d/users/0.jsonl", generation=1)
    running = lake.start([overwrite(2)], flush_size=1, **FOLDER).send([ONE, state(1)])
    running.acks.get(timeout=60)
    lake.put("d/users/9.jsonl", generation=1)
    running.send([status()]).finish().ok()
    assert lake.keys() == ["d/users/1.jsonl", "d/users/9.jsonl"]


@pytest.mark.parametrize(
    "options, ids",
    [
        ({"s3_path_format": "${STREAM_NAME}/${SYNC_ID}/"}, [1, 2]),
        ({"s3_path_format": "${YEAR}/${UUID}/a+b (${STREAM_NAME})/${MILLISECOND}"}, [2]),
        ({"file_name_pattern": "{sync_id}_{date:dd.MMM}_{timestamp:micros}_{uuid}", **FOLDER}, [2]),
        ({"file_name_pattern": "latest.jsonl", **FOLDER}, [2]),
        ({"s3_path_format": "${FIELD:id}/${FIELD:gone}/${TIME:EEEE/xxxx-'W'ww}/", "locale": "de"}, [2]),
    ],
)
def test_a_second_overwrite(lake, options, ids):
    for number in [1, 2]:
        lake.write(rows([number]), [overwrite(number)], **options).ok()
    assert lake.ids() == ids


def test_more_old_objects_than_a_page_lists(lake):
    lake.write(rows(range(2100)), [overwrite(2)], flush_size=1).ok()
    result = lake.write(rows([-1]), [overwrite(3)]).ok()
    assert lake.ids() == [-1] and "deleted 2100 of 2100" in str(result.of("log"))


def test_partition_scope_counts_the_folders_of_an_earlier_attempt(lake):
    options = {"s3_path_format": "${STREAM_NAME}/${FIELD:text}/", "overwrite_scope": "partition"}
    for folder in "abc":
        lake.put(f"d/users/{folder}/0.jsonl", generation=1)
    lake.write([record({"id": 1, "text": "a"}), state(1)], [overwrite(2)], complete=False, **options).failed()
    lake.write([record({"id": 2, "text": "b"})], [overwrite(2)], **options).ok()
    assert lake.keys() == ["d/users/a/1.jsonl", "d/users/b/1.jsonl", "d/users/c/0.jsonl"]


def test_partition_scope_without_ids_counts_only_this_run(lake):
    options = {"s3_path_format": "${STREAM_NAME}/${FIELD:text}/", "overwrite_scope": "partition"}
    for number, folders in enumerate(["ab", "b", ""]):
        lake.write([record({"id": number, "text": folder}) for folder in folders], [without_ids()], **options).ok()
    assert lake.keys() == ["d/users/a/0.jsonl", "d/users/b/1.jsonl"]


@pytest.mark.parametrize("scope, ids", [("stream", [3]), ("partition", [2, 3])])
def test_overwrite_scope(lake, scope, ids):
    layout = {"s3_path_format": BY_REGION, "overwrite_scope": scope}
    lake.write(
        [record({"id": 1, "region": "eu"}), record({"id": 2, "region": "us"})], [overwrite(2, fields=FIELDS)], **layout
    ).ok()
    lake.write([record({"id": 3, "region": "eu"})], [overwrite(3, fields=FIELDS)], **layout).ok()
    assert lake.ids() == ids


def test_a_refused_delete_fails_the_sync(lake, proxy):
    lake.write(rows([1]), [overwrite(2)]).ok()
    (old,) = lake.keys()
    partly = 200, f"<DeleteResult><Error><Key>{old}</Key><Code>AccessDenied</Code></Error></DeleteResult>".encode()
    store = proxy(lambda request: {"delete_many": partly, "delete": error(403, "AccessDenied")}.get(request.operation))
    assert "DeleteObject" in lake.write(rows([2]), [overwrite(3)], s3_endpoint=store.url, **FOUR_RETRIES).failed()


def test_overwrite_pages_through_a_long_listing(lake):
    for i in range(2100):
        lake.put(f"d/public/users/2024_01_01_1700000000000_{i}.jsonl", generation=2)
    lake.write(rows([1]), [overwrite(3)]).ok()
    assert lake.ids() == [1]


@pytest.mark.parametrize("code, kind", [(403, "config_error"), (500, "transient_error")])
def test_an_old_object_whose_head_fails_is_kept(lake, proxy, code, kind):
    lake.write(rows([1, 2]), [overwrite(2)], flush_size=1).ok()
    unreadable = lake.keys()[0]
    store = proxy(lambda request: (code, b"") if request.operation == "head" and unreadable in request.path else None)
    result = lake.write(rows([3]), [overwrite(3)], s3_endpoint=store.url, **TWO_RETRIES)
    assert unreadable in result.failed() and result.errors[0]["failure_type"] == kind and lake.ids() == [1, 3]


def test_a_page_in_place_of_a_head_does_not_make_an_object_old(lake, proxy):
    lake.write(load(1), [overwrite(5)]).ok()
    (earlier,) = lake.keys()
    store = proxy(lambda request: PAGE if request.operation == "head" and earlier in request.path else None)
    assert earlier in lake.write(rows([1]), [overwrite(5)], s3_endpoint=store.url, **TWO_RETRIES).failed()
    assert lake.ids() == [0, 1]


def test_a_listing_that_is_cut_short_is_not_an_empty_folder(lake, proxy):
    lake.write(rows([1]), [overwrite(2)]).ok()
    store = proxy(once("list", (200, b"<ListBucketResult><Name>b</Name>")))
    lake.write(rows([2]), [overwrite(3)], s3_endpoint=store.url, **TWO_RETRIES).ok()
    assert store.injected and lake.ids() == [2]


def test_a_retried_overwrite_says_what_it_kept(lake):
    lake.write([*rows([1]), state(1)], [overwrite(2)], complete=False).failed()
    assert "attempt" in lake.write(rows([2]), [overwrite(2)]).ok().warnings


def test_an_overwrite_of_a_partition_knows_its_earlier_folders(lake):
    marker = "__HIVE_DEFAULT_PARTITION__"
    for folder in [f"_a/dt={marker}-{marker}", f"_b/dt={marker}-{marker}", "_a/dt=2024-03"]:
        lake.put(f"d/{folder}/0.jsonl", generation=1)
    options = {"s3_path_format": "${FIELD:text}/dt=${TIME:yyyy-MM}/", "overwrite_scope": "partition", **BY_AT}
    lake.write([record({"id": 1, "text": "_a"})], [overwrite(2)], **options).ok()
    assert lake.keys() == [
        f"d/%5Fa/dt={marker}/0.jsonl",
        "d/_a/dt=2024-03/0.jsonl",
        f"d/_b/dt={marker}-{marker}/0.jsonl",
    ]


def test_an_overwrite_that_shrinks_too_far_keeps_both_and_names_both_sizes(lake):
    lake.write(rows(range(1000)), [overwrite(2)]).ok()
    result = lake.write(rows([5000]), [overwrite(3)], min_overwrite_percent=50, write_manifest=True)
    old, new = lake.sizes("d/public/").values()
    assert f"replace {old} bytes with {new} bytes" in result.failed() and "new files stay" in result.failed()
    assert result.errors[0]["failure_type"] == "config_error" and lake.ids("d/public/") == [*range(1000), 5000]
    (manifest,) = lake.keys("d/_manifests/")
    assert b'"failed"' in lake.body(manifest)
    lake.write(rows(range(600)), [overwrite(4)], min_overwrite_percent=50).ok()
    assert lake.ids("d/public/") == list(range(600))


def test_the_least_size_refuses_a_clear_and_holds_for_each_stream_alone(lake):
    names = ["users", "pets", "plans"]
    lake.write([line for name in names for line in rows([1], name)], [overwrite(2, name=name) for name in names]).ok()
    options = {"min_overwrite_percent": 1, "stream_overrides": [{"stream": "plans", "min_overwrite_percent": 0}]}
    result = lake.write(rows([2], "pets"), [overwrite(3, name=name) for name in names], **options)
    assert "public.users would replace" in result.failed() and "no new files" in result.failed()
    assert "keeps these files" not in result.failed()
    assert [lake.ids(f"d/public/{name}/") for name in names] == [[1], [2], []]


def test_the_least_size_counts_earlier_attempts_and_only_the_partitions_that_go(lake):
    options = {"s3_path_format": "${STREAM_NAME}/${FIELD:text}/", "overwrite_scope": "partition"}
    options["min_overwrite_percent"] = 90

    def lines(text, ids):
        return [record({"id": id, "text": text}) for id in ids]

    lake.write([*lines("a", range(10, 20)), *lines("b", range(1000))], [overwrite(2)], **options).ok()
    lake.write([*lines("a", range(20, 29)), state(1)], [overwrite(3)], complete=False, **options).failed()
    lake.write(lines("a", [29]), [overwrite(3)], **options).ok()
    assert lake.ids("d/users/a/") == list(range(20, 30)) and len(lake.ids("d/users/b/")) == 1000


@pytest.mark.parametrize("has_ids", [True, False])
def test_refused_overwrites_neither_raise_nor_lower_the_least_size(lake, has_ids):
    def sync(generation, count):
        return lake.write(
            rows(range(count)), [overwrite(generation) if has_ids else without_ids()], min_overwrite_percent=80
        )

    sync(2, 100).ok()
    for generation in [3, 4, 5]:
        assert ("at a new generation" in sync(generation, 70).failed()) == has_ids
    sync(6, 90).ok()
    assert lake.ids() == list(range(90))


def test_the_least_size_adds_up_appended_runs(lake):
    for _ in range(3):
        lake.write(rows(range(100))).ok()
    assert "min_overwrite_percent" in lake.write(rows(range(100)), [without_ids()], min_overwrite_percent=50).failed()
