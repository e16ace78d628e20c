"""Scores that are a weighted history times a dense matrix, over some or all of the items."""

import numpy as np

from recs_core.data.requests import Requests
from recs_core.data.rows import Rows
from recs_core.numerics.arrays import Float32Array, Float64Array, Indices, Int64Array, Mask
from recs_core.numerics.kernels import kernel
from recs_core.retrieval.item_sets import scratch_places
from recs_core.retrieval.scorers.base import Scorer
from recs_core.retrieval.scorers.weighting import Weighting, weigh, weighed_items, weighing_work
from recs_core.retrieval.sparse_top_k import leave_out_of_set, top_k_of_set
from recs_core.retrieval.top_k import leave_out, seen_by, top_k_of_row
from recs_core.retrieval.work import SCATTERED


class DenseScorer(Scorer):
    """The matrix is over the `modelled` items, in ascending order. The others score 0."""

    HAS_QUICK_ROWS = True

    def __init__(
        self, weighting: Weighting, matrix: Float32Array, modelled: Indices, n_items: int
    ) -> None:
        self.weighting, self.matrix, self.modelled = weighting, matrix, modelled
        self.columns = np.full(n_items, -1, np.int32)
        self.columns[modelled] = np.arange(len(modelled))

    def score_all(self, requests: Requests, first: int, out: Float64Array) -> None:
        rows = (requests.indptr, requests.items, requests.values, first)
        _score_all(*rows, self.weighting, self.matrix, self.columns, out)

    def score(self, requests: Requests, request: int, items: Indices) -> Float64Array:
        return _score(*requests.rows_of(request), self.weighting, self.matrix, self.columns, items)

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
            (self.matrix, self.modelled, self.columns),
            scratch_places(len(self.columns)),
            seen.indptr,
            seen.items,
            is_blocked,
            items,
            scores,
            lengths,
        )

    def work(self, requests: Requests) -> Float64Array:
        added_up = self._rows_read(requests) + SCATTERED
        return weighing_work(requests) + added_up * len(self.modelled)

    def lookup_work(self, requests: Requests, n: int) -> Float64Array:
        return weighing_work(requests) + SCATTERED * n * self._rows_read(requests)

    def _rows_read(self, requests: Requests) -> Float64Array:
        histories = weighed_items(requests, self.weighting)
        return np.array([np.count_nonzero(self.columns[own] >= 0) for own in histories], np.float64)


@kernel
def sum_rows(
    rows: Indices, weights: Float64Array, matrix: Float32Array, line: Float64Array
) -> None:
    """Four rows a pass, so that the sums are loaded a quarter as often."""
    for column in range(len(line)):
        line[column] = 0.0
    for at in range(0, len(rows) - 3, 4):
        a, b = matrix[rows[at]], matrix[rows[at + 1]]
        c, d = matrix[rows[at + 2]], matrix[rows[at + 3]]
        wa, wb, wc, wd = weights[at], weights[at + 1], weights[at + 2], weights[at + 3]
        for column in range(len(line)):
            line[column] += (wa * a[column] + wb * b[column]) + (wc * c[column] + wd * d[column])
    for at in range(len(rows) - len(rows) % 4, len(rows)):
        a, wa = matrix[rows[at]], weights[at]
        for column in range(len(line)):
            line[column] += wa * a[column]


@kernel
def sum_rows_at(
    rows: Indices, weights: Float64Array, matrix: Float32Array, columns: Indices
) -> Float64Array:
    """Some columns of `sum_rows`, to the last bit."""
    picked = np.empty((len(rows), len(columns)), np.float32)
    for at, row in enumerate(rows):
        for to, column in enumerate(columns):
            picked[at, to] = matrix[np.uint32(row), np.uint32(column)]
    sums = np.empty(len(columns))
    sum_rows(np.arange(len(rows)).astype(np.int32), weights, picked, sums)
    return sums


@kernel
def _modelled_rows(
    own: Indices, values: Float64Array, weighting: Weighting, columns: Indices
) -> tuple[Indices, Float64Array]:
    sources, weights = weigh(own, values, weighting)
    rows = np.empty(len(sources), np.int32)
    count = 0
    for at, source in enumerate(sources):
        rows[count], weights[count] = columns[source], weights[at]
        count += columns[source] >= 0
    return rows[:count], weights[:count]


@kernel
def _score_all(
    indptr: Int64Array,
    own: Indices,
    values: Float64Array,
    first: int,
    weighting: Weighting,
    matrix: Float32Array,
    columns: Indices,
    out: Float64Array,
) -> None:
    sums = np.empty(len(matrix))
    for row in range(len(out)):
        start, stop = indptr[first + row], indptr[first + row + 1]
        rows, weights = _modelled_rows(own[start:stop], values[start:stop], weighting, columns)
        sum_rows(rows, weights, matrix, sums)
        for item, column in enumerate(columns):
            out[row, item] = sums[np.uint32(column)] if column >= 0 else 0.0


@kernel
def _score(
    own: Indices,
    values: Float64Array,
    weighting: Weighting,
    matrix: Float32Array,
    columns: Indices,
    items: Indices,
) -> Float64Array:
    rows, weights = _modelled_rows(own, values, weighting, columns)
    wanted = np.empty(len(items), np.int32)
    for at, item in enumerate(items):
        wanted[at] = max(columns[item], 0)
    scores = sum_rows_at(rows, weights, matrix, wanted)
    for at, item in enumerate(items):
        scores[at] = scores[at] if columns[item] >= 0 else 0.0
    return scores


@kernel
def _top_k(
    indptr: Int64Array,
    own: Indices,
    values: Float64Array,
    first: int,
    weighting: Weighting,
    model: tuple[Float32Array, Indices, Indices],
    places: Indices,
    seen_indptr: Int64Array,
    seen_items: Indices,
    is_blocked: Mask,
    items: Indices,
    scores: Float64Array,
    lengths: Indices,
) -> None:
    matrix, modelled, columns = model
    for row in range(len(items)):
        start, stop = indptr[first + row], indptr[first + row + 1]
        rows, weights = _modelled_rows(own[start:stop], values[start:stop], weighting, columns)
        seen = seen_by(seen_indptr, seen_items, first + row)
        sums = np.empty(len(modelled) + len(seen) + 1)
        line = sums[: len(modelled)]
        sum_rows(rows, weights, matrix, line)
        if len(modelled) == len(columns):
            leave_out(line, seen, is_blocked)
            lengths[row] = top_k_of_row(line, items[row], scores[row])
        else:
            members = np.empty(len(sums), np.int32)
            for place, item in enumerate(modelled):
                members[place], places[np.uint32(item)] = item, place
            count = leave_out_of_set(members, sums, len(modelled), places, seen, is_blocked)
            lengths[row] = top_k_of_set(
                members, sums, count, places, len(columns), is_blocked, items[row], scores[row]
            )
