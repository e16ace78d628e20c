"""Candidate lists for many requests: one array, and the length of each row."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import polars as pl

from recs_core.numerics.arrays import Float64Array, Indices, Mask
from recs_core.numerics.kernels import kernel


class CandidateLists(NamedTuple):
    """One list a request, best first. Row r is valid up to `lengths[r]`."""

    items: Indices
    scores: Float64Array
    lengths: Indices

    @classmethod
    def blank(cls, count: int, width: int) -> "CandidateLists":
        shape = (count, width)
        return cls(np.empty(shape, np.int32), np.empty(shape), np.zeros(count, np.int32))

    def rows(self, span: slice) -> "CandidateLists":
        """A view of some of the lists."""
        return CandidateLists(self.items[span], self.scores[span], self.lengths[span])

    def cut(self, n: int) -> "CandidateLists":
        """The first `n` of each list."""
        return self._replace(lengths=np.minimum(self.lengths, np.int32(n)))

    @classmethod
    def stacked(cls, parts: Sequence["CandidateLists"]) -> "CandidateLists":
        """They must be equally wide."""
        return cls(*map(np.concatenate, zip(*parts, strict=True)))

    def followed_by(self, more: "CandidateLists") -> "CandidateLists":
        """Each list, and then the items of its list in `more` that it lacks, with lower scores."""
        both = CandidateLists.blank(len(self.lengths), self.items.shape[1] + more.items.shape[1])
        _follow(*self, *more, *both)
        return both

    def among(self, choices: Indices) -> "CandidateLists":
        return self._only(np.isin(self.items, choices))

    def filled(self) -> Mask:
        """Which slots hold an item."""
        return np.arange(self.items.shape[1]) < self.lengths[:, None]

    @classmethod
    def from_flat(
        cls, items: Indices, scores: Float64Array | float, lengths: Indices
    ) -> "CandidateLists":
        """From all the lists, laid end to end."""
        lists = cls.blank(len(lengths), int(lengths.max(initial=0)))
        lists.lengths[:] = lengths
        filled = lists.filled()
        lists.items[filled], lists.scores[filled] = items, scores
        return lists

    def best_first(self) -> "CandidateLists":
        """Each list in the order of its scores. Equal scores keep their order."""
        keys = np.where(self.filled(), -self.scores, np.nan)  # NaN is sorted last
        order = np.argsort(keys, kind="stable")
        items = np.take_along_axis(self.items, order, 1)
        return CandidateLists(items, np.take_along_axis(self.scores, order, 1), self.lengths)

    def to_rows(self, labels: pl.DataFrame, item_ids: pl.Series) -> pl.DataFrame:
        """A row for each slot: its list's `labels`, and its `rank`, `item_id` and `score`."""
        filled = self.filled()
        owners = np.repeat(np.arange(len(filled), dtype=np.uint32), self.lengths)
        ranks = np.arange(1, filled.shape[1] + 1, dtype=np.int32)
        columns = {
            "rank": np.broadcast_to(ranks, filled.shape)[filled],
            "item_id": item_ids.gather(self.items[filled].view(np.uint32)),
            "score": self.scores[filled],
        }
        return labels[owners].hstack(pl.DataFrame(columns))

    def without(self, items: Indices) -> "CandidateLists":
        return self._only(~np.isin(self.items, items))

    def _only(self, keep: Mask) -> "CandidateLists":
        keep &= self.filled()
        lengths = keep.sum(axis=1, dtype=np.int32)
        return CandidateLists.from_flat(self.items[keep], self.scores[keep], lengths)

    def replacing(self, which: Mask, other: "CandidateLists") -> "CandidateLists":
        """These lists, but with those of `other` where `which` says."""
        lists = CandidateLists.blank(len(which), max(self.items.shape[1], other.items.shape[1]))
        for source, rows in ((self, ~which), (other, which)):
            slots = slice(source.items.shape[1])
            lists.items[rows, slots] = source.items[rows]
            lists.scores[rows, slots] = source.scores[rows]
            lists.lengths[rows] = source.lengths[rows]
        return lists


@kernel
def _follow(
    items: Indices,
    scores: Float64Array,
    lengths: Indices,
    more: Indices,
    more_scores: Float64Array,
    more_lengths: Indices,
    both: Indices,
    both_scores: Float64Array,
    both_lengths: Indices,
) -> None:
    for row in range(len(both)):
        length = lengths[row]
        both[row, :length], both_scores[row, :length] = items[row, :length], scores[row, :length]
        listed = set(items[row, :length])
        for rank in range(more_lengths[row]):
            if more[row, rank] not in listed:
                score = both_scores[row, length - 1] - 1 if lengths[row] else more_scores[row, rank]
                both[row, length], both_scores[row, length] = more[row, rank], score
                length += 1
        both_lengths[row] = length
