"""Streams for the tests of `ddl`, and a way to cut its output into statements."""

import json
import re
from typing import Any

from common import BY_AT, INT, TEXT, array
from harness import AVRO, CSV, FLAT, JSONL, PARQUET, Json, Lake, command, record, stream

NUMBER = {"type": "number"}
STAMP = {"type": "string", "format": "date-time"}

LAYOUTS: dict[str, Json] = {
    "parquet": PARQUET,
    "avro": AVRO,
    "jsonl": JSONL,
    "jsonl-unflattened": {"format_type": "JSONL"},
    "json-object": {"format_type": "JSON", "layout": "object", "flattening": FLAT},
    "json-array": {"format_type": "JSON", "flattening": FLAT, "compression": {"compression_type": "ZSTD"}},
    "csv": CSV,
    "csv-unflattened": {"format_type": "CSV"},
    "csv-bare": {**CSV, "delimiter": "\\t", "include_header": False, "null_text": "\\N"},
}

# For each type that a source can declare: its schema, and a value.
DECLARED: dict[str, tuple[Json, Any]] = {
    "id": (INT, 1),
    "Text": (TEXT, 'a\\b "é", c'),
    "flag": ({"type": "boolean"}, True),
    "number": (NUMBER, 1.5),
    "day": ({"type": "string", "format": "date"}, "2024-03-05"),
    "at": (STAMP, "2024-03-05T12:20:30.123+02:00"),
    "local": ({**STAMP, "airbyte_type": "timestamp_without_timezone"}, "2024-03-05T10:20:30"),
    "clock": ({"type": "string", "format": "time"}, "10:20:30"),
    "address": ({"type": "object", "properties": {"City": TEXT, "order": INT}}, {"City": "Köln", "order": 2}),
    "lines": (array({"type": "object", "properties": {"sku": TEXT}}), [{"sku": "a"}, {"sku": "b"}]),
    "blob": ({"type": "object"}, {"any": [1]}),
    "either": ({"type": ["string", "integer"]}, 7),
    "nothing": ({"type": "null"}, None),
}
EVERY_TYPE = [stream("things", {name: schema for name, (schema, _) in DECLARED.items()})]
THINGS = [record({name: value for name, (_, value) in DECLARED.items()}, "things"), record({"id": 2}, "things")]

# The same for each type that only `avro_schema` or `column_types` can give.
SUPPLIED: dict[str, tuple[Any, Any]] = {
    "small": ("int", 7),
    "single": ("float", 0.5),
    "money": ({"type": "bytes", "logicalType": "decimal", "precision": 20, "scale": 2}, "123456789012345678.91"),
    "raw": ("bytes", "ab"),
    "pair": ({"type": "fixed", "name": "two", "size": 2}, "ab"),
    "color": ({"type": "enum", "name": "color", "symbols": ["RED"]}, "RED"),
    "uid": ({"type": "string", "logicalType": "uuid"}, "00000000-0000-4000-8000-000000000001"),
    "counts": ({"type": "map", "values": "long"}, {"a": 1}),
    "millis": ({"type": "long", "logicalType": "timestamp-millis"}, "2024-03-05T10:20:30.123Z"),
    "wall": ({"type": "long", "logicalType": "local-timestamp-millis"}, "2024-03-05T10:20:30"),
    "short": ({"type": "int", "logicalType": "time-millis"}, "00:00:01"),
}
SUPPLIED_FIELDS = [{"name": name, "type": ["null", kind]} for name, (kind, _) in SUPPLIED.items()]
SUPPLIED_SCHEMA = json.dumps({"type": "record", "name": "thing", "fields": SUPPLIED_FIELDS})
WITH_SUPPLIED = {"stream_overrides": [{"stream": "things", "avro_schema": SUPPLIED_SCHEMA}]}
SUPPLIED_THINGS = [record({name: value for name, (_, value) in SUPPLIED.items()}, "things")]

