"""Several generators' lists for the same requests: the input of a merge."""

from collections.abc import Iterable, Mapping
from typing import NamedTuple

import numpy as np

from recs_core.data.interactions import Interactions
from recs_core.data.requests import Requests
from recs_core.numerics.arrays import Float64Array, Indices
from recs_core.retrieval.candidates import CandidateLists


class Rankings(NamedTuple):
    """The arrays are generators × requests × depth, so kernels pick members without a copy."""

    names: tuple[str, ...]
    items: Indices
    scores: Float64Array
    lengths: Indices
    train: Interactions
    requests: Requests
    first: int = 0
    """The request whose lists come first."""

    @classmethod
    def blank(
        cls, names: Iterable[str], depth: int, train: Interactions, requests: Requests
    ) -> "Rankings":
        names = tuple(names)
        shape = (len(names), requests.count, min(depth, train.n_items))
        lengths = np.zeros(shape[:2], np.int32)
        return cls(names, np.empty(shape, np.int32), np.empty(shape), lengths, train, requests)

    @classmethod
    def of(
        cls, lists: Mapping[str, CandidateLists], train: Interactions, requests: Requests
    ) -> "Rankings":
        depth = max(each.items.shape[1] for each in lists.values())
        rankings = cls.blank(lists, depth, train, requests)
        for at, each in enumerate(lists.values()):
            width = each.items.shape[1]
            rankings.items[at, :, :width] = each.items
            rankings.scores[at, :, :width] = each.scores
            rankings.lengths[at] = each.lengths
        return rankings

    @property
    def n_requests(self) -> int:
        return int(self.lengths.shape[1])

    def positions(self, names: Iterable[str]) -> Indices:
        return np.array([self.names.index(name) for name in names], np.int32)

    def lists(self, name: str) -> CandidateLists:
        at = self.names.index(name)
        return CandidateLists(self.items[at], self.scores[at], self.lengths[at])

    def concealing(self, top: int, names: Iterable[str]) -> "Rankings":
        """These generators' lists, without the `top` most popular items."""
        if not top:
            return self
        hidden = self.train.most_popular(top)
        lists = {name: self.lists(name).without(hidden) for name in names}
        return Rankings.of(lists, self.train, self.requests)
