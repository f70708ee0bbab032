"""The statements of `ddl --engine athena`, against the grammar in Athena's user guide. Athena is never run."""

import json
import re

import fastavro
import pytest

import ddl_cases
from common import BY_AT
from ddl_cases import HIVE, LAYOUTS, ORDERS, comments, script, statements
from harness import PARQUET, command

READABLE = [name for name in LAYOUTS if name != "json-array"]
NAME = r"`(?:[^`]|``)+`"
STRING = r"'(?:[^'\\]|\\.)*'"
PRIMITIVE = r"\b(?:boolean|int|bigint|float|double|string|binary|date|timestamp)\b|decimal\(\d+,\d+\)"
# With each name as N, each string as S and each type as T.
CREATE_TABLE = re.compile(
    r"CREATE EXTERNAL TABLE IF NOT EXISTS N \( N T(, N T)* \)"
    r"( PARTITIONED BY \( N T(, N T)* \))?"
    r"( ROW FORMAT SERDE S( WITH SERDEPROPERTIES \( S = S(, S = S)* \))?)?"
    r" STORED AS (PARQUET|AVRO|TEXTFILE) LOCATION S"
    r"( TBLPROPERTIES \( S = S(, S = S)* \))?"
)


def outline(statement):
    text = re.sub(f"{NAME}|{STRING}", lambda token: "N" if token[0][0] == "`" else "S", statement)
    text, count = re.subn(PRIMITIVE, "T", " ".join(text.split()))
    while count:
        text, count = re.subn(r"array<T>|map<T,T>|struct<N:T(,N:T)*>", "T", text)
    return text


def properties(statement):
    pairs = re.findall(f"({STRING}) = ({STRING})", statement)
    return {key[1:-1]: re.sub(r"\\(.)", r"\1", value[1:-1]) for key, value in pairs}


@pytest.mark.parametrize("layout", READABLE)
@pytest.mark.parametrize(
    ("streams", "options"),
    [
        (ddl_cases.EVERY_TYPE, {}),
        (ddl_cases.EVERY_TYPE, ddl_cases.WITH_SUPPLIED),
        (ddl_cases.ODD_STREAMS, {"preserve_names": True}),
        (ORDERS, HIVE),
        (ORDERS, {"s3_path_format": "${STREAM_NAME}/${TIME:yyyy/MM/dd}/"}),
    ],
    ids=["declared", "supplied", "odd", "hive", "projected"],
)
def test_each_statement_fits_the_grammar(lake, layout, streams, options):
    found = statements(script(lake, "athena", streams, format=LAYOUTS[layout], **options))
    created = [statement for statement in found if not statement.startswith(("MSCK", "CREATE OR REPLACE VIEW"))]
    assert len(created) == len(streams)
    for statement in created:
        assert CREATE_TABLE.fullmatch(outline(statement)), statement
        columns = re.findall(f"^  ({NAME})", statement.lower(), flags=re.MULTILINE)
        assert len(columns) == len(set(columns))
        assert re.search(f"^LOCATION 's3://{lake.bucket}/d/.*/'$", statement, flags=re.MULTILINE)
        if layout == "avro":
            fastavro.parse_schema(json.loads(properties(statement)["avro.schema.literal"]))


@pytest.mark.parametrize("layout", READABLE)
def test_the_view_is_the_one_that_trino_runs(lake, layout):
    athena, trino = (script(lake, engine, ORDERS, format=LAYOUTS[layout], **HIVE) for engine in ["athena", "trino"])
    if layout == "jsonl-unflattened":
        key = """json_extract_scalar("_airbyte_data", '$["Id"]')"""
        trino = trino.replace(key, f"coalesce({key}, {key.replace('Id', 'id')})")
    assert statements(athena)[1:] == [statements(trino)[1], "MSCK REPAIR TABLE `orders`"]


DAYS = {"type": "date", "format": "yyyy-MM-dd", "interval": "1", "interval.unit": "DAYS"}
YEARS = {"type": "date", "format": "yyyy", "range": "2020,NOW+1YEARS", "interval": "1", "interval.unit": "YEARS"}
MONTHS = {"type": "integer", "range": "1,12", "digits": "2"}


@pytest.mark.parametrize(
    ("path", "options", "template", "projected"),
    [
        ("dt=${TIME:yyyy-MM-dd}/", {}, "dt=${dt}/", {"dt": DAYS | {"range": "2020-01-01,NOW+1YEARS"}}),
        ("dt=${TIME:yyyy-MM-dd}/", BY_AT, "dt=${dt}/", {"dt": DAYS | {"range": "1970-01-01,NOW+1YEARS"}}),
        ("${YEAR}/x/${MONTH}/${UUID}/", {}, "${year}/x/${month}/", {"year": YEARS, "month": MONTHS}),
        ("${TIME:'Y'=YYYY/'m'=MM}/", {}, "Y=${y}/m=${m}/", {"y": YEARS, "m": MONTHS}),
    ],
)
def test_folders_of_time_are_projected(lake, path, options, template, projected):
    text = script(lake, "athena", ORDERS, format=PARQUET, s3_path_format="${STREAM_NAME}/" + path, **options)
    expected = {f"projection.{name}.{key}": value for name, rule in projected.items() for key, value in rule.items()}
    expected |= {"projection.enabled": "true", "storage.location.template": f"s3://{lake.bucket}/d/orders/{template}"}
    assert properties(statements(text)[0]) == expected and len(statements(text)) == 2
    assert ("__HIVE_DEFAULT_PARTITION__" in comments(text)) == bool(options)


@pytest.mark.parametrize("path", ["c=${FIELD:country}/dt=${TIME:yyyy}/", "w=${TIME:xxxx-ww}/", "d=${TIME:yyyy-dd}/"])
def test_other_folders_are_registered(lake, path):
    text = script(lake, "athena", ORDERS, format=PARQUET, s3_path_format="${STREAM_NAME}/" + path)
    assert "projection." not in text and statements(text)[-1] == "MSCK REPAIR TABLE `orders`"


def test_a_local_folder_is_refused(lake, tmp_path):
    done = command("ddl", *lake.files(s3_endpoint=tmp_path.as_uri()), "--engine", "athena")
    assert (done.returncode, done.stdout) == (1, "") and "reads only S3" in done.stderr
