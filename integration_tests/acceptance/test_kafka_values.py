"""What `consume` makes of messages: inferred schemas, Kafka's columns, tombstones and dead letters."""

import base64
import math
import os
from datetime import UTC, datetime

import pytest
from confluent_kafka import Producer, TopicPartition

from broker import Topic, eventually
from common import EVERY_FORMAT, TYPED
from consumers import QUICKLY, TOLERANT, events
from harness import CSV, PARQUET

BYTES = "org.apache.kafka.connect.converters.ByteArrayConverter"
BAD = [b'{"id":', b"\x00\x00\x00\x00\x07avro", b'{"name":"\xe9"}', b"[" * 5000]


@TYPED
def test_a_schema_grows_and_loses_nothing(flow, layout):
    first = {"id": 1, "n": 1, "v": 1, "late": None, "tags": [], "o": {"x": None}}
    flow.topic.send([first])
    consumer = flow.start(format=layout, **QUICKLY)
    flow.reaches(1)
    second = {"id": 2, "n": 0.5, "v": "one", "late": {"a": [1]}, "tags": [{"k": True}], "big": 2**64}
    flow.topic.send([second, b'{"id":3,"n":NaN}'])
    flow.reaches(3)
    assert not consumer.stop().warnings
    one, two, three = flow.rows()
    assert {"late": None, **one} == {**first, "o": '{"x":null}'}
    assert two == {**second, "v": '"one"', "big": str(2**64), "o": None} and math.isnan(three["n"])


def test_csv_gains_columns_after_compact_values_that_fitted(flow):
    flow.topic.send([b'{"id":1,"text":"a"}'])
    consumer = flow.start(format=CSV, **QUICKLY)
    flow.reaches(1)
    flow.topic.send([b'{"text":"\\"b\\n","id":2}', b'{"id":3,"text":[{"c":null}]}', b'{"id":4,"new":true}'])
    flow.reaches(4)
    assert not consumer.stop().warnings
    rows = [(row["id"], row["text"], row.get("new", "")) for row in flow.rows()]
    assert rows == [("1", "a", ""), ("2", '"b\n', ""), ("3", '[{"c":null}]', ""), ("4", "", "true")]


def test_keys_that_never_stop_growing_make_few_files_and_are_all_kept(flow):
    flow.topic.send({"id": n, "by_user": {f"u{n}": n}, f"top{n}": n} for n in range(3000))
    assert "_airbyte_rescued" in flow.drain(format=PARQUET).ok().warnings
    last = max(flow.rows(), key=lambda row: row["id"])
    assert (last["by_user"], last["_airbyte_rescued"]) == ('{"u2999":2999}', '{"top2999":2999}')
    assert len(flow.keys()) <= 5 and flow.ids() == list(range(3000))


def test_pinned_types(flow):
    flow.topic.send([{"id": 1, "price": 1, "at": "2024-03-05T10:00:00Z", "o": {"n": 1}}, {"id": 2, "o": 7}])
    pins = [{"stream": "*", "column_types": ["price=decimal(6,2)", "at=timestamp", "o.n=double"]}]
    assert "nulled: o (1)" in flow.drain(format=PARQUET, stream_overrides=pins).ok().warnings
    one, two = flow.rows()
    assert (str(one["price"]), one["at"], one["o"]) == ("1.00", datetime(2024, 3, 5, 10, tzinfo=UTC), {"n": 1.0})
    assert two["o"] is None


def test_a_record_that_avro_schema_refuses_is_a_bad_record(flow):
    flow.topic.send([{"id": 1}, {"name": "no id"}, {"id": 2}])
    schema = {"type": "record", "name": "r", "fields": [{"name": "id", "type": "long"}]}
    options = {"format": PARQUET, "stream_overrides": [{"stream": "*", "avro_schema": schema}]}
    assert "offset 1: the field id is missing" in flow.drain(**options).failed()
    flow.drain(**options, **TOLERANT).ok()
    assert flow.ids() == [1, 2] and len(flow.lake.read("d/_dead_letters/")) == 1


@EVERY_FORMAT
def test_kafka_columns_and_the_time_of_the_message(flow, layout):
    flow.topic.send([{"id": 1}], key=b"k", timestamp=1709634030123, headers=[("h", b"007"), ("h", None)])
    flow.drain(format=layout, kafka_columns=True, s3_path_format="${STREAM_NAME}/${TIME:yyyy-MM-dd}/").ok()
    headers = [{"key": "h", "value": "007"}, {"key": "h", "value": None}]
    time = datetime.fromtimestamp(1709634030.123, UTC) if "flattening" not in layout else 1709634030123
    expected = [1, flow.topic.name, 0, 0, time, "k", headers]
    if layout["format_type"] == "CSV":
        expected = [*map(str, expected[:-1]), '[{"key":"h","value":"007"},{"key":"h","value":null}]']
    assert [list(row.values()) for row in flow.rows()] == [expected] and "/2024-03-05/" in flow.keys()[0]


@TYPED
def test_bytes_stay_bytes(flow, layout):
    flow.topic.send([b"\xff\x00"], key=b"\xfe", headers=[("h", b"\xfd")])
    converters = {f"{part}.converter": BYTES for part in ["value", "key", "header"]}
    assert not flow.drain(format=layout, kafka_columns=True, **converters).ok().warnings
    (row,) = flow.rows()
    assert (row["value"], row["_kafka_key"], row["_kafka_headers"][0]["value"]) == (b"\xff\x00", b"\xfe", b"\xfd")


