"""Reads the connector's Iceberg tables with PyIceberg, ClickHouse and Trino.

Three of five engines apply a delete file that is in the wrong partition, so one reader is not enough.
"""

import json
from collections.abc import Iterable
from typing import Any
from urllib.parse import quote

import chdb
from pyiceberg.table import StaticTable, Table

from harness import KEY, SECRET, Json, Lake, Result, record, stream
from trino import Trino

ICEBERG = {"format_type": "Iceberg"}
WHOLE, TEXT, STAMP = {"type": "integer"}, {"type": "string"}, {"type": "string", "format": "date-time"}
CHANGES = {"id": WHOLE, "text": TEXT, "version": WHOLE, "_ab_cdc_deleted_at": TEXT}


def keyed(mode: str = "append_dedup", fields: Json = CHANGES, **options: Any) -> list[Json]:
    """A catalog for `change`."""
    return [stream(fields=fields, mode=mode, **{"primary_key": [["id"]], "cursor_field": ["version"], **options})]


def change(key: Any, version: int | None, text: str | None = None, deleted: bool = False) -> str:
    deleted_at = "2024-03-05T00:00:00Z" if deleted else None
    return record({"id": key, "version": version, "text": text, "_ab_cdc_deleted_at": deleted_at})


def sync(lake: Lake, lines: Iterable[Any], streams: list[Json] | None = None, **options: Any) -> Result:
    return lake.write(lines, streams, **{"format": ICEBERG, **options})


def store_properties(lake: Lake) -> dict[str, str]:
    """What PyIceberg needs to reach the store."""
    access = {"s3.access-key-id": KEY, "s3.secret-access-key": SECRET, "s3.region": "us-east-1"}
    return {"s3.endpoint": lake.minio.url, **access}


def in_order(rows: list[tuple[Any, ...]]) -> list[Any]:
    """Sorted, with nulls last. Rows of one column become bare values."""
    rows = sorted(rows, key=lambda row: [(value is None, value) for value in row])
    return [row[0] if len(row) == 1 else row for row in rows]


def scan(table: Table, *columns: str) -> list[Any]:
    """PyIceberg's rows, `in_order`."""
    found = table.scan(selected_fields=columns).to_arrow().to_pylist()
    return in_order([tuple(row[column] for column in columns) for row in found])


class FolderTable:
    """A table of the Folder catalog. Each call looks at its latest version."""

    def __init__(self, lake: Lake, name: str = "users", namespace: str = "public") -> None:
        self.lake, self.folder = lake, f"d/{namespace}/{name}"
        self.location = f"s3://{lake.bucket}/{self.folder}"

    def load(self) -> StaticTable:
        return StaticTable.from_metadata(self.location, store_properties(self.lake))

    def read(self, *columns: str) -> list[Any]:
        """Columns of integers or text, `in_order`. PyIceberg and ClickHouse must agree on them."""
        found = scan(self.load(), *columns)
        if found:
            names = ", ".join(f"`{column}`" for column in columns)
            assert in_order(self.in_clickhouse(names)) == found, "the readers differ"
            assert self.in_clickhouse("count()") == [(len(found),)], "the snapshot's totals are wrong"
        return found

    def in_clickhouse(self, selection: str) -> list[tuple[Any, ...]]:
        url = f"{self.lake.minio.url}/{self.lake.bucket}/{quote(self.folder)}/"
        query = f"SELECT {selection} FROM icebergS3('{url}', '{KEY}', '{SECRET}')"
        text = chdb.query(f"{query} SETTINGS output_format_json_quote_64bit_integers = 0", "JSONCompactEachRow")
        return [tuple(json.loads(line)) for line in text.bytes().splitlines()]

    def in_trino(self, trino: Trino) -> str:
        """Registers the present version, and returns its name in Trino."""
        schema, version = self.lake.bucket.replace("-", "_"), self.version_key().rsplit("/", 1)[1]
        name = f"t{abs(hash(self.folder))}_{version.split('.')[0]}"
        trino.query(f"CREATE SCHEMA IF NOT EXISTS hive.{schema}")
        trino.query(f"CALL iceberg.system.register_table('{schema}', '{name}', '{self.location}', '{version}')")
        return f"iceberg.{schema}.{name}"

    def version(self) -> int:
        return int(self.lake.body(f"{self.folder}/metadata/version-hint.text"))

    def version_key(self, later: int = 0) -> str:
        return f"{self.folder}/metadata/v{self.version() + later}.metadata.json"

    def metadata(self) -> Json:
        found: Json = json.loads(self.lake.body(self.version_key()))
        return found

    def commit(self, metadata: Json) -> None:
        """Commits as a writer that dies before it raises the hint."""
        self.lake.put(self.version_key(1), json.dumps(metadata).encode())

    def set_properties(self, properties: dict[str, str]) -> None:
        metadata = self.metadata()
        metadata["properties"].update(properties)
        self.commit(metadata)

    def columns(self) -> dict[str, str]:
        """The types of all but the connector's four columns."""
        ours = ("_airbyte_raw_id", "_airbyte_extracted_at", "_airbyte_meta", "_airbyte_generation_id")
        return {field.name: str(field.field_type) for field in self.load().schema().fields if field.name not in ours}

    def data_files(self) -> list[Any]:
        return [task.file for task in self.load().scan().plan_files()]

    def stray_and_missing(self) -> tuple[set[str], set[str]]:
        """The Parquet and Avro keys that no snapshot needs, and those that one needs in vain."""
        table, needed = self.load(), set()
        for snapshot in table.snapshots():
            needed.add(snapshot.manifest_list)
            for manifest in snapshot.manifests(table.io):
                needed.add(manifest.manifest_path)
                needed |= {entry.data_file.file_path for entry in manifest.fetch_manifest_entry(table.io)}
        needed = {url.split("/", 3)[3] for url in needed}
        stored = {key for key in self.lake.keys(f"{self.folder}/") if key.endswith((".parquet", ".avro"))}
        return stored - needed, needed - stored
