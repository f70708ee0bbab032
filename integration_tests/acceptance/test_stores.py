"""What each kind of store is sent, replies that prove nothing, and a host that lets the sync down."""

import base64
import contextlib
import hashlib
import itertools
import json
import os
import select
import shlex
import subprocess
import threading
import time
import zlib
from urllib.parse import parse_qs, urlsplit

import pytest

from faults import HANG_UP, LOSE_REPLY, Raw, error
from harness import PARQUET, Running, clean_environment, free_port, overwrite, record, rows, state, status, stream

QUICK = {"part_size_mb": 5, "max_retries": 2, "retry_backoff_ms": 1}
SINGLE, MULTIPART = 1, 300
BOTH_SIZES = pytest.mark.parametrize("total", [SINGLE, MULTIPART], ids=["single", "multipart"])
COMMITS = ("put", "complete")
OK = b"HTTP/1.1 200 OK\r\nConnection: close\r\n\r\n"
PAGE = 200, b"<html><body>Sign in</body></html>"


def load(total):
    """300 of these rows make two parts."""
    return [*rows(range(total), noise=10_000), state(total)]


def first(operation, verdict):
    count = itertools.count()
    return lambda request: verdict if request.operation == operation and next(count) == 0 else None


def recorder(requests):
    return lambda request: requests.append(request)


def sent(store, *operations):
    return [headers for operation, _, headers, _ in store.seen if operation in operations]


def as_aws(store):
    return {"s3_endpoint": "", "env": {"AWS_ENDPOINT_URL_S3": store.url}}


def crc32(body):
    return base64.b64encode(zlib.crc32(body).to_bytes(4, "big")).decode()


@BOTH_SIZES
def test_aws_gets_crc32_on_plain_bodies(lake, proxy, total):
    requests = []
    lake.write(load(total), **as_aws(proxy(recorder(requests))), **QUICK).ok()
    bodies = [request for request in requests if request.operation in ("put", "part")]
    assert len(bodies) == (1 if total == SINGLE else 2) and lake.ids() == list(range(total))
    for request in bodies:
        assert request.headers["x-amz-checksum-crc32"] == crc32(request.body)
        assert not {"content-md5", "content-encoding", "transfer-encoding", "x-amz-trailer"} & set(request.headers)
    if total == MULTIPART:
        create, complete = (request for request in requests if request.operation in ("create", "complete"))
        assert create.headers["x-amz-checksum-algorithm"] == "CRC32"
        assert all(f"<ChecksumCRC32>{crc32(part.body)}<".encode() in complete.body for part in bodies)


@pytest.mark.parametrize("operation, total", [("put", SINGLE), ("part", MULTIPART)])
def test_aws_gets_a_damaged_body_again(lake, proxy, operation, total):
    count = itertools.count()

    def damage(request):
        if request.operation == operation and next(count) == 0:
            request.body = request.body[:500] + b"#" + request.body[501:]

    store = proxy(damage)
    lake.write(load(total), **as_aws(store), **QUICK).ok()
    assert next(count) == (2 if total == SINGLE else 3) and b"#" not in lake.body(*lake.keys())
    assert all(headers["if-none-match"] == "*" for headers in sent(store, *COMMITS))


@pytest.mark.parametrize("is_aws", [False, True], ids=["custom", "aws"])
def test_a_bulk_delete_has_one_checksum(lake, proxy, is_aws):
    lake.write(rows([1, 2]), [overwrite(2)], flush_size=1).ok()
    requests = []
    store = proxy(recorder(requests))
    lake.write(rows([3]), [overwrite(3)], **(as_aws(store) if is_aws else {"s3_endpoint": store.url})).ok()
    (delete,) = (request for request in requests if request.operation.startswith("delete"))
    checksums = {name: value for name, value in delete.headers.items() if "checksum" in name or "md5" in name}
    on_aws = {"x-amz-checksum-crc32": crc32(delete.body), "x-amz-sdk-checksum-algorithm": "CRC32"}
    elsewhere = {"content-md5": base64.b64encode(hashlib.md5(delete.body).digest()).decode()}
    assert checksums == (on_aws if is_aws else elsewhere) and lake.ids() == [3]


