"""Codecs, pages and dictionaries of Avro and Parquet, through every reader that takes the format."""

import io
import random

import duckdb
import fastavro
import pyarrow.parquet as pq
import pytest

from common import INT, TEXT, array, only_body, tables
from harness import PARQUET, record, rows, stream

DATA_PAGE = 0
DICTIONARY_PAGE = 2
PLAIN = 0
PLAIN_DICTIONARY = 2


def varint(source):
    value, shift = 0, 0
    while (byte := source.read(1)[0]) >= 0x80:
        value, shift = value | (byte & 0x7F) << shift, shift + 7
    return value | byte << shift


def thrift_struct(source):
    """A page header by field number. No reader shows pages, and headers hold only these three kinds."""
    fields, number = {}, 0
    while head := source.read(1)[0]:
        number, kind = number + (head >> 4), head & 0xF
        fields[number] = thrift_struct(source) if kind == 12 else kind == 1 if kind <= 2 else varint(source) // 2
    return fields


def pages(body, column):
    """For each row group, the column's pages as (kind, encoding, size before compression)."""
    metadata, source, groups = pq.read_metadata(io.BytesIO(body)), io.BytesIO(body), []
    for group in map(metadata.row_group, range(metadata.num_row_groups)):
        (chunk,) = (c for c in map(group.column, range(group.num_columns)) if c.path_in_schema == column)
        end = source.seek(chunk.dictionary_page_offset or chunk.data_page_offset) + chunk.total_compressed_size
        groups.append([])
        while source.tell() < end:
            header = thrift_struct(source)
            groups[-1].append((header[1], (header.get(5) or header[7])[2], header[2]))
            source.seek(header[3], io.SEEK_CUR)
    return groups


@pytest.fixture(scope="module")
def many_rows():
    draw = random.Random(1)
    fields = {
        "id": INT,
        "noise": TEXT,
        "drifting": TEXT,
        "never": TEXT,
        "flag": {"type": "boolean"},
        "grid": array(array(INT)),
        "items": array({"type": "object", "properties": {"price": {"type": "number"}, "never": INT}}),
    }
    data = [
        {
            "id": i,
            "noise": draw.randbytes(500).hex(),
            "drifting": None if i % 11 == 0 else f"{i // 4:0>200}",
            "never": None,
            "flag": draw.choice([True, False, None]),
            "grid": draw.choice([None, [], [None], [[]], [[i, None], [], [-i]]]),
            "items": [draw.choice([None, {"price": i / 4, "never": None}]) for _ in range(i % 3)],
        }
        for i in range(12_000)
    ]
    return fields, data, [record(row) for row in data]


@pytest.mark.parametrize(
    "codec, header",
    [
        ({"codec": "no compression"}, "null"),
        ({"codec": "snappy"}, "snappy"),
        ({"codec": "bzip2"}, "bzip2"),
        ({"codec": "Deflate", "compression_level": 0}, "deflate"),
        ({"codec": "deflate", "compression_level": 9}, "deflate"),
        ({"codec": "xz", "compression_level": 9}, "xz"),
        ({"codec": "zstandard", "compression_level": -5}, "zstandard"),
        ({"codec": "zstandard", "compression_level": 22, "include_checksum": True}, "zstandard"),
    ],
)
def test_avro_codecs(lake, codec, header):
    lake.write(rows(range(20_000), noise=8), format={"format_type": "Avro", "compression_codec": codec}).ok()
    body = only_body(lake)
    assert fastavro.reader(io.BytesIO(body)).codec == header and lake.ids() == list(range(20_000))
    assert (len(body) > 1_200_000) == (header == "null" or codec.get("compression_level") == 0) or header == "snappy"
    if header == "zstandard":
        assert bool(body[body.index(b"\x28\xb5\x2f\xfd") + 4] & 4) == codec.get("include_checksum", False)


@pytest.mark.parametrize("codec", ["UNCOMPRESSED", "SNAPPY", "GZIP", "BROTLI", "LZ4", "ZSTD"])
def test_parquet_codecs(lake, tmp_path, codec):
    lake.write(rows(range(20_000), noise=8), format={"format_type": "Parquet", "compression_codec": codec}).ok()
    (file := tmp_path / "f.parquet").write_bytes(only_body(lake))
    # Not pyarrow's codec name: it calls LZ4_RAW "LZ4", and the Hadoop-framed LZ4 "UNKNOWN".
    assert duckdb.sql(f"select distinct compression from parquet_metadata('{file}')").fetchall() == [(codec,)]
    assert lake.ids() == list(range(20_000))
    assert duckdb.sql(f"select count(*), sum(id) from '{file}'").fetchall() == [(20_000, sum(range(20_000)))]


