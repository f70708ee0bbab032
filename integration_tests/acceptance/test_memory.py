"""The memory limit holds for many streams, large catalogs, wide schemas, bad values and a slow store."""

import io
import json
import os
import random
import shlex
import time

import pyarrow.parquet as pq
import pytest

from common import EVERY_FORMAT, INT, TYPED
from harness import AVRO, CSV, FORMATS, PARQUET, decode, overwrite, record, rows, state, stream
from typed import stored

SMALL = {"memory_limit_mb": 128}
CEILING = 160
KINDS = ["string", "integer", "number"]


def columns(count, prefix="column"):
    return {f"{prefix}_{i}": {"type": ["null", KINDS[i % 3]]} for i in range(count)}


def doubling(levels, name_length):
    def twice(level):
        below = {"$ref": f"#/definitions/{level}"}
        return {"type": "object", "properties": {"a" * name_length: below, "b" * name_length: below}}

    definitions = [{"type": "integer"}, *map(twice, range(levels))]
    return {
        "type": "object",
        "properties": {"id": {"type": "integer"}, "tree": twice(levels)},
        "definitions": definitions,
    }


def long_named_columns(count):
    return {f"column_name_{i}": {"type": ["null", ["string", "integer", "number"][i % 3]]} for i in range(count)}


@EVERY_FORMAT
def test_500_interleaved_streams_in_fixed_memory(lake, layout):
    names = [f"s{i}" for i in range(500)]
    lines = (line for i in range(400) for name in names for line in rows([i], name, noise=1000))
    result = lake.write(lines, [stream(name) for name in names], format=layout, memory_limit_mb=128).ok()
    assert result.peak_mib <= 160 and len(lake.keys()) == 500 and lake.ids("d/public/s499/") == list(range(400))


def test_a_slow_store_slows_the_reader(lake, proxy):
    store = proxy(lambda request: time.sleep(1) if request.operation == "part" else None)
    result = lake.write(rows(range(100_000), noise=2000), s3_endpoint=store.url, memory_limit_mb=128).ok()
    assert result.peak_mib <= 160 and sum(lake.sizes().values()) > 400_000_000


def test_connections_that_stop_reading_do_not_keep_their_parts_in_the_budget(lake, proxy):
    store = proxy(deaf_to_parts=3)
    options = {"memory_limit_mb": 128, "request_timeout_ms": 3000}
    result = lake.write([*rows(range(1000), noise=50_000), state(1)], s3_endpoint=store.url, **options).ok()
    assert result.states and lake.ids() == list(range(1000))


@pytest.mark.parametrize("trouble", [None, "missing", "full", "limited"])
def test_without_room_to_spill_files_close_early_and_nothing_is_lost(lake, tmp_path, monkeypatch, trouble):
    env = {"TMPDIR": str(tmp_path / "missing" if trouble == "missing" else tmp_path)}
    if trouble == "limited":
        env["CONNECTOR_STORAGE_LIMIT_BYTES"] = "2000000"
    if trouble == "full":
        # Filling a real disk takes root. A limit on file size fails the same write, part of the way through.
        script = f"#!/bin/sh\ntrap '' XFSZ\nulimit -f 2001\nexec {shlex.quote(os.environ['CONNECTOR'])} \"$@\"\n"
        (wrapper := tmp_path / "connector").write_text(script)
        wrapper.chmod(0o755)
        monkeypatch.setenv("CONNECTOR", str(wrapper))
    names = [f"s{i}" for i in range(10)]
    lines = [line for i in range(3000) for line in rows([i], names[i % 10], noise=10_000)]
    streams = [stream(name) for name in names]
    result = lake.write([*lines, *(state(1, name) for name in names)], streams, memory_limit_mb=128, env=env).ok()
    assert ("temp folder" in result.warnings) == (len(lake.keys()) > 10) == (trouble is not None)
    assert {row["id"]: row["text"] for row in lake.read()} == {
        i: json.loads(line)["record"]["data"]["text"] for i, line in enumerate(lines)
    }
    assert len(result.states) == 10 and lake.ids() == list(range(3000))


def test_parquet_streams_that_each_fill_blocks_stay_within_the_limit(lake):
    names = [f"s{number}" for number in range(100)]
    lines = (line for i in range(300) for name in names for line in rows([i], name, noise=10_000))
    result = lake.write(lines, [stream(name) for name in names], format=PARQUET, memory_limit_mb=128).ok()
    assert result.peak_mib <= 160 and len(lake.keys()) == 100 and lake.ids("d/public/s99/") == list(range(300))


def test_sparse_rows_of_ten_thousand_columns(lake):
    rng = random.Random(1)
    data = [{f"column_{rng.randrange(1, 10_000, 3)}": i for _ in range(5)} for i in range(40_000)]
    result = lake.write(map(record, data), [stream(fields=columns(10_000))], format=PARQUET, **SMALL).ok()
    (key,) = lake.keys()
    file = pq.ParquetFile(io.BytesIO(lake.body(key)))
    assert result.peak_mib <= CEILING and not result.warnings
    for name in ["column_0", "column_1", "column_9997"]:
        assert file.read([name])[name].to_pylist() == [row.get(name) for row in data]


