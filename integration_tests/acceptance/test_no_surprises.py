"""Nothing goes wrong in silence, and the log says what happens."""

import datetime as dt
import io
import json
import os
import time

import duckdb
import pyarrow.dataset as ds
import pytest
from avro.datafile import DataFileReader
from avro.io import DatumReader

from faults import error
from harness import AVRO, CSV, PARQUET, Running, overwrite, record, rows, state, stream
from typed import stored

TYPED = pytest.mark.parametrize("layout", [AVRO, PARQUET], ids=["avro", "parquet"])
ID, TEXT = {"type": "integer"}, {"type": "string"}
AT = [stream(fields={"id": ID, "at": {"type": "string", "format": "date-time"}})]
BY_AT = {"timestamp_extractor": "RecordField", "timestamp_field": "at"}
BY_DAY = {"s3_path_format": "dt=${TIME:yyyy-MM-dd}/", **BY_AT}
SMALL, CEILING = {"memory_limit_mb": 128}, 160
QUICK = {"retry_backoff_ms": 10}


def columns(count):
    return {f"column_name_{i}": {"type": ["null", ["string", "integer", "number"][i % 3]]} for i in range(count)}


def enums(node):
    if isinstance(node, dict):
        yield from [node["enum"]] if isinstance(node.get("enum"), list) else []
        node = list(node.values())
    for child in node if isinstance(node, list) else []:
        yield from enums(child)


class TestForm:
    def test_the_platform_can_show_it(self):
        (spec,) = Running(["spec"]).finish().ok().of("spec")
        assert spec["documentationUrl"].startswith("https://")
        assert "s3_bucket_region" not in spec["connectionSpecification"]["required"]
        assert all({"none", "inherit"} & set(choices) for choices in enums(spec) if "" in choices)

    def test_none_unsets(self, lake):
        lake.write(rows([1]), server_side_encryption="none", canned_acl="none").ok()
        assert "ServerSideEncryption" not in lake.head(lake.keys()[0])


class TestInput:
    def test_a_sources_error_fails_the_sync(self, lake):
        trace = {
            "type": "TRACE",
            "trace": {"type": "ERROR", "emitted_at": 1, "error": {"message": "count is no integer"}},
        }
        result = lake.write([*rows([1]), state(1), json.dumps(trace)], complete=False)
        assert "count is no integer" in result.failed() and len(result.states) == 1 and lake.ids() == [1]

    def test_plain_json_lines_are_refused_and_delete_nothing(self, lake):
        streams = [stream(mode="overwrite", generation=None)]
        lake.write(rows([1]), streams).ok()
        result = lake.write(['{"id":2,"type":"click"}'] * 3, streams, complete=False, assume_complete=True)
        assert "RECORD" in result.failed() and lake.ids() == [1]

    def test_emitted_at_in_seconds(self, lake):
        lake.write([record({"id": 1}, emitted_at=1709634030)]).ok()
        assert lake.read()[0]["_airbyte_extracted_at"] == 1709634030000


class TestSchemas:
    @pytest.mark.parametrize("layout", [AVRO, PARQUET, CSV], ids=["avro", "parquet", "csv"])
    @pytest.mark.parametrize("typed", [{}, {"type": "object"}], ids=["untyped", "typed"])
    def test_properties_beside_all_of(self, lake, layout, typed):
        schema = {**typed, "properties": {"a": TEXT}, "allOf": [{"properties": {"b": TEXT}}]}
        lake.write([record({"a": "x", "b": "y"})], [stream(schema=schema)], format=layout, metadata_columns=False).ok()
        assert lake.read() == [{"a": "x", "b": "y"}]

    def test_an_object_named_like_a_primitive(self, lake):
        fields = {"long": {"type": "object", "properties": {"a": ID}}}
        lake.write(
            [record({"long": {"a": 7}})],
            [stream(fields=fields)],
            format={**AVRO, "compression_codec": {"codec": "no compression"}},
        ).ok()
        (row,) = DataFileReader(io.BytesIO(lake.body(lake.keys()[0])), DatumReader())
        assert row["long"] == {"a": 7}

    def test_a_warning_names_the_nulled_column(self, lake):
        streams = [stream(fields={"customer_id": ID})]
        assert "customer_id" in lake.write([record({"customer_id": "C-7"})], streams, format=PARQUET).ok().warnings

    def test_a_dropped_column_is_named_after_a_noisy_stream(self, lake):
        noisy = (record({f"k{i}_{j}": 1 for j in range(10)}, "a") for i in range(25_000 * os.cpu_count()))
        lines = [*noisy, record({"id": 1, "lost_column": 1}, "b")]
        assert "lost_column" in lake.write(lines, [stream("a"), stream("b")], format=PARQUET).ok().warnings

    def test_an_empty_partition_value_that_is_dropped_is_flagged(self, lake):
        lake.write(
            [record({"id": 1, "text": ""})],
            format=PARQUET,
            s3_path_format="text=${FIELD:text}/",
            drop_partition_fields=True,
        ).ok()
        assert [change["field"] for change in stored(lake)[0]["_airbyte_meta"]["changes"]] == ["text"]


