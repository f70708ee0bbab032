"""A loopback proxy in front of MinIO that records requests and injects S3 faults."""

import contextlib
import http.client
import itertools
import threading
import time
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qs, urlsplit

from harness import Minio

HANG_UP = "close the connection without forwarding"
LOSE_REPLY = "forward, then close the connection without answering"


@dataclass
class Request:
    operation: str
    path: str
    headers: dict[str, str]
    body: bytes
    # Tells one connection from another.
    client_port: int


@dataclass
class Raw:
    """Sent as they are, status line and all, before the connection is closed."""

    chunks: Iterable[bytes]
    forward: bool = False


@dataclass
class CutOff:
    """Forward, and hang up on both sides after so long, as a client that is killed does."""

    after_s: float


Verdict = tuple[int, bytes] | Raw | CutOff | str | None
Rule = Callable[[Request], Verdict]


def error(status: int, code: str) -> tuple[int, bytes]:
    return status, f'<?xml version="1.0"?>\n<Error><Code>{code}</Code><Message>injected</Message></Error>'.encode()


def operation(method: str, path: str) -> str:
    query = parse_qs(urlsplit(path).query, keep_blank_values=True)
    if "uploadId" in query:
        return {"PUT": "part", "POST": "complete", "DELETE": "abort", "GET": "list_parts"}[method]
    if method == "POST":
        return "create" if "uploads" in query else "delete_many"
    if method == "GET":
        return "list" if "list-type" in query or "prefix" in query else "get"
    return method.lower()


class Proxy:
    """`rule(request)` returns None to forward, a (status, body) answer, a Raw one, a CutOff, HANG_UP or
    LOSE_REPLY.

    It may also change `request.body`, which damages the upload on its way. The first `deaf_to_parts` parts
    are never read, and their connections stay open. `server_name` replaces MinIO's in the replies.
    """

    def __init__(self, minio: Minio, rule: Rule = lambda request: None, deaf_to_parts: int = 0) -> None:
        self.seen: list[tuple[str, str, dict[str, str], int]] = []
        self.injected = 0
        self.server_name = "MinIO"
        self.stopped = threading.Event()
        proxy, parts = self, itertools.count()

        class Handler(BaseHTTPRequestHandler):
            protocol_version = "HTTP/1.1"
            disable_nagle_algorithm = True

            def handle_any(self) -> None:
                if operation(self.command, self.path) == "part" and next(parts) < deaf_to_parts:
                    self.close_connection = proxy.stopped.wait()
                    return
                body = self.rfile.read(length := int(self.headers.get("Content-Length", 0)))
                if len(body) < length:  # The client has left; MinIO would wait for the rest.
                    self.close_connection = True
                    return
                headers = {name.lower(): value for name, value in self.headers.items()}
                request = Request(operation(self.command, self.path), self.path, headers, body, self.client_address[1])
                proxy.seen.append((request.operation, request.path, headers, len(body)))
                verdict = rule(request)
                proxy.injected += verdict is not None
                if isinstance(verdict, tuple):
                    return self.answer(verdict[0], [("Content-Length", str(len(verdict[1])))], verdict[1])
                if verdict.forward if isinstance(verdict, Raw) else verdict != HANG_UP:
                    upstream = http.client.HTTPConnection("127.0.0.1", minio.port)
                    with contextlib.suppress(ConnectionError):  # MinIO refuses before it has read the body.
                        upstream.request(self.command, self.path, request.body, headers)
                    if isinstance(verdict, CutOff):
                        time.sleep(verdict.after_s)
                    else:
                        reply = upstream.getresponse()
                        content = reply.read()
                    upstream.close()
                if isinstance(verdict, Raw):
                    self.wfile.writelines(verdict.chunks)
                if verdict is not None:
                    self.close_connection = True
                    return
                kept = [(k, v) for k, v in reply.getheaders() if k.lower() not in ("transfer-encoding", "connection")]
                if reply.getheader("Content-Length") is None:
                    kept.append(("Content-Length", str(len(content))))
                self.answer(reply.status, kept, content)

            def answer(self, status: int, headers: list[tuple[str, str]], body: bytes) -> None:
                self.send_response_only(status)
                for name, value in headers:
                    self.send_header(name, proxy.server_name if name == "Server" else value)
                self.end_headers()
                if self.command != "HEAD":
                    self.wfile.write(body)

            do_GET = do_PUT = do_POST = do_HEAD = do_DELETE = handle_any

            def log_message(self, format: str, *args: object) -> None:
                pass

        class Server(ThreadingHTTPServer):
            request_queue_size = 256

            def handle_error(self, *_: object) -> None:
                pass

        self.server = Server(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self.server.server_port}"
        threading.Thread(target=self.server.serve_forever, daemon=True).start()

    def stop(self) -> None:
        self.stopped.set()
        self.server.shutdown()
        self.server.server_close()
