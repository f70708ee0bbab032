"""Stand-ins on loopback for Glue and for an Iceberg REST catalog. Their commits are atomic, and can be made to fail."""

import hashlib
import json
import re
import threading
import time
import uuid
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any
from urllib.parse import parse_qsl, quote, unquote, urlsplit

import botocore.session  # type: ignore[import-untyped]
import chdb
from botocore.auth import SigV4Auth  # type: ignore[import-untyped]
from botocore.awsrequest import AWSRequest  # type: ignore[import-untyped]
from botocore.credentials import Credentials  # type: ignore[import-untyped]
from botocore.validate import ParamValidator  # type: ignore[import-untyped]
from pyiceberg.catalog.rest import CreateTableRequest
from pyiceberg.exceptions import CommitFailedException
from pyiceberg.partitioning import UNPARTITIONED_PARTITION_SPEC
from pyiceberg.table import CommitTableRequest, StaticTable
from pyiceberg.table.metadata import TableMetadata, new_table_metadata
from pyiceberg.table.sorting import UNSORTED_SORT_ORDER
from pyiceberg.table.update import update_table_metadata

from faults import HANG_UP, LOSE_REPLY
from harness import KEY, SECRET, Json, Lake
from iceberg_tables import ICEBERG, FolderTable, store_properties
from sts import ROLE

FAIL_AFTER = "apply, then answer 500"
LAND_LATE = "answer 504, and apply just before the next commit"
ARRIVE_LAST = "answer 504, and try to apply just after the next commit"
SEND_TWICE = "apply twice, as behind a gateway that retries, and give the second answer"
GARBLE = "apply, then answer 200 with a web page"
SWALLOW = "answer 200 with a web page"

# Its functions have no types.
CLICKHOUSE: Any = chdb
GLUE_API = botocore.session.get_session().get_service_model("glue")


@dataclass
class Call:
    """`step` has the same name in both catalogs, such as `load`, `create` or `commit`."""

    step: str
    method: str
    path: str
    headers: dict[str, str]
    content: bytes

    @property
    def body(self) -> Json:
        return dict(json.loads(self.content))


@dataclass
class Refusal(Exception):
    status: int
    name: str
    message: str = "injected"
    headers: dict[str, str] = field(default_factory=dict)


@dataclass
class Reply:
    status: int
    body: Json | bytes
    headers: dict[str, str] = field(default_factory=dict)


WEB_PAGE = Reply(200, b"<html>Welcome</html>")

Verdict = Refusal | str | None
Rule = Callable[[Call], Verdict]


def in_turn(step: str, verdicts: Iterable[Verdict]) -> Rule:
    """Gives each call of `step` the next verdict, while they last."""
    left = iter(verdicts)
    return lambda call: next(left, None) if call.step == step else None


def is_signed(call: Call, service: str) -> bool:
    """Whether botocore comes to the same signature."""
    form = rf"AWS4-HMAC-SHA256 Credential={KEY}/\d+/us-east-1/{service}/aws4_request, ?SignedHeaders=(\S+), ?Signature="
    found = re.fullmatch(form + r"(\w+)", call.headers.get("authorization", ""))
    digest = hashlib.sha256(call.content).hexdigest()
    if not found or call.headers.get("x-amz-content-sha256", digest) != digest:
        return False
    headers = {name: call.headers[name] for name in found[1].split(";")}
    request = AWSRequest(call.method, f"http://{call.headers['host']}{call.path}", headers, call.content)
    request.context["timestamp"] = call.headers["x-amz-date"]
    signer = SigV4Auth(Credentials(KEY, SECRET), service, "us-east-1")
    text = signer.string_to_sign(request, signer.canonical_request(request))
    return bool(signer.signature(text, request) == found[2])


class CatalogTable(FolderTable):
    """A table whose catalog names its metadata file. The methods that go by a folder's hint do not apply."""

    def __init__(self, lake: Lake, find: Callable[[], str]) -> None:
        self.lake, self.find = lake, find
        self.location = find().rpartition("/metadata/")[0]
        self.folder = self.location.removeprefix(f"s3://{lake.bucket}/")

    def load(self) -> StaticTable:
        return StaticTable.from_metadata(self.find(), store_properties(self.lake))

    def in_clickhouse(self, selection: str) -> list[tuple[Any, ...]]:
        """Left to itself, ClickHouse could take the metadata file of a commit that did not land."""
        url = f"{self.lake.minio.url}/{self.lake.bucket}/{quote(self.folder)}/"
        file = self.find().removeprefix(f"{self.location}/")
        source = f"icebergS3('{url}', '{KEY}', '{SECRET}', SETTINGS iceberg_metadata_file_path = '{file}')"
        query = f"SELECT {selection} FROM {source} SETTINGS output_format_json_quote_64bit_integers = 0"
        text = CLICKHOUSE.query(query, "JSONCompactEachRow")
        return [tuple(json.loads(line)) for line in text.bytes().splitlines()]


