"""Item-to-item generators with dense weights, over the most popular items."""

from abc import abstractmethod
from typing import Any, ClassVar, Literal

import numpy as np
from pydantic import Field

from recs_core.data.interactions import Interactions
from recs_core.errors import InputError
from recs_core.limits import memory_limit
from recs_core.numerics.arrays import Arrays, Float32Array, Indices
from recs_core.numerics.linear_algebra import SymmetricMatrix
from recs_core.retrieval.generators.item_to_item import ItemToItem
from recs_core.retrieval.scorers.base import Scorer
from recs_core.retrieval.scorers.dense import DenseScorer

_MAX_SINGLE_RATIO = 1000
_TRIAL_ITEMS = 2000


class ClosedForm(ItemToItem):
    """Items beyond the `max_items` most popular score 0, and add nothing to other scores."""

    PEAK_MATRICES: ClassVar[float]
    """The most memory that a fit holds at once, in float64 items × items matrices."""

    max_items: int = Field(default=20_000, ge=1)
    precision: Literal["double", "single"] = "double"
    """Single is twice as fast. It gives way to double where the matrix is ill-conditioned."""

    @abstractmethod
    def solve(self, train: Interactions, items: Indices) -> Float32Array: ...

    def inverse(self, gram: SymmetricMatrix, l2: float) -> SymmetricMatrix:
        """`(gram + l2·I)⁻¹`, in the memory of `gram`."""
        gram.add_to_diagonal(l2)
        if self.precision == "single" and gram.diagonal().max() < _MAX_SINGLE_RATIO * l2:
            gram.convert(np.float32)
        gram.invert()
        return gram

    def for_trials(self, train: Interactions) -> dict[str, Any]:
        is_slow = min(self.max_items, train.n_items) > 1.5 * _TRIAL_ITEMS
        return {"max_items": _TRIAL_ITEMS} if is_slow else {}

    def fit(self, train: Interactions) -> Arrays:
        items = np.sort(train.most_popular(self.max_items))
        return {"items": items, "weights": self.solve(train, items)}

    def usable_items(self, arrays: Arrays, train: Interactions) -> Indices:
        return arrays["items"]

    def remarks(self, train: Interactions) -> list[str]:
        modelled = f"{self.max_items:,} most popular of {train.n_items:,} items"
        return [f"models only the {modelled} (`max_items`)"] * (self.max_items < train.n_items)

    def check_memory(self, train: Interactions) -> None:
        size = min(self.max_items, train.n_items)
        memory = memory_limit()
        if self.PEAK_MATRICES * 8 * size**2 > memory:
            fits = int((memory / 8 / self.PEAK_MATRICES / 2) ** 0.5)
            raise InputError(
                f"{self.KIND} over {size:,} items needs a matrix of {8 * size**2 / 1e9:.0f} GB and "
                f"room to work, and this machine allows {memory / 1e9:.0f} GB. Set its `max_items` "
                f"to {fits:,} or less to model only the most popular items."
            )

    def scorer(self, arrays: Arrays, train: Interactions) -> Scorer:
        return DenseScorer(self.weighting(train), arrays["weights"], arrays["items"], train.n_items)
