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

_TEXT_WORDS = ("CONCAT", "TEXT", "VARCHAR")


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

    # Only the condition knows that `zip = '007'` wants text and `price > 9` a number. So a column
    # starts as text if it stands beside text, and as few change type as the condition requires.
    query = f"SELECT ({settings.filter}\n) AND TRUE AS passes FROM self"
    numeric = typed.keys() - _beside_text(str(settings.filter))
    failures = []
    for count in range(len(typed) + 1):
        for changed in combinations(typed, count):
            columns = pl.DataFrame(given | {name: typed[name] for name in numeric ^ set(changed)})
            try:
                return columns.sql(query).to_series().fill_null(False)
            except pl.exceptions.PolarsError as error:
                failures.append(error)
    if fault and any("numeric" in str(failure) for failure in failures):
        raise CellError(fault.row, f"filter {settings.filter!r} cannot be used: {fault.problem}")
    raise _unusable(settings.filter, failures[0])


def _beside_text(condition: str) -> set[str]:
    """The names that share a comparison with quoted text, or with an operation on text."""
    names: set[str] = set()
    clause: list[str] = []
    for token in [*re.findall(r"""'[^']*'|"[^"]*"|\w+|\|\|""", condition), "AND"]:
        if token.upper() not in ("AND", "OR", "THEN"):
            clause.append(token)
            continue
        if any(word[0] in "'|" or word.upper() in _TEXT_WORDS for word in clause):
            names.update(word.strip('"') for word in clause)
        clause = []
    return names


def _numbers(text: pl.Series, settings: LogSettings) -> pl.Series:
    integers = text.cast(pl.Int64, strict=False)
    return integers if integers.null_count() == text.null_count() else as_numbers(text, settings)


def _unusable(condition: str | None, error: Exception) -> InputError:
    return InputError(
        f"filter {condition!r} cannot be used: {str(error).splitlines()[0].rstrip('.')}. "
        f"Write it {IN_SETTINGS} as SQL, such as \"Unit Price\" > 0 AND country = 'FR'."
    )
