"""Seeded columns of realistic values, as JSON text. Whole columns are drawn at once, which is what makes it fast."""

import json
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from datetime import date, timedelta
from functools import cache
from itertools import accumulate
from pathlib import Path
from random import Random
from typing import Any

# Takes the row numbers, and gives one JSON value for each.
Draw = Callable[[Random, range], list[str]]


@dataclass(frozen=True)
class Column:
    schema: dict[str, Any]
    draw: Draw


FIRST_NAMES = """James Mary Robert Linda Michael Sarah David Emma Daniel Olivia Thomas Sophie Lucas Mia Noah Ava Liam
Priya Arjun Wei Mei Hiro Yuki Omar Fatima Ahmed Aisha Carlos Lucia Mateo Ivan Olga Lars Ingrid Pierre Camille Marco
Giulia Kwame Amara Siti Budi Chloe Ethan Grace Henry Isla Jack Nora Oscar Ruby Samuel Zoë José Søren Łukasz""".split()
SYLLABLES = """al an ar ba bel ber bro ca car chen co da del den do el en er fer fi ford ga gar go ha har hol in ja ka
ki la lan le li lo ma man mar mi mo na ne ni no or pa per ra ri ro sa san ser son sta ta ter ti ton va vi wa""".split()
DOMAINS = "gmail.com outlook.com yahoo.com icloud.com proton.me gmx.de example.org corp.example.com".split()
# Already escaped for JSON.
UNUSUAL_WORDS = r"café naïve Zürich São €20 — 東京 спасибо 👍 \"urgent\" \"ok\" done.\nNext: C:\\temp a\tb".split()


@cache
def invented_words(seed: int, count: int) -> list[str]:
    """Pronounceable words, standing in for the long tail of surnames, places and jargon."""
    rng = Random(seed)
    return ["".join(rng.choices(SYLLABLES, k=rng.randint(2, 4))) for _ in range(count)]


def zipf_table(values: Sequence[str], size: int) -> list[str]:
    """Repeats each value in inverse proportion to its rank, so that a uniform draw follows Zipf's law."""
    scale = size / sum(1 / rank for rank in range(1, len(values) + 1))
    return [value for rank, value in enumerate(values, 1) for _ in range(max(1, round(scale / rank)))]


@cache
def vocabulary() -> list[str]:
    common = Path(__file__).with_name("words.txt").read_text().split()
    return zipf_table(common + UNUSUAL_WORDS + invented_words(1, 8000), 200_000) + UNUSUAL_WORDS * 100


@cache
def days() -> list[str]:
    return [(date(2022, 1, 1) + timedelta(offset)).isoformat() for offset in range(1461)]


@cache
def times_of_day() -> list[str]:
    return [f"{second // 3600:02}:{second // 60 % 60:02}:{second % 60:02}" for second in range(86_400)]


def scalar(kind: str, draw: Draw, **extra: str) -> Column:
    return Column({"type": ["null", kind], **extra}, draw)


def serial() -> Column:
    return scalar("integer", lambda rng, rows: [str(1_000_000 + row) for row in rows])


def integer(below: int) -> Column:
    return scalar("integer", lambda rng, rows: list(map(str, rng.choices(range(below), k=len(rows)))))


def amount() -> Column:
    return scalar("number", lambda rng, rows: [f"{rng.expovariate(1 / 120):.2f}" for _ in rows])


def coordinate() -> Column:
    return scalar("number", lambda rng, rows: [f"{rng.random() * 180 - 90:.6f}" for _ in rows])


def boolean() -> Column:
    return scalar("boolean", lambda rng, rows: rng.choices(["true", "true", "false"], k=len(rows)))


def enum(values: Sequence[str]) -> Column:
    table = zipf_table([json.dumps(value) for value in values], 20 * len(values))
    return scalar("string", lambda rng, rows: rng.choices(table, k=len(rows)))


def code(prefix: str, distinct: int) -> Column:
    return scalar("string", lambda rng, rows: [f'"{prefix}{n:05}"' for n in rng.choices(range(distinct), k=len(rows))])