@pytest.mark.parametrize("reply", [b"<DeleteResult/>", b"<DeleteResult><Err"])
def test_what_a_bulk_delete_does_not_confirm_is_deleted_singly(lake, proxy, reply):
    lake.write(rows([1]), [overwrite(2)]).ok()
    store = proxy(first("delete_many", (200, reply)))
    lake.write(rows([2]), [overwrite(3)], s3_endpoint=store.url).ok()
    assert store.injected and lake.ids() == [2]


@BOTH_SIZES
@pytest.mark.parametrize("encryption, key_id", [("AES256", None), ("aws:kms", "lake-key")])
def test_object_options(lake, proxy, total, encryption, key_id):
    store, tags = proxy(), {"team": "data eng", "path": "a/b+c=d"}
    lake.write(
        load(total),
        s3_endpoint=store.url,
        server_side_encryption=encryption,
        sse_kms_key_id=key_id,
        storage_class="REDUCED_REDUNDANCY",
        canned_acl="bucket-owner-full-control",
        object_tags=[f"{name}={value}" for name, value in tags.items()],
        **QUICK,
    ).ok()
    (key,) = lake.keys()
    head, stored_tags = lake.head(key), lake.s3.get_object_tagging(Bucket=lake.bucket, Key=key)["TagSet"]
    assert (head["ServerSideEncryption"], head["StorageClass"]) == (encryption, "REDUCED_REDUNDANCY")
    assert head.get("SSEKMSKeyId") == (key_id and f"arn:aws:kms:{key_id}")
    assert {tag["Key"]: tag["Value"] for tag in stored_tags} == tags and lake.ids() == list(range(total))
    # MinIO keeps no ACLs, so the request is all there is to see.
    assert [headers["x-amz-acl"] for headers in sent(store, "put", "create")] == ["bucket-owner-full-control"]


@BOTH_SIZES
@pytest.mark.parametrize("refusal", [error(501, "NotImplemented"), error(400, "InvalidArgument")], ids=["501", "400"])
def test_a_store_that_refuses_if_none_match_gets_a_head_first(lake, proxy, refusal, total):
    store = proxy(lambda request: refusal if "if-none-match" in request.headers else None)
    running = lake.start(s3_endpoint=store.url, flush_size=total, **QUICK)
    running.send(load(total)).acks.get(timeout=60)
    refused = store.injected
    running.send(load(total)).finish().ok()
    assert 0 < refused == store.injected and lake.ids() == sorted(2 * list(range(total)))
    assert [operation for operation, *_ in store.seen[-2:]] == ["head", "put" if total == SINGLE else "complete"]


def test_without_if_none_match_a_taken_key_is_still_not_replaced(lake, proxy):
    def refuse(request):
        if "if-none-match" in request.headers:
            lake.put("d/users/0.jsonl")
            return error(501, "NotImplemented")

    lake.write(rows([1]), s3_endpoint=proxy(refuse).url, s3_path_format="${STREAM_NAME}/").ok()
    assert lake.ids() == [-1, 1]


def test_one_stray_400_does_not_end_conditional_writes(lake, proxy):
    store = proxy(first("put", (400, b"Bad Request")))
    lake.write(rows([1]), s3_endpoint=store.url).ok()
    assert [headers.get("if-none-match") for headers in sent(store, "put")] == ["*", "*"]


def test_two_stray_refusals_do_not_end_conditional_writes(lake, proxy):
    strays = [error(400, "InvalidRequest")] * 2
    store = proxy(lambda request: strays.pop() if request.operation == "put" and strays else None)
    running = lake.start(s3_endpoint=store.url, flush_size=1)
    running.send(load(1)).acks.get(timeout=60)
    result = running.send(rows([1])).finish().ok()
    assert "if-none-match" in sent(store, "put")[-1] and "InvalidRequest" in result.warnings and lake.ids() == [0, 1]


def test_what_a_store_lacks_is_logged(lake, proxy):
    def plain(request):
        if "if-none-match" in request.headers or request.operation == "delete_many":
            return error(501, "NotImplemented")

    lake.write(rows([1]), [overwrite(2)]).ok()
    warnings = lake.write(rows([2]), [overwrite(3)], s3_endpoint=proxy(plain).url).ok().warnings
    assert "refuses If-None-Match" in warnings and "lacks bulk deletes" in warnings and lake.ids() == [2]


def test_a_bare_400_to_a_bulk_delete_is_retried(lake, proxy):
    lake.write(rows([1]), [overwrite(2)]).ok()
    store = proxy(first("delete_many", (400, b"<html>Bad Request</html>")))
    lake.write(rows([2]), [overwrite(3)], s3_endpoint=store.url, **QUICK).ok()
    assert (len(sent(store, "delete_many")), sent(store, "delete"), lake.ids()) == (2, [], [2])


