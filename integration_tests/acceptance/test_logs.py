"""What the log says of requests, retries, waits, deletes, bad values and second failures."""

import json
import os
import re
import threading
import time

from common import BACKOFF_10_MS, INT, MULTIPART, TWO_RETRIES, load
from faults import Raw, error
from harness import AVRO, PARQUET, Running, overwrite, record, rows, state, status, stream
from sts import ROLE, Sts

BACKOFF_1_MS = {"retry_backoff_ms": 1}
DEBUG = {"LOG_LEVEL": "debug"}


class TestASecondFailureIsLogged:
    def test_a_refused_delete_beside_an_incomplete_stream(self, lake, proxy):
        lake.write(rows([1]), [overwrite(2)]).ok()
        store = proxy(lambda request: error(403, "AccessDenied") if "delete" in request.operation else None)
        lines = [status(), status("INCOMPLETE", "other")]
        result = lake.write(lines, [overwrite(3), stream("other")], complete=False, s3_endpoint=store.url)
        assert "INCOMPLETE" in result.failed() and "old data remains" in result.warnings

    def test_a_bad_line_beside_a_failed_upload(self, lake, proxy):
        store = proxy(lambda request: error(500, "InternalError"))
        result = lake.write([*load(1), '{"type":"RECORD",'], s3_endpoint=store.url, **TWO_RETRIES)
        assert "InternalError" in result.failed() and "line 3" in result.warnings

    def test_a_refused_abort(self, lake, proxy):
        answers = {"abort": error(403, "AccessDenied"), "complete": error(500, "InternalError")}
        store = proxy(lambda request: answers.get(request.operation))
        result = lake.write(load(MULTIPART), s3_endpoint=store.url, **TWO_RETRIES)
        assert "InternalError" in result.failed() and "s3:AbortMultipartUpload" in result.warnings


def test_repeated_retries_are_folded_into_a_count(lake, proxy):
    reply = b"HTTP/1.1 503 Slow Down\r\nx-amz-request-id: REQ1\r\nConnection: close\r\n\r\n"
    answers = [Raw([reply, error(503, "SlowDown")[1]])] * 24
    store = proxy(lambda request: answers.pop() if request.operation == "put" and answers else None)
    first, total = (
        lake.write(rows(range(6)), s3_endpoint=store.url, flush_size=1, **BACKOFF_1_MS).ok().warnings.split(" | ")
    )
    assert all(word in first for word in ["PutObject", f"s3://{lake.bucket}/d/", "503 SlowDown", "REQ1"])
    assert "PutObject: 503 SlowDown (24 times)" in total


def test_debug_names_each_request_and_each_deleted_object(lake, proxy):
    lake.write(rows(range(25)), [overwrite(2)], flush_size=1).ok()
    old = lake.keys()
    logs = lake.write(rows(range(25)), [overwrite(3)], flush_size=1).ok().logs
    assert sum(key in logs for key in old) == 20
    old, store = lake.keys(), proxy()
    logs = lake.write(rows([1]), [overwrite(4)], s3_endpoint=store.url, env=DEBUG).ok().logs
    assert all(f"deleted s3://{lake.bucket}/{key}" in logs for key in old)
    assert len(re.findall(r"\w+ s3://\S+: \d{3} in \d+ ms", logs)) == len(store.seen)


def test_a_roles_token_stays_out_of_the_log_though_the_store_quotes_it(lake, proxy):
    def quote(request):
        return (
            403,
            f"<Error><Code>X</Code><Message>{request.headers['x-amz-security-token']}</Message></Error>".encode(),
        )

    sts, store = Sts(lake.minio), proxy(quote)
    result = lake.write(rows([1]), s3_endpoint=store.url, role_arn=ROLE, env={**sts.environment, "LOG_LEVEL": "TRACE"})
    sts.stop()
    assert "403 X ***" in result.failed() and store.seen[0][2]["x-amz-security-token"] not in str(result.messages)


def test_progress_tells_a_hung_store_from_a_slow_source(lake, proxy):
    released = threading.Event()
    store = proxy(lambda request: released.wait() and None)
    syncs = {
        "Waiting for the store.": lake.start(s3_endpoint=store.url, flush_size=1).send(rows([1])),
        "Waiting for input.": lake.start(flush_size=1).send(rows([1])),
    }
    try:
        for running in syncs.values():
            while not any(b"MB/s" in line for line in running.lines):
                assert running.process.poll() is None
                time.sleep(0.1)
    finally:
        released.set()
    for words, running in syncs.items():
        assert f"MB/s. {words}" in running.finish().ok().logs


