"""Records that follow a like one take shortcuts. They must be stored, or refused, as if they came first."""

import json
import random

import pytest

from common import counts
from harness import FORMATS, record, state, stream

FIELDS = {
    "id": {"type": "integer"},
    "price": {"type": "number"},
    "at": {"type": "string", "format": "date-time"},
    "lines": {"type": "array", "items": {"type": "object", "properties": {"sku": {"type": "string"}}}},
}
DATA = [
    '{"id":1,"price":2.5,"at":"2024-03-05T10:20:30Z","lines":[{"sku":"a"},{"sku":"b\\n"}]}',
    '{"lines":[],"id":2}',
    '{"id":"three","price":NaN,"at":"soon","lines":[{"sku":"a","colour":"red"}]}',
    '{"id":4,"id":5,"other":1}',
    '{ "id" : 6.0 , "price" : "1e2" }',
    "{}",
    '{"id":7},"data":{"id":8}',
    '{"id":9},"emitted_at":1700000009999,"more":{}',
]
ENVELOPES = [
    '{"type":"RECORD","record":{"stream":"users","data":%(data)s,"emitted_at":%(time)s%(more)s}}',
    '{"type": "RECORD", "record": {"emitted_at": %(time)s, "stream": "users"%(more)s, "data": %(data)s}}\r',
]


@pytest.mark.parametrize("envelope", ENVELOPES, ids=["time last", "time first"])
@pytest.mark.parametrize("name", FORMATS)
def test_a_record_is_stored_alike_whatever_came_before_it(lake, name, envelope):
    rng = random.Random(1)
    times = ["1700000000000", "1700000000001", "1700000000", "1.7000000e+12"]
    # This one gets a warning. Python's readers cannot hold it as a date.
    times += ["17000000000000000"] * (name in ("jsonl", "csv"))
    parts = [{"data": rng.choice([DATA[0], *DATA]), "time": rng.choice(times[:2] * 5 + times)} for _ in range(300)]

    def sync(path, more):
        lines = [envelope % {**part, "more": more(number)} for number, part in enumerate(parts)]
        options = {"format": FORMATS[name], "s3_bucket_path": path, "rescue_column": True}
        result = lake.write(lines, [stream(fields=FIELDS)], **options).ok()
        return [{**row, "_airbyte_raw_id": None} for row in lake.read(path)], sorted(result.warnings.splitlines())

    alike, apart = sync("alike", lambda _: ""), sync("apart", lambda number: f',"n{number}":0')
    assert len(alike[0]) == len(parts)
    assert alike == apart


@pytest.mark.parametrize("name", ["jsonl", "parquet"])
@pytest.mark.parametrize(
    "data",
    ['{"id":01}', '{"id":1,}', '{"price":1.}', '{"lines":[{"sku":"a\tb"}]}', '{"id":1}}', '{"id":1', "[]", "null", ""],
)
def test_bad_data_fails_alike_whatever_came_before_it(lake, name, data):
    def failure(first):
        return lake.write([first, record(data)], [stream(fields=FIELDS)], format=FORMATS[name]).failed()

    message = failure(record(DATA[0]))
    assert "line 2" in message
    assert message == failure(state(1))


@pytest.mark.parametrize("name", ["jsonl", "parquet"])
def test_interleaved_rows_keep_their_order_and_their_states(lake, name):
    rng = random.Random(2)
    names = [f"s{number}" for number in range(5)]
    lines, expected, uncovered, ids = [], [], dict.fromkeys(names, 0), {}
    for number in range(20_000):
        chosen, text = rng.choice(names), rng.choice("abc")
        lines.append(record(json.dumps({"id": number, "text": text}), chosen))
        uncovered[chosen] += 1
        ids.setdefault(f"out/{chosen}/{text}/", []).append(number)
        if rng.random() < 0.002:
            lines.append(state(number, chosen))
            expected.append((chosen, number, uncovered[chosen]))
            uncovered[chosen] = 0
    options = {"s3_bucket_path": "out", "s3_path_format": "${STREAM_NAME}/${FIELD:text}/", "format": FORMATS[name]}
    result = lake.write(lines, [stream(name) for name in names], **options).ok()
    echoed = [
        (state["stream"]["stream_descriptor"]["name"], state["stream"]["stream_state"]["cursor"], count)
        for state, count in zip(result.states, counts(result), strict=True)
    ]
    assert sorted(echoed) == sorted(expected)
    assert {folder: [row["id"] for row in lake.read(folder)] for folder in ids} == ids