def test_a_conflict_ends_an_upload(lake, proxy):
    store = proxy(first("complete", error(409, "ConditionalRequestConflict")))
    result = lake.write(load(MULTIPART), s3_endpoint=store.url, **QUICK)
    assert result.failed() and result.errors[0]["failure_type"] == "transient_error" and not result.states
    assert len(sent(store, "complete")) == 1 and not lake.open_uploads()


def test_a_403_with_no_body_is_retried_once(lake, proxy):
    lake.write(rows([1]), s3_endpoint=proxy(first("put", (403, b""))).url).ok()
    store = proxy(lambda request: (403, b"") if request.operation == "put" else None)
    assert "s3:PutObject" in lake.write(rows([2]), s3_endpoint=store.url).failed()
    assert len(sent(store, "put")) == 2 and lake.ids() == [1]


def test_an_endpoint_that_never_answers_gets_few_retries(lake):
    result = lake.write(rows([1]), s3_endpoint=f"http://127.0.0.1:{free_port()}", retry_backoff_ms=1)
    assert "Gave up after 7 attempts" in result.failed()


def test_an_address_that_the_sdk_refuses_fails_before_any_input(lake):
    running = lake.start(s3_bucket_name="arn:aws:s3:us-east-1:123456789012:accesspoint/lake")
    running.process.wait(60)
    result = running.finish()
    assert "s3_addressing_style" in result.failed() and result.errors[0]["failure_type"] == "config_error"


def test_requester_pays_is_signed_into_every_request(lake, proxy):
    store = proxy()
    assert lake.check(s3_endpoint=store.url, requester_pays=True)["status"] == "SUCCEEDED"
    for _, _, headers, _ in store.seen:
        assert headers["x-amz-request-payer"] == "requester" and "x-amz-request-payer" in headers["authorization"]
    assert len({operation for operation, *_ in store.seen}) >= 8


@pytest.mark.parametrize("verdict", [HANG_UP, (304, b"")], ids=["hangs up", "304"])
def test_other_ways_to_say_that_a_key_is_taken(lake, proxy, verdict):
    def take(request):
        if request.operation == "put" and "/0.jsonl" in request.path:
            if not lake.keys():
                lake.write(rows([-1]), s3_path_format="${STREAM_NAME}/").ok()
            return verdict

    lake.write(rows([1]), s3_endpoint=proxy(take).url, s3_path_format="${STREAM_NAME}/", **QUICK).ok()
    assert lake.ids() == [-1, 1]


@pytest.mark.parametrize(
    "verdict",
    [
        Raw([b"HTTP/1.1 301 Moved\r\nx-amz-bucket-region: eu-west-1\r\nConnection: close\r\n\r\n"]),
        (400, b"<Error><Code>AuthorizationHeaderMalformed</Code><Region>eu-west-1</Region></Error>"),
    ],
    ids=["301", "400"],
)
def test_the_right_region_is_named(lake, proxy, verdict):
    store = proxy(lambda request: verdict)
    result = lake.write(rows([1]), **as_aws(store))
    assert "set s3_bucket_region to eu-west-1" in result.failed() and result.errors[0]["failure_type"] == "config_error"
    assert "set s3_bucket_region to eu-west-1" in lake.check(**as_aws(store))["message"]


def test_a_skewed_clock_is_set_by_the_stores(lake, proxy):
    reply = b"HTTP/1.1 403 Forbidden\r\nDate: Tue, 01 Jan 2041 00:00:00 GMT\r\nConnection: close\r\n\r\n"
    skewed = Raw([reply, error(403, "RequestTimeTooSkewed")[1]])
    store = proxy(lambda request: None if request.operation == "head" else skewed)
    assert "clock" in lake.write(rows([1]), [overwrite(2)], s3_endpoint=store.url, **QUICK).failed()
    assert [headers["x-amz-date"].startswith("2041") for headers in sent(store, "list")] == [False, True, True]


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
    result = lake.write(load(total), s3_endpoint=store.url, **QUICK)
    assert result.failed() and result.errors[0]["failure_type"] == "transient_error" and store.injected >= 3
    assert not result.states and not lake.keys() and not lake.open_uploads()


