"""The statements of `ddl --engine spark`, run in Spark."""

import json
import os
from datetime import date, datetime
from decimal import Decimal

import pytest

import ddl_cases
from common import INT, TEXT
from ddl_cases import CHANGES, HIVE, LAYOUTS, ODD_NAMES, ORDERS, script, statements
from harness import PARQUET, record, stream
from spark_session import start_spark


@pytest.fixture(scope="session")
def spark(tmp_path_factory):
    session = start_spark(tmp_path_factory.mktemp("warehouse"), 2, {"spark.jars": os.environ["SPARK_AVRO"]})
    yield session
    session.stop()


@pytest.fixture
def endpoint(tmp_path):
    return {"s3_endpoint": (tmp_path / "it's here").as_uri()}


@pytest.fixture
def load(lake, endpoint, spark):
    """Syncs, runs the statements in a database of their own, and gives a way to query it."""
    database = lake.bucket.replace("-", "_")
    spark.sql(f"CREATE DATABASE {database}")
    spark.sql(f"USE {database}")

    def run(lines, streams, **options):
        lake.write(lines, streams, **endpoint, **options).ok()
        for statement in statements(script(lake, "spark", streams, **endpoint, **options)):
            spark.sql(statement)
        return lambda sql: spark.sql(sql).collect()

    return run


SENT = {name: value for name, (_, value) in ddl_cases.DECLARED.items()}
IN_JSON = SENT | {"day": date(2024, 3, 5), "at": datetime(2024, 3, 5, 10, 20, 30, 123000)}
IN_JSON |= {"local": datetime(2024, 3, 5, 10, 20, 30), "blob": '{"any":[1]}', "either": "7"}
IN_CSV = IN_JSON | {"address": '{"City":"Köln","order":2}', "lines": '[{"sku":"a"},{"sku":"b"}]'}
IN_TYPED = {name: value for name, value in IN_JSON.items() if name != "nothing"} | {"clock": 37230_000000}
EXPECTED = {
    "parquet": IN_TYPED | {"either": {"type": "integer", "string": None, "integer": 7}},
    "avro": IN_TYPED | {"either": {"member0": None, "member1": 7}},
    **dict.fromkeys(["jsonl", "json-object", "json-array"], IN_JSON),
    **dict.fromkeys(["csv", "csv-bare"], IN_CSV),
}


@pytest.mark.parametrize("layout", EXPECTED)
def test_every_declared_type(load, layout):
    rows = load(ddl_cases.THINGS, ddl_cases.EVERY_TYPE, format=LAYOUTS[layout])("SELECT * FROM things ORDER BY id")
    full, empty = ({k: v for k, v in row.asDict(True).items() if not k.startswith("_airbyte")} for row in rows)
    assert full == EXPECTED[layout]
    assert empty == dict.fromkeys(full) | {"id": 2}


@pytest.mark.parametrize("layout", ["parquet", "avro"])
def test_every_supplied_type(load, layout):
    options = {"format": LAYOUTS[layout], "metadata_columns": False, **ddl_cases.WITH_SUPPLIED}
    (row,) = load(ddl_cases.SUPPLIED_THINGS, ddl_cases.EVERY_TYPE, **options)("SELECT * FROM things")
    converted = {"raw": b"ab", "pair": b"ab", "money": Decimal("123456789012345678.91"), "short": 1000}
    converted |= {"millis": IN_JSON["at"], "wall": IN_JSON["local"]}
    assert row.asDict(True) == {name: value for name, (_, value) in ddl_cases.SUPPLIED.items()} | converted


@pytest.mark.parametrize("is_dropped", [True, False], ids=["dropped", "kept"])
@pytest.mark.parametrize("layout", LAYOUTS)
def test_partitions_and_the_current_rows(load, layout, is_dropped):
    query = load(CHANGES, ORDERS, format=LAYOUTS[layout], drop_partition_fields=is_dropped, **HIVE)
    counts = query("SELECT country, count(*) FROM orders WHERE dt = '2024-03-05' GROUP BY 1 ORDER BY 1")
    assert counts == [("DE", 2), ("FR", 2), ("US", 3), ("a/b", 1)]
    assert query("SELECT count(*) FROM orders WHERE dt IS NULL AND country IS NULL") == [(2,)]
    rows = [row.asDict() for row in query("SELECT * FROM orders_current")]
    current = [json.loads(row.get("_airbyte_data", "null")) or row for row in rows]
    assert sorted(row["total"] for row in current) == ddl_cases.CURRENT_TOTALS


@pytest.mark.parametrize("layout", ["parquet", "jsonl", "csv"])
def test_odd_names_stay_names(load, layout):
    query = load(ddl_cases.ODD_ROWS, ddl_cases.ODD_STREAMS, format=LAYOUTS[layout], preserve_names=True)
    quoted = ["`" + name.replace("`", "``") + "`" for name in ODD_NAMES]
    for name in quoted:
        assert query(f"SELECT {', '.join(quoted)} FROM {name} ORDER BY 1") == [(9, 1, 1, 1), (10, 1, 1, 1)]
        assert query(f"SELECT {', '.join(quoted)} FROM {name[:-1]}_current`") == [(10, 1, 1, 1)]


@pytest.mark.parametrize(("layout", "name"), [("parquet", None), ("avro", None), ("jsonl", "first"), ("csv", "first")])
def test_columns_that_differ_only_in_case_fail_no_query(load, layout, name):
    (row,) = load(ddl_cases.TWIN_ROWS, ddl_cases.TWINS, format=LAYOUTS[layout])("SELECT * FROM users")
    assert (row.id, row.asDict().get("Name")) == (1, name)


@pytest.mark.parametrize("layout", ["parquet", "avro", "jsonl"])
def test_files_from_before_a_column_was_added_or_dropped(lake, endpoint, load, layout):
    before, after = [stream(fields={"old": TEXT, "id": INT})], [stream(fields={"id": INT, "new": TEXT})]
    lake.write([record({"old": "a", "id": 1})], before, format=LAYOUTS[layout], **endpoint).ok()
    query = load([record({"id": 2, "new": "b"})], after, format=LAYOUTS[layout])
    assert query("SELECT id, new FROM users ORDER BY 1") == [(1, None), (2, "b")]


@pytest.mark.parametrize("layout", ["parquet", "avro", "jsonl", "jsonl-unflattened", "csv"])
def test_loose_cursors_and_missing_keys(load, layout):
    query = load(ddl_cases.LOOSE_ROWS, ddl_cases.LOOSE, format=LAYOUTS[layout])
    for name in ddl_cases.LOOSE_CURSORS:
        assert (
            ddl_cases.labels([row.asDict() for row in query(f"SELECT * FROM {name}_current")]) == ddl_cases.LOOSE_LABELS
        ), name


def test_folders_that_are_no_partitions_are_read_through(load):
    query = load(CHANGES, ORDERS, format=PARQUET, s3_path_format="${STREAM_NAME}/${SYNC_ID}/${FIELD:country}/")
    assert query("SELECT total FROM orders_current ORDER BY 1") == [(total,) for total in ddl_cases.CURRENT_TOTALS]