def test_json_as_it_is_really_sent(flow):
    flow.topic.send([b'\xef\xbb\xbf{"a":1}', b'{\r\n  "a": 1.10\r\n}\n', b"[1, 2]", b'"text"', b'{"a":-Infinity}'])
    flow.drain().ok()
    assert flow.lake.body(flow.keys()[0]) == b'{"a":1}\n{"a":1.10}\n[1,2]\n"text"\n{"a":"-Infinity"}\n'


def test_a_message_larger_than_a_fetch(new_flow):
    flow = new_flow(**{"max.message.bytes": "30000000"})
    flow.topic.send([{"id": 1, "text": os.urandom(6_000_000).hex()}, {"id": 2}])
    flow.drain(memory_limit_mb=128, part_size_mb=5).ok()
    assert flow.ids() == [1, 2]


@pytest.mark.parametrize("codec", ["none", "gzip", "snappy", "zstd"])
def test_each_codec_of_the_producer(new_flow, codec):
    flow = new_flow(codec=codec)
    flow.topic.send(events(range(500)))
    flow.drain().ok()
    assert flow.ids() == list(range(500))


def test_tombstones(flow):
    flow.topic.send([{"id": 1}, None, b"", b" null "], key=b"k")
    assert "offset 1: it is a tombstone" in flow.drain(**{"behavior.on.null.values": "fail"}).failed()
    assert "Skipped 3 tombstones" in flow.drain().ok().log and flow.offsets() == [4] and len(flow.keys()) == 1
    flow.topic.send([None], key=b"gone")
    flow.drain(kafka_columns=True, **{"behavior.on.null.values": "write"}).ok()
    assert flow.rows()[-1]["_kafka_key"] == "gone"


def test_a_bad_record_stops_every_run_until_it_may_be_a_dead_letter(flow):
    flow.topic.send([{"id": 1}, *BAD, {"id": 2}], key=b"k")
    for _ in range(2):
        assert f"Topic {flow.topic.name}, partition 0, offset 1: its value is not JSON" in flow.drain().failed()
        assert flow.ids() == [1] and flow.offsets() == [1]
    flow.drain(**TOLERANT).ok()
    letters = flow.lake.read(f"d/_dead_letters/{flow.topic.name}/")
    assert [(letter["offset"], base64.b64decode(letter["value"])) for letter in letters] == list(enumerate(BAD, 1))
    assert "Schema Registry" in letters[1]["error"] and letters[0]["key"] == "aw==" and flow.ids() == [1, 2]


def test_a_dead_letter_topic_is_created_and_keeps_the_whole_message(flow, broker):
    flow.topic.send([b"{", {"id": 1}], key=b"k", timestamp=1709634030123, headers=[("h", b"\xff")])
    options = {"errors.deadletterqueue.topic.name": f"dead-{flow.topic.name}", **TOLERANT}
    flow.drain(**options, **{"errors.deadletterqueue.context.headers.enable": True}).ok()
    (letter,) = broker.messages(f"dead-{flow.topic.name}")
    assert (letter.key(), letter.value(), letter.timestamp()[1]) == (b"k", b"{", 1709634030123)
    assert {"h": b"\xff", "__connect.errors.offset": b"0"}.items() <= dict(letter.headers()).items()
    assert flow.ids() == [1] and not flow.lake.keys("d/_dead_letters")


def test_a_dead_letter_that_is_refused_is_not_passed_over(flow, broker):
    flow.topic.send([*(b"{" + os.urandom(5000) for _ in range(3)), {"id": 1}])
    small = Topic(broker, **{"max.message.bytes": "1000"})
    consumer = flow.drain(**{"errors.deadletterqueue.topic.name": small.name, **TOLERANT})
    assert "dead letter of offset 0 was refused" in consumer.failed() and flow.offsets() == [0] and not flow.keys()
    assert consumer.log.count("was refused") == 1


def test_dead_letters_that_each_fit_a_small_topic_are_not_refused_together(flow, broker):
    flow.topic.send(b"{" + os.urandom(2000) for _ in range(400))
    small = Topic(broker, **{"max.message.bytes": "100000"})
    flow.drain(**{"errors.deadletterqueue.topic.name": small.name, **TOLERANT}).ok()
    assert len(broker.messages(small.name)) == 400


def test_transactions_leave_neither_aborted_records_nor_lag(flow, broker):
    producer = Producer({**broker.client, "transactional.id": flow.group})
    producer.init_transactions(60)
    for number, is_kept in enumerate([True, False, True, False]):
        producer.begin_transaction()
        producer.produce(flow.topic.name, b'{"id":%d}' % number)
        producer.flush(30)
        producer.commit_transaction(30) if is_kept else producer.abort_transaction(30)
    watcher = broker.consumer()
    eventually(lambda: watcher.get_watermark_offsets(TopicPartition(flow.topic.name, 0), 10)[1] == 8)
    watcher.close()
    flow.drain().ok()
    assert flow.ids() == [0, 2] and flow.offsets() == [8]
    flow.drain(s3_bucket_path="e", **{"group.id": "e" + flow.group, "isolation.level": "read_uncommitted"}).ok()
    assert flow.lake.ids("e/t") == [0, 1, 2, 3]
