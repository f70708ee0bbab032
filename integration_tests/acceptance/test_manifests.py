"""Manifests say when a stream's sync has ended, and which files are its data."""

import json
import re
import signal
import time
from pathlib import Path

import duckdb
import pytest

from common import BY_REGION, FIELDS, TWO_RETRIES, failure_type, source_error, without_ids
from faults import error
from harness import PARQUET, overwrite, record, rows, state, status, stream

ON = {"write_manifest": True}
FOLDER = "d/_manifests/public/users/"


def latest(lake, folder=FOLDER):
    return json.loads(lake.body(folder + "latest.json"))


def of_runs(lake, folder=FOLDER):
    return [json.loads(lake.body(key)) for key in lake.keys(folder) if not key.endswith("latest.json")]


def sizes(lake, manifest):
    pairs = [(entry["url"], entry["meta"]["content_length"]) for entry in manifest["entries"]]
    assert len(dict(pairs)) == len(pairs)
    return {url.removeprefix(f"s3://{lake.bucket}/"): size for url, size in pairs}


def test_an_append_lists_its_own_files(lake):
    lake.write(rows([0]), **ON).ok()
    (earlier,) = lake.keys("d/public/")
    result = lake.write(rows([1, 2, 3]), flush_size=2, **ON).ok()
    manifest = latest(lake)
    assert {key: value for key, value in manifest.items() if key != "entries"} == {
        **{"version": 1, "status": "complete", "namespace": "public", "stream": "users"},
        **{"sync_id": 42, "generation_id": 0, "records": 3, "replaces": []},
    }
    assert sizes(lake, manifest) == {key: size for key, size in lake.sizes("d/public/").items() if key != earlier}
    assert sorted(entry["meta"]["record_count"] for entry in manifest["entries"]) == [1, 2]
    assert of_runs(lake)[1] == manifest and not result.warnings and FOLDER + "latest.json" in result.logs


def test_every_stream_has_a_folder_of_its_own_even_with_no_records(lake):
    streams = [stream("订单"), stream("客户"), stream("a/b", namespace=None)]
    lake.write(rows([1], "订单"), streams, s3_bucket_path="d/x${YEAR}", **ON).ok()
    found = [latest(lake, f"d/_manifests/{folder}/") for folder in ["public/订单", "public/客户", "a%2Fb"]]
    assert [(one["namespace"], len(one["entries"])) for one in found] == [("public", 1), ("public", 0), (None, 0)]


def test_an_overwrite_lists_the_whole_stream_before_anything_goes(lake, proxy):
    lake.write(rows([0]), [overwrite(2)], **ON).ok()
    first = latest(lake)
    lake.write([*rows([1]), state(1)], [overwrite(3)], complete=False, **ON).failed()
    failed = of_runs(lake)[1]
    assert latest(lake) == first and (failed["status"], failed["records"], failed["replaces"]) == ("failed", 1, [])

    seen = []
    store = proxy(lambda request: seen.append(latest(lake)) if request.operation.startswith("delete") else None)
    lake.write(rows([2]), [overwrite(3)], s3_endpoint=store.url, **ON).ok()
    assert sizes(lake, seen[0]) == lake.sizes("d/public/") and lake.ids("d/public/") == [1, 2]
    assert seen[0]["replaces"] == [first["entries"][0]["url"]]


def test_the_whole_stream_includes_the_partitions_and_generations_that_stay(lake):
    options = {"s3_path_format": BY_REGION, "overwrite_scope": "partition", **ON}
    for generation, minimum, regions in [(1, 0, "ab"), (2, 0, "a"), (3, 2, "a")]:
        streams = [stream(fields=FIELDS, generation=generation, minimum=minimum)]
        lake.write([record({"id": generation, "region": region}) for region in regions], streams, **options).ok()
    assert lake.ids("d/users/") == [1, 2, 3] and sizes(lake, latest(lake)) == lake.sizes("d/users/")
    assert latest(lake)["replaces"] == [f"s3://{lake.bucket}/d/users/region=a/0.jsonl"]


def test_a_file_that_is_transferred_twice_is_listed_once(lake, tmp_path):
    def transfer(name, size):
        (tmp_path / name).write_bytes(b"x" * size)
        reference = {"staging_file_url": str(tmp_path / name), "source_file_relative_path": "a.pdf"}
        return record({"id": size}, file_reference=reference)

    env = {"AIRBYTE_STAGING_DIRECTORY": str(tmp_path)}
    lake.write([transfer("1", 5), transfer("2", 9)], [stream(include_files=True)], env=env, **ON).ok()
    assert sizes(lake, latest(lake)) == lake.sizes("d/public/")
    assert sorted(entry["meta"]["record_count"] for entry in latest(lake)["entries"]) == [0, 2]


def test_nothing_is_deleted_if_the_manifest_cannot_be_written(lake, proxy):
    lake.write(rows([0]), [overwrite(2)], **ON).ok()
    is_latest = lambda request: request.operation == "put" and "latest.json" in request.path  # noqa: E731
    store = proxy(lambda request: error(403, "AccessDenied") if is_latest(request) else None)
    result = lake.write(rows([1]), [overwrite(3)], s3_endpoint=store.url, **ON)
    assert "none was deleted" in result.failed() and lake.ids("d/public/") == [0, 1]
    assert [manifest["status"] for manifest in of_runs(lake)] == ["complete", "failed"]


