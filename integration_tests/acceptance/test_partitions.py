"""Folders by field and by time."""

import datetime as dt
import os
from datetime import UTC, datetime

import duckdb
import pyarrow.dataset as ds
import pytest

from common import BY_AT, BY_REGION, FIELDS, INT, ORDERS, TEXT, check_warnings
from harness import FORMATS, PARQUET, Running, overwrite, record, stream
from typed import stored

DEFAULT = "__HIVE_DEFAULT_PARTITION__"
ESCAPED = "%5F_HIVE_DEFAULT_PARTITION__"
BY_HOUR = "${STREAM_NAME}/${TIME:'year'=YYYY/'month'=MM/'day'=dd/'hour'=HH}/"
AT = [stream(fields={"id": INT, "at": {"type": "string", "format": "date-time"}})]
BY_DAY = {"s3_path_format": "dt=${TIME:yyyy-MM-dd}/", **BY_AT}
WITH_AND_WITHOUT_TIME = [record({"id": 1, "at": "2024-03-05T10:00:00Z"}), record({"id": 2, "at": None})]


def folders(lake):
    return sorted({key.rsplit("/", 1)[0].removeprefix("d/users/") for key in lake.keys()})


@pytest.mark.parametrize(
    "value, folder",
    [("1.50", "1.50"), ("true", "true"), ('".."', "%2E%2E"), ('"é a/b"', "é a%2Fb"), ("[1]", ESCAPED)],
)
def test_a_value_as_a_folder(lake, value, folder):
    result = lake.write([record('{"v":' + value + "}")], s3_path_format="${FIELD:v}/").ok()
    assert lake.keys() == [f"d/{folder}/0.jsonl"] and (DEFAULT in result.warnings) == (folder == ESCAPED)


@pytest.mark.parametrize(
    "at, options, folder",
    [
        ("2024-03-05 23:30:00", {"timezone": "Asia/Jakarta"}, "2024-03-06/06"),
        ("2024-03-05", {"timezone": "America/Los_Angeles"}, "2024-03-05/00"),
        ("1709634030123", {"timezone": "+07:00"}, "2024-03-05/17"),
        ("1969-12-31T23:30:00Z", {"partition_duration_ms": 3_600_000}, "1969-12-31/23"),
        ("2024-03-05T10:20:30Z", {"partition_duration_ms": 7 * 86_400_000}, "2024-02-29/00"),
        ("2024-07-05T00:00:00Z", {"timezone": "GMT+7"}, "2024-07-05/07"),
        ("2024-07-05T00:00:00Z", {"timezone": "UTC-05:00"}, "2024-07-04/19"),
        ("2024-07-05T00:00:00Z", {"timezone": "Etc/GMT+7"}, "2024-07-04/17"),
        ("03/05/2024", {}, f"{ESCAPED}/{ESCAPED}"),
    ],
)
def test_a_time_as_a_folder(lake, at, options, folder):
    time = {"timestamp_extractor": "RecordField", "timestamp_field": "a.t", **options}
    lake.write([record({"a": {"t": at}})], s3_path_format="${TIME:yyyy-MM-dd/HH}/", **time).ok()
    assert lake.keys() == [f"d/{folder}/0.jsonl"]


@pytest.mark.parametrize("layout", FORMATS.values(), ids=FORMATS)
def test_a_dropped_value_that_was_cut_is_flagged(lake, layout):
    options = {"s3_path_format": "t=${FIELD:text}/", "drop_partition_fields": True, "format": layout}
    result = lake.write([record({"id": 1, "text": ":" * 67})], **options).ok()
    ((key,), (row,)) = lake.keys(), lake.read()
    assert len(key.split("/")[1]) <= len("t=") + 200 and "does not declare" not in result.warnings
    assert "text" not in row and "TRUNCATED" in str(row["_airbyte_meta"])


