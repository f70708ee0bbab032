"""A compact record goes into a text file unscanned, which must not show in what is stored."""

import json
import random
import re

import pytest

from common import counts
from harness import CSV, EMITTED_AT, FLAT, JSONL, PLAIN, record, state, stream

# The last two days are undeclared, and the order is not that of the records.
NAMES = ["note", "id", "items", "text", "n", "_airbyte_meta", *(f"day_{day}" for day in range(48))]
STREAMS = [stream(fields=dict.fromkeys(NAMES, {})), stream("other")]
# The scanner changes each of these, or the name of its key.
ODD_MEMBERS = [
    '"id":-1',
    '"\\u0069d":-2',
    '"lines":[{"sku":1,"sizes":[],"sku":2}]',
    '"text":"\\u00e9\\/"',
    '"n":NaN',
    '"n": 1',
    '"_airbyte_meta":1',
]


def messages(is_alike):
    """A member that differs from line to line keeps every record from the shortcuts."""
    rng = random.Random(1)
    for number in range(3000):
        members = [
            ("id", number),
            ("note", rng.choice([None, "", "null", "=1", "\t", 'é"\n\\', 1e300, -0.5, 10**30, True, False])),
            ("items", [{"sku": "a", "sizes": [[1], {}]}] * (number % 3)),
            (f"day_{number % 50}", {"id": number}),
        ]
        data = dict(rng.sample(members, rng.randint(0, 4)) if rng.random() < 0.2 else members)
        text = json.dumps(data, separators=(",", ":"), ensure_ascii=False)
        if data and rng.random() < 0.05:
            text = f"{text[:-1]},{rng.choice(ODD_MEMBERS)}}}"
        name, more = "other" if number % 100 > 90 else "users", {} if is_alike else {f"n{number}": 0}
        yield record(text, name, emitted_at=EMITTED_AT + number * 2000, **more)
    yield state(1)


def compare(lake, options):
    """Returns the files' bodies, which must not depend on the shortcut."""

    def stored(path, is_alike):
        settings = {"s3_bucket_path": path, "s3_path_format": "${STREAM_NAME}/", **options}
        result = lake.write(messages(is_alike), STREAMS, **settings).ok()
        bodies = [re.sub(rb'"[-0-9a-f]{36}"', b"", lake.body(key)) for key in lake.keys(f"{path}/")]
        return bodies, counts(result), sorted(result.warnings.splitlines())

    alike = stored("alike", True)
    assert alike == stored("single", False)
    return alike[0]


@pytest.mark.parametrize(
    "options",
    [
        {"format": JSONL},
        {"format": {**JSONL, "flattening": "No flattening"}},
        {"format": JSONL, "metadata_columns": False},
        {"format": {"format_type": "JSON", "flattening": FLAT, "compression": PLAIN}},
        {"format": JSONL, "s3_path_format": "${STREAM_NAME}/${TIME:HH}/"},
        {"format": JSONL, "s3_path_format": "${STREAM_NAME}/${FIELD:note}/", "drop_partition_fields": True},
    ],
    ids=["flattened", "nested", "no metadata", "array", "by the hour", "by a field"],
)
def test_a_long_run_of_json_is_stored_as_single_records_are(lake, options):
    assert sum(line.startswith(b"{") for body in compare(lake, options) for line in body.splitlines()) == 3000


@pytest.mark.parametrize(
    "options",
    [
        {"format": CSV},
        {"format": {**CSV, "flattening": "No flattening"}},
        {"format": CSV, "metadata_columns": False, "rescue_column": True},
        {"format": {**CSV, "delimiter": ";", "null_text": "\\N", "escape_formulas": True}},
        {"format": CSV, "s3_path_format": "${STREAM_NAME}/${FIELD:note}/", "drop_partition_fields": True},
    ],
    ids=["flattened", "nested", "rescuing", "own dialect", "by a field"],
)
def test_a_long_run_of_csv_is_stored_as_single_records_are(lake, options):
    assert sum(body.count(b"\r\n") - 1 for body in compare(lake, options)) == 3000
