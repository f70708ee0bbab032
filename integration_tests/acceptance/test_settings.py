"""Settings that are refused or warned of, and which override a stream gets."""

import pytest

from common import BY_AT, BY_REGION, FOLDER, INT, LOG, ONE, ORDERS, TEXT, check_warnings, failure_type
from harness import CSV, FORMATS, Running, overwrite, record, rows, state, stream


@pytest.mark.parametrize(
    "options, named",
    [
        ({"s3_bucket_name": "s3://lake"}, "s3_bucket_name"),
        ({"s3_bucket_path": None}, "s3_bucket_path"),
        ({"secret_access_key": ""}, "secret_access_key"),
        ({"s3_path_format": "{date}/"}, "s3_path_format"),
        ({"s3_path_format": "${TIME:year=YYYY}/"}, "single quotes"),
        ({"file_name_pattern": "${STREAM_NAME}"}, "file_name_pattern"),
        ({"timezone": "Mars/Olympus"}, "timezone"),
        ({"timestamp_extractor": "RecordField"}, "timestamp_field"),
        ({"overwrite_scope": "partition", "s3_path_format": "${TIME:'dt'=yyyy-MM-dd}"}, "End the path format"),
        ({"overwrite_scope": "partition", "s3_path_format": "${TIME:yyyy}/${FIELD:a}_"}, "End the path format"),
        ({"rotate_interval_ms": -1}, "rotate_interval_ms"),
        ({"memory_limit_mb": 64}, "memory_limit_mb"),
        ({"format": {**CSV, "delimiter": "||"}}, "format.delimiter"),
        ({"stream_overrides": [{"stream": "unused", "s3_path_format": "${NOPE}"}]}, "stream_overrides[0]"),
    ],
)
def test_check_and_write_name_a_bad_setting(lake, options, named):
    answer, result = lake.check(**options), lake.write([ONE], **options)
    assert answer["status"] == "FAILED" and named in answer["message"]
    assert named in result.failed() and failure_type(result) == "config_error" and not lake.keys()


@pytest.mark.parametrize(
    "options, named",
    [
        ({"flush_sise": 5}, "flush_size"),
        ({"timezone": "Asia/Jakarta"}, "timezone has no effect"),
        ({"file_name_pattern": "{part_number}"}, "other keys"),
        ({"file_name_pattern": "{timestamp:millis}{format_extension}"}, "other keys"),
        ({"overwrite_scope": "partition", "s3_path_format": "${EPOCH}/${FIELD:a}/"}, "nothing is ever deleted"),
        ({"overwrite_scope": "partition", "file_name_pattern": "{uuid}/data"}, "nothing is ever deleted"),
        ({"s3_path_format": "${STREAM_NAME}/${SYNC_ID}"}, "runs into the part number"),
        ({"s3_bucket_path": "s3://lake/raw"}, "looks like a URL"),
        ({"s3_bucket_path": "/d"}, "other keys"),
        ({}, "http://"),
    ],
)
def test_check_warns(lake, options, named):
    result = Running(["check", "--config", lake.config(**options)]).finish().ok()
    assert named in result.warnings and result.of("connectionStatus")[0]["status"] == "SUCCEEDED"


def test_each_override_may_name_its_own_timestamp_field(lake):
    options = {
        "s3_path_format": "${TIME:yyyy}/",
        "timestamp_extractor": "RecordField",
        "stream_overrides": [{"stream": "users", "timestamp_field": "at"}],
    }
    assert lake.check(**options)["status"] == "SUCCEEDED"
    message = lake.write([], [stream(), stream("orders")], **options).failed()
    assert "orders" in message and "timestamp_field" in message
    lake.write([record({"at": "2001-01-01"})], **options).ok()
    assert lake.keys() == ["d/2001/0.jsonl"]


def test_an_override_that_no_stream_uses_is_named(lake):
    result = lake.write([ONE], stream_overrides=[{"stream": "Users"}, {"stream": "users"}]).ok()
    assert "stream_overrides[0]" in result.warnings and "stream_overrides[1]" not in result.warnings


def test_the_first_matching_override_wins_and_inherits(lake):
    overrides = [{"stream": "public.use?s", "s3_path_format": "first/"}, {"stream": "*", "flush_size": 2}]
    lines = [*rows([1, 2]), *rows([3, 4], "orders")]
    lake.write(lines, [stream(), stream("orders")], stream_overrides=overrides, flush_size=1, **FOLDER).ok()
    assert lake.keys() == ["d/first/0.jsonl", "d/first/1.jsonl", "d/orders/0.jsonl"]


def test_stream_overrides(lake):
    lake.write(
        [record({"id": 1, "region": "eu"}), record({"id": 2}, "logs")],
        [*ORDERS, stream("logs")],
        s3_path_format="${STREAM_NAME}/",
        stream_overrides=[{"stream": "public.us*", "s3_path_format": BY_REGION}],
    ).ok()
    assert lake.keys() == ["d/logs/0.jsonl", "d/users/region=eu/0.jsonl"]


def test_none_unsets(lake):
    lake.write(rows([1]), server_side_encryption="none", canned_acl="none").ok()
    assert "ServerSideEncryption" not in lake.head(lake.keys()[0])


@pytest.mark.parametrize("layout", FORMATS.values(), ids=FORMATS)
def test_a_correct_config_gets_no_warning(lake, tmp_path, layout):
    at, address = {"type": "string", "format": "date-time"}, {"type": "object", "properties": {"country": TEXT}}
    fields = {"id": INT, "first name": TEXT, "_hidden": TEXT, "at": at, "address": address, "free": {"type": "object"}}
    streams = [overwrite(2, name=name, fields=fields) for name in ["users", "Café", "_audit"]]
    path = "${NAMESPACE}/${STREAM_NAME}/c=${FIELD:address.country}/f=${FIELD:free.x}/${TIME:'dt'=yyyy-MM-dd/HH-mm}/"
    options = {"format": layout, "s3_path_format": path, "server_side_encryption": "none", **BY_AT}
    data = {"id": 1, "at": "2024-03-05T10:00:00Z", "address": {"country": "DE"}, "free": {"x": 1}}
    assert check_warnings(lake, tmp_path, streams, **options) == ""
    assert lake.write([LOG, record(data), state(1)], streams, **options).ok().warnings == ""
