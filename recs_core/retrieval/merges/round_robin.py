"""Rank 1 of each member, then rank 2, and so on. An item already taken loses its turn."""

from recs_core.numerics.arrays import Float64Array, Indices
from recs_core.numerics.kernels import kernel
from recs_core.numerics.parallel import parallel_rows
from recs_core.retrieval.candidates import CandidateLists
from recs_core.retrieval.item_sets import add, scratch_places
from recs_core.retrieval.merges.base import Merge
from recs_core.retrieval.rankings import Rankings


class RoundRobin(Merge):
    """A candidate scores one over its place in the merged list."""

    KIND = "round-robin"

    @property
    def fills_in(self) -> bool:
        return True

    def is_prefix(self, n: int, larger: int) -> bool:
        return True

    def combine(self, rankings: Rankings, n: int) -> CandidateLists:
        n_items = rankings.train.n_items
        merged = CandidateLists.blank(rankings.n_requests, min(n, n_items))
        given = (rankings.items, rankings.lengths, rankings.positions(self.members))
        parallel_rows(
            lambda span: _take_turns(
                *given, scratch_places(n_items), span.start, *merged.rows(span)
            ),
            rankings.n_requests,
        )
        return merged


@kernel
def _take_turns(
    items: Indices,
    lengths: Indices,
    members: Indices,
    places: Indices,
    first: int,
    merged: Indices,
    scores: Float64Array,
    merged_lengths: Indices,
) -> None:
    n = merged.shape[1]
    for row in range(len(merged)):
        request, taken, length, rank = first + row, merged[row], 0, 0
        while length < n and rank < n:
            for member in members:
                if rank < lengths[member, request] and length < n:
                    length += add(items[member, request, rank], taken, length, places) == length
            rank += 1
        for slot in range(n):
            scores[row, slot] = 1 / (slot + 1)
        merged_lengths[row] = length
