"""Rank 1 of each member, then rank 2, and so on. An item already taken loses its turn."""

import numpy as np

from recs_core.arrays import Floats, Indices
from recs_core.kernels import kernel
from recs_core.lists import Lists
from recs_core.merges.base import Merge
from recs_core.parallel import over_rows
from recs_core.pool import Pool


class RoundRobin(Merge):
    """A candidate scores one over its place in the merged list."""

    KIND = "round-robin"

    @property
    def fills_in(self) -> bool:
        return True

    def is_prefix(self, n: int, larger: int) -> bool:
        return True

    def combine(self, pool: Pool, n: int) -> Lists:
        n_items = pool.train.n_items
        merged = Lists.blank(pool.n_users, min(n, n_items))
        given = (pool.items, pool.lengths, pool.positions(self.members), n_items)
        over_rows(lambda span: _take_turns(*given, span.start, *merged.rows(span)), pool.n_users)
        return merged


@kernel
def _take_turns(
    items: Indices,
    lengths: Indices,
    members: Indices,
    n_items: int,
    first: int,
    merged: Indices,
    scores: Floats,
    merged_lengths: Indices,
) -> None:
    n = merged.shape[1]
    taken_by = np.full(n_items, -1, np.int32)
    for row in range(len(merged)):
        user, length, rank = first + row, 0, 0
        while length < n and rank < n:
            for member in members:
                if rank < lengths[member, user] and length < n:
                    item = np.uint32(items[member, user, rank])
                    merged[row, length] = item
                    length += taken_by[item] != row
                    taken_by[item] = row
            rank += 1
        for slot in range(n):
            scores[row, slot] = 1 / (slot + 1)
        merged_lengths[row] = length
