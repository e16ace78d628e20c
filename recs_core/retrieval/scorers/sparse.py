"""Scores that are a weighted history times a sparse matrix."""

from dataclasses import dataclass

import numpy as np

from recs_core.data.requests import Requests
from recs_core.data.rows import Rows
from recs_core.numerics.arrays import Float64Array, Indices, Int64Array, Mask
from recs_core.numerics.kernels import kernel
from recs_core.retrieval.item_sets import place_of, scratch_places
from recs_core.retrieval.scorers.base import Scorer
from recs_core.retrieval.scorers.sparse_rows import (
    Csr,
    RowSpans,
    as_rows,
    count_entries,
    is_sparse,
    sum_as_row,
    sum_as_set,
)
from recs_core.retrieval.scorers.weighting import Weighting, weigh, weighed_items, weighing_work
from recs_core.retrieval.sparse_top_k import leave_out_of_set, top_k_of_set
from recs_core.retrieval.top_k import leave_out, seen_by, top_k_of_row
from recs_core.retrieval.work import SCATTERED


@dataclass(frozen=True, eq=False, slots=True)
class SparseScorer(Scorer):
    HAS_QUICK_ROWS = True

    weighting: Weighting
    matrix: Csr

    def score_all(self, requests: Requests, first: int, out: Float64Array) -> None:
        rows = (requests.indptr, requests.items, requests.values, first)
        _score_all(*rows, self.weighting, self.matrix, out)

    def score(self, requests: Requests, request: int, items: Indices) -> Float64Array:
        places = scratch_places(requests.n_items)
        return _score(*requests.rows_of(request), self.weighting, self.matrix, places, items)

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
            scratch_places(len(self.matrix[0])),
            seen.indptr,
            seen.items,
            is_blocked,
            items,
            scores,
            lengths,
        )

    def work(self, requests: Requests) -> Float64Array:
        """Each entry of the history's rows is added up, and each item with a sum is ranked."""
        row_lengths = self._row_lengths()
        entries = np.array(
            [row_lengths[own].sum() for own in weighed_items(requests, self.weighting)]
        )
        summed = np.minimum(entries, requests.n_items)
        return np.asarray(weighing_work(requests) + SCATTERED * (entries + summed))

    def _row_lengths(self) -> Int64Array:
        return np.diff(self.matrix[0])


@kernel
def _score_all(
    indptr: Int64Array,
    own: Indices,
    values: Float64Array,
    first: int,
    weighting: Weighting,
    matrix: Csr,
    out: Float64Array,
) -> None:
    for row in range(len(out)):
        start, stop = indptr[first + row], indptr[first + row + 1]
        sources, weights = weigh(own[start:stop], values[start:stop], weighting)
        sum_as_row(sources, weights, as_rows(matrix), out[row])


@kernel
def _score(
    own: Indices,
    values: Float64Array,
    weighting: Weighting,
    matrix: Csr,
    places: Indices,
    items: Indices,
) -> Float64Array:
    rows = as_rows(matrix)
    n_items = len(matrix[0]) - 1
    scores = np.empty(len(items))
    sources, weights = weigh(own, values, weighting)
    entries = count_entries(sources, rows)
    if is_sparse(entries, n_items):
        members, sums, count = sum_as_set(sources, weights, rows, places, entries)
        for at, item in enumerate(items):
            scores[at] = sums[place_of(item, members, count, places)]
    else:
        line = np.empty(n_items)
        sum_as_row(sources, weights, rows, line)
        for at, item in enumerate(items):
            scores[at] = line[item]
    return scores


@kernel
def _top_k(
    indptr: Int64Array,
    own: Indices,
    values: Float64Array,
    first: int,
    weighting: Weighting,
    matrix: Csr,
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
        seen = seen_by(seen_indptr, seen_items, first + row)
        lengths[row] = top_k_of_sum(
            sources, weights, rows, places, seen, is_blocked, items[row], scores[row]
        )


@kernel
def top_k_of_sum(
    sources: Indices,
    weights: Float64Array,
    rows: RowSpans,
    places: Indices,
    seen: Indices,
    is_blocked: Mask,
    items: Indices,
    scores: Float64Array,
) -> int:
    n_items = len(rows[0])
    entries = count_entries(sources, rows)
    if is_sparse(entries, n_items):
        members, sums, count = sum_as_set(sources, weights, rows, places, entries + len(seen))
        count = leave_out_of_set(members, sums, count, places, seen, is_blocked)
        return top_k_of_set(members, sums, count, places, n_items, is_blocked, items, scores)
    line = np.empty(n_items)
    sum_as_row(sources, weights, rows, line)
    leave_out(line, seen, is_blocked)
    return top_k_of_row(line, items, scores)
