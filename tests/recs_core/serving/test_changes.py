"""Which changes between two nights' rows are more than a night explains."""

from datetime import timedelta
from types import SimpleNamespace

import polars as pl
import pytest

from recs_core.data.settings import LogSettings
from recs_core.reading.cleaning.cleaner import clean
from recs_core.serving.releases import changes
from tests import shop

DAY = (pl.col("timestamp") - shop.START).dt.total_days()


def found(before, now):
    def fitted(rows):
        train = clean(rows).indexed(LogSettings())
        return SimpleNamespace(train=train, data_until=train.times is not None)

    return changes.row_changes(fitted(before), fitted(now))


def with_new_items_daily(rows):
    return rows.with_columns(item_id=pl.col("item_id") + 1000 * DAY)


def with_a_campaign(rows):
    is_stranger = (DAY == 87) & (pl.row_index() % 4 > 0)
    return rows.with_columns(user_id=pl.col("user_id") + 5000 * is_stranger)


@pytest.mark.parametrize(
    "nights",
    [
        lambda rows: (rows.filter(DAY < 87), rows),
        lambda rows: (rows, rows),
        lambda rows: (rows.filter(DAY < 40), rows),
        lambda rows: (rows.filter(DAY.is_between(82, 86)), rows.filter(DAY > 82)),
        lambda rows: (rows.filter(DAY < 87), shop.with_sale(rows, 12)),
        lambda rows: (rows.filter(DAY < 87), with_a_campaign(rows)),
        lambda rows: map(with_new_items_daily, (rows.filter(DAY < 87), rows)),
        lambda rows: (each.drop("timestamp") for each in (rows.filter(DAY < 87), rows)),
        lambda rows: (pl.concat([each, each]) for each in (rows.filter(DAY < 87), rows)),
    ],
    ids=[
        "a day",
        "closed",
        "weeks",
        "a window",
        "a sale",
        "a campaign",
        "news",
        "no times",
        "pairs",
    ],
)
def test_an_ordinary_night_passes(nights):
    assert found(*nights(shop.log(88))) == []


@pytest.mark.parametrize("sample_rows", [10**6, 10_000])
@pytest.mark.parametrize(
    ("change", "said"),
    [
        (lambda rows: rows.filter(DAY < 86), "the log ends at 2026-12-01"),
        (
            lambda rows: rows.filter(pl.row_index() % 4 > 0),
            "of the rows that are in service are gone",
        ),
        (
            lambda rows: rows.with_columns(pl.col("timestamp") - timedelta(hours=1)),
            "100% of the rows",
        ),
        (
            lambda rows: pl.concat([rows, rows.filter(DAY == 3)]),
            "rows of 2026-09-10 are there twice",
        ),
        (
            lambda rows: rows.with_columns(user_id=pl.col("user_id") + 5000 * (DAY == 87)),
            "users are known",
        ),
    ],
)
def test_a_mishap_is_named(change, said, sample_rows, monkeypatch):
    monkeypatch.setattr(changes, "_SAMPLE_ROWS", sample_rows)
    assert said in "; ".join(found(shop.log(87), change(shop.log(88))))


def test_a_weekly_pause_is_part_of_the_rhythm():
    rows = shop.log().filter(pl.col("timestamp").dt.weekday() < 6)
    pause = changes.longest_pause(SimpleNamespace(train=clean(rows).indexed(LogSettings())))
    assert timedelta(days=2) < pause < timedelta(days=2.1)
