"""Plays a source in Airbyte's socket mode, with a file's lines as its messages."""

import contextlib
import socket
import subprocess
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from tempfile import TemporaryDirectory

# `dd` copies as much at a time as `cat` does, so that a pipe and the sockets are fed alike.
CHUNK = 128 * 1024
ACCEPT_TIMEOUT_S = 30


def line_start(path: Path, offset: int) -> int:
    with path.open("rb") as file:
        file.seek(offset)
        return offset + len(file.readline()) if offset else 0


def send(listener: socket.socket, path: Path, start: int, end: int) -> None:
    listener.settimeout(ACCEPT_TIMEOUT_S)
    copy = ["dd", f"if={path}", f"bs={CHUNK}", f"skip={start}", f"count={end - start}", "iflag=skip_bytes,count_bytes"]
    with listener, listener.accept()[0] as connection:
        subprocess.run([*copy, "status=none"], stdout=connection.fileno(), check=True)


@contextlib.contextmanager
def serve(messages: Path, count: int) -> Iterator[dict[str, str]]:
    """Gives the connector's environment. A socket that fails shows as missing rows."""
    if not count:
        yield {}
        return
    cuts = [line_start(messages, messages.stat().st_size * number // count) for number in range(count + 1)]
    with TemporaryDirectory() as folder, ThreadPoolExecutor(count) as pool:
        paths = [f"{folder}/{number}.sock" for number in range(count)]
        for number, path in enumerate(paths):
            pool.submit(send, socket.create_server(path, family=socket.AF_UNIX), messages, *cuts[number : number + 2])
        yield {"DATA_CHANNEL_MEDIUM": "SOCKET", "DATA_CHANNEL_SOCKET_PATHS": ",".join(paths)}
