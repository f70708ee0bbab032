"""Commits to Glue and to a REST catalog, through faults and races."""

import io
import itertools
import threading
import time

import pyarrow.parquet
import pytest
from moto.server import ThreadedMotoServer
from pyiceberg.catalog.glue import GlueCatalog
from pyiceberg.catalog.rest import RestCatalog
from pyiceberg.types import StringType

from broker import eventually
from catalog_syncs import EACH_STATE, RETRY_SOON, checkpoint, start, sync
from catalogs import (
    ARRIVE_LAST,
    FAIL_AFTER,
    GARBLE,
    LAND_LATE,
    SEND_TWICE,
    SWALLOW,
    CatalogTable,
    Refusal,
    in_turn,
)
from consumers import QUICKLY, events
from faults import HANG_UP, LOSE_REPLY
from harness import KEY, SECRET, overwrite, record, rows, state, status, stream
from iceberg_tables import CHANGES, ICEBERG, TEXT, WHOLE, change, keyed, scan, store_properties

NO_STRAYS = (set(), set())
SHORT_HISTORY = {"history.expire.max-snapshot-age-ms": "1"}


def test_deduplication_beside_pyiceberg_on_motos_glue(lake):
    moto = ThreadedMotoServer("127.0.0.1", 0, verbose=False)
    moto.start()
    try:
        url = f"http://127.0.0.1:{moto.get_host_and_port()[1]}"
        format = {**ICEBERG, "catalog": {"catalog_type": "Glue", "endpoint": url}}
        login = {"glue.access-key-id": KEY, "glue.secret-access-key": SECRET, "glue.region": "us-east-1"}
        other = GlueCatalog("other", **{"glue.endpoint": url}, **login, **store_properties(lake))
        running = lake.start(keyed(), format=format, **EACH_STATE | {"flush_size": 4})
        checkpoint(running, [change(key, 5, "first") for key in range(4)])

        theirs = other.load_table("public.users")
        ours = {task.file.file_path for task in theirs.scan().plan_files()}
        theirs.delete("id = 1")
        assert ours.isdisjoint(task.file.file_path for task in theirs.scan().plan_files())
        theirs.update_schema().add_column("note", StringType()).commit()

        # The row that PyIceberg deleted no longer competes, and the others have moved up in a new file.
        checkpoint(running, [change(1, 1, "back"), change(2, 6, "new"), change(3, 4, "old"), change(4, 1, "new")])
        running.send([status()]).finish().ok()
        lines = [record({"id": 0, "version": 6, "text": "last", "extra": 7})]
        lake.write(lines, keyed(fields={**CHANGES, "extra": WHOLE}), format=format).ok()

        table = CatalogTable(lake, lambda: other.load_table("public.users").metadata_location)
        assert table.read("id", "text") == [(0, "last"), (1, "back"), (2, "new"), (3, "first"), (4, "new")]
        assert scan(table.load(), "id", "note", "extra")[:2] == [(0, None, 7), (1, None, None)]
    finally:
        moto.stop()


def test_append_with_a_change_of_schema_and_of_partitions(catalog, lake):
    assert len(sync(catalog, [*rows([1, 2]), state(1)]).ok().states) == 1
    table = catalog.table()
    assert table.location == f"s3://{lake.bucket}/d/public/users" and table.load().format_version == 2

    place = {"type": "object", "properties": {"city": TEXT}}
    wider = [stream(fields={"id": WHOLE, "place": place, "country": TEXT})]
    lines = [record({"id": 3, "country": "fr", "place": {"city": "Nice"}}), record({"id": 4, "country": "de"})]
    sync(catalog, lines, wider, partition_by=["country"]).ok()
    sync(catalog, [record({"id": 5, "country": "fr"})], wider, partition_by=["bucket(4, id)"]).ok()
    assert table.read("id", "country") == [(1, None), (2, None), (3, "fr"), (4, "de"), (5, "fr")]
    assert scan(table.load(), "id", "place")[2] == (3, {"city": "Nice"}) and "text" in table.columns()
    assert [str(field.transform) for field in table.load().spec().fields] == ["bucket[4]"]
    assert len({file.spec_id for file in table.data_files()}) == 3 and table.stray_and_missing() == NO_STRAYS


