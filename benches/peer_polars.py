"""The connector's job as one streaming Polars query."""

import os
import time
from typing import Any

import polars as pl
import pyarrow as pa

from peer import PeerJob, kind_of, run

SCALARS: dict[str, pl.DataType] = {
    "string": pl.String(),
    "integer": pl.Int64(),
    "number": pl.Float64(),
    "boolean": pl.Boolean(),
}
CHANGES = pl.List(pl.Struct({"field": pl.String, "change": pl.String, "reason": pl.String}))


def data_type(schema: dict[str, Any]) -> pl.DataType:
    match kind_of(schema, typed=False):
        case "object":
            return pl.Struct({name: data_type(child) for name, child in schema["properties"].items()})
        case "array":
            return pl.List(data_type(schema["items"]))
        case kind:
            return SCALARS[kind]


def with_dates_parsed(value: pl.Expr, schema: dict[str, Any]) -> pl.Expr:
    """Parsing with a known format, after the scan, is faster than asking the JSON reader for dates."""
    match kind_of(schema, typed=True):
        case "date":
            return value.str.to_date("%Y-%m-%d")
        case "date-time":
            return value.str.to_datetime("%Y-%m-%dT%H:%M:%S%.fZ", time_unit="us", time_zone="UTC", cache=False)
        case "object":
            dated = {name: child for name, child in schema["properties"].items() if has_dates(child)}
            return value.struct.with_fields(with_dates_parsed(pl.field(name), child) for name, child in dated.items())
        case _:
            return value.list.eval(with_dates_parsed(pl.element(), schema["items"]))


def has_dates(schema: dict[str, Any]) -> bool:
    children = [schema["items"]] if "items" in schema else schema.get("properties", {}).values()
    return "format" in schema or any(map(has_dates, children))


def uuids(batch: pl.Series) -> pl.Series:
    """A UUID v7 for each row. Polars has no such function, so this builds them a batch at a time."""
    noise = pa.Array.from_buffers(pa.binary(9), len(batch), [None, pa.py_buffer(os.urandom(9 * len(batch)))])
    now, digits = f"{time.time_ns() // 10**6:012x}", pl.col("digits").str
    text = pl.format(f"{now[:8]}-{now[8:]}-7{{}}-a{{}}-{{}}", digits.slice(0, 3), digits.slice(3, 3), digits.slice(6))
    return pl.Series("digits", noise).bin.encode("hex").to_frame().select(text).to_series()


def json_text(name: str) -> pl.Expr:
    """Only structs can be encoded, so the value goes into one, which is then cut away."""
    return pl.struct(v=name).struct.json_encode().str.slice(len('{"v":')).str.head(-1).alias(name)


def convert(job: PeerJob) -> None:
    record = pl.Struct({"emitted_at": pl.Int64, "data": data_type(job.schema)})
    emitted_at = pl.col("record").struct["emitted_at"]
    data = pl.col("record").struct["data"]
    rows = (
        pl.scan_ndjson(job.messages, schema={"type": pl.String, "record": record})
        .filter(pl.col("type") == "RECORD")
        .select(
            emitted_at.map_batches(uuids, pl.String, is_elementwise=True).alias("_airbyte_raw_id"),
            (emitted_at.cast(pl.Datetime("ms", "UTC")) if job.typed else emitted_at).alias("_airbyte_extracted_at"),
            pl.struct(sync_id=pl.lit(job.sync_id, pl.Int64), changes=pl.lit([], CHANGES)).alias("_airbyte_meta"),
            pl.lit(job.generation_id, pl.Int64).alias("_airbyte_generation_id"),
            (with_dates_parsed(data, job.schema) if job.typed else data).struct.unnest(),
        )
    )
    match job.output:
        case "parquet":
            rows.sink_parquet(job.file, compression="snappy")
        case "jsonl":
            rows.sink_ndjson(job.file)
        case "jsonl.gz":
            rows.sink_ndjson(job.file, compression="gzip")
        case "csv.gz":
            nested = [json_text(name) for name, kind in rows.collect_schema().items() if kind.is_nested()]
            rows.with_columns(nested).sink_csv(job.file, compression="gzip")


if __name__ == "__main__":
    run(convert)