def uuid() -> Column:
    def draw(rng: Random, rows: range) -> list[str]:
        digits = (rng.randbytes(15).hex() for _ in rows)
        return [f'"{h[:8]}-{h[8:12]}-4{h[12:15]}-a{h[15:18]}-{h[18:]}"' for h in digits]

    return scalar("string", draw)


def pairs(rng: Random, rows: range, first: Sequence[str], second: Sequence[str]) -> "zip[tuple[str, str]]":
    return zip(rng.choices(first, k=len(rows)), rng.choices(second, k=len(rows)), strict=True)


def name() -> Column:
    def draw(rng: Random, rows: range) -> list[str]:
        return [f'"{a} {b.title()}"' for a, b in pairs(rng, rows, FIRST_NAMES, invented_words(2, 30_000))]

    return scalar("string", draw)


def email() -> Column:
    def draw(rng: Random, rows: range) -> list[str]:
        people = pairs(rng, rows, FIRST_NAMES, invented_words(2, 30_000))
        return [f'"{a.lower()}.{b}{rng.getrandbits(6)}@{rng.choice(DOMAINS)}"' for a, b in people]

    return scalar("string", draw)


def city() -> Column:
    return enum([word.title() for word in invented_words(3, 800)])


def day() -> Column:
    return scalar("string", lambda rng, rows: [f'"{d}"' for d in rng.choices(days(), k=len(rows))], format="date")


def timestamp() -> Column:
    def draw(rng: Random, rows: range) -> list[str]:
        return [f'"{d}T{t}.{int(rng.random() * 1000):03}Z"' for d, t in pairs(rng, rows, days(), times_of_day())]

    return scalar("string", draw, format="date-time")


def joined(items: list[str], lengths: list[int], separator: str) -> list[str]:
    """Cuts `items` into runs of the given lengths, and joins each."""
    ends = accumulate(lengths)
    return [separator.join(items[end - length : end]) for end, length in zip(ends, lengths, strict=True)]


def text(fewest_words: int, most_words: int) -> Column:
    def draw(rng: Random, rows: range) -> list[str]:
        lengths = rng.choices(range(fewest_words, most_words + 1), k=len(rows))
        return [f'"{words}"' for words in joined(rng.choices(vocabulary(), k=sum(lengths)), lengths, " ")]

    return scalar("string", draw)


def sometimes_null(column: Column, share: float) -> Column:
    return Column(
        column.schema, lambda rng, rows: ["null" if rng.random() < share else v for v in column.draw(rng, rows)]
    )


def array(item: Column, fewest: int, most: int) -> Column:
    def draw(rng: Random, rows: range) -> list[str]:
        lengths = rng.choices(range(fewest, most + 1), k=len(rows))
        return [f"[{items}]" for items in joined(item.draw(rng, range(sum(lengths))), lengths, ",")]

    return Column({"type": ["null", "array"], "items": item.schema}, draw)


def object_schema(fields: dict[str, Column]) -> dict[str, Any]:
    return {"type": "object", "properties": {key: column.schema for key, column in fields.items()}}


def dense_object(fields: dict[str, Column]) -> Column:
    template = "{" + ",".join(f'"{key}":%s' for key in fields) + "}"

    def draw(rng: Random, rows: range) -> list[str]:
        return [template % row for row in zip(*(column.draw(rng, rows) for column in fields.values()), strict=True)]

    return Column(object_schema(fields), draw)


def sparse_object(fields: dict[str, Column], present: int) -> Column:
    """Each value has about `present` of the fields, in their declared order, and leaves the rest out."""

    def draw(rng: Random, rows: range) -> list[str]:
        members: list[list[str]] = [[] for _ in rows]
        filled = range(len(rows) * present // len(fields))
        for key, column in fields.items():
            for row, value in zip(rng.sample(members, len(filled)), column.draw(rng, filled), strict=True):
                row.append(f'"{key}":{value}')
        return ["{" + ",".join(row) + "}" for row in members]

    return Column(object_schema(fields), draw)
