from datetime import date, datetime

import numpy as np
import polars as pl
import pytest

from recs_core.data.settings import LogSettings
from recs_core.errors import InputError
from recs_core.reading.cleaning.times import as_times

SECOND = 10**9
MIDNIGHT = 1_292_198_400 * SECOND  # 2010-12-13, UTC
MORNING = MIDNIGHT + (8 * 60 + 26) * 60 * SECOND


def times(*cells, **settings):
    return as_times(pl.Series("when", cells), LogSettings(**settings)).to_list()


@pytest.mark.parametrize(
    "cell",
    [
        *(1292228760, 1292228760000, 1292228760000000, 1292228760000000000, 1292228760.0),
        *("1292228760", "1292228760000", "1292228760.0", "1.29222876e9", "20101213082600"),
        *("2010-12-13 08:26:00", "2010-12-13T08:26", "2010-12-13T08:26:00.000Z"),
        *("2010-12-13T10:26:00+02:00", "2010-12-13 03:26:00-0500", "2010-12-13 08:26:00 UTC"),
        *("13/12/2010 08:26", "12/13/2010 8:26 AM", "13.12.10 08:26", "13 Dec 2010 08:26"),
        *("1.292.228.760", "40525.351389", datetime(2010, 12, 13, 8, 26)),
    ],
)
def test_every_spelling_of_a_moment_gives_the_same_time(cell):
    assert times(cell, None) == [MORNING, None]


@pytest.mark.parametrize("cell", ["2010-12-13", 20101213, "December 13, 2010", date(2010, 12, 13)])
def test_a_date_is_its_midnight(cell):
    assert times(cell) == [MIDNIGHT]


@pytest.mark.parametrize("cell", [MORNING + 1, str(MORNING + 1), "2010-12-13T08:26:00.000000001Z"])
def test_no_nanosecond_is_lost(cell):
    assert times(cell) == [MORNING + 1]


def test_fractions_of_a_second_are_kept():
    assert times("1292228760.25", "1292228760") == [MORNING + SECOND // 4, MORNING]


def test_iso_forms_may_be_mixed():
    assert times("2010-12-13", "2010-12-13T09:26+01:00") == [MIDNIGHT, MORNING]


def test_one_row_settles_day_or_month_first_for_the_whole_column():
    first = MORNING - 12 * 86_400 * SECOND
    assert times(*["01/12/2010 08:26"] * 99, "13/12/2010 08:26")[0] == first
    assert times(*["12/01/2010 08:26"] * 99, "12/13/2010 08:26")[0] == first
    assert times("01/12/2010 08:26", time_format="%d/%m/%Y %H:%M") == [first]


def test_a_given_unit_is_not_second_guessed():
    assert times(5, time_format="ms") == [5_000_000]


@pytest.mark.parametrize(
    ("cells", "message"),
    [
        (["01/12/2010 08:26"], "row 1.*day or the month first.*time_format"),
        (["13/12/2010", "12/13/2010"], "row 2.*not a time like the others"),
        (["2010-12-13", "soon"], "row 2: 'soon' in column 'when'"),
        (["2010-12-13", "9999-12-31"], "row 2"),
        ([np.float32(1292228760)], "32-bit float"),
        ([date(9999, 12, 31)], "outside the years"),
        ([1292228760000, 1292228760000, 1292228760], "row 3.*another unit"),
        ([1292228760, 1292228760, 1292228760000], "row 3.*not a Unix time in s"),
    ],
)
def test_doubtful_times_are_refused_with_their_row(cells, message):
    with pytest.raises(InputError, match=message):
        times(*cells)


@pytest.mark.parametrize("form", ["%Y", "%Q", "%H", "seconds"])
def test_a_wrong_format_is_refused(form):
    with pytest.raises(InputError, match="time_format"):
        times("2010-12-13", time_format=form)


@pytest.mark.parametrize("bad", ["0", "20240230"])
def test_one_bad_cell_does_not_turn_compact_dates_into_unix_times(bad):
    with pytest.raises(InputError, match=f"'{bad}'.*is not a time like the others"):
        as_times(pl.Series("day", ["20240105", "20240106", bad]), LogSettings())