class TestNames:
    STREAMS = [stream("订单"), stream("客户")]
    LINES = [record({"id": 1}, "订单"), record({"id": 2}, "客户")]

    def test_streams_that_share_a_folder_are_warned_of(self, lake):
        warnings = lake.write(self.LINES, self.STREAMS).ok().warnings
        assert all(word in warnings for word in ["订单", "客户", "preserve_names"])

    def test_preserved_stream_names(self, lake):
        lake.write(self.LINES, self.STREAMS, preserve_names=True).ok()
        assert lake.ids("d/public/订单/") == [1] and lake.ids("d/public/客户/") == [2]

    @TYPED
    def test_a_column_keeps_its_meaning_when_another_is_added(self, lake, layout):
        for data in [{"名前": "name"}, {"住所": "address", "名前": "name"}]:
            streams = [stream(fields=dict.fromkeys(data, TEXT))]
            lake.write([record(data)], streams, format=layout, metadata_columns=False, preserve_names=True).ok()
        before, after = stored(lake)
        assert before.items() < after.items()
        warnings = lake.write([record(data)], streams, format=layout).ok().warnings
        assert all(word in warnings for word in ["住所", "名前", "preserve_names"])

    def test_names_that_differ_only_in_case_are_warned_of(self, lake):
        fields = {"tags": {"type": "object", "properties": {"Team": TEXT, "team": TEXT}}}
        assert "Team" in lake.write([record({"tags": {}})], [stream(fields=fields)], format=PARQUET).ok().warnings


class TestPartitions:
    LINES = [record({"id": 1, "at": "2024-03-05T10:00:00Z"}), record({"id": 2, "at": None})]

    def test_no_time_reads_as_a_null_date(self, lake):
        lake.write(self.LINES, AT, format=PARQUET, **BY_DAY).ok()
        query = (
            f"SELECT id, dt FROM read_parquet('{lake.download()}/**/*.parquet', hive_partitioning = true) ORDER BY id"
        )
        assert duckdb.sql(query).fetchall() == [(1, dt.date(2024, 3, 5)), (2, None)]

    def test_readers_skip_no_row(self, lake):
        lake.write(self.LINES, AT, format=PARQUET, s3_path_format="${TIME:yyyy/MM/dd}/", **BY_AT).ok()
        assert ds.dataset(lake.download()).count_rows() == 2

    def test_epoch_seconds(self, lake):
        lines, streams = [record({"id": 1, "at": 1709634030})], [stream(fields={"id": ID, "at": ID})]
        lake.write(lines, streams, timestamp_unit="s", **BY_DAY).ok()
        assert lake.keys() == ["d/dt=2024-03-05/0.jsonl"]
        assert "timestamp_unit" in lake.write(lines, streams, **BY_DAY).ok().warnings

    @pytest.mark.parametrize("pattern", ["%Y-%m-%d", "YYYY-MM-DD"])
    def test_a_slip_in_a_date_pattern(self, lake, pattern):
        result = Running(["check", "--config", lake.config(s3_path_format=f"dt=${{TIME:{pattern}}}/")]).finish()
        assert "-MM-dd" in result.warnings

    def test_check_finds_an_undeclared_field(self, lake):
        assert "contry" in Running(["check", *lake.files(s3_path_format="c=${FIELD:contry}/")]).finish().warnings


