"""Kafka Connect with Debezium, from Maven Central."""

from broker import KAFKA_VERSION
from maven import java

DEBEZIUM_VERSION = "3.7.1.Final"


def connect_java() -> list[str]:
    parts = [f"org.apache.kafka:connect-{part}:{KAFKA_VERSION}" for part in ("runtime", "transforms", "json")]
    return java("connect", *parts, f"io.debezium:debezium-connector-postgres:{DEBEZIUM_VERSION}")
