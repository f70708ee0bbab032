"""Real clients: a published source piped straight in, and PyAirbyte driving the connector."""

import json
import os
import re
import subprocess
from pathlib import Path

import duckdb
import pytest

from harness import FLAT, FORMATS, clean_environment, stream

HERE = Path(__file__).parent


def installed(name):
    """The bin folder of a client's own environment: each pins another version of Airbyte's CDK."""
    command = [HERE / "install", "venv", name, HERE / f"requirements/{name}.txt"]
    return Path(subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout.strip())


@pytest.fixture(scope="session")
def faker():
    return installed("faker") / "source-faker"


@pytest.fixture(scope="session")
def pyairbyte():
    return installed("pyairbyte") / "python"


@pytest.fixture
def client(tmp_path):
    """Options for a client's process, which keep its caches and logs in the test's folder."""
    env = {**clean_environment(), "HOME": str(tmp_path), "TMPDIR": str(tmp_path), "DO_NOT_TRACK": "1"}
    env.pop("PYTHONPATH", None)
    return {"env": env, "cwd": tmp_path}


def download(lake, folder):
    folder.mkdir()
    for number, key in enumerate(lake.keys()):
        (folder / f"{number}.jsonl.gz").write_bytes(lake.body(key))
    return folder


def test_faker_piped_in_and_overwritten(lake, faker, client, tmp_path):
    count = 100_000
    (source_config := tmp_path / "faker.json").write_text(json.dumps({"count": count, "seed": 1, "parallelism": 2}))
    discovery = subprocess.run(
        [faker, "discover", "--config", source_config], capture_output=True, check=True, **client
    )
    (catalog,) = (m["catalog"] for m in map(json.loads, discovery.stdout.splitlines()) if m["type"] == "CATALOG")
    (users,) = (entry for entry in catalog["streams"] if entry["name"] == "users")
    config = lake.config(format={"format_type": "JSONL", "flattening": FLAT})

    for generation in [2, 3]:
        entry = {**stream(mode="overwrite", generation=generation, minimum=generation), "stream": users}
        (configured := tmp_path / "catalog.json").write_text(json.dumps({"streams": [entry]}))
        read = [faker, "read", "--config", source_config, "--catalog", configured]
        write = [os.environ["CONNECTOR"], "write", "--config", config, "--catalog", configured]
        with subprocess.Popen(read, stdout=subprocess.PIPE, **client) as source:
            destination = subprocess.run(write, stdin=source.stdout, capture_output=True, timeout=900, **client)
        assert (source.returncode, destination.returncode) == (0, 0), destination.stdout[-2000:]

        states = [m["state"] for m in map(json.loads, destination.stdout.splitlines()) if m["type"] == "STATE"]
        assert sum(state["destinationStats"]["recordCount"] for state in states) == count
        files = download(lake, tmp_path / f"generation-{generation}")
        query = f"select _airbyte_generation_id, count(*), count(distinct id) from '{files}/*.jsonl.gz' group by all"
        assert duckdb.sql(query).fetchall() == [(generation, count, count)]


def test_the_manuals_pipeline_stores_only_what_is_new(faker, client, tmp_path):
    page = (HERE.parents[1] / "docs/start/getting-started.md").read_text()
    setup, sync = re.findall(r"^```sh\n(.*?)^```", page.split("## A pipeline")[1], flags=re.DOTALL | re.MULTILINE)[:2]
    (tools := tmp_path / "bin").mkdir()
    (tools / "destination-s3").symlink_to(os.environ["CONNECTOR"])
    client["env"]["PATH"] = f"{tools}:{faker.parent}:{os.environ['PATH']}"

    def run(commands):
        subprocess.run(["bash", "-eo", "pipefail", "-c", commands], check=True, timeout=300, **client)

    run(setup.removeprefix("pip install airbyte-source-faker\n"))
    for _ in range(2):
        run(sync)
        query = f"select count(*), count(distinct id) from '{tmp_path}/out/lake/raw/users/*.parquet'"
        assert duckdb.sql(query).fetchall() == [(1000, 1000)]


@pytest.mark.parametrize("route", ["direct", "cached"])
@pytest.mark.parametrize("layout", FORMATS.values(), ids=FORMATS)
def test_two_replacing_pyairbyte_syncs_leave_one_copy(lake, faker, pyairbyte, client, layout, route):
    command = [pyairbyte, "-I", HERE / "pyairbyte_sync.py", "--route", route, "--source", faker]
    command += ["--destination", os.environ["CONNECTOR"], "--config", lake.config(format=layout)]
    # The second sync is the smaller, so rows left over from the first would show.
    for count in [200, 150]:
        sync = subprocess.run([*command, f"--count={count}"], capture_output=True, text=True, timeout=300, **client)
        assert sync.returncode == 0, sync.stdout[-2000:] + sync.stderr[-4000:]
        assert lake.ids() == list(range(1, count + 1))
        assert all("@" in row["email"] for row in lake.read())
