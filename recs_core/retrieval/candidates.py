"""Candidate lists for many requests: one array, and the length of each row."""

from typing import NamedTuple

import numpy as np
import polars as pl

from recs_core.numerics.arrays import Float64Array, Indices, Mask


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
        keep = self.filled() & ~np.isin(self.items, items)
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
