"""Several generators' lists for the same users: the input of a merge."""

from collections.abc import Iterable, Mapping
from typing import NamedTuple

import numpy as np

from recs_core.data.interactions import Interactions
from recs_core.numerics.arrays import Float64Array, Indices
from recs_core.retrieval.candidates import CandidateLists


class Rankings(NamedTuple):
    """The arrays are generators × users × depth, so kernels pick members without a copy."""

    names: tuple[str, ...]
    items: Indices
    scores: Float64Array
    lengths: Indices
    train: Interactions
    histories: Interactions
    first: int = 0
    """The user of `histories` whose lists come first."""

    @classmethod
    def of(
        cls, lists: Mapping[str, CandidateLists], train: Interactions, histories: Interactions
    ) -> "Rankings":
        users = len(next(iter(lists.values())).lengths)
        shape = (len(lists), users, max(each.items.shape[1] for each in lists.values()))
        items, scores = np.empty(shape, np.int32), np.empty(shape)
        for at, each in enumerate(lists.values()):
            width = each.items.shape[1]
            items[at, :, :width], scores[at, :, :width] = each.items, each.scores
        lengths = np.stack([each.lengths for each in lists.values()])
        return cls(tuple(lists), items, scores, lengths, train, histories)

    @property
    def n_users(self) -> int:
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
        return Rankings.of(lists, self.train, self.histories)._replace(first=self.first)
