"""`consume` and its `check` on a real broker: keys, stopping, subscriptions, logs and HTTP routes."""

import json
import signal
import time
import urllib.error
from pathlib import Path

import pytest
from confluent_kafka.admin import NewPartitions

from broker import Topic, eventually
from consumers import QUICKLY, TOLERANT, events
from faults import error
from harness import KEY, SECRET, command, decode, free_port

EXAMPLES = Path(__file__).parents[2] / "examples/kafka"


def check(flow, **options):
    done = command("check", "--config", flow.config(**options), "--output", "text")
    return done.returncode, done.stdout + done.stderr


def test_default_keys_hold_bare_rows_and_a_second_run_adds_nothing(new_flow):
    flow = new_flow(2)
    name = flow.topic.send(b'{ "id" : %d }' % number for number in range(5)).name
    first = flow.drain(flush_size=2).ok()
    assert not first.warnings and "Stored 5 records in 3 files." in first.log
    flow.drain().ok()
    assert {key: flow.lake.body(key) for key in flow.keys()} == {
        f"d/{name}/partition=0/{name}+0+0000000000.jsonl": b'{"id":0}\n{"id":2}\n',
        f"d/{name}/partition=0/{name}+0+0000000002.jsonl": b'{"id":4}\n',
        f"d/{name}/partition=1/{name}+1+0000000000.jsonl": b'{"id":1}\n{"id":3}\n',
    }
    assert flow.lake.keys("d/_") == [f"d/_ds3/{flow.group}/{name}/{number}.state" for number in (0, 1)]
    assert flow.offsets() == [3, 2] and not flow.lake.open_uploads() and not flow.members()


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGINT])
def test_a_signal_stores_what_was_read(flow, number):
    flow.topic.send(events(range(4)))
    consumer = flow.start().has_read()
    time.sleep(1)
    assert not flow.keys()
    consumer.signal(number).ok()
    assert flow.ids() == [0, 1, 2, 3] and flow.offsets() == [4] and not flow.members()


def test_a_second_signal_gives_up_on_a_store_that_is_down_and_loses_nothing(flow, proxy):
    flow.topic.send(events(range(4)))
    front = proxy(lambda request: error(503, "SlowDown") if request.operation == "create" else None)
    consumer = flow.start(s3_endpoint=front.url, **QUICKLY)
    eventually(lambda: front.injected)
    consumer.signal(signal.SIGTERM)
    eventually(lambda: "Stopping" in consumer.log)
    assert "Nothing is lost" in consumer.signal(signal.SIGTERM).failed()
    flow.drain().ok()
    assert flow.ids() == [0, 1, 2, 3]


def test_until_end_waits_for_another_member_and_leaves_later_records(new_flow):
    flow = new_flow(2)
    flow.topic.send(events(range(6)))
    holder = flow.start(rotate_interval_ms=5000).has_read()
    flow.drain().ok()
    assert flow.ids() == list(range(6))
    holder.stop()


def test_until_end_stops_though_records_keep_coming(flow):
    flow.topic.send(events([0]))
    consumer, sent = flow.drain(), 1
    while consumer.process.poll() is None:
        flow.topic.send(events([sent]))
        sent += 1
    consumer.ok()
    assert flow.ids() == list(range(flow.offsets()[0])) != []


def test_new_topics_and_partitions_are_picked_up(flow, broker):
    name = flow.topic.send(events([1])).name
    options = {"topics": None, "topics.regex": rf"{name}(\.\w\w)?", "metadata.max.age.ms": 500}
    consumer = flow.start(**options, **QUICKLY)
    flow.reaches(1)
    Topic(broker, name=f"{name}.eu.old").send(events([-1]))
    Topic(broker, name=f"{name}.eu").send(events([2]))
    broker.admin.create_partitions([NewPartitions(name, 2)])[name].result()
    eventually(lambda: len(flow.topic.producer.list_topics(name, 10).topics[name].partitions) == 2)
    flow.topic.send(events([3]), partition=1)
    eventually(lambda: flow.lake.ids("d/t") == [1, 2, 3])
    consumer.stop()


def test_the_routes(flow):
    flow.topic.send([*events([1, 2]), b"{", None])
    consumer = flow.start(name="my sink", flush_size=1, **{"errors.tolerance": "all"}).has_read()
    flow.reaches(4)
    lag = f'lag{{topic="{flow.topic.name}",partition="0"}}'
    wanted = {"records_stored_total": 2, "dead_letters_total": 1, "tombstones_total": 1, "partitions": 1, lag: 0}
    assert wanted.items() <= consumer.metrics().items() and consumer.metrics()["memory_bytes"] > 2**20
    assert json.loads(consumer.get("/health")) == {"status": "healthy"}
    status = json.loads(consumer.get("/connectors/my%20sink/status"))
    assert (status["name"], status["connector"]["state"], status["tasks"][0]["state"]) == ("my sink", *["RUNNING"] * 2)
    with pytest.raises(urllib.error.HTTPError, match="404"):
        consumer.get("/connectors/other/status")


