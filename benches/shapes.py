"""The kinds of input that the benchmark runs on."""

from dataclasses import dataclass
from itertools import cycle

import values as v


@dataclass(frozen=True)
class Shape:
    record: v.Column
    streams: tuple[str, ...] = ("orders",)
    namespace: str | None = "public"
    # Print each message as Python's json.dumps does: with spaces, and with non-ASCII text escaped.
    spaced: bool = False
    rows_per_batch: int = 10_000


STATUS = v.enum(["delivered", "shipped", "paid", "pending", "cancelled", "refunded"])
COUNTRY = v.enum("US GB DE FR IN BR CA JP AU NL ES IT MX SE PL ID CH SG ZA NG".split())
CURRENCY = v.enum(["USD", "EUR", "GBP", "JPY", "INR"])

ORDER = {
    "id": v.serial(),
    "uuid": v.uuid(),
    "tenant_id": v.code("t", 10_000),
    "customer_id": v.integer(2_000_000),
    "name": v.name(),
    "email": v.email(),
    "status": STATUS,
    "country": COUNTRY,
    "city": v.city(),
    "currency": CURRENCY,
    "amount": v.amount(),
    "discount": v.sometimes_null(v.amount(), 0.7),
    "latitude": v.coordinate(),
    "quantity": v.integer(20),
    "is_paid": v.boolean(),
    "is_gift": v.sometimes_null(v.boolean(), 0.3),
    "due_on": v.day(),
    "created_at": v.timestamp(),
    "shipped_at": v.sometimes_null(v.timestamp(), 0.25),
    "notes": v.sometimes_null(v.text(5, 42), 0.1),
}
MIXED = v.dense_object(ORDER)

LINE_ITEM = v.dense_object(
    {
        "sku": v.code("SKU-", 50_000),
        "title": v.text(2, 6),
        "quantity": v.integer(10),
        "price": v.amount(),
        "taxes": v.array(v.dense_object({"country": COUNTRY, "amount": v.amount()}), 0, 2),
    }
)

NESTED = v.dense_object(
    {
        "id": v.serial(),
        "status": STATUS,
        "created_at": v.timestamp(),
        "customer": v.dense_object(
            {
                "name": v.name(),
                "email": v.email(),
                "address": v.dense_object({"city": v.city(), "country": COUNTRY, "postcode": v.code("", 99_999)}),
            }
        ),
        "items": v.array(LINE_ITEM, 1, 5),
        "events": v.array(v.dense_object({"status": STATUS, "at": v.timestamp()}), 0, 3),
        "tags": v.array(v.text(1, 1), 0, 4),
    }
)

ORDER_LINE = v.dense_object(
    {"sku": v.code("SKU-", 50_000), "title": v.text(1, 3), "quantity": v.integer(10), "price": v.amount()}
)

SHORT_ORDER = v.dense_object(
    {
        "order_id": v.serial(),
        "session": v.uuid(),
        "customer_id": v.integer(2_000_000),
        "email": v.email(),
        "status": STATUS,
        "country": COUNTRY,
        "currency": CURRENCY,
        "total": v.amount(),
        "is_paid": v.boolean(),
        "coupon": v.sometimes_null(v.code("SAVE", 200), 0.8),
        "created_at": v.timestamp(),
        "lines": v.array(ORDER_LINE, 2, 3),
    }
)


def numbered_columns(count: int) -> dict[str, v.Column]:
    """The same ten kinds over and over, under names of one length, so that widths compare fairly."""
    kinds = [v.integer(10**6), v.text(1, 5), v.amount(), STATUS, v.boolean()]
    kinds += [v.timestamp(), v.integer(100), v.name(), v.coordinate(), v.code("C", 5000)]
    return {f"field_{number:04}": kind for number, kind in zip(range(count), cycle(kinds))}


SHAPES = {
    "mixed": Shape(MIXED),
    "nested": Shape(NESTED),
    "orders": Shape(SHORT_ORDER),
    # The record alone has 650 bytes, as a value in Kafka.
    "events": Shape(v.dense_object({**ORDER, "description": v.text(8, 16)})),
    "spaced": Shape(MIXED, spaced=True),
    "sparse": Shape(v.sparse_object(numbered_columns(500), present=25)),
    "tiny": Shape(v.dense_object({"id": v.serial(), "n": v.integer(1000)}), streams=("hits",), namespace=None),
    "streams": Shape(MIXED, streams=tuple(f"orders_{number:03}" for number in range(300))),
    "dense-20": Shape(v.dense_object(numbered_columns(20))),
    "dense-2000": Shape(v.dense_object(numbered_columns(2000)), rows_per_batch=200),
}
