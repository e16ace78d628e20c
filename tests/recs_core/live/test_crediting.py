"""A list is credited only with what came after it."""

from datetime import date, datetime, timedelta

import numpy as np
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import recs_core
from recs_core import InputError, Interactions
from recs_core.data.durations import nanoseconds
from recs_core.data.item_filter import ItemFilter
from recs_core.data.placements import Placement
from recs_core.data.settings import LogSettings
from recs_core.live.crediting import LaterRows
from recs_core.live.recall import live_recall
from recs_core.live.record_files import RecordFiles
from recs_core.live.records import SCHEMA
from recs_core.live.trial_results import live_trials
from recs_core.reading.cleaning.times import as_times
from tests import shop

START = datetime(2026, 1, 5)
HOUR = timedelta(hours=1)


def write(folder, records):
    usual = {"placement": "user", "version": "v", "retriever": "EASE", "with_ranker": False}
    rows = [
        usual | {"request_id": str(at), "n": len(own["item_ids"])} | own
        for at, own in enumerate(records)
    ]
    pq.write_table(pa.Table.from_pylist(rows, SCHEMA), folder / "records.parquet")


def credited(folder, rows, lists, timezone="UTC", placement="user", repeats=True):
    """Rows are (user, item, hour). Returns (hits, wanted) for each list whose window has closed."""
    write(folder, [own | {"time": START + own.pop("hour") * HOUR} for own in lists])
    log = pl.DataFrame(rows, ["user", "item", "time"], orient="row").with_columns(
        value=1.0, time=(START + pl.duration(hours="time")).dt.epoch("ns")
    )
    item_filter = ItemFilter(allow_repeats=repeats, placement=Placement(placement))
    later = LaterRows(Interactions.from_rows(log), nanoseconds("1d"), timezone, item_filter)
    return later.credited(RecordFiles(str(folder)))["hits", "wanted"].rows()


def listed(hour, items, user="7", **more):
    return {"hour": hour, "item_ids": [*items], "user_id": user, **more}


def test_a_row_credits_only_the_latest_list_before_it_within_the_window(tmp_path):
    rows = [("a", 1), ("b", 2), ("b", 3), ("x", 3), ("c", 5), ("d", 29), ("e", 30), ("z", 70)]
    lists = [
        listed(1, "abcde"),
        listed(2, "x", placement="basket"),
        listed(5, "cde"),
        listed(50, "z"),
    ]
    lists += [listed(1, "b", "another"), listed(1, "b", None)]
    found = credited(tmp_path, [("7.0", *row) for row in rows], lists)
    assert found == [(2, 3), (0, 0), (1, 1)]


def test_a_session_stands_in_for_a_guest_and_the_cart_is_not_wanted(tmp_path):
    rows = [("(guest) s", "a", 2), ("(guest) s", "b", 2), ("s", "c", 3), ("u", "z", 30)]
    lists = [listed(1, "bc", None, session_id="s", context=["a"], placement="basket")]
    assert credited(tmp_path, rows, lists, placement="basket") == [(1, 1)]


def test_a_repeat_is_not_wanted_unless_repeats_count(tmp_path):
    rows = [("7", "a", 1), ("7", "a", 3), ("7", "b", 3), ("u", "z", 30)]
    assert credited(tmp_path, rows, [listed(2, "b")], repeats=False) == [(1, 1)]
    assert credited(tmp_path, rows, [listed(2, "b")], repeats=True) == [(1, 2)]


@pytest.mark.parametrize(("timezone", "hit"), [("UTC", "b"), ("Asia/Tokyo", "c")])
def test_a_log_of_dates_credits_a_list_from_the_shops_next_day_on(tmp_path, timezone, hit):
    rows = [("7", item, 24 * day) for day, item in enumerate("abcd")]
    assert credited(tmp_path, rows, [listed(20, hit)], timezone) == [(1, 1)]


@pytest.mark.parametrize(
    ("written", "hours"),
    [
        ("2026-01-05 10:00", 9),
        ("202601051000", 9),
        (datetime(2026, 1, 5, 10), 9),
        ("2026-03-29 02:30", 83 * 24 + 1.5),  # an hour that the clocks skip
        ("2026-01-05T10:00:00Z", 10),
        ("2026-01-05 10:00-05:00", 15),
        (1767607200, 10),
        ("2026-01-05", 0),
        (date(2026, 1, 5), 0),
    ],
)
def test_only_a_clock_without_an_offset_is_in_the_timezone(written, hours):
    time = as_times(pl.Series([written]), LogSettings(timezone="Europe/Paris"))
    assert time.cast(pl.Datetime("ns")).item() == START + hours * HOUR


def on_trial(folder, *hours):
    """One user for each of these hours, who gets a list then and chooses its item."""
    trial = {"trial": "t", "method": "split", "incumbent": "A", "challenger": "B", "share": 0.5}
    trial |= {"arm": "incumbent", "item_ids": ["a"]}
    write(folder, [trial | {"user_id": str(h), "time": START + h * HOUR} for h in hours])
    users = pl.DataFrame({"user": [*hours, 99], "item": "a", "value": 1.0})
    log = users.with_columns(
        pl.col("user").cast(str),
        time=(START + pl.duration(hours="user", seconds=1)).dt.epoch("ns"),
    )
    later = LaterRows(Interactions.from_rows(log), nanoseconds("1d"), "UTC", ItemFilter())
    return later.credited(RecordFiles(str(folder))), later


def test_what_is_left_of_a_deleted_day_does_not_replace_its_figures(tmp_path):
    days = None
    for hours in ([1, 2], [1, 2, 23], [23, 30]):
        days = live_recall(on_trial(tmp_path, *hours)[0], lambda *_: None, days)["live_recall"]
    assert days["lists"].to_list() == [3, 1]


