"""Real Debezium on a real PostgreSQL, through the real broker."""

import os
import shutil
import subprocess
import tempfile
from datetime import UTC, date, datetime, time
from decimal import Decimal
from pathlib import Path

import pytest

from broker import eventually
from connect import connect_java
from connectors import ENVELOPE, JSON_CONVERTER, transforms
from harness import PARQUET, free_port

TABLE = """
create table orders (
  id bigint primary key, amount numeric(38, 10), free numeric,
  at timestamp, zoned timestamptz, day date, hour time, note text
);
alter table orders replica identity full;
insert into orders values (
  1, 1234567890123456789012345678.0123456789, 0.1000000000000000000001, '2024-03-05 10:20:30.123456',
  '2024-03-05 10:20:30.654321+02', '1969-12-31', '23:59:59.999999', 'före'
);
"""
CHANGES = """
insert into orders (id, amount, at) values (2, -0.0000000001, '1901-01-01 00:00:00.000001');
update orders set amount = amount + 0.0000000001, at = at + interval '1 microsecond', note = null where id = 1;
delete from orders where id = 2;
"""


@pytest.fixture
def postgres():
    programs = Path(subprocess.check_output(["pg_config", "--bindir"], text=True).strip())
    folder, port = Path(tempfile.mkdtemp()), free_port()
    # PostgreSQL refuses to run as root.
    account = {"user": "nobody" if os.getuid() == 0 else None, "cwd": folder}
    if account["user"]:
        shutil.chown(folder, account["user"])
    subprocess.run([programs / "initdb", "-U", "postgres", "-A", "trust", "-E", "UTF8", "data"], check=True, **account)
    options = ["-D", "data", "-h", "127.0.0.1", "-p", str(port), "-k", "", "-c", "wal_level=logical"]
    server = subprocess.Popen([programs / "postgres", *options], **account)
    psql = [programs / "psql", "-h", "127.0.0.1", "-p", str(port), "-U", "postgres", "-v", "ON_ERROR_STOP=1"]
    try:
        eventually(lambda: subprocess.run([*psql, "-c", ""], capture_output=True).returncode == 0)
        yield port, lambda statements: subprocess.run(psql, input=statements.encode(), check=True)
    finally:
        server.send_signal(2)
        server.wait()
        shutil.rmtree(folder)


def start_debezium(folder, broker, port):
    worker = {
        "bootstrap.servers": broker.addresses["OPEN"],
        "key.converter": JSON_CONVERTER,
        "value.converter": JSON_CONVERTER,
        "offset.storage.file.filename": folder / "offsets",
        "listeners": f"http://127.0.0.1:{free_port()}",
        "plugin.discovery": "service_load",
    }
    source = {
        "name": "shop",
        "connector.class": "io.debezium.connector.postgresql.PostgresConnector",
        "plugin.name": "pgoutput",
        "topic.prefix": "shop",
        "database.hostname": "127.0.0.1",
        "database.port": port,
        "database.user": "postgres",
        "database.dbname": "postgres",
    }
    files = [folder / "worker.properties", folder / "source.properties"]
    for file, settings in zip(files, [worker, source], strict=True):
        file.write_text("".join(f"{name}={value}\n" for name, value in settings.items()))
    return subprocess.Popen([*connect_java(), "org.apache.kafka.connect.cli.ConnectStandalone", *files])


def test_inserts_updates_and_deletes_land_with_exact_values(new_flow, postgres, tmp_path):
    flow, (port, execute) = new_flow(name="shop.public.orders"), postgres
    execute(TABLE)
    options = {"delete.tombstone.handling.mode": "rewrite", "add.fields": "op"}
    unwrap = transforms(unwrap=("io.debezium.transforms.ExtractNewRecordState", options))
    consumer = flow.start(format=PARQUET, rotate_interval_ms=500, **ENVELOPE, **unwrap)
    debezium = start_debezium(tmp_path, flow.topic.broker, port)
    try:
        flow.reaches(1, 180)
        execute(CHANGES)
        # The delete is followed by a tombstone.
        flow.reaches(5)
    finally:
        debezium.kill()
        debezium.wait()
    assert not consumer.stop().warnings
    first = {
        "id": 1,
        "amount": Decimal("1234567890123456789012345678.0123456789"),
        "free": "0.1000000000000000000001",
        "at": datetime(2024, 3, 5, 10, 20, 30, 123456),
        "zoned": datetime(2024, 3, 5, 8, 20, 30, 654321, UTC),
        "day": date(1969, 12, 31),
        "hour": time(23, 59, 59, 999999),
        "note": "före",
    }
    second = {**dict.fromkeys(first), "id": 2, "amount": Decimal("-1e-10"), "at": datetime(1901, 1, 1, 0, 0, 0, 1)}
    changed = {"amount": Decimal("1234567890123456789012345678.0123456790"), "note": None}
    assert flow.rows() == [
        {**first, "__deleted": "false", "__op": "r"},
        {**second, "__deleted": "false", "__op": "c"},
        {**first, **changed, "at": first["at"].replace(microsecond=123457), "__deleted": "false", "__op": "u"},
        {**second, "__deleted": "true", "__op": "d"},
    ]
