"""What write takes on stdin, which stream a record belongs to, and the lines that fail a sync."""

import gzip
import json
import re

import pytest

from common import LOG, MIB, ONE, counts, failure_type, source_error
from harness import FORMATS, overwrite, record, rows, state, stream


def test_ordinary_noise_is_tolerated(lake):
    one, two, three = rows([1, 2, 3])
    shuffled = (
        '{ "record": {"data": {"id": 4}, "emitted_at": 1.7e12, "namespace": null, "stream": "users", "meta": null},'
        ' "state": null, "type": "RECORD" }'
    )
    log = json.dumps({"type": "LOG", "log": {"level": "INFO", "message": "hello"}})
    lake.write(
        [b"\xef\xbb\xbf" + one.encode() + b"\r\n", "", "a stray print", log, two, shuffled, three.encode()],
        [stream(mode="append_dedup", generation=None)],
        complete=False,
    ).ok()
    assert lake.ids() == [1, 2, 3, 4]


@pytest.mark.parametrize(
    "bad, cause",
    [
        ('{"type":"RECORD","record":{"stream":"users","emitted_at":1,"data":{"id":', "line 3"),
        (record('{"id":2,"text":[1,,2]}'), "line 3"),
        ("50%" + record({"id": 2}), "line 3"),
        (record({"id": 2}, "ghost"), "ghost"),
        (record({"id": 2}, "users", "audit"), "audit"),
        (record('{"id":2,"text":' + "[" * 100_000 + "]" * 100_000 + "}"), "line 3"),
    ],
    ids=["cut", "malformed", "glued-to-a-print", "unknown-stream", "unknown-namespace", "too-deep"],
)
def test_bad_input_fails_clearly_and_loses_nothing(lake, bad, cause):
    lake.write(rows([0]), [overwrite(2)]).ok()
    result = lake.write([*rows([1]), state(1), bad, state(2)], [overwrite(3)])
    assert cause in result.failed()
    assert [s["stream"]["stream_state"]["cursor"] for s in result.states] == [1] and lake.ids() == [0, 1]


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
def test_spellings_of_a_record(lake, line):
    lake.write([line]).ok()
    assert lake.ids() == [1]


@pytest.mark.parametrize("metadata", [True, False])
def test_a_repeated_key_is_written_once(lake, metadata):
    lake.write([record('{"id":0,"o":{"a":1,"a":2},"id":1}')], metadata_columns=metadata).ok()
    (key,) = lake.keys()
    assert lake.body(key).endswith(b'"id":1,"o":{"a":2}}\n') and lake.body(key).count(b'"id"') == 1


def test_the_last_line_needs_no_newline(lake):
    assert counts(lake.write([ONE, state(1).encode()], complete=False).ok()) == [1]


def test_a_stray_print_is_named_and_an_unknown_message_is_not(lake):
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
def test_a_bad_line_is_named_and_only_earlier_states_come_back(lake, line, cause):
    result = lake.write(["", ONE, state(1), line, record({"id": 2}), state(2)])
    assert "line 4" in result.failed() and cause in result.failed() and failure_type(result) == "system_error"
    assert counts(result) == [1] and lake.ids() == [1]


@pytest.mark.parametrize("layout", FORMATS.values(), ids=FORMATS)
def test_deep_nesting_is_kept(lake, layout):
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
def test_a_record_finds_its_stream(lake, namespaces, sent, key):
    streams = [stream(namespace=namespace) for namespace in namespaces]
    lake.write(rows([1], namespace=sent), streams, s3_path_format="${NAMESPACE}/${STREAM_NAME}/").ok()
    assert lake.keys() == [key]


def test_a_name_that_fits_two_streams_is_not_guessed(lake):
    result = lake.write(rows([1], namespace=None), [stream(namespace="a"), stream(namespace="b")])
    assert "line 1" in result.failed() and not lake.keys()


def test_append_dedup_appends_with_a_warning(lake):
    assert "append_dedup" in lake.write([ONE, ONE], [stream(mode="append_dedup")]).ok().warnings
    assert lake.ids() == [1, 1]


def test_an_endless_line_is_refused(lake):
    result = lake.write([record("{}")[:-4].encode() + b'{"text":"', *[b"x" * MIB] * 2000], complete=False)
    assert "line 1" in result.failed() and result.peak_mib <= 640


def test_a_sources_error_fails_the_sync(lake):
    trace = {
        "type": "TRACE",
        "trace": {"type": "ERROR", "emitted_at": 1, "error": {"message": "count is no integer"}},
    }
    result = lake.write([*rows([1]), state(1), json.dumps(trace)], complete=False)
    assert "count is no integer" in result.failed() and len(result.states) == 1 and lake.ids() == [1]


def test_plain_json_lines_are_refused_and_delete_nothing(lake):
    streams = [stream(mode="overwrite", generation=None)]
    lake.write(rows([1]), streams).ok()
    result = lake.write(['{"id":2,"type":"click"}'] * 3, streams, complete=False, assume_complete=True)
    assert "RECORD" in result.failed() and lake.ids() == [1]


def test_emitted_at_in_seconds(lake):
    lake.write([record({"id": 1}, emitted_at=1709634030)]).ok()
    assert lake.read()[0]["_airbyte_extracted_at"] == 1709634030000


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
def test_input_that_is_no_sync_deletes_nothing(lake, lines, cause):
    streams = [stream(mode="overwrite", generation=None)]
    lake.write(rows([1]), streams).ok()
    assert cause in lake.write(lines, streams, complete=False, assume_complete=True).failed()
    assert lake.ids() == [1]


@pytest.mark.parametrize("lines", [[], ["", " \r"], [LOG]])
def test_input_with_no_records_is_a_success(lake, lines):
    assert not lake.write(lines, complete=False).ok().warnings


def test_a_sources_error_is_told_beside_a_cut_line(lake):
    result = lake.write([source_error("out of memory"), '{"type":"REC'], complete=False)
    assert "line 2" in result.failed() and "out of memory" in result.warnings


@pytest.mark.parametrize("sent, stored", [(1709634030.25, 1709634030250), (999_999_999, 999_999_999), (10**10, 10**10)])
def test_the_edges_of_emitted_at_in_seconds(lake, sent, stored):
    lake.write([record({"id": 1}, emitted_at=sent)]).ok()
    assert lake.read()[0]["_airbyte_extracted_at"] == stored


def test_emitted_at_in_microseconds(lake):
    assert "emitted_at" in lake.write([record({"id": 1}, emitted_at=1709634030123456)]).ok().warnings
