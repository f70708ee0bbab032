"""Iceberg tables in Glue and in a REST catalog: commits through faults and races, logins, names and settings."""

import itertools
import json
import socket
import threading
import time

import pytest
from moto.server import ThreadedMotoServer
from pyiceberg.catalog.glue import GlueCatalog
from pyiceberg.types import StringType

from broker import eventually
from catalogs import ARRIVE_LAST, FAIL_AFTER, LAND_LATE, CatalogTable, Glue, Refusal, Rest, in_turn
from consumers import QUICKLY, events
from faults import HANG_UP, LOSE_REPLY
from harness import KEY, SECRET, Lake, Running, overwrite, record, rows, state, status, stream
from iceberg_tables import CHANGES, ICEBERG, TEXT, WHOLE, change, keyed, scan, store_properties

RETRY_SOON = {"retry_backoff_ms": 2}
EACH_STATE = {"flush_size": 1}
NO_KEYS = {"access_key_id": None, "secret_access_key": None}
TOKEN, CLIENT = "a-static-bearer-token", ("loader", "a client+secret&with=signs")
NO_STRAYS = (set(), set())
SHORT_HISTORY = {"history.expire.max-snapshot-age-ms": "1"}


@pytest.fixture
def glue(lake):
    yield (server := Glue(lake))
    server.stop()


@pytest.fixture
def rest(lake):
    yield (server := Rest(lake))
    server.stop()


@pytest.fixture(params=["glue", "rest"])
def catalog(request):
    return request.getfixturevalue(request.param)


@pytest.fixture
def closed_url():
    """Its port is held, so nothing else can answer there."""
    with socket.socket() as held:
        held.bind(("127.0.0.1", 0))
        yield f"http://127.0.0.1:{held.getsockname()[1]}"


def sync(catalog, lines, streams=None, **options):
    return catalog.lake.write(lines, streams, **{"format": catalog.format(), **RETRY_SOON, **options})


def start(catalog, streams=None, **options):
    return catalog.lake.start(streams, format=catalog.format(), **RETRY_SOON, **EACH_STATE, **options)


def checkpoint(running, lines):
    running.send([*lines, state(1)]).acks.get(timeout=30)


def config_error(result):
    message = result.failed()
    assert {error["failure_type"] for error in result.errors} == {"config_error"} and not result.states, result.errors
    return message


def check_failure(lake, format, **options):
    answer = lake.check(format=format, max_retries=1, **RETRY_SOON, **options)
    assert answer["status"] == "FAILED" and not lake.keys()
    return answer["message"]


def output(result):
    return json.dumps(result.messages) + result.stderr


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
    assert not table.stray_and_missing()[1]


def test_compaction_and_expiry(catalog):
    sync(catalog, rows([0])).ok()
    catalog.set_properties(SHORT_HISTORY)
    assert not sync(catalog, rows(range(1, 40)), **EACH_STATE).ok().warnings
    table = catalog.table()
    assert table.read("id") == list(range(40)) and len(table.data_files()) <= 30
    assert len(table.load().snapshots()) == 1 and table.stray_and_missing() == NO_STRAYS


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


FAULTS = {"500 after": FAIL_AFTER, "dropped": LOSE_REPLY, "late": LAND_LATE, "too late": ARRIVE_LAST}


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


def test_an_outage_that_lasts_is_a_transient_error(catalog):
    catalog.rule = in_turn("commit", itertools.repeat(Refusal(503, "Unavailable")))
    result = sync(catalog, [*rows([1]), state(1)], max_retries=2)
    assert "max_retries" in result.failed() and result.errors[0]["failure_type"] == "transient_error"
    assert not result.states and catalog.table().read("id") == []


@pytest.mark.parametrize(
    ("step", "action"),
    [
        ("load", "GetTable"),
        ("create_namespace", "CreateDatabase"),
        ("create", "CreateTable"),
        ("commit", "UpdateTable"),
    ],
)
def test_a_refusal_names_the_remedy_and_acknowledges_nothing(catalog, step, action):
    catalog.token = TOKEN
    catalog.rule = in_turn(step, itertools.repeat(catalog.denied))
    message = config_error(sync(catalog, [*rows([1]), state(1)]))
    remedy = f"Allow glue:{action}" if isinstance(catalog, Glue) else "Check that token"
    assert remedy in message and catalog.denied.message in message and catalog.injected <= 2
    assert step != "commit" or catalog.table().read("id") == []


