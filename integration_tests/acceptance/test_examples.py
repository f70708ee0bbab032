"""Every config in examples/ runs on the example catalog and messages, and lays out what it promises."""

import re
from datetime import UTC, datetime
from pathlib import Path

import duckdb
import pyarrow.dataset as ds
import pytest
from pyiceberg.table import StaticTable

from harness import META, Running, decode, exact_json

EXAMPLES = Path(__file__).parents[2] / "examples"
MESSAGES = (EXAMPLES / "messages.jsonl").read_text().splitlines()
RECORDS = [message["record"] for message in map(exact_json, MESSAGES) if message["type"] == "RECORD"]
SENT = {name: [r["data"] for r in RECORDS if r["stream"] == name] for name in ["customers", "orders"]}

# For each partitioned example: its bucket path, and the ids in each folder.
LAYOUTS = {
    "daily-parquet": (
        "topics",
        {
            "customers/year=2024/month=01/day=15": [1, 2],
            "customers/year=2026/month=06/day=08": [3],
            "orders/year=2024/month=01/day=15": [1001, 1002, 1003],
            "orders/year=2026/month=06/day=08": [1004, 1005, 1006],
        },
    ),
    "hourly-jakarta": (
        "hourly",
        {
            "customers/year=2024/month=01/day=15/hour=09": [1],
            "customers/year=2024/month=01/day=15/hour=15": [2],
            "customers/year=2026/month=06/day=08/hour=19": [3],
            "orders/year=2024/month=01/day=15/hour=09": [1001],
            "orders/year=2024/month=01/day=15/hour=16": [1002],
            "orders/year=2024/month=01/day=16/hour=01": [1003],
            "orders/year=2026/month=06/day=08/hour=20": [1004, 1005],
            "orders/year=2026/month=06/day=08/hour=23": [1006],
        },
    ),
    "by-tenant": (
        "tenants",
        {
            "customers/tenant_id=company_a/year=2024/month=01/day=15": [1, 2],
            "customers/tenant_id=company_b/year=2026/month=06/day=08": [3],
            "orders/tenant_id=company_a/year=2024/month=01/day=15": [1001, 1002, 1003],
            "orders/tenant_id=company_a/year=2026/month=06/day=08": [1004, 1006],
            "orders/tenant_id=company_b/year=2026/month=06/day=08": [1005],
        },
    ),
}


def sync(example, cwd):
    """Runs one example as the README does, and returns the rows under each key."""
    arguments = ["write", "--config", EXAMPLES / f"{example}.json", "--catalog", EXAMPLES / "catalog.json"]
    result = Running(arguments, cwd=cwd).send(MESSAGES).finish().ok()
    assert [s["destinationStats"]["recordCount"] for s in result.states] == [3, 3, 3] and not result.warnings
    bucket = cwd / "out/lake"
    files = sorted(path for path in bucket.rglob("*") if path.is_file())
    return {path.relative_to(bucket).as_posix(): decode(path.name, path.read_bytes()) for path in files}


def partition_values(folder):
    pairs = (segment.split("=") for segment in folder.split("/") if "=" in segment)
    return {name: int(value) if value.isdigit() else value for name, value in pairs}


def assert_hive_data_set(root, extension, ids_by_folder):
    """DuckDB and pyarrow both give each row the partition values of the folder that it should be in."""
    expected = [{"id": i, **partition_values(folder)} for folder, ids in ids_by_folder.items() for i in ids]
    expected.sort(key=lambda row: row["id"])
    columns = list(expected[0])
    kind = {"parquet": "parquet", "jsonl": "json"}[extension]

    table = ds.dataset(root, format=kind, partitioning="hive").to_table(columns=columns)
    assert table.sort_by("id").to_pylist() == expected

    types = {name: "INTEGER" for name in columns[1:] if isinstance(expected[0][name], int)}
    source = f"read_{kind}('{root}/**/*.{extension}', hive_partitioning=true, hive_types={types})"
    found = duckdb.sql(f"select {', '.join(columns)} from {source} order by id").fetchall()
    assert found == [tuple(row.values()) for row in expected]


def test_every_config_has_a_test():
    assert {path.stem for path in EXAMPLES.glob("*.json")} == {"catalog", "local", "bare-jsonl", "iceberg", *LAYOUTS}


def test_the_readme_example_leaves_one_copy_however_often_it_runs(tmp_path):
    for _ in range(2):
        found = sync("local", tmp_path)
        for (key, rows), (name, sent) in zip(found.items(), SENT.items(), strict=True):
            assert re.fullmatch(rf"raw/shop/{name}/\d{{4}}_\d\d_\d\d_\d{{13}}_0\.jsonl", key), key
            assert [list(row)[:4] for row in rows] == [META] * len(sent)
            assert [{k: v for k, v in row.items() if k not in META} for row in rows] == sent


@pytest.mark.parametrize("example", LAYOUTS)
def test_partitioned_parquet(tmp_path, example):
    path, folders = LAYOUTS[example]
    found = sync(example, tmp_path)
    assert {key: [row["id"] for row in rows] for key, rows in found.items()} == {
        f"{path}/{folder}/0.parquet": ids for folder, ids in folders.items()
    }
    assert {"tenant_id" in row for rows in found.values() for row in rows} == {example != "by-tenant"}
    for name in SENT:
        own = {folder: ids for folder, ids in folders.items() if folder.startswith(name)}
        assert_hive_data_set(tmp_path / "out/lake" / path / name, "parquet", own)


@pytest.mark.parametrize("example", [*LAYOUTS, "bare-jsonl"])
def test_a_second_run_replaces_the_first(tmp_path, example):
    sync(example, tmp_path)
    ids = [row["id"] for rows in sync(example, tmp_path).values() for row in rows]
    assert sorted(ids) == [record["data"]["id"] for record in RECORDS]


def test_bare_json_lines_under_the_day_of_the_sync(tmp_path):
    before = datetime.now(UTC)
    found = sync("bare-jsonl", tmp_path)
    days = "|".join(f"{moment:year=%Y/month=%m/day=%d}" for moment in [before, datetime.now(UTC)])
    assert all(re.fullmatch(rf"events/(customers|orders)/({days})/[0-9a-f-]{{36}}\.jsonl", key) for key in found)
    for name, sent in SENT.items():
        own = {key: rows for key, rows in found.items() if key.startswith(f"events/{name}/")}
        assert [row for rows in own.values() for row in rows] == sent
        ids = {key: [row["id"] for row in rows] for key, rows in own.items()}
        assert_hive_data_set(tmp_path / "out/lake/events" / name, "jsonl", ids)


def test_iceberg_has_each_row_once_after_two_syncs(tmp_path):
    arguments = ["write", "--config", EXAMPLES / "iceberg.json", "--catalog", EXAMPLES / "catalog.json"]
    for _ in range(2):
        assert not Running(arguments, cwd=tmp_path).send(MESSAGES).finish().ok().warnings
    for name, sent in SENT.items():
        found = StaticTable.from_metadata(f"{tmp_path}/out/lake/tables/shop/{name}").scan().to_arrow()
        assert sorted(found["id"].to_pylist()) == [row["id"] for row in sent]
