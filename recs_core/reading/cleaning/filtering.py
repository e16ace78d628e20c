"""The user's SQL condition, on columns that were read as text."""

import re
from collections.abc import Sequence
from itertools import combinations

import polars as pl

from recs_core.data.cells import CellError, as_numbers, as_text
from recs_core.data.columns import find_column
from recs_core.data.settings import IN_SETTINGS, LogSettings
from recs_core.errors import InputError
from recs_core.reading.cleaning.times import as_written_times

_AS_TEXT = r'col\("{}"\)\.(strict_)?cast\(String\)'


def filter_columns(
    condition: str | None, columns: Sequence[str], key: str = "filter"
) -> dict[str, str]:
    """The column behind each name in the condition."""
    try:
        names = pl.sql_expr(condition).meta.root_names() if condition else []
        return {name: find_column(name, columns) for name in names}
    except (pl.exceptions.PolarsError, InputError) as error:
        raise _unusable(key, condition, error) from None


def passes(
    frame: pl.DataFrame, settings: LogSettings, time: str | None, key: str = "filter"
) -> pl.Series:
    """Whether each row meets `settings.filter`, which a message calls `key`. As in SQL, an unknown
    answer is no."""
    given: dict[str, pl.Series] = {}
    typed: dict[str, pl.Series] = {}
    fault: CellError | None = None
    for name, column in filter_columns(settings.filter, frame.columns, key).items():
        cells = frame[column]
        given[name] = as_text(cells) if cells.dtype == pl.String else cells
        if column == time and re.search(r"'\d{4}-\d\d-\d\d[ T']", settings.filter or ""):
            given[name] = as_written_times(cells, settings).cast(pl.Datetime("ns"))
        elif cells.dtype == pl.String:
            try:
                typed[name] = _numbers(given[name], settings)
            except CellError as error:
                fault = fault or error

    # Only the condition knows that `zip = '007'` wants text and `price > 9` a number. So convert
    # as many columns as its types allow, but none that it would turn back into text.
    query, failures = f"SELECT ({settings.filter}\n) AND TRUE AS passes FROM self", []
    for count in range(len(typed), -1, -1):
        for names in combinations(typed, count):
            columns = pl.LazyFrame(given | {name: typed[name] for name in names})
            try:
                plan = (result := columns.sql(query)).explain()
                if not any(re.search(_AS_TEXT.format(re.escape(name)), plan) for name in names):
                    kept = result.collect().to_series().fill_null(False)
                    _refuse_ordering_as_text(key, str(settings.filter), typed.keys() - set(names))
                    return kept
            except pl.exceptions.PolarsError as error:
                failures.append(error)
    if fault and "numeric" in str(failures[-1]):
        raise CellError(fault.row, f"{key} {settings.filter!r} cannot be used: {fault.problem}")
    raise _unusable(key, settings.filter, failures[-1])


def _refuse_ordering_as_text(key: str, condition: str, names: set[str]) -> None:
    """As text, 9 is more than 10. Beside a quoted value that is meant, and otherwise it is not."""
    for name in names:
        column = rf'"?\b{re.escape(name)}\b"?'
        sign = r"(?<![<>])[<>]=?+(?!>)"
        if re.search(rf"[^'\s]\s*{sign}\s*{column}|{column}\s*{sign}\s*[^'\s]", condition):
            raise InputError(
                f"{key} {condition!r} uses {name!r} both as text and as a number. Write "
                f"CAST({name} AS DOUBLE) for the number, or IS NOT NULL to test for an empty cell."
            )


def _numbers(text: pl.Series, settings: LogSettings) -> pl.Series:
    integers = text.cast(pl.Int64, strict=False)
    return integers if integers.null_count() == text.null_count() else as_numbers(text, settings)


def _unusable(key: str, condition: str | None, error: Exception) -> InputError:
    return InputError(
        f"{key} {condition!r} cannot be used: {str(error).splitlines()[0].rstrip('.')}. "
        f"Write it {IN_SETTINGS} as SQL, such as \"Unit Price\" > 0 AND country = 'FR'."
    )
