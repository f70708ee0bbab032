"""Three brokers, of which two hold the topics and the group's offsets, and fail in turn."""

import pytest

from broker import Broker, Topic, eventually
from consumers import QUICKLY, events

REPLICAS = [2, 3]
QUICK_FENCING = {"broker.session.timeout.ms": "4000", "broker.heartbeat.interval.ms": "500"}
UNCLEAN = {"unclean.leader.election.enable": "true"}


@pytest.fixture(scope="module")
def nodes(tmp_path_factory):
    started = {}
    for node in [1, *REPLICAS]:
        settings = {"node.id": str(node), **QUICK_FENCING}
        started[node] = Broker(tmp_path_factory.mktemp("broker"), settings=settings, controller=started.get(1))
    Topic(started[1], name="__consumer_offsets", replicas=REPLICAS, **UNCLEAN)
    yield started
    for server in started.values():
        server.stop()


@pytest.fixture(scope="module")
def broker(nodes):
    return nodes[1]


def wait_until_in_sync(broker, wanted):
    def in_sync():
        topics = broker.admin.list_topics(timeout=10).topics.values()
        partitions = [partition for topic in topics for partition in topic.partitions.values()]
        return all(sorted(one.isrs) == wanted and one.leader in wanted for one in partitions)

    eventually(in_sync, 120)


def test_the_leaders_and_the_coordinator_die_in_turn(new_flow, nodes, broker):
    flow = new_flow(2, replicas=REPLICAS)
    consumers = [flow.start(**QUICKLY).has_read() for _ in range(2)]
    for turn, node in enumerate(REPLICAS):
        flow.topic.send(events(range(200 * turn, 200 * turn + 100)))
        nodes[node].stop()
        flow.topic.send(events(range(200 * turn + 100, 200 * turn + 200)))
        flow.reaches(200 * turn + 200)
        nodes[node].start()
        wait_until_in_sync(broker, REPLICAS)
    for consumer in consumers:
        consumer.stop()
    assert flow.ids() == list(range(400))


def test_an_unclean_election_stops_a_running_consumer(new_flow, nodes, broker):
    flow = new_flow(replicas=REPLICAS, **UNCLEAN)
    flow.topic.send(events(range(3)))
    consumer = flow.start(**QUICKLY)
    flow.reaches(3)
    nodes[3].stop()
    wait_until_in_sync(broker, [2])
    flow.topic.send(events(range(3, 6)))
    flow.reaches(6)
    nodes[2].stop()
    nodes[3].start()
    assert "Kafka has lost records" in consumer.failed()
    assert flow.ids() == list(range(6))
