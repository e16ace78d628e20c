"""Neighbours under BM25 weights (Robertson and Zaragoza, 2009), with items as the documents."""

from typing import Any, ClassVar

import numpy as np
from pydantic import Field
from scipy.sparse import csr_array

from recs_core.data.interactions import Interactions
from recs_core.numerics.arrays import Arrays, total
from recs_core.numerics.large_arrays import bands
from recs_core.numerics.transposing import transposed
from recs_core.retrieval.generators.item_to_item import (
    HISTORY_SPACE,
    ItemToItem,
    as_arrays,
)
from recs_core.retrieval.generators.neighbours import Similarities
from recs_core.retrieval.scorers.sparse_rows import SparseProduct


class BM25(ItemToItem):
    KIND = "BM25"
    SPACE: ClassVar[dict[str, list[Any]]] = HISTORY_SPACE | {
        "k": [100, 400],
        "k1": [10, 100],
        "b": [0.5, 1],
    }

    k: int = Field(default=20, ge=1)
    k1: float = Field(default=1.2, ge=0)
    b: float = Field(default=0.75, ge=0, le=1)

    def fit(self, train: Interactions) -> Arrays:
        w = self._weights(train)
        gram = SparseProduct.of(transposed(w), w)
        return as_arrays(Similarities(gram, keep_diagonal=True).nearest(self.k))

    def _weights(self, train: Interactions) -> csr_array:
        r = self.matrices(train)[1]
        idf = np.log(train.n_items) - np.log1p(np.diff(r.indptr))
        totals = total(r.indices, r.data, train.n_items)
        length = 1 - self.b + self.b * totals / totals.mean()
        damping = self.k1 * length
        for band in bands(r):
            saturated = band.data * (self.k1 + 1) / (damping[band.columns] + band.data)
            band.data[:] = band.per_entry(idf) * saturated
        return r
