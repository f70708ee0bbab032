"""The manual's rules on where rows go, one small sync each: keys, partitions and rotation."""

import json
import re
import uuid

import pytest

from harness import (
    AVRO,
    CSV,
    FORMATS,
    JSONL,
    PARQUET,
    decode,
    overwrite,
    record,
    rows,
    stream,
)

FOLDER = {"s3_path_format": "${STREAM_NAME}/"}
DEFAULT = "__HIVE_DEFAULT_PARTITION__"
ESCAPED = "%5F_HIVE_DEFAULT_PARTITION__"
UUID = "[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}"
GLOBAL = json.dumps({"type": "STATE", "state": {"type": "GLOBAL", "global": {"stream_states": []}}})
ONE = record({"id": 1})


class TestKeys:
    @pytest.mark.parametrize(
        "pattern, names",
        [
            ("data", ["data.jsonl", "data-1.jsonl"]),
            ("data.txt", ["data.txt", "data-1.txt"]),
            ("data.json.gz", ["data.json.gz", "data-1.json.gz"]),
            ("v1.2", ["v1.2.jsonl", "v1.2-1.jsonl"]),
            ("/a//{sync_id}_{part_number}", ["a/42_0.jsonl", "a/42_1.jsonl"]),
            ("  ", ["0.jsonl", "1.jsonl"]),
        ],
    )
    def test_file_names(self, lake, pattern, names):
        lake.write(rows([0, 1]), file_name_pattern=pattern, flush_size=1, **FOLDER).ok()
        assert [json.loads(lake.body(f"d/users/{name}"))["id"] for name in names] == [0, 1]

    def test_variables_of_time_and_chance(self, lake):
        pattern = "{date}.{date:yyyy-MM}.{timestamp}.{timestamp:micros}.{uuid}"
        lake.write([ONE], s3_path_format="$<STREAM_NAME>/${HOUR}${MILLISECOND}/", file_name_pattern=pattern).ok()
        (key,) = lake.keys()
        assert re.fullmatch(r"d/users/\d\d0\d{3}/\d{4}_\d\d_\d\d\.\d{4}-\d\d\.\d{13}\.\d{16}\." + UUID + ".jsonl", key)

    @pytest.mark.parametrize("name, folder", [("..", "__"), ("a/../b", "a/__/b"), ("/a//b/", "a/b"), ("a.b", "a.b")])
    def test_a_name_cannot_leave_the_path(self, lake, name, folder):
        lake.write(rows([1], name), [stream(name)], **FOLDER).ok()
        assert lake.keys() == [f"d/{folder}/0.jsonl"]

    def test_numbers_go_on_from_the_highest_in_each_folder(self, lake):
        lake.put("d/a/7.jsonl")
        lines = [record({"id": number, "text": text}) for number, text in enumerate("abab")]
        lake.write(lines, s3_path_format="${FIELD:text}/", flush_size=1).ok()
        assert [lake.ids(f"d/{key}") for key in ["a/8.", "b/0.", "a/9.", "b/1."]] == [[0], [1], [2], [3]]

    def test_what_objects_carry(self, lake):
        lake.write(
            rows([1, 2], "日本"), [stream("日本", generation=3)], format={"format_type": "CSV"}, flush_size=1
        ).ok()
        first, second = (lake.head(key) for key in lake.keys())
        assert first["ContentType"] == "application/gzip" and "ContentEncoding" not in first
        assert first["Metadata"].pop("ds3-file-id") != second["Metadata"].pop("ds3-file-id")
        assert first["Metadata"] == second["Metadata"]
        assert first["Metadata"]["ab-generation-id"] == "3"
        assert re.fullmatch("[0-9a-f]{32}", first["Metadata"]["ds3-stream"])

    def test_raw_ids_are_distinct_version_7_uuids(self, lake):
        lake.write(rows(range(20_000))).ok()
        ids = {uuid.UUID(row["_airbyte_raw_id"]) for row in lake.read()}
        assert len(ids) == 20_000 and {one.version for one in ids} == {7}


