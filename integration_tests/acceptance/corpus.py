"""Real stream schemas from published Airbyte sources, and seeded records that fit them."""

import json
import random
import subprocess
import sys
import zipfile
from typing import Any

import yaml

from harness import HOME, Json, Lake, record, stream
from typed import stored


def schemas(source: str, version: str) -> dict[str, Json]:
    """{stream: schema} from the source's own package, with its file references filled in."""
    cache = HOME / "corpus" / f"{source}-{version}.json"
    if not cache.exists():
        folder = cache.with_suffix(".wheel")
        subprocess.run(
            [
                sys.executable,
                "-m",
                "pip",
                "download",
                "-q",
                "--no-deps",
                "--only-binary",
                ":all:",
                "--ignore-requires-python",
                "-d",
                folder,
                f"airbyte-source-{source}=={version}",
            ],
            check=True,
        )
        wheel = zipfile.ZipFile(next(folder.glob("*.whl")))
        files = {n: json.loads(wheel.read(n)) for n in wheel.namelist() if "/schemas/" in n and n.endswith(".json")}
        shared = {n.rsplit("/", 1)[1]: s for n, s in files.items() if "/shared/" in n}
        found = {n.rsplit("/", 1)[1][:-5]: s for n, s in files.items() if "/shared/" not in n}
        for name in wheel.namelist():
            if name.endswith("manifest.yaml"):
                found.update(yaml.load(wheel.read(name), yaml.CSafeLoader).get("schemas") or {})
        found = {name: resolve(s, shared) for name, s in found.items()}
        cache.write_text(json.dumps({n: s for n, s in found.items() if s.get("properties")}, default=str))
    return dict(json.loads(cache.read_text()))


def resolve(node: Any, shared: dict[str, Json], trail: tuple[str, ...] = ()) -> Any:
    if isinstance(node, list):
        return [resolve(item, shared, trail) for item in node]
    if not isinstance(node, dict):
        return node
    reference = str(node.get("$ref"))
    file, _, pointer = reference.partition("#")
    if target := shared.get(file.rsplit("/", 1)[-1]):
        for step in pointer.split("/")[1:]:
            target = target[step]
        return {} if reference in trail else resolve(target, shared, (*trail, reference))
    return {key: resolve(value, shared, trail) for key, value in node.items()}


def sample(schema: Any, rng: random.Random, marks: set[str]) -> Any:
    """A value that fits `schema`. Every plain string is unique, and is added to `marks`."""
    if not isinstance(schema, dict) or "$ref" in schema:
        return None
    kinds = schema.get("type")
    if kinds is None:
        options = schema.get("oneOf") or schema.get("anyOf") or schema.get("allOf")
        if isinstance(options, list):
            return sample(rng.choice(options), rng, marks)
    kinds = [k for k in (kinds if isinstance(kinds, list) else [kinds or "object"]) if k != "null"]
    kind = rng.choice(kinds) if kinds and rng.random() < 0.9 else None
    if kind == "object":
        fields = schema.get("properties") or {"free": {"type": "string"}}
        return {name: sample(child, rng, marks) for name, child in fields.items()}
    if kind == "array":
        items = schema.get("items") or {"type": "string"}
        return [
            sample(rng.choice(items) if isinstance(items, list) else items, rng, marks) for _ in range(rng.randrange(3))
        ]
    if kind == "string":
        day, clock = f"2024-03-{rng.randint(10, 28)}", f"10:20:{rng.randint(10, 59)}"
        temporal = {"date": day, "time": clock, "date-time": f"{day}T{clock}Z"}.get(str(schema.get("format")))
        if not temporal:
            marks.add(mark := f"mark{rng.getrandbits(64):016x}")
        return temporal or mark
    if kind == "integer" or (kind == "number" and schema.get("airbyte_type") == "integer"):
        return rng.randrange(-(2**62), 2**62)
    return {"number": rng.random() + 0.5, "boolean": rng.random() < 0.5}.get(str(kind))


def round_trip(lake: Lake, source: str, version: str, layout: Json, seed: int) -> int:
    """Syncs every stream of a source; no value may be nulled and no string may go missing."""
    marks: set[str] = set()
    rng, found = random.Random(seed), schemas(source, version)
    lines = [
        record(sample({**s, "type": "object"}, rng, marks) or {}, name) for name, s in found.items() for _ in range(8)
    ]
    lake.write(lines, [stream(name, schema=s) for name, s in found.items()], format=layout).ok()
    rows = stored(lake)
    assert len(rows) == len(lines)
    assert not [change for row in rows for change in row["_airbyte_meta"]["changes"]]
    assert not marks - {"mark" + tail[:16] for tail in repr(rows).split("mark")}
    return len(found)
