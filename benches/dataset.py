"""Makes a shape's Airbyte messages and catalog, and caches them."""

import hashlib
import json
import os
import sys
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass
from multiprocessing import get_context
from pathlib import Path
from random import Random
from typing import Any

from shapes import SHAPES, Shape

MB = 2**20
FIRST_EMITTED_AT = 1_767_225_600_000
GENERATION_ID, SYNC_ID = 3, 42
GENERATOR_FILES = ["dataset.py", "shapes.py", "values.py", "words.txt"]


@dataclass(frozen=True)
class Dataset:
    messages: Path
    catalog: Path
    rows: int
    size: int


def catalog_of(shape: Shape) -> dict[str, Any]:
    stream = {"namespace": shape.namespace, "json_schema": shape.record.schema, "supported_sync_modes": ["incremental"]}
    modes = {"sync_mode": "incremental", "destination_sync_mode": "append"}
    ids = {"generation_id": GENERATION_ID, "minimum_generation_id": 0, "sync_id": SYNC_ID}
    return {"streams": [{"stream": {"name": name, **stream}, **modes, **ids} for name in shape.streams]}


def batch(shape_name: str, number: int) -> bytes:
    """Records and then one STATE. Each batch has its own seed, so the data does not depend on the core count."""
    shape, rng = SHAPES[shape_name], Random(number)
    rows = range(number * shape.rows_per_batch, (number + 1) * shape.rows_per_batch)
    head = '{"type":"RECORD","record":{' + (f'"namespace":"{shape.namespace}",' if shape.namespace else "")
    streams = rng.choices(shape.streams, k=len(rows))
    lines = [
        f'{head}"stream":"{stream}","data":{data},"emitted_at":{FIRST_EMITTED_AT + row // 20}}}}}'
        for row, stream, data in zip(rows, streams, shape.record.draw(rng, rows), strict=True)
    ]
    position = {
        "stream_descriptor": {"name": streams[-1], "namespace": shape.namespace},
        "stream_state": {"row": rows[-1]},
    }
    lines.append(json.dumps({"type": "STATE", "state": {"type": "STREAM", "stream": position}}, separators=(",", ":")))
    if shape.spaced:
        lines = [json.dumps(json.loads(line)) for line in lines]
    return ("\n".join(lines) + "\n").encode()


def generate(shape_name: str, size: int, path: Path) -> int:
    """Writes whole batches until the file has `size` bytes, and returns the number of records."""
    workers, batches = len(os.sched_getaffinity(0)), 0
    with ProcessPoolExecutor(workers, get_context("spawn")) as pool, path.open("wb") as file:
        pending = [pool.submit(batch, shape_name, number) for number in range(workers + 1)]
        while file.tell() < size:
            file.write(pending.pop(0).result())
            batches += 1
            pending.append(pool.submit(batch, shape_name, batches + workers))
    return batches * SHAPES[shape_name].rows_per_batch


def load(home: Path, shape_name: str, size_mb: int) -> Dataset:
    """The cached data, made anew if it is missing or the generator has changed."""
    folder = home / "data" / f"{shape_name}-{size_mb}"
    messages, catalog, stamp = folder / "messages.jsonl", folder / "catalog.json", folder / "stamp.json"
    generator = hashlib.sha256(b"".join(Path(__file__).with_name(n).read_bytes() for n in GENERATOR_FILES)).hexdigest()
    if not stamp.exists() or json.loads(stamp.read_text())["generator"] != generator:
        print(f"generating {messages}", file=sys.stderr)
        folder.mkdir(parents=True, exist_ok=True)
        stamp.unlink(missing_ok=True)
        catalog.write_text(json.dumps(catalog_of(SHAPES[shape_name])))
        stamp.write_text(json.dumps({"generator": generator, "rows": generate(shape_name, size_mb * MB, messages)}))
    return Dataset(messages, catalog, json.loads(stamp.read_text())["rows"], messages.stat().st_size)
