"""The statements of `ddl --engine trino`, run in Trino."""

import json

import pytest

import ddl_cases
from common import INT, TEXT
from ddl_cases import CHANGES, HIVE, LAYOUTS, ODD_NAMES, ORDERS, comments, script, statements
from harness import CSV, PARQUET, command, record, stream

READABLE = [name for name in LAYOUTS if name != "json-array"]


@pytest.fixture
def load(lake, trino):
    """Syncs, runs the statements in a schema of their own, and gives a way to query it."""
    schema = lake.bucket.replace("-", "_")
    trino.query(f"CREATE SCHEMA {schema}")

    def run(lines, streams, **options):
        lake.write(lines, streams, **options).ok()
        for statement in statements(script(lake, "trino", streams, **options)):
            trino.query(statement, schema)
        return lambda sql: trino.query(sql, schema)

    return run


def as_dicts(query, table):
    names = [name for name, *_ in query(f"DESCRIBE {table}")]
    return [dict(zip(names, row, strict=True)) for row in query(f"SELECT * FROM {table}")]


TEXT_VALUE = ddl_cases.DECLARED["Text"][1]
IN_EVERY_TYPED = {"id": 1, "text": TEXT_VALUE, "flag": True, "number": 1.5, "day": "2024-03-05"}
IN_EVERY_TYPED |= {"address": ["Köln", 2], "lines": [["a"], ["b"]], "blob": '{"any":[1]}'}
AS_SENT = {name: ddl_cases.DECLARED[name][1] for name in ["at", "local", "clock"]}
EXPECTED = {
    "parquet": IN_EVERY_TYPED
    | {"at": "2024-03-05 10:20:30.123", "local": "2024-03-05 10:20:30.000", "clock": 37230_000000}
    | {"either": ["integer", None, 7]},
    "avro": IN_EVERY_TYPED | {"at": 1709634030_123000, "local": 1709634030_000000, "clock": 37230_000000},
    "jsonl": IN_EVERY_TYPED | AS_SENT | {"either": "7", "nothing": None},
    "csv": {"id": "1", "text": TEXT_VALUE, "flag": "true", "number": "1.5", "day": "2024-03-05", **AS_SENT}
    | {"address": '{"City":"Köln","order":2}', "lines": '[{"sku":"a"},{"sku":"b"}]', "blob": '{"any":[1]}'}
    | {"either": "7", "nothing": ""},
}


@pytest.mark.parametrize("layout", EXPECTED)
def test_every_declared_type(load, layout):
    query = load(ddl_cases.THINGS, ddl_cases.EVERY_TYPE, format=LAYOUTS[layout])
    full, empty = sorted(as_dicts(query, "things"), key=lambda row: row["id"])
    assert {name: value for name, value in full.items() if not name.startswith("_airbyte")} == EXPECTED[layout]
    assert not any(empty[name] for name in EXPECTED[layout] if name != "id")
    extracted_at = {"jsonl": 1709634030123, "csv": "1709634030123"}.get(layout, "2024-03-05 10:20:30.123")
    assert full["_airbyte_extracted_at"] == extracted_at and len(full["_airbyte_raw_id"]) == 36


@pytest.mark.parametrize("layout", ["parquet", "avro"])
def test_every_supplied_type(lake, load, layout):
    options = {"format": LAYOUTS[layout], "metadata_columns": False, **ddl_cases.WITH_SUPPLIED}
    (row,) = as_dicts(load(ddl_cases.SUPPLIED_THINGS, ddl_cases.EVERY_TYPE, **options), "things")
    converted = {"raw": "YWI=", "pair": "YWI=", "short": 1000}
    converted |= {"millis": "2024-03-05 10:20:30.123", "wall": "2024-03-05 10:20:30.000"}
    expected = {name: value for name, (_, value) in ddl_cases.SUPPLIED.items()} | converted
    if layout == "parquet":
        assert "short is not declared" in comments(script(lake, "trino", ddl_cases.EVERY_TYPE, **options))
        del expected["short"]
    assert row == expected


@pytest.mark.parametrize("is_dropped", [True, False], ids=["dropped", "kept"])
@pytest.mark.parametrize("layout", READABLE)
def test_partitions_and_the_current_rows(load, layout, is_dropped):
    query = load(CHANGES, ORDERS, format=LAYOUTS[layout], drop_partition_fields=is_dropped, **HIVE)
    counts = query("SELECT country, count(*) FROM orders WHERE dt = DATE '2024-03-05' GROUP BY 1 ORDER BY 1")
    assert counts == [["DE", 2], ["FR", 2], ["US", 3], ["a/b", 1]]
    assert query("SELECT count(*) FROM orders WHERE dt IS NULL AND country IS NULL") == [[2]]
    rows = [json.loads(row.get("_airbyte_data", "null")) or row for row in as_dicts(query, "orders_current")]
    assert sorted(float(row["total"]) for row in rows) == ddl_cases.CURRENT_TOTALS


