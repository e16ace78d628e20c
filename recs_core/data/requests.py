"""What a retriever is given, and what it should find. A user may make several requests."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple, Self

import numpy as np
import polars as pl
from numpy.typing import NDArray

from recs_core.data.interactions import Interactions
from recs_core.data.rows import Rows
from recs_core.numerics.arrays import Float64Array, Indices, Int64Array, Mask
from recs_core.numerics.kernels import kernel

TIMELESS_SHARE = 0.1
"""Of what a model learns from, so much goes without its times, as a `history` may come."""


@dataclass(frozen=True, eq=False)
class Requests(Rows):
    """Each group of rows is what one request knows, oldest first and over the train items: its
    user's history, and then any context."""

    now: int | None = None
    """When they are made. Without it, each is made at the time of its last row."""
    train_users: Indices | None = None
    """If the histories are the users' own train rows, each one's place among the train users."""
    in_context: Mask | None = None
    """Which rows were just chosen. It is None under the placement `user`."""

    @classmethod
    def of_train_users(cls, train: Interactions) -> Self:
        """One for every train user. It shares their rows, and copies none."""
        rows = (train.indptr, train.items, train.values, train.times)
        users = np.arange(train.n_users, dtype=np.int32)
        return cls(train.user_ids, train.item_ids, *rows, train.new_items, None, train.now, users)

    @classmethod
    def of_users(cls, train: Interactions, user_ids: pl.Series) -> Self:
        """One for each of these users. One who has no train rows is cold."""
        return cls.of_train_users(train).take(train.positions(user_ids), user_ids)

    @property
    def is_cold(self) -> Mask:
        """Which of them have no history."""
        return np.asarray(self.lengths == 0)

    @cached_property
    def context(self) -> Self:
        """The requests without their histories; but under the placement `user`, with them."""
        return self if self.in_context is None else self.only(self.in_context)

    def with_context(
        self, indptr: Int64Array, items: Indices, end: int, is_marked: bool = True
    ) -> Self:
        """A caller names a context's items and nothing else. So wherever it is judged or served,
        each has the value 1 and the request's time, which is the train rows' `end` if none is set.
        """
        moment = end if self.now is None else self.now
        own = (self.indptr, self.items, self.values, self.times_or_empty)
        indptr, items, values, times, in_context = _followed_by(*own, indptr, items, moment)
        rows = (indptr, items, values, None if self.times is None else times)
        marks = in_context if is_marked else None
        return type(self)(
            self.user_ids, self.item_ids, *rows, self.new_items, None, self.now, None, marks
        )

    def span(self, groups: slice) -> Self:
        users = None if self.train_users is None else self.train_users[groups]
        return replace(super().span(groups), train_users=users)

    def take(self, groups: NDArray[Any], user_ids: pl.Series | None = None) -> Self:
        users = None if self.train_users is None else self.train_users.take(groups, mode="clip")
        return replace(super().take(groups, user_ids), train_users=users)

    def _with_rows(
        self, rows: NDArray[Any] | slice, lengths: Int64Array, user_ids: pl.Series
    ) -> Self:
        kept = super()._with_rows(rows, lengths, user_ids)
        return kept if self.in_context is None else replace(kept, in_context=self.in_context[rows])

    def as_interactions(self, train: Interactions) -> Interactions:
        """The histories as a log like `train`, which is what a user's own generator gets."""
        rows = (self.indptr, self.items, self.values, self.times, self.new_items, None)
        return Interactions(
            self.user_ids, self.item_ids, *rows, train.binary, self.now, train.attributes
        )


@kernel
def _followed_by(
    indptr: Int64Array,
    items: Indices,
    values: Float64Array,
    times: Int64Array,
    context_indptr: Int64Array,
    context_items: Indices,
    moment: int,
) -> tuple[Int64Array, Indices, Float64Array, Int64Array, Mask]:
    size = len(items) + len(context_items)
    all_items, all_values = np.empty(size, np.int32), np.ones(size)
    all_times, in_context = np.empty(size, np.int64), np.ones(size, np.bool_)
    to = 0
    for request in range(len(indptr) - 1):
        latest = moment
        for row in range(indptr[request], indptr[request + 1]):
            all_items[to], all_values[to], in_context[to] = items[row], values[row], False
            all_times[to] = times[row] if len(times) else moment
            latest = max(latest, all_times[to])
            to += 1
        for row in range(context_indptr[request], context_indptr[request + 1]):
            all_items[to], all_times[to] = context_items[row], latest
            to += 1
    return indptr + context_indptr, all_items, all_values, all_times, in_context


@dataclass(frozen=True, eq=False, kw_only=True)
class HeldOut(Rows):
    """Each group of rows is what one request wants, with each item once.

    Its items go on from the train items, with those that no retriever can know.
    """

    user_rows: Int64Array
    """For each request, how many train rows its user has."""
    numbers: Int64Array | None = None
    """Each request's, from 1. Under the placement `user`, its user's id says which it is."""

    @property
    def is_judged(self) -> Mask:
        """Those that the segment `all` holds: with a context all, and else those of known users."""
        return np.asarray((self.user_rows > 0) | (self.numbers is not None))

    def labels(self) -> pl.DataFrame:
        """What names each request in a table: its `user_id` and any `request`."""
        users = self.user_ids.to_frame("user_id")
        return users if self.numbers is None else users.with_columns(request=self.numbers)

    def span(self, groups: slice) -> Self:
        return self._of_requests(super().span(groups), groups)

    def take(self, groups: NDArray[Any], user_ids: pl.Series | None = None) -> Self:
        return self._of_requests(super().take(groups, user_ids), groups)

    def _of_requests(self, rows: Self, groups: NDArray[Any] | slice) -> Self:
        numbers = None if self.numbers is None else self.numbers[groups]
        return replace(rows, user_rows=self.user_rows[groups], numbers=numbers)


class Batch(NamedTuple):
    """Some requests, and what each of them wants."""

    requests: Requests
    held_out: HeldOut

    def where(self, keep: Mask) -> "Batch":
        kept = np.flatnonzero(keep)
        return Batch(self.requests.take(kept), self.held_out.take(kept))