@pytest.mark.parametrize("value, folder", [(" ..", " %2E%2E"), (". ", "%2E "), ("a\uffff", "a%EF%BF%BF")])
def test_a_value_that_stores_stumble_on_is_written_and_replaced(lake, value, folder):
    for generation in (2, 3):
        lake.write([record({"v": value})], [overwrite(generation)], s3_path_format="${FIELD:v}/").ok()
    assert lake.keys() == [f"d/{folder}/1.jsonl"]


def test_duckdb_reads_back_every_partition_value(lake, tmp_path):
    values = ["eu", "a/b", "a b", "50%", "x=y", "..", "Zürich", "a\nb", "#?"]
    lake.write(
        [record({"id": i, "region": v}) for i, v in enumerate(values)],
        ORDERS,
        format=PARQUET,
        s3_path_format=BY_REGION,
        drop_partition_fields=True,
    ).ok()
    assert "region" not in stored(lake)[0]
    for key in lake.keys():
        (file := tmp_path / key).parent.mkdir(parents=True)
        file.write_bytes(lake.body(key))
    query = f"select region from read_parquet('{tmp_path}/d/users/*/*.parquet', hive_partitioning=true) order by id"
    assert [region for (region,) in duckdb.sql(query).fetchall()] == values


def test_missing_nested_and_overlong_values(lake):
    data = [{"a": {"b": 7}}, {"a": {"b": True}}, {"a": None}, {"a": {"b": ""}}, {}, {"a": {"b": "x" * 5000}}]
    lake.write(
        [record({"id": i, **d}) for i, d in enumerate(data)], s3_path_format="${STREAM_NAME}/b=${FIELD:a.b}/"
    ).ok()
    assert folders(lake)[:3] == ["b=7", f"b={DEFAULT}", "b=true"] and lake.ids() == list(range(6))


@pytest.mark.parametrize(
    "at, options, folder",
    [
        ("2026-06-08T13:30:00Z", {"timezone": "Asia/Jakarta", "locale": "id-ID"}, "year=2026/month=06/day=08/hour=20"),
        ("2024-12-31 23:59:59", {}, "year=2024/month=12/day=31/hour=23"),
        (1709634030123, {"partition_duration_ms": 6 * 3_600_000}, "year=2024/month=03/day=05/hour=06"),
        ("2024-03-10T10:30:00Z", {"timezone": "America/Los_Angeles"}, "year=2024/month=03/day=10/hour=03"),
        (
            "2024-03-05T00:10:00Z",
            {"timezone": "Asia/Kolkata", "partition_duration_ms": 3_600_000},
            "year=2024/month=03/day=05/hour=05",
        ),
        ("never", {}, "/".join(f"{unit}={DEFAULT}" for unit in ["year", "month", "day", "hour"])),
    ],
)
def test_event_time(lake, at, options, folder):
    lake.write([record({"id": 1, "at": at})], ORDERS, s3_path_format=BY_HOUR, **BY_AT, **options).ok()
    assert folders(lake) == [folder]


@pytest.mark.parametrize("extractor, year", [("Record", 2024), ("Cursor", 2001), ("Wallclock", None)])
def test_extractors(lake, extractor, year):
    lake.write(
        [record({"id": 1, "at": "2001-02-03T04:05:06Z"})],
        [stream(fields=FIELDS, cursor_field=["at"])],
        s3_path_format="${STREAM_NAME}/${TIME:yyyy}/",
        timestamp_extractor=extractor,
    ).ok()
    assert folders(lake) == [str(year or datetime.now(UTC).year)]


@pytest.mark.parametrize("layout", FORMATS.values(), ids=FORMATS)
def test_2000_interleaved_partitions_make_2000_files(lake, layout):
    lines = (record({"id": i, "region": f"r{i % 2000}", "text": os.urandom(750).hex()}) for i in range(200_000))
    result = lake.write(lines, ORDERS, format=layout, s3_path_format=BY_REGION, memory_limit_mb=128).ok()
    assert result.peak_mib <= 160 and len(lake.keys()) == 2000
    assert lake.ids("d/users/region=r7/") == list(range(7, 200_000, 2000))


