"""Play the example shop's next days against its service, and add their orders to orders.csv.

Everything here is made up. A customer likes two categories and a few staples. They look mostly at
the top of a list, and add what they like.
"""

import argparse
import csv
import io
import json
import time
from collections.abc import Callable, Iterable, Iterator
from datetime import UTC, datetime, timedelta
from functools import cache, partial
from pathlib import Path
from random import Random
from typing import Any, NamedTuple
from urllib.request import ProxyHandler, build_opener

Row = tuple[object, ...]
Recommend = Callable[[str, dict[str, Any]], list[str]]
"""From a list's name and a request to its items."""

COLUMNS = ("InvoiceNo", "CustomerID", "sku", "Quantity", "UnitPrice", "InvoiceDate")
CATEGORIES = ("Teapots", "Candles", "Notebooks", "Planters", "Towels", "Puzzles", "Lamps", "Mugs")
COLOURS = ("Red", "Blue", "Green", "White", "Amber", "Grey")
STYLES = ("classic", "small", "large", "striped", "painted")
ITEMS, CUSTOMERS = len(CATEGORIES) * len(COLOURS) * len(STYLES), 700
POSTAGE, POSTAGE_PRICE = "POST", 4.5

_START = datetime(2026, 1, 5, tzinfo=UTC)
_VISITS_A_DAY = 60
_GUESTS, _RETURNS, _WITH_POSTAGE = 0.07, 0.02, 0.5
_LOOKS_ON = 0.8
"""Each place of a list is looked at so many times as often as the one before."""
_RECORDING_SECONDS = 6


def category_of(item: int) -> int:
    return item % len(CATEGORIES)


def title_of(item: int) -> str:
    style, colour = divmod(item // len(CATEGORIES), len(COLOURS))
    thing = CATEGORIES[category_of(item)].lower().removesuffix("s")
    return f"{COLOURS[colour]} {STYLES[style]} {thing}"


def price_of(item: int) -> float:
    return Random(item).randrange(3, 30) - 0.5


def country_of(customer: int) -> str:
    return ("France", "Spain", "Italy")[customer % 3]


def _draw(random: Random, category: int) -> int:
    """The first items of a category sell most."""
    place = int(ITEMS // len(CATEGORIES) * random.random() ** 2)
    return category + place * len(CATEGORIES)


class Taste(NamedTuple):
    categories: list[int]
    staples: list[int]

    def basket(self, random: Random) -> list[int]:
        category = random.choice(self.categories)
        items = [_draw(random, category) for _ in range(random.randint(1, 4))]
        items += [item for item in self.staples if random.random() < 0.25]
        return list(dict.fromkeys(items))

    def picks(self, shown: list[str], random: Random) -> list[int]:
        seen = [
            int(item)
            for at, item in enumerate(shown)
            if item != POSTAGE and random.random() < _LOOKS_ON**at
        ]
        return [item for item in seen if random.random() < self._appeal(item)]

    def _appeal(self, item: int) -> float:
        if item in self.staples:
            return 0.6
        return 0.2 if category_of(item) in self.categories else 0.01


@cache
def _taste(customer: int) -> Taste:
    random = Random(f"taste {customer}")
    categories = random.sample(range(len(CATEGORIES)), 2)
    return Taste(categories, [_draw(random, random.choice(categories)) for _ in range(3)])


def orders_of(day: int, recommend: Recommend = lambda *_: []) -> Iterator[Row]:
    random = Random(f"day {day}")
    for visit, customer in enumerate(random.sample(range(CUSTOMERS), _VISITS_A_DAY)):
        invoice = f"{day + 1}{visit:03}"
        arrival = _START + timedelta(day, hours=8, minutes=12 * visit)
        user = "" if random.random() < _GUESTS else str(customer)
        request = {"user_id": user, "session_id": invoice, "n": 10, "now": arrival.timestamp()}

        taste = _taste(customer)
        basket = taste.basket(random)
        half = (len(basket) + 1) // 2
        cart = taste.picks(recommend("home", request), random) + basket[:half]
        items = cart + taste.picks(recommend("cart", request | {"context": cart}), random)
        items += basket[half:]
        yield from _lines(invoice, user, list(dict.fromkeys(items)), arrival, random)


def _lines(
    invoice: str, user: str, items: list[int], arrival: datetime, random: Random
) -> Iterator[Row]:
    paid, returned = (f"{arrival + timedelta(minutes=m):%Y-%m-%d %H:%M}" for m in (5, 11))
    for item in items:
        quantity = random.choice((1, 1, 1, 2, 6))
        yield invoice, user, item, quantity, price_of(item), paid
        if user and random.random() < _RETURNS:
            yield f"C{invoice}", user, item, -quantity, price_of(item), returned
    if random.random() < _WITH_POSTAGE:
        yield invoice, user, POSTAGE, 1, POSTAGE_PRICE, paid


def as_csv(rows: Iterable[Row]) -> str:
    csv.writer(text := io.StringIO(), lineterminator="\n").writerows(rows)
    return text.getvalue()


def _retrieve(address: str, name: str, request: dict[str, Any]) -> list[str]:
    direct = build_opener(ProxyHandler({}))
    with direct.open(f"{address}/{name}/retrieve", json.dumps(request).encode(), 60) as answer:
        return list(json.load(answer)["item_ids"])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--days", type=int, default=7)
    parser.add_argument("--service", default="http://127.0.0.1:8000")
    given = parser.parse_args()
    log = Path(__file__).with_name("orders.csv")
    last = datetime.fromisoformat(log.read_text("utf-8").rpartition(",")[2].strip())
    first_day = (last.date() - _START.date()).days + 1
    for day in range(first_day, first_day + given.days):
        try:
            rows = list(orders_of(day, partial(_retrieve, given.service)))
        except OSError as error:
            raise SystemExit(f"Is `recs-bench serve` ready at {given.service}? {error}") from None
        with log.open("a", encoding="utf-8") as file:
            file.write(as_csv(rows))
        print(f"{_START + timedelta(day):%Y-%m-%d}: {_VISITS_A_DAY} visits, {len(rows)} rows")
    time.sleep(_RECORDING_SECONDS)  # until the service has written its last records


if __name__ == "__main__":
    main()
