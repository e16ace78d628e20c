"""Sparse scoring where a few rows are as long as the catalogue, without reading them through.

A best-seller is among the nearest of most items, but counts for little with each. So only the
heads of such rows, their largest entries, are summed. That bounds what the rest could add to any
item, and only the items within that bound of the top N get their exact scores. This is the idea
of MaxScore (Turtle and Flood, Query evaluation: strategies and optimizations, 1995).
"""

from dataclasses import dataclass
from typing import TypeAlias

import numpy as np

from recs_core.data.requests import Requests
from recs_core.data.rows import Rows
from recs_core.numerics.arrays import Arrays, Float64Array, Indices, Int64Array, Mask
from recs_core.numerics.kernels import kernel
from recs_core.retrieval.item_sets import add, place_of, scratch_places
from recs_core.retrieval.scorers.sparse import SparseScorer, top_k_of_sum
from recs_core.retrieval.scorers.sparse_rows import Csr, as_rows, count_entries
from recs_core.retrieval.scorers.weighting import Weighting, weigh
from recs_core.retrieval.sparse_top_k import leave_out_of_set
from recs_core.retrieval.top_k import seen_by, top_k_of_candidates

Heads: TypeAlias = tuple[Indices, Indices, Float64Array]
"""The long rows in ascending order, and each one's largest entries in descending order."""
HEADS = ("long_rows", "head_items", "head_weights")

_LONG = 512
_FIRST_DEPTH = 31
_ENTRIES_A_SEARCH = 16
"""About how many entries can be summed in the time of one binary search."""
_ROUNDING = 1e-9


def find_heads(matrix: Csr) -> Arrays:
    """The matrix must have sorted rows and no negative entry. Empty if no row is very long."""
    indptr, indices, data = matrix
    lengths = np.diff(indptr)
    if lengths.max() < _ENTRIES_A_SEARCH * _LONG:
        return {}
    long_rows = np.flatnonzero(lengths >= _LONG).astype(np.int32)
    items = np.empty((len(long_rows), _LONG), np.int32)
    weights = np.empty((len(long_rows), _LONG))
    for at, row in enumerate(long_rows):
        own = slice(indptr[row], indptr[row + 1])
        top_k_of_candidates(indices[own], data[own], 0.0, items[at], weights[at])
    return dict(zip(HEADS, (long_rows, items, weights), strict=True))


@dataclass(frozen=True, eq=False, slots=True)
class LongRowScorer(SparseScorer):
    heads: Heads

    def score(self, requests: Requests, request: int, items: Indices) -> Float64Array:
        sources, weights = weigh(*requests.rows_of(request), self.weighting)
        return _sum_at(sources, weights, self.matrix, scratch_places(requests.n_items), items)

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
        _top_k(
            requests.indptr,
            requests.items,
            requests.values,
            first,
            self.weighting,
            self.matrix,
            self.heads,
            scratch_places(len(self.matrix[0])),
            seen.indptr,
            seen.items,
            is_blocked,
            items,
            scores,
            lengths,
        )

    def _row_lengths(self) -> Int64Array:
        """Of a long row, a request seldom reads more than its head."""
        return np.minimum(np.diff(self.matrix[0]), self.heads[1].shape[1])