def test_a_request_that_is_dated_before_a_trial_does_not_age_it(tmp_path):
    trials = live_trials(*on_trial(tmp_path, -9000, 1, 2), {"t": START})
    assert trials["since", "users"].row(0) == (START + HOUR, 2)


def test_a_file_with_a_damaged_page_is_named_and_passed_over(tmp_path):
    on_trial(tmp_path, 1)
    whole = (tmp_path / "records.parquet").read_bytes()
    (tmp_path / "torn.parquet").write_bytes(whole[:4] + bytes(200) + whole[204:])
    files = RecordFiles(str(tmp_path))
    assert len(files.without_lists()) == 1 and files.damaged == {"torn.parquet"}


SETTINGS = {"suite": "none", "budgets": [1, 10], "horizon": "7d", "folds": 2, "allow_repeats": True}


def noise():
    """Each row's item is one of 100, drawn at random."""
    log = shop.log(35)
    return log.with_columns(
        pl.col("user_id").mod(200).cast(str),
        item_id=np.random.default_rng(0).integers(100, size=len(log)).astype(str),
    )


def lists_beside(log, seconds):
    """For each row, a list of ten that starts with its item."""
    items = pl.concat_list((pl.col("item_id").cast(int) + k) % 100 for k in range(10))
    time = pl.col("timestamp") + timedelta(seconds=seconds)
    return log.select("user_id", time=time, item_ids=items.cast(pl.List(str)))


@pytest.mark.parametrize(("seconds", "recall"), [(1, 0.1), (0, 0.1), (-0.5, 1)])
def test_lists_made_just_after_each_row_score_at_chance(tmp_path, seconds, recall):
    lists = lists_beside(log := noise(), seconds)
    write(tmp_path, lists.to_dicts())
    path = tmp_path / "lists.csv"
    lists.explode("item_ids").rename({"item_ids": "item", "time": "served_at"}).write_csv(path)
    generators = {"Theirs": {"kind": "Imported", "path": str(path)}, "EASE": {}}
    results = recs_core.benchmark(log, served=str(tmp_path), generators=generators, **SETTINGS)

    days = results.live_recall
    assert days["recall"].mean() == pytest.approx(recall, abs=0.015)
    assert days["backtest_recall"].mean() == pytest.approx(0.1, abs=0.03)
    imported = results.recall.filter(retriever="Theirs", budget=10)["recall"].item()
    assert imported == pytest.approx(recall, abs=0.05)


def test_imported_lists_with_times_have_the_recall_of_an_obvious_count(tmp_path):
    log, random = noise(), np.random.default_rng(1)
    lists = [
        (str(user), str(item), shop.START + timedelta(day))
        for day in range(0, 35, 2)
        for user in range(200)
        for item in random.permutation(100)[:30]
    ]
    frame = pl.DataFrame(lists, ["user", "item", "date"], orient="row")
    frame.with_columns(pl.col("date").dt.date()).write_csv(path := tmp_path / "lists.csv")
    by_list = {(u, day): own for u, day, own in frame.group_by("user", "date").agg("item").rows()}

    def judged(**more):
        generators = {"Theirs": {"kind": "Imported", "path": str(path), **more}}
        settings = SETTINGS | {"folds": 1, "budgets": [10, 20]}
        return recs_core.benchmark(log, generators=generators, **settings)

    results = judged()
    cut, until = results.folds["cut", "until"].row(0)
    wanted = log.filter(pl.col("timestamp").is_between(cut, until)).unique(
        ["user_id", "item_id"], keep="first", maintain_order=True
    )
    for n, recall in results.recall.filter(retriever="Theirs")["budget", "recall"].rows():
        hits = [  # a list with only a date counts from the next day on
            item
            in by_list[user, shop.START + timedelta(((time - shop.START).days - 1) // 2 * 2)][:n]
            for user, item, time in wanted.rows()
        ]
        by_user = wanted.with_columns(hit=pl.Series(hits)).group_by("user_id").agg(pl.mean("hit"))
        assert recall == pytest.approx(by_user["hit"].mean())

    with pytest.raises(InputError, match="lists that were made at each fold's cut"):
        judged(time="none")
    frame.with_columns(date=datetime(2030, 1, 1, 5)).write_csv(path)
    with pytest.raises(InputError, match="was served before a held-out row"):
        judged()


def test_the_promise_is_kept_by_the_lists_that_were_judged_and_a_clear_drop_shows(tmp_path):
    log = shop.log(42).with_columns(pl.col("user_id", "item_id").cast(str))
    settings = SETTINGS | {"generators": {"EASE": {}}}
    retriever = recs_core.benchmark(shop.until(log, 35), **settings).retriever("EASE")
    visits = log.filter(pl.col("timestamp") >= shop.START + timedelta(35))
    records = [
        {
            "user_id": user,
            "time": time - HOUR / 60,
            "item_ids": retriever.retrieve(user, 7).item_ids,
        }
        for user, _, time in visits.rows()
    ]
    for own in records[-500:]:
        own |= {"item_ids": [*"abcdefg"], "version": "broken"}
    write(tmp_path, [own | {"n": 7} for own in records])
    (tmp_path / "stray.parquet").write_bytes(b"PAR1")
    days = recs_core.benchmark(log, served=str(tmp_path), **settings).live_recall
    sound, broken = days.partition_by("version")
    assert sound["recall"].mean() == pytest.approx(sound["backtest_recall"].mean(), abs=0.04)
    assert not sound["dropped"].any() and broken["dropped"][0]
