"""Each record once, through crashes, rebalances, pauses and outages. Users of other sinks have met each of these."""

import itertools
import os
import random
import signal
import threading
import time

import pytest

from broker import eventually
from consumers import BY_KIND, QUICKLY, TOLERANT, events
from faults import LOSE_REPLY, CutOff, error
from harness import PARQUET


@pytest.mark.parametrize("step", ["part", "intent", "complete", "second complete", "settle"])
def test_a_crash_at_each_step_and_other_settings_afterwards(flow, proxy, step):
    flow.topic.send([*events(range(6)), b"{"])
    steps = []

    def crash(request):
        if request.operation in ("part", "complete"):
            steps.append("second complete" if "complete" in steps else request.operation)
        elif request.operation == "put" and steps:
            steps.append("settle" if "intent" in steps else "intent")
        if step in steps:
            victim.kill()

    victim = flow.drain(s3_endpoint=proxy(crash).url, format=PARQUET, **BY_KIND, **TOLERANT)
    assert victim.process.wait(60) == -signal.SIGKILL
    flow.drain(flush_size=4, **TOLERANT).ok()
    assert flow.ids() == list(range(6)) and len(flow.lake.read("d/_dead_letters/")) == 1


def test_replies_that_are_lost(new_flow, proxy):
    flow, turn = new_flow(2), itertools.cycle([None, None, None, LOSE_REPLY])
    flow.topic.send(events(range(200)))
    front = proxy(lambda request: next(turn))
    flow.drain(s3_endpoint=front.url, flush_size=15, retry_backoff_ms=5, **BY_KIND).ok()
    assert flow.ids() == list(range(200)) and front.injected > 10


def test_a_complete_that_is_cut_off_at_any_moment_loses_no_upload(flow, proxy):
    """Without padding, MinIO abandons a completion whose client hangs up, and forgets the parts."""
    flow.topic.send(events(range(150)))
    tried = set()

    def cut_off_once(request):
        if request.operation == "complete" and request.path not in tried:
            tried.add(request.path)
            return CutOff(len(tried) % 30 / 10_000)

    front = proxy(cut_off_once)
    flow.drain(s3_endpoint=front.url, flush_size=1, retry_backoff_ms=5).ok()
    assert flow.ids() == list(range(150)) and front.injected >= 150


@pytest.mark.parametrize("server_name, is_padded", [("MinIO", True), ("AmazonS3", False)])
def test_only_minio_gets_a_padded_complete(flow, proxy, server_name, is_padded):
    flow.topic.send(events([1]))
    bodies = []
    front = proxy(lambda request: bodies.append(request.body) if request.operation == "complete" else None)
    front.server_name = server_name
    flow.drain(s3_endpoint=front.url).ok()
    assert {body.endswith(b" ") for body in bodies} == {is_padded} and flow.ids() == [1]


def test_twenty_kills_with_rotation_by_the_clock(new_flow):
    """Each life has the same group.instance.id, so that it need not wait for the last one's session."""
    flow, rng = new_flow(2), random.Random(388)
    options = {"rotate_schedule_interval_ms": 1000, "group.instance.id": "one", "timestamp_extractor": "RecordField"}
    options |= {"timestamp_field": "at", "s3_path_format": "${STREAM_NAME}/${TIME:dd}/"}
    for life in range(20):
        consumer = flow.start(**options)
        for start in range(life * 60, life * 60 + 60, 10):
            flow.topic.send({"id": n, "at": f"2024-03-0{n % 3 + 1}T00:00:00Z"} for n in range(start, start + 10))
            time.sleep(rng.uniform(0, 0.4))
        consumer.kill()
    assert flow.keys()
    flow.start(**options)
    flow.reaches(1200)
    assert flow.ids() == list(range(1200))


@pytest.mark.parametrize("protocol", ["classic", "consumer"])
def test_a_partition_is_handed_over_with_all_that_was_read(new_flow, protocol):
    flow, options = new_flow(4), {"group.protocol": protocol}
    flow.topic.send(events(range(40)))
    first = flow.start(**options).has_read()
    eventually(lambda: first.metrics()["partitions"] == 4)
    time.sleep(1)
    second = flow.start(**options).has_read()
    eventually(lambda: [one.metrics()["partitions"] for one in (first, second)] == [2, 2])
    assert len(flow.ids()) == 20, "only the partitions that moved were cut"
    first.stop()
    eventually(lambda: second.metrics()["partitions"] == 4)
    assert second.stop().log.count("reading from offset 10.") == 4 and flow.ids() == list(range(40))


