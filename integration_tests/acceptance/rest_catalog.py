"""Apache Iceberg's own REST handlers on loopback, over SQLite and MinIO. It needs a JDK 17 and Maven."""

import subprocess
import urllib.request
from pathlib import Path

from broker import eventually
from harness import HOME, KEY, SECRET, Minio, clean_environment, free_port
from maven import java

ICEBERG_VERSION = "1.12.0"
SOURCE = Path(__file__).parent / "spark/RestCatalogServer.java"


def iceberg_jar(name: str, classifier: str = "") -> Path:
    """One of Iceberg's jars without its dependencies. It is fetched once."""
    path = HOME / "jars" / ("-".join(filter(None, [name, ICEBERG_VERSION, classifier])) + ".jar")
    if not path.exists():
        artifact = ":".join(filter(None, ["org.apache.iceberg", name, ICEBERG_VERSION, "jar", classifier]))
        maven = ["mvn", "--quiet", "--batch-mode", "dependency:copy"]
        subprocess.run([*maven, f"-Dartifact={artifact}", f"-DoutputDirectory={path.parent}"], cwd=HOME, check=True)
    return path


def file_io(minio: Minio) -> dict[str, str]:
    """What Iceberg's Java library needs to reach the store."""
    return {
        "io-impl": "org.apache.iceberg.aws.s3.S3FileIO",
        "client.region": "us-east-1",
        "s3.endpoint": minio.url,
        "s3.path-style-access": "true",
        "s3.access-key-id": KEY,
        "s3.secret-access-key": SECRET,
    }


class RestCatalog:
    """It has no authentication, and hands out no credentials. A table with no location goes to its own bucket."""

    def __init__(self, folder: Path, minio: Minio) -> None:
        port = free_port()
        self.url, self.log = f"http://127.0.0.1:{port}", folder / "catalog.log"
        *command, class_path = java(
            "rest-catalog",
            f"org.apache.iceberg:iceberg-core:{ICEBERG_VERSION}",
            f"org.apache.iceberg:iceberg-aws:{ICEBERG_VERSION}",
            "org.eclipse.jetty.ee10:jetty-ee10-servlet:12.1.15",
            "org.xerial:sqlite-jdbc:3.50.3.0",
        )
        # The servlet is published only among Iceberg's tests.
        class_path += f":{iceberg_jar('iceberg-core', 'tests')}:{iceberg_jar('iceberg-aws-bundle')}"
        bucket = f"warehouse-{port}"
        minio.client.create_bucket(Bucket=bucket)
        properties = {
            "uri": f"jdbc:sqlite:{folder}/catalog.db",
            # SQLite fails a second writer, where a real database would make it wait.
            "clients": "1",
            "jdbc.schema-version": "V1",
            "warehouse": f"s3://{bucket}",
            **file_io(minio),
        }
        command += [class_path, str(SOURCE), str(port), *(f"{name}={value}" for name, value in properties.items())]
        with self.log.open("w") as log:
            self.process = subprocess.Popen(command, stdout=log, stderr=log, env=clean_environment())
        try:
            eventually(self.answers, 120)
        except BaseException:
            self.stop()
            raise

    def answers(self) -> bool:
        assert self.process.poll() is None, self.log.read_text()[-3000:]
        try:
            urllib.request.build_opener(urllib.request.ProxyHandler({})).open(f"{self.url}/v1/config", timeout=5)
        except OSError:
            return False
        return True

    def stop(self) -> None:
        self.process.kill()
        self.process.wait()
