"""spec, check and write with text formats: keys, checkpoints, overwrite and input."""

import json
import re
import uuid
from decimal import Decimal
from pathlib import Path

import jsonschema
import pytest

from harness import (
    CSV,
    EMITTED_AT,
    FLAT,
    FORMATS,
    META,
    Running,
    free_port,
    overwrite,
    record,
    rows,
    state,
    status,
    stream,
)

UPSTREAM = json.loads((Path(__file__).parent / "upstream-spec-shape.json").read_text())
FOLDER = "${STREAM_NAME}/"
ADA = {"id": 1, "name": {"first": "Ada", "last": "Ñu"}}
ADA_FIELDS = {"id": {"type": "integer"}, "name": {"type": "object"}}


@pytest.mark.parametrize("verb", ["spec", "--spec"])
def test_spec_accepts_upstream_configs(lake, verb):
    (spec,) = Running([verb]).finish().ok().of("spec")
    schema = spec["connectionSpecification"]
    jsonschema.Draft7Validator.check_schema(schema)
    assert set(UPSTREAM["properties"]) <= set(schema["properties"])
    assert set(schema["required"]) == set(UPSTREAM["required"])
    assert schema["properties"]["secret_access_key"]["airbyte_secret"] is True
    assert set(spec["supported_destination_sync_modes"]) == {"overwrite", "append"}
    for layout in FORMATS.values():
        jsonschema.validate(json.loads(lake.config(format=layout).read_text()), schema)


def test_check_succeeds_and_leaves_nothing(lake):
    assert lake.check()["status"] == "SUCCEEDED"
    assert not lake.keys() and not lake.open_uploads()


@pytest.mark.parametrize(
    "options, cause",
    [
        ({"s3_bucket_name": "no-such-bucket"}, "no-such-bucket"),
        ({"secret_access_key": "wrong"}, "secret"),
        ({"s3_bucket_name": None}, "s3_bucket_name"),
        ({"s3_path_format": "${STREAM_NAME}/${NOPE}/"}, "nope"),
        ({"file_name_pattern": "{nope}"}, "nope"),
        ({"format": {"format_type": "XLSX"}}, "format"),
    ],
)
def test_check_names_the_cause(lake, options, cause):
    answer = lake.check(**options)
    assert answer["status"] == "FAILED" and cause in answer["message"].lower()


def test_check_names_an_endpoint_that_refuses(lake):
    address = f"127.0.0.1:{free_port()}"
    answer = lake.check(s3_endpoint=f"http://{address}")
    assert answer["status"] == "FAILED" and address in answer["message"]


def test_jsonl_defaults(lake):
    change = {"field": "x", "change": "TRUNCATED", "reason": "SOURCE_FIELD_SIZE_LIMITATION"}
    result = lake.write(
        [record(ADA, meta={"changes": [change]})],
        [stream(fields=ADA_FIELDS, generation=7)],
        format={"format_type": "JSONL"},
    ).ok()
    (key,), (row,) = lake.keys(), lake.read()
    assert re.fullmatch(r"d/public/users/\d{4}_\d\d_\d\d_\d{13}_0\.jsonl\.gz", key)
    assert list(row) == META + ["_airbyte_data"] and uuid.UUID(row["_airbyte_raw_id"])
    assert list(row.values())[1:] == [EMITTED_AT, {"sync_id": 42, "changes": [change]}, 7, ADA]
    assert lake.head(key)["Metadata"]["ab-generation-id"] == "7"
    assert "ContentEncoding" not in lake.head(key) and result.stderr == ""


def test_jsonl_keeps_numbers_and_protects_metadata(lake):
    lake.write(
        [
            record('{"id":123456789012345678901234567890,"p":0.10000000000000000001,"_airbyte_raw_id":"theirs"}'),
            record("{}"),
        ]
    ).ok()
    full, empty = lake.read()
    assert (full["id"], full["p"]) == (123456789012345678901234567890, Decimal("0.10000000000000000001"))
    assert uuid.UUID(full["_airbyte_raw_id"]) and full["_airbyte_raw_id_1"] == "theirs"
    assert list(empty) == META


def test_csv_bytes_match_upstream(lake):
    fields = {name: {"type": "string"} for name in ["id", "s", "b", "n", "gone", "o"]}
    lake.write(
        [record('{"o":{"k":[1]},"id":1,"s":"a\\"b,\\nc","b":true,"n":null,"undeclared":2}')],
        [stream(fields=fields)],
        format=CSV,
    ).ok()
    header, line = lake.body(lake.keys()[0]).decode().split("\r\n", 1)
    assert header == ",".join(f'"{name}"' for name in META + list(fields))
    assert (
        line[38:]
        == f',{EMITTED_AT},"{{""sync_id"":42,""changes"":[]}}",0,1,"a""b,\nc","true","","","{{""k"":[1]}}"\r\n'
    )


