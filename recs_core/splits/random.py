"""Hold out pairs by a seeded hash of their ids, so a pair keeps its side as the data grows."""

import numpy as np
from pydantic import Field

from recs_core.data.hashing import PairHasher
from recs_core.data.interactions import Interactions
from recs_core.numerics.arrays import Mask
from recs_core.numerics.parallel import SPAN_ROWS, spans
from recs_core.splits.base import SplitRule


class Random(SplitRule):
    KIND = "random"
    NEEDS = "a user with several different items, so that some fall on each side"
    BY_TIME = False

    share: float = Field(default=0.2, gt=0, lt=1)

    def divide(self, data: Interactions) -> tuple[Mask, Mask]:
        hashes = PairHasher(data.user_ids, data.item_ids, self.seed)
        users = data.groups()
        limit = np.uint64(self.share * 2**64)
        parts = spans(len(data), SPAN_ROWS)
        held_out = np.concatenate([hashes(users[rows], data.items[rows]) < limit for rows in parts])
        return ~held_out, held_out

    def for_validation(self, held_out_share: float) -> SplitRule:
        # Every train pair hashes to the train side under this seed, so take a distant one.
        return self.model_copy(update={"seed": self.seed + 2**31})
