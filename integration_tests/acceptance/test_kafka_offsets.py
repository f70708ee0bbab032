"""Where a partition starts: resets, takeovers, retention, recreated topics and stores that lack something."""

import time
from urllib.parse import parse_qs, unquote, urlsplit

import pytest
from confluent_kafka import TopicPartition

from broker import eventually
from consumers import QUICKLY, events
from faults import Raw, error

IGNORED = Raw([b'HTTP/1.1 200 OK\r\nETag: "e"\r\nContent-Length: 0\r\nConnection: close\r\n\r\n'])


def test_a_reset_stores_records_again_or_skips_them_and_replaces_no_file(flow):
    flow.topic.send(events(range(3)))
    flow.drain().ok()
    flow.topic.reset(flow.group, 0)
    assert "was reset from 3 to 0" in flow.drain().ok().warnings
    flow.topic.send(events(range(3, 6))).reset(flow.group, 5)
    flow.drain().ok()
    assert flow.ids() == [0, 0, 1, 1, 2, 2, 5] and flow.keys()[0].endswith("+0000000000-1.jsonl")


def test_deleting_the_group_is_no_reset(flow, broker):
    flow.topic.send(events([1]))
    flow.drain().ok()
    broker.admin.delete_consumer_groups([flow.group])[flow.group].result()
    flow.topic.send(events([2]))
    flow.drain().ok()
    assert flow.ids() == [1, 2]


def test_a_new_bucket_path_or_a_deleted_state_needs_a_reset(flow):
    flow.topic.send(events([1]))
    flow.drain().ok()
    assert "keeps its state at" in flow.drain(s3_bucket_path="e").failed()
    flow.lake.s3.delete_object(Bucket=flow.lake.bucket, Key=flow.lake.keys("d/_ds3/")[0])
    assert "is gone" in flow.drain().failed()
    flow.topic.send(events([2])).reset(flow.group, 1)
    flow.drain(s3_bucket_path="e").ok()
    assert (flow.ids(), flow.lake.ids("e/t")) == ([1], [2])


def test_a_takeover_waits_for_the_old_connector_and_goes_on_from_its_offset(flow, broker):
    flow.topic.send(events(range(4)))
    task = broker.consumer(flow.group, **{"client.id": "connector-consumer-s3-0"})
    task.subscribe([flow.topic.name])
    eventually(lambda: task.poll(0) or task.assignment())
    task.commit(offsets=[TopicPartition(flow.topic.name, 0, 3)], asynchronous=False)
    message = flow.drain().failed()
    assert flow.group in message and "connector-consumer-s3-0" in message
    task.close()
    flow.drain().ok()
    assert flow.ids() == [3]


def test_a_new_group_may_start_at_the_end(flow):
    flow.topic.send(events([1]))
    for _ in range(2):
        flow.drain(**{"auto.offset.reset": "latest"}).ok()
        flow.topic.send(events([2]))
    assert flow.ids() == [2]


def test_offsets_lost_to_retention(flow, broker):
    flow.topic.send(events(range(100)))
    flow.drain().ok()
    flow.topic.send(events(range(100, 140)))
    (deleting,) = broker.admin.delete_records([TopicPartition(flow.topic.name, 0, 130)]).values()
    deleting.result()
    assert "offsets 100 to 129 were deleted" in flow.drain().failed()
    assert "offsets 100 to 129 were deleted" in flow.drain(skip_lost_offsets=True).ok().warnings
    assert flow.ids() == [*range(100), *range(130, 140)]


@pytest.mark.parametrize("is_running", [False, True], ids=["between_runs", "in_a_run"])
@pytest.mark.parametrize("count", [2, 9], ids=["shorter", "longer"])
def test_a_recreated_topic_is_read_from_its_start(flow, is_running, count):
    flow.topic.send(events(range(5)))
    options = {"metadata.max.age.ms": 1000, **QUICKLY}
    consumer = flow.start(**options)
    flow.reaches(5)
    if not is_running:
        consumer.stop()
    flow.topic.delete()
    flow.topic.create()
    flow.topic.send(events(range(5, 5 + count)))
    consumer = consumer if is_running else flow.start(**options)
    eventually(lambda: len(flow.ids()) >= 5 + count)
    assert "recreated" in consumer.stop().warnings and flow.ids() == list(range(5 + count))


def test_every_partition_of_a_recreated_topic_is_read_again(new_flow):
    """The new logs are as long as the old ones, so no fetch shows the change."""
    flow = new_flow(4)
    flow.topic.send(events(range(8)))
    consumer = flow.start(**{"metadata.max.age.ms": 3_600_000}, **QUICKLY)
    flow.reaches(8)
    flow.topic.delete()
    flow.topic.create()
    flow.topic.send(events(range(8, 16)))
    eventually(lambda: len(flow.ids()) >= 16)
    assert "recreated" in consumer.stop().warnings and flow.ids() == list(range(16))


def test_a_recreated_topic_whose_leader_had_changed(new_flow, broker):
    """The new topic's leader epoch is lower than the old one's. Another topic is read throughout."""
    flow, other = new_flow(), new_flow()
    broker.stop()
    broker.start()
    both = f"{flow.topic.send(events([0, 1])).name},{other.topic.send(events([0])).name}"
    consumer = flow.start(topics=both, **QUICKLY)
    flow.reaches(2)
    flow.topic.delete()
    flow.topic.create()
    flow.topic.send(events([2, 3, 4]))
    eventually(lambda: flow.ids() == [0, 1, 2, 3, 4])
    other.topic.send(events([1]))
    eventually(lambda: other.ids() == [0, 1])
    consumer.stop()


def test_what_was_read_of_a_deleted_topic_is_stored(flow):
    flow.topic.send(events(range(7)))
    consumer = flow.start(**{"metadata.max.age.ms": 500}).has_read()
    time.sleep(1)
    flow.topic.delete()
    eventually(flow.keys)
    assert "dropped out" not in consumer.stop().log and flow.ids() == list(range(7))


def test_an_expired_upload_stops_every_run_until_a_reset(flow, proxy):
    def expire(request):
        if request.operation == "complete" and not expired:
            url = urlsplit(request.path)
            expired.append(unquote(url.path).split("/", 2)[2])
            (upload,) = parse_qs(url.query)["uploadId"]
            flow.lake.s3.abort_multipart_upload(Bucket=flow.lake.bucket, Key=expired[0], UploadId=upload)

    expired = []
    flow.topic.send(events(range(3)))
    for options in [{"s3_endpoint": proxy(expire).url}, {}]:
        assert "offsets 0 to 2 may be missing" in flow.drain(**options).failed()
    flow.topic.reset(flow.group, 0)
    flow.drain().ok()
    assert flow.ids() == [0, 1, 2]


@pytest.mark.parametrize("reply", [error(501, "NotImplemented"), IGNORED], ids=["refuses", "ignores"])
def test_a_store_without_conditional_writes_is_only_for_at_least_once(flow, proxy, reply):
    flow.topic.send(events([1]))
    front = proxy(lambda request: reply if "if-match" in request.headers else None)
    assert "at_least_once" in flow.drain(s3_endpoint=front.url).failed()
    flow.drain(s3_endpoint=front.url, delivery="at_least_once").ok()
    assert flow.lake.keys() == flow.keys()
    flow.topic.send(events([2]))
    flow.drain().ok()
    assert flow.ids() == [1, 2]
