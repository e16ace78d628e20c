"""Each row's weight and segments, from the columns that the settings name."""

from collections.abc import Sequence

import polars as pl

from recs_core.data.cells import as_numbers, as_text, refuse_any
from recs_core.data.columns import find_column
from recs_core.data.details import WEIGHT
from recs_core.data.settings import IN_SETTINGS, LogSettings
from recs_core.errors import InputError


def detail_columns(settings: LogSettings, columns: Sequence[str]) -> list[str]:
    """The log's columns that the details come from."""
    return [*summed_columns(settings, columns), *_segment_columns(settings, columns)]


def summed_columns(settings: LogSettings, columns: Sequence[str]) -> list[str]:
    """Those behind the weight."""
    return list(_weight_columns(settings, columns).values())


def read_segments(frame: pl.DataFrame, settings: LogSettings) -> list[pl.Series]:
    columns = _segment_columns(settings, frame.columns)
    return [as_text(frame[name]).fill_null("(empty)").alias(f"{name}=") for name in columns]


def read_weights(frame: pl.DataFrame, settings: LogSettings, kept: pl.Series) -> pl.Series:
    """Only the `kept` rows need to have one."""
    numbers = pl.DataFrame(
        as_numbers(frame[column].zip_with(kept, frame[column].clear(1)), settings).alias(name)
        for name, column in _weight_columns(settings, frame.columns).items()
    )
    try:
        formula = pl.sql_expr(str(settings.weight)).cast(pl.Float64).alias(WEIGHT)
        weights = numbers.with_columns(formula)[WEIGHT]
    except pl.exceptions.PolarsError as error:
        raise _unusable(settings, error) from None
    refuse_any(
        kept & ~(weights.is_finite() & (weights >= 0)).fill_null(False),
        weights.cast(pl.String).fill_null("").alias(str(settings.weight)),
        "is no weight, which must be a number from 0 up. Leave such rows out with `filter`, or "
        f"write GREATEST({settings.weight}, 0).",
    )
    return weights


def _weight_columns(settings: LogSettings, columns: Sequence[str]) -> dict[str, str]:
    if settings.weight is None:
        return {}
    if settings.weight in columns and not settings.weight.isidentifier():
        raise _unusable(settings, InputError("a name like this needs double quotes"))
    try:
        if not (names := pl.sql_expr(settings.weight).meta.root_names()):
            raise InputError("it names no column")
        return {name: find_column(name, columns) for name in names}
    except (pl.exceptions.PolarsError, InputError) as error:
        raise _unusable(settings, error) from None


def _segment_columns(settings: LogSettings, columns: Sequence[str]) -> list[str]:
    try:
        return list(dict.fromkeys(find_column(name, columns) for name in settings.segments))
    except InputError as error:
        raise InputError(f"segments: {error}") from None


def _unusable(settings: LogSettings, error: Exception) -> InputError:
    return InputError(
        f"weight {settings.weight!r} cannot be used: {str(error).splitlines()[0].rstrip('.')}. "
        f'Write it {IN_SETTINGS} as SQL, such as Quantity * "Unit Price".'
    )