class TestCheckpoints:
    def test_a_quiet_partition_holds_back_no_state(self, lake):
        lines = [record({"id": -1, "text": "quiet"})]
        for i in range(10_000):
            lines += [record({"id": i, "text": "hot", "fill": "x" * 1000}), *([state(i)] if i % 100 == 99 else [])]
        running = lake.start(s3_path_format="${STREAM_NAME}/${FIELD:text}/", max_file_size_mb=1).send(lines)
        running.acks.get(timeout=10)
        assert lake.ids("d/users/quiet/") == [-1]
        running.finish().ok()

    def test_an_unknown_streams_state_withholds_no_other(self, lake):
        lines = [record({"id": 1}, "orders"), state(1, "ghost"), record({"id": 2}), state(2), '{"type":"RECORD",broken']
        result = lake.write(lines, [stream("orders"), stream()], complete=False)
        assert result.failed() and 2 in lake.ids()
        assert "users" in [s["stream"]["stream_descriptor"]["name"] for s in result.states]

    def test_a_retried_overwrite_says_what_it_kept(self, lake):
        lake.write([*rows([1]), state(1)], [overwrite(2)], complete=False).failed()
        assert "attempt" in lake.write(rows([2]), [overwrite(2)]).ok().warnings


class TestStores:
    def test_a_minute_of_outage(self, lake, proxy):
        start = time.monotonic()
        front = proxy(lambda request: error(503, "ServiceUnavailable") if time.monotonic() - start < 60 else None)
        lake.write(rows([1]), s3_endpoint=front.url).ok()
        assert lake.ids() == [1]

    def test_two_stray_400s_do_not_end_conditional_writes(self, lake, proxy):
        strays = [(400, b"<html>Bad Request</html>")] * 2
        front = proxy(lambda request: strays.pop() if request.operation == "put" and strays else None)
        running = lake.start(s3_endpoint=front.url, flush_size=1, **QUICK).send([*rows([0]), state(0)])
        running.acks.get(timeout=20)
        running.send(rows([1])).finish().ok()
        assert "if-none-match" in [headers for operation, _, headers, _ in front.seen if operation == "put"][-1]

    def test_a_store_that_wants_a_length(self, lake, proxy):
        front = proxy(
            lambda r: (
                error(411, "MissingContentLength")
                if r.operation == "create" and "content-length" not in r.headers
                else None
            )
        )
        assert lake.check(s3_endpoint=front.url)["status"] == "SUCCEEDED"


class TestMemory:
    def test_wide_parquet(self, lake):
        lines = (record({"column_name_1": i}) for i in range(12_000))
        assert lake.write(lines, [stream(fields=columns(10_000))], format=PARQUET, **SMALL).ok().peak_mib <= CEILING

    @TYPED
    def test_a_large_catalog(self, lake, layout):
        streams = [stream(f"s{i}", columns(100)) for i in range(2000)]
        lines = [record({"column_name_1": i}, f"s{i}") for i in range(0, 2000, 20)]
        assert lake.write(lines, streams, format=layout, **SMALL).ok().peak_mib <= CEILING

    @TYPED
    def test_many_bad_values_in_one_record(self, lake, layout):
        streams = [stream(fields={"v": {"type": "array", "items": ID}})]
        line = record('{"v":[' + ",".join(['"x"'] * 750_000) + "]}")
        assert lake.write([line], streams, format=layout, **SMALL).ok().peak_mib <= CEILING
        assert 0 < len(stored(lake)[0]["_airbyte_meta"]["changes"]) <= 100


class TestLog:
    def test_a_retry_is_logged(self, lake, proxy):
        answers = [error(503, "SlowDown")]
        front = proxy(lambda request: answers.pop() if request.operation == "put" and answers else None)
        warnings = lake.write(rows([1]), s3_endpoint=front.url, **QUICK).ok().warnings
        assert "503" in warnings and lake.keys()[0] in warnings

    def test_a_failure_has_the_request_id(self, lake, proxy):
        body = b"<Error><Code>AccessDenied</Code><Message>no</Message><RequestId>REQ4711</RequestId></Error>"
        front = proxy(lambda request: (403, body) if request.operation == "put" else None)
        assert "REQ4711" in lake.write(rows([1]), s3_endpoint=front.url).failed()

    def test_the_summary_says_where_and_what_was_deleted(self, lake):
        lake.write(rows([1]), [overwrite(2)]).ok()
        (old,) = lake.keys()
        logs = lake.write(rows([2]), [overwrite(3)]).ok().logs
        assert f"s3://{lake.bucket}/d/public/users/" in logs and old in logs

    def test_levels(self, lake):
        def levels(name):
            return {entry["level"] for entry in lake.write(rows([1]), env={"LOG_LEVEL": name}).ok().of("log")}

        assert "DEBUG" in levels("DEBUG") and "INFO" not in levels("WARN")
