"""Checks that imports in src/ point down the layers of docs/architecture.md, and form no circle."""

import graphlib
import re
import sys
from collections.abc import Iterator
from pathlib import Path

SOURCE = Path(__file__).resolve().parent.parent / "src"
# A module imports only from the layers after its own.
LAYERS = [
    {"commands"},
    {"airbyte", "ddl", "iceberg", "kafka"},
    {"pipeline"},
    {"connect", "format", "layout", "store"},
    {"config", "spool"},
    {"value"},
    {"schema"},
    {"json", "telemetry"},
    {"error", "sync", "compare", "digest"},
]
LAYER_OF = {name: number for number, layer in enumerate(LAYERS) for name in layer}
TEST_ITEM = re.compile(r"^#\[cfg\(test\)\]\n(?:[^\n]*;$|.*?^\})", re.MULTILINE | re.DOTALL)
Module = tuple[str, ...]


def product_files() -> dict[Module, str]:
    """Each module's code, without its tests and comments."""
    files = {}
    for path in sorted(SOURCE.rglob("*.rs")):
        module = tuple(part for part in path.relative_to(SOURCE).with_suffix("").parts if part != "mod")
        if module[0] not in ("lib", "main", "testing") and "tests" not in module:
            files[module] = re.sub(r"^\s*//.*", "", TEST_ITEM.sub("", path.read_text()), flags=re.MULTILINE)
    return files


def paths_in(code: str) -> Iterator[list[str]]:
    """Every path, with one level of braces spread out."""
    for stem, group, last in re.findall(r"\b((?:\w+::)+)(?:\{([^}]*)\}|(\w+|\*))", code):
        for ending in (group or last).split(","):
            if steps := ending.split():
                yield (stem + steps[0]).split("::")


def resolve(path: list[str], origin: Module, files: dict[Module, str]) -> Module | None:
    """The file that a path leads into, or None for another crate's."""
    if path[0] == "crate":
        steps = path[1:]
    elif path[0] == "super" or (*origin, path[0]) in files:
        ups = path.count("super")
        steps = [*origin[: len(origin) - ups], *path[ups:]]
    else:
        return None
    prefixes = (tuple(steps[:length]) for length in range(len(steps), 0, -1))
    return next((prefix for prefix in prefixes if prefix in files), None)


def problems() -> Iterator[str]:
    files = product_files()
    graph: dict[str, set[str]] = {}
    for module, code in files.items():
        name = "::".join(module)
        if module[0] not in LAYER_OF:
            yield f"{name} is in no layer"
            continue
        targets = {target for path in paths_in(code) if (target := resolve(path, module, files))} - {module}
        graph[name] = {"::".join(target) for target in targets}
        for top in sorted({target[0] for target in targets} - {module[0]}):
            if LAYER_OF.get(top, 0) <= LAYER_OF[module[0]]:
                yield f"{name} imports {top}, which is not in a lower layer"
    try:
        graphlib.TopologicalSorter(graph).prepare()
    except graphlib.CycleError as error:
        yield "an import circle: " + " <- ".join(error.args[1])
    for path in sorted((SOURCE / "pipeline").rglob("*.rs")):
        if "airbyte" in path.read_text().lower():
            yield f"{path.relative_to(SOURCE)} speaks of Airbyte"


if __name__ == "__main__":
    sys.exit("\n".join(problems()) or None)
