"""What each kind of store is sent, the features that one may lack, and the local folder."""

import base64
import hashlib
import itertools
import json
import zlib
from urllib.parse import parse_qs, urlsplit

import pytest

from common import (
    BACKOFF_10_MS,
    FOUR_RETRIES,
    MIB,
    MULTIPART,
    SINGLE,
    TWO_RETRIES,
    as_aws,
    checkpointed,
    load,
    once,
    sent,
)
from faults import Raw, error
from harness import Lake, overwrite, rows, state, stream

BOTH_SIZES = pytest.mark.parametrize("total", [SINGLE, MULTIPART], ids=["single", "multipart"])


def recorder(requests):
    return lambda request: requests.append(request)


def crc32(body):
    return base64.b64encode(zlib.crc32(body).to_bytes(4, "big")).decode()


def test_local_folder(lake, tmp_path):
    local = {"s3_endpoint": (tmp_path / "out").as_uri(), "access_key_id": None, "secret_access_key": None}
    lake.write(rows([1]), [overwrite(2)], **local).ok()
    lake.write(rows([2]), [overwrite(3)], **local).ok()
    (file,) = (tmp_path / "out" / lake.bucket / "d").rglob("*.jsonl")
    assert json.loads(file.read_text())["id"] == 2


def test_requests_suit_strict_stores(lake, proxy):
    """The union of what R2, GCS, OCI and Backblaze demand of a request."""
    store = proxy(lambda request: error(501, "NotImplemented") if request.operation == "delete_many" else None)
    lake.write(rows([-1]), [overwrite(2)], s3_endpoint=store.url, s3_bucket_region="auto").ok()
    lake.write(
        checkpointed(60_000), [overwrite(3)], s3_endpoint=store.url, s3_bucket_region="auto", **FOUR_RETRIES
    ).ok()
    assert lake.ids() == list(range(60_000))
    for operation, _, headers, _ in store.seen:
        if operation in ("put", "part"):
            assert "content-md5" in headers and "aws-chunked" not in headers.get("content-encoding", "")
            assert not [name for name in headers if "checksum" in name or name == "x-amz-trailer"]
    sizes = sorted(size for operation, _, _, size in store.seen if operation == "part")
    assert len(sizes) > 3 and set(sizes[1:]) == {5 * MIB}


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
    lake.write(checkpointed(40_000), s3_endpoint=store.url, **FOUR_RETRIES).ok()
    assert len(lake.ids()) == 40_000


@pytest.mark.parametrize("total", [1000, 40_000])
def test_kms_tags_and_storage_class(lake, total):
    lake.write(
        checkpointed(total),
        server_side_encryption="aws:kms",
        sse_kms_key_id="lake-key",
        storage_class="REDUCED_REDUNDANCY",
        object_tags=["team=data eng"],
        **FOUR_RETRIES,
    ).ok()
    (key,) = lake.keys()
    assert (lake.head(key)["ServerSideEncryption"], lake.head(key)["StorageClass"]) == ("aws:kms", "REDUCED_REDUNDANCY")
    assert lake.s3.get_object_tagging(Bucket=lake.bucket, Key=key)["TagSet"] == [{"Key": "team", "Value": "data eng"}]


@BOTH_SIZES
def test_aws_gets_crc32_on_plain_bodies(lake, proxy, total):
    requests = []
    lake.write(load(total), **as_aws(proxy(recorder(requests))), **TWO_RETRIES).ok()
    bodies = [request for request in requests if request.operation in ("put", "part")]
    assert len(bodies) == (1 if total == SINGLE else 2) and lake.ids() == list(range(total))
    for request in bodies:
        assert request.headers["x-amz-checksum-crc32"] == crc32(request.body)
        assert not {"content-md5", "content-encoding", "transfer-encoding", "x-amz-trailer"} & set(request.headers)
    if total == MULTIPART:
        create, complete = (request for request in requests if request.operation in ("create", "complete"))
        assert create.headers["x-amz-checksum-algorithm"] == "CRC32"
        assert all(f"<ChecksumCRC32>{crc32(part.body)}<".encode() in complete.body for part in bodies)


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
    store = proxy(once("delete_many", (200, reply)))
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
        **TWO_RETRIES,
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
    running = lake.start(s3_endpoint=store.url, flush_size=total, **TWO_RETRIES)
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
    store = proxy(once("put", (400, b"Bad Request")))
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
    store = proxy(once("delete_many", (400, b"<html>Bad Request</html>")))
    lake.write(rows([2]), [overwrite(3)], s3_endpoint=store.url, **TWO_RETRIES).ok()
    assert (len(sent(store, "delete_many")), sent(store, "delete"), lake.ids()) == (2, [], [2])


def test_requester_pays_is_signed_into_every_request(lake, proxy):
    store = proxy()
    assert lake.check(s3_endpoint=store.url, requester_pays=True)["status"] == "SUCCEEDED"
    for _, _, headers, _ in store.seen:
        assert headers["x-amz-request-payer"] == "requester" and "x-amz-request-payer" in headers["authorization"]
    assert len({operation for operation, *_ in store.seen}) >= 8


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


def test_a_folder_with_two_spellings_keeps_its_streams_apart(lake, tmp_path):
    """The link stands for a disk that ignores case."""
    options = {"s3_endpoint": tmp_path.as_uri(), "s3_path_format": "${STREAM_NAME}/"}
    (folder := tmp_path / lake.bucket / "d/users").mkdir(parents=True)
    folder.with_name("Users").symlink_to(folder)
    lake.write(rows([1], "Users"), [stream("Users")], **options).ok()
    lake.write(rows([2]), [overwrite(2)], **options).ok()
    assert sorted(path.name for path in folder.iterdir()) == ["0.jsonl", "1.jsonl"]


def test_two_stray_400s_do_not_end_conditional_writes(lake, proxy):
    strays = [(400, b"<html>Bad Request</html>")] * 2
    front = proxy(lambda request: strays.pop() if request.operation == "put" and strays else None)
    running = lake.start(s3_endpoint=front.url, flush_size=1, **BACKOFF_10_MS).send([*rows([0]), state(0)])
    running.acks.get(timeout=20)
    running.send(rows([1])).finish().ok()
    assert "if-none-match" in [headers for operation, _, headers, _ in front.seen if operation == "put"][-1]


def test_a_store_that_wants_a_length(lake, proxy):
    front = proxy(
        lambda r: (
            error(411, "MissingContentLength")
            if r.operation == "create" and "content-length" not in r.headers
            else None
        )
    )
    assert lake.check(s3_endpoint=front.url)["status"] == "SUCCEEDED"


def test_a_connection_on_which_an_upload_was_refused_is_not_used_again(lake, proxy):
    """MinIO hangs up on such a connection without a word."""
    requests = []

    def refuse_the_first_put(request):
        requests.append((request.operation, request.client_port))
        is_first = [operation for operation, _ in requests].count("put") == 1
        return error(412, "PreconditionFailed") if request.operation == "put" and is_first else None

    lake.write(rows([1]), s3_endpoint=proxy(refuse_the_first_put).url).ok()
    (_, refused), *later = itertools.dropwhile(lambda request: request[0] != "put", requests)
    assert later and refused not in [port for _, port in later] and lake.ids() == [1]
