"""Drives the connector as the platform does, and reads its output with independent readers."""

import contextlib
import csv
import io
import json
import os
import queue
import socket
import ssl
import subprocess
import threading
import time
import urllib.request
import uuid
import zlib
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from decimal import Decimal
from pathlib import Path
from typing import Any, Self

import boto3
import fastavro
import pyarrow.parquet as pq
from airbyte_protocol.models import AirbyteMessage

Json = dict[str, Any]
Environment = dict[str, str] | None
Lines = Iterable[str | bytes]

HOME = Path(os.environ["ACCEPTANCE_HOME"])
KEY, SECRET = "acceptance", "acceptance-secret-key"
META = ["_airbyte_raw_id", "_airbyte_extracted_at", "_airbyte_meta", "_airbyte_generation_id"]
EMITTED_AT = 1709634030123
FLAT = "Root level flattening"
PLAIN = {"compression_type": "No Compression"}
JSONL = {"format_type": "JSONL", "flattening": FLAT, "compression": PLAIN}
CSV = {"format_type": "CSV", "flattening": FLAT, "compression": PLAIN}
AVRO = {"format_type": "Avro", "compression_codec": {"codec": "snappy"}}
PARQUET = {"format_type": "Parquet", "compression_codec": "SNAPPY"}
FORMATS = {"jsonl": JSONL, "csv": CSV, "avro": AVRO, "parquet": PARQUET}

csv.field_size_limit(2**30)


def stream(
    name: str = "users",
    fields: Json | None = None,
    namespace: str | None = "public",
    mode: str = "append",
    generation: int | None = 0,
    minimum: int = 0,
    sync: int = 42,
    **extra: Any,
) -> Json:
    """One entry of a configured catalog. `generation=None` leaves all three ids out."""
    schema = extra.pop("schema", None)
    if schema is None:
        schema = {"type": "object", "properties": fields or {"id": {"type": "integer"}, "text": {"type": "string"}}}
    entry: Json = {
        "stream": {"name": name, "json_schema": schema, "supported_sync_modes": ["full_refresh", "incremental"]},
        "sync_mode": "full_refresh" if mode == "overwrite" else "incremental",
        "destination_sync_mode": mode,
        **extra,
    }
    if namespace is not None:
        entry["stream"]["namespace"] = namespace
    if generation is not None:
        entry.update(generation_id=generation, minimum_generation_id=minimum, sync_id=sync)
    return entry


def overwrite(generation: int, **options: Any) -> Json:
    return stream(mode="overwrite", generation=generation, minimum=generation, sync=100 + generation, **options)


def descriptor(name: str, namespace: str | None) -> Json:
    return {"name": name} if namespace is None else {"name": name, "namespace": namespace}


def record(data: Json | str, name: str = "users", namespace: str | None = "public", **extra: Any) -> str:
    """A RECORD line; `data` is a dict, or JSON text that goes in untouched."""
    head = {"stream": name, "emitted_at": EMITTED_AT, **extra}
    if namespace is not None:
        head["namespace"] = namespace
    text = data if isinstance(data, str) else json.dumps(data, ensure_ascii=False)
    return '{"type":"RECORD","record":' + json.dumps(head)[:-1] + ',"data":' + text + "}}"


def state(cursor: int, name: str = "users", namespace: str | None = "public", **extra: Any) -> str:
    body = {"stream_descriptor": descriptor(name, namespace), "stream_state": {"cursor": cursor}}
    return json.dumps({"type": "STATE", "state": {"type": "STREAM", "stream": body, **extra}})


def status(value: str = "COMPLETE", name: str = "users", namespace: str | None = "public") -> str:
    body = {"stream_descriptor": descriptor(name, namespace), "status": value}
    return json.dumps(
        {"type": "TRACE", "trace": {"type": "STREAM_STATUS", "emitted_at": 1.7e12, "stream_status": body}}
    )


