"""Faults, unusual stores, encryption and memory: what is acknowledged is in the bucket."""

import itertools
import random
import signal
import time

import pytest

from faults import HANG_UP, LOSE_REPLY, error
from harness import FORMATS, KEY, SECRET, Lake, overwrite, record, rows, state, status, stream

QUICK = {"part_size_mb": 5, "max_retries": 4, "retry_backoff_ms": 10}
EVERY_FORMAT = pytest.mark.parametrize("layout", FORMATS.values(), ids=FORMATS)
MIB = 2**20


def checkpointed(total, every=1000, noise=200):
    """Each state's cursor is the number of records before it."""
    for start in range(0, total, every):
        yield from rows(range(start, start + every), noise=noise)
        yield state(start + every)


def acknowledged(result):
    return max((s["stream"]["stream_state"]["cursor"] for s in result.states), default=0)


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
    result = lake.write(checkpointed(total), s3_endpoint=store.url, **QUICK).ok()
    assert store.injected and acknowledged(result) == total and lake.ids() == list(range(total))


@pytest.mark.parametrize("operation, total", [("put", 1000), ("part", 40_000)])
def test_a_damaged_upload_is_sent_again(lake, proxy, operation, total):
    damaged = []

    def damage(request):
        if request.operation == operation and not damaged:
            damaged.append(request)
            request.body = request.body[:500] + b"#" + request.body[501:]

    lake.write(checkpointed(total), s3_endpoint=proxy(damage).url, **QUICK).ok()
    assert damaged and b"#" not in b"".join(map(lake.body, lake.keys())) and lake.ids() == list(range(total))


def test_a_stalled_request_times_out(lake, proxy):
    count, started = itertools.count(), time.time()

    def stall(request):
        if request.operation == "put" and next(count) == 0:
            time.sleep(30)
            return HANG_UP

    lake.write(rows([1]), s3_endpoint=proxy(stall).url, request_timeout_ms=1000, **QUICK).ok()
    assert time.time() - started < 20 and lake.ids() == [1]


@pytest.mark.parametrize(
    "verdict, kind", [(error(503, "SlowDown"), "transient_error"), (error(403, "AccessDenied"), "config_error")]
)
def test_a_lasting_fault_acknowledges_nothing_and_cleans_up(lake, proxy, verdict, kind):
    lake.write(rows([-1]), [overwrite(2)]).ok()
    store = proxy(first(999, "complete", verdict))
    result = lake.write(checkpointed(40_000), [overwrite(3)], s3_endpoint=store.url, **QUICK)
    result.failed()
    assert result.errors[0]["failure_type"] == kind
    assert not result.states and lake.ids() == [-1] and not lake.open_uploads()


@EVERY_FORMAT
@pytest.mark.parametrize("how", [signal.SIGKILL, signal.SIGTERM])
def test_a_stopped_sync_has_stored_all_it_acknowledged(lake, layout, how):
    lake.write(rows([-1]), [overwrite(2)], format=layout).ok()
    running = lake.start([overwrite(3)], format=layout, max_file_size_mb=8, **QUICK).send(checkpointed(100_000))
    running.acks.get(timeout=30)
    running.process.send_signal(how)
    running.process.wait(30)
    result = running.finish()
    assert result.code != 0 and set(range(-1, acknowledged(result))) <= set(lake.ids())
    assert how == signal.SIGKILL or not lake.open_uploads()


def test_sigterm_aborts_an_open_upload(lake, proxy):
    count = itertools.count()

    def stop(request):
        if request.operation == "part":
            if next(count) == 0:
                running.process.terminate()
            time.sleep(1)

    running = lake.start(s3_endpoint=proxy(stop).url, max_file_size_mb=8, **QUICK)
    running.send(checkpointed(40_000)).process.wait(30)
    assert running.finish().code != 0 and next(count) and not lake.open_uploads()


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
        **{**QUICK, "max_retries": 12},
    ).ok()
    assert store.injected and lake.ids() == list(range(100_000))


def test_requests_suit_strict_stores(lake, proxy):
    """The union of what R2, GCS, OCI and Backblaze demand of a request."""
    store = proxy(lambda request: error(501, "NotImplemented") if request.operation == "delete_many" else None)
    lake.write(rows([-1]), [overwrite(2)], s3_endpoint=store.url, s3_bucket_region="auto").ok()
    lake.write(checkpointed(60_000), [overwrite(3)], s3_endpoint=store.url, s3_bucket_region="auto", **QUICK).ok()
    assert lake.ids() == list(range(60_000))
    for operation, _, headers, _ in store.seen:
        if operation in ("put", "part"):
            assert "content-md5" in headers and "aws-chunked" not in headers.get("content-encoding", "")
            assert not [name for name in headers if "checksum" in name or name == "x-amz-trailer"]
    sizes = sorted(size for operation, _, _, size in store.seen if operation == "part")
    assert len(sizes) > 3 and set(sizes[1:]) == {5 * MIB}


