"""`consume` on the two files that a Connect cluster would have."""

import re
from pathlib import Path
from typing import Any

from consumers import Consume, Flow
from harness import KEY, SECRET, Json, decode

S3 = "io.confluent.connect.s3."
AS_JSON, AS_AVRO, AS_PARQUET, AS_BYTES = (
    {"format.class": f"{S3}format.{name.lower()}.{name}Format"} for name in ["Json", "Avro", "Parquet", "ByteArray"]
)
JSON_CONVERTER = "org.apache.kafka.connect.json.JsonConverter"
ENVELOPE = {"value.converter": JSON_CONVERTER}
STRINGS = {"value.converter": "org.apache.kafka.connect.storage.StringConverter"}
BYTES = {"value.converter": "org.apache.kafka.connect.converters.ByteArrayConverter"}
CREDENTIALS = {"AWS_ACCESS_KEY_ID": KEY, "AWS_SECRET_ACCESS_KEY": SECRET}


def partitioner(name: str, **options: Any) -> Json:
    """An option's underscores stand for dots."""
    settings = {key.replace("_", "."): value for key, value in options.items()}
    return {"partitioner.class": f"io.confluent.connect.storage.partitioner.{name}Partitioner", **settings}


def transforms(**steps: tuple[str, Json]) -> Json:
    settings = {"transforms": ",".join(steps)}
    for alias, (kind, options) in steps.items():
        full_name = kind if "." in kind else f"org.apache.kafka.connect.transforms.{kind}"
        settings |= {f"transforms.{alias}.{key}": value for key, value in {"type": full_name, **options}.items()}
    return settings


class Connector:
    def __init__(self, flow: Flow) -> None:
        self.flow, self.topic, self.lake = flow, flow.topic, flow.lake
        flow.group = f"connect-{self.topic.name}"

    def files(self, *more: Json) -> list[str | Path]:
        config = {
            "connector.class": S3 + "S3SinkConnector",
            "storage.class": S3 + "storage.S3Storage",
            "topics": self.topic.name,
            "s3.bucket.name": self.lake.bucket,
            "s3.region": "us-east-1",
            "store.url": self.lake.minio.url,
            "flush.size": "1000",
            **AS_JSON,
        }
        for settings in more:
            config |= settings
        worker = self.lake.folder / "worker.properties"
        worker.write_text(
            f"bootstrap.servers={self.topic.broker.addresses['OPEN']}\ngroup.id=cluster\n"
            "consumer.session.timeout.ms=3000\nconsumer.heartbeat.interval.ms=300\n"
            "key.converter=org.apache.kafka.connect.storage.StringConverter\n"
            f"value.converter={JSON_CONVERTER}\nvalue.converter.schemas.enable=false\n"
        )
        return ["--config", self.lake._file({"name": self.topic.name, "config": config}), "--worker", worker]

    def start(self, *more: Json) -> Consume:
        return self.flow.run(*self.files(*more), env=CREDENTIALS)

    def drain(self, *more: Json) -> Consume:
        return self.flow.run(*self.files(*more), "--until-end", env=CREDENTIALS)

    def full_keys(self) -> list[str]:
        return [key for key in self.lake.keys() if "_ds3/" not in key and "_dead_letters/" not in key]

    def keys(self) -> list[str]:
        """Without the topic's folder, with T for its name, and with no zeros before an offset."""
        short = (
            key.removeprefix(f"topics/{self.topic.name}/").replace(self.topic.name, "T") for key in self.full_keys()
        )
        return [re.sub(r"\+(?=\d{10}\.)0{1,9}", "+", key) for key in short]

    def contents(self) -> list[list[Any]]:
        return [decode(re.sub(r"\.json\b", ".jsonl", key), self.lake.body(key)) for key in self.full_keys()]

    def rows(self) -> list[Any]:
        return [row for file in self.contents() for row in file]
