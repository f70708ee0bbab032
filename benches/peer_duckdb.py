"""The connector's job as one DuckDB COPY."""

import resource
from typing import Any

import duckdb

from peer import PeerJob, kind_of, run

SCALARS = {
    "string": "VARCHAR",
    "integer": "BIGINT",
    "number": "DOUBLE",
    "boolean": "BOOLEAN",
    "date": "DATE",
    "date-time": "TIMESTAMPTZ",
}
OPTIONS = {
    "parquet": "FORMAT parquet, COMPRESSION snappy",
    "jsonl": "FORMAT json",
    "jsonl.gz": "FORMAT json, COMPRESSION gzip",
    "csv.gz": "FORMAT csv, COMPRESSION gzip",
}


def sql_type(schema: dict[str, Any], typed: bool) -> str:
    match kind_of(schema, typed):
        case "object":
            fields = (f'"{name}" {sql_type(child, typed)}' for name, child in schema["properties"].items())
            return f"STRUCT({', '.join(fields)})"
        case "array":
            return sql_type(schema["items"], typed) + "[]"
        case kind:
            return SCALARS[kind]


def statement(job: PeerJob) -> str:
    def cell(expression: str, nested: bool) -> str:
        return f"to_json({expression})" if nested and job.output == "csv.gz" else expression

    meta = f"{{sync_id: {job.sync_id}::BIGINT, changes: []::STRUCT(field VARCHAR, change VARCHAR, reason VARCHAR)[]}}"
    columns = {
        "_airbyte_raw_id": "uuidv7()::VARCHAR",
        "_airbyte_extracted_at": "epoch_ms(record.emitted_at)" if job.typed else "record.emitted_at",
        "_airbyte_meta": cell(meta, nested=True),
        "_airbyte_generation_id": f"{job.generation_id}::BIGINT",
    }
    for name, child in job.schema["properties"].items():
        columns[name] = cell(f'record.data."{name}"', nested=kind_of(child, job.typed) not in SCALARS)
    if job.partition_by == "stream":
        columns["stream"] = "record.stream"

    record = f"STRUCT(stream VARCHAR, emitted_at BIGINT, data {sql_type(job.schema, job.typed)})"
    source = f"read_json('{job.messages}', format='newline_delimited', columns={{type: 'VARCHAR', record: '{record}'}})"
    selected = ", ".join(f'{expression} AS "{name}"' for name, expression in columns.items())
    target, options = job.file, OPTIONS[job.output]
    if job.partition_by:
        target, options = job.folder, f"{options}, PARTITION_BY ({job.partition_by}), FILE_EXTENSION '{job.output}'"
    return f"COPY (SELECT {selected} FROM {source} WHERE type = 'RECORD') TO '{target}' ({options})"


def convert(job: PeerJob) -> None:
    with duckdb.connect(config={"threads": job.threads, "autoinstall_known_extensions": False}) as connection:
        connection.execute("SET enable_progress_bar = false")
        # With its default of 100, DuckDB may close and reopen a partition, and so write it as many small files.
        open_files = min(10_000, resource.getrlimit(resource.RLIMIT_NOFILE)[0] - 100)
        connection.execute(f"SET partitioned_write_max_open_files = {open_files}")
        connection.execute(statement(job))


if __name__ == "__main__":
    run(convert)
