"""What the log's own columns say of an item. Only its first row counts, so nothing later leaks."""

from collections.abc import Sequence

import polars as pl

from recs_core.data.attributes import ID
from recs_core.data.cells import as_text
from recs_core.data.columns import find_column
from recs_core.data.settings import LogSettings
from recs_core.errors import InputError

_TIME = "\0time"


def item_columns(settings: LogSettings, columns: Sequence[str]) -> list[str]:
    try:
        return list(dict.fromkeys(find_column(name, columns) for name in settings.item_columns))
    except InputError as error:
        raise InputError(f"item_columns: {error}") from None


class FirstRows:
    """Collects them a chunk at a time. Of equally early rows, the first in the alphabet counts."""

    def __init__(self, settings: LogSettings) -> None:
        self._settings = settings
        self._firsts: list[pl.DataFrame] = []

    def add(self, rows: pl.DataFrame, frame: pl.DataFrame, kept: pl.Series) -> None:
        """`rows` is `frame` as it was read."""
        if names := [name for name in item_columns(self._settings, frame.columns) if name != ID]:
            keys = rows.select(pl.col("item").alias(ID), pl.col("^time$").alias(_TIME))
            chunk = keys.with_columns(_as_one_text(frame[name]).alias(name) for name in names)
            both = pl.concat([*self._firsts, chunk.filter(kept)])
            self._firsts = [both.sort(both.columns, nulls_last=True).unique(ID, keep="first")]

    def table(self) -> pl.DataFrame | None:
        return self._firsts[0].drop(_TIME, strict=False) if self._firsts else None


def _as_one_text(cells: pl.Series) -> pl.Series:
    is_list = cells.dtype in (pl.List, pl.Array)
    return cells.cast(pl.List(pl.String)).list.join("|") if is_list else as_text(cells)
