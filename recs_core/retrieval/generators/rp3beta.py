"""A three-step random walk that discounts popular items (Paudel et al., 2016)."""

from typing import Any, ClassVar

import numpy as np
from pydantic import Field
from scipy.sparse import csr_array

from recs_core.data.interactions import Interactions
from recs_core.numerics.arrays import Arrays, Float64Array, Indices
from recs_core.numerics.kernels import kernel
from recs_core.retrieval.generators.item_to_item import (
    HISTORY_SPACE,
    ItemToItem,
    as_arrays,
    per_entry,
    with_data,
)
from recs_core.retrieval.generators.neighbours import Similarities
from recs_core.retrieval.generators.products import csr_parts, times_sparse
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
        r, pop = self.matrix(train), train.popularity
        by_item = r.T.tocsr()
        to_user = with_data(by_item, per_entry(by_item, (1 / pop) ** self.alpha))
        to_item = (r.data / per_entry(r, r.sum(axis=1))) ** self.alpha / (pop**self.beta)[r.indices]
        walks = times_sparse(csr_parts(to_user), csr_parts(with_data(r, to_item)))

        w = Similarities(walks, train.n_items).nearest(self.k)
        w.data /= per_entry(w, w.sum(axis=1))
        by_column: csr_array = w.T.tocsr()
        _keep_largest(
            np.asarray(by_column.indptr, np.int32), by_column.data, min(self.k, train.n_items)
        )
        by_column.eliminate_zeros()
        return as_arrays(by_column.T)


@kernel
def _keep_largest(indptr: Indices, data: Float64Array, k: int) -> None:
    """Zero all but the `k` largest entries of each row. The indices must be sorted."""
    entries, values, counts = sorting_space(len(indptr))
    best, scores = np.empty(k, np.int32), np.empty(k)
    for row in range(len(indptr) - 1):
        start, size = indptr[row], indptr[row + 1] - indptr[row]
        if size > k:
            for at in range(size):
                entries[0, at], values[0, at] = start + at, data[start + at]
                data[start + at] = 0.0
            for at in range(keep_best(entries, values, size, counts, best, scores)):
                data[best[at]] = scores[at]
