"""The statements of `ddl --engine duckdb`, run in DuckDB, and what holds for every engine's."""

import json
from datetime import UTC, date, datetime, time
from decimal import Decimal

import duckdb
import pytest

import ddl_cases
from common import BY_AT, INT, TEXT
from ddl_cases import CHANGES, HIVE, LAYOUTS, ODD_NAMES, ORDERS, comments, script, statements
from harness import JSONL, PARQUET, record, rows, stream

# DuckDB would download an extension for Avro.
READABLE = [name for name in LAYOUTS if name != "avro"]


@pytest.fixture
def endpoint(tmp_path):
    """Its folders must be taken neither for a pattern nor for a partition."""
    return {"s3_endpoint": (tmp_path / "it's [a*]" / "id=9").as_uri()}


@pytest.fixture
def load(lake, endpoint):
    """Syncs, runs the statements, and gives a way to query the views."""
    engine = duckdb.connect(config={"autoinstall_known_extensions": False})
    engine.execute("SET TimeZone = 'Asia/Jakarta'")

    def run(lines, streams, **options):
        lake.write(lines, streams, **endpoint, **options).ok()
        for statement in statements(script(lake, "duckdb", streams, **endpoint, **options)):
            engine.execute(statement)
        return engine.sql

    return run


def as_dicts(relation):
    return [dict(zip(relation.columns, row, strict=True)) for row in relation.fetchall()]


SENT = {name: value for name, (_, value) in ddl_cases.DECLARED.items()}
IN_TEXT = SENT | {"day": date(2024, 3, 5), "at": datetime(2024, 3, 5, 10, 20, 30, 123000, UTC)}
IN_TEXT |= {"local": datetime(2024, 3, 5, 10, 20, 30), "blob": '{"any":[1]}', "either": "7"}
IN_PARQUET = {name: value for name, value in IN_TEXT.items() if name != "nothing"}
IN_PARQUET |= {"local": datetime(2024, 3, 5, 10, 20, 30, 0, UTC), "clock": time(10, 20, 30, 0, UTC)}
IN_PARQUET |= {"either": {"type": "integer", "string": None, "integer": 7}}


@pytest.mark.parametrize("layout", [name for name in READABLE if "unflattened" not in name])
def test_every_declared_type(load, layout):
    query = load(ddl_cases.THINGS, ddl_cases.EVERY_TYPE, format=LAYOUTS[layout])
    full, empty = as_dicts(query("SELECT COLUMNS('^[^_]') FROM things ORDER BY id"))
    assert full == (IN_PARQUET if layout == "parquet" else IN_TEXT)
    assert empty == dict.fromkeys(full) | {"id": 2}
    assert query("SELECT DISTINCT _airbyte_meta.sync_id FROM things").fetchall() == [(42,)]


def test_every_supplied_type(load):
    options = {"format": PARQUET, "metadata_columns": False, **ddl_cases.WITH_SUPPLIED}
    (row,) = as_dicts(load(ddl_cases.SUPPLIED_THINGS, ddl_cases.EVERY_TYPE, **options)("FROM things"))
    converted = {"raw": b"ab", "pair": b"ab", "money": Decimal("123456789012345678.91"), "short": time(0, 0, 1, 0, UTC)}
    converted |= {"millis": IN_TEXT["at"], "wall": IN_TEXT["local"]}
    assert row == {name: value for name, (_, value) in ddl_cases.SUPPLIED.items()} | converted


@pytest.mark.parametrize("is_dropped", [True, False], ids=["dropped", "kept"])
@pytest.mark.parametrize("layout", READABLE)
def test_partitions_and_the_current_rows(load, layout, is_dropped):
    query = load(CHANGES, ORDERS, format=LAYOUTS[layout], drop_partition_fields=is_dropped, **HIVE)
    counts = query("SELECT country, count(*) FROM orders WHERE dt = '2024-03-05' GROUP BY 1 ORDER BY 1").fetchall()
    assert counts == [("DE", 2), ("FR", 2), ("US", 3), ("a/b", 1)]
    assert query("SELECT count(*) FROM orders WHERE dt IS NULL AND country IS NULL").fetchall() == [(2,)]
    current = [json.loads(row.get("_airbyte_data", "null")) or row for row in as_dicts(query("FROM orders_current"))]
    assert sorted(row["total"] for row in current) == ddl_cases.CURRENT_TOTALS
    assert query("FROM orders_current").columns == query("FROM orders").columns