def test_check_succeeds_and_leaves_nothing(catalog, lake):
    assert lake.check(format=catalog.format())["status"] == "SUCCEEDED"
    assert catalog.calls and not (catalog.tables or catalog.namespaces or lake.keys() or lake.open_uploads())


def test_check_of_a_wrong_address(catalog, lake, closed_url):
    key = "endpoint" if isinstance(catalog, Glue) else "server_uri"
    assert f"{closed_url} cannot be reached" in check_failure(lake, catalog.format(**{key: closed_url}))
    for other in (f"{catalog.url}/elsewhere", lake.minio.url):
        message = check_failure(lake, catalog.format(**{key: other}))
        assert other in message and key in message


def test_check_of_a_wrong_warehouse(rest, lake):
    message = check_failure(lake, rest.format(warehouse="other"))
    assert "no such warehouse" in message and "Check server_uri and warehouse" in message


def test_check_of_keys_that_glue_does_not_take(glue, lake):
    glue.rule = lambda call: Refusal(400, "UnrecognizedClientException", "The security token is invalid")
    assert "Check the credentials" in check_failure(lake, glue.format())


def test_check_speaks_of_a_glue_id_that_allows_nothing(glue, lake):
    """A role that is confined to one database is refused in the same way, so a warning is enough."""
    assert lake.check(format=glue.format(glue_id=Glue.ACCOUNT))["status"] == "SUCCEEDED"
    assert glue.calls[0].body["CatalogId"] == Glue.ACCOUNT
    result = Running(["check", "--config", lake.config(format=glue.format(glue_id="999999999999"))]).finish()
    (answer,) = result.of("connectionStatus")
    assert "glue_id" in answer.get("message", "") + result.warnings


@pytest.mark.parametrize(
    ("server", "wrong", "remedy"),
    [
        ({"token": TOKEN}, {"token": None}, "Set token, or client_id"),
        ({"token": TOKEN}, {"token": "a-secret-that-is-wrong"}, "Check that token"),
        ({"client": CLIENT}, {"client_secret": "a-secret-that-is-wrong"}, "Check client_id, client_secret"),
        ({"service": "s3tables"}, {"sigv4_service": "glue"}, "Check sigv4_service"),
    ],
)
def test_each_login_right_and_wrong(rest, lake, server, wrong, remedy):
    """The server repeats a wrong secret in its refusal."""
    vars(rest).update(server)
    message = check_failure(lake, rest.format(**wrong))
    assert remedy in message and "that-is-wrong" not in message
    refused = sync(rest, [*rows([1]), state(1)], format=rest.format(**wrong))
    assert remedy in config_error(refused) and "that-is-wrong" not in output(refused)

    result = sync(rest, rows([1]), env={"LOG_LEVEL": "TRACE"}).ok()
    assert scan(rest.table().load(), "id") == [1]
    assert not any(secret in output(result) for secret in (TOKEN, CLIENT[1], *rest.issued))


def test_a_token_is_renewed_before_it_expires(rest):
    rest.client, rest.token_seconds = CLIENT, 2
    running = start(rest)
    checkpoint(running, rows([1]))
    # From here on, a slow machine cannot make a token expire on its way.
    rest.token_seconds, refused = 3600, rest.unauthorized
    time.sleep(max(0, max(rest.issued.values()) - time.monotonic()))
    checkpoint(running, rows([2]))
    running.send([status()]).finish().ok()
    assert len(rest.issued) >= 2 and rest.unauthorized == refused and scan(rest.table().load(), "id") == [1, 2]


def test_a_revoked_token_is_replaced_and_never_shown(rest):
    rest.client = CLIENT
    rest.rule = lambda call: rest.revoke_tokens() if call.step == "commit" and len(rest.issued) == 1 else None
    sync(rest, rows([1]), format=rest.format(scope="PRINCIPAL_ROLE:ALL")).ok()
    assert len(rest.issued) == 2 and b"scope=PRINCIPAL_ROLE%3AALL" in rest.seen("token")[0].content

    rest.rule = lambda call: rest.revoke_tokens() if call.step == "commit" else None
    result = sync(rest, [*rows([2]), state(1)])
    assert "Check scope" in config_error(result) and "issued-" not in output(result)
    assert scan(rest.table().load(), "id") == [1]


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