@pytest.mark.parametrize("took_effect", [False, True])
def test_a_complete_that_is_cut_short_once_stores_one_copy(lake, proxy, took_effect):
    store = proxy(first("complete", Raw([OK, b"  "], forward=took_effect)))
    result = lake.write(load(MULTIPART), s3_endpoint=store.url, **QUICK).ok()
    assert len(sent(store, "complete")) == (1 if took_effect else 2)
    assert result.states and lake.ids() == list(range(MULTIPART))


def test_a_refused_repeat_of_a_complete_that_worked(lake, proxy):
    script = [("complete", LOSE_REPLY), ("head", HANG_UP), ("complete", error(403, "AccessDenied"))]
    store = proxy(lambda request: script.pop(0)[1] if script and request.operation == script[0][0] else None)
    result = lake.write(load(MULTIPART), s3_endpoint=store.url, **QUICK).ok()
    assert not script and result.states and lake.ids() == list(range(MULTIPART))


def test_spaces_keep_a_slow_complete_alive(lake, proxy):
    def drip():
        yield OK
        for _ in range(40):
            time.sleep(0.1)
            yield b" "
        yield b"<CompleteMultipartUploadResult><ETag>x</ETag></CompleteMultipartUploadResult>"

    store = proxy(first("complete", Raw(drip(), forward=True)))
    lake.write(load(MULTIPART), s3_endpoint=store.url, request_timeout_ms=3000, **QUICK).ok()
    assert store.seen[-1][0] == "complete" and lake.ids() == list(range(MULTIPART))


def test_a_directory_bucket_is_listed_by_whole_folders(lake, proxy):
    """MinIO refuses the signature of such a bucket, so the proxy gives every answer."""
    keys = "".join(f"<Contents><Key>{key}</Key></Contents>" for key in ("d/users/w_9.jsonl", "d/users/v_5.jsonl"))
    answers = {
        "list": (200, f"<ListBucketResult>{keys}</ListBucketResult>".encode()),
        "head": (404, b""),
        "put": Raw([b"HTTP/1.1 200 OK\r\nETag: x\r\nConnection: close\r\n\r\n"]),
    }
    store, bucket = proxy(lambda request: answers[request.operation]), "lake--use1-az4--x-s3"
    env = {"AWS_S3_DISABLE_EXPRESS_SESSION_AUTH": "true"}
    lake.write(
        rows([1]), s3_endpoint=store.url, s3_bucket_name=bucket, s3_path_format="${STREAM_NAME}/v_", env=env
    ).ok()
    listing, *_, put = (urlsplit(path) for _, path, _, _ in store.seen)
    assert parse_qs(listing.query)["prefix"] == ["d/users/"] and put.path == f"/{bucket}/d/users/v_6.jsonl"


@pytest.mark.parametrize("code, kind", [(403, "config_error"), (500, "transient_error")])
def test_an_old_object_whose_head_fails_is_kept(lake, proxy, code, kind):
    lake.write(rows([1, 2]), [overwrite(2)], flush_size=1).ok()
    unreadable = lake.keys()[0]
    store = proxy(lambda request: (code, b"") if request.operation == "head" and unreadable in request.path else None)
    result = lake.write(rows([3]), [overwrite(3)], s3_endpoint=store.url, **QUICK)
    assert unreadable in result.failed() and result.errors[0]["failure_type"] == kind and lake.ids() == [1, 3]


def test_a_page_in_place_of_a_head_does_not_make_an_object_old(lake, proxy):
    lake.write(load(1), [overwrite(5)]).ok()
    (earlier,) = lake.keys()
    store = proxy(lambda request: PAGE if request.operation == "head" and earlier in request.path else None)
    assert earlier in lake.write(rows([1]), [overwrite(5)], s3_endpoint=store.url, **QUICK).failed()
    assert lake.ids() == [0, 1]


def test_a_listing_that_is_cut_short_is_not_an_empty_folder(lake, proxy):
    lake.write(rows([1]), [overwrite(2)]).ok()
    store = proxy(first("list", (200, b"<ListBucketResult><Name>b</Name>")))
    lake.write(rows([2]), [overwrite(3)], s3_endpoint=store.url, **QUICK).ok()
    assert store.injected and lake.ids() == [2]


