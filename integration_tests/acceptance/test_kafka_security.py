"""TLS, mutual TLS, each SASL mechanism and ACLs, on a real broker."""

import base64
import json
import subprocess
import threading
import time
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path

import pytest
from confluent_kafka.admin import (
    AclBinding,
    AclOperation,
    AclPermissionType,
    ResourcePatternType,
    ResourceType,
)

from broker import Broker, eventually
from common import make_certificate
from connectors import CREDENTIALS
from consumers import QUICKLY, TOLERANT, events
from sts import ROLE, Sts

PASSWORD = "a-password-to-hide"
LOGIN = "org.apache.kafka.common.security"


@pytest.fixture(scope="module")
def keys(tmp_path_factory):
    folder = tmp_path_factory.mktemp("keys")
    make_certificate(folder, "ca.crt", "ca.key", "-addext", "keyUsage=keyCertSign")
    for name in ["broker", "client"]:
        signed = ["-CA", "ca.crt", "-CAkey", "ca.key", "-addext", "basicConstraints=CA:FALSE"]
        make_certificate(folder, f"{name}.crt", f"{name}.key", *signed, "-addext", "subjectAltName=IP:127.0.0.1")
        (folder / f"{name}.pem").write_text("".join((folder / f"{name}.{kind}").read_text() for kind in ["key", "crt"]))
    export = ["openssl", "pkcs12", "-export", "-in", "client.pem", "-out", "client.p12", "-passout", f"pass:{PASSWORD}"]
    trust = ["keytool", "-importcert", "-noprompt", "-file", "ca.crt", "-storepass", PASSWORD, "-keystore"]
    for command in [export, [*trust, "trust.p12"], [*trust, "trust.jks", "-storetype", "JKS"]]:
        subprocess.run(command, cwd=folder, check=True, capture_output=True)
    return folder


@pytest.fixture(scope="module")
def broker(tmp_path_factory, keys):
    sasl = "listener.name.login"
    settings = {
        "ssl.keystore.type": "PEM",
        "ssl.keystore.location": keys / "broker.pem",
        "ssl.truststore.type": "PEM",
        "ssl.truststore.location": keys / "ca.crt",
        "listener.name.mutual.ssl.client.auth": "required",
        "sasl.enabled.mechanisms": "PLAIN,SCRAM-SHA-256,SCRAM-SHA-512,OAUTHBEARER",
        f"{sasl}.plain.sasl.jaas.config": f'{LOGIN}.plain.PlainLoginModule required user_sink="{PASSWORD}";',
        f"{sasl}.scram-sha-256.sasl.jaas.config": f"{LOGIN}.scram.ScramLoginModule required;",
        f"{sasl}.scram-sha-512.sasl.jaas.config": f"{LOGIN}.scram.ScramLoginModule required;",
        f"{sasl}.oauthbearer.sasl.jaas.config": f"{LOGIN}.oauthbearer.OAuthBearerLoginModule required "
        'unsecuredLoginStringClaim_sub="broker";',
        f"{sasl}.oauthbearer.connections.max.reauth.ms": 3000,
        "authorizer.class.name": "org.apache.kafka.metadata.authorizer.StandardAuthorizer",
        "allow.everyone.if.no.acl.found": "true",
        "super.users": "User:ANONYMOUS",
    }
    listeners = {"TLS": "SSL", "MUTUAL": "SSL", "LOGIN": "SASL_SSL"}
    server = Broker(tmp_path_factory.mktemp("broker"), listeners, settings, {"sink": PASSWORD})
    yield server
    server.stop()


def over(flow, keys, listener, **options):
    protocol = "SASL_SSL" if listener == "LOGIN" else "SSL"
    base = {"bootstrap.servers": flow.topic.broker.addresses[listener], "security.protocol": protocol}
    return {**base, "ssl.truststore.location": str(keys / "ca.crt"), **options}


def login(mechanism, password=PASSWORD):
    return {
        "sasl.mechanism": mechanism,
        "sasl.jaas.config": f'a.Module required username="sink" password="{password}";',
    }


def assert_works(flow, options):
    """A dead letter topic brings in the two other clients, which must log in too."""
    flow.topic.send([*events([1]), b"{"])
    consumer = flow.drain(**options, **TOLERANT, **{"errors.deadletterqueue.topic.name": flow.group}).ok()
    assert flow.ids() == [1] and len(flow.topic.broker.messages(flow.group)) == 1 and PASSWORD not in consumer.log


@pytest.mark.parametrize("store", ["ca.crt", "trust.p12"])
def test_tls(flow, keys, store):
    trust = {"ssl.truststore.location": str(keys / store), "ssl.truststore.password": PASSWORD}
    assert_works(flow, over(flow, keys, "TLS", **trust))


@pytest.mark.parametrize("form", ["pkcs12", "pem_file", "pem_text", "librdkafka"])
def test_mutual_tls(flow, keys, form):
    on_one_line = {name: " ".join((keys / name).read_text().split()) for name in ["client.key", "client.crt"]}
    identity = {
        "pkcs12": {"ssl.keystore.location": str(keys / "client.p12"), "ssl.keystore.password": PASSWORD},
        "pem_file": {"ssl.keystore.location": str(keys / "client.pem"), "ssl.keystore.type": "PEM"},
        "pem_text": {
            "ssl.keystore.key": on_one_line["client.key"],
            "ssl.keystore.certificate.chain": on_one_line["client.crt"],
        },
        "librdkafka": {
            "ssl.key.location": str(keys / "client.key"),
            "ssl.certificate.location": str(keys / "client.crt"),
        },
    }
    assert_works(flow, over(flow, keys, "MUTUAL", **identity[form]))


