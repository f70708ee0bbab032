"""A table's entry in Glue or in a REST catalog: its name, and what Glue keeps beside it."""

import itertools

from catalog_syncs import checkpoint, config_error, start, sync
from catalogs import (
    Refusal,
    in_turn,
)
from harness import record, rows, state, status, stream
from iceberg_tables import TEXT, WHOLE, scan


def test_names_that_glue_folds_never_share_a_table(glue):
    names = ["Users", "users", "USERS"]
    lines = [line for key, name in enumerate(names) for line in rows([key], name, "Pub-lic")]
    streams = [stream(name, namespace="Pub-lic") for name in names]
    sync(glue, lines, streams).ok()
    glue.calls.clear()
    # A later run finds each table again, whichever stream comes first or alone.
    sync(glue, lines[::-1], streams[::-1]).ok()
    sync(glue, lines[2:], streams[2:]).ok()
    assert glue.namespaces == {"pub_lic"} and ("pub_lic", "users") in glue.tables
    found = sorted(scan(glue.table(name, namespace).load(), "id") for namespace, name in glue.tables)
    assert found == [[0, 0], [1, 1], [2, 2, 2]]
    assert not glue.seen("create") and not glue.stray_metadata()
    assert "Would create" not in sync(glue, lines, streams, flags=["--dry-run"]).ok().logs


def test_a_rest_catalog_gets_names_as_they_are(rest):
    rest.service, name, namespace = "execute-api", "Größe +50% ?", "a.b c"
    sync(rest, rows([1], name, namespace), [stream(name, namespace=namespace)]).ok()
    assert list(rest.tables) == [(namespace, name)] and scan(rest.table(name, namespace).load(), "id") == [1]


def test_a_glue_table_that_is_not_iceberg_is_refused(glue, lake):
    hive = {"Name": "users", "VersionId": "0", "Parameters": {"classification": "csv"}}
    glue.namespaces, glue.tables = {"public"}, {("public", "users"): dict(hive)}
    message = config_error(sync(glue, [*rows([1]), state(1)]))
    assert "public.users" in message and "Drop or rename it" in message
    assert list(glue.tables.values()) == [hive] and not lake.keys()


def test_a_view_with_the_tables_name_is_a_config_error(rest):
    rest.rule = in_turn("create", itertools.repeat(Refusal(409, "AlreadyExistsException", "A view has this name")))
    message = config_error(sync(rest, [*rows([1]), state(1)]))
    assert "A view has this name" in message and "Drop or rename" in message


def test_a_location_that_another_table_has_is_left_to_the_server(rest):
    taken = Refusal(409, "LocationAlreadyTaken")
    rest.rule = lambda call: taken if call.step == "create" and "location" in call.body else None
    assert "chosen the place" in sync(rest, rows([1])).ok().logs and rest.table().read("id") == [1]


def test_glue_keeps_what_others_have_set_and_archives_nothing(glue):
    sync(glue, rows([1])).ok()
    entry, first = glue.tables["public", "users"], glue.metadata_url("public", "users")
    entry |= {"Description": "People", "Owner": "sales"}
    entry["Parameters"]["classification"] = "private"
    entry["StorageDescriptor"]["Parameters"] = {"tier": "gold"}
    sync(glue, rows([2])).ok()
    assert glue.tables["public", "users"]["Parameters"]["previous_metadata_location"] == first

    # Glue refuses a whole table for one name that is too long.
    fields = {"id": WHOLE, "tags": {"type": "array", "items": TEXT}, "x" * 300: TEXT}
    sync(glue, rows([3]), [stream(fields=fields)]).ok()
    entry = glue.tables["public", "users"]
    assert (entry["Description"], entry["Owner"], entry["TableType"]) == ("People", "sales", "EXTERNAL_TABLE")
    assert entry["Parameters"].items() >= {"classification": "private", "table_type": "ICEBERG"}.items()
    assert entry["StorageDescriptor"]["Parameters"] == {"tier": "gold"} and not glue.archived
    columns = {column["Name"]: column["Type"] for column in entry["StorageDescriptor"]["Columns"]}
    assert columns.items() >= {"id": "bigint", "text": "string", "tags": "array<string>"}.items()


def test_glue_keeps_the_comments_on_columns(glue):
    def column():
        columns = glue.tables["public", "users"]["StorageDescriptor"]["Columns"]
        return next(column for column in columns if column["Name"] == "id")

    sync(glue, rows([1])).ok()
    column()["Comment"] = "The customer's number"
    sync(glue, rows([2])).ok()
    assert column().get("Comment") == "The customer's number"


def test_glue_lists_only_as_many_columns_as_fit_in_a_request(glue):
    too_large = Refusal(400, "InvalidInputException", "Payload size of request exceeded limit")
    glue.rule = lambda call: too_large if len(call.content) > 10_000 else None
    streams = [stream(fields={f"c{n}": WHOLE for n in range(200)})]
    assert "lists only the first" in sync(glue, [record({"c199": 1})], streams).ok().warnings
    assert 20 < len(glue.tables["public", "users"]["StorageDescriptor"]["Columns"]) < 200
    assert glue.table().read("c199") == [1] and not glue.stray_metadata()


def test_glues_old_metadata_files_are_deleted(glue, lake):
    sync(glue, rows([0])).ok()
    glue.set_properties({"write.metadata.previous-versions-max": "2"})
    running = start(glue)
    for number in range(1, 6):
        checkpoint(running, rows([number]))
    running.send([status()]).finish().ok()

    table = glue.table().load()
    logged = [*(entry.metadata_file for entry in table.metadata.metadata_log), table.metadata_location]
    assert [f"s3://{lake.bucket}/{key}" for key in lake.keys() if key.endswith(".metadata.json")] == logged
    assert len(logged) == 3 and scan(table, "id") == list(range(6))
