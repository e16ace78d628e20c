"""Sums over pairs of rows that lie near each other in a user's history."""

from functools import partial

import numpy as np

from recs_core.data.interactions import Interactions
from recs_core.numerics.arrays import Float64Array, Indices, Int64Array, offsets
from recs_core.numerics.kernels import kernel
from recs_core.retrieval.scoring import Scorer


def window_sums(train: Interactions, weights: Float64Array) -> Scorer:
    """The rows of `C[i,j]`: the total weight of j appearing near i.

    `weights[later, window + distance]` is the weight of a row `distance` after a row of i (before
    it, if negative) that has `later` rows after it. The last line covers all larger `later`.
    """
    rows_by_item = np.argsort(train.items, kind="stable")
    item_indptr = offsets(np.bincount(train.items, minlength=train.n_items))
    users = train.users()[rows_by_item]
    return partial(
        _window_sums, item_indptr, rows_by_item, users, train.indptr, train.items, weights
    )


@kernel
def _window_sums(
    item_indptr: Int64Array,
    rows_by_item: Int64Array,
    users: Indices,
    indptr: Int64Array,
    items: Indices,
    weights: Float64Array,
    first: int,
    out: Float64Array,
) -> None:
    window = weights.shape[1] // 2
    for line in range(len(out)):
        sums = out[line]
        for item in range(len(sums)):
            sums[item] = 0.0
        for at in range(item_indptr[first + line], item_indptr[first + line + 1]):
            row, start, stop = rows_by_item[at], indptr[users[at]], indptr[users[at] + 1]
            by_distance = weights[min(stop - row - 1, len(weights) - 1)]
            for near in range(max(start, row - window), min(stop, row + window + 1)):
                weight = by_distance[np.uint64(window + near - row)]
                sums[np.uint32(items[np.uint64(near)])] += weight
