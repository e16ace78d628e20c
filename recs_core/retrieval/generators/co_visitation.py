"""What people go on to after an item: pairs that are close in a history, by direction."""

from typing import Any, ClassVar

from pydantic import Field

from recs_core.data.interactions import Interactions
from recs_core.numerics.arrays import Arrays
from recs_core.retrieval.generators.item_to_item import ItemToItem, as_arrays
from recs_core.retrieval.generators.neighbours import Similarities
from recs_core.retrieval.generators.windows import fading_window, window_sums


class CoVisitation(ItemToItem):
    """A pair counts less with distance, and is scaled by both items' popularity."""

    KIND = "CoVisitation"
    SPACE: ClassVar[dict[str, list[Any]]] = {
        "half_life": [0.5, 1, 2, 10, 30],
        "pair_half_life": [1, 2, 15],
        "backward": [0, 1],
        "damping": [0.35, 0.65],
    }

    binary: bool = True
    half_life: float = Field(default=5, ge=0)
    window: int = Field(default=40, ge=1, le=1000)
    pair_half_life: float = Field(default=5, gt=0)
    backward: float = Field(default=0.5, ge=0)
    """The weight of a pair in the opposite order."""
    damping: float = Field(default=0.5, ge=0)
    """The power of popularity that divides each side. 0.5 is like a cosine."""
    k: int = Field(default=500, ge=1)

    def unmet_requirement(self, has_time: bool, allow_repeats: bool) -> str | None:
        return None if has_time else "a time column"

    def fit(self, train: Interactions) -> Arrays:
        pairs = window_sums(train, fading_window(self.window, self.pair_half_life, self.backward))
        scaled = Similarities(pairs, train.popularity**self.damping)
        return as_arrays(scaled.nearest(self.k))
