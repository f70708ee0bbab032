"""Path and file name variables, part numbers, and what an object carries."""

import json
import re

import pytest

from common import BY_STREAM, FOLDER, ONE
from harness import PLAIN, record, rows, stream

UUID = "[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}"


@pytest.mark.parametrize(
    "name, namespace, options, key",
    [
        ("u", None, {}, r"d/u/\d{4}_\d\d_\d\d_\d{13}_0\.jsonl"),
        ("u", "p", {"s3_path_format": "", "file_name_pattern": ""}, r"d/p/u/\d{4}_\d\d_\d\d_\d{13}_0\.jsonl"),
        ("u", None, {"s3_bucket_path": "/d//e/", "s3_path_format": "${NAMESPACE}/" + BY_STREAM}, r"d/e/u/0\.jsonl"),
        ("u", "p", {"s3_path_format": "$<NAMESPACE>/$<STREAM_NAME>/"}, r"d/p/u/0\.jsonl"),
        ("u", "p", {"s3_bucket_path": "x=${NAMESPACE}", "s3_path_format": "${STREAM_NAME}"}, r"x=p/u0\.jsonl"),
        ("Café Ñu", "p", {"s3_path_format": BY_STREAM}, r"d/Cafe_Nu/0\.jsonl"),
        ("../up", "p", {"s3_path_format": BY_STREAM}, r"d/__/up/0\.jsonl"),
        (
            "u",
            "p",
            {"s3_path_format": BY_STREAM + "${SYNC_ID}/${HOUR}${MINUTE}${SECOND}${MILLISECOND}_${UUID}_"},
            r"d/u/42/\d{10}_[0-9a-f-]{36}_0\.jsonl",
        ),
        (
            "u",
            "p",
            {
                "s3_path_format": BY_STREAM,
                "file_name_pattern": "{date}-{date:yyyy_MM}-{timestamp}-{sync_id}-{part_number}",
            },
            r"d/u/\d{4}_\d\d_\d\d-\d{4}_\d\d-\d{13}-42-0\.jsonl",
        ),
        (
            "u",
            "p",
            {
                "s3_path_format": BY_STREAM,
                "file_name_pattern": "{date:yyyy-MM-dd}_{timestamp:micros}{format_extension}",
            },
            r"d/u/\d{4}-\d\d-\d\d_\d{16}\.jsonl",
        ),
        ("u", "p", {"s3_path_format": BY_STREAM, "file_name_pattern": "export.json"}, r"d/u/export\.json"),
    ],
)
def test_keys(lake, name, namespace, options, key):
    lake.write(rows([1], name, namespace), [stream(name, namespace=namespace)], **options).ok()
    (found,) = lake.keys()
    assert re.fullmatch(key, found), found


@pytest.mark.parametrize("pattern, names", [(None, ["0", "1", "2"]), ("all", ["all-1", "all-2", "all"])])
def test_append_never_replaces_a_file(lake, pattern, names):
    for i in range(3):
        lake.write(rows([i]), s3_bucket_path="a+b (c)", s3_path_format=BY_STREAM, file_name_pattern=pattern).ok()
    assert lake.keys() == [f"a+b (c)/users/{name}.jsonl" for name in names] and lake.ids() == [0, 1, 2]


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
def test_file_names(lake, pattern, names):
    lake.write(rows([0, 1]), file_name_pattern=pattern, flush_size=1, **FOLDER).ok()
    assert [json.loads(lake.body(f"d/users/{name}"))["id"] for name in names] == [0, 1]


def test_variables_of_time_and_chance(lake):
    pattern = "{date}.{date:yyyy-MM}.{timestamp}.{timestamp:micros}.{uuid}"
    lake.write([ONE], s3_path_format="$<STREAM_NAME>/${HOUR}${MILLISECOND}/", file_name_pattern=pattern).ok()
    (key,) = lake.keys()
    assert re.fullmatch(r"d/users/\d\d0\d{3}/\d{4}_\d\d_\d\d\.\d{4}-\d\d\.\d{13}\.\d{16}\." + UUID + ".jsonl", key)


def test_numbers_go_on_from_the_highest_in_each_folder(lake):
    lake.put("d/a/7.jsonl")
    lines = [record({"id": number, "text": text}) for number, text in enumerate("abab")]
    lake.write(lines, s3_path_format="${FIELD:text}/", flush_size=1).ok()
    assert [lake.ids(f"d/{key}") for key in ["a/8.", "b/0.", "a/9.", "b/1."]] == [[0], [1], [2], [3]]


def test_what_objects_carry(lake):
    lake.write(rows([1, 2], "日本"), [stream("日本", generation=3)], format={"format_type": "CSV"}, flush_size=1).ok()
    first, second = (lake.head(key) for key in lake.keys())
    assert first["ContentType"] == "application/gzip" and "ContentEncoding" not in first
    assert first["Metadata"].pop("ds3-file-id") != second["Metadata"].pop("ds3-file-id")
    assert first["Metadata"] == second["Metadata"]
    assert first["Metadata"]["ab-generation-id"] == "3"
    assert re.fullmatch("[0-9a-f]{32}", first["Metadata"]["ds3-stream"])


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
