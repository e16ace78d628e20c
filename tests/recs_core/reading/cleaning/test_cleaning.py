from datetime import date

import pandas as pd
import polars as pl
import pytest

from recs_core import Interactions
from recs_core.data.settings import LogSettings
from recs_core.errors import InputError
from recs_core.reading.cleaning.account import describe_rows
from recs_core.reading.cleaning.cleaner import clean


def log(settings=None, **columns):
    height = len(next(iter(columns.values())))
    ids = {"user": ["u"] * height, "item": list("abcdefgh"[:height])}
    return clean(pl.DataFrame(ids | columns), LogSettings(**settings or {}))


def test_each_dropped_row_is_counted_once_under_its_first_reason():
    result = log(
        user=["", None, "u", "u", "u", "u", "u"],
        item=["", "a", " ", "a", "a", "a", "a"],
        value=["-1", "text", "1", "0", "-2", "", "3"],
    )
    assert result.rows.rows() == [("u", "a", 3.0)]
    assert result.rows_read == 7
    assert result.dropped == {"empty user": 2, "empty item": 1, "empty value": 1, "value <= 0": 2}


def test_a_large_dropped_share_comes_with_a_hint():
    assert log(value=[0, 1]).notes == (
        "Cleaning dropped 50% of the rows (value <= 0): if they are interactions too, "
        "--value none keeps them.",
    )


def test_repeated_pairs_stay_separate_rows():
    assert log(item=["a", "a"], value=[2, 3]).rows.rows() == [("u", "a", 2.0), ("u", "a", 3.0)]


def test_binarize_does_not_revive_returns():
    assert log({"binarize": True}, value=[5, -1]).rows.rows() == [("u", "a", 1.0)]


@pytest.mark.parametrize("bad", ["five", "NaN", "inf", "1e999", "1,2,3"])
def test_a_value_that_is_not_a_finite_number_is_refused(bad):
    with pytest.raises(InputError, match=r"row 2.*'value'.*--value"):
        log(value=["1", bad])


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        (["4,5", "1,200"], [4.5, 1.2]),
        (["4.5", "1,200"], [4.5, 1200]),
        (["1.200,5", "1 200"], [1200.5, 1200]),
        (["0,125", "3"], [0.125, 3]),
    ],
)
def test_the_whole_column_settles_the_decimal_mark(cells, expected):
    assert log(value=cells).rows["value"].to_list() == expected


def test_a_comma_that_could_be_either_mark_needs_the_setting():
    with pytest.raises(InputError, match='decimal = ","'):
        log(value=["1,200", "3"])
    assert log({"decimal": ","}, value=["1,200"]).rows["value"][0] == 1.2


def test_event_weights_scale_values_and_drop_other_types():
    weights = {"event_weights": {"view": 0.5, "buy": 4}}
    result = log(weights, event_type=["view", "buy", "scroll"], quantity=[1, 3, 1])
    assert result.rows["value"].to_list() == [0.5, 12]
    assert result.dropped == {"event type without a weight": 1}


@pytest.mark.parametrize(
    ("condition", "kept"),
    [
        ('"Unit Price" > 9', "bc"),
        ("zip = '007'", "a"),
        ("zip = '7' AND \"Unit Price\" BETWEEN 9 AND 10", "b"),
        ("zip IN (7, 8)", "ab"),
        ("zip IN ('7', '8')", "b"),
        ('zip < "Unit Price"', "b"),
        ("invoice NOT LIKE 'C%'", "ac"),
        ("date >= '2011-01-01'", "bc"),
    ],
)
def test_a_filter_compares_text_as_its_condition_implies(condition, kept):
    columns = {
        "Unit Price": ["2.5", "10", "100"],
        "zip": ["007", "7", None],
        "invoice": ["1", "C2", "3"],
        "date": ["31/12/2010", "01/01/2011", "02/01/2011"],
    }
    result = log({"filter": condition}, **columns)
    assert "".join(result.rows["item"]) == kept
    assert result.dropped == {"excluded by filter": 3 - len(kept)}


@pytest.mark.parametrize(
    ("condition", "message"),
    [("prize > 1", "Did you mean 'price'"), ("price >", "as SQL"), ("price > 1", "row 2.*'n/a'")],
)
def test_an_unusable_filter_is_refused(condition, message):
    with pytest.raises(InputError, match=message):
        log({"filter": condition}, price=["2", "n/a"])


def test_a_filter_compares_unix_times_with_dates_or_numbers():
    for condition in ("time >= '2010-01-01'", "time >= 1262304000"):
        result = log({"filter": condition}, time=["1262303999", "1262304000"])
        assert result.rows["item"].to_list() == ["b"]


def test_a_log_with_no_row_left_says_why():
    with pytest.raises(InputError, match=r"value <= 0: 2.*A split needs"):
        log(value=[0, 0])


def test_a_pandas_frame_keeps_its_ids_despite_gaps_and_mixed_types():
    frame = pd.DataFrame({"user": [17850, None, 3], "item": [7, "x", "85123A"]})
    frame["time"] = pd.to_datetime(["1970-01-01 01:00:01+01:00"] * 3)
    result = clean(frame, LogSettings())
    assert result.rows.rows() == [("17850", "7", 1.0, 10**9), ("3", "85123A", 1.0, 10**9)]


def test_float_ids_that_may_have_lost_digits_are_refused():
    with pytest.raises(InputError, match="Store ids as text"):
        log(user=[9007199254740993.0])


@pytest.mark.parametrize("kind", [pl.String, pl.Date])
def test_the_filter_that_is_suggested_for_the_year_9999_works(kind):
    dates = pl.Series([date(2024, 1, 5), date.max, date(2024, 1, 6)]).cast(kind)
    rows = pl.DataFrame({"user": [1, 1, 1], "item": [1, 2, 3], "date": dates})
    with pytest.raises(InputError, match="outside the years") as error:
        clean(rows)
    condition = str(error.value).partition("such as ")[2].partition("'.")[0] + "'"
    assert clean(rows, LogSettings(filter=condition)).rows["item"].to_list() == ["1", "3"]


@pytest.mark.parametrize("kind", [pl.String, pl.Int64])
def test_the_filter_that_is_suggested_for_guests_works_on_numbers(kind):
    rows = pl.DataFrame({"user": [0] * 20 + [1, 2, 3, 4], "item": range(24)}).cast(kind)
    log = clean(rows)
    condition = describe_rows(log, Interactions.from_rows(log.rows))[1][0].text.partition(
        "`filter` "
    )[2]
    assert len(clean(rows, LogSettings(filter=condition.removesuffix("."))).rows) == 4
