"""Reaching Glue and a REST catalog: settings, `check`, logins and the credentials that a catalog hands out."""

import itertools
import json
import socket
import time

import pytest

from catalog_syncs import RETRY_SOON, checkpoint, config_error, start, sync
from catalogs import (
    Glue,
    Refusal,
    in_turn,
)
from harness import Lake, Running, rows, state, status
from iceberg_tables import change, keyed, scan

NO_KEYS = {"access_key_id": None, "secret_access_key": None}
TOKEN, CLIENT = "a-static-bearer-token", ("loader", "a client+secret&with=signs")


@pytest.fixture
def closed_url():
    """Its port is held, so nothing else can answer there."""
    with socket.socket() as held:
        held.bind(("127.0.0.1", 0))
        yield f"http://127.0.0.1:{held.getsockname()[1]}"


def check_failure(lake, format, **options):
    answer = lake.check(format=format, max_retries=1, **RETRY_SOON, **options)
    assert answer["status"] == "FAILED" and not lake.keys()
    return answer["message"]


def output(result):
    return json.dumps(result.messages) + result.stderr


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
    assert not catalog.stray_metadata()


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


def test_the_address_that_a_server_names_is_used_on_the_same_host(rest):
    """Nessie takes a branch in the path of the first request, and of no other."""
    rest.named_uri = f"{rest.url}/"
    assert not sync(rest, rows([1]), format=rest.format(server_uri=f"{rest.url}/branch")).ok().warnings
    assert rest.table().read("id") == [1]


@pytest.mark.parametrize("path", ["", "/catalog"])
def test_the_login_goes_to_no_other_host_that_a_server_names(rest, glue, path):
    rest.token, rest.named_uri = TOKEN, glue.url + path
    warnings = sync(rest, rows([1])).ok().warnings
    assert (rest.named_uri in warnings) == bool(path) and not glue.calls and rest.table().read("id") == [1]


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


def test_aws_credentials_that_have_expired_are_fetched_again(catalog):
    catalog.service, name = "s3tables", "ExpiredTokenException"
    catalog.rule = in_turn("commit", [Refusal(403, name, headers={"x-amzn-ErrorType": name})])
    sync(catalog, rows([1])).ok()
    assert catalog.injected == 1 and catalog.table().read("id") == [1]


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
