"""A ranker's settings, a fitted one, and one that is ready to reorder lists."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from pydantic import Field

from recs_core.data.interactions import Interactions
from recs_core.data.requests import Requests
from recs_core.extras import require
from recs_core.numerics.arrays import Arrays, Float64Array, Indices
from recs_core.rankers.features import Features, Layout
from recs_core.rankers.learners import LEARNERS, Boosted, CustomRanker, Learner
from recs_core.retrieval.candidates import CandidateLists
from recs_core.retrieval.generators.base import ReadyGenerator
from recs_core.settings import Settings


class RankerSettings(Settings):
    top: int = Field(default=10, ge=1, le=1000)
    """How many of the reordered candidates are judged."""
    retrievers: tuple[str, ...] = ()
    """More to rank than those that validation picks."""
    features: tuple[str, ...] = ()
    """Generators whose opinion every retriever's ranker gets."""
    horizons: int = Field(default=4, ge=1, le=100)
    """In a backtest, how many horizons before the cut it learns from."""
    source: str | None = Field(default=None, pattern=r"^.+:\w+$")
    params: dict[str, Any] = Field(default_factory=dict)

    def learner(self) -> Learner:
        if self.source:
            return CustomRanker(source=self.source, params=self.params).pinned()
        require("lightgbm", "ranker", "the ranker")
        return Boosted.parse({"params": self.params}, "ranker")


@dataclass(frozen=True, eq=False)
class Ranker:
    learner: Learner
    layout: Layout
    reorders_warm: bool
    reorders_cold: bool
    """It leaves alone the lists of a kind of user that it had too few of to learn from."""
    arrays: Arrays

    def describe(self) -> dict[str, Any]:
        """All but the arrays, as JSON."""
        return {
            "learner": LEARNERS.dump(self.learner),
            "layout": self.layout.model_dump(mode="json"),
            "reorders": [self.reorders_warm, self.reorders_cold],
        }

    @classmethod
    def described(cls, table: Mapping[str, Any], arrays: Arrays) -> Self:
        warm, cold = table["reorders"]
        return cls(
            LEARNERS.parse(table["learner"]), Layout.parse(table["layout"]), warm, cold, arrays
        )


class Reranker:
    """A ranker that is loaded, with the generators whose opinions are its features."""

    def __init__(
        self, ranker: Ranker, generators: Mapping[str, ReadyGenerator], train: Interactions
    ) -> None:
        self._ranker = ranker
        self.depth = ranker.layout.depth
        """The length of the lists that it learned from."""
        self._features = Features(ranker.layout, generators, train)
        self._predict = ranker.learner.predictor(ranker.arrays, ranker.layout.names)

    def scored(self, lists: CandidateLists, requests: Requests, first: int = 0) -> CandidateLists:
        """The lists of the requests from `first` on, in their order, with the ranker's scores."""
        scores = np.zeros(lists.items.shape)
        for row, length in enumerate(lists.lengths):
            scores[row, :length] = self._score(requests, first + row, lists.items[row, :length])
        return lists._replace(scores=scores)

    def _score(self, requests: Requests, request: int, items: Indices) -> Float64Array:
        is_cold = requests.indptr[request] == requests.indptr[request + 1]
        reorders = self._ranker.reorders_cold if is_cold else self._ranker.reorders_warm
        if len(items) and reorders:
            return self._predict(self._features.of(requests, request, items))
        return -np.arange(len(items), dtype=np.float64)
