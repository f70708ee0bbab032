"""The manual's rules, one small sync each: input, states, finishing, overwrite, transfers and mistakes."""

import gzip
import json
import os
import re
import uuid

import pytest

from harness import (
    CSV,
    FORMATS,
    Running,
    overwrite,
    record,
    rows,
    state,
    status,
    stream,
)

FOLDER = {"s3_path_format": "${STREAM_NAME}/"}
ON_PLATFORM = {"WORKER_JOB_ID": "7"}
OUTSIDE = {"WORKER_JOB_ID": ""}
UUID = "[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}"
GLOBAL = json.dumps({"type": "STATE", "state": {"type": "GLOBAL", "global": {"stream_states": []}}})
SOURCE_ERROR = json.dumps({"type": "TRACE", "trace": {"type": "ERROR", "emitted_at": 1, "error": {"message": "x"}}})
ONE = record({"id": 1})


def counts(result):
    return [echo["destinationStats"]["recordCount"] for echo in result.states]


def failure_type(result):
    (error,) = result.errors
    return error["failure_type"]


def without_ids(name="users"):
    return stream(name, mode="overwrite", generation=None)


class TestInput:
    @pytest.mark.parametrize(
        "line",
        [
            b"\xef\xbb\xbf \t" + ONE.encode() + b" \r\n",
            '{"record":{"data":{"id":1},"emitted_at":5,"stream":"users","namespace":"public"},"type":"RECORD"}',
            '{"type":"LOG","type":"RECORD","state":null,"record":{"stream":"x","stream":"users","data":{"id":1},'
            '"emitted_at":5.0,"meta":null,"file":null}}',
            '{"type":"RECORD","record":{"stream":"us\\u0065rs","data":{"id":1}}}',
        ],
        ids=["padded", "reordered", "repeated and null keys", "escaped name and no time"],
    )
    def test_spellings_of_a_record(self, lake, line):
        lake.write([line]).ok()
        assert lake.ids() == [1]

    @pytest.mark.parametrize("metadata", [True, False])
    def test_a_repeated_key_is_written_once(self, lake, metadata):
        lake.write([record('{"id":0,"o":{"a":1,"a":2},"id":1}')], metadata_columns=metadata).ok()
        (key,) = lake.keys()
        assert lake.body(key).endswith(b'"id":1,"o":{"a":2}}\n') and lake.body(key).count(b'"id"') == 1

    def test_the_last_line_needs_no_newline(self, lake):
        assert counts(lake.write([ONE, state(1).encode()], complete=False).ok()) == [1]

    def test_a_stray_print_is_named_and_an_unknown_message_is_not(self, lake):
        result = lake.write(['{"type":"FUTURE"}', "Connecting...", ONE]).ok()
        assert re.findall(r"line \d+", result.warnings) == ["line 2"] and lake.ids() == [1]

    @pytest.mark.parametrize(
        "line, cause",
        [
            ("INFO " + ONE, "in front of a RECORD"),
            (ONE + ONE, "not valid JSON"),
            (record("[1]"), '"data"'),
            ('{"type":"STATE"}', '"state"'),
            (record({"id": 1}, emitted_at="noon"), "emitted_at"),
            (record({"id": 1}, namespace="other"), "catalog"),
            (record('{"a":' + "[" * 1000 + "]" * 1000 + "}"), "1000 levels"),
            (gzip.compress(b"", mtime=0) + b"\n", "compressed"),
            (ONE.encode("utf-16") + b"\n", "UTF-16"),
        ],
        ids=lambda value: value if isinstance(value, str) and len(value) < 25 else "",
    )
    def test_a_bad_line_is_named_and_only_earlier_states_come_back(self, lake, line, cause):
        result = lake.write(["", ONE, state(1), line, record({"id": 2}), state(2)])
        assert "line 4" in result.failed() and cause in result.failed() and failure_type(result) == "system_error"
        assert counts(result) == [1] and lake.ids() == [1]

    @pytest.mark.parametrize("layout", FORMATS.values(), ids=FORMATS)
    def test_deep_nesting_is_kept(self, lake, layout):
        nested = "[" * 200 + "]" * 200
        lake.write([record('{"id":1,"text":' + nested + "}")], format=layout).ok()
        assert lake.read()[0]["text"] in (nested, json.loads(nested))

    @pytest.mark.parametrize(
        "namespaces, sent, key",
        [
            (["a", "b"], "b", "d/b/users/0.jsonl"),
            (["a", None], "", "d/users/0.jsonl"),
            (["a", ""], None, "d/users/0.jsonl"),
            (["a"], None, "d/a/users/0.jsonl"),
        ],
    )
    def test_a_record_finds_its_stream(self, lake, namespaces, sent, key):
        streams = [stream(namespace=namespace) for namespace in namespaces]
        lake.write(rows([1], namespace=sent), streams, s3_path_format="${NAMESPACE}/${STREAM_NAME}/").ok()
        assert lake.keys() == [key]

    def test_a_name_that_fits_two_streams_is_not_guessed(self, lake):
        result = lake.write(rows([1], namespace=None), [stream(namespace="a"), stream(namespace="b")])
        assert "line 1" in result.failed() and not lake.keys()

    def test_append_dedup_appends_with_a_warning(self, lake):
        assert "append_dedup" in lake.write([ONE, ONE], [stream(mode="append_dedup")]).ok().warnings
        assert lake.ids() == [1, 1]


