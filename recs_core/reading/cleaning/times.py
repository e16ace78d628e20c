"""A column of times, however it was written, as nanoseconds since the epoch in UTC."""

import re
from typing import Literal

import polars as pl

from recs_core.data.cells import AmbiguousCellError, as_numbers, as_text, refuse_any
from recs_core.data.settings import IN_SETTINGS, LogSettings
from recs_core.errors import InputError

_NANOSECONDS = {"s": 10**9, "ms": 10**6, "us": 10**3, "ns": 1}
_LAST_SECOND = 9_200_000_000  # Int64 nanoseconds end in 2262.
_DATE_SECONDS = (-62_135_596_800, 253_402_300_799)  # The years 1 to 9999.
_SPREADSHEET_1970, _SPREADSHEET_2100 = 25_569, 73_051  # Days since 1899-12-30.
_ADVICE = f"Set time_format {IN_SETTINGS}, or pass another column or none to --time."
_UNLIKE = f"is not a time like the others. {_ADVICE}"
_OUTSIDE = (
    "is outside the years 1678 to 2261. Correct it, or drop its row with a `filter` on its text, "
    "such as CAST(date AS TEXT) NOT LIKE '9999%'."
)

_CLOCKS = [
    f"{gap}{clock}{zone}"
    for clock in ("%H:%M:%S%.f", "%H:%M", "%I:%M:%S %p", "%I:%M %p")
    for gap in (" ", "T", ", ")
    for zone in ("", "%#z", " UTC", " GMT")
]
_PLAIN_DATES = [
    *("%Y-%m-%d", "%Y/%m/%d", "%Y.%m.%d", "%d %B %Y", "%B %d, %Y", "%B %d %Y"),
    *("%d-%b-%Y", "%d-%b-%y", "%a, %d %b %Y"),
]
_DAY_FIRST = [f"%d{gap}%m{gap}{year}" for year in ("%Y", "%y") for gap in "/.-"]
_MONTH_FIRST = [f"%m{gap}%d{gap}{year}" for year in ("%Y", "%y") for gap in "/.-"]
_NUMBER = re.compile(r"[-+]?(\d{1,3}([.,\s]\d{3})+|\d+)([.,]\d*)?([eE][-+]?\d+)?")
_DATE = (  # with dots it needs its century, or a version number would pass
    r"\d[-/]\d\d?[-/]\d|\d{4}\.\d\d?\.\d|\d\.\d\d?\.\d{4}"
    r"|\d[ -][A-Za-z]{3,9}[ -]\d\d|[A-Za-z]{3} \d\d?,? \d{4}"
)
_HOUR = 3600 * 10**9
_WITH_CLOCK = r"\d:\d\d|^(19|20)\d{10}(\d\d)?$|^\d{5}[.,]\d"
"""The last are a compact time, and a spreadsheet's."""
_COMPACT = {8: "%Y%m%d", 12: "%Y%m%d%H%M", 14: "%Y%m%d%H%M%S"}


def as_times(cells: pl.Series, settings: LogSettings) -> pl.Series:
    """Int64 nanoseconds, null where empty. A clock without an offset is that of `timezone`."""
    times = as_written_times(cells, settings)
    if settings.timezone == "UTC":
        return times

    def in_zone(clock: pl.Series) -> pl.Series:
        moments = clock.cast(pl.Datetime("ns")).dt.replace_time_zone(
            settings.timezone, ambiguous="earliest", non_existent="null"
        )
        return moments.dt.epoch("ns")

    local = in_zone(times).fill_null(in_zone(times - _HOUR) + _HOUR)  # in an hour that is skipped
    return local.zip_with(_is_local(cells, settings.time_format or ""), times)


def _is_local(cells: pl.Series, form: str) -> pl.Series:
    """Whether each has a clock and no offset. A date alone and a Unix time have no zone."""
    if cells.dtype in (pl.Datetime, pl.Date) or form:
        is_naive = isinstance(cells.dtype, pl.Datetime) and not cells.dtype.time_zone
        has_bare_clock = re.search("%[HITR]", form) and not re.search("%[zZ]", form)
        return pl.repeat(bool(is_naive or has_bare_clock), len(cells), eager=True)
    text = as_text(cells).fill_null("")
    return text.str.contains(_WITH_CLOCK) & ~text.str.contains(r"\d:\d\d.*(Z|UTC|GMT|[+-]\d\d)")