def test_a_filter_by_partition_reads_only_its_files(load):
    query = load(CHANGES, ORDERS, format=PARQUET, **HIVE)
    ((_, plan),) = query("EXPLAIN ANALYZE SELECT sum(total) FROM orders WHERE country = 'US'").fetchall()
    assert "Total Files Read: 1 " in plan


@pytest.mark.parametrize("layout", ["parquet", "jsonl", "csv"])
def test_a_view_bears_added_and_dropped_columns(lake, endpoint, load, layout):
    key = {"primary_key": [["id"]]}
    before, after = [stream(fields={"old": TEXT, "id": INT}, **key)], [stream(fields={"id": INT, "new": TEXT}, **key)]
    both = [(1, "a", None), (2, None, "b")]
    query = load([record({"old": "a", "id": 1})], before, format=LAYOUTS[layout])
    lake.write([record({"id": 2, "new": "b"})], after, format=LAYOUTS[layout], **endpoint).ok()
    assert query("SELECT id, old, new FROM users_current ORDER BY id").fetchall() == both

    latest = [stream(fields={"id": INT, "unseen": INT}, **key)]
    query = load([], latest, format=LAYOUTS[layout])
    assert query("SELECT id, old, new FROM users WHERE unseen IS NULL ORDER BY id").fetchall() == both


@pytest.mark.parametrize("layout", ["parquet", "jsonl", "csv", "csv-bare"])
def test_odd_names_stay_names(load, layout):
    query = load(ddl_cases.ODD_ROWS, ddl_cases.ODD_STREAMS, format=LAYOUTS[layout], preserve_names=True)
    quoted = ['"' + name.replace('"', '""') + '"' for name in ODD_NAMES]
    for name in quoted:
        assert query(f'SELECT {", ".join(quoted)} FROM {name[:-1]}_current"').fetchall() == [(10, 1, 1, 1)]


@pytest.mark.parametrize("layout", ["parquet", "jsonl", "csv"])
def test_columns_that_differ_only_in_case_fail_no_query(load, layout):
    (row,) = as_dicts(load(ddl_cases.TWIN_ROWS, ddl_cases.TWINS, format=LAYOUTS[layout])("FROM users"))
    assert (row["id"], row["Name"]) == (1, "first")


@pytest.mark.parametrize("layout", ["parquet", "jsonl-unflattened", "csv"])
def test_a_nested_key_and_a_cursor_of_numbers(load, layout):
    fields = {"who": {"type": "object", "properties": {"first id": INT}}, "kind": TEXT, "lsn": ddl_cases.NUMBER}
    streams = [stream(fields=fields, primary_key=[["who", "first id"], ["kind"]], cursor_field=["lsn"])]
    data = [(1, "a", 10), (1, "a", 9), (1, "b", 8), (2, "a", 7)]
    lines = [record({"who": {"first id": id}, "kind": kind, "lsn": lsn}) for id, kind, lsn in data]
    found = as_dicts(load(lines, streams, format=LAYOUTS[layout])("FROM users_current"))
    assert sorted((json.loads(row.get("_airbyte_data", "null")) or row)["lsn"] for row in found) == [7, 8, 10]


@pytest.mark.parametrize("key, current", [("id", [10]), (["id"], [10]), (["id", "kind"], [8, 10])])
def test_a_key_and_a_cursor_that_were_typed_without_their_lists(load, key, current):
    streams = [stream(fields={"id": INT, "kind": TEXT, "lsn": INT}, primary_key=key, cursor_field="lsn")]
    lines = [record({"id": 1, "kind": kind, "lsn": lsn}) for kind, lsn in [("a", 10), ("a", 9), ("b", 8)]]
    query = load(lines, streams, format=PARQUET)
    assert [lsn for (lsn,) in query("SELECT lsn FROM users_current ORDER BY lsn").fetchall()] == current


def test_the_last_of_many_rows_with_one_cursor_is_the_current_one(load):
    lines = (record({"id": number % 10, "text": f"{number:0100}"}) for number in range(100_000))
    query = load(lines, [stream(primary_key=[["id"]])], format=PARQUET, flush_size=7000)
    assert query("SELECT min(text::INTEGER), count(*) FROM users_current").fetchall() == [(99_990, 10)]
    ordered = query("SELECT text::INTEGER FROM users ORDER BY _airbyte_raw_id").fetchall()
    assert ordered == [(number,) for number in range(100_000)]