@pytest.mark.parametrize(
    "held", [None, "put", "complete"], ids=["with_open_files", "at_its_intent", "after_its_intent"]
)
def test_a_paused_consumer_changes_nothing_when_it_wakes(flow, proxy, held):
    has_staged, is_stuck, wakes = threading.Event(), threading.Event(), threading.Event()

    def hold(request):
        if request.operation == "part":
            has_staged.set()
        elif request.operation == held and has_staged.is_set():
            is_stuck.set()
            wakes.wait(120)

    flow.topic.send(events(range(21)))
    zombie = flow.start(s3_endpoint=proxy(hold).url, rotate_interval_ms=2000, **BY_KIND).has_read()
    assert is_stuck.wait(60 if held else 0.7) == bool(held)
    zombie.signal(signal.SIGSTOP)
    flow.topic.send(events(range(21, 31)))
    flow.drain(**BY_KIND).ok()
    before = flow.lake.sizes("d/t")
    wakes.set()
    zombie.signal(signal.SIGCONT)
    flow.topic.send(events([31]))
    flow.reaches(32)
    zombie.stop()
    assert flow.ids() == list(range(32)) and before.items() < flow.lake.sizes("d/t").items()


def test_the_first_record_after_a_quiet_spell_does_not_get_a_file_to_itself(flow):
    flow.topic.send(events([-1]))
    consumer = flow.start(rotate_schedule_interval_ms=2000)
    flow.reaches(1)
    time.sleep(4 + 2.1 - time.time() % 2)
    flow.topic.send(events([0])).send(events(range(1, 100)))
    flow.reaches(101)
    assert len(flow.keys()) == 2 and consumer.metrics()["commits_total"] == 2


def test_an_outage_of_the_store_outlasts_the_poll_interval_with_no_rebalance(new_flow, proxy):
    flow, is_down = new_flow(8), threading.Event()
    front = proxy(lambda request: error(503, "SlowDown") if is_down.is_set() else None)
    group = {"session.timeout.ms": 6000, "max.poll.interval.ms": 6000}
    consumer = flow.start(s3_endpoint=front.url, memory_limit_mb=128, **group, **QUICKLY).has_read()
    eventually(lambda: consumer.metrics()["partitions"] == 8)
    (member,) = flow.members()
    is_down.set()
    flow.topic.send({"id": n, "text": os.urandom(1500).hex()} for n in range(60_000))
    time.sleep(14)
    assert sum(value for name, value in consumer.metrics().items() if name.startswith("lag")) == 60_000
    is_down.clear()
    flow.reaches(60_000)
    assert consumer.memory_mib() <= 128 and [one.member_id for one in flow.members()] == [member.member_id]
    assert flow.ids() == list(range(60_000))


def test_a_backlog_that_compresses_fifty_times_and_a_slow_store(new_flow, proxy):
    flow = new_flow(32, codec="zstd")
    flow.topic.send(b'{"id":%d,"text":"%s"}' % (n, os.urandom(30).hex().encode() * 35) for n in range(200_000))
    front = proxy(lambda request: time.sleep(0.2) if request.operation == "part" else None)
    consumer = flow.start(s3_endpoint=front.url, memory_limit_mb=256, format=PARQUET, rotate_interval_ms=2000)
    flow.reaches(200_000)
    assert consumer.memory_mib() <= 256 and consumer.metrics()["records_stored_total"] == 200_000


def test_a_temp_folder_that_cannot_be_written(flow):
    flow.topic.send({"id": n, "text": os.urandom(1500).hex()} for n in range(30_000))
    config = flow.config(memory_limit_mb=128, part_size_mb=64)
    assert (
        "could not be spilled" in flow.run("--config", config, "--until-end", env={"TMPDIR": "/absent"}).ok().warnings
    )
    assert flow.ids() == list(range(30_000))


def test_a_restart_of_the_broker(flow, broker):
    flow.topic.send(events(range(5)))
    consumer = flow.start(rotate_interval_ms=2000).has_read()
    broker.stop()
    broker.start()
    flow.topic.send(events(range(5, 10)))
    flow.reaches(10)
    assert "Kafka: " in consumer.stop().warnings and flow.ids() == list(range(10))
