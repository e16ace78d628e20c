"""Hold out pairs by a seeded hash of their ids, so a pair keeps its side as the data grows."""

import numpy as np
from pydantic import Field

from recs_core.data.hashing import pair_hashes
from recs_core.data.interactions import Interactions
from recs_core.numerics.arrays import Mask
from recs_core.splits.base import SplitRule


class Random(SplitRule):
    KIND = "random"
    NEEDS = "a user with several different items, so that some fall on each side"
    BY_TIME = False

    share: float = Field(default=0.2, gt=0, lt=1)

    def divide(self, data: Interactions) -> tuple[Mask, Mask]:
        pairs = pair_hashes(data.user_ids, data.users(), data.item_ids, data.items, self.seed)
        held_out = pairs < np.uint64(self.share * 2**64)
        return ~held_out, held_out

    def for_validation(self, held_out_share: float) -> SplitRule:
        # Every train pair hashes to the train side under this seed, so take a distant one.
        return self.model_copy(update={"seed": self.seed + 2**31})