@pytest.mark.parametrize("layout", READABLE)
def test_a_stream_with_no_file_has_a_view_that_fills_later(lake, endpoint, load, layout):
    query = load([], ORDERS, format=LAYOUTS[layout], **HIVE)
    assert query("SELECT country, dt FROM orders_current").fetchall() == []
    lake.write(CHANGES, ORDERS, format=LAYOUTS[layout], **HIVE, **endpoint).ok()
    assert query("SELECT count(*) FROM orders_current").fetchall() == [(3,)]


@pytest.mark.parametrize("layout", ["parquet", "jsonl", "jsonl-unflattened", "csv"])
def test_loose_cursors_and_missing_keys(load, layout):
    query = load(ddl_cases.LOOSE_ROWS, ddl_cases.LOOSE, format=LAYOUTS[layout])
    for name in ddl_cases.LOOSE_CURSORS:
        assert ddl_cases.labels(as_dicts(query(f"FROM {name}_current"))) == ddl_cases.LOOSE_LABELS, name


@pytest.mark.parametrize("layout", ["parquet", "jsonl", "csv"])
def test_every_format_reads_an_odd_value_alike(load, layout):
    streams = [stream(fields={"id": INT, "whole": INT, "at": ddl_cases.STAMP})]
    query = load([record({"id": 7.5, "whole": 7.0, "at": "2024-03-05"})], streams, format=LAYOUTS[layout])
    assert query('SELECT id, whole, "at" FROM users').fetchall() == [(None, 7, datetime(2024, 3, 5, tzinfo=UTC))]


def test_folders_without_labels_are_columns_too(load):
    options = {"s3_path_format": "${STREAM_NAME}/${FIELD:country}/${TIME:yyyy/MM}/${UUID}/", **BY_AT}
    query = load(CHANGES, ORDERS, format=PARQUET, drop_partition_fields=True, **options)
    found = query("SELECT DISTINCT country, year, month FROM orders WHERE Id IN (1, 4) ORDER BY 1").fetchall()
    assert found == [("DE", "2024", "03"), ("FR", "2024", "03"), (None, None, None)]


def test_a_view_has_the_files_of_every_sync_and_no_manifest(lake, endpoint, load):
    options = {"s3_path_format": "${SYNC_ID}/${NAMESPACE}/${STREAM_NAME}/", "write_manifest": True}
    options |= {"format": {**LAYOUTS["json-array"], "compression": JSONL["compression"]}}
    lake.write(rows([1]), [stream(sync=7)], **endpoint, **options).ok()
    assert load(rows([2]), [stream(sync=8)], **options)("SELECT id FROM users ORDER BY 1").fetchall() == [(1,), (2,)]


def test_streams_of_one_name_get_tables_of_their_own(load):
    names = [("a", "users"), ("b", "Users"), ("a", "pets"), ("a", "pets_current")]
    streams = [stream(name, namespace=namespace, primary_key=[["id"]]) for namespace, name in names]
    query = load([record({"id": id}, name, namespace) for id, (namespace, name) in enumerate(names)], streams)
    for view, id in {"a_users": 0, "b_users_current": 1, "pets_current_1": 2, "pets_current": 3}.items():
        assert query(f"SELECT id FROM {view}").fetchall() == [(id,)]


@pytest.mark.parametrize(("engine", "warned"), [("duckdb", 0), ("trino", 2), ("athena", 2), ("spark", 2)])
def test_a_table_that_reads_another_streams_files_says_so(lake, engine, warned):
    text = script(lake, engine, [stream(), stream("pets")], s3_path_format="${STREAM_NAME}_")
    assert comments(text).count("also reads the files of") == warned


def test_a_key_that_the_files_lack_gives_no_view(lake):
    text = script(lake, "duckdb", [stream(primary_key=[["absent"]])], format=PARQUET)
    assert len(statements(text)) == 1 and "lacks absent of the primary key" in comments(text)


def test_it_creates_no_folder(lake, tmp_path):
    script(lake, "duckdb", [stream()], s3_endpoint=(tmp_path / "out").as_uri())
    assert not (tmp_path / "out").exists()