def test_an_overwrite_that_cannot_see_every_old_object_is_not_complete(lake, proxy):
    lake.write(rows([0, 1]), [overwrite(2)], flush_size=1).ok()
    hidden = lake.keys()[0]
    store = proxy(lambda request: error(403, "AccessDenied") if request.path.endswith(hidden) else None)
    lake.write(rows([2]), [overwrite(3)], s3_endpoint=store.url, **ON).failed()
    assert [manifest["status"] for manifest in of_runs(lake)] == ["failed"] and len(lake.keys(FOLDER)) == 1
    assert lake.ids("d/public/") == [0, 1, 2]


def test_in_a_failed_sync_only_a_stream_that_was_replaced_is_complete(lake):
    streams = [overwrite(2), stream("pets")]
    lines = [*rows([1]), status(), *rows([2], "pets"), state(1, "pets"), source_error("boom")]
    lake.write(lines, streams, complete=False, **ON).failed()
    assert latest(lake)["status"] == "complete"
    (pets,) = map(json.loads, map(lake.body, lake.keys("d/_manifests/public/pets/")))
    assert pets["status"] == "failed" and sizes(lake, pets) == lake.sizes("d/public/pets/")


@pytest.mark.parametrize(
    ("lines", "entry"),
    [([status("STARTED"), *rows([1])], stream()), ([*rows([1]), state(1), *rows([2])], without_ids())],
    ids=["append", "overwrite"],
)
def test_a_source_that_seems_to_have_stopped_early_does_not_move_latest(lake, lines, entry):
    result = lake.write(lines, [entry], complete=False, **ON).ok()
    assert "latest.json stays" in result.warnings
    assert [manifest["status"] for manifest in of_runs(lake)] == ["failed"] and len(lake.keys(FOLDER)) == 1


def test_a_store_that_refuses_a_file_gets_a_failed_manifest(lake, proxy):
    store = proxy(
        lambda request: error(500, "InternalError") if request.path.split("?")[0].endswith(".jsonl") else None
    )
    lake.write(rows([1]), s3_endpoint=store.url, **TWO_RETRIES, **ON).failed()
    assert [(manifest["status"], manifest["entries"]) for manifest in of_runs(lake)] == [("failed", [])]


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGKILL])
def test_a_run_that_is_killed_leaves_none(lake, number):
    running = lake.start(flush_size=1, **ON).send(rows([1]))
    while not lake.keys():
        time.sleep(0.05)
    running.process.send_signal(number)
    running.process.wait()
    assert running.finish().code != 0 and not lake.keys("d/_manifests/")


@pytest.mark.parametrize("is_copied", [False, True], ids=["as-written", "without-metadata"])
def test_no_overwrite_deletes_a_manifest_even_if_its_key_fits(lake, is_copied):
    options = {"s3_path_format": "${FIELD:a}/${FIELD:b}/${FIELD:c}/", "file_name_pattern": "latest.json"}
    lake.write(rows([0]), [without_ids()], **options, **ON).ok()
    manifests = lake.keys(FOLDER)
    if is_copied:
        lake.put(manifests[-1], lake.body(manifests[-1]))
    lake.write([], [without_ids()], **options).ok()
    assert lake.keys() == manifests


def test_a_manifest_of_a_later_release_is_refused_before_anything_is_stored(lake):
    lake.s3.put_object(Bucket=lake.bucket, Key=FOLDER + "latest.json", Body=b"{}", Metadata={"ds3-manifest": "2"})
    result = lake.write(rows([1]), **ON)
    assert "has version 2" in result.failed() and failure_type(result) == "config_error" and len(lake.keys()) == 1


def test_the_manuals_query_reads_one_copy_while_the_folder_has_two(lake, tmp_path):
    options = {"s3_endpoint": (tmp_path / "out").as_uri(), "format": PARQUET, "write_manifest": True}
    lake.write(rows([1, 2]), [overwrite(2)], **options).ok()
    lake.write([*rows([3]), state(1)], [overwrite(3)], complete=False, **options).failed()
    root = tmp_path / "out" / lake.bucket / "d"
    page = (Path(__file__).parents[2] / "docs/start/querying.md").read_text()
    (query,) = re.findall(r"^SET VARIABLE.*?(?=^```)", page, flags=re.DOTALL | re.MULTILINE)
    query = query.replace("s3://lake/raw/_manifests/shop/orders", f"{root}/_manifests/public/users")
    assert duckdb.sql(query).fetchall() == [(2,)]
    assert duckdb.sql(f"SELECT count(*) FROM '{root}/public/users/*.parquet'").fetchall() == [(3,)]


def test_long_lists_are_whole_in_a_local_folder(lake, tmp_path):
    options = {"s3_endpoint": tmp_path.as_uri(), "s3_path_format": "/".join(["long" * 50] * 4) + "/", **ON}
    for generation in [2, 3]:
        lake.write(rows(range(3000)), [overwrite(generation)], flush_size=1, **options).ok()
    manifest = json.loads((tmp_path / lake.bucket / FOLDER / "latest.json").read_text())
    files = {path.as_uri() for path in (tmp_path / lake.bucket).rglob("*.jsonl")}
    assert {entry["url"] for entry in manifest["entries"]} == files and len(files) == 3000
    assert len(set(manifest["replaces"]) - files) == 3000
