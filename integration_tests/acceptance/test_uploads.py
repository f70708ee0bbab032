"""Uploads under faults: retries, damaged bodies, replies that prove nothing, and keys that another writer takes."""

import itertools
import random
import time

import pytest

from common import (
    EVERY_FORMAT,
    FOUR_RETRIES,
    MULTIPART,
    PAGE,
    SINGLE,
    TWO_RETRIES,
    acknowledged,
    as_aws,
    checkpointed,
    load,
    once,
    sent,
)
from faults import HANG_UP, LOSE_REPLY, Raw, error
from harness import free_port, overwrite, rows, status

COMMITS = ("put", "complete")
OK = b"HTTP/1.1 200 OK\r\nConnection: close\r\n\r\n"


def first(times, operation, verdict):
    count = itertools.count()
    return lambda request: verdict if request.operation == operation and next(count) < times else None


@pytest.mark.parametrize(
    "operation, verdict, total",
    [
        ("put", error(503, "SlowDown"), 1000),
        ("put", LOSE_REPLY, 1000),
        ("create", error(500, "InternalError"), 40_000),
        ("part", HANG_UP, 40_000),
        ("part", error(400, "RequestTimeout"), 40_000),
        ("complete", error(200, "InternalError"), 40_000),
        ("complete", LOSE_REPLY, 40_000),
    ],
)
def test_passing_faults_are_retried_without_duplicates(lake, proxy, operation, verdict, total):
    store = proxy(first(2, operation, verdict))
    result = lake.write(checkpointed(total), s3_endpoint=store.url, **FOUR_RETRIES).ok()
    assert store.injected and acknowledged(result) == total and lake.ids() == list(range(total))


@pytest.mark.parametrize("operation, total", [("put", 1000), ("part", 40_000)])
def test_a_damaged_upload_is_sent_again(lake, proxy, operation, total):
    damaged = []

    def damage(request):
        if request.operation == operation and not damaged:
            damaged.append(request)
            request.body = request.body[:500] + b"#" + request.body[501:]

    lake.write(checkpointed(total), s3_endpoint=proxy(damage).url, **FOUR_RETRIES).ok()
    assert damaged and b"#" not in b"".join(map(lake.body, lake.keys())) and lake.ids() == list(range(total))


def test_a_stalled_request_times_out(lake, proxy):
    count, started = itertools.count(), time.time()

    def stall(request):
        if request.operation == "put" and next(count) == 0:
            time.sleep(30)
            return HANG_UP

    lake.write(rows([1]), s3_endpoint=proxy(stall).url, request_timeout_ms=1000, **FOUR_RETRIES).ok()
    assert time.time() - started < 20 and lake.ids() == [1]


@pytest.mark.parametrize(
    "verdict, kind", [(error(503, "SlowDown"), "transient_error"), (error(403, "AccessDenied"), "config_error")]
)
def test_a_lasting_fault_acknowledges_nothing_and_cleans_up(lake, proxy, verdict, kind):
    lake.write(rows([-1]), [overwrite(2)]).ok()
    store = proxy(first(999, "complete", verdict))
    result = lake.write(checkpointed(40_000), [overwrite(3)], s3_endpoint=store.url, **FOUR_RETRIES)
    result.failed()
    assert result.errors[0]["failure_type"] == kind
    assert not result.states and lake.ids() == [-1] and not lake.open_uploads()


@EVERY_FORMAT
def test_a_flaky_store(lake, proxy, layout):
    rng = random.Random(7)
    faults = [error(503, "SlowDown"), error(500, "InternalError"), HANG_UP, LOSE_REPLY]
    store = proxy(lambda request: rng.choice(faults) if rng.random() < 0.2 else None)
    lake.write(rows([-1]), [overwrite(2)], format=layout).ok()
    lake.write(
        checkpointed(100_000),
        [overwrite(3)],
        format=layout,
        s3_endpoint=store.url,
        max_file_size_mb=8,
        **{**FOUR_RETRIES, "max_retries": 12},
    ).ok()
    assert store.injected and lake.ids() == list(range(100_000))


def test_two_syncs_into_one_folder_do_not_replace_each_other(lake):
    both = [
        lake.start(s3_path_format="${STREAM_NAME}/").send(rows(range(i * 5000, i * 5000 + 5000), noise=200))
        for i in range(2)
    ]
    time.sleep(1)
    for running in both:
        running.send([status()]).finish().ok()
    assert lake.ids() == list(range(10_000))


@pytest.mark.parametrize("operation, total", [("put", 1000), ("complete", 40_000)])
def test_a_key_taken_at_the_last_moment_is_not_replaced(lake, proxy, operation, total):
    """A single PUT moves to another key. A multipart upload does too, or fails with nothing acknowledged."""
    count = itertools.count()

    def take(request):
        if request.operation == operation and next(count) == 0:
            lake.put("d/users/0.jsonl")

    result = lake.write(
        checkpointed(total), s3_endpoint=proxy(take).url, s3_path_format="${STREAM_NAME}/", **FOUR_RETRIES
    )
    if operation == "complete" and result.code:
        assert result.failed() and not result.states and lake.ids() == [-1]
    else:
        assert result.ok() and lake.ids() == list(range(-1, total))
    assert not lake.open_uploads()


