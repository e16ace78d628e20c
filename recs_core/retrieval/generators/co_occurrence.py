"""What goes with an item: the share of its recent sessions that hold the other."""

from typing import Any, ClassVar

import numpy as np
from pydantic import Field

from recs_core.data.interactions import Interactions
from recs_core.numerics.arrays import Arrays
from recs_core.retrieval.generators.item_to_item import ItemToItem, as_arrays, per_entry
from recs_core.retrieval.generators.neighbours import Similarities
from recs_core.retrieval.generators.recency import group_weights
from recs_core.retrieval.scorers.sparse_rows import SparseProduct


class CoOccurrence(ItemToItem):
    """`S[i,j] = Σ w·R[i]·R[j] / (total[i] · total[j]^damping)`, summed over sessions or users.

    The weight `w` of one falls with its age and its length, and `total` is `Σ w·R`.
    """

    KIND = "CoOccurrence"
    SPACE: ClassVar[dict[str, list[Any]]] = {
        "days": [1, 3, 10, 100],
        "length_damping": [0.5, 1.3],
        "damping": [0.2, 0.5],
        "half_life": [1, 3, 10],
    }

    binary: bool = True
    days: float | None = Field(default=30, gt=0)
    """A weight halves with every so many days since the last row."""
    length_damping: float = Field(default=1, ge=0, le=2)
    """The power of its number of items that divides a weight."""
    damping: float = Field(default=0, ge=0, le=1)
    k: int = Field(default=500, ge=1)

    def fit(self, train: Interactions) -> Arrays:
        by_item, r = self.matrices(train)
        weights = group_weights(train, self.days) / np.diff(r.indptr) ** self.length_damping
        by_item.data *= weights[by_item.indices]
        totals = by_item.sum(axis=1)
        by_item.data /= per_entry(by_item, totals)
        r.data /= (totals**self.damping)[r.indices]
        shares = Similarities(SparseProduct.of(by_item, r), keep_diagonal=True)
        return as_arrays(shares.nearest(self.k))
