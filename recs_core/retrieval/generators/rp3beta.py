"""A three-step random walk that discounts popular items (Paudel et al., 2016)."""

from typing import Any, ClassVar

import numpy as np
from pydantic import Field

from recs_core.data.interactions import Interactions
from recs_core.numerics.arrays import Arrays, Float64Array, Indices
from recs_core.numerics.kernels import kernel
from recs_core.numerics.large_arrays import bands
from recs_core.numerics.transposing import transposed
from recs_core.retrieval.generators.item_to_item import (
    HISTORY_SPACE,
    ItemToItem,
    as_arrays,
    per_entry,
)
from recs_core.retrieval.generators.neighbours import Similarities
from recs_core.retrieval.scorers.sparse_rows import SparseProduct
from recs_core.retrieval.top_k import keep_best, sorting_space


class RP3Beta(ItemToItem):
    KIND = "RP3Beta"
    SPACE: ClassVar[dict[str, list[Any]]] = HISTORY_SPACE | {
        "k": [30, 500],
        "beta": [0.15, 0.3, 0.45],
        "alpha": [0.5],
    }

    k: int = Field(default=100, ge=1)
    alpha: float = Field(default=1, ge=0)
    beta: float = Field(default=0.6, ge=0)

    def fit(self, train: Interactions) -> Arrays:
        w = Similarities(self._walks(train)).nearest(self.k)
        w.data /= per_entry(w, w.sum(axis=1))
        w = transposed(w)  # so that each column's entries are together
        _keep_largest(np.asarray(w.indptr, np.int32), w.data, min(self.k, train.n_items))
        w.eliminate_zeros()
        return as_arrays(transposed(w))

    def _walks(self, train: Interactions) -> SparseProduct:
        to_user, to_item = self.matrices(train)
        of_items = (1 / train.popularity) ** self.alpha
        for band in bands(to_user):
            band.data[:] = band.per_entry(of_items)
        totals, discounts = to_item.sum(axis=1), train.popularity**self.beta
        for band in bands(to_item):
            chances = (band.data / band.per_entry(totals)) ** self.alpha
            band.data[:] = chances / discounts[band.columns]
        return SparseProduct.of(to_user, to_item)


@kernel
def _keep_largest(indptr: Indices, data: Float64Array, k: int) -> None:
    """Zero all but the `k` largest entries of each row. The indices must be sorted."""
    entries, values, counts = sorting_space(len(indptr))
    best = np.empty(k, np.int32)
    scores = np.empty(k)
    for row in range(len(indptr) - 1):
        start, size = indptr[row], indptr[row + 1] - indptr[row]
        if size > k:
            for at in range(size):
                entries[0, at], values[0, at] = start + at, data[start + at]
                data[start + at] = 0.0
            for at in range(keep_best(entries, values, size, counts, best, scores)):
                data[best[at]] = scores[at]