ORDER = {"Id": INT, "total": NUMBER, "country": TEXT, "at": STAMP, "order": TEXT, "_ab_cdc_deleted_at": TEXT}
ORDERS = [stream("orders", ORDER, primary_key=[["Id"]], cursor_field=["at"])]
GONE = {"_ab_cdc_deleted_at": "2024-03-09T00:00:00Z"}
CHANGES = [
    record(data, "orders")
    for data in [
        # The later of the two comes first, and is the earlier as text.
        {"Id": 1, "total": 2.5, "country": "DE", "at": "2024-03-05T08:00:00-05:00", "order": "new"},
        {"Id": 1, "total": 1.5, "country": "DE", "at": "2024-03-05T10:00:00Z", "order": "old"},
        # Only their order tells these apart.
        *({"Id": 2, "total": total, "country": "US", "at": "2024-03-05T11:00:00Z"} for total in [3, 5, 4]),
        {"Id": 3, "total": 8, "country": "a/b", "at": "2024-03-05T12:00:00Z"},
        {"Id": 3, "at": "2024-03-07T12:00:00Z", **GONE},
        # Two deletes have no cursor, and one of their keys comes back.
        *({"Id": id, "total": 1, "country": "FR", "at": "2024-03-05T12:00:00Z"} for id in [4, 5]),
        *({"Id": id, **GONE} for id in [4, 5]),
        {"Id": 5, "total": 6, "country": "FR", "at": "2024-03-06T12:00:00Z"},
    ]
]
CURRENT_TOTALS = [2.5, 4.0, 6.0]
HIVE = {"s3_path_format": "${STREAM_NAME}/country=${FIELD:country}/dt=${TIME:yyyy-MM-dd}/", **BY_AT}

ODD_NAMES = ["order", 'a"b', "x; DROP TABLE y", "it's `ü`"]
ODD_FIELDS = {name: INT for name in ODD_NAMES} | {"line;\nDROP TABLE y;\n": INT}
ODD_STREAMS = [stream(name, ODD_FIELDS, primary_key=[['a"b']], cursor_field=["order"]) for name in ODD_NAMES]
ODD_ROWS = [record(dict.fromkeys(ODD_NAMES, 1) | {"order": n}, name) for name in ODD_NAMES for n in [10, 9]]

TWIN_FIELDS = {
    "id": INT,
    "Name": TEXT,
    "name": TEXT,
    "pair": {"type": "object", "properties": {"a": INT, "A": INT, "b": INT}},
}
TWINS = [stream(fields=TWIN_FIELDS)]
TWIN_ROWS = [record({"id": 1, "Name": "first", "name": "second", "pair": {"a": 1, "A": 2, "b": 3}})]

# Each of these cursors may be text in a table, where 10 would come before 9.
LOOSE_CURSORS = {"numbers": {"type": ["integer", "number"]}, "mixed": {"type": ["integer", "string"]}, "untyped": {}}
LOOSE = [
    stream(
        name,
        {"id": INT, "n": kind, "label": TEXT, "_ab_cdc_deleted_at": TEXT},
        primary_key=[["id"]],
        cursor_field=["n"],
    )
    for name, kind in LOOSE_CURSORS.items()
]
LOOSE_DATA = [{"id": 1, "n": 10, "label": "new", "_ab_cdc_deleted_at": ""}, {"id": 1, "n": 9.5, "label": "old"}]
LOOSE_DATA += [{"n": 1, "label": "keyless"}] * 2
LOOSE_ROWS = [record(data, name) for name in LOOSE_CURSORS for data in LOOSE_DATA]
LOOSE_LABELS = ["keyless", "keyless", "new"]


def labels(rows: list[Json]) -> list[str]:
    return sorted((json.loads(row.get("_airbyte_data", "null")) or row)["label"] for row in rows)


def script(lake: Lake, engine: str, streams: list[Json], **options: Any) -> str:
    done = command("ddl", *lake.files(streams, **options), "--engine", engine)
    assert (done.returncode, done.stderr) == (0, "")
    return done.stdout


def statements(text: str) -> list[str]:
    """Cuts a script as a simple runner does, at each line that ends with a semicolon."""
    code = re.sub(r"^--.*\n", "", text, flags=re.MULTILINE)
    return [statement.strip() for statement in re.split(r";$", code, flags=re.MULTILINE) if statement.strip()]


def comments(text: str) -> str:
    return " ".join(re.findall(r"^-- (.*)", text, flags=re.MULTILINE))
