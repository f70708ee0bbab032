"""A state comes back once its records are stored, and never before, however the sync ends."""

import contextlib
import itertools
import json
import os
import select
import signal
import subprocess
import threading
import time

import pytest

from common import EVERY_FORMAT, FOLDER, FOUR_RETRIES, ONE, TWO_RETRIES, acknowledged, checkpointed, counts, load, sent
from harness import clean_environment, overwrite, record, rows, state, status, stream


def test_states_come_back_whole_with_counts(lake):
    first, second = state(1, id=1, sourceStats={"recordCount": 3.0}, future={"x": 1}), state(2, id=2)
    lines = [*rows(range(3)), *rows([9], "orders"), first, *rows([3, 4]), second]
    found = lake.write(lines, [stream(), stream("orders")]).ok().states
    assert [s.pop("destinationStats")["recordCount"] for s in found] == [3, 2]
    assert found == [json.loads(first)["state"], json.loads(second)["state"]]


def test_global_state_counts_every_stream(lake):
    inner = [{"stream_descriptor": {"name": "not-in-catalog"}, "stream_state": {}}]
    line = json.dumps({"type": "STATE", "state": {"type": "GLOBAL", "id": 1, "global": {"stream_states": inner}}})
    (found,) = lake.write([*rows([1]), *rows([2], "orders"), line], [stream(), stream("orders")]).ok().states
    assert found["destinationStats"]["recordCount"] == 2


def test_each_stream_counts_its_own_records(lake):
    lines = [*rows([1, 2]), *rows([3], "orders"), state(1, "orders"), state(2), state(3), *rows([4]), state(4)]
    result = lake.write(lines, [stream(), stream("orders")]).ok()
    cursors = [echo["stream"]["stream_state"]["cursor"] for echo in result.states]
    assert dict(zip(cursors, counts(result), strict=True)) == {1: 1, 2: 2, 3: 0, 4: 1}
    assert [cursor for cursor in cursors if cursor > 1] == [2, 3, 4]


@pytest.mark.parametrize(
    "body, count",
    [
        ({"data": {"cursor": 1}}, 1),
        ({"type": "GLOBAL", "global_": {"shared_state": None}, "stream": None}, 1),
        ({"type": "STREAM", "stream": {"stream_descriptor": {"name": "users"}}}, 1),
        ({"type": "STREAM", "stream": {"stream_descriptor": {"name": "not_in_the_catalog"}}}, 0),
        ({"type": "LEGACY", "data": {}, "destinationStats": {"recordCount": 99}}, 1),
    ],
)
def test_every_form_comes_back(lake, body, count):
    result = lake.write([ONE, json.dumps({"type": "STATE", "state": body})]).ok()
    assert result.states == [{**body, "destinationStats": {"recordCount": count}}]


def test_a_waiting_stream_does_not_hold_up_another(lake):
    quick = [{"stream": "orders", "flush_size": 1}]
    running = lake.start([stream(), stream("orders")], stream_overrides=quick, **FOLDER)
    running.send([ONE, state(1), *rows([2], "orders"), state(2, "orders")])
    assert running.acks.get(timeout=60)["stream"]["stream_descriptor"]["name"] == "orders"
    assert lake.keys() == ["d/orders/0.jsonl"]
    assert len(running.finish().ok().states) == 2


def test_a_failure_discards_only_files_that_no_state_covers(lake):
    lines = [ONE, state(1), *rows([2]), *rows([3], "orders"), "{broken"]
    lake.write(lines, [stream(), stream("orders")]).failed()
    assert lake.ids() == [1, 2]


@EVERY_FORMAT
@pytest.mark.parametrize("how", [signal.SIGKILL, signal.SIGTERM])
def test_a_stopped_sync_has_stored_all_it_acknowledged(lake, layout, how):
    lake.write(rows([-1]), [overwrite(2)], format=layout).ok()
    running = lake.start([overwrite(3)], format=layout, max_file_size_mb=8, **FOUR_RETRIES).send(checkpointed(100_000))
    running.acks.get(timeout=30)
    running.process.send_signal(how)
    running.process.wait(30)
    result = running.finish()
    assert result.code != 0 and set(range(-1, acknowledged(result))) <= set(lake.ids())
    assert how == signal.SIGKILL or not lake.open_uploads()


