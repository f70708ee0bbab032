"""Apache Kafka on loopback, from Maven Central. It needs Java 17 and Maven."""

import json
import subprocess
import time
import uuid
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any, Self, TypeVar

from confluent_kafka import Consumer, KafkaException, Message, Producer, TopicPartition
from confluent_kafka.admin import AdminClient
from confluent_kafka.cimpl import NewTopic

from harness import Json, free_port
from maven import java

KAFKA_VERSION = "4.4.0"
# One node, which wastes no time on a rebalance and deletes nothing by itself.
SINGLE_NODE = """
node.id=1
controller.listener.names=CONTROLLER
inter.broker.listener.name=OPEN
auto.create.topics.enable=false
log.retention.ms=-1
offsets.topic.num.partitions=1
offsets.topic.replication.factor=1
transaction.state.log.num.partitions=1
transaction.state.log.replication.factor=1
transaction.state.log.min.isr=1
group.initial.rebalance.delay.ms=0
group.min.session.timeout.ms=1000
group.consumer.min.heartbeat.interval.ms=300
group.consumer.heartbeat.interval.ms=300
"""
T = TypeVar("T")


def eventually(look: Callable[[], T], seconds: float = 60) -> T:
    """The first result of `look` that is true."""
    give_up = time.monotonic() + seconds
    while True:
        if found := look():
            return found
        assert time.monotonic() < give_up, f"it did not happen within {seconds} s"
        time.sleep(0.1)


class Broker:
    """`listeners` gives the protocol of each listener beside the open one, and `scram_users` their passwords.

    With a `controller`, it joins that one's cluster, and `settings` must give it a node.id.
    """

    def __init__(
        self,
        folder: Path,
        listeners: dict[str, str] | None = None,
        settings: dict[str, str] | None = None,
        scram_users: dict[str, str] | None = None,
        controller: "Broker | None" = None,
    ) -> None:
        protocols = {"OPEN": "PLAINTEXT", "CONTROLLER": "PLAINTEXT", **(listeners or {})}
        self.addresses = {name: f"127.0.0.1:{free_port()}" for name in protocols}
        if controller:
            del self.addresses["CONTROLLER"]
        own = {
            "process.roles": "broker" if controller else "broker,controller",
            "log.dirs": str(folder / "data"),
            "controller.quorum.voters": f"1@{(controller or self).addresses['CONTROLLER']}",
            "listeners": ",".join(f"{name}://{address}" for name, address in self.addresses.items()),
            "listener.security.protocol.map": ",".join(f"{name}:{kind}" for name, kind in protocols.items()),
            **(settings or {}),
        }
        self.properties, self.log = folder / "broker.properties", folder / "broker.log"
        self.properties.write_text(SINGLE_NODE + "".join(f"{name}={value}\n" for name, value in own.items()))
        self.java = java("broker", f"org.apache.kafka:kafka_2.13:{KAFKA_VERSION}")
        users = [
            f"--add-scram=SCRAM-SHA-{bits}=[name={name},password={password}]"
            for name, password in (scram_users or {}).items()
            for bits in (256, 512)
        ]
        formatting = ["kafka.tools.StorageTool", "format", "--cluster-id=destination-s3-testing", *users]
        subprocess.run([*self.java, *formatting, f"--config={self.properties}"], check=True, capture_output=True)
        self.client: Json = {"bootstrap.servers": self.addresses["OPEN"], "log_level": 0}
        self.admin = AdminClient(self.client)
        self.start()

    def start(self) -> None:
        with self.log.open("a") as log:
            self.process = subprocess.Popen([*self.java, "kafka.Kafka", self.properties], stdout=log, stderr=log)
        eventually(self.answers, 120)

    def answers(self) -> bool:
        assert self.process.poll() is None, self.log.read_text()[-3000:]
        try:
            return bool(self.admin.list_topics(timeout=1).brokers)
        except KafkaException:
            return False

    def stop(self) -> None:
        self.process.kill()
        self.process.wait()

    def consumer(self, group: str = "", **settings: Any) -> Consumer:
        return Consumer({**self.client, "group.id": group or uuid.uuid4().hex, "enable.auto.commit": False, **settings})

    def members(self, group: str) -> list[Any]:
        try:
            return list(self.admin.describe_consumer_groups([group])[group].result().members)
        except KafkaException:
            return []

    def messages(self, topic: str) -> list[Message]:
        """Those of the first partition."""
        reader = self.consumer()
        start, end = reader.get_watermark_offsets(TopicPartition(topic, 0), 30)
        reader.assign([TopicPartition(topic, 0, start)])
        found = reader.consume(end - start, 30) if end > start else []
        reader.close()
        return found


class Topic:
    def __init__(
        self,
        broker: Broker,
        partitions: int = 1,
        name: str = "",
        codec: str = "lz4",
        replicas: list[int] | None = None,
        **config: str,
    ) -> None:
        """`replicas` are the nodes that hold every partition, and the first of them leads."""
        self.broker, self.partitions, self.name = broker, partitions, name or f"t{uuid.uuid4().hex[:10]}"
        self.codec, self.replicas, self.config = codec, replicas, config
        self.create()

    def create(self) -> None:
        placed: Json = {"replica_assignment": [self.replicas] * self.partitions} if self.replicas else {}
        new = NewTopic(self.name, self.partitions, config=self.config, **placed)
        self.broker.admin.create_topics([new])[self.name].result()
        tuning = {"enable.idempotence": True, "compression.type": self.codec, "message.max.bytes": 50_000_000}
        self.producer = Producer({**self.broker.client, **tuning})
        eventually(lambda: self.producer.list_topics(self.name, 10).topics[self.name].partitions)

    def delete(self) -> None:
        self.broker.admin.delete_topics([self.name])[self.name].result()
        eventually(lambda: self.name not in self.broker.admin.list_topics(timeout=10).topics)

    def send(self, values: Iterable[Json | bytes | None], **message: Any) -> Self:
        """A dict goes as JSON. The partitions take turns, unless `message` names one."""
        for count, value in enumerate(values):
            fields: Json = {"partition": count % self.partitions, **message}
            self.producer.produce(self.name, json.dumps(value).encode() if isinstance(value, dict) else value, **fields)
            if count % 20_000 == 0:
                self.producer.flush(120)
        assert not self.producer.flush(120)
        return self

    def offsets(self, group: str) -> list[int]:
        """The group's, with -1 for none."""
        reader = self.broker.consumer(group)
        found = reader.committed([TopicPartition(self.name, number) for number in range(self.partitions)], 30)
        reader.close()
        return [max(entry.offset, -1) for entry in found]

    def reset(self, group: str, offset: int) -> None:
        """Of the first partition, once the group is empty."""
        eventually(lambda: not self.broker.members(group))
        operator = self.broker.consumer(group)
        operator.commit(offsets=[TopicPartition(self.name, 0, offset)], asynchronous=False)
        operator.close()