class TestStates:
    def test_each_stream_counts_its_own_records(self, lake):
        lines = [*rows([1, 2]), *rows([3], "orders"), state(1, "orders"), state(2), state(3), *rows([4]), state(4)]
        result = lake.write(lines, [stream(), stream("orders")]).ok()
        cursors = [echo["stream"]["stream_state"]["cursor"] for echo in result.states]
        assert dict(zip(cursors, counts(result), strict=True)) == {1: 1, 2: 2, 3: 0, 4: 1}
        assert [cursor for cursor in cursors if cursor > 1] == [2, 3, 4]

    @pytest.mark.parametrize(
        "body, count",
        [
            ({"data": {"cursor": 1}}, 1),
            ({"type": "GLOBAL", "global_": {"shared_state": None}, "stream": None}, 1),
            ({"type": "STREAM", "stream": {"stream_descriptor": {"name": "users"}}}, 1),
            ({"type": "STREAM", "stream": {"stream_descriptor": {"name": "not_in_the_catalog"}}}, 0),
            ({"type": "LEGACY", "data": {}, "destinationStats": {"recordCount": 99}}, 1),
        ],
    )
    def test_every_form_comes_back(self, lake, body, count):
        result = lake.write([ONE, json.dumps({"type": "STATE", "state": body})]).ok()
        assert result.states == [{**body, "destinationStats": {"recordCount": count}}]

    def test_a_waiting_stream_does_not_hold_up_another(self, lake):
        quick = [{"stream": "orders", "flush_size": 1}]
        running = lake.start([stream(), stream("orders")], stream_overrides=quick, **FOLDER)
        running.send([ONE, state(1), *rows([2], "orders"), state(2, "orders")])
        assert running.acks.get(timeout=60)["stream"]["stream_descriptor"]["name"] == "orders"
        assert lake.keys() == ["d/orders/0.jsonl"]
        assert len(running.finish().ok().states) == 2

    def test_a_failure_discards_only_files_that_no_state_covers(self, lake):
        lines = [ONE, state(1), *rows([2]), *rows([3], "orders"), "{broken"]
        lake.write(lines, [stream(), stream("orders")]).failed()
        assert lake.ids() == [1, 2]


