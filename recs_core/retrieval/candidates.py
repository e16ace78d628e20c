"""Candidate lists for many users: one array, and the length of each row."""

from typing import NamedTuple

import numpy as np

from recs_core.numerics.arrays import Float64Array, Indices, Mask


class CandidateLists(NamedTuple):
    """One list a user, best first. Row u is valid up to `lengths[u]`."""

    items: Indices
    scores: Float64Array
    lengths: Indices

    @classmethod
    def blank(cls, users: int, width: int) -> "CandidateLists":
        shape = (users, width)
        return cls(np.empty(shape, np.int32), np.empty(shape), np.zeros(users, np.int32))

    def rows(self, span: slice) -> "CandidateLists":
        """A view of some users' lists."""
        return CandidateLists(self.items[span], self.scores[span], self.lengths[span])

    def cut(self, n: int) -> "CandidateLists":
        """The first `n` of each list."""
        return self._replace(lengths=np.minimum(self.lengths, np.int32(n)))

    def filled(self) -> Mask:
        """Which slots hold an item."""
        return np.arange(self.items.shape[1]) < self.lengths[:, None]

    @classmethod
    def from_flat(
        cls, items: Indices, scores: Float64Array | float, lengths: Indices
    ) -> "CandidateLists":
        """From all users' lists, laid end to end."""
        lists = cls.blank(len(lengths), int(lengths.max(initial=0)))
        lists.lengths[:] = lengths
        filled = lists.filled()
        lists.items[filled], lists.scores[filled] = items, scores
        return lists

    def without(self, items: Indices) -> "CandidateLists":
        keep = self.filled() & ~np.isin(self.items, items)
        lengths = keep.sum(axis=1, dtype=np.int32)
        return CandidateLists.from_flat(self.items[keep], self.scores[keep], lengths)

    def replacing(self, users: Mask, other: "CandidateLists") -> "CandidateLists":
        """These lists, but with those of `other` for these users."""
        lists = CandidateLists.blank(len(users), max(self.items.shape[1], other.items.shape[1]))
        for source, rows in ((self, ~users), (other, users)):
            slots = slice(source.items.shape[1])
            lists.items[rows, slots] = source.items[rows]
            lists.scores[rows, slots] = source.scores[rows]
            lists.lengths[rows] = source.lengths[rows]
        return lists