def test_connections_that_stop_reading_do_not_keep_their_parts_in_the_budget(lake, proxy):
    store = proxy(deaf_to_parts=3)
    options = {"memory_limit_mb": 128, "request_timeout_ms": 3000}
    result = lake.write([*rows(range(1000), noise=50_000), state(1)], s3_endpoint=store.url, **options).ok()
    assert result.states and lake.ids() == list(range(1000))


@pytest.mark.parametrize("path", ["/storage/v1/s3", "/storage/v1/s3/"])
def test_an_endpoint_may_have_a_path(lake, proxy, path):
    store = proxy(lambda request: Raw([b"HTTP/1.1 200 OK\r\nETag: x\r\nConnection: close\r\n\r\n"]))
    lake.write(rows([1]), s3_endpoint=store.url + path, s3_path_format="x/", file_name_pattern="{uuid}").ok()
    ((_, put, _, _),) = store.seen
    assert put.startswith(f"/storage/v1/s3/{lake.bucket}/d/x/")


def test_a_region_is_free_text(lake, proxy):
    store = proxy()
    lake.write(rows([1]), s3_endpoint=store.url, s3_bucket_region="fr.par").ok()
    assert "/fr.par/s3/" in sent(store, "put")[0]["authorization"]


class TestASecondFailureIsLogged:
    def test_a_refused_delete_beside_an_incomplete_stream(self, lake, proxy):
        lake.write(rows([1]), [overwrite(2)]).ok()
        store = proxy(lambda request: error(403, "AccessDenied") if "delete" in request.operation else None)
        lines = [status(), status("INCOMPLETE", "other")]
        result = lake.write(lines, [overwrite(3), stream("other")], complete=False, s3_endpoint=store.url)
        assert "INCOMPLETE" in result.failed() and "old data remains" in result.warnings

    def test_a_bad_line_beside_a_failed_upload(self, lake, proxy):
        store = proxy(lambda request: error(500, "InternalError"))
        result = lake.write([*load(1), '{"type":"RECORD",'], s3_endpoint=store.url, **QUICK)
        assert "InternalError" in result.failed() and "line 3" in result.warnings

    def test_a_refused_abort(self, lake, proxy):
        answers = {"abort": error(403, "AccessDenied"), "complete": error(500, "InternalError")}
        store = proxy(lambda request: answers.get(request.operation))
        result = lake.write(load(MULTIPART), s3_endpoint=store.url, **QUICK)
        assert "InternalError" in result.failed() and "s3:AbortMultipartUpload" in result.warnings


def test_a_copy_that_is_staged_during_an_upload_is_not_deleted_unsent(lake, proxy, tmp_path):
    (staged := tmp_path / "a.txt").write_text("older")

    def restage(request):
        if request.operation == "put" and request.body == b"older":
            (newer := tmp_path / "next").write_text("newer")
            newer.replace(staged)

    line = record({}, file={"file_url": str(staged), "file_relative_path": "a.txt"})
    env = {"AIRBYTE_STAGING_DIRECTORY": str(tmp_path)}
    lake.write([line, line], s3_endpoint=proxy(restage).url, env=env).ok()
    assert [lake.body(key) for key in lake.keys()] == [b"newer"] and not staged.exists()


def test_a_folder_with_two_spellings_keeps_its_streams_apart(lake, tmp_path):
    """The link stands for a disk that ignores case."""
    options = {"s3_endpoint": tmp_path.as_uri(), "s3_path_format": "${STREAM_NAME}/"}
    (folder := tmp_path / lake.bucket / "d/users").mkdir(parents=True)
    folder.with_name("Users").symlink_to(folder)
    lake.write(rows([1], "Users"), [stream("Users")], **options).ok()
    lake.write(rows([2]), [overwrite(2)], **options).ok()
    assert sorted(path.name for path in folder.iterdir()) == ["0.jsonl", "1.jsonl"]


def test_a_slow_stdout_that_does_not_block_gets_every_state(lake, tmp_path):
    (catalog := tmp_path / "catalog.json").write_text(json.dumps({"streams": [stream()]}))
    (messages := tmp_path / "messages").write_text("\n".join(map(state, range(5000))))
    reader, writer = os.pipe()
    os.set_blocking(writer, False)
    command = [os.environ["CONNECTOR"], "write", "--config", lake.config(), "--catalog", catalog]
    with messages.open() as stdin, open(reader, "rb") as stdout:
        process = subprocess.Popen(command, stdin=stdin, stdout=writer, env=clean_environment())
        while select.select([], [writer], [], 0)[1] and process.poll() is None:
            time.sleep(0.05)
        os.close(writer)
        assert stdout.read().count(b'"type":"STATE"') == 5000 and process.wait(60) == 0


