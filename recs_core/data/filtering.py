"""The user's SQL condition, on columns that were read as text."""

import re
from collections.abc import Sequence
from itertools import combinations

import polars as pl

from recs_core.data.cells import CellError, as_numbers, as_text
from recs_core.data.roles import find_column
from recs_core.data.settings import IN_SETTINGS, LogSettings
from recs_core.data.times import as_times
from recs_core.errors import InputError


def filter_columns(condition: str | None, columns: Sequence[str]) -> dict[str, str]:
    """The column behind each name in the condition."""
    try:
        names = pl.sql_expr(condition).meta.root_names() if condition else []
        return {name: find_column(name, columns) for name in names}
    except (pl.exceptions.PolarsError, InputError) as error:
        raise _unusable(condition, error) from None


def passes(frame: pl.DataFrame, settings: LogSettings, time: str | None) -> pl.Series:
    """Whether each row meets `settings.filter`. As in SQL, an unknown answer is no."""
    given: dict[str, pl.Series] = {}
    typed: dict[str, pl.Series] = {}
    fault: CellError | None = None
    for name, column in filter_columns(settings.filter, frame.columns).items():
        cells = frame[column]
        given[name] = as_text(cells) if cells.dtype == pl.String else cells
        if column == time and re.search(r"'\d{4}-\d\d-\d\d[ T']", settings.filter or ""):
            given[name] = as_times(cells, settings).cast(pl.Datetime("ns"))
        elif cells.dtype == pl.String:
            try:
                typed[name] = _numbers(given[name], settings)
            except CellError as error:
                fault = fault or error

    # Only the condition knows that `zip = '007'` wants text and `price > 9` a number, so
    # convert as many columns as its types allow.
    query = f"SELECT ({settings.filter}\n) AND TRUE AS passes FROM self"
    for count in range(len(typed), -1, -1):
        for names in combinations(typed, count):
            columns = pl.DataFrame(given | {name: typed[name] for name in names})
            try:
                return columns.sql(query).to_series().fill_null(False)
            except pl.exceptions.PolarsError as error:
                failure = error
    if fault and "numeric" in str(failure):
        raise CellError(fault.row, f"filter {settings.filter!r} cannot be used: {fault.problem}")
    raise _unusable(settings.filter, failure)


def _numbers(text: pl.Series, settings: LogSettings) -> pl.Series:
    integers = text.cast(pl.Int64, strict=False)
    return integers if integers.null_count() == text.null_count() else as_numbers(text, settings)


def _unusable(condition: str | None, error: Exception) -> InputError:
    return InputError(
        f"filter {condition!r} cannot be used: {str(error).splitlines()[0].rstrip('.')}. "
        f"Write it {IN_SETTINGS} as SQL, such as \"Unit Price\" > 0 AND country = 'FR'."
    )