class TestFinishing:
    @pytest.mark.parametrize(
        "lines, options, is_replaced",
        [
            ([ONE], {"env": OUTSIDE}, True),
            ([ONE], {"env": ON_PLATFORM}, False),
            ([state(1)], {"env": ON_PLATFORM}, True),
            ([ONE, GLOBAL], {"env": ON_PLATFORM}, True),
            ([GLOBAL], {"env": ON_PLATFORM}, False),
            ([ONE, state(1), *rows([2], "orders")], {"env": OUTSIDE}, False),
            ([], {"env": ON_PLATFORM}, False),
            ([], {"env": ON_PLATFORM, "assume_complete": True}, True),
            ([status("STARTED"), ONE], {"assume_complete": True}, True),
        ],
    )
    def test_without_ids(self, lake, lines, options, is_replaced):
        lake.put("d/users/0.jsonl", generation=5)
        result = lake.write(lines, [without_ids(), stream("orders")], complete=False, **FOLDER, **options).ok()
        assert (-1 not in lake.ids()) == is_replaced
        assert ("users" in result.warnings and "assume_complete" in result.warnings) != is_replaced

    def test_without_ids_a_sources_error_keeps_the_old_data(self, lake):
        lake.put("d/users/0.jsonl", generation=5)
        result = lake.write([ONE, state(1), SOURCE_ERROR], [without_ids()], complete=False, env=OUTSIDE, **FOLDER)
        assert result.failed() and lake.ids() == [-1, 1]
        assert "users" in result.warnings and "assume_complete" in result.warnings

    @pytest.mark.parametrize(
        "entry, ending, options",
        [
            (without_ids(), [status("STARTED")], {}),
            (without_ids(), [status("INCOMPLETE")], {"assume_complete": True}),
            (overwrite(2), [], {"assume_complete": True}),
            (overwrite(2), [status("INCOMPLETE"), status("COMPLETE")], {}),
            (stream(), [status("INCOMPLETE")], {}),
        ],
    )
    def test_an_unfinished_stream_fails_after_its_states(self, lake, entry, ending, options):
        lake.put("d/users/0.jsonl", generation=1)
        result = lake.write([ONE, state(1), *ending], [entry], complete=False, **FOLDER, **options)
        assert "users" in result.failed() and failure_type(result) == "transient_error"
        assert counts(result) == [1] and lake.ids() == [-1, 1]

    def test_an_unfinished_append_is_no_failure(self, lake):
        lake.write([status("STARTED"), ONE], complete=False).ok()
        assert lake.ids() == [1]

    def test_a_finished_stream_is_replaced_though_another_is_not(self, lake):
        lake.put("d/users/0.jsonl", generation=1)
        lake.put("d/orders/0.jsonl", generation=1)
        lake.write([ONE, status()], [overwrite(2), overwrite(2, name="orders")], complete=False, **FOLDER).failed()
        assert lake.keys() == ["d/orders/0.jsonl", "d/users/1.jsonl"]

    def test_a_bad_line_after_complete_deletes_nothing(self, lake):
        lake.put("d/users/0.jsonl", generation=1)
        lake.write([ONE, state(1), status(), "{broken"], [overwrite(2)], **FOLDER).failed()
        assert lake.ids() == [-1, 1]


