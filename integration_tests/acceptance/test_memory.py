"""The memory limit holds for large catalogs, wide schemas and records that are full of bad values."""

import io
import json
import random

import pyarrow.parquet as pq
import pytest

from harness import AVRO, CSV, FORMATS, PARQUET, decode, overwrite, record, stream
from typed import stored

TYPED = pytest.mark.parametrize("layout", [AVRO, PARQUET], ids=["avro", "parquet"])
SMALL, CEILING = {"memory_limit_mb": 128}, 160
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
