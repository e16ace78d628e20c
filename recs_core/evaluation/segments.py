"""Groups of users and of held-out items that are also judged on their own."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from recs_core.data.requests import HeldOut
from recs_core.data.segment_names import EVERYONE, ITEM_SEGMENTS, USER_SEGMENTS
from recs_core.numerics.arrays import Indices, Mask
from recs_core.splits.splitter import Split

_HEAD_SHARE = 0.2


@dataclass(frozen=True, eq=False)
class Segments:
    short: int
    medium: int
    """The most train rows in the lowest and the middle third of the known users' requests."""
    of_items: Indices
    """Each item's position in `ITEM_SEGMENTS`."""
    cold_weight: float
    has_context: bool

    @classmethod
    def of(cls, split: Split) -> Self:
        train = split.train.without_new_items()
        lengths = split.held_out.user_rows
        known = lengths[lengths > 0] if lengths.any() else lengths
        short, medium = np.quantile(known, [1 / 3, 2 / 3], method="lower")
        of_items = np.full(split.held_out.n_items, 2, np.int32)
        of_items[: train.n_items] = 1
        of_items[train.most_popular(max(1, int(_HEAD_SHARE * train.n_items)))] = 0
        return cls(
            int(short), int(medium), of_items, split.cold_weight, split.placement.has_context
        )

    def of_requests(self, held_out: HeldOut) -> Mask:
        """`USER_SEGMENTS` × requests."""
        lengths, judged = held_out.user_rows, held_out.is_judged
        known, short, long = lengths > 0, lengths <= self.short, lengths > self.medium
        return np.array([judged, known & short, ~short & ~long, long, ~judged, judged & ~known])

    def definitions(self) -> dict[str, str]:
        texts = [
            "every request" if self.has_context else "users with train rows and a held-out item",
            f"up to {self.short} train rows",
            f"over {self.short} and up to {self.medium} train rows",
            f"over {self.medium} train rows",
            "users without train rows",
            "requests with no user, or with one who has no train rows",
            f"the most popular {_HEAD_SHARE:.0%} of the catalogue",
            "the rest of the catalogue",
            "items without train rows, which take attributes to reach",
            "every request" if self.has_context else "the judged and the cold users",
        ]
        return dict(zip([*USER_SEGMENTS, *ITEM_SEGMENTS, EVERYONE], texts, strict=True))