def rows(ids: Iterable[int], name: str = "users", namespace: str | None = "public", noise: int = 0) -> Iterator[str]:
    """Records with the given ids; `noise` adds that many random bytes, as hex."""
    return (record({"id": i, "text": os.urandom(noise).hex()}, name, namespace) for i in ids)


def free_port() -> int:
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return int(probe.getsockname()[1])


def clean_environment() -> dict[str, str]:
    """The caller's environment, less anything that could lead a child to a real account."""
    kept = {k: v for k, v in os.environ.items() if not k.upper().startswith("AWS_") and "PROXY" not in k.upper()}
    no_profiles = {"AWS_CONFIG_FILE": os.devnull, "AWS_SHARED_CREDENTIALS_FILE": os.devnull}
    return {**kept, **no_profiles, "AWS_EC2_METADATA_DISABLED": "true"}


class Minio:
    """A real MinIO server on loopback, with a static KMS key so that encryption works.

    With `ca`, it speaks TLS, by the public.crt and private.key that lie beside that file.
    """

    def __init__(self, folder: Path, ca: Path | None = None) -> None:
        self.port = free_port()
        self.url = f"{'https' if ca else 'http'}://127.0.0.1:{self.port}"
        env = {
            "HOME": str(folder),
            "MINIO_ROOT_USER": KEY,
            "MINIO_ROOT_PASSWORD": SECRET,
            "MINIO_BROWSER": "off",
            "MINIO_UPDATE": "off",
            "MINIO_CI_CD": "1",
            "MINIO_DOMAIN": "localhost",
            "PATH": os.environ["PATH"],
            "MINIO_KMS_SECRET_KEY": "lake-key:" + "A" * 43 + "=",
        }
        command: list[str | Path] = [
            HOME / "minio/bin/minio",
            "server",
            Path(folder) / "data",
            "--address",
            f"127.0.0.1:{self.port}",
            *(["--certs-dir", str(ca.parent)] if ca else []),
        ]
        self.process = subprocess.Popen(command, env=env, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
        tls = urllib.request.HTTPSHandler(context=ssl.create_default_context(cafile=ca))
        direct = urllib.request.build_opener(urllib.request.ProxyHandler({}), tls)
        for _ in range(300):
            try:
                direct.open(self.url + "/minio/health/cluster", timeout=1)
                break
            except OSError:
                time.sleep(0.1)
        self.ca = ca
        self.client = self.connect("s3")

    def connect(self, service: str) -> Any:
        keys = {"aws_access_key_id": KEY, "aws_secret_access_key": SECRET}
        verify = str(self.ca) if self.ca else None
        return boto3.client(service, endpoint_url=self.url, region_name="us-east-1", verify=verify, **keys)

    def stop(self) -> None:
        self.process.terminate()
        self.process.wait()


@dataclass
class Result:
    code: int
    messages: list[Json]
    stderr: str
    peak_mib: float

    def of(self, kind: str) -> list[Json]:
        return [m[kind] for m in self.messages if m.get(kind)]

    @property
    def states(self) -> list[Json]:
        return self.of("state")

    @property
    def errors(self) -> list[Json]:
        return [t["error"] for t in self.of("trace") if t["type"] == "ERROR"]

    @property
    def warnings(self) -> str:
        return " | ".join(entry["message"] for entry in self.of("log") if entry["level"] == "WARN")

    @property
    def logs(self) -> str:
        return " | ".join(entry["message"] for entry in self.of("log"))

    def ok(self) -> Self:
        assert self.code == 0 and not self.errors, (self.code, self.errors, self.stderr[-2000:])
        return self

    def failed(self) -> str:
        """Asserts an orderly failure, and returns its message."""
        assert self.code == 1 and self.errors, (self.code, self.messages[-3:], self.stderr[-2000:])
        assert "panicked" not in self.stderr
        return " | ".join(error["message"] for error in self.errors)


def command(
    *arguments: str | Path, text: str | bytes = "", env: Environment = None
) -> subprocess.CompletedProcess[str]:
    """Runs a command whose output is not protocol messages."""
    done = subprocess.run(
        [os.environ["CONNECTOR"], *map(str, arguments)],
        input=text.encode() if isinstance(text, str) else text,
        env={**clean_environment(), **(env or {})},
        capture_output=True,
        timeout=120,
    )
    stdout, stderr = done.stdout.decode(), done.stderr.decode()
    assert SECRET not in stdout + stderr and "hit a bug" not in stdout + stderr
    return subprocess.CompletedProcess(done.args, done.returncode, stdout, stderr)


class Running:
    """A connector process. Every stdout line must satisfy Airbyte's own protocol model."""

    def __init__(self, arguments: Iterable[str | Path], env: Environment = None, cwd: Path | None = None) -> None:
        self.process = subprocess.Popen(
            [os.environ["CONNECTOR"], *map(str, arguments)],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            env={**clean_environment(), **(env or {})},
            cwd=cwd,
        )
        self.lines: list[bytes] = []
        self.acks: queue.Queue[Json] = queue.Queue()
        self.stderr, self.peak_kib = b"", 0
        self.threads = [threading.Thread(target=f, daemon=True) for f in (self._stdout, self._stderr, self._memory)]
        for thread in self.threads:
            thread.start()

    def _stdout(self) -> None:
        assert self.process.stdout
        for line in self.process.stdout:
            self.lines.append(line)
            if b'"STATE"' in line and (message := json.loads(line)).get("state"):
                self.acks.put(message["state"])

    def _stderr(self) -> None:
        assert self.process.stderr
        self.stderr = self.process.stderr.read()

    def _memory(self) -> None:
        """Also kills a connector that hangs, which would otherwise block `send` for ever."""
        deadline = time.monotonic() + 300
        while self.process.poll() is None:
            if time.monotonic() > deadline:
                self.process.kill()
            try:
                text = Path(f"/proc/{self.process.pid}/status").read_text()
                self.peak_kib = int(text.split("VmHWM:")[1].split()[0])
            except (OSError, IndexError):
                pass
            time.sleep(0.01)

    def send(self, lines: Lines) -> Self:
        """Sends str lines with a newline and bytes as they are; stops if the connector has left."""
        assert self.process.stdin
        try:
            for line in lines:
                self.process.stdin.write(line if isinstance(line, bytes) else line.encode() + b"\n")
            self.process.stdin.flush()
        except BrokenPipeError:
            pass
        return self

    def finish(self, timeout: float = 240) -> Result:
        assert self.process.stdin
        try:
            self.process.stdin.close()
        except BrokenPipeError:
            pass
        try:
            self.process.wait(timeout)
        finally:
            self.process.kill()
        for thread in self.threads:
            thread.join()
        for line in self.lines:
            AirbyteMessage.model_validate_json(line)
        assert SECRET.encode() not in b"".join(self.lines) + self.stderr, "the secret key was printed"
        messages = [json.loads(line) for line in self.lines]
        return Result(self.process.returncode, messages, self.stderr.decode(errors="replace"), self.peak_kib / 1024)


def exact_json(text: str | bytes) -> Any:
    return json.loads(text, parse_float=Decimal)


def gunzip_one_member(body: bytes) -> bytes:
    inflater = zlib.decompressobj(31)
    text = inflater.decompress(body)
    assert inflater.eof and not inflater.unused_data, "a .gz file must be exactly one gzip member"
    return text


def decode(key: str, body: bytes) -> list[Any]:
    """The rows of one object, chosen by its extension."""
    if key.endswith(".gz"):
        key, body = key[:-3], gunzip_one_member(body)
    if key.endswith(".jsonl"):
        return [exact_json(line) for line in body.splitlines()]
    if key.endswith(".csv"):
        return list(csv.DictReader(io.StringIO(body.decode(), newline="")))
    if key.endswith(".avro"):
        return list(fastavro.reader(io.BytesIO(body)))
    assert key.endswith(".parquet"), f"no known extension: {key}"
    return list(pq.read_table(io.BytesIO(body)).to_pylist())


class Lake:
    """A fresh bucket, and the connector pointed at it."""

    def __init__(self, minio: Minio, folder: Path, **bucket_options: Any) -> None:
        self.minio, self.s3, self.folder = minio, minio.client, Path(folder)
        self.bucket = "b-" + uuid.uuid4().hex[:12]
        self.s3.create_bucket(Bucket=self.bucket, **bucket_options)

    def _file(self, content: Json) -> Path:
        path = self.folder / f"{uuid.uuid4().hex}.json"
        path.write_text(json.dumps(content))
        return path

    def config(self, **options: Any) -> Path:
        base = {
            "access_key_id": KEY,
            "secret_access_key": SECRET,
            "s3_bucket_name": self.bucket,
            "s3_bucket_path": "d",
            "s3_bucket_region": "us-east-1",
            "s3_endpoint": self.minio.url,
            "format": JSONL,
        }
        return self._file({k: v for k, v in {**base, **options}.items() if v is not None})

    def check(self, env: Environment = None, **options: Any) -> Json:
        result = Running(["check", "--config", self.config(**options)], env).finish()
        assert result.code == 0, result.stderr
        (answer,) = result.of("connectionStatus")
        return answer

    def files(self, streams: list[Json] | None = None, **options: Any) -> list[str | Path]:
        """The arguments that name a config and a catalog."""
        return ["--config", self.config(**options), "--catalog", self._file({"streams": streams or [stream()]})]

    def start(
        self,
        streams: list[Json] | None = None,
        env: Environment = None,
        flags: Iterable[str | Path] = (),
        **options: Any,
    ) -> Running:
        return Running(["write", *self.files(streams, **options), *flags], env)

    def write(self, lines: Lines, streams: list[Json] | None = None, complete: bool = True, **options: Any) -> Result:
        """One sync. With `complete`, every stream's COMPLETE status follows the lines."""
        streams = streams or [stream()]
        running = self.start(streams, **options).send(lines)
        if complete:
            running.send(status("COMPLETE", s["stream"]["name"], s["stream"].get("namespace")) for s in streams)
        return running.finish()

    def sizes(self, prefix: str = "") -> dict[str, int]:
        pages = self.s3.get_paginator("list_objects_v2").paginate(Bucket=self.bucket, Prefix=prefix)
        return {item["Key"]: item["Size"] for page in pages for item in page.get("Contents", [])}

    def keys(self, prefix: str = "") -> list[str]:
        return sorted(self.sizes(prefix))

    def body(self, key: str) -> bytes:
        return bytes(self.s3.get_object(Bucket=self.bucket, Key=key)["Body"].read())

    def head(self, key: str) -> Json:
        return dict(self.s3.head_object(Bucket=self.bucket, Key=key))

    def put(self, key: str, body: bytes = b'{"id":-1}\n', generation: int | None = None) -> None:
        metadata = {} if generation is None else {"ab-generation-id": str(generation)}
        self.s3.put_object(Bucket=self.bucket, Key=key, Body=body, Metadata=metadata)

    def read(self, prefix: str = "") -> list[Json]:
        return [row for key in self.keys(prefix) for row in decode(key, self.body(key))]

    def ids(self, prefix: str = "") -> list[int]:
        return sorted(int(row["id"]) for row in self.read(prefix))

    def download(self) -> Path:
        """The bucket path as a local folder, for readers that walk folders."""
        root = self.folder / uuid.uuid4().hex
        for key in self.keys():
            (root / key).parent.mkdir(parents=True, exist_ok=True)
            (root / key).write_bytes(self.body(key))
        return root / "d"

    def open_uploads(self) -> list[str]:
        """MinIO lists the uploads of every bucket here, so each is looked up in this one."""
        found = []
        for upload in self.s3.list_multipart_uploads(Bucket=self.bucket).get("Uploads", []):
            with contextlib.suppress(self.s3.exceptions.NoSuchUpload):
                self.s3.list_parts(Bucket=self.bucket, Key=upload["Key"], UploadId=upload["UploadId"])
                found.append(upload["Key"])
        return found
