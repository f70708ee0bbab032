"""What the benchmark runs: each case is a shape, a way to run it, and the outputs and tools to run it with."""

from dataclasses import dataclass, replace
from typing import Any

CONNECTOR = "destination-s3"
PEERS = {"clickhouse": "ClickHouse", "duckdb": "DuckDB", "polars": "Polars"}
TOOLS = (CONNECTOR, *PEERS)
# The cases that every peer runs, and what the chart calls them.
HEADLINES = {"mixed": "20 mixed columns", "nested": "Nested arrays of objects", "orders": "Short orders with lines"}


def text_format(format_type: str, compression: str) -> dict[str, Any]:
    return {
        "format_type": format_type,
        "flattening": "Root level flattening",
        "compression": {"compression_type": compression},
    }


# Each output is named by its file extension.
OUTPUTS: dict[str, dict[str, Any]] = {
    "parquet": {"format_type": "Parquet", "compression_codec": "SNAPPY"},
    "avro": {"format_type": "Avro", "compression_codec": {"codec": "snappy"}},
    "jsonl": text_format("JSONL", "No Compression"),
    "jsonl.gz": text_format("JSONL", "GZIP"),
    "csv.gz": text_format("CSV", "GZIP"),
}
OUTPUT_NAMES = {
    "parquet": "Parquet",
    "avro": "Avro",
    "jsonl": "JSON Lines",
    "jsonl.gz": "JSON Lines, gzip",
    "csv.gz": "CSV, gzip",
}


@dataclass(frozen=True)
class Case:
    shape: str
    outputs: tuple[str, ...] = ("parquet", "jsonl")
    tools: tuple[str, ...] = (CONNECTOR, "duckdb")
    # The case that the connector's own figures are compared with.
    baseline: str | None = None
    size_factor: float = 1
    # How many times the file is sent through a pipe. With 0 it is read straight from disk.
    piped_copies: int = 0
    # The file is cut into this many ranges of lines, and each is sent through a socket.
    sockets: int = 0
    cores: int = 2
    # The peers are so slow here that they run once.
    peers_once: bool = False
    minio: bool = False
    partition_field: str | None = None
    # With this, the partitions share one folder, which holds so many old files for each row.
    old_files_per_row: int = 0
    memory_limit_mb: int | None = None

    @property
    def copies(self) -> int:
        return max(1, self.piped_copies)

    def tools_for(self, output: str) -> list[str]:
        """Of the peers, only ClickHouse streams Avro."""
        return [tool for tool in self.tools if output != "avro" or tool in (CONNECTOR, "clickhouse")]


ALONE = (CONNECTOR,)
ONE_GB = 1024 / 400
# Data comes in batches of 10,000 rows and about 6 MB, so this is one batch, and 22 MB is four.
ONE_FOLDER = Case("mixed", ("jsonl",), ALONE, size_factor=1 / 400, partition_field="id", old_files_per_row=10)

CASES = {
    **{shape: Case(shape, tuple(OUTPUTS), TOOLS) for shape in HEADLINES},
    # benches/kafka holds `consume` against this one.
    "events": Case("events", ("parquet",), ALONE),
    "spaced": Case("spaced", baseline="mixed"),
    # Not as JSON Lines: DuckDB spells out every absent field as null, which is twelve times the text.
    "sparse": Case("sparse", ("parquet",), peers_once=True),
    "tiny": Case("tiny"),
    "streams": Case("streams", baseline="mixed"),
    "dense-20": Case("dense-20", ("parquet", "avro"), ALONE),
    "dense-2000": Case("dense-2000", ("parquet", "avro"), ALONE, baseline="dense-20"),
    "unpartitioned": Case("mixed", ("parquet",), size_factor=ONE_GB, memory_limit_mb=256),
    "partitioned": Case(
        "mixed",
        ("parquet",),
        baseline="unpartitioned",
        size_factor=ONE_GB,
        memory_limit_mb=256,
        partition_field="tenant_id",
    ),
    "one-folder": ONE_FOLDER,
    "one-folder-fourfold": replace(ONE_FOLDER, baseline="one-folder", size_factor=22 / 400),
    "pipe": Case("mixed", baseline="mixed", piped_copies=1),
    "sockets": Case("mixed", tools=ALONE, baseline="pipe", sockets=4),
    "tenfold": Case("mixed", ("parquet",), ALONE, baseline="pipe", piped_copies=10),
    "minio": Case("mixed", ("parquet", "avro", "jsonl.gz", "csv.gz"), ALONE, baseline="mixed", minio=True),
    "one-core": Case("mixed", baseline="mixed", cores=1),
}