def test_csv_unflattened_gzip(lake):
    lake.write([record(ADA)], format={"format_type": "CSV", "flattening": "No flattening"}).ok()
    (row,) = lake.read()
    assert lake.keys()[0].endswith(".csv.gz") and json.loads(row["_airbyte_data"]) == ADA


@pytest.mark.parametrize("name", ["JSONL", "CSV"])
def test_large_gzip_is_one_member_in_order(lake, name):
    lake.write(rows(range(150_000), noise=200), format={"format_type": name, "flattening": FLAT}).ok()
    found = lake.read()
    assert len(lake.keys()) == 1 and [int(row["id"]) for row in found] == list(range(150_000))
    assert len({row["_airbyte_raw_id"] for row in found}) == 150_000


@pytest.mark.parametrize(
    "name, namespace, options, key",
    [
        ("u", None, {}, r"d/u/\d{4}_\d\d_\d\d_\d{13}_0\.jsonl"),
        ("u", "p", {"s3_path_format": "", "file_name_pattern": ""}, r"d/p/u/\d{4}_\d\d_\d\d_\d{13}_0\.jsonl"),
        ("u", None, {"s3_bucket_path": "/d//e/", "s3_path_format": "${NAMESPACE}/" + FOLDER}, r"d/e/u/0\.jsonl"),
        ("u", "p", {"s3_path_format": "$<NAMESPACE>/$<STREAM_NAME>/"}, r"d/p/u/0\.jsonl"),
        ("u", "p", {"s3_bucket_path": "x=${NAMESPACE}", "s3_path_format": "${STREAM_NAME}"}, r"x=p/u0\.jsonl"),
        ("Café Ñu", "p", {"s3_path_format": FOLDER}, r"d/Cafe_Nu/0\.jsonl"),
        ("../up", "p", {"s3_path_format": FOLDER}, r"d/__/up/0\.jsonl"),
        (
            "u",
            "p",
            {"s3_path_format": FOLDER + "${SYNC_ID}/${HOUR}${MINUTE}${SECOND}${MILLISECOND}_${UUID}_"},
            r"d/u/42/\d{10}_[0-9a-f-]{36}_0\.jsonl",
        ),
        (
            "u",
            "p",
            {
                "s3_path_format": FOLDER,
                "file_name_pattern": "{date}-{date:yyyy_MM}-{timestamp}-{sync_id}-{part_number}",
            },
            r"d/u/\d{4}_\d\d_\d\d-\d{4}_\d\d-\d{13}-42-0\.jsonl",
        ),
        (
            "u",
            "p",
            {"s3_path_format": FOLDER, "file_name_pattern": "{date:yyyy-MM-dd}_{timestamp:micros}{format_extension}"},
            r"d/u/\d{4}-\d\d-\d\d_\d{16}\.jsonl",
        ),
        ("u", "p", {"s3_path_format": FOLDER, "file_name_pattern": "export.json"}, r"d/u/export\.json"),
    ],
)
def test_keys(lake, name, namespace, options, key):
    lake.write(rows([1], name, namespace), [stream(name, namespace=namespace)], **options).ok()
    (found,) = lake.keys()
    assert re.fullmatch(key, found), found


@pytest.mark.parametrize("pattern, names", [(None, ["0", "1", "2"]), ("all", ["all-1", "all-2", "all"])])
def test_append_never_replaces_a_file(lake, pattern, names):
    for i in range(3):
        lake.write(rows([i]), s3_bucket_path="a+b (c)", s3_path_format=FOLDER, file_name_pattern=pattern).ok()
    assert lake.keys() == [f"a+b (c)/users/{name}.jsonl" for name in names] and lake.ids() == [0, 1, 2]


def test_states_come_back_whole_with_counts(lake):
    first, second = state(1, id=1, sourceStats={"recordCount": 3.0}, future={"x": 1}), state(2, id=2)
    lines = [*rows(range(3)), *rows([9], "orders"), first, *rows([3, 4]), second]
    found = lake.write(lines, [stream(), stream("orders")]).ok().states
    assert [s.pop("destinationStats")["recordCount"] for s in found] == [3, 2]
    assert found == [json.loads(first)["state"], json.loads(second)["state"]]


def test_global_state_counts_every_stream(lake):
    inner = [{"stream_descriptor": {"name": "not-in-catalog"}, "stream_state": {}}]
    line = json.dumps({"type": "STATE", "state": {"type": "GLOBAL", "id": 1, "global": {"stream_states": inner}}})
    (found,) = lake.write([*rows([1]), *rows([2], "orders"), line], [stream(), stream("orders")]).ok().states
    assert found["destinationStats"]["recordCount"] == 2