def test_properties_with_a_worker_file_and_json_logs(flow, tmp_path):
    flow.topic.send([b"caf\xc3\xa9"])
    worker = f"bootstrap.servers={flow.topic.broker.addresses['OPEN']}\ngroup.id=connect-cluster\n"
    (tmp_path / "worker.properties").write_text(
        worker + "value.converter=org.apache.kafka.connect.storage.StringConverter"
    )
    settings = {"name": flow.topic.name, "topics": flow.topic.name, "s3_bucket_name": flow.lake.bucket}
    settings |= {"s3_bucket_path": "d", "s3_endpoint": flow.lake.minio.url, "format.format_type": "jsonl"}
    settings |= {"access_key_id": KEY, "secret_access_key": "${env:LAKE_SECRET}"}
    text = "".join(f"{name} = {value}\r\n" for name, value in settings.items())
    (tmp_path / "sink.properties").write_text(text, encoding="utf-8-sig")
    files, env = (
        ["--config", tmp_path / "sink.properties", "--worker", tmp_path / "worker.properties"],
        {"LAKE_SECRET": SECRET},
    )
    assert command("check", *files, "--output", "text", env=env).returncode == 0
    consumer = flow.run(*files, "--until-end", "--output", "json", env=env).ok()
    assert {tuple(json.loads(line)) for line in consumer.log.splitlines()} == {("time", "level", "message")}
    assert flow.rows() == ["café"] and flow.topic.offsets(f"connect-{flow.topic.name}") == [1]


LARGEST = dict.fromkeys(
    ["max.poll.interval.ms", "request.timeout.ms", "fetch.max.bytes", "max.partition.fetch.bytes"], 2**31 - 1
)
SMALLEST = dict.fromkeys(["fetch.max.bytes", "max.partition.fetch.bytes", "fetch.min.bytes", "retry.backoff.ms"], 0)


@pytest.mark.parametrize(
    "tuning",
    [{**LARGEST, "reconnect.backoff.ms": 20_000}, {**SMALLEST, "connections.max.idle.ms": -1}],
    ids=["largest", "smallest"],
)
def test_tuning_that_only_javas_consumer_allows(flow, broker, tuning):
    flow.topic.send([*events([1]), b"{", *events([2])])
    options = {f"consumer.override.{name}": value for name, value in tuning.items()}
    options |= {"bootstrap.servers": f"http://{broker.addresses['OPEN']}"}
    flow.drain(**options, **TOLERANT, **{"errors.deadletterqueue.topic.name": flow.group}).ok()
    assert flow.ids() == [1, 2]


def test_check_leaves_nothing_and_names_what_is_wrong(flow, proxy):
    code, said = check(flow)
    assert code == 0 and "would read 1 partition" in said and not flow.lake.keys() and not flow.lake.open_uploads()
    careless = proxy(lambda request: request.headers.pop("if-match", None) and error(501, "NotImplemented"))
    for options, cause in [
        ({"topics": "absent"}, "no topic absent"),
        ({"bootstrap.servers": f"127.0.0.1:{free_port()}"}, "Check bootstrap.servers"),
        ({"s3_endpoint": careless.url}, "at_least_once"),
        ({"s3_path_format": "${STREAM_NAME}/", "file_name_pattern": "{offset}"}, "two partitions"),
        ({"topics": "a,b", "s3_path_format": "all/", "file_name_pattern": "{partition}+{offset}"}, "two topics"),
    ]:
        code, said = check(flow, **options)
        assert code == 1 and cause in said, said
    assert not flow.lake.keys()


def test_the_zephflow_example(flow, tmp_path):
    flow.topic.send(events(range(10_001)))
    env = {"KAFKA_BROKERS": flow.topic.broker.addresses["OPEN"], "KAFKA_TOPIC": flow.topic.name}
    assert not flow.run("--config", EXAMPLES / "zephflow.json", "--until-end", env=env).ok().warnings
    files = list(tmp_path.glob("out/lake/events/year=????/month=??/day=??/*.jsonl"))
    assert sorted(len(decode(file.name, file.read_bytes())) for file in files) == [1, 10_000]


def test_the_compose_examples_config(broker, flow, tmp_path):
    Topic(broker, name="orders").send([{"id": 1, "total": 9.5}], timestamp=1709634030123)
    env = {"KAFKA_BROKERS": broker.addresses["OPEN"]}
    assert not flow.run("--config", EXAMPLES / "parquet.json", "--until-end", env=env).ok().warnings
    file = tmp_path / "out/lake/topics/orders/dt=2024-03-05/orders+0+0000000000.parquet"
    assert [row["total"] for row in decode(file.name, file.read_bytes())] == [9.5]
