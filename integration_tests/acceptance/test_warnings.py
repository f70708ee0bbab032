"""Outcomes that are probably not what the user meant get a warning or a failure, and correct ones get neither."""

import json
import time

import pytest

from harness import AVRO, CSV, FORMATS, JSONL, PARQUET, Running, overwrite, record, rows, state, status, stream

ID, TEXT = {"type": "integer"}, {"type": "string"}
BY_AT = {"timestamp_extractor": "RecordField", "timestamp_field": "at"}
LOG = json.dumps({"type": "LOG", "log": {"level": "INFO", "message": "Starting"}})


def source_error(message):
    return json.dumps({"type": "TRACE", "trace": {"type": "ERROR", "emitted_at": 1, "error": {"message": message}}})


def check_warnings(lake, tmp_path, streams=None, **options):
    result = Running(["check", *lake.files(streams, s3_endpoint=tmp_path.as_uri(), **options)]).finish().ok()
    assert result.of("connectionStatus")[0]["status"] == "SUCCEEDED"
    return result.warnings


@pytest.mark.parametrize("layout", FORMATS.values(), ids=FORMATS)
def test_a_correct_config_gets_no_warning(lake, tmp_path, layout):
    at, address = {"type": "string", "format": "date-time"}, {"type": "object", "properties": {"country": TEXT}}
    fields = {"id": ID, "first name": TEXT, "_hidden": TEXT, "at": at, "address": address, "free": {"type": "object"}}
    streams = [overwrite(2, name=name, fields=fields) for name in ["users", "Café", "_audit"]]
    path = "${NAMESPACE}/${STREAM_NAME}/c=${FIELD:address.country}/f=${FIELD:free.x}/${TIME:'dt'=yyyy-MM-dd/HH-mm}/"
    options = {"format": layout, "s3_path_format": path, "server_side_encryption": "none", **BY_AT}
    data = {"id": 1, "at": "2024-03-05T10:00:00Z", "address": {"country": "DE"}, "free": {"x": 1}}
    assert check_warnings(lake, tmp_path, streams, **options) == ""
    assert lake.write([LOG, record(data), state(1)], streams, **options).ok().warnings == ""


class TestInput:
    @pytest.mark.parametrize(
        "lines, cause",
        [
            (["Traceback (most recent call last):"], "not one Airbyte message"),
            (['{"type":"LOG","id":1}', '{"type":"CLICK"}'], "not one Airbyte message"),
            (["id,name", "1,Ada"], "not one Airbyte message"),
            ([LOG, '{"type":"CATALOG","catalog":{"streams":[]}}'], "discover"),
            ([LOG, source_error("no such table")], "no such table"),
        ],
    )
    def test_input_that_is_no_sync_deletes_nothing(self, lake, lines, cause):
        streams = [stream(mode="overwrite", generation=None)]
        lake.write(rows([1]), streams).ok()
        assert cause in lake.write(lines, streams, complete=False, assume_complete=True).failed()
        assert lake.ids() == [1]

    @pytest.mark.parametrize("lines", [[], ["", " \r"], [LOG]])
    def test_input_with_no_records_is_a_success(self, lake, lines):
        assert not lake.write(lines, complete=False).ok().warnings

    def test_a_complete_stream_is_overwritten_though_the_source_fails(self, lake):
        def streams(generation):
            return [overwrite(generation), overwrite(generation, name="orders")]

        lake.write([*rows([1]), *rows([2], "orders")], streams(2)).ok()
        lines = [*rows([3]), status(), *rows([4], "orders"), source_error("lost the connection")]
        assert "lost the connection" in lake.write(lines, streams(3), complete=False).failed()
        assert lake.ids() == [2, 3]

    def test_a_sources_error_is_told_beside_a_cut_line(self, lake):
        result = lake.write([source_error("out of memory"), '{"type":"REC'], complete=False)
        assert "line 2" in result.failed() and "out of memory" in result.warnings

    @pytest.mark.parametrize(
        "sent, stored", [(1709634030.25, 1709634030250), (999_999_999, 999_999_999), (10**10, 10**10)]
    )
    def test_the_edges_of_emitted_at_in_seconds(self, lake, sent, stored):
        lake.write([record({"id": 1}, emitted_at=sent)]).ok()
        assert lake.read()[0]["_airbyte_extracted_at"] == stored

    def test_emitted_at_in_microseconds(self, lake):
        assert "emitted_at" in lake.write([record({"id": 1}, emitted_at=1709634030123456)]).ok().warnings