def test_a_refused_delete_fails_the_sync(lake, proxy):
    lake.write(rows([1]), [overwrite(2)]).ok()
    (old,) = lake.keys()
    partly = 200, f"<DeleteResult><Error><Key>{old}</Key><Code>AccessDenied</Code></Error></DeleteResult>".encode()
    store = proxy(lambda request: {"delete_many": partly, "delete": error(403, "AccessDenied")}.get(request.operation))
    assert "DeleteObject" in lake.write(rows([2]), [overwrite(3)], s3_endpoint=store.url, **QUICK).failed()


def test_overwrite_pages_through_a_long_listing(lake):
    for i in range(2100):
        lake.put(f"d/public/users/2024_01_01_1700000000000_{i}.jsonl", generation=2)
    lake.write(rows([1]), [overwrite(3)]).ok()
    assert lake.ids() == [1]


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

    result = lake.write(checkpointed(total), s3_endpoint=proxy(take).url, s3_path_format="${STREAM_NAME}/", **QUICK)
    if operation == "complete" and result.code:
        assert result.failed() and not result.states and lake.ids() == [-1]
    else:
        assert result.ok() and lake.ids() == list(range(-1, total))
    assert not lake.open_uploads()


def test_object_lock_bucket(minio, proxy, tmp_path):
    """AWS refuses a body with no checksum in such a bucket. MinIO does not, so the proxy does."""
    store = proxy(
        lambda request: (
            error(400, "InvalidRequest")
            if request.operation in ("put", "part") and "content-md5" not in request.headers
            else None
        )
    )
    lake = Lake(minio, tmp_path, ObjectLockEnabledForBucket=True)
    rule = {"ObjectLockEnabled": "Enabled", "Rule": {"DefaultRetention": {"Mode": "GOVERNANCE", "Days": 1}}}
    lake.s3.put_object_lock_configuration(Bucket=lake.bucket, ObjectLockConfiguration=rule)
    assert lake.check(s3_endpoint=store.url)["status"] == "SUCCEEDED"
    lake.write(checkpointed(40_000), s3_endpoint=store.url, **QUICK).ok()
    assert len(lake.ids()) == 40_000


@pytest.mark.parametrize("total", [1000, 40_000])
def test_kms_tags_and_storage_class(lake, total):
    lake.write(
        checkpointed(total),
        server_side_encryption="aws:kms",
        sse_kms_key_id="lake-key",
        storage_class="REDUCED_REDUNDANCY",
        object_tags=["team=data eng"],
        **QUICK,
    ).ok()
    (key,) = lake.keys()
    assert (lake.head(key)["ServerSideEncryption"], lake.head(key)["StorageClass"]) == ("aws:kms", "REDUCED_REDUNDANCY")
    assert lake.s3.get_object_tagging(Bucket=lake.bucket, Key=key)["TagSet"] == [{"Key": "team", "Value": "data eng"}]


def test_keys_from_the_environment(lake):
    env = {"AWS_ACCESS_KEY_ID": KEY, "AWS_SECRET_ACCESS_KEY": SECRET}
    assert lake.check(env, access_key_id="", secret_access_key="", role_arn="")["status"] == "SUCCEEDED"


@EVERY_FORMAT
def test_files_fill_but_never_pass_their_size(lake, layout):
    lake.write(checkpointed(200_000), format=layout, max_file_size_mb=16).ok()
    sizes = sorted(lake.sizes().values())
    assert len(sizes) > 2 and sizes[-1] <= 16 * MIB and sizes[1] >= 12 * MIB


@EVERY_FORMAT
def test_500_interleaved_streams_in_fixed_memory(lake, layout):
    names = [f"s{i}" for i in range(500)]
    lines = (line for i in range(400) for name in names for line in rows([i], name, noise=1000))
    result = lake.write(lines, [stream(name) for name in names], format=layout, memory_limit_mb=128).ok()
    assert result.peak_mib <= 160 and len(lake.keys()) == 500 and lake.ids("d/public/s499/") == list(range(400))


def test_a_slow_store_slows_the_reader(lake, proxy):
    store = proxy(lambda request: time.sleep(1) if request.operation == "part" else None)
    result = lake.write(rows(range(100_000), noise=2000), s3_endpoint=store.url, memory_limit_mb=128).ok()
    assert result.peak_mib <= 160 and sum(lake.sizes().values()) > 400_000_000


def test_an_endless_line_is_refused(lake):
    result = lake.write([record("{}")[:-4].encode() + b'{"text":"', *[b"x" * MIB] * 2000], complete=False)
    assert "line 1" in result.failed() and result.peak_mib <= 640
