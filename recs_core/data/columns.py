"""Finding a column by the name that a user gives it."""

import re
from collections.abc import Sequence

from recs_core.errors import InputError, unknown


def normalize_header(name: str) -> str:
    """A header without its case, punctuation or RecBole type, as in `user_id:token`."""
    return re.sub(r":(token|float)(_seq)?$|[\W_]", "", name.strip().casefold())


def find_column(wanted: str | int, columns: Sequence[str]) -> str:
    """The column with this name or, failing that, at this position from 1."""
    if isinstance(wanted, str):
        if wanted in columns:
            return wanted
        alike = [
            column for column in columns if normalize_header(column) == normalize_header(wanted)
        ]
        if len(alike) == 1:
            return alike[0]
        if not wanted.isdecimal():
            raise unknown("column", wanted, columns)
    if not 1 <= int(wanted) <= len(columns):
        raise InputError(f"there is no column {wanted}: positions run from 1 to {len(columns)}.")
    return columns[int(wanted) - 1]
