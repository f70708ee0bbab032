"""Trino 434, the engine behind Athena, as one server on loopback with a Hive catalog over MinIO."""

import json
import os
import subprocess
import time
import urllib.request
from pathlib import Path
from typing import Any

from harness import KEY, SECRET, Minio, free_port

PACKAGE = "trino-server=434"
START_TIMEOUT_S = 240
NO_PROXY = urllib.request.build_opener(urllib.request.ProxyHandler({}))


class QueryFailed(Exception):
    pass


def installed() -> Path:
    """The folder of Trino and its Java."""
    command: list[str | Path] = [Path(__file__).parent / "install", "conda", "trino", PACKAGE]
    return Path(subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout.strip()).parent


def configure(folder: Path, port: int, minio: Minio) -> None:
    files = {
        "etc/config.properties": f"""
            node.environment=acceptance
            node.bind-ip=127.0.0.1
            node.internal-address=127.0.0.1
            node.external-address=127.0.0.1
            http-server.http.port={port}
            http-server.log.enabled=false
            discovery.uri=http://127.0.0.1:{port}
            web-ui.enabled=false""",
        "etc/catalog/hive.properties": f"""
            connector.name=hive
            hive.metastore=file
            hive.metastore.catalog.dir={(folder / "metastore").as_uri()}
            hive.security=allow-all
            hive.recursive-directories=true
            hive.s3.endpoint={minio.url}
            hive.s3.path-style-access=true
            hive.s3.aws-access-key={KEY}
            hive.s3.aws-secret-key={SECRET}""",
        "etc/catalog/iceberg.properties": f"""
            connector.name=iceberg
            iceberg.catalog.type=TESTING_FILE_METASTORE
            iceberg.expire_snapshots.min-retention=0s
            iceberg.register-table-procedure.enabled=true
            hive.metastore.catalog.dir={(folder / "metastore").as_uri()}
            hive.s3.endpoint={minio.url}
            hive.s3.path-style-access=true
            hive.s3.aws-access-key={KEY}
            hive.s3.aws-secret-key={SECRET}""",
    }
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text("\n".join(text.split()))


class Trino:
    def __init__(self, folder: Path, minio: Minio) -> None:
        prefix, port = installed(), free_port()
        home = prefix / "opt/trino-server"
        self.url = f"http://127.0.0.1:{port}"
        configure(folder, port, minio)
        # It loads every plugin that it finds, so it is shown only these.
        (folder / "plugin").mkdir()
        for plugin in ("plugin/hive", "plugin/iceberg"):
            (folder / plugin).symlink_to(home / plugin)
        java = [str(prefix / "bin/java"), "-Xmx2G", "-XX:TieredStopAtLevel=1", "-Djdk.attach.allowAttachSelf=true"]
        java += ["-Duser.timezone=UTC", "-Dfile.encoding=UTF-8", "-Dconfig=etc/config.properties"]
        env = {"PATH": os.environ["PATH"], "LANG": "C.UTF-8", "AWS_EC2_METADATA_DISABLED": "true"}
        with (folder / "log").open("wb") as log:
            command = [*java, "-cp", f"{home}/lib/*", "io.trino.server.TrinoServer"]
            self.process = subprocess.Popen(command, cwd=folder, env=env, stdout=log, stderr=log)
        self.start_deadline = time.monotonic() + START_TIMEOUT_S
        while not self.is_ready():
            if self.process.poll() is not None or time.monotonic() > self.start_deadline:
                self.stop()
                raise RuntimeError(f"Trino did not start: {(folder / 'log').read_text()[-3000:]}")
            time.sleep(0.5)

    def is_ready(self) -> bool:
        try:
            return bool(self.query("SELECT node_id FROM system.runtime.nodes WHERE state = 'active'"))
        except (OSError, QueryFailed):
            return False

    def query(self, sql: str, schema: str = "default", catalog: str = "hive") -> list[list[Any]]:
        """Times and decimals come as text, and rows as lists."""
        headers = {"User": "acceptance", "Catalog": catalog, "Schema": schema, "Time-Zone": "UTC"}
        headers = {f"X-Trino-{name}": value for name, value in headers.items()}
        url: str | None = f"{self.url}/v1/statement"
        body: bytes | None = sql.encode()
        rows = []
        while url:
            with NO_PROXY.open(urllib.request.Request(url, body, headers), timeout=120) as reply:
                page = json.load(reply)
            if error := page.get("error"):
                # A node is active some seconds before it has announced its catalogs.
                if error["errorName"] == "NO_NODES_AVAILABLE" and time.monotonic() < self.start_deadline:
                    time.sleep(0.5)
                    return self.query(sql, schema, catalog)
                raise QueryFailed(f"{error['message']}\n{sql}")
            rows += page.get("data", [])
            url, body = page.get("nextUri"), None
        return rows

    def stop(self) -> None:
        self.process.kill()
        self.process.wait()