@kernel
def _top_k(
    indptr: Int64Array,
    own: Indices,
    values: Float64Array,
    first: int,
    weighting: Weighting,
    matrix: Csr,
    heads: Heads,
    places: Indices,
    seen_indptr: Int64Array,
    seen_items: Indices,
    is_blocked: Mask,
    items: Indices,
    scores: Float64Array,
    lengths: Indices,
) -> None:
    rows = as_rows(matrix)
    for row in range(len(items)):
        start, stop = indptr[first + row], indptr[first + row + 1]
        sources, weights = weigh(own[start:stop], values[start:stop], weighting)
        seen, top = seen_by(seen_indptr, seen_items, first + row), (items[row], scores[row])
        worthwhile = count_entries(sources, rows) > _ENTRIES_A_SEARCH * items.shape[1]
        for depth in (_FIRST_DEPTH, _LONG - 1):
            close = sources[:0]
            if worthwhile:
                given = (sources, weights, matrix, heads, depth, places, len(seen))
                members, sums, count, rest = _sum_heads(*given)
                count = leave_out_of_set(members, sums, count, places, seen, is_blocked)
                close = _within(rest, members, sums[:count], *top)
            if len(close):
                exact = _sum_at(sources, weights, matrix, places, close)
                lengths[row] = top_k_of_candidates(close, exact, 0.0, *top)
                break
        else:
            lengths[row] = top_k_of_sum(sources, weights, rows, places, seen, is_blocked, *top)


@kernel
def _sum_heads(
    sources: Indices,
    weights: Float64Array,
    matrix: Csr,
    heads: Heads,
    depth: int,
    places: Indices,
    spare: int,
) -> tuple[Indices, Float64Array, int, float]:
    """`sum_as_set` with the long rows cut at `depth`, and the most that their rests could add."""
    (indptr, indices, data), (long_rows, head_items, head_weights) = matrix, heads
    room, count, rest = spare + 1, 0, 0.0
    for source in sources:
        length = indptr[source + 1] - indptr[source]
        room += length if length < _LONG else depth
    members = np.empty(room, np.int32)
    sums = np.zeros(room)
    for at, source in enumerate(sources):
        start, stop = indptr[source], indptr[source + 1]
        items, entries = indices[start:stop], data[start:stop]
        if stop - start >= _LONG:
            head = _positions(long_rows, sources[at : at + 1])[0]
            items, entries = head_items[head, :depth], head_weights[head, :depth]
            rest += weights[at] * head_weights[head, depth]
        for step in range(len(items)):
            place = add(items[step], members, count, places)
            sums[np.uint64(place)] += weights[at] * entries[step]
            count += place == count
    return members, sums, count, rest


@kernel
def _within(
    rest: float, members: Indices, sums: Float64Array, items: Indices, scores: Float64Array
) -> Indices:
    """The members that `rest` could lift into the top. None, if it could lift any other item."""
    found = top_k_of_candidates(members, sums, 0.0, items, scores)
    floor = scores[-1] * (1 - _ROUNDING) - rest if found == len(items) else 0.0
    count = 0
    for place in range(len(sums) if floor > 0 else 0):
        members[count] = members[place]
        count += sums[place] >= floor
    return members[:count]


@kernel
def _sum_at(
    sources: Indices, weights: Float64Array, matrix: Csr, places: Indices, items: Indices
) -> Float64Array:
    """Some items of `sum_as_row`, to the last bit."""
    indptr, indices, data = matrix
    count = len(items)
    members = np.empty(count + 1, np.int32)
    sums = np.zeros(count + 1)
    for place, item in enumerate(items):
        members[place], places[np.uint32(item)] = item, place
    for at, source in enumerate(sources):
        start, stop = indptr[source], indptr[source + 1]
        row, entries = indices[start:stop], data[start:stop]
        if len(row) > _ENTRIES_A_SEARCH * count:
            steps = _positions(row, items)
            for place, step in enumerate(steps):
                if row[step] == items[place]:
                    sums[place] += weights[at] * entries[step]
        else:
            for step in range(len(row)):
                place = place_of(row[step], members, count, places)
                sums[np.uint64(place)] += weights[at] * entries[step]
    return sums[:count]


@kernel
def _positions(row: Indices, items: Indices) -> Indices:
    """For each item, the last place in the sorted row that is not above it, or 0.

    The searches advance together, so that their waits for memory overlap.
    """
    low = np.zeros(len(items), np.int32)
    size = len(row)
    while size > 1:
        half = size // 2
        for at in range(len(items)):
            low[at] += half * (row[np.uint64(low[at] + half)] <= items[at])
        size -= half
    return low