def test_frequent_states_do_not_make_small_files(lake):
    result = lake.write(line for i in range(2000) for line in [*rows([i]), state(i)]).ok()
    assert [s["stream"]["stream_state"]["cursor"] for s in result.states] == list(range(2000))
    assert len(lake.keys()) == 1


def test_no_records_no_file(lake):
    assert len(lake.write([state(1)], format=CSV).ok().states) == 1 and not lake.keys()


def test_overwrite_deletes_only_its_own_stream(lake):
    layout = {"s3_path_format": "${STREAM_NAME}"}
    lake.write(
        [*rows([1], "u"), *rows([2], "u2")], [stream("u", generation=2), stream("u2", generation=2)], **layout
    ).ok()
    lake.put("d/u_notes.txt")
    lake.write(rows([3], "u"), [overwrite(3, name="u")], **layout).ok()
    *data, notes = lake.keys()
    assert notes == "d/u_notes.txt" and sorted(json.loads(lake.body(key))["id"] for key in data) == [2, 3]


@pytest.mark.parametrize(
    "entry, kept",
    [
        (stream(mode="append", generation=5, minimum=5), [5]),
        (stream(mode="overwrite", generation=5, minimum=5), [5]),
        (stream(mode="append", generation=5, minimum=4), [4, 5, 9]),
        (stream(mode="append", generation=5, minimum=0), [0, 3, 4, 5, 9]),
        (stream(mode="overwrite", generation=None), []),
        (stream(mode="overwrite", generation=1, minimum=1, sync=1), []),
        (stream(mode="append", generation=1, minimum=1, sync=1), [0, 3, 4, 5, 9]),
    ],
)
def test_generations(lake, entry, kept):
    for g in [0, 3, 4, 5, 9]:
        lake.put(f"d/public/users/2024_01_01_170000000000{g}_0.jsonl", b'{"id":%d}\n' % g, g or None)
    lake.write(rows([100]), [entry]).ok()
    assert lake.ids() == kept + [100]


def test_overwrite_keeps_a_users_own_file(lake):
    lake.put("d/users/2023.parquet")
    lake.write(rows([1]), [overwrite(2)], s3_path_format=FOLDER).ok()
    assert "d/users/2023.parquet" in lake.keys()


def test_overwrite_after_a_change_of_format_and_a_clear(lake):
    lake.write(rows([1]), [overwrite(2)], format=CSV).ok()
    lake.write(rows([2]), [overwrite(3)]).ok()
    assert lake.ids() == [2]
    lake.write([], [overwrite(4)]).ok()
    assert not lake.keys()


@pytest.mark.parametrize("ending", [[], [status("INCOMPLETE")]])
def test_unfinished_overwrite_keeps_old_data_and_resumes(lake, ending):
    lake.write(rows([1]), [overwrite(2)]).ok()
    result = lake.write([*rows([2]), state(2), *ending], [overwrite(3)], complete=False)
    assert "users" in result.failed() and len(result.states) == 1 and lake.ids() == [1, 2]
    lake.write(rows([3]), [overwrite(3)]).ok()
    assert lake.ids() == [2, 3]


@pytest.mark.parametrize(
    "lines, options, ids",
    [
        ([*rows([2]), state(2)], {}, [2]),
        ([*rows([2])], {}, [2]),
        ([*rows([2])], {"env": {"WORKER_JOB_ID": "7"}}, [1, 2]),
        ([state(0)], {}, []),
        ([], {}, [1]),
        ([*rows([2]), state(2), *rows([3])], {}, [1, 2, 3]),
        ([*rows([2]), state(2), *rows([3])], {"assume_complete": True}, [2, 3]),
    ],
)
def test_custom_connector_route_has_no_ids_and_no_status(lake, lines, options, ids):
    lake.write(rows([1]), [stream(generation=None)], complete=False).ok()
    result = lake.write(lines, [stream(mode="overwrite", generation=None)], complete=False, **options).ok()
    assert lake.ids() == ids and (1 not in ids or "users" in result.warnings)


def test_streams_that_would_share_keys_are_kept_apart(lake):
    def both(g):
        return [overwrite(g, name="日本"), overwrite(g, name="中国")]

    lake.write([*rows([1], "日本"), *rows([2], "中国")], both(2)).ok()
    lake.write(rows([3], "日本"), both(3)[:1]).ok()
    assert lake.ids() == [2, 3]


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


def test_local_folder(lake, tmp_path):
    local = {"s3_endpoint": (tmp_path / "out").as_uri(), "access_key_id": None, "secret_access_key": None}
    lake.write(rows([1]), [overwrite(2)], **local).ok()
    lake.write(rows([2]), [overwrite(3)], **local).ok()
    (file,) = (tmp_path / "out" / lake.bucket / "d").rglob("*.jsonl")
    assert json.loads(file.read_text())["id"] == 2