class Catalog:
    """Serves one call at a time. `rule(call)` returns None, a Refusal, HANG_UP, LOSE_REPLY or a fault from above.

    The rule runs before the call takes its turn, so it may wait for other calls.
    """

    throttled: Refusal
    denied: Refusal
    tables: dict[tuple[str, str], Any]

    def __init__(self, lake: Lake) -> None:
        self.lake = lake
        self.rule: Rule = lambda call: None
        self.calls: list[Call] = []
        self.namespaces: set[str] = set()
        self.injected = self.conflicts = 0
        # A request that a stand-in cannot read must fail the test, since the connector may get past it.
        self.crashes: list[Exception] = []
        self.held: list[tuple[str, Call]] = []
        self.lock = threading.Lock()
        catalog = self

        class Handler(BaseHTTPRequestHandler):
            protocol_version = "HTTP/1.1"
            disable_nagle_algorithm = True

            def handle_any(self) -> None:
                content = self.rfile.read(length := int(self.headers.get("Content-Length", 0)))
                headers = {name.lower(): value for name, value in self.headers.items()}
                call = Call("", self.command, self.path, headers, content)
                reply = catalog.serve(call) if len(content) == length else None
                if reply is None:
                    self.close_connection = True
                    return
                text = reply.body if isinstance(reply.body, bytes) else json.dumps(reply.body).encode()
                self.send_response_only(reply.status)
                for name, value in {**reply.headers, "Content-Length": str(len(text))}.items():
                    self.send_header(name, value)
                self.end_headers()
                self.wfile.write(text)

            do_GET = do_POST = do_PUT = do_DELETE = handle_any

        class Server(ThreadingHTTPServer):
            request_queue_size = 64

            def handle_error(self, *_: object) -> None:
                pass

        self.server = Server(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self.server.server_port}"
        threading.Thread(target=self.server.serve_forever, args=[0.01], daemon=True).start()

    def settings(self) -> Json:
        raise NotImplementedError

    def step_of(self, call: Call) -> str:
        raise NotImplementedError

    def apply(self, call: Call) -> Json:
        raise NotImplementedError

    def error_body(self, refusal: Refusal) -> Json:
        raise NotImplementedError

    def metadata_url(self, namespace: str, name: str) -> str:
        raise NotImplementedError

    def set_properties(self, properties: dict[str, str]) -> None:
        """Of `public.users`, in its present version."""
        raise NotImplementedError

    def format(self, **changes: Any) -> Json:
        """The config's `format`, with changes to its catalog."""
        return {**ICEBERG, "catalog": {**self.settings(), **changes}}

    def table(self, name: str = "users", namespace: str = "public", lake: Lake | None = None) -> CatalogTable:
        return CatalogTable(lake or self.lake, lambda: self.metadata_url(namespace, name))

    def stray_metadata(self) -> set[str]:
        """The metadata files in the bucket that belong to no table's history."""
        tables = [self.table(name, namespace).load() for namespace, name in self.tables]
        logged = {entry.metadata_file for table in tables for entry in table.metadata.metadata_log}
        stored = {f"s3://{self.lake.bucket}/{key}" for key in self.lake.keys() if key.endswith(".metadata.json")}
        return stored - logged - {table.metadata_location for table in tables}

    def seen(self, step: str) -> list[Call]:
        return [call for call in self.calls if call.step == step]

    def serve(self, call: Call) -> Reply | None:
        call.step = self.step_of(call)
        self.calls.append(call)
        verdict = self.rule(call)
        with self.lock:
            self.injected += verdict is not None
            if isinstance(verdict, Refusal):
                return self.refuse(verdict)
            if verdict == HANG_UP:
                return None
            if verdict == SWALLOW:
                return WEB_PAGE
            if verdict == SEND_TWICE:
                self.answer(call)
            if verdict in (LAND_LATE, ARRIVE_LAST):
                self.held.append((verdict, call))
                return self.refuse(Refusal(504, "GatewayTimeout"))
            held, self.held = (self.held, []) if call.step == "commit" else ([], self.held)
            early = [late for kind, late in held if kind == LAND_LATE]
            last = [late for kind, late in held if kind == ARRIVE_LAST]
            reply = [self.answer(one) for one in (*early, call, *last)][len(early)]
        if verdict == FAIL_AFTER:
            return self.refuse(Refusal(500, "InternalServiceException"))
        if verdict == GARBLE:
            return WEB_PAGE
        return None if verdict == LOSE_REPLY else reply

    def answer(self, call: Call) -> Reply:
        try:
            return Reply(200, self.apply(call))
        except Refusal as refusal:
            return self.refuse(refusal)
        except Exception as error:
            self.crashes.append(error)
            return self.refuse(Refusal(400, "BadRequestException", repr(error)))

    def refuse(self, refusal: Refusal) -> Reply:
        return Reply(refusal.status, self.error_body(refusal), refusal.headers)

    def stop(self) -> None:
        self.server.shutdown()
        self.server.server_close()
        assert not self.crashes, self.crashes