def test_a_failed_syncs_summary_covers_what_reached_the_bucket(lake, proxy):
    all_arrived = threading.Barrier(10)

    def refuse_one_while_the_rest_are_under_way(request):
        if request.operation == "put":
            if all_arrived.wait() == 0:
                return error(403, "AccessDenied")
            time.sleep(0.5)

    result = lake.write(rows(range(10)), s3_endpoint=proxy(refuse_one_while_the_rest_are_under_way).url, flush_size=1)
    assert result.failed() and "up to 10 rows in 10 files may be stored" in result.warnings


def test_the_summary_has_rows_files_bytes_time_and_folder(lake):
    logs = lake.write([*rows([1, 2]), state(1)], s3_path_format="${STREAM_NAME}/id=${FIELD:id}/").ok().logs
    size = sum(lake.sizes().values())
    assert re.search(rf"stored 2 rows in 2 files of {size} bytes in [\d.]+ s, under s3://{lake.bucket}/d/users/$", logs)


def test_check_logs_a_sample_key(lake):
    logs = Running(["check", *lake.files(s3_path_format="${STREAM_NAME}/id=${FIELD:id}/")]).finish().ok().logs
    assert f"s3://{lake.bucket}/d/users/id=example/0.jsonl" in logs


def test_a_warning_names_the_nulled_column(lake):
    streams = [stream(fields={"customer_id": INT})]
    assert "customer_id" in lake.write([record({"customer_id": "C-7"})], streams, format=PARQUET).ok().warnings


def test_a_dropped_column_is_named_after_a_noisy_stream(lake):
    noisy = (record({f"k{i}_{j}": 1 for j in range(10)}, "a") for i in range(25_000 * os.cpu_count()))
    lines = [*noisy, record({"id": 1, "lost_column": 1}, "b")]
    assert "lost_column" in lake.write(lines, [stream("a"), stream("b")], format=PARQUET).ok().warnings


def test_a_retry_is_logged(lake, proxy):
    answers = [error(503, "SlowDown")]
    front = proxy(lambda request: answers.pop() if request.operation == "put" and answers else None)
    warnings = lake.write(rows([1]), s3_endpoint=front.url, **BACKOFF_10_MS).ok().warnings
    assert "503" in warnings and lake.keys()[0] in warnings


def test_a_failure_has_the_request_id(lake, proxy):
    body = b"<Error><Code>AccessDenied</Code><Message>no</Message><RequestId>REQ4711</RequestId></Error>"
    front = proxy(lambda request: (403, body) if request.operation == "put" else None)
    assert "REQ4711" in lake.write(rows([1]), s3_endpoint=front.url).failed()


def test_the_summary_says_where_and_what_was_deleted(lake):
    lake.write(rows([1]), [overwrite(2)]).ok()
    (old,) = lake.keys()
    logs = lake.write(rows([2]), [overwrite(3)]).ok().logs
    assert f"s3://{lake.bucket}/d/public/users/" in logs and old in logs


def test_levels(lake):
    def levels(name):
        return {entry["level"] for entry in lake.write(rows([1]), env={"LOG_LEVEL": name}).ok().of("log")}

    assert "DEBUG" in levels("DEBUG") and "INFO" not in levels("WARN")


def test_a_warning_comes_during_the_sync_and_the_true_count_at_its_end(lake):
    running = lake.start(format=PARQUET).send([record({"id": "x"})])
    while not any(b"id (1)" in line for line in running.lines):
        assert running.process.poll() is None
        time.sleep(0.05)
    assert "id (3)" in running.send([record({"id": "y"})] * 2).finish().ok().warnings


def test_an_object_with_ids_as_keys_does_not_hide_its_streams_other_columns(lake):
    streams = [stream(fields={"by_id": {"type": "object", "properties": {"total": INT}}})]
    lines = [*(record({"by_id": {f"k{i}": 1}}) for i in range(2000)), record({"lost_column": 1})]
    assert "lost_column" in lake.write(lines, streams, format=PARQUET).ok().warnings


def test_the_remedy_fits_the_cause(lake):
    at = {"name": "at", "type": {"type": "long", "logicalType": "timestamp-millis"}}
    overrides = [{"stream": "*", "avro_schema": json.dumps({"type": "record", "name": "r", "fields": [at]})}]
    warnings = lake.write([record({"at": 1709634030, "b": 1})], format=AVRO, stream_overrides=overrides).ok().warnings
    assert "b (1). Add the fields to avro_schema" in warnings and "before 1973 or after 9999: at (1)" in warnings
    warnings = lake.write([record('{"id":NaN}')]).ok().warnings
    assert "id (1)" in warnings and "rescue_column" not in warnings
