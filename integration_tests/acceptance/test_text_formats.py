"""The rows and bytes of JSON Lines, JSON and CSV."""

import json
import re
import uuid
from decimal import Decimal

import pytest
import zstandard

from harness import CSV, EMITTED_AT, FLAT, META, record, rows, stream

ADA = {"id": 1, "name": {"first": "Ada", "last": "Ñu"}}
ADA_FIELDS = {"id": {"type": "integer"}, "name": {"type": "object"}}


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


def test_raw_ids_are_distinct_version_7_uuids(lake):
    lake.write(rows(range(20_000))).ok()
    ids = {uuid.UUID(row["_airbyte_raw_id"]) for row in lake.read()}
    assert len(ids) == 20_000 and {one.version for one in ids} == {7}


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