class Glue(Catalog):
    """Unlike moto's, it honours VersionId and checks signatures. Requests must fit botocore's model of the API."""

    ACCOUNT = "123456789012"
    STEPS = {
        "GetDatabase": "find_namespace",
        "CreateDatabase": "create_namespace",
        "GetTable": "load",
        "CreateTable": "create",
        "UpdateTable": "commit",
    }
    throttled = Refusal(400, "ThrottlingException", "Rate exceeded")
    denied = Refusal(400, "AccessDeniedException", "User is not authorized")

    def __init__(self, lake: Lake) -> None:
        self.tables: dict[tuple[str, str], Json] = {}
        self.archived = 0
        super().__init__(lake)

    def settings(self) -> Json:
        return {"catalog_type": "Glue", "endpoint": self.url}

    def step_of(self, call: Call) -> str:
        return self.STEPS.get(call.headers.get("x-amz-target", "").removeprefix("AWSGlue."), "unknown")

    def error_body(self, refusal: Refusal) -> Json:
        return {"__type": refusal.name, "Message": refusal.message}

    def metadata_url(self, namespace: str, name: str) -> str:
        return str(self.tables[namespace, name]["Parameters"]["metadata_location"])

    def set_properties(self, properties: dict[str, str]) -> None:
        key = self.metadata_url("public", "users").split("/", 3)[3]
        metadata = json.loads(self.lake.body(key))
        metadata["properties"].update(properties)
        self.lake.put(key, json.dumps(metadata).encode())

    def apply(self, call: Call) -> Json:
        if call.step == "unknown" or call.path != "/":
            raise Refusal(404, "UnknownOperationException", "There is no such operation")
        if not is_signed(call, "glue"):
            raise Refusal(400, "InvalidSignatureException", "The signature does not match")
        body, operation = call.body, GLUE_API.operation_model(call.headers["x-amz-target"].removeprefix("AWSGlue."))
        report = ParamValidator().validate(body, operation.input_shape)
        assert not report.has_errors(), report.generate_report()
        assert call.headers["content-type"] == "application/x-amz-json-1.1"
        if body.get("CatalogId", self.ACCOUNT) != self.ACCOUNT:
            raise self.denied
        # Glue folds names to lower case.
        if call.step == "create_namespace":
            if (database := body["DatabaseInput"]["Name"].lower()) in self.namespaces:
                raise Refusal(400, "AlreadyExistsException", "Database already exists")
            self.namespaces.add(database)
            return {}
        if (database := (body.get("DatabaseName") or body["Name"]).lower()) not in self.namespaces:
            raise Refusal(400, "EntityNotFoundException", f"Database {database} not found")
        if call.step == "find_namespace":
            return {"Database": {"Name": database}}
        return self.apply_to_table(call.step, body, (database, body.get("TableInput", body)["Name"].lower()))

    def apply_to_table(self, step: str, body: Json, key: tuple[str, str]) -> Json:
        old = self.tables.get(key)
        if step == "create" and old:
            raise Refusal(400, "AlreadyExistsException", "Table already exists")
        if step != "create" and not old:
            raise Refusal(400, "EntityNotFoundException", "Table not found")
        if step == "load":
            return {"Table": old}
        columns = body["TableInput"].get("StorageDescriptor", {}).get("Columns", [])
        if not all(re.fullmatch(r"[^\x00-\x08\x0a-\x1f]{1,255}", column["Name"]) for column in columns):
            raise Refusal(400, "ValidationException", "A column's name fails to satisfy its constraint")
        if old and body.get("VersionId", old["VersionId"]) != old["VersionId"]:
            self.conflicts += 1
            raise Refusal(400, "ConcurrentModificationException", "Update table failed due to concurrent modifications")
        self.archived += bool(old) and not body.get("SkipArchive")
        # An update that repeats these is refused, since TableInput has no such members.
        own = {"DatabaseName": key[0], "CatalogId": self.ACCOUNT, "UpdateTime": time.time()}
        version = int(old["VersionId"]) + 1 if old else 0
        self.tables[key] = {**body["TableInput"], **own, "Name": key[1], "VersionId": str(version)}
        return {}


