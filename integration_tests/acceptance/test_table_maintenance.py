"""Compaction, the merging of manifests, and expiry."""

import math
import time
from decimal import Decimal

from common import array
from faults import error
from harness import overwrite, record, rows, state, status, stream
from iceberg_tables import ICEBERG, STAMP, TEXT, WHOLE, change, keyed, sync

FORGETFUL = {"history.expire.max-snapshot-age-ms": "1"}


def manifests(users):
    table = users.load()
    return table.current_snapshot().manifests(table.io)


def operations(users):
    return [snapshot.summary.operation.value for snapshot in users.load().snapshots()]


def test_120_small_syncs_stay_a_small_table(lake, users):
    for i in range(120):
        sync(lake, [change(i, i), change(i // 2, i)], keyed()).ok()
    assert len(users.data_files()) <= 12 and len(manifests(users)) <= 20
    assert len(lake.keys(f"{users.folder}/metadata/v")) <= 102
    assert users.read("id", "version") == [(i, 2 * i + 1 if i < 60 else i) for i in range(120)]


def test_500_commits_of_one_run_leave_bounded_metadata(lake, users):
    sync(lake, rows([0])).ok()
    users.set_properties({"history.expire.max-snapshot-age-ms": "1000"})
    running = lake.start(format=ICEBERG, flush_size=1)
    for i in range(1, 501):
        running.send([*rows([i]), state(i)]).acks.get(timeout=30)
    time.sleep(1)
    running.send([status()]).finish().ok()
    assert users.version() > 500 and len(lake.body(users.version_key())) < 30_000
    assert len(users.data_files()) <= 30 and len(manifests(users)) <= 30
    assert users.read("id") == list(range(501))


def test_a_compaction_survives_later_appends_and_changes_no_value(lake, users):
    line = {"type": "object", "properties": {"sku": TEXT, "tags": array(TEXT), "price": TEXT}}
    fields = {"id": WHOLE, "at": STAMP, "lines": array(line), "x": {"type": "number"}, "ok": {"type": "boolean"}}
    overrides = [{"stream": "*", "column_types": ["lines.price=decimal(20,2)"]}]
    for i in range(12):
        lines = [None, [], [None, {"sku": "é", "tags": ["a", None], "price": f"-{i}.5"}, {}]][i % 3]
        data = {"id": i, "at": "1901-01-01T00:00:00.000001Z", "lines": lines, "x": i / 3, "ok": i % 2 == 0, f"c{i}": i}
        entry = stream(fields={**fields, f"c{i}": WHOLE})
        assert not sync(lake, [record(data)], [entry], stream_overrides=overrides).ok().warnings
    assert operations(users) == ["append"] * 10 + ["replace"] + ["append"] * 2 and len(users.data_files()) == 3
    table = users.load()
    before, after = (table.scan(snapshot_id=s.snapshot_id).to_arrow().sort_by("id") for s in table.snapshots()[9:11])
    assert before.to_pylist() == after.to_pylist() and list(table.refs()) == ["main"]
    assert after["lines"][2][1]["price"].as_py() == Decimal("-2.5") and math.isclose(after["x"][1].as_py(), 1 / 3)
    assert users.read("id", "c0", "c9")[::9] == [(0, 0, None), (9, None, 9)]


def test_a_file_with_many_deleted_rows_is_rewritten(lake, users):
    sync(lake, [change(i, 1) for i in range(100)], keyed()).ok()
    sync(lake, [change(i, 2, deleted=True) for i in range(10)], keyed()).ok()
    assert [file.record_count for file in users.data_files()] == [100]
    sync(lake, [change(i, 2, deleted=True) for i in range(10, 40)], keyed()).ok()
    assert [file.record_count for file in users.data_files()] == [60] and users.read("id") == list(range(40, 100))
    assert users.load().current_snapshot().summary["total-delete-files"] == "0"


def test_a_large_file_is_not_rewritten_for_small_ones(lake, users):
    sync(lake, rows(range(5000), noise=100)).ok()
    (large,) = users.data_files()
    for i in range(12):
        sync(lake, rows([-i])).ok()
    assert "replace" in operations(users) and large.file_path in [file.file_path for file in users.data_files()]


def test_a_partition_that_has_gone_quiet_ends_as_one_file(lake, users):
    for i in range(30):
        sync(lake, [change(i, 1, "old" if i < 4 else f"p{i}")], keyed(), partition_by=["text"]).ok()
    assert [file.record_count for file in users.data_files() if file.partition[0] == "old"] == [4]


def test_without_maintenance_nothing_is_merged_or_expired(lake, users):
    sync(lake, []).ok()
    users.set_properties({**FORGETFUL, "write.metadata.previous-versions-max": "2"})
    for i in range(12):
        sync(lake, rows([i]), format={**ICEBERG, "maintenance": False}).ok()
    assert operations(users) == ["append"] * 12 and len(manifests(users)) == 12
    assert len(lake.keys(f"{users.folder}/metadata/v")) > 12


def test_expiry_deletes_just_the_files_that_no_snapshot_needs(lake, users):
    sync(lake, rows([1]), [overwrite(2)]).ok()
    metadata = users.metadata()
    tagged = metadata["current-snapshot-id"]
    metadata["refs"]["audit"] = {"snapshot-id": tagged, "type": "tag"}
    metadata["properties"] |= {**FORGETFUL, "history.expire.min-snapshots-to-keep": "2"}
    users.commit(metadata)
    for generation in range(3, 7):
        sync(lake, rows([generation]), [overwrite(generation)]).ok()
    table = users.load()
    assert [table.scan(snapshot_id=s.snapshot_id).to_arrow()["id"][0].as_py() for s in table.snapshots()] == [1, 5, 6]
    assert users.stray_and_missing() == (set(), set())


def test_a_failure_is_a_warning(lake, users, proxy):
    for i in range(9):
        sync(lake, rows([i])).ok()
    users.set_properties({"history.expire.max-snapshot-age-ms": "soon"})
    front = proxy(lambda r: error(403, "AccessDenied") if r.operation != "put" and ".parquet" in r.path else None)
    warnings = sync(lake, rows([9]), s3_endpoint=front.url).ok().warnings
    assert "could not be compacted" in warnings and "max-snapshot-age-ms" in warnings
    assert users.read("id") == list(range(10))