class TestOverwrite:
    @pytest.mark.parametrize(
        "mode, ids, env, kept",
        [
            ("overwrite", (1, 1, 1), OUTSIDE, []),
            ("append", (1, 1, 1), OUTSIDE, [0, 1, 2, 3]),
            ("append", (1, 1, 1), ON_PLATFORM, [1]),
            ("overwrite", (0, 0, 9), ON_PLATFORM, []),
            ("overwrite", (2, 0, 9), ON_PLATFORM, [0, 1, 2, 3]),
            ("append", (2, 2, 9), ON_PLATFORM, [2]),
            ("append", (3, 2, 9), ON_PLATFORM, [2, 3]),
        ],
    )
    def test_which_generations_stay(self, lake, mode, ids, env, kept):
        for generation in range(4):
            lake.put(f"d/users/{generation}.jsonl", generation=generation)
        generation, minimum, sync = ids
        entry = stream(mode=mode, generation=generation, minimum=minimum, sync=sync)
        result = lake.write([], [entry], env=env, **FOLDER).ok()
        assert lake.keys() == [f"d/users/{generation}.jsonl" for generation in kept]
        assert ("minimum_generation_id" in result.warnings) == (ids == (2, 0, 9))

    def test_which_keys_are_the_streams(self, lake):
        with_generation = {"1.csv.gz": False, "2": False, "3.jsonl-1": False, "4.txt": True, "x/5.jsonl": True}
        without = {"6.jsonl": False, "6-2.jsonl": False, "7.csv": True, "8": True, "_SUCCESS": True}
        for name in with_generation:
            lake.put(f"d/users/{name}", generation=1)
        for name in without:
            lake.put(f"d/users/{name}")
        lake.write([], [overwrite(2)], **FOLDER).ok()
        assert lake.keys() == sorted(f"d/users/{name}" for name, stays in (with_generation | without).items() if stays)

    def test_an_unnamed_object_that_fits_two_streams_stays(self, lake):
        lake.put("d/shared/0.jsonl", generation=1)
        lake.write([], [overwrite(2), overwrite(2, name="orders")], s3_path_format="shared/").ok()
        assert lake.keys() == ["d/shared/0.jsonl"]

    def test_another_connections_stream_in_the_same_folder_stays(self, lake):
        lake.write(rows([2], "orders"), [stream("orders")], s3_path_format="shared/").ok()
        lake.write([ONE], [overwrite(2)], s3_path_format="shared/").ok()
        assert lake.ids() == [1, 2]

    def test_what_appears_during_the_run_stays(self, lake):
        lake.put("d/users/0.jsonl", generation=1)
        running = lake.start([overwrite(2)], flush_size=1, **FOLDER).send([ONE, state(1)])
        running.acks.get(timeout=60)
        lake.put("d/users/9.jsonl", generation=1)
        running.send([status()]).finish().ok()
        assert lake.keys() == ["d/users/1.jsonl", "d/users/9.jsonl"]

    @pytest.mark.parametrize(
        "options, ids",
        [
            ({"s3_path_format": "${STREAM_NAME}/${SYNC_ID}/"}, [1, 2]),
            ({"s3_path_format": "${YEAR}/${UUID}/a+b (${STREAM_NAME})/${MILLISECOND}"}, [2]),
            ({"file_name_pattern": "{sync_id}_{date:dd.MMM}_{timestamp:micros}_{uuid}", **FOLDER}, [2]),
            ({"file_name_pattern": "latest.jsonl", **FOLDER}, [2]),
            ({"s3_path_format": "${FIELD:id}/${FIELD:gone}/${TIME:EEEE/xxxx-'W'ww}/", "locale": "de"}, [2]),
        ],
    )
    def test_a_second_overwrite(self, lake, options, ids):
        for number in [1, 2]:
            lake.write(rows([number]), [overwrite(number)], **options).ok()
        assert lake.ids() == ids

    def test_more_old_objects_than_a_page_lists(self, lake):
        lake.write(rows(range(2100)), [overwrite(2)], flush_size=1).ok()
        result = lake.write(rows([-1]), [overwrite(3)]).ok()
        assert lake.ids() == [-1] and "deleted 2100 of 2100" in str(result.of("log"))

    def test_partition_scope_counts_the_folders_of_an_earlier_attempt(self, lake):
        options = {"s3_path_format": "${STREAM_NAME}/${FIELD:text}/", "overwrite_scope": "partition"}
        for folder in "abc":
            lake.put(f"d/users/{folder}/0.jsonl", generation=1)
        lake.write([record({"id": 1, "text": "a"}), state(1)], [overwrite(2)], complete=False, **options).failed()
        lake.write([record({"id": 2, "text": "b"})], [overwrite(2)], **options).ok()
        assert lake.keys() == ["d/users/a/1.jsonl", "d/users/b/1.jsonl", "d/users/c/0.jsonl"]

    def test_partition_scope_without_ids_counts_only_this_run(self, lake):
        options = {"s3_path_format": "${STREAM_NAME}/${FIELD:text}/", "overwrite_scope": "partition"}
        for number, folders in enumerate(["ab", "b", ""]):
            lake.write([record({"id": number, "text": folder}) for folder in folders], [without_ids()], **options).ok()
        assert lake.keys() == ["d/users/a/0.jsonl", "d/users/b/1.jsonl"]


