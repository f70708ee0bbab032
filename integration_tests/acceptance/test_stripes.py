"""A long run of one stream's records goes straight into Parquet's columns, which must not show in what is stored."""

import json
import random

import pytest

from common import counts
from consumers import TOLERANT
from harness import EMITTED_AT, PARQUET, record, state, stream
from iceberg_tables import FolderTable, sync

MB = 1 << 20
LINE = {
    "type": "object",
    "properties": {"sku": {"type": "string"}, "sizes": {"type": "array", "items": {"type": "number"}}},
}
FIELDS = {
    "id": {"type": "integer"},
    "text": {"type": "string"},
    "paid": {"type": "boolean"},
    "due": {"type": "string", "format": "date"},
    "at": {"type": "string", "format": "date-time"},
    "lines": {"type": "array", "items": LINE},
    "free": {"type": "object"},
}
STREAMS = [stream(fields=FIELDS), stream("other")]
# Each is given up only after some of its values have gone into their columns.
MISFITS = [{"paid": "perhaps"}, {"lines": [{"sku": "a", "sizes": [1, "large"]}]}, {"undeclared": 1}]


def order(number, rng, noise=20):
    data = {
        "id": number,
        "text": rng.randbytes(noise).hex() + rng.choice(["", "é", '"\n']),
        "paid": rng.choice([True, False, None]),
        "due": "2024-02-29",
        "at": f"2024-03-05T10:20:{number % 60:02}Z",
        "lines": [rng.choice([None, {}, {"sizes": [0.5] * size, "sku": "a"}]) for size in range(number % 4)],
        "free": {"n": [number]},
    }
    if rng.random() < 0.1:
        del data[rng.choice(["text", "due", "lines", "free"])]
    return dict(reversed(data.items())) if rng.random() < 0.05 else data


def messages(total, striped, noise=20):
    """A member that differs from line to line keeps every record from the shortcuts."""
    rng = random.Random(1)
    for number in range(total):
        data = order(number, rng, noise) | (rng.choice(MISFITS) if rng.random() < 0.003 else {})
        more = {} if striped else {f"n{number}": 0}
        yield record(data, emitted_at=EMITTED_AT + number * 2000, **more)
        if rng.random() < 0.001:
            yield rng.choice([state(number), record({"id": number}, "other")])
    yield state(total)


def without_ids(rows):
    return [{**row, "_airbyte_raw_id": None} for row in rows]


@pytest.mark.parametrize(
    "options",
    [{}, {"rescue_column": True}, {"metadata_columns": False}, {"s3_path_format": "${STREAM_NAME}/${TIME:HH}/"}],
    ids=["plain", "rescuing", "no metadata", "by the hour"],
)
def test_a_long_run_is_stored_as_single_records_are(lake, options):
    def stored(path, striped):
        settings = {"format": PARQUET, "s3_bucket_path": path, "s3_path_format": "${STREAM_NAME}/", **options}
        result = lake.write(messages(8000, striped), STREAMS, **settings).ok()
        folders = sorted({key.removeprefix(path).rpartition("/")[0] for key in lake.keys(f"{path}/users/")})
        rows = {folder: without_ids(lake.read(path + folder)) for folder in folders}
        return rows, counts(result), sorted(result.warnings.splitlines())

    striped = stored("striped", True)
    assert sum(map(len, striped[0].values())) == 8000
    assert striped == stored("single", False)


def test_a_table_takes_a_long_run_as_it_takes_single_records(lake):
    sync(lake, messages(4000, True), STREAMS).ok()
    sync(lake, messages(4000, False), STREAMS).ok()
    rows = without_ids(FolderTable(lake).load().scan().to_arrow().sort_by("id").to_pylist())
    assert [row["id"] for row in rows[::2]] == list(range(4000))
    assert rows[::2] == rows[1::2]


def assert_are_orders(rows, total, noise):
    rng = random.Random(1)
    assert len(rows) == total
    for number, row in enumerate(rows):
        given = order(number, rng, noise)
        sizes = [[line and line.get("sizes") or None for line in own.get("lines") or []] for own in (row, given)]
        assert (row["id"], row["text"], row["paid"], sizes[0]) == (number, given.get("text"), given["paid"], sizes[1])


def test_a_file_closes_inside_a_run_at_its_number_of_records(lake):
    rng = random.Random(1)
    lake.write(
        (record(order(number, rng)) for number in range(51_000)), STREAMS, format=PARQUET, flush_size=50_000
    ).ok()
    assert [len(lake.read(key)) for key in lake.keys()] == [50_000, 1000]
    assert_are_orders(lake.read(), 51_000, 20)


def test_a_file_closes_inside_a_run_at_its_size(lake):
    rng = random.Random(1)
    lines = (record(order(number, rng, 500)) for number in range(25_000))
    lake.write(lines, STREAMS, format=PARQUET, max_file_size_mb=8).ok()
    *full, last = lake.sizes().values()
    assert len(full) >= 2 and all(7 * MB < size <= 8 * MB for size in full) and last <= 8 * MB
    assert_are_orders(lake.read(), 25_000, 500)


def test_a_backlog_keeps_its_offsets_past_bad_messages_and_full_files(flow):
    def values():
        rng = random.Random(1)
        for number in range(25_000):
            text = json.dumps(order(number, rng, 500)).encode()
            yield from [text[:-1], text] if number % 5000 == 4999 else [text]

    flow.topic.send(values())
    flow.drain(format=PARQUET, max_file_size_mb=8, **TOLERANT).ok()
    assert len(flow.keys()) >= 3 and sum(flow.offsets()) == 25_005
    assert len(flow.lake.read("d/_dead_letters/")) == 5
    assert_are_orders(sorted(flow.rows(), key=lambda row: row["id"]), 25_000, 500)