def test_parquet_options_take_effect(lake):
    layout = {"format_type": "Parquet", "block_size_mb": 4, "dictionary_encoding": False}
    lake.write(rows(range(100_000), noise=100), format=layout).ok()
    meta = pq.ParquetFile(io.BytesIO(only_body(lake))).metadata
    sizes = [meta.row_group(i).total_byte_size for i in range(meta.num_row_groups)]
    assert all(2 * 2**20 < size < 6 * 2**20 for size in sizes[:-1]) and len(sizes) > 3
    column = meta.row_group(0).column(7)
    assert not column.has_dictionary_page and column.statistics.min == 0


@pytest.mark.parametrize("codec", ["UNCOMPRESSED", "SNAPPY", "GZIP", "BROTLI", "LZ4", "ZSTD"])
def test_every_reader_reads_large_pages_and_full_dictionaries(lake, tmp_path, many_rows, codec):
    fields, data, lines = many_rows
    layout = {**PARQUET, "compression_codec": codec, "block_size_mb": 8, "dictionary_page_size_kb": 200}
    lake.write(lines, [stream(fields=fields)], format=layout).ok()
    body = only_body(lake)
    noise = pages(body, "noise")
    assert len(noise) > 1, "one row group"
    assert (max(size for _, _, size in noise[0]) > 256 * 1024) == (codec != "LZ4")
    encodings = [encoding for kind, encoding, _ in pages(body, "drifting")[0] if kind == DATA_PAGE]
    assert (encodings[0], encodings[-1]) == (PLAIN_DICTIONARY, PLAIN)
    for reader, table in tables(body, tmp_path).items():
        assert table.select(list(fields)).to_pylist() == data, reader


def test_a_value_that_takes_several_lz4_blocks(lake, tmp_path):
    text = random.Random(1).randbytes(300_000).hex()
    lake.write([record({"text": text})], format={**PARQUET, "compression_codec": "LZ4"}).ok()
    (path := tmp_path / "file.parquet").write_bytes(only_body(lake))
    assert duckdb.read_parquet(str(path))["text"].fetchall() == [(text,)] and lake.read()[0]["text"] == text


@pytest.mark.parametrize("kilobytes", [1, 16])
def test_page_size_takes_effect(lake, kilobytes):
    lines = (record({"text": f"{i:0>100}"}) for i in range(2000))
    lake.write(lines, format={**PARQUET, "page_size_kb": kilobytes, "dictionary_encoding": False}).ok()
    (found,) = pages(only_body(lake), "text")
    assert {(kind, encoding) for kind, encoding, _ in found} == {(DATA_PAGE, PLAIN)}
    assert 0.85 < max(size for _, _, size in found) / (kilobytes * 1024) < 1.02


@pytest.mark.parametrize("kilobytes, overflows", [(4, True), (16, True), (64, False)])
def test_dictionary_page_size_takes_effect(lake, kilobytes, overflows):
    texts = [f"{i // 5:0>100}" for i in range(2000)]
    layout = {**PARQUET, "page_size_kb": 1, "dictionary_page_size_kb": kilobytes}
    lake.write((record({"text": text}) for text in texts), format=layout).ok()
    (((kind, _, size), *data_pages),) = pages(only_body(lake), "text")
    assert kind == DICTIONARY_PAGE
    assert 0.9 < size / (kilobytes * 1024) <= 1 if overflows else size == 400 * 104
    assert any(encoding == PLAIN for _, encoding, _ in data_pages) == overflows
    assert [row["text"] for row in lake.read()] == texts


@pytest.mark.parametrize("options", [{"block_size_mb": 0}, {"block_size_mb": 2**27}, {"dictionary_page_size_kb": 0}])
def test_parquet_sizes_that_upstream_lets_pass(lake, options):
    lake.write([record({"id": 7})], format={**PARQUET, **options}).ok()
    assert lake.ids() == [7]


def test_every_column_has_a_page_index(lake):
    fields = {"id": INT, "tags": array(TEXT), "never": TEXT}
    lines = (record({"id": id, "tags": [f"t{id}"] * (id % 3)}) for id in range(100_000))
    lake.write(lines, [stream(fields=fields)], format=PARQUET).ok()
    metadata = pq.read_metadata(io.BytesIO(only_body(lake)))
    groups = map(metadata.row_group, range(metadata.num_row_groups))
    chunks = [group.column(number) for group in groups for number in range(group.num_columns)]
    assert chunks and all(chunk.has_column_index and chunk.has_offset_index for chunk in chunks)
