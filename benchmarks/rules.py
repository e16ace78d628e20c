"""A request under rules, against the same request without any."""

from collections.abc import Iterator
from datetime import datetime
from pathlib import Path
from statistics import median
from typing import Any

import polars as pl

import recs_core
from benchmarks import shops, tables
from benchmarks.race import each_request

_RULES = {"block": "NOT id ~ '^[0-9]'", "max_per": {"family": 3}, "new_items": {"slots": 1}}
_BUDGETS = (20, 100)


def measure(retail: Path | None) -> str:
    rows = []
    if retail:
        codes = pl.read_csv(retail / "*.csv", infer_schema=False)["StockCode"].unique().sort()
        table = pl.DataFrame({"item": codes, "family": codes.str.slice(0, 3)})
        names = ["EASE", "ItemKNN", "Learned"]
        rows += _rows("Online Retail", str(retail), table, names, horizon="7d", folds=1)
    for items, names in ((4000, ["EASE", "ItemKNN"]), (1_000_000, ["ItemKNN"])):
        settings = {"suite": "none", "generators": {name: {} for name in names}}
        settings |= {"split": "leave-one-out", "allow_repeats": False, "binarize": False}
        rows += _rows("generated", *_generated(items), names, **settings)
    header = ["log", "items", "retriever", "N", "plain", "under the rules", "ratio"]
    return tables.table(header, rows)


def _generated(items: int) -> tuple[pl.DataFrame, pl.DataFrame]:
    """A family has 30 items. One item in 200 is a fee, and one in 100 is new."""
    number = pl.col("item")
    code = pl.when(number % 200 == 0).then("fee" + number.cast(str)).otherwise(number.cast(str))
    launch = pl.when(number % 100 == 1).then(datetime(2024, 12, 25)).otherwise(datetime(2020, 1, 1))
    table = pl.DataFrame({"item": range(items)}).select(
        item=code, family="f" + (number // 30).cast(str), available_from=launch
    )
    return shops.sparse_log(items).with_columns(item=code), table


def _rows(
    label: str, log: object, table: pl.DataFrame, names: list[str], **settings: Any
) -> Iterator[list[str]]:
    settings |= {"items": table, "rules": _RULES, "budgets": [*_BUDGETS], "sample_users": 1000}
    results = recs_core.benchmark(log, **settings)
    for name in names:
        ruled = results.retriever(name)
        ruled.set_unavailable(ruled.train.item_ids.sample(fraction=0.1, seed=0))
        plain = recs_core.Retriever(name, ruled.plan, ruled.models, ruled.train, ruled.item_filter)
        users = ruled.user_ids.sample(1000, seed=0).to_list()
        for n in _BUDGETS:
            rounds = [[_seconds(each, users, n) for each in (plain, ruled)] for _ in range(5)]
            times = (tables.time(median(own)) for own in zip(*rounds, strict=True))
            ratio = median(under_rules / without for without, under_rules in rounds)
            yield [label, f"{ruled.train.n_items:,}", name, str(n), *times, f"{ratio:.1f}×"]


def _seconds(retriever: recs_core.Retriever, users: list[str], n: int) -> float:
    return each_request(lambda user: retriever.retrieve(user, n), users)[0]
