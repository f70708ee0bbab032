"""Getting to the bucket: credentials, roles, permissions, proxies, TLS and addressing."""

import contextlib
import hashlib
import json
import re
import select
import socket
import socketserver
import threading
from datetime import timedelta
from urllib.parse import urlsplit

import pytest

from common import TWO_RETRIES, as_aws, make_certificate, sent
from faults import Raw, error
from harness import KEY, SECRET, Running, free_port, overwrite, rows, state, status
from sts import ROLE, Sts, signer, temporary_keys

NO_KEYS = {"access_key_id": None, "secret_access_key": None}
KEYS_IN_ENVIRONMENT = {"AWS_ACCESS_KEY_ID": KEY, "AWS_SECRET_ACCESS_KEY": SECRET}
LEAST = ["s3:PutObject", "s3:GetObject", "s3:DeleteObject", "s3:ListBucket", "s3:AbortMultipartUpload"]


@pytest.fixture
def sts(minio):
    server = Sts(minio)
    yield server
    server.stop()


def check(lake, env=None, **options):
    """The message of a FAILED check or None, and the warnings."""
    result = Running(["check", "--config", lake.config(retry_backoff_ms=1, **options)], env).finish().ok()
    (answer,) = result.of("connectionStatus")
    return answer["message"] if answer["status"] == "FAILED" else None, result.warnings


def signers(store):
    return [signer(headers["authorization"]) for _, _, headers, _ in store.seen]


def test_a_session_token(lake):
    keys = temporary_keys(lake.minio)
    lake.write(rows([1]), **keys).ok()
    assert lake.ids() == [1]
    assert "session_token" in check(lake, **{**keys, "session_token": None})[0]


@pytest.mark.parametrize(
    "options, env",
    [
        ({"role_external_id": "tenant-4711"}, {}),
        (NO_KEYS, {**KEYS_IN_ENVIRONMENT, "AWS_ASSUME_ROLE_EXTERNAL_ID": "tenant-4711"}),
        ({"role_external_id": "tenant-4711"}, {"AWS_ASSUME_ROLE_EXTERNAL_ID": "another"}),
    ],
    ids=["config", "environment", "config wins"],
)
def test_a_role_with_an_external_id(lake, proxy, sts, options, env):
    store = proxy()
    lake.write(rows([1]), s3_endpoint=store.url, role_arn=ROLE, env={**sts.environment, **env}, **options).ok()
    (call,) = sts.calls
    assert (call.signer, call.form["RoleArn"], call.form["ExternalId"]) == (KEY, ROLE, "tenant-4711")
    assert set(signers(store)) == set(sts.issued) and lake.ids() == [1]


def test_a_custom_endpoint_is_its_own_sts(lake, proxy):
    store = proxy()
    lake.write(rows([1]), s3_endpoint=store.url, role_arn=ROLE).ok()
    first, *rest = signers(store)
    assert store.seen[0][1] == "/" and first == KEY and rest and KEY not in rest and lake.ids() == [1]


@pytest.mark.parametrize("seconds", [9, 3600], ids=["ahead of expiry", "once refused"])
def test_a_role_is_renewed_during_a_sync(lake, proxy, sts, seconds):
    """The SDK renews keys in their last ten seconds, and when the store says that they have expired."""
    sts.lifetime, expired = timedelta(seconds=seconds), []
    store = proxy(
        lambda request: error(400, "ExpiredToken") if signer(request.headers["authorization"]) in expired else None
    )
    running = lake.start(s3_endpoint=store.url, role_arn=ROLE, flush_size=1, env=sts.environment)
    running.send([*rows([1]), state(1)]).acks.get(timeout=60)
    expired += sts.issued
    running.send([*rows([2]), state(2), status()]).finish().ok()
    assert lake.ids() == [1, 2] and bool(store.injected) == (seconds > 10) and signers(store)[-1] not in expired


@pytest.mark.parametrize(
    "refusal", [error(400, "ExpiredToken"), error(403, "InvalidAccessKeyId")], ids=["aws", "minio"]
)
def test_keys_of_a_role_that_lapse_are_no_config_error(lake, proxy, sts, refusal):
    store = proxy(lambda request: refusal if request.operation == "put" else None)
    result = lake.write(
        rows([1]), [overwrite(2)], s3_endpoint=store.url, role_arn=ROLE, max_retries=1, env=sts.environment
    )
    assert "run the sync again" in result.failed() and result.errors[0]["failure_type"] == "transient_error"


