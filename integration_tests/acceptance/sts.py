"""A stand-in for AWS's STS, for what MinIO's lacks: external ids, web identity, SSO and short lives."""

import json
import re
import threading
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl

from harness import Json, Minio

ROLE = "arn:aws:iam::123456789012:role/lake-writer"


def temporary_keys(minio: Minio, actions: list[str] | None = None) -> dict[str, str]:
    """Settings with keys from MinIO's own STS, which allow only `actions` if those are given."""
    policy = {
        "Version": "2012-10-17",
        "Statement": [{"Effect": "Allow", "Action": actions or ["s3:*"], "Resource": ["arn:aws:s3:::*"]}],
    }
    keys: Json = minio.connect("sts").assume_role(RoleArn=ROLE, RoleSessionName="test", Policy=json.dumps(policy))[
        "Credentials"
    ]
    return {
        "access_key_id": keys["AccessKeyId"],
        "secret_access_key": keys["SecretAccessKey"],
        "session_token": keys["SessionToken"],
    }


def signer(authorization: str) -> str | None:
    """The access key id in an Authorization header."""
    found = re.search("Credential=([^/]+)", authorization)
    return found[1] if found else None


@dataclass
class Call:
    form: dict[str, str]
    signer: str | None


class Sts:
    """Hands out keys that MinIO takes, unless `refusal` holds an error code and its message."""

    def __init__(self, minio: Minio) -> None:
        self.minio = minio
        self.calls: list[Call] = []
        self.issued: list[str] = []
        self.lifetime = timedelta(hours=1)
        self.refusal: tuple[str, str] | None = None
        sts = self

        class Handler(BaseHTTPRequestHandler):
            def do_POST(self) -> None:
                form = dict(parse_qsl(self.rfile.read(int(self.headers["Content-Length"])).decode()))
                sts.calls.append(Call(form, signer(self.headers.get("Authorization", ""))))
                self.reply(*sts.answer(form["Action"]))

            def do_GET(self) -> None:
                """The portal of IAM Identity Center, which trades a cached sign-in for keys."""
                sts.calls.append(Call({"Token": self.headers["x-amz-sso_bearer_token"]}, None))
                keys = temporary_keys(minio)
                credentials = {
                    "accessKeyId": keys["access_key_id"],
                    "secretAccessKey": keys["secret_access_key"],
                    "sessionToken": keys["session_token"],
                    "expiration": int((datetime.now(UTC) + sts.lifetime).timestamp() * 1000),
                }
                self.reply(200, json.dumps({"roleCredentials": credentials}))

            def reply(self, status: int, body: str) -> None:
                self.send_response_only(status)
                self.send_header("Content-Length", str(len(body)))
                self.end_headers()
                self.wfile.write(body.encode())

            def log_message(self, format: str, *args: object) -> None:
                pass

        self.server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
        self.environment = {"AWS_ENDPOINT_URL_STS": f"http://127.0.0.1:{self.server.server_port}"}
        threading.Thread(target=self.server.serve_forever, args=[0.02], daemon=True).start()

    def answer(self, action: str) -> tuple[int, str]:
        if self.refusal:
            code, message = self.refusal
            return 403, f"<ErrorResponse><Error><Code>{code}</Code><Message>{message}</Message></Error></ErrorResponse>"
        keys = temporary_keys(self.minio)
        self.issued.append(keys["access_key_id"])
        fields = {
            "AccessKeyId": keys["access_key_id"],
            "SecretAccessKey": keys["secret_access_key"],
            "SessionToken": keys["session_token"],
            "Expiration": f"{datetime.now(UTC) + self.lifetime:%Y-%m-%dT%H:%M:%SZ}",
        }
        xml = "".join(f"<{name}>{value}</{name}>" for name, value in fields.items())
        for tag in ("Credentials", f"{action}Result", f"{action}Response"):
            xml = f"<{tag}>{xml}</{tag}>"
        return 200, xml

    def stop(self) -> None:
        self.server.shutdown()
        self.server.server_close()
