"""A Polars or pandas frame that the user hands over, as a flat Polars frame."""

from contextlib import suppress
from typing import Any

import numpy as np
import polars as pl

from recs_core.errors import InputError
from recs_core.reading.cleaning.nesting import flatten
from recs_core.reading.cleaning.roles import HEAD_ROWS, candidates


def as_frame(frame: Any) -> pl.DataFrame:
    """From Polars or pandas, with nested keys as columns."""
    return flatten(frame.lazy() if hasattr(frame, "lazy") else _from_pandas(frame).lazy()).collect()


def _from_pandas(frame: Any) -> pl.DataFrame:
    if not hasattr(frame, "select_dtypes"):
        raise InputError(f"expected a Polars or pandas frame, not {type(frame).__name__}.")
    if not frame.columns.is_unique:
        raise InputError("two columns of the frame have the same name. Rename one.")
    has_time = candidates("time", list(map(str, frame.columns)))
    for level, name in () if has_time else enumerate(frame.index.names):
        if (index := frame.index.get_level_values(level)).dtype.kind == "M" and name not in frame:
            frame = frame.assign(**{str(name or "index"): index})
    # Arrow refuses a column of mixed Python objects, such as the ids 7 and "85123A".
    objects = [name for name, kind in frame.dtypes.items() if str(kind) == "object"]
    mixed = {name: "string" for name in objects if not _is_nested(frame[name])}
    return pl.from_pandas(frame.astype(mixed).rename(columns=str))


def _is_nested(cells: Any) -> bool:
    """Whether a pandas column holds lists or dicts that Arrow can give one type."""
    if any(isinstance(cell, list | dict | np.ndarray) for cell in cells.head(HEAD_ROWS)):
        with suppress(TypeError, ValueError, NotImplementedError, OverflowError):
            return pl.Series(pl.from_pandas(cells)).dtype.is_nested()
    return False