def test_a_closed_stdout_aborts_uploads_and_deletes_nothing(lake, proxy, tmp_path):
    lake.write(rows([-1]), [overwrite(2)]).ok()
    uploading = threading.Event()
    store = proxy(lambda request: uploading.set() if request.operation == "part" else None)
    config = lake.config(s3_endpoint=store.url, **QUICK)
    (catalog := tmp_path / "catalog.json").write_text(json.dumps({"streams": [overwrite(3), stream("idle")]}))
    command = [os.environ["CONNECTOR"], "write", "--config", config, "--catalog", catalog]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    with subprocess.Popen(command, env=clean_environment(), text=True, **pipes) as process:
        print(*rows(range(600), noise=10_000), sep="\n", file=process.stdin, flush=True)
        assert uploading.wait(60)
        process.stdout.close()
        with contextlib.suppress(BrokenPipeError):
            print(state(1, "idle"), file=process.stdin, flush=True)
        assert process.wait(60) == 1 and not process.stderr.read()
    assert sent(store, "abort") and not lake.open_uploads() and lake.ids() == [-1]


def test_a_finished_overwrite_whose_state_cannot_be_echoed_deletes_nothing(lake, tmp_path):
    lake.write(rows([-1]), [overwrite(2)]).ok()
    (catalog := tmp_path / "catalog.json").write_text(json.dumps({"streams": [overwrite(3)]}))
    reader, writer = os.pipe()
    os.close(reader)
    command = [os.environ["CONNECTOR"], "write", "--config", lake.config(), "--catalog", catalog]
    lines = "\n".join([*load(1), status()]).encode()
    code = subprocess.run(command, input=lines, stdout=writer, env=clean_environment(), timeout=60).returncode
    os.close(writer)
    assert code == 1 and -1 in lake.ids()


@pytest.mark.parametrize("trouble", [None, "missing", "full", "limited"])
def test_without_room_to_spill_files_close_early_and_nothing_is_lost(lake, tmp_path, monkeypatch, trouble):
    env = {"TMPDIR": str(tmp_path / "missing" if trouble == "missing" else tmp_path)}
    if trouble == "limited":
        env["CONNECTOR_STORAGE_LIMIT_BYTES"] = "2000000"
    if trouble == "full":
        # Filling a real disk takes root. A limit on file size fails the same write, part of the way through.
        script = f"#!/bin/sh\ntrap '' XFSZ\nulimit -f 2001\nexec {shlex.quote(os.environ['CONNECTOR'])} \"$@\"\n"
        (wrapper := tmp_path / "connector").write_text(script)
        wrapper.chmod(0o755)
        monkeypatch.setenv("CONNECTOR", str(wrapper))
    names = [f"s{i}" for i in range(10)]
    lines = [line for i in range(3000) for line in rows([i], names[i % 10], noise=10_000)]
    streams = [stream(name) for name in names]
    result = lake.write([*lines, *(state(1, name) for name in names)], streams, memory_limit_mb=128, env=env).ok()
    assert ("temp folder" in result.warnings) == (len(lake.keys()) > 10) == (trouble is not None)
    assert {row["id"]: row["text"] for row in lake.read()} == {
        i: json.loads(line)["record"]["data"]["text"] for i, line in enumerate(lines)
    }
    assert len(result.states) == 10 and lake.ids() == list(range(3000))


def test_parquet_streams_that_each_fill_blocks_stay_within_the_limit(lake):
    names = [f"s{number}" for number in range(100)]
    lines = (line for i in range(300) for name in names for line in rows([i], name, noise=10_000))
    result = lake.write(lines, [stream(name) for name in names], format=PARQUET, memory_limit_mb=128).ok()
    assert result.peak_mib <= 160 and len(lake.keys()) == 100 and lake.ids("d/public/s99/") == list(range(300))


def test_socket_mode_is_refused_without_waiting_for_input(lake):
    env = {"DATA_CHANNEL_MEDIUM": "SOCKET"}
    running = lake.start(env=env)
    running.process.wait(60)
    result = running.finish()
    assert "stdin" in result.failed() and result.errors[0]["failure_type"] == "config_error"
    assert "stdin" in lake.check(env)["message"]
    assert Running(["spec"], env).finish().ok().of("spec")
