"""Several generators' lists for the same users: what a merge works on."""

from collections.abc import Iterable, Mapping
from typing import NamedTuple

import numpy as np

from recs_core.arrays import Floats, Indices
from recs_core.interactions import Interactions
from recs_core.lists import Lists


class Pool(NamedTuple):
    """The arrays are generators × users × depth, so kernels pick members without a copy."""

    names: tuple[str, ...]
    items: Indices
    scores: Floats
    lengths: Indices
    train: Interactions
    histories: Interactions
    first: int = 0
    """The user of `histories` whose lists come first."""

    @classmethod
    def of(cls, lists: Mapping[str, Lists], train: Interactions, histories: Interactions) -> "Pool":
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

    def lists(self, name: str) -> Lists:
        at = self.names.index(name)
        return Lists(self.items[at], self.scores[at], self.lengths[at])

    def concealing(self, top: int, names: Iterable[str]) -> "Pool":
        """These generators' lists, without the `top` most popular items."""
        if not top:
            return self
        hidden = self.train.most_popular(top)
        lists = {name: self.lists(name).without(hidden) for name in names}
        return Pool.of(lists, self.train, self.histories)._replace(first=self.first)
