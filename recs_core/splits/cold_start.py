"""Hold out some users entirely, and the latest rows of every other."""

import numpy as np
from pydantic import Field

from recs_core.data.interactions import Interactions
from recs_core.numerics.arrays import Mask
from recs_core.splits.base import SplitRule


class ColdStart(SplitRule):
    KIND = "cold-start"
    NEEDS = "a user with enough rows that `share` of them is at least one (five, by default)"

    cold_share: float = Field(default=0.1, ge=0, lt=1)
    share: float = Field(default=0.2, gt=0, lt=1)

    def divide(self, data: Interactions) -> tuple[Mask, Mask]:
        # The published benchmark drew its cold users with NumPy's legacy generator.
        cold = np.random.RandomState(self.seed).choice(
            data.n_users, int(self.cold_share * data.n_users), replace=False
        )
        held = np.floor(self.share * data.lengths).astype(np.int32)
        held[cold] = data.lengths[cold]
        held_out = data.ages() < np.repeat(held, data.lengths)
        return ~held_out, held_out
