"""When a stream counts as finished, and what stays if it does not."""

import json

import pytest

from common import FOLDER, GLOBAL, ON_PLATFORM, ONE, OUTSIDE, counts, failure_type, source_error, without_ids
from harness import overwrite, rows, state, status, stream

SOURCE_ERROR = json.dumps({"type": "TRACE", "trace": {"type": "ERROR", "emitted_at": 1, "error": {"message": "x"}}})


@pytest.mark.parametrize("ending", [[], [status("INCOMPLETE")]])
def test_unfinished_overwrite_keeps_old_data_and_resumes(lake, ending):
    lake.write(rows([1]), [overwrite(2)]).ok()
    result = lake.write([*rows([2]), state(2), *ending], [overwrite(3)], complete=False)
    assert "users" in result.failed() and len(result.states) == 1 and lake.ids() == [1, 2]
    lake.write(rows([3]), [overwrite(3)]).ok()
    assert lake.ids() == [2, 3]


@pytest.mark.parametrize(
    "lines, options, ids",
    [
        ([*rows([2]), state(2)], {}, [2]),
        ([*rows([2])], {}, [2]),
        ([*rows([2])], {"env": {"WORKER_JOB_ID": "7"}}, [1, 2]),
        ([state(0)], {}, []),
        ([], {}, [1]),
        ([*rows([2]), state(2), *rows([3])], {}, [1, 2, 3]),
        ([*rows([2]), state(2), *rows([3])], {"assume_complete": True}, [2, 3]),
    ],
)
def test_custom_connector_route_has_no_ids_and_no_status(lake, lines, options, ids):
    lake.write(rows([1]), [stream(generation=None)], complete=False).ok()
    result = lake.write(lines, [stream(mode="overwrite", generation=None)], complete=False, **options).ok()
    assert lake.ids() == ids and (1 not in ids or "users" in result.warnings)


@pytest.mark.parametrize(
    "lines, options, is_replaced",
    [
        ([ONE], {"env": OUTSIDE}, True),
        ([ONE], {"env": ON_PLATFORM}, False),
        ([state(1)], {"env": ON_PLATFORM}, True),
        ([ONE, GLOBAL], {"env": ON_PLATFORM}, True),
        ([GLOBAL], {"env": ON_PLATFORM}, False),
        ([ONE, state(1), *rows([2], "orders")], {"env": OUTSIDE}, False),
        ([], {"env": ON_PLATFORM}, False),
        ([], {"env": ON_PLATFORM, "assume_complete": True}, True),
        ([status("STARTED"), ONE], {"assume_complete": True}, True),
    ],
)
def test_without_ids(lake, lines, options, is_replaced):
    lake.put("d/users/0.jsonl", generation=5)
    result = lake.write(lines, [without_ids(), stream("orders")], complete=False, **FOLDER, **options).ok()
    assert (-1 not in lake.ids()) == is_replaced
    assert ("users" in result.warnings and "assume_complete" in result.warnings) != is_replaced


def test_without_ids_a_sources_error_keeps_the_old_data(lake):
    lake.put("d/users/0.jsonl", generation=5)
    result = lake.write([ONE, state(1), SOURCE_ERROR], [without_ids()], complete=False, env=OUTSIDE, **FOLDER)
    assert result.failed() and lake.ids() == [-1, 1]
    assert "users" in result.warnings and "assume_complete" in result.warnings


@pytest.mark.parametrize(
    "entry, ending, options",
    [
        (without_ids(), [status("STARTED")], {}),
        (without_ids(), [status("INCOMPLETE")], {"assume_complete": True}),
        (overwrite(2), [], {"assume_complete": True}),
        (overwrite(2), [status("INCOMPLETE"), status("COMPLETE")], {}),
        (stream(), [status("INCOMPLETE")], {}),
    ],
)
def test_an_unfinished_stream_fails_after_its_states(lake, entry, ending, options):
    lake.put("d/users/0.jsonl", generation=1)
    result = lake.write([ONE, state(1), *ending], [entry], complete=False, **FOLDER, **options)
    assert "users" in result.failed() and failure_type(result) == "transient_error"
    assert counts(result) == [1] and lake.ids() == [-1, 1]


def test_an_unfinished_append_is_no_failure(lake):
    lake.write([status("STARTED"), ONE], complete=False).ok()
    assert lake.ids() == [1]


def test_a_finished_stream_is_replaced_though_another_is_not(lake):
    lake.put("d/users/0.jsonl", generation=1)
    lake.put("d/orders/0.jsonl", generation=1)
    lake.write([ONE, status()], [overwrite(2), overwrite(2, name="orders")], complete=False, **FOLDER).failed()
    assert lake.keys() == ["d/orders/0.jsonl", "d/users/1.jsonl"]


def test_a_bad_line_after_complete_deletes_nothing(lake):
    lake.put("d/users/0.jsonl", generation=1)
    lake.write([ONE, state(1), status(), "{broken"], [overwrite(2)], **FOLDER).failed()
    assert lake.ids() == [-1, 1]


def test_a_complete_stream_is_overwritten_though_the_source_fails(lake):
    def streams(generation):
        return [overwrite(generation), overwrite(generation, name="orders")]

    lake.write([*rows([1]), *rows([2], "orders")], streams(2)).ok()
    lines = [*rows([3]), status(), *rows([4], "orders"), source_error("lost the connection")]
    assert "lost the connection" in lake.write(lines, streams(3), complete=False).failed()
    assert lake.ids() == [2, 3]
