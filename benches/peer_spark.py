"""peer_spark.py BROKER WARM_UP_TOPIC TOPIC FOLDER SCHEMA JAR...: Structured Streaming from JSON to Parquet.

It writes to FOLDER/TOPIC, and prints the wall seconds, CPU seconds and peak MB of the JVM.
"""

import json
import sys
import time
from pathlib import Path
from typing import Any

from pyspark.sql import SparkSession
from pyspark.sql.functions import col, from_json

import jvm
from peer import kind_of

SCALARS = {"string": "STRING", "integer": "BIGINT", "number": "DOUBLE", "boolean": "BOOLEAN"}


def sql_type(schema: dict[str, Any]) -> str:
    match kind_of(schema, typed=False):
        case "object":
            fields = (f"`{name}`: {sql_type(child)}" for name, child in schema["properties"].items())
            return f"STRUCT<{', '.join(fields)}>"
        case "array":
            return f"ARRAY<{sql_type(schema['items'])}>"
        case kind:
            return SCALARS[kind]


def start_session(kafka_jars: list[str]) -> Any:
    settings = {
        "spark.jars": ",".join(kafka_jars),
        "spark.driver.memory": jvm.HEAP,
        "spark.driver.extraJavaOptions": jvm.COLLECTOR,
        "spark.driver.host": "127.0.0.1",
        "spark.ui.enabled": "false",
        "spark.ui.showConsoleProgress": "false",
        "spark.sql.parquet.compression.codec": "snappy",
    }
    return SparkSession.builder.master("local[2]").config(map=settings).getOrCreate()


def drain(spark: Any, broker: str, topic: str, folder: Path, value_type: str) -> None:
    """The whole backlog is one batch, which is Spark's fastest way."""
    options = {f"kafka.{name}": value for name, value in {"bootstrap.servers": broker, **jvm.CONSUMER}.items()}
    messages = spark.readStream.format("kafka").load(subscribe=topic, startingOffsets="earliest", **options)
    rows = messages.select(from_json(col("value").cast("string"), value_type).alias("row")).select("row.*")
    writer = rows.writeStream.format("parquet").trigger(availableNow=True)
    writer.start(str(folder / topic), checkpointLocation=str(folder / f"{topic}-checkpoint")).awaitTermination()


def main() -> None:
    broker, warm_up_topic, topic, folder, schema, *kafka_jars = sys.argv[1:]
    spark, value_type = start_session(kafka_jars), sql_type(json.loads(schema))
    pid = spark.sparkContext._jvm.ProcessHandle.current().pid()
    drain(spark, broker, warm_up_topic, Path(folder), value_type)
    cpu_before, started = jvm.cpu_s(pid), time.perf_counter()
    drain(spark, broker, topic, Path(folder), value_type)
    print(time.perf_counter() - started, jvm.cpu_s(pid) - cpu_before, jvm.peak_mb(pid))
    spark.stop()


if __name__ == "__main__":
    main()
