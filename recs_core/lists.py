"""Candidate lists, and the rules on what they may hold."""

from dataclasses import dataclass, field, replace
from typing import NamedTuple, Self

import numpy as np
import polars as pl

from recs_core.arrays import NO_INDICES, Floats, Indices, Mask
from recs_core.errors import InputError
from recs_core.interactions import Interactions


class Lists(NamedTuple):
    """One list a user, best first. Row u is valid up to `lengths[u]`."""

    items: Indices
    scores: Floats
    lengths: Indices

    @classmethod
    def blank(cls, users: int, width: int) -> "Lists":
        shape = (users, width)
        return cls(np.empty(shape, np.int32), np.empty(shape), np.zeros(users, np.int32))

    def rows(self, span: slice) -> "Lists":
        """A view of some users' lists."""
        return Lists(self.items[span], self.scores[span], self.lengths[span])

    def cut(self, n: int) -> "Lists":
        """The first `n` of each list."""
        return self._replace(lengths=np.minimum(self.lengths, np.int32(n)))

    def filled(self) -> Mask:
        """Which slots hold an item."""
        return np.arange(self.items.shape[1]) < self.lengths[:, None]

    @classmethod
    def from_flat(cls, items: Indices, scores: Floats | float, lengths: Indices) -> "Lists":
        """From all users' lists, laid end to end."""
        lists = cls.blank(len(lengths), int(lengths.max(initial=0)))
        lists.lengths[:] = lengths
        filled = lists.filled()
        lists.items[filled], lists.scores[filled] = items, scores
        return lists

    def without(self, items: Indices) -> "Lists":
        keep = self.filled() & ~np.isin(self.items, items)
        lengths = keep.sum(axis=1, dtype=np.int32)
        return Lists.from_flat(self.items[keep], self.scores[keep], lengths)


@dataclass(frozen=True, eq=False)
class Rules:
    """What may not be retrieved. It is removed before the top N is cut."""

    blocked: Indices = field(default_factory=NO_INDICES.copy)
    allow_repeats: bool = False

    @classmethod
    def of(cls, train: Interactions, eligible: pl.Series | None, allow_repeats: bool) -> Self:
        if eligible is None:
            return cls(allow_repeats=allow_repeats)
        blocked = ~train.item_ids.is_in(eligible.implode()).to_numpy()
        if blocked.all():
            raise InputError("no item of the `eligible` list is in the train rows.")
        return cls(np.flatnonzero(blocked).astype(np.int32), allow_repeats)

    def concealing(self, top: int, train: Interactions) -> Self:
        """These rules, with the `top` most popular items blocked too."""
        return self.blocking(train.most_popular(top)) if top else self

    def blocking(self, items: Indices) -> Self:
        return replace(self, blocked=np.concatenate([self.blocked, items]))