@pytest.mark.parametrize("layout", [AVRO, PARQUET, CSV], ids=["avro", "parquet", "csv"])
def test_thousands_of_streams_that_all_have_records(lake, tmp_path, layout):
    streams = [stream(f"s{i}", columns(100, f"of_{i}")) for i in range(3000)]
    lines = [record({f"of_{i}_1": turn}, f"s{i}") for turn in range(3) for i in range(3000)]
    options = {"s3_endpoint": tmp_path.as_uri(), "s3_path_format": "${STREAM_NAME}/", **SMALL}
    assert lake.write(lines, streams, format=layout, **options).ok().peak_mib <= CEILING
    files = list(tmp_path.glob(f"{lake.bucket}/d/*/*"))
    assert len(files) == 3000
    for file in files[::500]:
        name = f"of_{file.parent.name[1:]}_1"
        assert [int(row[name]) for row in decode(file.name, file.read_bytes())] == [0, 1, 2]


def test_a_catalog_that_is_larger_than_the_limit(lake):
    fields = {name: {**kind, "description": "What this column holds. " * 20} for name, kind in columns(100).items()}
    streams = [stream(f"s{i}", fields) for i in range(3200)]
    assert len(json.dumps(streams)) > CEILING * 2**20
    assert lake.write([record({"column_1": 7}, "s3199")], streams, format=PARQUET, **SMALL).ok().peak_mib <= CEILING
    assert stored(lake)[0]["column_1"] == 7


def test_an_overwrite_of_thousands_of_streams_under_one_prefix(lake, tmp_path):
    names = [f"s{i}" for i in range(2000)]
    options = {"s3_endpoint": tmp_path.as_uri(), "s3_path_format": "${YEAR}/${STREAM_NAME}/${UUID}_", **SMALL}
    for generation in [2, 3]:
        streams = [overwrite(generation, name=name) for name in names]
        assert lake.write([record({"id": 1}, name) for name in names], streams, **options).ok().peak_mib <= CEILING
    assert len(list(tmp_path.glob(f"{lake.bucket}/d/*/*/*"))) == len(names)


@TYPED
@pytest.mark.parametrize("levels, name_length", [(40, 1), (16, 8), (40, 1000)])
def test_references_that_double(lake, layout, levels, name_length):
    streams = [stream(f"s{i}", schema=doubling(levels, name_length)) for i in range(12)]
    result = lake.write([record({"id": i}, f"s{i}") for i in range(12)], streams, format=layout, **SMALL).ok()
    assert result.peak_mib <= CEILING and "unfold into too many columns" in result.warnings
    assert len(lake.keys()) == 12


@pytest.mark.parametrize("layout", FORMATS.values(), ids=FORMATS)
def test_nans_under_a_long_key(lake, layout):
    key = "k" * 50_000
    line = record('{"id":1,"' + key + '":[' + ",".join(["NaN"] * 12_000) + "]}")
    result = lake.write([line], format=layout, rescue_column=True, **SMALL).ok()
    (row,) = lake.read()
    meta = json.loads(row["_airbyte_meta"]) if layout is CSV else row["_airbyte_meta"]
    assert len(meta["changes"]) <= 100 and all(0 < len(change["field"]) <= 1024 for change in meta["changes"])
    assert result.peak_mib <= CEILING and "12000 values" in result.warnings
    if "_airbyte_rescued" in row:
        assert json.loads(row["_airbyte_rescued"]) == {key: ["NaN"] * 12_000}


def test_the_sources_changes_do_not_count_towards_the_hundred(lake):
    change = {"change": "TRUNCATED", "reason": "SOURCE_FIELD_SIZE_LIMITATION"}
    line = record({"v": ["x"] * 300}, meta={"changes": [{"field": f"f{i}", **change} for i in range(150)]})
    streams = [stream(fields={"v": {"type": "array", "items": {"type": "integer"}}})]
    result = lake.write([line], streams, format=PARQUET).ok()
    assert len(stored(lake)[0]["_airbyte_meta"]["changes"]) == 250 and "v.[] (300)" in result.warnings


def test_wide_parquet(lake):
    lines = (record({"column_name_1": i}) for i in range(12_000))
    assert (
        lake.write(lines, [stream(fields=long_named_columns(10_000))], format=PARQUET, **SMALL).ok().peak_mib <= CEILING
    )


@TYPED
def test_a_large_catalog(lake, layout):
    streams = [stream(f"s{i}", long_named_columns(100)) for i in range(2000)]
    lines = [record({"column_name_1": i}, f"s{i}") for i in range(0, 2000, 20)]
    assert lake.write(lines, streams, format=layout, **SMALL).ok().peak_mib <= CEILING


@TYPED
def test_many_bad_values_in_one_record(lake, layout):
    streams = [stream(fields={"v": {"type": "array", "items": INT}})]
    line = record('{"v":[' + ",".join(['"x"'] * 750_000) + "]}")
    assert lake.write([line], streams, format=layout, **SMALL).ok().peak_mib <= CEILING
    assert 0 < len(stored(lake)[0]["_airbyte_meta"]["changes"]) <= 100
