"""Counts the rows of an output file."""

from pathlib import Path

import fastavro
import pyarrow as pa
import pyarrow.csv as pa_csv
import pyarrow.parquet as pq


def count_rows(path: Path) -> int:
    if path.suffix == ".parquet":
        return int(pq.read_metadata(path).num_rows)
    if path.suffix == ".avro":
        with path.open("rb") as file:
            return sum(block.num_records for block in fastavro.block_reader(file))
    with pa.input_stream(path) as stream:
        if ".csv" in path.suffixes:
            batches = pa_csv.open_csv(
                stream,
                parse_options=pa_csv.ParseOptions(newlines_in_values=True),
                convert_options=pa_csv.ConvertOptions(include_columns=["_airbyte_raw_id"]),
            )
            return sum(batch.num_rows for batch in batches)
        return sum(chunk.count(b"\n") for chunk in iter(lambda: stream.read(2**22), b""))
