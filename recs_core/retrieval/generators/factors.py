"""Generators that score an item by the dot product of its vector with the user's."""

from abc import abstractmethod
from functools import partial
from typing import Any, ClassVar

from pydantic import Field

from recs_core.data.interactions import Interactions
from recs_core.data.requests import Requests
from recs_core.extras import require
from recs_core.numerics.arrays import Arrays, Float32Array
from recs_core.retrieval.generators.base import Generator
from recs_core.retrieval.scorers.base import Scorer
from recs_core.retrieval.scorers.factors import FactorScorer

_LARGE_CATALOGUE = 100_000


class Factors(Generator):
    SCORING_ONLY: ClassVar[set[str]] = {"conceal_top", "index_share"}

    index: bool = False
    """Search a nearest-neighbour index, which is faster and may miss some of the best items."""
    index_share: float = Field(default=0.05, gt=0, le=1)
    """The share of the index that a request searches."""

    @abstractmethod
    def learn(self, train: Interactions) -> Arrays:
        """The items' vectors as `items`, and whatever else `fold_in` needs."""

    @abstractmethod
    def fold_in(
        self, arrays: Arrays, train: Interactions, requests: Requests, span: slice
    ) -> Float32Array:
        """The vector of each request in the `span`."""

    def fit(self, train: Interactions) -> Arrays:
        return self.with_search_arrays(self.learn(train))

    def with_search_arrays(self, learned: Arrays) -> Arrays:
        if not self.index:
            return learned | {"by_factor": learned["items"].T.copy()}
        self._faiss()
        from recs_core.retrieval.scorers.index import build_index

        return learned | {"index": build_index(learned["items"])}

    def scorer(self, arrays: Arrays, train: Interactions) -> Scorer:
        items = arrays["items"]
        fold_in = partial(self.fold_in, arrays, train)
        if not self.index:
            return FactorScorer(items, arrays["by_factor"], fold_in)
        self._faiss()
        from recs_core.retrieval.scorers.index import IndexScorer, open_index

        index = open_index(arrays["index"], self.index_share)
        return IndexScorer(items, items.T, fold_in, index=index)

    def served_bytes(self, arrays: Arrays, train: Interactions) -> int:
        """With each user's vector, and Faiss's own copy of an index."""
        copied = arrays["index"].nbytes if self.index else 0
        return (
            super().served_bytes(arrays, train)
            + train.n_users * arrays["items"][:1].nbytes
            + copied
        )

    def libraries(self) -> list[str]:
        return [self._faiss()] if self.index else []

    def for_trials(self, train: Interactions) -> dict[str, Any]:
        """Trials score exactly, so that tuning picks the same settings with and without it."""
        tuned = self.search_space(has_time=True)
        return {"index": False} if self.index and "index_share" not in tuned else {}

    def remarks(self, train: Interactions) -> list[str]:
        if self.index or train.n_items <= _LARGE_CATALOGUE:
            return []
        return [
            f"scores all {train.n_items:,} items for each request. Add a twin of it with "
            "`index = true` to see what a nearest-neighbour index saves, and what it misses"
        ]

    def _faiss(self) -> str:
        return require("faiss-cpu", "index", f"{self.KIND} with `index = true`")
