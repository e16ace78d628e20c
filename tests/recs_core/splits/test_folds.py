from dataclasses import replace
from datetime import datetime

import numpy as np
import polars as pl
import pytest

from recs_core import InputError, Interactions
from recs_core.data.durations import nanoseconds
from recs_core.data.moments import moment_name
from recs_core.splits import SPLITS, with_backtest
from recs_core.splits.folds import earlier, folds, validation
from recs_core.splits.horizons import propose_horizon
from recs_core.splits.splitter import Splitter

DAY = nanoseconds("1d")


def indexed(orders):
    time = pl.col("time").dt.epoch("ns")
    return Interactions.from_rows(orders.select("user", "item", time, value=1.0))


def splitter(**settings):
    return Splitter(SPLITS.parse({"kind": "time-cut", "horizon": "7d"} | settings), True)


def cuts(orders, **settings):
    return [moment_name(s.train.now) for s in folds(splitter(**settings), indexed(orders))]


def test_cuts_are_mondays_and_the_latest_fold_is_the_last_whole_one(orders):
    assert orders["time"].max().date() == datetime(2024, 3, 24).date()  # a Sunday
    assert cuts(orders) == ["2024-03-11", "2024-03-04", "2024-02-26", "2024-02-19"]
    monday = orders[:1].with_columns(time=datetime(2024, 3, 25))
    assert cuts(pl.concat([orders, monday]), folds=1) == ["2024-03-18"]
    assert cuts(orders, folds=2, until="2024-03-01", horizon="36h") == [
        "2024-02-28T1200",
        "2024-02-27",
    ]


def test_a_stray_time_does_not_move_the_folds(orders):
    assert cuts(pl.concat([orders, orders[:1].with_columns(time=datetime(2099, 1, 1))])) == cuts(
        orders
    )


def test_a_fold_holds_out_its_horizon_and_validates_on_the_one_before(orders):
    for split in folds(splitter(), indexed(orders)):
        cut, inner = split.train.now, validation(splitter(), split)
        assert len(split.train) == (orders["time"].dt.epoch("ns") < cut).sum()
        assert cut <= split.held_out.times.min() < split.held_out.times.max() < cut + 7 * DAY
        assert inner.train.now == cut - 7 * DAY <= inner.held_out.times.min()
        assert next(earlier(splitter(), inner)).train.now == cut - 14 * DAY


def test_a_week_without_customers_is_passed_over(orders):
    closed = orders.filter(~pl.col("time").is_between(datetime(2024, 3, 4), datetime(2024, 3, 11)))
    assert cuts(closed, folds=2) == ["2024-03-11", "2024-02-26"]


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"folds": 12}, "only 10 of 12 folds .* from 2024-01-01"),
        ({"until": "2025-01-01"}, "only 0 of 4 folds"),
        ({"horizon": "7"}, "not a length of time, such as"),
        ({"horizon": "0d"}, "not a length of time"),
        ({"horizon": None, "folds": 2}, "need a `horizon`"),
        ({"date": "2024-03-01", "folds": 2}, "no `date`"),
        ({"until": "9999-01-01"}, "between the years"),
    ],
)
def test_what_cannot_be_backtested_says_why(orders, settings, message):
    with pytest.raises(InputError, match=message):
        cuts(orders, **settings)


def test_a_horizon_replaces_another_kind_or_a_date():
    assert with_backtest("cold-start", horizon="1d") == {"kind": "time-cut", "horizon": "1d"}
    given = {"date": "2024-01-01", "seed": 3}
    assert with_backtest(given, horizon="1d") == {"kind": "time-cut", "horizon": "1d", "seed": 3}


@pytest.mark.parametrize(
    ("days", "users_a_day", "proposal"),
    [
        (365, 50, "7d"),
        (365, 9, "14d"),
        (365, 2, "28d"),
        (30, 50, "1d"),
        (2, 50, "1h"),
        (0, 50, None),
    ],
)
def test_the_proposed_horizon_suits_the_log(days, users_a_day, proposal):
    times = np.linspace(0, days * DAY, 1 + days * users_a_day).astype(np.int64)
    assert propose_horizon(np.arange(len(times)), times, 0, days * DAY) == proposal


def test_an_earlier_horizon_that_the_minimums_leave_empty_is_only_left_out(orders):
    strict = replace(splitter(), min_user_rows=19)
    assert 0 < len(list(earlier(strict, next(folds(strict, indexed(orders)))))) < 9
