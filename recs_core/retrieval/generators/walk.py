"""Where a visitor is a few clicks later: a random walk over the pairs that follow each other."""

from typing import Any, ClassVar

from pydantic import Field
from scipy.sparse import csr_array, eye_array

from recs_core.data.interactions import Interactions
from recs_core.numerics.arrays import Arrays, total
from recs_core.retrieval.generators.item_to_item import ItemToItem, as_arrays, per_entry
from recs_core.retrieval.generators.neighbours import Similarities
from recs_core.retrieval.generators.recency import group_weights
from recs_core.retrieval.generators.windows import fading_window, window_sums
from recs_core.retrieval.scorers.sparse_rows import SparseProduct

_WINDOW = 20
_STEP_NEIGHBOURS = 50


class Walk(ItemToItem):
    """`(stay·I + (1 − stay)·T)^steps`. A row of T is the share of an item's recent pairs that each
    other item has. In a sparse log, it reaches items that were never seen beside the first."""

    KIND = "Walk"
    SPACE: ClassVar[dict[str, list[Any]]] = {
        "days": [1, 3, 10, 100],
        "half_life": [0.7, 4, 15],
        "pair_half_life": [3],
        "stay": [0.6],
    }

    binary: bool = True
    half_life: float = Field(default=1.5, ge=0)
    steps: int = Field(default=3, ge=1, le=10)
    stay: float = Field(default=0.4, ge=0, lt=1)
    days: float | None = Field(default=30, gt=0)
    """A session or user counts half as much for every so many days since its last row."""
    pair_half_life: float = Field(default=1, gt=0)
    backward: float = Field(default=0.7, ge=0)
    """The weight of a pair in the opposite order."""
    damping: float = Field(default=0.3, ge=0, le=1)
    """The power of an item's recent rows that divides the chance of a step to it."""
    k: int = Field(default=300, ge=1)

    def unmet_requirement(self, has_time: bool, allow_repeats: bool) -> str | None:
        return None if has_time else "a time column"

    def fit(self, train: Interactions) -> Arrays:
        step = self._step(train, self.k if self.steps == 1 else _STEP_NEIGHBOURS)
        reached = step
        for left in reversed(range(self.steps - 1)):
            further = Similarities(SparseProduct.of(reached, step), keep_diagonal=True)
            reached = further.nearest(2 * _STEP_NEIGHBOURS if left else self.k)
        return as_arrays(reached)

    def _step(self, train: Interactions, k: int) -> csr_array:
        recency = group_weights(train, self.days)
        window = fading_window(_WINDOW, self.pair_half_life, self.backward)
        recent_rows = total(train.items, recency[train.groups()], train.n_items)
        pairs = Similarities(window_sums(train, window, recency), recent_rows**self.damping)
        moves = pairs.nearest(k)
        moves.data *= (1 - self.stay) / per_entry(moves, moves.sum(axis=1))
        return csr_array(moves + self.stay * eye_array(train.n_items))
