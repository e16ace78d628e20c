"""Groups of users and of held-out items that are also judged on their own."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from recs_core.data.indexing import index_of
from recs_core.numerics.arrays import Indices, Int64Array, Mask
from recs_core.splits.splitter import Split

JUDGED, COLD, EVERYONE = "all", "cold", "everyone"
USER_SEGMENTS = (JUDGED, "short_history", "medium_history", "long_history", COLD)
ITEM_SEGMENTS = ("head", "tail", "new")
_HEAD_SHARE = 0.2


@dataclass(frozen=True, eq=False)
class Segments:
    short: int
    medium: int
    """The longest histories of the lowest and the middle third of judged users."""
    of_items: Indices
    """Each item's position in `ITEM_SEGMENTS`."""
    cold_weight: float

    @classmethod
    def of(cls, split: Split) -> Self:
        train = split.train.without_new_items()
        judged = split.held_out.user_ids.head(split.counts.judged_users)
        lengths = train.lengths[index_of(judged, train.user_ids).to_numpy()]
        short, medium = np.quantile(lengths, [1 / 3, 2 / 3], method="lower")
        of_items = np.full(split.held_out.n_items, 2, np.int32)
        of_items[: train.n_items] = 1
        of_items[train.most_popular(max(1, int(_HEAD_SHARE * train.n_items)))] = 0
        return cls(int(short), int(medium), of_items, split.cold_weight)

    def of_users(self, lengths: Int64Array) -> Mask:
        """`USER_SEGMENTS` × users, from the lengths of their histories."""
        warm, short, long = lengths > 0, lengths <= self.short, lengths > self.medium
        return np.array([warm, warm & short, ~short & ~long, long, ~warm])

    def definitions(self) -> dict[str, str]:
        texts = [
            "users with train rows and a held-out item",
            f"up to {self.short} train rows",
            f"over {self.short} and up to {self.medium} train rows",
            f"over {self.medium} train rows",
            "users without train rows",
            f"the most popular {_HEAD_SHARE:.0%} of the catalogue",
            "the rest of the catalogue",
            "items without train rows, which take attributes to reach",
            "the judged and the cold users",
        ]
        return dict(zip([*USER_SEGMENTS, *ITEM_SEGMENTS, EVERYONE], texts, strict=True))
