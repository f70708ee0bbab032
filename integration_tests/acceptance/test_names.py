"""Names of streams and columns: cleaned, preserved, or in conflict."""

import pytest

from common import FOLDER, INT, TEXT, TYPED, check_warnings
from harness import AVRO, CSV, JSONL, PARQUET, overwrite, record, rows, stream
from typed import stored

CHINESE_STREAMS = [stream("订单"), stream("客户")]
CHINESE_LINES = [record({"id": 1}, "订单"), record({"id": 2}, "客户")]


def test_streams_that_would_share_keys_are_kept_apart(lake):
    def both(g):
        return [overwrite(g, name="日本"), overwrite(g, name="中国")]

    lake.write([*rows([1], "日本"), *rows([2], "中国")], both(2)).ok()
    lake.write(rows([3], "日本"), both(3)[:1]).ok()
    assert lake.ids() == [2, 3]


@pytest.mark.parametrize("name, folder", [("..", "__"), ("a/../b", "a/__/b"), ("/a//b/", "a/b"), ("a.b", "a.b")])
def test_a_name_cannot_leave_the_path(lake, name, folder):
    lake.write(rows([1], name), [stream(name)], **FOLDER).ok()
    assert lake.keys() == [f"d/{folder}/0.jsonl"]


def test_streams_that_share_a_folder_are_warned_of(lake):
    warnings = lake.write(CHINESE_LINES, CHINESE_STREAMS).ok().warnings
    assert all(word in warnings for word in ["订单", "客户", "preserve_names"])


def test_preserved_stream_names(lake):
    lake.write(CHINESE_LINES, CHINESE_STREAMS, preserve_names=True).ok()
    assert lake.ids("d/public/订单/") == [1] and lake.ids("d/public/客户/") == [2]


@TYPED
def test_a_column_keeps_its_meaning_when_another_is_added(lake, layout):
    for data in [{"名前": "name"}, {"住所": "address", "名前": "name"}]:
        streams = [stream(fields=dict.fromkeys(data, TEXT))]
        lake.write([record(data)], streams, format=layout, metadata_columns=False, preserve_names=True).ok()
    before, after = stored(lake)
    assert before.items() < after.items()
    warnings = lake.write([record(data)], streams, format=layout).ok().warnings
    assert all(word in warnings for word in ["住所", "名前", "preserve_names"])


def test_names_that_differ_only_in_case_are_warned_of(lake):
    fields = {"tags": {"type": "object", "properties": {"Team": TEXT, "team": TEXT}}}
    assert "Team" in lake.write([record({"tags": {}})], [stream(fields=fields)], format=PARQUET).ok().warnings


@pytest.mark.parametrize(
    "streams, options, words",
    [
        ([stream("a b"), stream("a_b")], {}, ["public.a b", "public.a_b", "preserve_names"]),
        ([stream("a b"), stream("a_b")], {"preserve_names": True}, ["public.a b", "stream_overrides"]),
        ([stream("订单")], {}, ["订单", "no letter or digit", "preserve_names"]),
        ([stream("Ørders")], {}, ["Ørders", "_rders", "preserve_names"]),
        ([stream(), stream("orders")], {"s3_path_format": "all/"}, ["users", "orders", "${STREAM_NAME}"]),
        ([stream(), stream(namespace="b")], {"s3_path_format": "${STREAM_NAME}/"}, ["b.users", "${NAMESPACE}"]),
        ([stream(namespace=None)], {"s3_path_format": "${NAMESPACE}_${STREAM_NAME}_"}, ["skip a file"]),
        ([stream(fields={"a b": INT, "a-b": INT})], {"format": AVRO}, ["a b", "a-b", "preserve_names"]),
        ([stream(fields={"名前": INT})], {"format": PARQUET}, ["名前", "no letter or digit"]),
        ([stream(fields={"id": INT, "ID": INT})], {"format": CSV}, ["id and ID", "case"]),
        ([stream(fields={"_airbyte_meta": INT})], {"format": JSONL}, ["_airbyte_meta_1"]),
    ],
)
def test_check_and_write_give_the_same_warning(lake, tmp_path, streams, options, words):
    warnings = check_warnings(lake, tmp_path, streams, **options)
    assert all(word in warnings for word in words), warnings
    assert lake.write([], streams, **options).ok().warnings == warnings


def test_streams_whose_file_names_differ_may_share_a_folder(lake, tmp_path):
    assert not check_warnings(lake, tmp_path, [stream(), stream("orders")], s3_path_format="all/${STREAM_NAME}_")


@pytest.mark.parametrize(
    "layout, names", [(PARQUET, ["id", "first name", "名前"]), (AVRO, ["id", "first_name_1b836d", "___7ec262"])]
)
def test_preserved_columns(lake, layout, names):
    data = {"id": 1, "first name": 2, "名前": 3}
    options = {"format": layout, "metadata_columns": False, "preserve_names": True}
    assert not lake.write([record(data)], [stream(fields=dict.fromkeys(data, INT))], **options).ok().warnings
    assert lake.read() == [dict(zip(names, [1, 2, 3], strict=True))]


@pytest.mark.parametrize("scope", ["stream", "partition"])
def test_an_overwrite_with_preserved_names_takes_its_files_from_the_cleaned_folder(lake, scope):
    options = {"s3_path_format": "${STREAM_NAME}/t=${FIELD:text}/", "overwrite_scope": scope}
    lines = [record({"id": 1, "text": "a"}, "订单"), record({"id": 2, "text": "a"}, "客户")]
    lake.write(lines, [overwrite(2, name="订单"), overwrite(2, name="客户")], **options).ok()
    lines = [record({"id": 3, "text": "a"}, "订单")]
    lake.write(lines, [overwrite(3, name="订单")], preserve_names=True, **options).ok()
    assert (lake.ids("d/__/"), lake.ids("d/订单/")) == ([2], [3])