class TestNames:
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
            ([stream(fields={"a b": ID, "a-b": ID})], {"format": AVRO}, ["a b", "a-b", "preserve_names"]),
            ([stream(fields={"名前": ID})], {"format": PARQUET}, ["名前", "no letter or digit"]),
            ([stream(fields={"id": ID, "ID": ID})], {"format": CSV}, ["id and ID", "case"]),
            ([stream(fields={"_airbyte_meta": ID})], {"format": JSONL}, ["_airbyte_meta_1"]),
        ],
    )
    def test_check_and_write_give_the_same_warning(self, lake, tmp_path, streams, options, words):
        warnings = check_warnings(lake, tmp_path, streams, **options)
        assert all(word in warnings for word in words), warnings
        assert lake.write([], streams, **options).ok().warnings == warnings

    def test_streams_whose_file_names_differ_may_share_a_folder(self, lake, tmp_path):
        assert not check_warnings(lake, tmp_path, [stream(), stream("orders")], s3_path_format="all/${STREAM_NAME}_")

    @pytest.mark.parametrize(
        "layout, names", [(PARQUET, ["id", "first name", "名前"]), (AVRO, ["id", "first_name_1b836d", "___7ec262"])]
    )
    def test_preserved_columns(self, lake, layout, names):
        data = {"id": 1, "first name": 2, "名前": 3}
        options = {"format": layout, "metadata_columns": False, "preserve_names": True}
        assert not lake.write([record(data)], [stream(fields=dict.fromkeys(data, ID))], **options).ok().warnings
        assert lake.read() == [dict(zip(names, [1, 2, 3], strict=True))]

    @pytest.mark.parametrize("scope", ["stream", "partition"])
    def test_an_overwrite_with_preserved_names_takes_its_files_from_the_cleaned_folder(self, lake, scope):
        options = {"s3_path_format": "${STREAM_NAME}/t=${FIELD:text}/", "overwrite_scope": scope}
        lines = [record({"id": 1, "text": "a"}, "订单"), record({"id": 2, "text": "a"}, "客户")]
        lake.write(lines, [overwrite(2, name="订单"), overwrite(2, name="客户")], **options).ok()
        lines = [record({"id": 3, "text": "a"}, "订单")]
        lake.write(lines, [overwrite(3, name="订单")], preserve_names=True, **options).ok()
        assert (lake.ids("d/__/"), lake.ids("d/订单/")) == ([2], [3])


class TestPartitions:
    def test_an_overwrite_of_a_partition_knows_its_earlier_folders(self, lake):
        marker = "__HIVE_DEFAULT_PARTITION__"
        for folder in [f"_a/dt={marker}-{marker}", f"_b/dt={marker}-{marker}", "_a/dt=2024-03"]:
            lake.put(f"d/{folder}/0.jsonl", generation=1)
        options = {"s3_path_format": "${FIELD:text}/dt=${TIME:yyyy-MM}/", "overwrite_scope": "partition", **BY_AT}
        lake.write([record({"id": 1, "text": "_a"})], [overwrite(2)], **options).ok()
        assert lake.keys() == [
            f"d/%5Fa/dt={marker}/0.jsonl",
            "d/_a/dt=2024-03/0.jsonl",
            f"d/_b/dt={marker}-{marker}/0.jsonl",
        ]

    @pytest.mark.parametrize("at", [20240305, 1709634030123456])
    def test_a_number_in_an_unlikely_year(self, lake, at):
        warnings = lake.write([record({"at": at})], s3_path_format="${TIME:yyyy}/", **BY_AT).ok().warnings
        assert "at (1). Set timestamp_unit" in warnings

    def test_a_slip_shows_its_key(self, lake, tmp_path):
        warnings = check_warnings(lake, tmp_path, s3_path_format="dt=${TIME:YYYY-MM-DD}/")
        assert "d/dt=2026-03-64/" in warnings and "meant YYYY-MM-dd." in warnings

    def test_check_finds_an_undeclared_timestamp_field(self, lake, tmp_path):
        options = {"s3_path_format": "${TIME:yyyy}/", **BY_AT, "timestamp_field": "craeted_at"}
        warnings = check_warnings(lake, tmp_path, [stream(fields={"created_at": TEXT})], **options)
        assert "craeted_at" in warnings and "Did you mean created_at?" in warnings


class TestValues:
    def test_a_warning_comes_during_the_sync_and_the_true_count_at_its_end(self, lake):
        running = lake.start(format=PARQUET).send([record({"id": "x"})])
        while not any(b"id (1)" in line for line in running.lines):
            assert running.process.poll() is None
            time.sleep(0.05)
        assert "id (3)" in running.send([record({"id": "y"})] * 2).finish().ok().warnings

    def test_an_object_with_ids_as_keys_does_not_hide_its_streams_other_columns(self, lake):
        streams = [stream(fields={"by_id": {"type": "object", "properties": {"total": ID}}})]
        lines = [*(record({"by_id": {f"k{i}": 1}}) for i in range(2000)), record({"lost_column": 1})]
        assert "lost_column" in lake.write(lines, streams, format=PARQUET).ok().warnings

    def test_the_remedy_fits_the_cause(self, lake):
        at = {"name": "at", "type": {"type": "long", "logicalType": "timestamp-millis"}}
        overrides = [{"stream": "*", "avro_schema": json.dumps({"type": "record", "name": "r", "fields": [at]})}]
        warnings = (
            lake.write([record({"at": 1709634030, "b": 1})], format=AVRO, stream_overrides=overrides).ok().warnings
        )
        assert "b (1). Add the fields to avro_schema" in warnings and "before 1973 or after 9999: at (1)" in warnings
        warnings = lake.write([record('{"id":NaN}')]).ok().warnings
        assert "id (1)" in warnings and "rescue_column" not in warnings
