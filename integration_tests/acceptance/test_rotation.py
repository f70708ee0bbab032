"""When a file closes: by size, by count and by age."""

import time

import pytest

from common import EVERY_FORMAT, FOLDER, GLOBAL, MIB, ONE, checkpointed
from harness import AVRO, CSV, FORMATS, JSONL, PARQUET, decode, rows, state, status


def test_frequent_states_do_not_make_small_files(lake):
    result = lake.write(line for i in range(2000) for line in [*rows([i]), state(i)]).ok()
    assert [s["stream"]["stream_state"]["cursor"] for s in result.states] == list(range(2000))
    assert len(lake.keys()) == 1


def test_no_records_no_file(lake):
    assert len(lake.write([state(1)], format=CSV).ok().states) == 1 and not lake.keys()


@pytest.mark.parametrize(
    "layout", [JSONL, {**CSV, "compression": None}, AVRO, PARQUET], ids=["jsonl", "csv.gz", "avro", "parquet"]
)
def test_a_nearly_full_file_closes_at_a_checkpoint(lake, layout):
    lines = [line for start in range(0, 4000, 50) for line in [*rows(range(start, start + 50), noise=500), GLOBAL]]
    lake.write(lines, format=layout, max_file_size_mb=1, **FOLDER).ok()
    *full, _ = lake.sizes().items()
    assert full and all(0.8 * 2**20 <= size <= 2**20 for _, size in full)
    assert all(len(decode(key, lake.body(key))) % 50 == 0 for key, _ in full)


def test_a_record_larger_than_a_file_gets_its_own(lake):
    lake.write([ONE, *rows([2], noise=2**20), *rows([3])], max_file_size_mb=1, **FOLDER).ok()
    assert [lake.ids(key) for key in lake.keys()] == [[1], [2], [3]]


@pytest.mark.parametrize("layout", FORMATS.values(), ids=FORMATS)
def test_flush_size_is_exact(lake, layout):
    lake.write(rows(range(2500)), format=layout, flush_size=1000).ok()
    assert [len(decode(key, lake.body(key))) for key in lake.keys()] == [1000, 1000, 500]


@pytest.mark.parametrize("timer", ["rotate_interval_ms", "rotate_schedule_interval_ms"])
def test_an_idle_stream_is_flushed_and_acknowledged(lake, timer):
    running = lake.start(**{timer: 1000}).send([*rows([1]), state(1)])
    running.acks.get(timeout=10)
    assert lake.ids() == [1]
    time.sleep(2.5)
    running.send([status()]).finish().ok()
    assert len(lake.keys()) == 1


@EVERY_FORMAT
def test_files_fill_but_never_pass_their_size(lake, layout):
    lake.write(checkpointed(200_000), format=layout, max_file_size_mb=16).ok()
    sizes = sorted(lake.sizes().values())
    assert len(sizes) > 2 and sizes[-1] <= 16 * MIB and sizes[1] >= 12 * MIB