@pytest.mark.parametrize("operation, total", [("put", SINGLE), ("part", MULTIPART)])
def test_aws_gets_a_damaged_body_again(lake, proxy, operation, total):
    count = itertools.count()

    def damage(request):
        if request.operation == operation and next(count) == 0:
            request.body = request.body[:500] + b"#" + request.body[501:]

    store = proxy(damage)
    lake.write(load(total), **as_aws(store), **TWO_RETRIES).ok()
    assert next(count) == (2 if total == SINGLE else 3) and b"#" not in lake.body(*lake.keys())
    assert all(headers["if-none-match"] == "*" for headers in sent(store, *COMMITS))


def test_a_conflict_ends_an_upload(lake, proxy):
    store = proxy(once("complete", error(409, "ConditionalRequestConflict")))
    result = lake.write(load(MULTIPART), s3_endpoint=store.url, **TWO_RETRIES)
    assert result.failed() and result.errors[0]["failure_type"] == "transient_error" and not result.states
    assert len(sent(store, "complete")) == 1 and not lake.open_uploads()


def test_a_403_with_no_body_is_retried_once(lake, proxy):
    lake.write(rows([1]), s3_endpoint=proxy(once("put", (403, b""))).url).ok()
    store = proxy(lambda request: (403, b"") if request.operation == "put" else None)
    assert "s3:PutObject" in lake.write(rows([2]), s3_endpoint=store.url).failed()
    assert len(sent(store, "put")) == 2 and lake.ids() == [1]


def test_an_endpoint_that_never_answers_gets_few_retries(lake):
    result = lake.write(rows([1]), s3_endpoint=f"http://127.0.0.1:{free_port()}", retry_backoff_ms=1)
    assert "Gave up after 7 attempts" in result.failed()


@pytest.mark.parametrize("verdict", [HANG_UP, (304, b"")], ids=["hangs up", "304"])
def test_other_ways_to_say_that_a_key_is_taken(lake, proxy, verdict):
    def take(request):
        if request.operation == "put" and "/0.jsonl" in request.path:
            if not lake.keys():
                lake.write(rows([-1]), s3_path_format="${STREAM_NAME}/").ok()
            return verdict

    lake.write(rows([1]), s3_endpoint=proxy(take).url, s3_path_format="${STREAM_NAME}/", **TWO_RETRIES).ok()
    assert lake.ids() == [-1, 1]


@pytest.mark.parametrize(
    "operation, total, verdict",
    [
        pytest.param("put", SINGLE, PAGE, id="put gets a web page"),
        pytest.param("put", SINGLE, (204, b""), id="put gets nothing"),
        pytest.param("part", MULTIPART, PAGE, id="part gets a web page"),
        pytest.param("complete", MULTIPART, PAGE, id="complete gets a web page"),
        pytest.param("complete", MULTIPART, Raw([OK]), id="complete gets headers only"),
        pytest.param("complete", MULTIPART, Raw([OK, b'<?xml version="1.0"?>\n  ']), id="complete ends in spaces"),
        pytest.param("complete", MULTIPART, Raw([OK, b"<CompleteMultipartUploadResult><Key>d/"]), id="no ETag"),
        pytest.param("complete", MULTIPART, Raw([b"HTTP/1.1 200 OK\r\nContent-Length: 99\r\n\r\n "]), id="cut short"),
    ],
)
def test_a_success_that_proves_nothing_is_not_acknowledged(lake, proxy, operation, total, verdict):
    store = proxy(lambda request: verdict if request.operation == operation else None)
    result = lake.write(load(total), s3_endpoint=store.url, **TWO_RETRIES)
    assert result.failed() and result.errors[0]["failure_type"] == "transient_error" and store.injected >= 3
    assert not result.states and not lake.keys() and not lake.open_uploads()


@pytest.mark.parametrize("took_effect", [False, True])
def test_a_complete_that_is_cut_short_once_stores_one_copy(lake, proxy, took_effect):
    store = proxy(once("complete", Raw([OK, b"  "], forward=took_effect)))
    result = lake.write(load(MULTIPART), s3_endpoint=store.url, **TWO_RETRIES).ok()
    assert len(sent(store, "complete")) == (1 if took_effect else 2)
    assert result.states and lake.ids() == list(range(MULTIPART))


def test_a_refused_repeat_of_a_complete_that_worked(lake, proxy):
    script = [("complete", LOSE_REPLY), ("head", HANG_UP), ("complete", error(403, "AccessDenied"))]
    store = proxy(lambda request: script.pop(0)[1] if script and request.operation == script[0][0] else None)
    result = lake.write(load(MULTIPART), s3_endpoint=store.url, **TWO_RETRIES).ok()
    assert not script and result.states and lake.ids() == list(range(MULTIPART))


def test_spaces_keep_a_slow_complete_alive(lake, proxy):
    def drip():
        yield OK
        for _ in range(40):
            time.sleep(0.1)
            yield b" "
        yield b"<CompleteMultipartUploadResult><ETag>x</ETag></CompleteMultipartUploadResult>"

    store = proxy(once("complete", Raw(drip(), forward=True)))
    lake.write(load(MULTIPART), s3_endpoint=store.url, request_timeout_ms=3000, **TWO_RETRIES).ok()
    assert store.seen[-1][0] == "complete" and lake.ids() == list(range(MULTIPART))


def test_a_minute_of_outage(lake, proxy):
    start = time.monotonic()
    front = proxy(lambda request: error(503, "ServiceUnavailable") if time.monotonic() - start < 60 else None)
    lake.write(rows([1]), s3_endpoint=front.url).ok()
    assert lake.ids() == [1]