def are_dates(cells: pl.Series, times: pl.Series) -> bool:
    """Whether these were written without a time of day."""
    if isinstance(cells.dtype, pl.Datetime) or (times % (24 * _HOUR)).max():
        return False
    return not as_text(cells).str.contains(rf"{_WITH_CLOCK}|^\d{{9}}").any()


def as_written_times(cells: pl.Series, settings: LogSettings) -> pl.Series:
    """The same, but a time without an offset is taken as UTC."""
    if cells.dtype in (pl.Datetime, pl.Date):
        _refuse_outside(cells)
        return cells.dt.epoch("ns")
    cells = cells if cells.dtype.is_numeric() else as_text(cells)
    given = settings.time_format
    if given and given not in _NANOSECONDS:
        times = _with_python_format(as_text(cells), given)
        bad = times.is_null() & cells.is_not_null()
        _refuse_distant_years(bad, as_text(cells))
        refuse_any(bad, cells, f"does not match time_format {given!r}. {_ADVICE}")
        return times
    first = cells.drop_nulls().head(1)
    if first.is_empty():
        return cells.cast(pl.Int64)
    if not (given or cells.dtype.is_numeric() or is_number(first[0])):
        return _from_text(cells)
    digits = as_text(first).fill_null("")[0]
    if not given and digits.startswith(("19", "20")) and len(digits) in _COMPACT:
        times = _with_format(as_text(cells), _COMPACT[len(digits)])
        if 2 * times.count() > cells.count():
            refuse_any(times.is_null() & cells.is_not_null(), cells, _UNLIKE)
            return times
    return _from_numbers(cells, settings)


def _refuse_outside(moments: pl.Series) -> None:
    """One that was stored in the wrong unit, or as infinity, cannot even be shown as a date."""
    stored = moments.to_physical()
    is_timed = isinstance(moments.dtype, pl.Datetime)
    unit = _NANOSECONDS[moments.dtype.time_unit] / 1e9 if is_timed else 86_400  # type: ignore[attr-defined]
    seconds = stored.cast(pl.Float64) * unit
    if (outside := seconds.abs() > _LAST_SECOND).any():
        is_date = seconds.filter(outside).is_between(*_DATE_SECONDS)[0]
        refuse_any(outside, moments if is_date else stored, _OUTSIDE)


def holds_times(cells: pl.Series, numbers_too: bool) -> bool:
    """Whether these first cells are all dates or, with `numbers_too`, such numbers."""
    while cells.dtype == pl.List:
        cells = cells.explode(empty_as_null=True)
    if cells.dtype != pl.String:
        return cells.dtype in (pl.Datetime, pl.Date)
    if (text := as_text(cells).drop_nulls()).is_empty():
        return False
    if text.str.contains(_DATE).all():
        return any(not times.has_nulls() for times in _day_or_month_first(text))
    numbers = text.cast(pl.Float64, strict=False).fill_null(0)
    as_unix = ((numbers * ns).is_between(7.9e17, 4.1e18) for ns in _NANOSECONDS.values())
    as_digits = text.str.contains(r"^(19|20)\d\d(0[1-9]|1[0-2])[0-3]\d(\d{4}|\d{6})?$")
    return numbers_too and any(fits.sum() >= 0.9 * len(text) for fits in (as_digits, *as_unix))


def is_number(text: str) -> bool:
    """Whether this looks like a number, with either decimal mark, and not like a date."""
    return _NUMBER.fullmatch(text.strip()) is not None


def _from_numbers(cells: pl.Series, settings: LogSettings) -> pl.Series:
    numbers = as_numbers(cells, settings, _ADVICE)
    size = numbers.abs()
    if cells.dtype == pl.Float32:
        refuse_any(size >= 2**24, cells, "is a 32-bit float, too coarse for a time. Use integers.")
    unit = settings.time_format
    if unit is None:
        if numbers.is_between(_SPREADSHEET_1970, _SPREADSHEET_2100).all():
            return ((numbers - _SPREADSHEET_1970) * 86_400).round().cast(pl.Int64) * 10**9
        typical = size.to_frame().select(pl.first().median()).item()
        # 1e11 is 1973 in the next finer unit and the year 5138 in this one.
        unit = next((u for u, ns in _NANOSECONDS.items() if typical * ns < 1e20), "ns")
        coarser = (size >= 1e8) & (size < typical / 100)
        refuse_any(coarser, cells, f"is in another unit than the rest, which are {unit}. {_ADVICE}")
    scale = _NANOSECONDS[unit]
    refuse_any(size > _LAST_SECOND * 1e9 / scale, cells, f"is not a Unix time in {unit}. {_ADVICE}")
    # Integers never pass through a float, which cannot hold today's nanoseconds.
    exact = (numbers.clear(len(cells)) if cells.dtype.is_float() else cells).cast(
        pl.Int64, strict=False
    )
    if exact.null_count() == cells.null_count() and not cells.dtype.is_decimal():
        return exact * scale
    whole = numbers.floor()
    fraction = ((numbers - whole).round(6) * scale).round().cast(pl.Int64)
    times = whole.cast(pl.Int64) * scale + fraction
    return (exact * scale).zip_with((fraction == 0) & exact.is_not_null(), times)


