"""Syncs to a stand-in from `catalogs`."""

from collections.abc import Iterable
from typing import Any

from catalogs import Catalog
from harness import Json, Result, Running, state

RETRY_SOON = {"retry_backoff_ms": 2}
EACH_STATE = {"flush_size": 1}


def sync(catalog: Catalog, lines: Iterable[Any], streams: list[Json] | None = None, **options: Any) -> Result:
    settings: Json = {"format": catalog.format(), **RETRY_SOON, **options}
    return catalog.lake.write(lines, streams, **settings)


def start(catalog: Catalog, streams: list[Json] | None = None, **options: Any) -> Running:
    settings: Json = {"format": catalog.format(), **RETRY_SOON, **EACH_STATE, **options}
    return catalog.lake.start(streams, **settings)


def checkpoint(running: Running, lines: Iterable[Any]) -> None:
    running.send([*lines, state(1)]).acks.get(timeout=30)


def config_error(result: Result) -> str:
    message = result.failed()
    assert {error["failure_type"] for error in result.errors} == {"config_error"} and not result.states, result.errors
    return message
