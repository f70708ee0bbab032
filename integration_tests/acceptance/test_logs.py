"""What the log says of requests, retries, waits and deletes."""

import re
import threading
import time

from faults import Raw, error
from harness import Running, overwrite, rows, state
from sts import ROLE, Sts

QUICK, DEBUG = {"retry_backoff_ms": 1}, {"LOG_LEVEL": "debug"}


def test_repeated_retries_are_folded_into_a_count(lake, proxy):
    reply = b"HTTP/1.1 503 Slow Down\r\nx-amz-request-id: REQ1\r\nConnection: close\r\n\r\n"
    answers = [Raw([reply, error(503, "SlowDown")[1]])] * 24
    store = proxy(lambda request: answers.pop() if request.operation == "put" and answers else None)
    first, total = lake.write(rows(range(6)), s3_endpoint=store.url, flush_size=1, **QUICK).ok().warnings.split(" | ")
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
