"""A stage's result, together with what its checks found."""

from collections.abc import Collection, Mapping
from typing import Generic, NamedTuple, TypeVar

import polars as pl

from recs_core.errors import IntegrityError

Value = TypeVar("Value")


class Checked(NamedTuple, Generic[Value]):
    value: Value
    offenders: Mapping[str, pl.DataFrame]
    """For each check, the rows that fail it."""
    only_warn: Collection[str] = ()

    def require(self) -> Value:
        """The value, if it passed every check that blocks."""
        for check, rows in self.offenders.items():
            if len(rows) and check not in self.only_warn:
                example = rows.row(0, named=True)
                raise IntegrityError(f"{check} fails in {len(rows):,} rows, such as {example}.")
        return self.value