class TestPartitions:
    @pytest.mark.parametrize(
        "value, folder",
        [("1.50", "1.50"), ("true", "true"), ('".."', "%2E%2E"), ('"é a/b"', "é a%2Fb"), ("[1]", ESCAPED)],
    )
    def test_a_value_as_a_folder(self, lake, value, folder):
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
    def test_a_time_as_a_folder(self, lake, at, options, folder):
        time = {"timestamp_extractor": "RecordField", "timestamp_field": "a.t", **options}
        lake.write([record({"a": {"t": at}})], s3_path_format="${TIME:yyyy-MM-dd/HH}/", **time).ok()
        assert lake.keys() == [f"d/{folder}/0.jsonl"]

    @pytest.mark.parametrize("layout", FORMATS.values(), ids=FORMATS)
    def test_a_dropped_value_that_was_cut_is_flagged(self, lake, layout):
        options = {"s3_path_format": "t=${FIELD:text}/", "drop_partition_fields": True, "format": layout}
        result = lake.write([record({"id": 1, "text": ":" * 67})], **options).ok()
        ((key,), (row,)) = lake.keys(), lake.read()
        assert len(key.split("/")[1]) <= len("t=") + 200 and "does not declare" not in result.warnings
        assert "text" not in row and "TRUNCATED" in str(row["_airbyte_meta"])

    @pytest.mark.parametrize("value, folder", [(" ..", " %2E%2E"), (". ", "%2E "), ("a\uffff", "a%EF%BF%BF")])
    def test_a_value_that_stores_stumble_on_is_written_and_replaced(self, lake, value, folder):
        for generation in (2, 3):
            lake.write([record({"v": value})], [overwrite(generation)], s3_path_format="${FIELD:v}/").ok()
        assert lake.keys() == [f"d/{folder}/1.jsonl"]

    def test_each_override_may_name_its_own_timestamp_field(self, lake):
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

    def test_an_override_that_no_stream_uses_is_named(self, lake):
        result = lake.write([ONE], stream_overrides=[{"stream": "Users"}, {"stream": "users"}]).ok()
        assert "stream_overrides[0]" in result.warnings and "stream_overrides[1]" not in result.warnings

    def test_the_first_matching_override_wins_and_inherits(self, lake):
        overrides = [{"stream": "public.use?s", "s3_path_format": "first/"}, {"stream": "*", "flush_size": 2}]
        lines = [*rows([1, 2]), *rows([3, 4], "orders")]
        lake.write(lines, [stream(), stream("orders")], stream_overrides=overrides, flush_size=1, **FOLDER).ok()
        assert lake.keys() == ["d/first/0.jsonl", "d/first/1.jsonl", "d/orders/0.jsonl"]


class TestRotation:
    @pytest.mark.parametrize(
        "layout", [JSONL, {**CSV, "compression": None}, AVRO, PARQUET], ids=["jsonl", "csv.gz", "avro", "parquet"]
    )
    def test_a_nearly_full_file_closes_at_a_checkpoint(self, lake, layout):
        lines = [line for start in range(0, 4000, 50) for line in [*rows(range(start, start + 50), noise=500), GLOBAL]]
        lake.write(lines, format=layout, max_file_size_mb=1, **FOLDER).ok()
        *full, _ = lake.sizes().items()
        assert full and all(0.8 * 2**20 <= size <= 2**20 for _, size in full)
        assert all(len(decode(key, lake.body(key))) % 50 == 0 for key, _ in full)

    def test_a_record_larger_than_a_file_gets_its_own(self, lake):
        lake.write([ONE, *rows([2], noise=2**20), *rows([3])], max_file_size_mb=1, **FOLDER).ok()
        assert [lake.ids(key) for key in lake.keys()] == [[1], [2], [3]]
