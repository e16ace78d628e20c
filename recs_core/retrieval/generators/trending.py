"""The same items for everyone: those with most rows lately."""

from typing import Any, ClassVar

from pydantic import Field

from recs_core.data.interactions import Interactions
from recs_core.numerics.arrays import Arrays, descending, total
from recs_core.retrieval.generators.most_popular import MostPopular
from recs_core.retrieval.generators.recency import row_weights


class Trending(MostPopular):
    """A row counts half as much for every `days` before the last train time that is not stray."""

    KIND = "Trending"
    SPACE: ClassVar[dict[str, list[Any]]] = {"days": [1, 3, 7, 90, 365]}

    days: float = Field(default=30, gt=0)

    def unmet_requirement(self, has_time: bool, allow_repeats: bool) -> str | None:
        return None if has_time else "a time column"

    def fit(self, train: Interactions) -> Arrays:
        scores = total(train.items, row_weights(train, self.days), train.n_items)
        return {"scores": scores, "order": descending(scores)}
