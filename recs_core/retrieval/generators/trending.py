"""The same items for everyone: those with most rows lately."""

from typing import Any, ClassVar

import numpy as np
from pydantic import Field

from recs_core.data.interactions import Interactions
from recs_core.data.stray_times import usual_times
from recs_core.numerics.arrays import Arrays, descending, total
from recs_core.retrieval.generators.most_popular import MostPopular

_DAY = 86_400e9


class Trending(MostPopular):
    """A row counts half as much for every `days` before the last train time that is not stray."""

    KIND = "Trending"
    SPACE: ClassVar[dict[str, list[Any]]] = {"days": [1, 3, 7, 90, 365]}

    days: float = Field(default=30, gt=0)

    def unmet_requirement(self, has_time: bool, allow_repeats: bool) -> str | None:
        return None if has_time else "a time column"

    def fit(self, train: Interactions) -> Arrays:
        assert train.times is not None
        first, now = usual_times(train.times)
        weights = np.exp2((np.clip(train.times, first, now) - now) / (self.days * _DAY))
        scores = total(train.items, weights, train.n_items)
        return {"scores": scores, "order": descending(scores)}