@pytest.mark.parametrize("role", [None, ROLE], ids=["alone", "then a role"])
def test_web_identity(lake, proxy, sts, tmp_path, role):
    (token := tmp_path / "token").write_text("header.claims.signature")
    env = {**sts.environment, "AWS_WEB_IDENTITY_TOKEN_FILE": str(token), "AWS_ROLE_ARN": ROLE + "-pod"}
    store = proxy()
    lake.write(rows([1]), s3_endpoint=store.url, role_arn=role, env=env, **NO_KEYS).ok()
    first, *rest = sts.calls
    assert (first.form["RoleArn"], first.form["WebIdentityToken"]) == (ROLE + "-pod", token.read_text())
    assert [(call.form["RoleArn"], call.signer) for call in rest] == ([(ROLE, sts.issued[0])] if role else [])
    assert set(signers(store)) == {sts.issued[-1]} and lake.ids() == [1]


@pytest.mark.parametrize("is_signed_in", [True, False])
def test_an_sso_profile(lake, proxy, sts, tmp_path, is_signed_in):
    (cache := tmp_path / ".aws/sso/cache").mkdir(parents=True)
    (tmp_path / ".aws/config").write_text(
        "[profile lake]\nsso_session = work\nsso_account_id = 123456789012\nsso_role_name = writer\n"
        "[sso-session work]\nsso_start_url = https://example.com/start\nsso_region = us-east-1\n"
    )
    if is_signed_in:
        token = {"accessToken": "cached-sign-in", "expiresAt": "2999-01-01T00:00:00Z"}
        (cache / f"{hashlib.sha1(b'work').hexdigest()}.json").write_text(json.dumps(token))
    portal, store = sts.environment["AWS_ENDPOINT_URL_STS"], proxy()
    env = {"HOME": str(tmp_path), "AWS_PROFILE": "lake", "AWS_ENDPOINT_URL_SSO": portal}
    env["AWS_CONFIG_FILE"] = str(tmp_path / ".aws/config")
    # Should the SDK ignore that endpoint, this keeps its request on this machine.
    env["HTTPS_PROXY"] = f"http://127.0.0.1:{free_port()}"
    result = lake.write(rows([1]), s3_endpoint=store.url, env=env, **NO_KEYS)
    if is_signed_in:
        assert result.ok() and [call.form for call in sts.calls] == [{"Token": "cached-sign-in"}] and lake.ids() == [1]
    else:
        assert "aws sso login" in result.failed() and result.errors[0]["failure_type"] == "config_error"


def test_a_refused_role(lake, sts):
    sts.refusal = "AccessDenied", "not authorized with tenant-4711"
    result = lake.write([*rows([1]), state(1)], role_arn=ROLE, role_external_id="tenant-4711", env=sts.environment)
    assert "sts:AssumeRole" in result.failed() and "tenant-4711" not in result.failed()
    assert result.errors[0]["failure_type"] == "config_error" and not result.states and not lake.keys()


@pytest.mark.parametrize("role", [None, ROLE])
def test_no_credentials(lake, sts, role):
    result = lake.write(rows([1]), role_arn=role, env=sts.environment, **NO_KEYS)
    assert "access_key_id" in result.failed() and result.errors[0]["failure_type"] == "config_error"


@pytest.mark.parametrize("source", ["config", "environment"])
def test_secrets_that_a_store_quotes_are_hidden(lake, proxy, source):
    token = "a-session-token"
    store = proxy(
        lambda request: (400, f"<Error><Code>Odd</Code><Message>{KEY} {SECRET} {token}</Message></Error>".encode())
    )
    inherited = {**NO_KEYS, "env": {**KEYS_IN_ENVIRONMENT, "AWS_SESSION_TOKEN": token}}
    message, _ = check(lake, s3_endpoint=store.url, **({"session_token": token} if source == "config" else inherited))
    assert "Odd *** *** ***" in message


def test_the_least_permissions_are_enough(lake):
    keys = temporary_keys(lake.minio, LEAST)
    message, warnings = check(lake, **keys)
    assert message is None and not re.search(r"s3:[A-Z]", warnings), "a warning names a permission"
    lake.write(rows([-1]), [overwrite(2)], **keys).ok()
    lake.write(rows(range(300), noise=10_000), [overwrite(3)], part_size_mb=5, **keys).ok()
    assert lake.ids() == list(range(300))


@pytest.mark.parametrize("missing", LEAST)
def test_check_names_each_missing_permission(lake, missing):
    message, warnings = check(lake, **temporary_keys(lake.minio, [action for action in LEAST if action != missing]))
    if missing in ("s3:PutObject", "s3:ListBucket"):
        assert missing in message
    else:
        assert message is None and missing in warnings
    assert not lake.open_uploads() and bool(lake.keys()) == (missing == "s3:DeleteObject")