def _day_or_month_first(text: pl.Series) -> tuple[pl.Series, pl.Series]:
    plain = _fill(pl.Series(text.name, dtype=pl.Int64).clear(len(text)), text, _PLAIN_DATES)
    return _fill(plain, text, _DAY_FIRST), _fill(plain, text, _MONTH_FIRST)


def _refuse_distant_years(unread: pl.Series, text: pl.Series) -> None:
    if not unread.any():
        return
    year = text.str.extract(r"(?:^|[-/. ])(\d{4})(?:$|[-/. T,])").cast(pl.Int32, strict=False)
    refuse_any(unread & ~year.is_between(1678, 2261), text, _OUTSIDE)


def _from_text(text: pl.Series) -> pl.Series:
    day_first, month_first = _day_or_month_first(text)
    times = min(day_first, month_first, key=pl.Series.null_count)
    unread = times.is_null() & text.is_not_null()
    _refuse_distant_years(unread, text)
    refuse_any(unread, text, _UNLIKE)
    if day_first.null_count() == month_first.null_count():
        refuse_any(
            day_first != month_first,
            text,
            "could have the day or the month first, and no other row settles it. "
            f'Set time_format, such as "%d/%m/%Y %H:%M" or "%m/%d/%Y", {IN_SETTINGS}.',
            AmbiguousCellError,
        )
    return times


def _fill(times: pl.Series, text: pl.Series, dates: list[str]) -> pl.Series:
    """Fill the gaps in `times` with each format that a sample of the unread text calls for."""
    formats = [date + clock for date in dates for clock in ("", *_CLOCKS)]
    while times.null_count() > text.null_count():
        unread = text.filter(times.is_null() & text.is_not_null())
        sample = unread.gather_every(len(unread) // 20 + 1).to_frame()
        fits = sample.select(**{f: _parse(f, "us").dt.year().max() > 1677 for f in formats})
        fitting = next((column.name for column in fits if column.item()), None)
        if fitting is None:
            break
        formats.remove(fitting)
        times = times.fill_null(_with_format(text, fitting))
    return times


def _with_python_format(text: pl.Series, form: str) -> pl.Series:
    """Polars differs from Python: its %f counts nanoseconds, its %Z is ignored, its %z has no Z."""
    codes = re.findall(r"%%|\.%f|%.|.", form, re.DOTALL)
    if "%f" in codes:  # Polars reads a fraction only together with its point
        before = codes[codes.index("%f") - 1]
        if before not in (",", ":"):
            raise InputError(f"time_format {form!r} needs a point, comma or colon before %f.")
        text = text.str.replace(rf"(\d:\d\d:\d\d){before}(\d)", "$1.$2")
        return _with_python_format(text, form.replace(f"{before}%f", ".%f"))
    if "%Z" in codes:
        text = text.str.replace("GMT", "UTC")
        if "%z" not in codes:
            problem = "has a zone name other than UTC or GMT, which is ambiguous. Write offsets."
            refuse_any(~text.str.contains(r"UTC($|\s)"), text, problem)
    same = {".%f": "%.f", "%z": "%#z"}
    return _with_format(text, "".join(same.get(code, code) for code in codes))


def _with_format(text: pl.Series, form: str) -> pl.Series:
    # Nanoseconds wrap around silently, so the range is checked in microseconds.
    year = _parse(form, "us").dt.year()
    times = pl.when(year.is_between(1678, 2261)).then(_parse(form, "ns").dt.epoch("ns"))
    try:
        return text.to_frame().select(times).to_series()
    except (pl.exceptions.PolarsError, ValueError) as error:
        reason = str(error).splitlines()[0]
        raise InputError(f"time_format {form!r} cannot be used: {reason}") from None


def _parse(form: str, unit: Literal["us", "ns"]) -> pl.Expr:
    return pl.first().str.to_datetime(form, time_unit=unit, time_zone="UTC", strict=False)
