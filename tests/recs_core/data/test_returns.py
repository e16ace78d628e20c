"""A return cancels earlier purchases, and no row knows of a return that comes after its time."""

from datetime import datetime, timedelta

import numpy as np
import polars as pl
import pytest

from recs_core import benchmark
from recs_core.data.settings import LogSettings
from recs_core.reading.cleaning.cleaner import clean
from recs_core.splits import SPLITS, folds
from recs_core.splits.splitter import Splitter

START = datetime(2024, 1, 1)
COLUMNS = ["user", "item", "quantity", "time"]


def log_of(*rows):
    """Each row's time is a number of days."""
    dated = [(*row[:3], START + timedelta(row[3])) for row in rows]
    return pl.DataFrame(dated, COLUMNS, orient="row")


def rows_of(frame, **settings):
    settings = LogSettings(**settings)
    return clean(frame, settings).indexed(settings)


def listed(rows):
    days = (pl.col("time").cast(pl.Datetime("ns")) - START).dt.total_days()
    return sorted(rows.to_rows().select("user", "item", pl.col("value").round(9), days).rows())


def slowly_netted(rows, before):
    kept = []
    for user, item, quantity, day in sorted(rows, key=lambda row: row[3]):
        if day >= before:
            break
        if quantity > 0:
            kept.append([user, item, quantity, day])
        for earlier in reversed(kept):
            if quantity < 0 and earlier[:2] == [user, item]:
                taken = min(-quantity, earlier[2])
                earlier[2] -= taken
                quantity += taken
    return sorted(tuple(row) for row in kept if row[2] > 0)


@pytest.mark.parametrize("seed", range(5))
def test_every_fold_and_its_validation_see_the_rows_as_they_stood(seed):
    random = np.random.default_rng(seed)
    users, items = random.integers(6, size=(2, 300)).astype(str).tolist()
    quantities = random.choice([-4, -2, -1, 1, 2, 3, 5], 300).tolist()
    rows = list(zip(users, items, quantities, random.permutation(300).tolist(), strict=True))
    rule = SPLITS.parse({"horizon": "40d", "folds": 3, "until": START + timedelta(300)}, "time-cut")
    splitter = Splitter(rule, allow_repeats=True)
    data = rows_of(log_of(*rows))

    assert listed(data.after_returns()) == slowly_netted(rows, 300)
    for outer, cut in zip(folds.folds(splitter, data), (260, 220, 180), strict=True):
        for split, own_cut in [(outer, cut), (folds.validation(splitter, outer), cut - 40)]:
            assert listed(split.train) == slowly_netted(rows, own_cut)
            wanted = {row[:2] for row in slowly_netted(rows, own_cut + 40) if row[3] >= own_cut}
            assert {row[:2] for row in listed(split.parts()[1])} == wanted


def test_a_return_comes_after_the_filter_and_before_binarize_and_shrinks_the_weight():
    frame = log_of(("a", "x", 4, 0), ("a", "x", 2, 1), ("a", "x", -3, 2), ("a", "x", -9, 3))
    settings = {"filter": "quantity > -9", "weight": "10 * quantity"}
    for binarize, value in [(False, 3), (True, 1)]:
        rows = rows_of(frame, binarize=binarize, **settings).after_returns()
        assert listed(rows) == [("a", "x", value, 0)]
        assert rows.details["weight"].to_list() == [30]


@pytest.mark.parametrize(
    ("column", "returns", "left"),
    [
        ("quantity", None, 1),
        ("quantity", "ignore", 2),
        ("rating", None, 2),
        ("rating", "cancel", 1),
    ],
)
def test_only_a_quantity_cancels_unless_the_settings_say(column, returns, left):
    frame = log_of(("a", "x", 1, 0), ("a", "y", 1, 0), ("a", "x", -1, 0), ("b", "y", -1, 5))
    frame = frame.rename({"quantity": column})
    assert len(rows_of(frame, returns=returns).after_returns()) == left
    assert len(rows_of(frame.drop("time"), returns=returns)) == left


def test_without_one_cut_a_users_train_rows_end_at_their_first_held_out_row():
    rows = [(user, item, 1, day) for user in "ab" for day, item in [(0, "x"), (1, "y"), (5, "z")]]
    frame = log_of(*rows, ("a", "x", -1, 3), ("b", "x", -1, 6))
    split = Splitter(SPLITS.parse("leave-one-out")).split(rows_of(frame))
    assert [row[:2] for row in listed(split.train)] == [("a", "y"), ("b", "x"), ("b", "y")]


def test_a_customer_who_returned_all_is_not_offered_it_again(orders):
    bought = log_of(("regretful", "jar", 74_215, 20), ("regretful", "jar", -74_215, 20.01))
    log = pl.concat([orders.select("user", "item", quantity="units", time="time"), bought[COLUMNS]])
    suite = {"suite": "none", "budgets": [5], "generators": {"BuyAgain": {}}, "split": "time-cut"}
    for returns, first in [(None, []), ("ignore", ["jar"])]:
        results = benchmark(log, returns=returns, **suite).benchmarked
        refitted = results.refitted("BuyAgain", results.plan("BuyAgain", "plain"))
        assert refitted.retrieve("regretful", 1).item_ids == first