class Rest(Catalog):
    """Applies commits with PyIceberg's models. It asks for no login until `token`, `client` or `service` is set."""

    # As at S3 Tables, these need escaping, which a signature must then repeat.
    WAREHOUSE = "arn:aws:s3tables:us-east-1:123456789012:bucket/lake"
    PREFIX = quote(WAREHOUSE, safe="")
    ROUTES = {
        "GET namespaces/[^/]+": "find_namespace",
        "POST namespaces": "create_namespace",
        "GET namespaces/[^/]+/tables/[^/]+": "load",
        "POST namespaces/[^/]+/tables": "create",
        "POST namespaces/[^/]+/tables/[^/]+": "commit",
    }
    throttled = Refusal(429, "TooManyRequestsException", "Slow down")
    denied = Refusal(403, "ForbiddenException", "Principal is not authorized")

    def __init__(self, lake: Lake) -> None:
        self.tables: dict[tuple[str, str], tuple[str, TableMetadata]] = {}
        self.token: str | None = None
        self.client: tuple[str, str] | None = None
        self.service: str | None = None
        self.token_seconds = 3600
        # When each token expires.
        self.issued: dict[str, float] = {}
        self.unauthorized = 0
        # With a home, the catalog refuses any location that a client chooses.
        self.home: Lake | None = None
        # The part of a table's reply that holds credentials: `config` or `storage-credentials`.
        self.vends_in: str | None = None
        self.vended: list[dict[str, str]] = []
        self.vended_seconds = 3600
        # The address that the server gives as its own.
        self.named_uri: str | None = None
        super().__init__(lake)

    def settings(self) -> Json:
        login = {"token": self.token, "sigv4_service": self.service}
        login |= zip(("client_id", "client_secret"), self.client or (), strict=False)
        given = {key: value for key, value in login.items() if value}
        return {"catalog_type": "REST", "server_uri": self.url, "warehouse": self.WAREHOUSE, **given}

    def step_of(self, call: Call) -> str:
        path = urlsplit(call.path).path
        route = f"{call.method} {path.removeprefix(f'/v1/{self.PREFIX}/')}"
        routes = {"GET (/branch)?/v1/config": "config", "POST /v1/oauth/tokens": "token", **self.ROUTES}
        return next((step for form, step in routes.items() if re.fullmatch(form, route)), "unknown")

    def error_body(self, refusal: Refusal) -> Json:
        if refusal.name == "invalid_client":
            return {"error": refusal.name, "error_description": refusal.message}
        return {"error": {"message": refusal.message, "type": refusal.name, "code": refusal.status}}

    def metadata_url(self, namespace: str, name: str) -> str:
        return self.tables[namespace, name][0]

    def set_properties(self, properties: dict[str, str]) -> None:
        self.tables["public", "users"][1].properties.update(properties)

    def revoke_tokens(self) -> None:
        self.issued = dict.fromkeys(self.issued, 0)

    def apply(self, call: Call) -> Json:
        if call.step == "unknown":
            raise Refusal(404, "NotFoundException", "There is no such route")
        if call.step == "token":
            return self.issue_token(dict(parse_qsl(call.content.decode())))
        self.authenticate(call)
        if call.step == "config":
            if dict(parse_qsl(urlsplit(call.path).query)).get("warehouse") != self.WAREHOUSE:
                raise Refusal(404, "NoSuchWarehouseException", "There is no such warehouse")
            address = {"uri": self.named_uri} if self.named_uri else {}
            return {"defaults": {"prefix": "overridden"}, "overrides": {"prefix": self.PREFIX, **address}}
        if call.step == "create_namespace":
            (namespace,) = call.body["namespace"]
            if namespace in self.namespaces:
                raise Refusal(409, "AlreadyExistsException", "The namespace exists")
            self.namespaces.add(namespace)
            return call.body
        namespace, *rest = map(unquote, urlsplit(call.path).path.split("/")[4:])
        if namespace not in self.namespaces:
            raise Refusal(404, "NoSuchNamespaceException", "There is no such namespace")
        if call.step == "find_namespace":
            return {"namespace": [namespace], "properties": {}}
        key = (namespace, call.body["name"] if call.step == "create" else rest[1])
        if call.step == "create":
            self.create(key, call.body)
        elif key not in self.tables:
            raise Refusal(404, "NoSuchTableException", "There is no such table")
        elif call.step == "commit":
            self.commit(key, CommitTableRequest.model_validate_json(call.content))
        url, metadata = self.tables[key]
        reply = {"metadata-location": url, "metadata": json.loads(metadata.model_dump_json())}
        wants_keys = "vended-credentials" in call.headers.get("x-iceberg-access-delegation", "")
        return reply | self.vend(metadata.location) if wants_keys and call.step != "commit" else reply

    def issue_token(self, form: dict[str, str]) -> Json:
        assert form["grant_type"] == "client_credentials"
        if (form["client_id"], form["client_secret"]) != self.client:
            # Some servers repeat what they were sent.
            raise Refusal(401, "invalid_client", f"No client has the secret {form['client_secret']}")
        self.issued[token := f"issued-{uuid.uuid4().hex}"] = time.monotonic() + self.token_seconds
        return {"access_token": token, "token_type": "bearer", "expires_in": self.token_seconds}

    def authenticate(self, call: Call) -> None:
        given = call.headers.get("authorization", "")
        token = given.removeprefix("Bearer ") if given.startswith("Bearer ") else ""
        if self.service and not is_signed(call, self.service):
            raise Refusal(403, "InvalidSignatureException", "The signature does not match")
        if (self.token and token != self.token) or (self.client and self.issued.get(token, 0) < time.monotonic()):
            self.unauthorized += 1
            raise Refusal(401, "NotAuthorizedException", f"The header '{given}' is not valid")

    def create(self, key: tuple[str, str], body: Json) -> None:
        request = CreateTableRequest.model_validate({"location": None, "write-order": None, **body})
        if key in self.tables:
            raise Refusal(409, "AlreadyExistsException", "The table exists")
        if self.home and request.location:
            raise Refusal(400, "BadRequestException", "This catalog chooses the location of its tables")
        location = request.location or f"s3://{(self.home or self.lake).bucket}/{uuid.uuid4().hex}"
        spec = request.partition_spec or UNPARTITIONED_PARTITION_SPEC
        # As Iceberg's own server does, this numbers the fields afresh.
        metadata = new_table_metadata(request.table_schema, spec, UNSORTED_SORT_ORDER, location, request.properties)
        self.store(key, metadata)

    def commit(self, key: tuple[str, str], request: CommitTableRequest) -> None:
        url, metadata = self.tables[key]
        for requirement in request.requirements:
            try:
                requirement.validate(metadata)
            except CommitFailedException as error:
                self.conflicts += 1
                raise Refusal(409, "CommitFailedException", str(error)) from error
        self.store(key, update_table_metadata(metadata, request.updates, True, url))

    def store(self, key: tuple[str, str], metadata: TableMetadata) -> None:
        url = f"{metadata.location}/metadata/{len(metadata.metadata_log):05}-{uuid.uuid4()}.metadata.json"
        _, _, bucket, path = url.split("/", 3)
        self.lake.s3.put_object(Bucket=bucket, Key=path, Body=metadata.model_dump_json().encode())
        self.tables[key] = (url, metadata)

    def vend(self, location: str) -> Json:
        """Keys from MinIO's STS that reach only the table's folder."""
        if not self.vends_in:
            return {}
        folder = f"arn:aws:s3:::{location.removeprefix('s3://')}/*"
        policy = {"Version": "2012-10-17", "Statement": [{"Effect": "Allow", "Action": "s3:*", "Resource": folder}]}
        sts = self.lake.minio.connect("sts")
        keys = sts.assume_role(RoleArn=ROLE, RoleSessionName="catalog", Policy=json.dumps(policy))["Credentials"]
        login = {
            "s3.access-key-id": keys["AccessKeyId"],
            "s3.secret-access-key": keys["SecretAccessKey"],
            "s3.session-token": keys["SessionToken"],
            "s3.session-token-expires-at-ms": str(int((time.time() + self.vended_seconds) * 1000)),
        }
        self.vended.append(login)
        place = {"s3.endpoint": self.lake.minio.url, "s3.path-style-access": "true", "client.region": "us-east-1"}
        if self.vends_in == "config":
            return {"config": place | login}
        # The longest prefix wins.
        wider = {"prefix": "s3", "config": {**login, "s3.secret-access-key": "for-other-tables"}}
        return {"config": place, "storage-credentials": [wider, {"prefix": location, "config": login}]}
