"""Sums over pairs of rows that lie near each other in a user's history."""

import numpy as np

from recs_core.data.interactions import Interactions
from recs_core.numerics.arrays import Float64Array, Indices, Int64Array, count, offsets
from recs_core.numerics.kernels import kernel
from recs_core.retrieval.scorers.sparse_rows import SparseProduct


def fading_window(window: int, half_life: float, backward: float) -> Float64Array:
    """Weights for `window_sums` that halve with distance, and count `backward` of that before."""
    forward = np.exp2(-np.arange(window) / half_life)
    return np.concatenate([backward * forward[::-1], [0], forward])[None]


def window_sums(
    train: Interactions, weights: Float64Array, of_groups: Float64Array | None = None
) -> SparseProduct:
    """`C[i,j]`: the total weight of j appearing near i. Each row of i adds one window.

    `weights[later, window + distance]` is the weight of a row `distance` after a row of i (before
    it, if negative) that has `later` rows after it. The last line covers all larger `later`.
    `of_groups` multiplies all the weights of each user or session.
    """
    indptr = offsets(count(train.items, train.n_items)).astype(np.int32)
    windows = _windows(train.indptr, train.items, len(weights), weights.shape[1], indptr.copy())
    factors = np.ones(len(train))
    if of_groups is not None:
        factors = of_groups[train.groups()[np.argsort(train.items, kind="stable")]]
    each_window = (indptr, np.arange(len(train), dtype=np.int32), factors)
    return SparseProduct(each_window, (*windows, train.items, weights.ravel()))


@kernel
def _windows(
    indptr: Int64Array, items: Indices, lines: int, width: int, next_of_item: Indices
) -> tuple[Indices, Indices, Indices]:
    """The first three arrays of `RowSpans`, with each item's windows together."""
    starts, stops, data_starts = np.empty_like(items), np.empty_like(items), np.empty_like(items)
    reach = width // 2
    for user in range(len(indptr) - 1):
        for row in range(indptr[user], indptr[user + 1]):
            at, later = next_of_item[items[row]], indptr[user + 1] - row - 1
            starts[at], stops[at] = max(indptr[user], row - reach), row + min(later, reach) + 1
            data_starts[at] = min(later, lines - 1) * width + reach + starts[at] - row
            next_of_item[items[row]] += 1
    return starts, stops, data_starts
