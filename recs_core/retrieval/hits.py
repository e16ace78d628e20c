"""The pass over the lists that finds their held-out items. Metrics are formulas on its result."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from recs_core.data.requests import HeldOut
from recs_core.numerics.arrays import Float64Array, Indices, Int64Array, Mask
from recs_core.numerics.kernels import kernel
from recs_core.retrieval.candidates import CandidateLists


@dataclass(frozen=True, eq=False)
class Hits:
    """One entry a hit, ordered by request and then by rank."""

    held_out: HeldOut
    budget: int
    list_lengths: Indices
    requests: Indices
    ranks: Indices
    """From 1."""
    rows: Indices
    """The row of `held_out` that was hit."""

    @classmethod
    def find(cls, lists: CandidateLists, held_out: HeldOut, budget: int) -> Self:
        lists = lists.cut(budget)
        found = np.empty((3, len(held_out) + 1), np.int32)
        count = _find(
            lists.items, lists.lengths, held_out.indptr, held_out.items, held_out.n_items, found
        )
        return cls(held_out, budget, lists.lengths, *found[:, :count])

    @classmethod
    def at_ranks(cls, ranks: np.ndarray, held_out: HeldOut, budget: int) -> Self:
        """From each held-out row's rank in its request's full list, or 0 if it has none."""
        rows = np.flatnonzero((ranks > 0) & (ranks <= budget)).astype(np.int32)
        requests = held_out.groups()[rows]
        order = np.lexsort((ranks[rows], requests))
        lengths = np.full(held_out.count, budget, np.int32)
        return cls(
            held_out,
            budget,
            lengths,
            requests[order],
            ranks[rows][order].astype(np.int32),
            rows[order],
        )

    def total(self, per_hit: np.ndarray | None = None) -> Float64Array:
        """Each request's sum of a value over its hits; by default, the number of hits."""
        return np.bincount(self.requests, per_hit, self.held_out.count).astype(np.float64)

    @cached_property
    def h(self) -> Float64Array:
        """Each request's number of hits."""
        return self.total()

    @property
    def t(self) -> Int64Array:
        """Each request's number of held-out items."""
        return self.held_out.lengths

    @cached_property
    def so_far(self) -> Int64Array:
        """For each hit, how many hits its list has up to and including it."""
        return np.arange(1, len(self.requests) + 1) - np.searchsorted(self.requests, self.requests)

    def found(self) -> Mask:
        """Which held-out rows were hit."""
        found = np.zeros(len(self.held_out), bool)
        found[self.rows] = True
        return found


@kernel
def _find(
    lists: Indices,
    lengths: Indices,
    indptr: Int64Array,
    held: Indices,
    n_items: int,
    found: Indices,
) -> int:
    row_of = np.full(n_items, -1, np.int32)
    count = 0
    for request in range(len(lengths)):
        for row in range(indptr[request], indptr[request + 1]):
            row_of[held[row]] = row
        for slot in range(lengths[request]):
            row = row_of[np.uint32(lists[request, slot])]
            if row >= indptr[request]:  # a lower row is an earlier request's
                found[0, count], found[1, count], found[2, count] = request, slot + 1, row
                count += 1
    return count
