import shutil
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import pytest

from broker import Broker, Topic
from catalogs import Catalog, Glue, Rest
from common import make_certificate
from connectors import Connector
from consumers import Flow
from faults import Proxy, Rule
from harness import Lake, Minio
from iceberg_tables import FolderTable
from schema_registry import Registry
from trino import Trino

# scripts/check-debezium and scripts/check-spark run these.
collect_ignore = ["debezium", "spark"]


@pytest.fixture(scope="session")
def minio(tmp_path_factory: pytest.TempPathFactory) -> Iterator[Minio]:
    folder = tmp_path_factory.mktemp("minio")
    server = Minio(folder)
    yield server
    server.stop()
    shutil.rmtree(folder)


@pytest.fixture(scope="session")
def tls_minio(tmp_path_factory: pytest.TempPathFactory) -> Iterator[Minio]:
    folder = tmp_path_factory.mktemp("certificates")
    ca = make_certificate(folder, "ca.crt", "ca.key", "-addext", "keyUsage=keyCertSign")
    extensions = ["-addext", "subjectAltName=IP:127.0.0.1", "-addext", "basicConstraints=CA:FALSE"]
    make_certificate(folder, "public.crt", "private.key", "-CA", "ca.crt", "-CAkey", "ca.key", *extensions)
    server = Minio(tmp_path_factory.mktemp("tls"), ca)
    yield server
    server.stop()


@pytest.fixture
def tls_lake(tls_minio: Minio, tmp_path: Path) -> Lake:
    return Lake(tls_minio, tmp_path)


@pytest.fixture(scope="module")
def trino(minio: Minio, tmp_path_factory: pytest.TempPathFactory) -> Iterator[Trino]:
    server = Trino(tmp_path_factory.mktemp("trino"), minio)
    yield server
    server.stop()


@pytest.fixture(scope="session")
def broker(tmp_path_factory: pytest.TempPathFactory) -> Iterator[Broker]:
    folder = tmp_path_factory.mktemp("broker")
    server = Broker(folder)
    yield server
    server.stop()
    shutil.rmtree(folder)


@pytest.fixture
def new_flow(broker: Broker, lake: Lake) -> Iterator[Callable[..., Flow]]:
    """Call it with a topic's settings. Its consumers are killed after the test."""
    made: list[Flow] = []

    def make(partitions: int = 1, **topic: Any) -> Flow:
        made.append(Flow(Topic(broker, partitions, **topic), lake))
        return made[-1]

    yield make
    for one in made:
        one.close()


@pytest.fixture
def flow(new_flow: Callable[..., Flow]) -> Flow:
    return new_flow()


@pytest.fixture
def connector(flow: Flow) -> Connector:
    return Connector(flow)


@pytest.fixture
def registry() -> Iterator[Registry]:
    server = Registry()
    yield server
    server.stop()


@pytest.fixture
def lake(minio: Minio, tmp_path: Path) -> Lake:
    return Lake(minio, tmp_path)


@pytest.fixture
def users(lake: Lake) -> FolderTable:
    """The table of the default stream."""
    return FolderTable(lake)


@pytest.fixture
def glue(lake: Lake) -> Iterator[Glue]:
    server = Glue(lake)
    yield server
    server.stop()


@pytest.fixture
def rest(lake: Lake) -> Iterator[Rest]:
    server = Rest(lake)
    yield server
    server.stop()


@pytest.fixture(params=["glue", "rest"])
def catalog(request: pytest.FixtureRequest) -> Catalog:
    server: Catalog = request.getfixturevalue(request.param)
    return server


@pytest.fixture
def proxy(minio: Minio) -> Iterator[Callable[..., Proxy]]:
    """Call it with a rule to get a running Proxy."""
    started: list[Proxy] = []

    def start(rule: Rule = lambda request: None, deaf_to_parts: int = 0) -> Proxy:
        started.append(Proxy(minio, rule, deaf_to_parts))
        return started[-1]

    yield start
    for one in started:
        one.stop()