@pytest.mark.parametrize(
    "options, permission",
    [
        ({"object_tags": ["a=b"]}, "s3:PutObjectTagging"),
        ({"canned_acl": "private"}, "s3:PutObjectAcl"),
        ({"server_side_encryption": "aws:kms"}, "kms:GenerateDataKey"),
    ],
)
def test_check_names_what_an_option_needs(lake, proxy, options, permission):
    store = proxy(lambda request: error(403, "AccessDenied"))
    assert permission in check(lake, s3_endpoint=store.url, **options)[0]


@pytest.mark.parametrize(
    "options, warning",
    [({}, "http://"), ({"storage_clas": "STANDARD"}, "storage_class"), ({"file_name_pattern": "{uuid}"}, "other keys")],
)
def test_check_warns(lake, options, warning):
    message, warnings = check(lake, **options)
    assert message is None and warning in warnings


@pytest.mark.parametrize("failures, passes", [(2, True), (3, False)])
def test_check_retries_twice(lake, proxy, failures, passes):
    store = proxy(
        lambda request: error(503, "SlowDown") if request.operation == "put" and store.injected < failures else None
    )
    message, _ = check(lake, s3_endpoint=store.url, max_retries=20)
    assert (message is None) == passes and store.injected == failures and not lake.keys()


@pytest.mark.parametrize("variable", ["HTTP_PROXY", "http_proxy", "ALL_PROXY"])
def test_a_proxy(lake, proxy, variable):
    relay = proxy()
    lake.write(rows([1]), env={variable: relay.url.replace("://", "://me:pass@")}).ok()
    assert {headers["proxy-authorization"] for _, _, headers, _ in relay.seen} == {"Basic bWU6cGFzcw=="}
    assert lake.ids() == [1]


def test_no_proxy(lake, proxy):
    relay = proxy()
    lake.write(rows([1]), env={"HTTP_PROXY": relay.url, "NO_PROXY": "localhost, 127.0.0.1"}).ok()
    assert not relay.seen and lake.ids() == [1]


def test_a_proxy_that_fails_is_blamed_without_its_password(lake, proxy):
    for address in (f"127.0.0.1:{free_port()}", urlsplit(proxy(lambda request: (407, b"")).url).netloc):
        message, _ = check(lake, env={"HTTP_PROXY": f"http://me:proxy-password@{address}"})
        assert "proxy" in message and "proxy-password" not in message


@pytest.mark.parametrize("style", [None, "path_style", "virtual_hosted_style"])
def test_addressing_styles(lake, proxy, style):
    """Through a proxy, so that no name has to be resolved."""
    relay, host = proxy(), f"localhost:{lake.minio.port}"
    lake.write(rows([1]), s3_endpoint=f"http://{host}", s3_addressing_style=style, env={"HTTP_PROXY": relay.url}).ok()
    root = f"http://{lake.bucket}.{host}/" if style == "virtual_hosted_style" else f"http://{host}/{lake.bucket}/"
    assert [url.split("?")[0] for operation, url, _, _ in relay.seen if operation == "put"] == [root + lake.keys()[0]]


@pytest.mark.parametrize("line_break", ["\n", "\r\n", " ", "", "\\n"])
def test_a_private_ca_however_it_was_pasted(tls_lake, line_break):
    tls_lake.write(rows([1]), ca_certificate=tls_lake.minio.ca.read_text().replace("\n", line_break)).ok()
    assert tls_lake.ids() == [1]


def test_a_bundle_serves_sts_too_and_no_scheme_means_https(tls_lake, tmp_path):
    bundle = make_certificate(tmp_path, "other.crt", "other.key").read_text() + tls_lake.minio.ca.read_text()
    message, warnings = check(
        tls_lake, s3_endpoint=f"127.0.0.1:{tls_lake.minio.port}", ca_certificate=bundle, role_arn=ROLE
    )
    assert (message, warnings) == (None, "")


@pytest.mark.parametrize("role", [None, ROLE])
@pytest.mark.parametrize("other_ca", [False, True])
def test_an_unknown_issuer_is_refused(tls_lake, tmp_path, other_ca, role):
    pem = make_certificate(tmp_path, "other.crt", "other.key").read_text() if other_ca else None
    result = tls_lake.write(rows([1]), ca_certificate=pem, role_arn=role, max_retries=0)
    assert "ca_certificate" in result.failed() and result.errors[0]["failure_type"] == "config_error"
    assert not tls_lake.keys()


@pytest.mark.parametrize(
    "pem",
    ["ca.crt", "-----BEGIN CERTIFICATE-----\nAAAA", "-----BEGIN CERTIFICATE-----\nAAAA\n-----END CERTIFICATE-----"],
)
def test_a_bad_pem(tls_lake, pem):
    assert "ca_certificate holds no valid certificate" in check(tls_lake, ca_certificate=pem)[0]