def test_deduplication(catalog):
    # A REST catalog numbers a new table's fields itself, and the nested one makes that matter.
    streams = keyed(fields={"tags": {"type": "array", "items": TEXT}, **CHANGES})
    options = {"partition_by": ["text"]}
    sync(catalog, [change(key, 2, "a") for key in (1, 2, 3, 3)], streams, **options).ok()
    sync(catalog, [change(1, 3, "b"), change(2, 1, "b"), change(3, 3, deleted=True)], streams, **options).ok()
    assert catalog.table().read("id", "text") == [(1, "b"), (2, "a")]


def test_an_overwrite_is_resumed_and_then_published_at_once(catalog):
    sync(catalog, rows([1, 2]), [overwrite(1)]).ok()
    table, streams = catalog.table(), [overwrite(2, fields={"id": WHOLE, "country": TEXT})]
    lines = [record({"id": 3, "country": "fr"}), state(1), record({"id": 99}), status("INCOMPLETE")]
    assert len(sync(catalog, lines, streams, complete=False).states) == 1
    assert table.read("id") == [1, 2] and list(table.columns()) == ["id", "text"]

    sync(catalog, [record({"id": 4, "country": "de"})], streams).ok()
    assert table.read("id", "country") == [(3, "fr"), (4, "de")] and list(table.columns()) == ["id", "country"]
    assert list(table.load().refs()) == ["main"]


def test_a_first_overwrite_shows_no_row_until_it_is_published(catalog):
    """The stand-in for REST has PyIceberg's rule that no branch but main may start a table."""
    running = start(catalog, [overwrite(1)])
    checkpoint(running, rows([1]))
    assert catalog.table().read("id") == []
    running.send([*rows([2]), status()]).finish().ok()
    assert catalog.table().read("id") == [1, 2] and catalog.table().stray_and_missing() == NO_STRAYS


def test_an_overwrite_in_a_catalog_with_no_branches_changes_nothing(rest):
    def only_main(call):
        if call.step == "commit" and any(rule.get("ref", "main") != "main" for rule in call.body["requirements"]):
            return Refusal(409, "CommitFailedException", "The only branch is main")

    rest.rule = only_main
    sync(rest, rows([1])).ok()
    result = sync(rest, [*rows([2]), state(1)], [overwrite(2)])
    assert "can have branches" in result.failed() and not result.states and rest.table().read("id") == [1]


@pytest.mark.parametrize("mode", ["append", "append_dedup"])
def test_four_writers_at_once(catalog, mode):
    """Each brings a column of its own. Their first loads and commits wait for each other, so they must clash."""
    gates = {step: (itertools.count(), threading.Barrier(4, timeout=20)) for step in ("load", "commit")}

    def gather(call):
        if call.step in gates and next(gates[call.step][0]) < 4:
            gates[call.step][1].wait()

    def lines(writer):
        for turn in range(3):
            yield record({"id": turn, "version": writer, f"own{writer}": 1})
            yield state(turn)
        yield status()

    catalog.rule = gather
    writers = [start(catalog, keyed(mode, {**CHANGES, f"own{n}": WHOLE})).send(lines(n)) for n in range(4)]
    for writer in writers:
        writer.process.stdin.close()
    assert [len(writer.finish().ok().states) for writer in writers] == [3] * 4 and catalog.conflicts

    table, kept = catalog.table(), range(4) if mode == "append" else [3]
    expected = [(key, n, *(1 if n == own else None for own in range(4))) for key in range(3) for n in kept]
    assert table.read("id", "version", "own0", "own1", "own2", "own3") == expected
    assert not table.stray_and_missing()[1] and not catalog.stray_metadata()


def test_compaction_and_expiry(catalog):
    sync(catalog, rows([0])).ok()
    catalog.set_properties(SHORT_HISTORY)
    assert not sync(catalog, rows(range(1, 40)), **EACH_STATE).ok().warnings
    table = catalog.table()
    assert table.read("id") == list(range(40)) and len(table.data_files()) <= 30
    assert len(table.load().snapshots()) == 1 and table.stray_and_missing() == NO_STRAYS


