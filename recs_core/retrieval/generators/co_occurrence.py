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

_LEAST_WEIGHT = 1e-30
"""An item that has only very old sessions still has those."""
_STEP_NEIGHBOURS = 100


class CoOccurrence(ItemToItem):
    """`S[i,j] = Σ w·R[i]·R[j] / (total[i] · total[j]^damping)`, summed over sessions or users.

    The weight `w` of one falls with its age and its length, and `total` is `Σ w·R`.
    """

    KIND = "CoOccurrence"
    SPACE: ClassVar[dict[str, list[Any]]] = {
        "days": [1, 3, 10, 100, 1000],
        "length_damping": [0, 1],
        "damping": [0.2, 0.5],
        "half_life": [1, 3, 10],
    }

    binary: bool = True
    days: float | None = Field(default=30, gt=0)
    """A weight halves with every so many days since the last row."""
    length_damping: float = Field(default=0.5, ge=0, le=2)
    """The power of its number of items that divides a weight."""
    damping: float = Field(default=0, ge=0, le=1)
    steps: int = Field(default=1, ge=1, le=4)
    """With 2, it offers what goes with those items, which reaches further in a sparse log."""
    k: int = Field(default=500, ge=1)

    def fit(self, train: Interactions) -> Arrays:
        shares = self._shares(train)
        if self.steps == 1:
            return as_arrays(shares.nearest(self.k))
        step = reached = shares.nearest(_STEP_NEIGHBOURS)
        for k in [_STEP_NEIGHBOURS] * (self.steps - 2) + [self.k]:
            reached = Similarities(SparseProduct.of(reached, step)).nearest(k)
        return as_arrays(reached)

    def _shares(self, train: Interactions) -> Similarities:
        by_item, r = self.matrices(train)
        recency = np.maximum(group_weights(train, self.days), _LEAST_WEIGHT)
        weights = recency / np.diff(r.indptr) ** self.length_damping
        by_item.data *= weights[by_item.indices]
        totals = by_item.sum(axis=1)
        by_item.data /= per_entry(by_item, totals)
        r.data /= (totals**self.damping)[r.indices]
        return Similarities(SparseProduct.of(by_item, r))