@pytest.mark.parametrize("layout", ["parquet", "jsonl", "csv"])
def test_odd_names_stay_names(load, layout):
    options = {"format": LAYOUTS[layout], "preserve_names": True, "s3_path_format": "${STREAM_NAME}/P=${FIELD:order}/"}
    query = load(ddl_cases.ODD_ROWS, ddl_cases.ODD_STREAMS, **options)
    quoted = ['"' + name.replace('"', '""') + '"' for name in ODD_NAMES]
    values = ", ".join(f"CAST({name} AS bigint)" for name in quoted)
    for name in quoted:
        assert query(f'SELECT {values}, p FROM {name[:-1]}_current"') == [[10, 1, 1, 1, 10]]


@pytest.mark.parametrize(("layout", "name"), [("parquet", None), ("jsonl", None), ("avro", "first"), ("csv", "first")])
def test_columns_that_differ_only_in_case_fail_no_query(load, layout, name):
    (row,) = as_dicts(load(ddl_cases.TWIN_ROWS, ddl_cases.TWINS, format=LAYOUTS[layout]), "users")
    assert (int(row["id"]), row.get("name")) == (1, name)


@pytest.mark.parametrize("layout", ["parquet", "avro", "jsonl"])
def test_files_from_before_a_column_was_added_or_dropped(lake, load, layout):
    before, after = [stream(fields={"old": TEXT, "id": INT})], [stream(fields={"id": INT, "new": TEXT})]
    lake.write([record({"old": "a", "id": 1})], before, format=LAYOUTS[layout]).ok()
    query = load([record({"id": 2, "new": "b"})], after, format=LAYOUTS[layout])
    assert query("SELECT id, new FROM users ORDER BY 1") == [[1, None], [2, "b"]]


@pytest.mark.parametrize("layout", ["parquet", "jsonl", "jsonl-unflattened", "csv"])
def test_loose_cursors_and_missing_keys(load, layout):
    query = load(ddl_cases.LOOSE_ROWS, ddl_cases.LOOSE, format=LAYOUTS[layout])
    for name in ddl_cases.LOOSE_CURSORS:
        assert ddl_cases.labels(as_dicts(query, f"{name}_current")) == ddl_cases.LOOSE_LABELS, name


def test_a_folder_does_not_hide_another_column_of_its_name(load):
    query = load(CHANGES, ORDERS, format=PARQUET, s3_path_format="${STREAM_NAME}/${SYNC_ID}/total=${FIELD:country}/")
    assert query("SELECT total FROM orders_current ORDER BY 1") == [[total] for total in ddl_cases.CURRENT_TOTALS]


def test_the_statements_can_be_run_again_to_find_new_partitions(load):
    load(CHANGES[:1], ORDERS, format=PARQUET, **HIVE)
    assert load(CHANGES[1:], ORDERS, format=PARQUET, **HIVE)("SELECT count(*) FROM orders") == [[len(CHANGES)]]


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"format": CSV}, ["line break", "backslashes", "by position"]),
        ({"format": LAYOUTS["avro"]}, ["56145", "at (microseconds since 1970)", "either is not declared"]),
        ({"format": {"format_type": "Avro", "compression_codec": {"codec": "xz"}}}, ["xz"]),
        ({"format": {**PARQUET, "compression_codec": "BROTLI"}}, ["BROTLI"]),
        ({"s3_path_format": "${STREAM_NAME}/${TIME:yyyy/MM}/"}, ["hive.recursive-directories"]),
        ({"s3_path_format": "${STREAM_NAME}/${FIELD:id}/", "drop_partition_fields": True}, ["lacks id"]),
        ({"format": {"format_type": "JSONL"}, "file_name_pattern": "{part_number}.jsonl"}, ["extension"]),
        ({"flush_sise": 5}, ["flush_sise is unknown"]),
    ],
)
def test_what_it_would_misread_is_said_in_a_comment(lake, options, words):
    said = comments(script(lake, "trino", ddl_cases.EVERY_TYPE, **options))
    assert [word for word in words if word not in said] == []


def test_a_plain_parquet_table_gets_no_warning(lake):
    text = script(lake, "trino", ORDERS, format=PARQUET, **HIVE)
    assert "Warning" not in text and statements(text)[-1].startswith("CALL system.sync_partition_metadata")


def test_a_json_array_is_refused(lake):
    done = command("ddl", *lake.files(format=LAYOUTS["json-array"]), "--engine", "trino", "--output", "airbyte")
    assert (done.returncode, done.stdout) == (1, "") and "JSON array" in done.stderr