def test_sigterm_aborts_an_open_upload(lake, proxy):
    count = itertools.count()

    def stop(request):
        if request.operation == "part":
            if next(count) == 0:
                running.process.terminate()
            time.sleep(1)

    running = lake.start(s3_endpoint=proxy(stop).url, max_file_size_mb=8, **FOUR_RETRIES)
    running.send(checkpointed(40_000)).process.wait(30)
    assert running.finish().code != 0 and next(count) and not lake.open_uploads()


def test_a_slow_stdout_that_does_not_block_gets_every_state(lake, tmp_path):
    (catalog := tmp_path / "catalog.json").write_text(json.dumps({"streams": [stream()]}))
    (messages := tmp_path / "messages").write_text("\n".join(map(state, range(5000))))
    reader, writer = os.pipe()
    os.set_blocking(writer, False)
    command = [os.environ["CONNECTOR"], "write", "--config", lake.config(), "--catalog", catalog]
    with messages.open() as stdin, open(reader, "rb") as stdout:
        process = subprocess.Popen(command, stdin=stdin, stdout=writer, env=clean_environment())
        while select.select([], [writer], [], 0)[1] and process.poll() is None:
            time.sleep(0.05)
        os.close(writer)
        assert stdout.read().count(b'"type":"STATE"') == 5000 and process.wait(60) == 0


def test_a_closed_stdout_aborts_uploads_and_deletes_nothing(lake, proxy, tmp_path):
    lake.write(rows([-1]), [overwrite(2)]).ok()
    uploading = threading.Event()
    store = proxy(lambda request: uploading.set() if request.operation == "part" else None)
    config = lake.config(s3_endpoint=store.url, **TWO_RETRIES)
    (catalog := tmp_path / "catalog.json").write_text(json.dumps({"streams": [overwrite(3), stream("idle")]}))
    command = [os.environ["CONNECTOR"], "write", "--config", config, "--catalog", catalog]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    with subprocess.Popen(command, env=clean_environment(), text=True, **pipes) as process:
        print(*rows(range(600), noise=10_000), sep="\n", file=process.stdin, flush=True)
        assert uploading.wait(60)
        process.stdout.close()
        with contextlib.suppress(BrokenPipeError):
            print(state(1, "idle"), file=process.stdin, flush=True)
        assert process.wait(60) == 1 and not process.stderr.read()
    assert sent(store, "abort") and not lake.open_uploads() and lake.ids() == [-1]


def test_a_finished_overwrite_whose_state_cannot_be_echoed_deletes_nothing(lake, tmp_path):
    lake.write(rows([-1]), [overwrite(2)]).ok()
    (catalog := tmp_path / "catalog.json").write_text(json.dumps({"streams": [overwrite(3)]}))
    reader, writer = os.pipe()
    os.close(reader)
    command = [os.environ["CONNECTOR"], "write", "--config", lake.config(), "--catalog", catalog]
    lines = "\n".join([*load(1), status()]).encode()
    code = subprocess.run(command, input=lines, stdout=writer, env=clean_environment(), timeout=60).returncode
    os.close(writer)
    assert code == 1 and -1 in lake.ids()


def test_a_quiet_partition_holds_back_no_state(lake):
    lines = [record({"id": -1, "text": "quiet"})]
    for i in range(10_000):
        lines += [record({"id": i, "text": "hot", "fill": "x" * 1000}), *([state(i)] if i % 100 == 99 else [])]
    running = lake.start(s3_path_format="${STREAM_NAME}/${FIELD:text}/", max_file_size_mb=1).send(lines)
    running.acks.get(timeout=10)
    assert lake.ids("d/users/quiet/") == [-1]
    running.finish().ok()


def test_an_unknown_streams_state_withholds_no_other(lake):
    lines = [record({"id": 1}, "orders"), state(1, "ghost"), record({"id": 2}), state(2), '{"type":"RECORD",broken']
    result = lake.write(lines, [stream("orders"), stream()], complete=False)
    assert result.failed() and 2 in lake.ids()
    assert "users" in [s["stream"]["stream_descriptor"]["name"] for s in result.states]