def test_an_empty_partition_value_that_is_dropped_is_flagged(lake):
    lake.write(
        [record({"id": 1, "text": ""})],
        format=PARQUET,
        s3_path_format="text=${FIELD:text}/",
        drop_partition_fields=True,
    ).ok()
    assert [change["field"] for change in stored(lake)[0]["_airbyte_meta"]["changes"]] == ["text"]


def test_no_time_reads_as_a_null_date(lake):
    lake.write(WITH_AND_WITHOUT_TIME, AT, format=PARQUET, **BY_DAY).ok()
    query = f"SELECT id, dt FROM read_parquet('{lake.download()}/**/*.parquet', hive_partitioning = true) ORDER BY id"
    assert duckdb.sql(query).fetchall() == [(1, dt.date(2024, 3, 5)), (2, None)]


def test_readers_skip_no_row(lake):
    lake.write(WITH_AND_WITHOUT_TIME, AT, format=PARQUET, s3_path_format="${TIME:yyyy/MM/dd}/", **BY_AT).ok()
    assert ds.dataset(lake.download()).count_rows() == 2


def test_epoch_seconds(lake):
    lines, streams = [record({"id": 1, "at": 1709634030})], [stream(fields={"id": INT, "at": INT})]
    lake.write(lines, streams, timestamp_unit="s", **BY_DAY).ok()
    assert lake.keys() == ["d/dt=2024-03-05/0.jsonl"]
    assert "timestamp_unit" in lake.write(lines, streams, **BY_DAY).ok().warnings


@pytest.mark.parametrize(
    "at, unit, is_warned", [(INT, "s", True), (INT, "ms", False), ({"type": "string", "format": "date"}, "s", False)]
)
def test_a_unit_for_a_cursor_that_is_not_read_gets_a_warning(lake, tmp_path, at, unit, is_warned):
    options = {"s3_path_format": "${TIME:yyyy}/", "timestamp_extractor": "Cursor", "timestamp_unit": unit}
    warnings = check_warnings(lake, tmp_path, [stream(fields={"at": at}, cursor_field=["at"])], **options)
    assert ("come from emitted_at" in warnings) == is_warned


@pytest.mark.parametrize("pattern", ["%Y-%m-%d", "YYYY-MM-DD"])
def test_a_slip_in_a_date_pattern(lake, pattern):
    result = Running(["check", "--config", lake.config(s3_path_format=f"dt=${{TIME:{pattern}}}/")]).finish()
    assert "-MM-dd" in result.warnings


def test_check_finds_an_undeclared_field(lake):
    assert "contry" in Running(["check", *lake.files(s3_path_format="c=${FIELD:contry}/")]).finish().warnings


@pytest.mark.parametrize("at", [20240305, 1709634030123456])
def test_a_number_in_an_unlikely_year(lake, at):
    warnings = lake.write([record({"at": at})], s3_path_format="${TIME:yyyy}/", **BY_AT).ok().warnings
    assert "at (1). Set timestamp_unit" in warnings


def test_a_slip_shows_its_key(lake, tmp_path):
    warnings = check_warnings(lake, tmp_path, s3_path_format="dt=${TIME:YYYY-MM-DD}/")
    assert "d/dt=2026-03-64/" in warnings and "meant YYYY-MM-dd." in warnings


def test_check_finds_an_undeclared_timestamp_field(lake, tmp_path):
    options = {"s3_path_format": "${TIME:yyyy}/", **BY_AT, "timestamp_field": "craeted_at"}
    warnings = check_warnings(lake, tmp_path, [stream(fields={"created_at": TEXT})], **options)
    assert "craeted_at" in warnings and "Did you mean created_at?" in warnings
