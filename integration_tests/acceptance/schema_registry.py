"""A stand-in for Schema Registry, and messages from Confluent's own serializers.

No registry server is on PyPI, Debian or conda-forge. This one answers what the serializers and a reader ask.
"""

import base64
import json
import threading
import uuid
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from typing import Any
from urllib.parse import unquote, urlsplit

import grpc_tools.protoc
from confluent_kafka.schema_registry import Schema, SchemaReference, SchemaRegistryClient
from confluent_kafka.schema_registry.avro import AvroSerializer
from confluent_kafka.schema_registry.json_schema import JSONSerializer
from confluent_kafka.schema_registry.protobuf import ProtobufSerializer
from confluent_kafka.serialization import MessageField, SerializationContext
from google.protobuf import descriptor_pb2, descriptor_pool, json_format, message_factory

from harness import Json

PACKAGES = {"Avro": "avro", "Protobuf": "protobuf", "JsonSchema": "json"}


def avro_record(fields: Json, name: str = "Order") -> Json:
    """A field's value is its type, or a pair of its type and its default."""
    listed = [
        {"name": key, "type": kind[0], "default": kind[1]} if isinstance(kind, tuple) else {"name": key, "type": kind}
        for key, kind in fields.items()
    ]
    return {"type": "record", "name": name, "namespace": "shop", "fields": listed}


class Registry:
    def __init__(self) -> None:
        self.schemas: list[Json] = []
        self.subjects: dict[str, list[int]] = {}
        self.proto_texts: dict[str, str] = {}
        self.requests: list[str] = []
        self.is_down, self.password = False, ""
        registry = self

        class Handler(BaseHTTPRequestHandler):
            def do_GET(self) -> None:
                registry.requests.append(self.path)
                self.do_POST()

            def do_POST(self) -> None:
                body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
                steps = [unquote(step) for step in urlsplit(self.path).path.split("/")[1:]]
                status, answer = registry.answer(steps, body, self.headers.get("Authorization", ""))
                self.send_response_only(status)
                self.send_header("Content-Type", "application/vnd.schemaregistry.v1+json")
                self.end_headers()
                self.wfile.write(json.dumps(answer).encode())

        self.server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self.server.server_port}"
        threading.Thread(target=self.server.serve_forever, daemon=True).start()
        self.client = SchemaRegistryClient({"url": self.url})

    def stop(self) -> None:
        self.server.shutdown()
        self.server.server_close()

    def answer(self, steps: list[str], body: bytes, authorization: str) -> tuple[int, Any]:
        if self.is_down:
            return 503, {"error_code": 50301, "message": "Down"}
        if self.password and authorization != "Basic " + base64.b64encode(self.password.encode()).decode():
            return 401, {"error_code": 401, "message": "Unauthorized"}
        match steps:
            case ["schemas", "ids" | "guids" as kind, identity, *rest]:
                number = int(identity) if kind == "ids" else uuid.UUID(identity).int
                if not 0 < number <= len(self.schemas):
                    return 404, {"error_code": 40403, "message": "Schema not found"}
                uses = [self.entry(subject, number) for subject, ids in self.subjects.items() if number in ids]
                return 200, uses if rest else self.readable(self.schemas[number - 1])
            case ["subjects", subject, *_] if body:
                return 200, self.entry(subject, self.register(subject, json.loads(body)))
            case ["subjects", subject, "versions", version] if subject in self.subjects:
                number = self.subjects[subject][-1 if version == "latest" else int(version) - 1]
                return 200, self.readable(self.entry(subject, number))
        return 404, {"error_code": 40401, "message": "Subject not found"}

    def register(self, subject: str, request: Json) -> int:
        schema = {key: request[key] for key in ("schema", "schemaType", "references") if request.get(key)}
        if schema not in self.schemas:
            self.schemas.append(schema)
        number, known = self.schemas.index(schema) + 1, self.subjects.setdefault(subject, [])
        if number not in known:
            known.append(number)
        return number

    def entry(self, subject: str, number: int) -> Json:
        place = {"subject": subject, "version": self.subjects[subject].index(number) + 1}
        return {**self.schemas[number - 1], **place, "id": number, "guid": str(uuid.UUID(int=number))}

    def readable(self, entry: Json) -> Json:
        """A serializer registers a Protobuf descriptor, and a reader is given its text."""
        if entry.get("schemaType") != "PROTOBUF":
            return entry
        name = descriptor_pb2.FileDescriptorProto.FromString(base64.b64decode(entry["schema"])).name
        return {**entry, "schema": self.proto_texts[name]}

    def converter(self, name: str = "Avro", part: str = "value") -> Json:
        key = f"{part}.converter"
        return {key: f"io.confluent.connect.{PACKAGES[name]}.{name}Converter", f"{key}.schema.registry.url": self.url}

    def avro(
        self, topic: str, schema: Json | str, *values: Any, uses: Json | None = None, **options: Any
    ) -> list[bytes]:
        """`uses` is a named type that the schema refers to. `options` may have `part`, `headers` and `conf`."""
        references = []
        if uses:
            name = f"{uses['namespace']}.{uses['name']}"
            self.register(name, {"schema": json.dumps(uses)})
            references.append(SchemaReference(name, name, 1))
        serializer = AvroSerializer(
            self.client, Schema(json.dumps(schema), "AVRO", references), conf=options.get("conf")
        )
        context = SerializationContext(topic, options.get("part", MessageField.VALUE), options.get("headers"))
        return [serializer(value, context) for value in values]

    def json_schema(self, topic: str, schema: Json, *values: Any) -> list[bytes]:
        serializer = JSONSerializer(json.dumps(schema), self.client)
        return [serializer(value, SerializationContext(topic, MessageField.VALUE)) for value in values]

    def protobuf(
        self, topic: str, folder: Path, files: dict[str, str], name: str, *values: Json, **options: Any
    ) -> list[bytes]:
        """Compiles the files with protoc. Each value is in Protobuf's JSON form."""
        self.proto_texts.update(files)
        for file, text in files.items():
            (folder / file).write_text(text)
        googles, compiled = Path(grpc_tools.protoc.__file__).with_name("_proto"), folder / "all.descriptors"
        arguments = [f"-I{folder}", f"-I{googles}", "--include_imports", f"-o{compiled}", *files]
        assert grpc_tools.protoc.main(["protoc", *arguments]) == 0
        pool = descriptor_pool.DescriptorPool()
        for descriptor in descriptor_pb2.FileDescriptorSet.FromString(compiled.read_bytes()).file:
            pool.Add(descriptor)
        kind = message_factory.GetMessageClass(pool.FindMessageTypeByName(name))
        serializer = ProtobufSerializer(kind, self.client, options.get("conf"))
        context = SerializationContext(topic, MessageField.VALUE, options.get("headers"))
        return [serializer(json_format.ParseDict(value, kind()), context) for value in values]