def test_names_that_glue_folds_never_share_a_table(glue):
    names = ["Users", "users", "USERS"]
    lines = [line for key, name in enumerate(names) for line in rows([key], name, "Pub-lic")]
    streams = [stream(name, namespace="Pub-lic") for name in names]
    sync(glue, lines, streams).ok()
    # A later run finds each table again, whichever stream comes first or alone.
    sync(glue, lines[::-1], streams[::-1]).ok()
    sync(glue, lines[2:], streams[2:]).ok()
    assert glue.namespaces == {"pub_lic"} and ("pub_lic", "users") in glue.tables
    found = sorted(scan(glue.table(name, namespace).load(), "id") for namespace, name in glue.tables)
    assert found == [[0, 0], [1, 1], [2, 2, 2]]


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


@pytest.mark.parametrize("part", ["config", "storage-credentials"])
def test_a_bucket_that_the_catalog_chose_with_its_credentials_alone(rest, lake, minio, tmp_path, part):
    rest.home, rest.vends_in, rest.token = Lake(minio, tmp_path), part, TOKEN
    options = {"env": {"LOG_LEVEL": "TRACE"}, **NO_KEYS}
    first = sync(rest, [change(1, 1, "a"), change(2, 1, "a")], keyed(), **options).ok()
    second = sync(rest, [change(2, 2, "b"), state(1)], keyed(), **options).ok()
    assert "chosen the place" in first.logs and len(second.states) == 1 and not lake.keys()
    assert rest.table(lake=rest.home).read("id", "text") == [(1, "a"), (2, "b")]
    secrets = [keys[name] for keys in rest.vended for name in ("s3.secret-access-key", "s3.session-token")]
    assert not any(secret in output(first) + output(second) for secret in secrets)


def test_check_with_no_credentials_but_the_catalogs(rest, lake, minio, tmp_path):
    rest.home, rest.vends_in, rest.token = Lake(minio, tmp_path), "config", TOKEN
    answer = lake.check(format=rest.format(), **NO_KEYS)
    assert answer["status"] == "SUCCEEDED", answer


def test_vended_credentials_are_renewed(rest, lake, proxy):
    """The table is in the config's bucket, so its requests pass the config's endpoint."""
    rest.vends_in, rest.vended_seconds, store = "config", 1, proxy()
    running = start(rest, s3_endpoint=store.url, **NO_KEYS)
    checkpoint(running, rows([1]))
    old = [keys["s3.access-key-id"] for keys in rest.vended]
    rest.vended_seconds = 3600
    time.sleep(1)
    store.seen.clear()
    checkpoint(running, rows([2]))
    running.send([status()]).finish().ok()
    assert store.seen and not any(key in headers["authorization"] for _, _, headers, _ in store.seen for key in old)
    assert scan(rest.table().load(), "id") == [1, 2]


def test_bad_settings_are_refused_before_any_request(rest, glue, lake):
    with_password = rest.url.replace("//", "//user:a-hidden-word@")
    cases = [
        (rest.format(catalog_type="Hive"), "catalog_type"),
        (rest.format(catalog_type=None), "catalog_type"),
        (rest.format(server_uri=None), "server_uri"),
        (rest.format(server_uri=rest.url.replace("http", "ftp")), "server_uri"),
        (rest.format(server_uri=with_password), "server_uri"),
        (rest.format(server_uri=f"{rest.url}?token=a-hidden-word"), "server_uri"),
        (rest.format(token="a-hidden-word\nmore"), "token"),
        (rest.format(token="a-hidden-word", sigv4_service="glue"), "one way to log in"),
        (rest.format(client_id="loader"), "client_secret"),
        (rest.format(client_secret="a-hidden-word"), "client_id"),
        (rest.format(client_id="loader", client_secret="a-hidden-word", oauth_uri=with_password), "oauth_uri"),
        (rest.format(main_branch_name="staging"), "main_branch_name"),
        (glue.format(endpoint=f"{glue.url}?a-hidden-word"), "endpoint"),
    ]
    for format, named in cases:
        result = lake.write([*rows([1]), state(1)], format=format)
        assert named in config_error(result) and "a-hidden-word" not in output(result), format
    assert not (rest.calls or glue.calls or lake.keys())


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
