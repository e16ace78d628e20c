"""Cosine neighbours (Deshpande and Karypis, Item-based top-N recommendation algorithms, 2004)."""

from operator import itemgetter
from typing import Any, ClassVar

import numpy as np
from pydantic import Field

from recs_core.data.interactions import Interactions
from recs_core.numerics.arrays import Arrays
from recs_core.numerics.large_arrays import bands
from recs_core.numerics.transposing import transposed
from recs_core.retrieval.generators.item_to_item import HISTORY_SPACE, MATRIX, ItemToItem, as_arrays
from recs_core.retrieval.generators.neighbours import Similarities
from recs_core.retrieval.scorers.base import Scorer
from recs_core.retrieval.scorers.long_rows import HEADS, LongRowScorer, find_heads
from recs_core.retrieval.scorers.sparse_rows import SparseProduct, csr_parts


class ItemKNN(ItemToItem):
    """Item j scores `Σ r[i]·S[j,i]` over j's own k nearest items i."""

    KIND = "ItemKNN"
    SPACE: ClassVar[dict[str, list[Any]]] = HISTORY_SPACE | {
        "k": [20, 200, 500],
        "shrink": [10, 100],
    }

    k: int = Field(default=50, ge=1)
    shrink: float = Field(default=0, ge=0)

    def fit(self, train: Interactions) -> Arrays:
        weights = transposed(self._cosines(train).nearest(self.k))
        return as_arrays(weights) | find_heads(csr_parts(weights))

    def scorer(self, arrays: Arrays, train: Interactions) -> Scorer:
        if HEADS[0] not in arrays:
            return super().scorer(arrays, train)
        matrix, heads = itemgetter(*MATRIX)(arrays), itemgetter(*HEADS)(arrays)
        return LongRowScorer(self.weighting(train), matrix, heads)

    def _cosines(self, train: Interactions) -> Similarities:
        by_item, r = self.matrices(train)
        squares = np.zeros(train.n_items)
        for band in bands(r):
            np.add.at(squares, band.columns, band.data**2)
        return Similarities(SparseProduct.of(by_item, r), np.sqrt(squares), float(self.shrink))
