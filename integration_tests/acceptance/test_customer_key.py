"""SSE-C, on a MinIO that speaks TLS."""

import base64
import hashlib
import json
import os

import pytest
from botocore.exceptions import ClientError

from consumers import events
from harness import decode, overwrite, rows

OLD, NEW = (base64.b64encode(bytes([number]) * 32).decode() for number in (1, 2))


@pytest.fixture
def lake(tls_lake):
    return tls_lake


def under(lake, key):
    return {"ca_certificate": lake.minio.ca.read_text(), "sse_customer_key": key}


def sent_as(key):
    return {"SSECustomerAlgorithm": "AES256", "SSECustomerKey": base64.b64decode(key)} if key else {}


def ids(lake, key, prefix="d/public/"):
    """The rows of the objects that `key` opens."""
    found = []
    for name in lake.keys(prefix):
        try:
            body = lake.s3.get_object(Bucket=lake.bucket, Key=name, **sent_as(key))["Body"].read()
        except ClientError:
            continue
        found += [row["id"] for row in decode(name, body)]
    return sorted(found)


@pytest.mark.parametrize(("count", "encryption"), [(1, None), (120, "AES256")])
def test_small_and_multipart_files_need_the_key(lake, count, encryption):
    options = {**under(lake, NEW), "server_side_encryption": encryption, "part_size_mb": 5}
    assert lake.check(**options)["status"] == "SUCCEEDED" and not lake.keys()
    result = lake.write(rows(range(count), noise=50_000), **options).ok()
    assert (ids(lake, NEW), ids(lake, None), ids(lake, OLD)) == (list(range(count)), [], [])
    assert NEW not in json.dumps(result.messages) and not result.warnings


@pytest.mark.parametrize("before", [None, NEW])
def test_an_overwrite_replaces_plain_objects_and_those_of_its_key(lake, before):
    lake.write(rows([1]), [overwrite(1)], **under(lake, before)).ok()
    lake.write(rows([2]), [overwrite(2)], **under(lake, NEW)).ok()
    assert len(lake.keys()) == 1 and ids(lake, NEW) == [2]


@pytest.mark.parametrize("now", [None, NEW])
def test_an_object_under_another_key_is_kept_and_named(lake, now):
    fixed = {"file_name_pattern": "{part_number}"}
    lake.write(rows([1]), **under(lake, OLD), **fixed).ok()
    (first,) = lake.keys()
    lake.write(rows([2]), **under(lake, now), **fixed).ok()
    assert (ids(lake, OLD), ids(lake, now)) == ([1], [2])
    message = lake.write(rows([3]), [overwrite(1)], **under(lake, now), **fixed).failed()
    assert first in message and "sse_customer_key" in message and ids(lake, OLD) == [1]


def test_a_consumer_goes_on_after_each_change_of_key(flow):
    for number, key in enumerate([None, OLD, NEW, None]):
        flow.topic.send(events([number]))
        flow.drain(**under(flow.lake, key)).ok()
    folder = f"d/{flow.topic.name}/"
    assert [ids(flow.lake, key, folder) for key in (None, OLD, NEW)] == [[0, 3], [1], [2]]


def leave_a_commit_unfinished(flow, key, key_id):
    """Puts the state as a crash after the intent leaves it, with the record at offset 1 in an open upload."""
    lake, name = flow.lake, f"d/{flow.topic.name}/staged.jsonl"
    flow.topic.send(events([0]))
    flow.drain(**under(lake, key)).ok()
    flow.topic.send(events([1]))
    where, metadata = {"Bucket": lake.bucket, "Key": name, **sent_as(key)}, {"ds3-file-id": os.urandom(8).hex()}
    upload = lake.s3.create_multipart_upload(**where, Metadata=metadata)["UploadId"]
    etag = lake.s3.upload_part(**where, UploadId=upload, PartNumber=1, Body=b'{"id":1}\n')["ETag"]
    file = {"key": name, "upload_id": upload, "metadata": metadata, "parts": [{"number": 1, "etag": etag}]}
    (state,) = (one for one in lake.keys("d/_ds3/") if one.endswith(".state"))
    intent = {"from": 1, "next": 2, "files": [{**file, "customer_key_id": key_id}]}
    lake.put(state, json.dumps(json.loads(lake.body(state)) | intent).encode())


def test_an_upload_from_before_the_key_is_completed(flow):
    leave_a_commit_unfinished(flow, None, None)
    flow.drain(**under(flow.lake, NEW)).ok()
    assert flow.ids() == [0, 1]


def test_an_upload_under_another_key_waits_for_that_key(flow):
    leave_a_commit_unfinished(flow, OLD, hashlib.sha256(OLD.encode()).hexdigest()[:16])
    for key in (NEW, None):
        assert "another sse_customer_key" in flow.drain(**under(flow.lake, key)).failed()
    flow.drain(**under(flow.lake, OLD)).ok()
    assert ids(flow.lake, OLD, f"d/{flow.topic.name}/") == [0, 1]
