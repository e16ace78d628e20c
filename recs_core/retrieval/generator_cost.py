"""What one fitted generator adds to the cost of any retriever that uses it."""

from typing import NamedTuple, Self

import numpy as np

from recs_core.data.interactions import Interactions
from recs_core.data.requests import Requests
from recs_core.retrieval.generators.base import Model
from recs_core.retrieval.work import CALL, SORTING


class GeneratorCost(NamedTuple):
    """Each count is the median over a sample of requests."""

    ranking: float
    """Finding the best items, before they are sorted."""
    lookup: float
    lookup_per_item: float
    """Scoring n given items takes `lookup + n * lookup_per_item`."""
    nbytes: int

    @classmethod
    def of(cls, model: Model, train: Interactions, requests: Requests) -> Self:
        scorer = model.scorer(train)
        ranking = float(np.median(scorer.work(requests)))
        none, one = (float(np.median(scorer.lookup_work(requests, n))) for n in (0, 1))
        return cls(ranking, none, one - none, model.generator.served_bytes(model.arrays, train))

    def of_top(self, n: int) -> float:
        return CALL + self.ranking + SORTING * n

    def of_scores(self, n: int) -> float:
        return CALL + self.lookup + self.lookup_per_item * n