def test_an_imported_file_does_not_hold_up_compaction(rest, lake):
    sync(rest, rows([0])).ok()
    file = io.BytesIO()
    pyarrow.parquet.write_table(pyarrow.table({"id": [-1], "text": ["x" * 3000]}), file, compression="none")
    lake.put("imported.parquet", file.getvalue())
    other = RestCatalog("other", uri=rest.url, warehouse=rest.WAREHOUSE, **store_properties(lake))
    other.load_table("public.users").add_files([f"s3://{lake.bucket}/imported.parquet"])
    for key in range(1, 12):
        assert not sync(rest, rows([key])).ok().warnings
    assert scan(rest.table().load(), "id") == list(range(-1, 12)) and len(rest.table().data_files()) == 4


def test_expiry_on_an_older_rest_server(rest):
    """Older releases of Iceberg's Java library take one snapshot in each `remove-snapshots`."""

    def one_at_a_time(call):
        if call.step == "commit" and any(len(update.get("snapshot-ids", [])) > 1 for update in call.body["updates"]):
            return Refusal(500, "IllegalArgumentException", "Invalid set of snapshot ids to remove")

    for key in range(2):
        sync(rest, rows([key])).ok()
    rest.set_properties(SHORT_HISTORY)
    rest.rule = one_at_a_time
    assert not sync(rest, rows([2]), max_retries=1).ok().warnings
    assert len(rest.table().load().snapshots()) == 1


FAULTS = {"500 after": FAIL_AFTER, "dropped": LOSE_REPLY, "late": LAND_LATE, "too late": ARRIVE_LAST, "garbled": GARBLE}


@pytest.mark.parametrize("fault", FAULTS)
def test_a_commit_in_doubt_doubles_nothing(catalog, fault):
    running = start(catalog)
    for key in range(3):
        catalog.rule = in_turn("commit", [FAULTS[fault]])
        checkpoint(running, rows([key]))
    running.send([status()]).finish().ok()
    table = catalog.table()
    assert table.read("id") == [0, 1, 2] and len(table.load().snapshots()) == 3 == catalog.injected
    assert catalog.conflicts == (3 if "late" in fault else 0) and table.stray_and_missing() == NO_STRAYS
    assert not catalog.stray_metadata()


@pytest.mark.parametrize("step", ["create", "commit"])
def test_a_refusal_of_what_has_landed_deletes_none_of_its_files(catalog, step):
    catalog.rule = in_turn(step, itertools.repeat(SEND_TWICE))
    for key in range(2):
        assert len(sync(catalog, [*rows([key]), state(1)]).ok().states) == 1
    assert catalog.table().read("id") == [0, 1] and catalog.table().stray_and_missing() == NO_STRAYS
    assert catalog.injected and not catalog.stray_metadata()


def test_a_success_with_no_effect_is_neither_believed_nor_tried_for_ever(catalog):
    catalog.rule = in_turn("commit", itertools.repeat(SWALLOW))
    result = sync(catalog, [*rows([1]), state(1)])
    assert result.failed() and not result.states and catalog.injected <= 4 and catalog.table().read("id") == []


@pytest.mark.parametrize("fault", ["dropped", "late"])
@pytest.mark.parametrize("fields", [{"id": WHOLE}, {"id": WHOLE, "n": WHOLE}], ids=["fewer columns", "a new column"])
def test_every_step_of_an_overwrite_in_doubt(catalog, fault, fields):
    """The steps are the creation, a new schema, the staged rows and their publication."""
    turns = itertools.cycle([LAND_LATE, None] if fault == "late" else [LOSE_REPLY])
    rules = {step: in_turn(step, [LOSE_REPLY]) for step in ("create_namespace", "create")}
    rules["commit"] = in_turn("commit", turns)
    catalog.rule = lambda call: rules[call.step](call) if call.step in rules else None
    sync(catalog, rows([1]), [overwrite(1)]).ok()
    lines = [record({"id": 2}), state(1), record({"id": 3}), state(2)]
    result = sync(catalog, lines, [overwrite(2, fields=fields)], max_retries=3, **EACH_STATE).ok()
    table = catalog.table()
    assert table.read("id") == [2, 3] and list(table.columns()) == list(fields) and len(result.states) == 2
    assert list(table.load().refs()) == ["main"] and not table.stray_and_missing()[1]
    assert len(table.load().schemas()) == 2


