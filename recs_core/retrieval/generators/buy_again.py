"""The user's own items, the most often and most lately chosen first."""

from typing import Any, ClassVar

from pydantic import Field
from scipy.sparse import diags_array

from recs_core.data.interactions import Interactions
from recs_core.numerics.arrays import Arrays
from recs_core.retrieval.generators.item_to_item import ItemToItem, as_arrays


class BuyAgain(ItemToItem):
    KIND = "BuyAgain"
    NEEDS_USER = True
    SPACE: ClassVar[dict[str, list[Any]]] = {
        "half_life": [10, 30, 100, 300],
        "binary": [True],
        "popularity": [0, 0.5],
    }

    popularity: float = Field(default=0.2, ge=0)
    """The power of an item's popularity that multiplies its score."""

    def unmet_requirement(self, has_time: bool, allow_repeats: bool) -> str | None:
        return (
            super().unmet_requirement(has_time, allow_repeats)
            if allow_repeats
            else "`allow_repeats`"
        )

    def fit(self, train: Interactions) -> Arrays:
        return as_arrays(diags_array(train.popularity**self.popularity))