@pytest.mark.parametrize("mechanism", ["PLAIN", "SCRAM-SHA-256", "SCRAM-SHA-512"])
def test_a_password(flow, keys, mechanism):
    assert_works(flow, over(flow, keys, "LOGIN", **login(mechanism)))


def test_oauth_tokens_are_renewed(flow, keys):
    requests = []

    class Issuer(BaseHTTPRequestHandler):
        def do_POST(self):
            requests.append((self.headers["Authorization"], self.rfile.read(int(self.headers["Content-Length"]))))
            parts = [{"alg": "none"}, {"sub": "sink", "iat": int(time.time()) - 1, "exp": int(time.time()) + 5}]
            token = b".".join(base64.urlsafe_b64encode(json.dumps(part).encode()).rstrip(b"=") for part in parts)
            self.wfile.write(b'HTTP/1.0 200 OK\r\n\r\n{"access_token":"%s."}' % token)

    issuer = HTTPServer(("127.0.0.1", 0), Issuer)
    threading.Thread(target=issuer.serve_forever, daemon=True).start()
    oauth = {
        "sasl.mechanism": "OAUTHBEARER",
        "sasl.oauthbearer.token.endpoint.url": f"http://127.0.0.1:{issuer.server_port}/token",
        "sasl.jaas.config": f"Module required clientId='sink' clientSecret='{PASSWORD}' scope='a b' extension_pool=p;",
    }
    consumer = flow.start(**over(flow, keys, "LOGIN", **oauth), **QUICKLY).has_read()
    eventually(lambda: len(requests) > 3)
    flow.topic.send(events([1]))
    flow.reaches(1)
    assert not consumer.stop().warnings
    issuer.shutdown()
    credentials = base64.b64encode(f"sink:{PASSWORD}".encode()).decode()
    assert set(requests) == {(f"Basic {credentials}", b"grant_type=client_credentials&scope=a+b")}


def test_the_role_for_msk_is_assumed_with_its_session_name_and_external_id(flow, keys, minio):
    """Only MSK takes the token, so the login itself fails."""
    sts = Sts(minio)
    options = f'awsRoleArn="{ROLE}" awsRoleSessionName="lake" awsRoleExternalId="tenant-4711"'
    iam = {"sasl.mechanism": "AWS_MSK_IAM", "sasl.jaas.config": f"Module required {options};"}
    # Should the SDK ignore the endpoint, the proxy keeps its request on this machine.
    env = {**CREDENTIALS, **sts.environment, "AWS_REGION": "us-east-1", "HTTPS_PROXY": "http://127.0.0.1:1"}
    message = flow.run("--config", flow.config(**over(flow, keys, "LOGIN", **iam)), env=env).failed()
    sts.stop()
    wanted = {"RoleArn": ROLE, "RoleSessionName": "lake", "ExternalId": "tenant-4711"}
    assert "the credentials" in message and wanted.items() <= sts.calls[0].form.items()


def test_the_systems_roots_are_used_when_none_is_named(flow, keys):
    config = flow.config(**over(flow, keys, "TLS", **{"ssl.truststore.location": None}))
    flow.run("--config", config, "--until-end", env={"SSL_CERT_FILE": str(keys / "ca.crt")}).ok()
    assert flow.offsets() == [0]


def test_the_deployment_examples_config(flow, keys):
    manifest = (Path(__file__).parents[2] / "examples/kafka/deployment.yaml").read_text()
    example = json.loads(manifest.partition("config.json: |")[2].partition("---")[0])
    own = json.loads(flow.config(**over(flow, keys, "LOGIN"), format=None).read_text())
    (path := flow.lake.folder / "example.json").write_text(json.dumps({**example, **own}))
    flow.topic.send(events([1]))
    assert not flow.run("--config", path, "--until-end", env={"KAFKA_PASSWORD": PASSWORD}).ok().warnings
    assert flow.ids() == [1] and flow.keys()[0].endswith(".parquet")


def test_each_mistake_is_named(flow, keys):
    for options, cause in [
        (over(flow, keys, "TLS", **{"ssl.truststore.location": None}), "certificate verify failed"),
        (over(flow, keys, "TLS", **{"ssl.truststore.location": str(keys / "trust.jks")}), "keytool -importkeystore"),
        (over(flow, keys, "TLS", **{"ssl.truststore.location": str(keys / "trust.p12")}), "ssl.truststore.password"),
        (over(flow, keys, "MUTUAL"), "ssl.* settings"),
        (over(flow, keys, "LOGIN", **login("SCRAM-SHA-512", "not-the-password")), "the credentials"),
    ]:
        assert cause in flow.drain(**options).failed()


@pytest.mark.parametrize("kind", [ResourceType.TOPIC, ResourceType.GROUP], ids=["topic", "group"])
def test_a_missing_permission_ends_the_run(flow, keys, broker, kind):
    name = flow.topic.send(events([1])).name if kind == ResourceType.TOPIC else flow.group
    only_describe = ("User:sink", "*", AclOperation.DESCRIBE, AclPermissionType.ALLOW)
    (creating,) = broker.admin.create_acls(
        [AclBinding(kind, name, ResourcePatternType.LITERAL, *only_describe)]
    ).values()
    creating.result()
    assert (
        f"Read and Describe on the {kind.name.lower()}"
        in flow.drain(**over(flow, keys, "LOGIN", **login("PLAIN"))).failed()
    )