def test_the_wrong_scheme_is_named(lake, tls_lake):
    assert "with http://" in check(lake, s3_endpoint=f"https://127.0.0.1:{lake.minio.port}")[0]
    assert "with https://" in check(tls_lake, s3_endpoint=f"http://127.0.0.1:{tls_lake.minio.port}")[0]


def test_tls_through_a_proxy(tls_lake):
    asked = []

    class Tunnel(socketserver.StreamRequestHandler):
        def handle(self):
            asked.append(tuple(self.rfile.readline().decode().split()[:2]))
            while self.rfile.readline().strip():
                pass
            self.wfile.write(b"HTTP/1.1 200 OK\r\n\r\n")
            with socket.create_connection(("127.0.0.1", tls_lake.minio.port)) as store, contextlib.suppress(OSError):
                other = {store: self.connection, self.connection: store}
                while data := (ready := select.select(list(other), [], [])[0][0]).recv(65536):
                    other[ready].sendall(data)

    with socketserver.ThreadingTCPServer(("127.0.0.1", 0), Tunnel) as tunnel:
        threading.Thread(target=tunnel.serve_forever, args=[0.02], daemon=True).start()
        env = {"HTTPS_PROXY": f"http://127.0.0.1:{tunnel.server_address[1]}"}
        result = tls_lake.write(rows([1]), ca_certificate=tls_lake.minio.ca.read_text(), env=env)
        tunnel.shutdown()
    assert result.ok() and set(asked) == {("CONNECT", f"127.0.0.1:{tls_lake.minio.port}")} and tls_lake.ids() == [1]


def test_keys_from_the_environment(lake):
    env = {"AWS_ACCESS_KEY_ID": KEY, "AWS_SECRET_ACCESS_KEY": SECRET}
    assert lake.check(env, access_key_id="", secret_access_key="", role_arn="")["status"] == "SUCCEEDED"


def test_an_address_that_the_sdk_refuses_fails_before_any_input(lake):
    running = lake.start(s3_bucket_name="arn:aws:s3:us-east-1:123456789012:accesspoint/lake")
    running.process.wait(60)
    result = running.finish()
    assert "s3_addressing_style" in result.failed() and result.errors[0]["failure_type"] == "config_error"


@pytest.mark.parametrize(
    "verdict",
    [
        Raw([b"HTTP/1.1 301 Moved\r\nx-amz-bucket-region: eu-west-1\r\nConnection: close\r\n\r\n"]),
        (400, b"<Error><Code>AuthorizationHeaderMalformed</Code><Region>eu-west-1</Region></Error>"),
    ],
    ids=["301", "400"],
)
def test_the_right_region_is_named(lake, proxy, verdict):
    store = proxy(lambda request: verdict)
    result = lake.write(rows([1]), **as_aws(store))
    assert "set s3_bucket_region to eu-west-1" in result.failed() and result.errors[0]["failure_type"] == "config_error"
    assert "set s3_bucket_region to eu-west-1" in lake.check(**as_aws(store))["message"]


def test_a_skewed_clock_is_set_by_the_stores(lake, proxy):
    reply = b"HTTP/1.1 403 Forbidden\r\nDate: Tue, 01 Jan 2041 00:00:00 GMT\r\nConnection: close\r\n\r\n"
    skewed = Raw([reply, error(403, "RequestTimeTooSkewed")[1]])
    store = proxy(lambda request: None if request.operation == "head" else skewed)
    assert "clock" in lake.write(rows([1]), [overwrite(2)], s3_endpoint=store.url, **TWO_RETRIES).failed()
    assert [headers["x-amz-date"].startswith("2041") for headers in sent(store, "list")] == [False, True, True]


@pytest.mark.parametrize("path", ["/storage/v1/s3", "/storage/v1/s3/"])
def test_an_endpoint_may_have_a_path(lake, proxy, path):
    store = proxy(lambda request: Raw([b"HTTP/1.1 200 OK\r\nETag: x\r\nConnection: close\r\n\r\n"]))
    lake.write(rows([1]), s3_endpoint=store.url + path, s3_path_format="x/", file_name_pattern="{uuid}").ok()
    ((_, put, _, _),) = store.seen
    assert put.startswith(f"/storage/v1/s3/{lake.bucket}/d/x/")


def test_a_region_is_free_text(lake, proxy):
    store = proxy()
    lake.write(rows([1]), s3_endpoint=store.url, s3_bucket_region="fr.par").ok()
    assert "/fr.par/s3/" in sent(store, "put")[0]["authorization"]