def test_a_lost_reply_is_recognised_under_another_writers_commit(catalog):
    sync(catalog, rows([1])).ok()

    def overtake(call):
        if catalog.injected and call.step == "load":
            catalog.rule = lambda call: None
            others.append(sync(catalog, rows([3])))
        return LOSE_REPLY if call.step == "commit" else None

    others, catalog.rule = [], overtake
    sync(catalog, rows([2])).ok()
    assert others[0].ok() and catalog.table().read("id") == [1, 2, 3]


def test_throttling_and_outages_are_retried_at_every_step(catalog):
    faults = [catalog.throttled, Refusal(500, "InternalServiceException"), Refusal(503, "Unavailable"), HANG_UP]
    rules = {}
    catalog.rule = lambda call: rules.setdefault(call.step, in_turn(call.step, faults))(call)
    result = sync(catalog, [*rows([1, 2]), state(1)]).ok()
    assert {"create_namespace", "create", "load", "commit"} < set(rules) and catalog.injected == 4 * len(rules)
    assert "Retrying" in result.warnings and len(result.states) == 1
    assert catalog.table().read("id") == [1, 2] and catalog.table().stray_and_missing() == NO_STRAYS
    assert not catalog.stray_metadata()


@pytest.mark.parametrize("step", ["load", "commit"])
def test_a_server_gets_the_pause_that_it_asks_for(catalog, step):
    """The backoff alone would spend the one retry within the pause."""

    def throttle(call):
        if call.step == step and not ends:
            ends.append(time.monotonic() + 1)
        if ends and time.monotonic() < ends[0]:
            return Refusal(429, "TooManyRequestsException", headers={"Retry-After": "1"})

    ends, catalog.rule = [], throttle
    assert "no request for 1 s" in sync(catalog, rows([1]), max_retries=1).ok().warnings
    assert catalog.injected == 1 and catalog.table().read("id") == [1]


def test_an_outage_that_lasts_is_a_transient_error(catalog):
    catalog.rule = in_turn("commit", itertools.repeat(Refusal(503, "Unavailable")))
    result = sync(catalog, [*rows([1]), state(1)], max_retries=2)
    assert "max_retries" in result.failed() and result.errors[0]["failure_type"] == "transient_error"
    assert not result.states and catalog.table().read("id") == []


def test_a_dry_run_changes_nothing(catalog, lake):
    dry = {"flags": ["--dry-run"]}
    assert "Would create the table public.users" in sync(catalog, rows([1]), **dry).ok().logs
    assert not (catalog.tables or catalog.namespaces or lake.keys())

    sync(catalog, rows([1])).ok()
    before, lines = lake.keys(), [record({"id": 1, "version": 2}), state(1)]
    catalog.calls.clear()
    for streams in (keyed(), [overwrite(2, fields=CHANGES)]):
        result = sync(catalog, lines, streams, partition_by=["version"], **dry).ok()
        assert "Would commit 1 row" in result.logs and not result.states
    assert {call.step for call in catalog.calls} <= {"config", "find_namespace", "load"} and lake.keys() == before


def test_kafkas_offsets_never_pass_the_table(catalog, flow):
    """After three failed commits, the fourth lands, and the consumer dies before it hears of that."""

    def ids():
        exists = ("default", flow.topic.name) in catalog.tables
        return scan(catalog.table(flow.topic.name, "default").load(), "id") if exists else []

    def fail(call):
        if call.step == "commit":
            # The offset is read first, since the table can only grow.
            looks.append((flow.offsets()[0], len(ids())))
            return Refusal(503, "Unavailable") if len(looks) <= 3 else LOSE_REPLY
        if len(looks) > 3:
            victim.kill()

    # With one group.instance.id, the second life need not wait for the first one's session.
    looks, options = [], {"format": catalog.format(), "group.instance.id": "one", **RETRY_SOON, **QUICKLY}
    flow.topic.send(events(range(10)))
    # A new broker cannot tell offsets until the group has a coordinator.
    victim = flow.start(**options).has_read()
    flow.reaches(10)
    catalog.rule = fail
    flow.topic.send(events(range(10, 20)))
    eventually(lambda: victim.process.poll() is not None)
    assert looks == [(10, 10)] * 4 and flow.offsets() == [10]
    eventually(lambda: len(ids()) > 10)

    catalog.rule = lambda call: None
    flow.topic.send(events(range(20, 30)))
    flow.drain(**options).ok()
    assert catalog.table(flow.topic.name, "default").read("id") == list(range(30)) and flow.offsets() == [30]