class TestTransfer:
    @pytest.fixture
    def staging(self, tmp_path):
        (folder := tmp_path / "staging").mkdir()
        return folder

    @pytest.fixture
    def transfer(self, lake, staging):
        """Stages each (relative path, text), and syncs them."""

        def sync(files, entry=None, **options):
            entry, lines = {**(entry or stream()), "include_files": True}, []
            for relative, text in files:
                (staged := staging / uuid.uuid4().hex).write_text(text)
                reference = {"staging_file_url": str(staged), "source_file_relative_path": relative}
                lines.append(record({"id": 1}, entry["stream"]["name"], file_reference=reference))
            env = {"AIRBYTE_STAGING_DIRECTORY": str(staging)}
            return lake.write(lines, [entry], env=env, **{**FOLDER, **options})

        return sync

    def test_the_newest_copy_wins(self, lake, transfer):
        transfer([("a.pdf", "first")]).ok()
        transfer([("a.pdf", "second"), ("x/../a.pdf", "third")]).ok()
        head = lake.head("d/users/a.pdf")
        assert lake.body("d/users/a.pdf") == b"third"
        assert head["ContentType"] == "application/pdf" and head["Metadata"]["ds3-transferred"] == "true"

    def test_an_overwrite_removes_old_files_and_keeps_new_copies(self, lake, transfer):
        transfer([("old/a.txt", "a"), ("b.txt", "same"), ("empty", "")], overwrite(1)).ok()
        lake.put("d/users/notes.txt")
        transfer([("b.txt", "same")], overwrite(2)).ok()
        assert lake.keys() == ["d/users/1.jsonl", "d/users/b.txt", "d/users/notes.txt"]

    def test_a_file_of_records_is_never_replaced(self, lake, transfer, staging):
        lake.write([ONE], **FOLDER).ok()
        assert "d/users/0.jsonl" in transfer([("0.jsonl", "text")]).failed()
        assert lake.ids() == [1] and len(list(staging.iterdir())) == 1

    def test_records_step_around_a_transferred_file(self, lake, transfer):
        transfer([("0.jsonl", "text")]).ok()
        assert lake.body("d/users/0.jsonl") == b"text" and lake.ids("d/users/1") == [1]

    def test_another_streams_file_is_never_replaced(self, lake, transfer):
        transfer([("a.txt", "first")], s3_path_format="shared/").ok()
        transfer([("a.txt", "second")], stream("orders"), s3_path_format="shared/").failed()
        assert lake.body("d/shared/a.txt") == b"first"

    @pytest.mark.parametrize("layout", FORMATS.values(), ids=FORMATS)
    def test_the_row_names_the_file(self, lake, transfer, layout):
        transfer([("/a.txt", "a")], format=layout).ok()
        assert lake.read("d/users/0.")[0]["_airbyte_file_path"] == "d/users/a.txt"

    def test_a_link_out_of_the_staging_folder_is_refused(self, lake, staging, tmp_path):
        (outside := tmp_path / "outside.txt").write_text("mine")
        os.symlink(outside, staging / "link")
        line = record({}, file={"file_url": str(staging / "link"), "file_relative_path": "a.txt"})
        assert "staging folder" in lake.write([line], env={"AIRBYTE_STAGING_DIRECTORY": str(staging)}).failed()
        assert outside.exists() and not lake.keys()


class TestMistakes:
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
            ({"env": {"DATA_CHANNEL_MEDIUM": "SOCKET"}}, "stdin"),
        ],
    )
    def test_check_and_write_name_a_bad_setting(self, lake, options, named):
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
    def test_check_warns(self, lake, options, named):
        result = Running(["check", "--config", lake.config(**options)]).finish().ok()
        assert named in result.warnings and result.of("connectionStatus")[0]["status"] == "SUCCEEDED"

    @pytest.mark.parametrize(
        "text, named",
        [
            ("", "empty"),
            ('{\n"streams": [],\n}', "line 3"),
            ('{"catalog": {}}', '"streams"'),
            ('{"streams": [{"name": "users"}]}', "discover"),
            (json.dumps({"streams": [stream(), stream()]}), "streams[1]"),
            (json.dumps({"streams": [stream(mode="upsert")]}), "destination_sync_mode"),
            (json.dumps({"streams": [stream(generation=1, minimum=2)]}), "minimum_generation_id"),
        ],
        ids=lambda value: value[:25],
    )
    def test_a_bad_catalog_is_named(self, lake, tmp_path, text, named):
        (catalog := tmp_path / "catalog.txt").write_text(text)
        result = Running(["write", "--config", lake.config(), "--catalog", catalog]).finish()
        assert named in result.failed() and str(catalog) in result.failed() and failure_type(result) == "config_error"

    @pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
    def test_files_from_windows_and_flags_in_any_order(self, lake, tmp_path, encoding):
        config, catalog = lake.config(), tmp_path / "catalog.txt"
        config.write_text(config.read_text(), encoding)
        catalog.write_text(json.dumps({"streams": [stream()]}), encoding)
        arguments = ["--catalog", catalog, "--state", tmp_path / "absent", "--write", "--config", config]
        assert Running(arguments).send([ONE]).finish().ok().stderr == ""
        assert lake.ids() == [1]
