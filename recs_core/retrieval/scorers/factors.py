"""Scores that are the dot products of a user's factors with each item's."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from recs_core.data.requests import Requests
from recs_core.data.rows import Rows
from recs_core.numerics.arrays import Float32Array, Float64Array, Indices, Int64Array, Mask
from recs_core.numerics.kernels import kernel
from recs_core.numerics.linear_algebra import serial_blas
from recs_core.numerics.parallel import spans, thread_map
from recs_core.retrieval.scorers.base import Scorer
from recs_core.retrieval.scorers.dense import sum_rows, sum_rows_at
from recs_core.retrieval.top_k import (
    collect_above,
    keep_best,
    leave_out,
    score_floor,
    seen_by,
    sorting_space,
)
from recs_core.retrieval.work import SCATTERED

_TILE_USERS = 32
_FOLD_IN_USERS = 1024


@dataclass(frozen=True, eq=False)
class FactorScorer(Scorer):
    items: Float32Array
    by_factor: Float32Array
    """The transpose of `items`."""
    fold_in: Callable[[Requests, slice], Float32Array]
    of_train_users: Float32Array | None = None

    def states(self, requests: Requests) -> Float32Array:
        users = spans(requests.count, _FOLD_IN_USERS)
        return np.concatenate(thread_map(lambda span: self.fold_in(requests, span), users))

    def with_states(self, states: Float32Array) -> Self:
        return replace(self, of_train_users=states)

    def score_all(self, requests: Requests, first: int, out: Float64Array) -> None:
        for user, line in zip(self._users(requests, first, len(out)), out, strict=True):
            sum_rows(self._every_factor, user.astype(np.float64), self.by_factor, line)

    def score(self, requests: Requests, request: int, items: Indices) -> Float64Array:
        return self._score(self._users(requests, request, 1)[0], items)

    def top_k(
        self,
        requests: Requests,
        first: int,
        seen: Rows,
        is_blocked: Mask,
        items: Indices,
        scores: Float64Array,
        lengths: Indices,
    ) -> None:
        """A matrix product finds the few items that may be in a list, and those are scored again.

        So a list does not depend on how the BLAS rounds, which differs with the shape of a tile.
        """
        if len(items) == 1:
            return super().top_k(requests, first, seen, is_blocked, items, scores, lengths)
        left_out = (seen.indptr, seen.items, is_blocked)
        tile = np.empty((_TILE_USERS, len(self.items)), np.float32)
        with serial_blas():
            for rows in spans(len(items), _TILE_USERS):
                users = self._users(requests, start := first + rows.start, rows.stop - rows.start)
                rough = np.matmul(users, self.by_factor, out=tile[: len(users)])
                slack = self._rounding * np.linalg.norm(users.astype(np.float64), axis=1)
                lists = (items[rows], scores[rows], lengths[rows])
                _refine(rough, slack, users, self.items.T, start, *left_out, *lists)

    def _score(self, user: Float32Array, items: Indices) -> Float64Array:
        return sum_rows_at(self._every_factor, user.astype(np.float64), self.items.T, items)

    def _users(self, requests: Requests, first: int, count: int) -> Float32Array:
        if self.of_train_users is not None and requests.train_users is not None:
            return self.of_train_users[requests.train_users[first : first + count]]
        return self.fold_in(requests, slice(first, first + count))

    def work(self, requests: Requests) -> Float64Array:
        """A known user's factors are stored, and only the dot products are left."""
        return np.full(requests.count, float(self.items.size))

    def lookup_work(self, requests: Requests, n: int) -> Float64Array:
        return np.full(requests.count, SCATTERED * n * self.items.shape[1])

    @cached_property
    def _every_factor(self) -> Indices:
        return np.arange(len(self.by_factor), dtype=np.int32)

    @cached_property
    def _rounding(self) -> float:
        """Over twice the most by which a rough score is off, for a user's factors of length 1."""
        longest = np.sqrt(np.einsum("if,if->i", self.items, self.items, dtype=np.float64).max())
        return float(2 * len(self.by_factor) * np.finfo(np.float32).eps * longest)


@kernel
def _refine(
    rough: Float32Array,
    slack: Float64Array,
    users: Float32Array,
    by_factor: Float32Array,
    first: int,
    seen_indptr: Int64Array,
    seen_items: Indices,
    is_blocked: Mask,
    items: Indices,
    scores: Float64Array,
    lengths: Indices,
) -> None:
    n = items.shape[1]
    every_factor = np.arange(len(by_factor)).astype(np.int32)
    found, values, counts = sorting_space(rough.shape[1])
    peaks = np.empty(max(2 * n, 64), np.float32)
    for row in range(len(rough)):
        seen = seen_by(seen_indptr, seen_items, first + row)
        leave_out(rough[row], seen, is_blocked)
        floor = score_floor(rough[row], n, peaks) - slack[row] - 1e-35  # the last for underflow
        count = collect_above(rough[row], floor, found[0], values[0])
        exact = sum_rows_at(
            every_factor, users[row].astype(np.float64), by_factor, found[0, :count]
        )
        for at in range(count):
            values[0, at] = exact[at]
        lengths[row] = keep_best(found, values, count, counts, items[row], scores[row])
