"""Lake layout: partitions, rotation and further formats."""

import json
import os
import re
import time
from datetime import UTC, datetime
from decimal import Decimal

import duckdb
import pytest
import zstandard

from harness import CSV, FORMATS, PARQUET, PLAIN, decode, overwrite, record, rows, state, status, stream
from typed import stored

FIELDS = {
    "id": {"type": "integer"},
    "text": {"type": "string"},
    "region": {"type": "string"},
    "at": {"type": "string", "format": "date-time"},
}
ORDERS = [stream(fields=FIELDS)]
BY_REGION = "${STREAM_NAME}/region=${FIELD:region}/"
BY_HOUR = "${STREAM_NAME}/${TIME:'year'=YYYY/'month'=MM/'day'=dd/'hour'=HH}/"
BY_FIELD_TIME = {"timestamp_extractor": "RecordField", "timestamp_field": "at"}
DEFAULT = "__HIVE_DEFAULT_PARTITION__"


def folders(lake):
    return sorted({key.rsplit("/", 1)[0].removeprefix("d/users/") for key in lake.keys()})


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
    lake.write([record({"id": 1, "at": at})], ORDERS, s3_path_format=BY_HOUR, **BY_FIELD_TIME, **options).ok()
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


def test_stream_overrides(lake):
    lake.write(
        [record({"id": 1, "region": "eu"}), record({"id": 2}, "logs")],
        [*ORDERS, stream("logs")],
        s3_path_format="${STREAM_NAME}/",
        stream_overrides=[{"stream": "public.us*", "s3_path_format": BY_REGION}],
    ).ok()
    assert lake.keys() == ["d/logs/0.jsonl", "d/users/region=eu/0.jsonl"]


@pytest.mark.parametrize("scope, ids", [("stream", [3]), ("partition", [2, 3])])
def test_overwrite_scope(lake, scope, ids):
    layout = {"s3_path_format": BY_REGION, "overwrite_scope": scope}
    lake.write(
        [record({"id": 1, "region": "eu"}), record({"id": 2, "region": "us"})], [overwrite(2, fields=FIELDS)], **layout
    ).ok()
    lake.write([record({"id": 3, "region": "eu"})], [overwrite(3, fields=FIELDS)], **layout).ok()
    assert lake.ids() == ids


@pytest.mark.parametrize("layout", FORMATS.values(), ids=FORMATS)
def test_2000_interleaved_partitions_make_2000_files(lake, layout):
    lines = (record({"id": i, "region": f"r{i % 2000}", "text": os.urandom(750).hex()}) for i in range(200_000))
    result = lake.write(lines, ORDERS, format=layout, s3_path_format=BY_REGION, memory_limit_mb=128).ok()
    assert result.peak_mib <= 160 and len(lake.keys()) == 2000
    assert lake.ids("d/users/region=r7/") == list(range(7, 200_000, 2000))


@pytest.mark.parametrize("layout", FORMATS.values(), ids=FORMATS)
def test_flush_size_is_exact(lake, layout):
    lake.write(rows(range(2500)), format=layout, flush_size=1000).ok()
    assert [len(decode(key, lake.body(key))) for key in lake.keys()] == [1000, 1000, 500]


@pytest.mark.parametrize("timer", ["rotate_interval_ms", "rotate_schedule_interval_ms"])
def test_an_idle_stream_is_flushed_and_acknowledged(lake, timer):
    running = lake.start(**{timer: 1000}).send([*rows([1]), state(1)])
    running.acks.get(timeout=10)
    assert lake.ids() == [1]
    time.sleep(2.5)
    running.send([status()]).finish().ok()
    assert len(lake.keys()) == 1


@pytest.mark.parametrize("layout, contents", [("array", [[{"id": 1}, {"id": 2}]]), ("object", [{"id": 1}, {"id": 2}])])
def test_bare_json_under_dated_uuid_keys(lake, layout, contents):
    lake.write(
        [record({"id": 1}), record({"id": 2})],
        metadata_columns=False,
        timestamp_extractor="Wallclock",
        format={"format_type": "JSON", "layout": layout, "compression": PLAIN},
        s3_path_format="${TIME:'year'=yyyy/'month'=MM/'day'=dd}/",
        file_name_pattern="{uuid}",
    ).ok()
    assert all(re.fullmatch(r"d/year=\d{4}/month=\d\d/day=\d\d/[0-9a-f-]{36}\.json", key) for key in lake.keys())
    assert sorted((json.loads(lake.body(key)) for key in lake.keys()), key=str) == contents


def test_zstd_csv_with_options(lake):
    layout = {
        **CSV,
        "compression": {"compression_type": "ZSTD"},
        "delimiter": ";",
        "include_header": False,
        "null_text": "\\N",
        "escape_formulas": True,
    }
    lake.write(
        [record({"id": -1, "text": "=1+1"}), record({"id": None, "text": ""})], format=layout, metadata_columns=False
    ).ok()
    (key,) = lake.keys()
    assert key.endswith(".csv.zst")
    assert (
        zstandard.ZstdDecompressor().stream_reader(lake.body(key), read_across_frames=True).read()
        == b'-1;"\'=1+1"\r\n\\N;""\r\n'
    )


def test_a_supplied_avro_schema_gives_exact_decimals(lake):
    price = {"type": "bytes", "logicalType": "decimal", "precision": 30, "scale": 2}
    schema = {
        "type": "record",
        "name": "r",
        "fields": [{"name": "id", "type": "int"}, {"name": "price", "type": ["null", price]}],
    }
    lake.write(
        [record('{"id":1,"price":12345678901234567890.12}')],
        format=PARQUET,
        metadata_columns=False,
        stream_overrides=[{"stream": "users", "avro_schema": json.dumps(schema)}],
    ).ok()
    assert lake.read() == [{"id": 1, "price": Decimal("12345678901234567890.12")}]
