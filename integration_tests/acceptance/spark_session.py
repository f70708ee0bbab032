"""A local Spark, for the suites in `spark/`."""

import os
import time
from pathlib import Path

from pyspark.sql import SparkSession


def start_spark(warehouse: Path, threads: int, settings: dict[str, str]) -> SparkSession:
    # PySpark gives timestamps in the process's zone. The session's is another, to show that it does not count.
    os.environ.update(SPARK_LOCAL_IP="127.0.0.1", TZ="UTC", AWS_EC2_METADATA_DISABLED="true")
    time.tzset()
    common = {
        "spark.driver.host": "127.0.0.1",
        "spark.ui.enabled": "false",
        "spark.ui.showConsoleProgress": "false",
        "spark.sql.shuffle.partitions": "1",
        "spark.sql.session.timeZone": "Asia/Jakarta",
        "spark.sql.warehouse.dir": str(warehouse),
    }
    return SparkSession.builder.master(f"local[{threads}]").config(map=common | settings).getOrCreate()
