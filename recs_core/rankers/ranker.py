"""A ranker's settings, a fitted one, and one that is ready to reorder lists."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from pydantic import Field

from recs_core.data.interactions import Interactions
from recs_core.data.item_filter import ItemFilter
from recs_core.extras import require
from recs_core.numerics.arrays import Arrays, Float64Array, Indices
from recs_core.rankers.features import Features, Layout
from recs_core.rankers.learners import LEARNERS, Boosted, CustomRanker, Learner
from recs_core.retrieval.generators import Model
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

    def own_code(self) -> str:
        return CustomRanker(source=self.source).own_code() if self.source else ""

    def learner(self) -> Learner:
        if self.source:
            return CustomRanker(source=self.source, params=self.params).pinned()
        require("lightgbm", "ranker", "the ranker")
        return Boosted(params=self.params)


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
    def __init__(
        self,
        ranker: Ranker,
        models: Mapping[str, Model],
        train: Interactions,
        item_filter: ItemFilter,
    ) -> None:
        self._given = (ranker, models, train, item_filter)
        self._ranker, self._features = ranker, Features(ranker.layout, models, train, item_filter)
        self._predict = ranker.learner.predictor(ranker.arrays, ranker.layout.names)

    def __reduce__(self) -> tuple[type, tuple[object, ...]]:
        """For a Dask worker. What is loaded may hold a lock."""
        return Reranker, self._given

    def score(self, histories: Interactions, user: int, items: Indices) -> Float64Array:
        """For one user's candidates, in the first stage's order."""
        is_warm, ranker = histories.indptr[user] < histories.indptr[user + 1], self._ranker
        if len(items) and (ranker.reorders_warm if is_warm else ranker.reorders_cold):
            return self._predict(self._features.of(histories, user, items))
        return -np.arange(len(items), dtype=np.float64)
