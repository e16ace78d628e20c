"""Rows of items in groups: the layout that a log, a batch of requests and their answers share."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
import polars as pl
from numpy.typing import NDArray

from recs_core.numerics.arrays import Float64Array, Indices, Int64Array, Mask, offsets
from recs_core.numerics.kernels import kernel
from recs_core.numerics.large_arrays import selected

MAX_VALUE = 1e12
_NO_TIMES = np.empty(0, np.int64)


@dataclass(frozen=True, eq=False)
class Rows:
    """Group g belongs to the user `user_ids[g]`, and has the rows `indptr[g]:indptr[g + 1]`."""

    user_ids: pl.Series
    item_ids: pl.Series
    indptr: Int64Array
    items: Indices
    values: Float64Array
    times: Int64Array | None = None
    """Nanoseconds since the epoch."""
    new_items: int = 0
    """How many items, the last of `item_ids`, have attributes and no train row."""
    details: pl.DataFrame | None = None
    """Each row's weight and segments, if the settings name any. Train rows have none."""

    def __len__(self) -> int:
        return len(self.items)

    @property
    def count(self) -> int:
        """The number of groups."""
        return len(self.indptr) - 1

    @cached_property
    def n_items(self) -> int:
        return len(self.item_ids)

    @cached_property
    def lengths(self) -> Int64Array:
        """The number of rows in each group."""
        return np.diff(self.indptr)

    @property
    def times_or_empty(self) -> Int64Array:
        """For kernels, which cannot take None."""
        return _NO_TIMES if self.times is None else self.times

    def groups(self) -> Indices:
        """The group of each row."""
        return np.repeat(np.arange(self.count, dtype=np.int32), self.lengths)

    def rows_of(self, group: int) -> tuple[Indices, Float64Array]:
        """One group's items and values."""
        rows = slice(self.indptr[group], self.indptr[group + 1])
        return self.items[rows], self.values[rows]

    def count_by_group(self, rows: Mask) -> Int64Array:
        return _count_by_group(self.indptr, rows)

    def to_rows(self) -> pl.DataFrame:
        """The rows with their original ids."""
        rows = pl.DataFrame(
            {
                "user": self.user_ids.gather(self.groups()),
                "item": self.item_ids.gather(self.items),
                "value": self.values,
            }
        )
        rows = rows if self.times is None else rows.with_columns(time=pl.Series(self.times))
        return rows if self.details is None else rows.hstack(self.details)

    def only(self, rows: Mask) -> Self:
        """Only these rows, over the same groups and items."""
        return self._with_rows(rows, self.count_by_group(rows), self.user_ids)

    def span(self, groups: slice) -> Self:
        """Consecutive groups, over the same items."""
        start, stop, _ = groups.indices(self.count)
        rows = slice(self.indptr[start], self.indptr[stop])
        return self._with_rows(rows, self.lengths[start:stop], self.user_ids[start:stop])

    def take(self, groups: NDArray[Any], user_ids: pl.Series | None = None) -> Self:
        """These groups, over the same items. The group `count` stands for one with no rows."""
        starts = self.indptr[groups]
        lengths = self.indptr[np.minimum(groups + 1, self.count)] - starts
        user_ids = self.user_ids.gather(groups) if user_ids is None else user_ids
        return self.stretches(starts, lengths, user_ids)

    def stretches(self, starts: Int64Array, lengths: Int64Array, user_ids: pl.Series) -> Self:
        """New groups, each of consecutive rows. They may overlap."""
        shifts = np.repeat(starts - offsets(lengths)[:-1], lengths)
        return self._with_rows(shifts + np.arange(len(shifts)), lengths, user_ids)

    def reordered(self, order: Int64Array) -> Self:
        """The same rows, each moved within its group."""
        return self._with_rows(order, self.lengths, self.user_ids)

    def first_rows(self, keys: Indices) -> Int64Array:
        """For each row, the first of its group that has the same key, such as the same item."""
        return _first_rows(self.indptr, keys, int(keys.max(initial=0)) + 1)

    def without_new_items(self) -> Self:
        return self._without_new_items if self.new_items else self

    @cached_property
    def _without_new_items(self) -> Self:
        n_old = self.n_items - self.new_items
        is_old = self.items < n_old
        rows = self if is_old.all() else self.only(is_old)
        return replace(rows, item_ids=self.item_ids.head(n_old), new_items=0)

    def _with_rows(
        self, rows: NDArray[Any] | slice, lengths: Int64Array, user_ids: pl.Series
    ) -> Self:
        details = self.details
        if details is not None:
            is_mask = not isinstance(rows, slice) and rows.dtype == bool
            details = details.filter(rows) if is_mask else details[rows]  # type: ignore[arg-type]
        return replace(
            self,
            details=details,
            user_ids=user_ids,
            indptr=offsets(lengths),
            items=selected(self.items, rows),
            values=selected(self.values, rows),
            times=None if self.times is None else selected(self.times, rows),
        )


@kernel
def _count_by_group(indptr: Int64Array, rows: Mask) -> Int64Array:
    counts = np.zeros(len(indptr) - 1, np.int64)
    for group in range(len(counts)):
        for row in range(indptr[group], indptr[group + 1]):
            counts[group] += rows[row]
    return counts


@kernel
def _first_rows(indptr: Int64Array, keys: Indices, n_keys: int) -> Int64Array:
    firsts = np.empty(len(keys), np.int64)
    first_with = np.full(n_keys, -1)
    for group in range(len(indptr) - 1):
        for row in range(indptr[group], indptr[group + 1]):
            if first_with[keys[row]] < indptr[group]:
                first_with[keys[row]] = row
            firsts[row] = first_with[keys[row]]
    return firsts
