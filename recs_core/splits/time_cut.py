"""Hold out everything from one moment on, the same moment for every user."""

from datetime import UTC, datetime, timedelta

import numpy as np
from pydantic import Field

from recs_core.data.interactions import Interactions
from recs_core.numerics.arrays import Mask
from recs_core.splits.base import SplitRule


class TimeCut(SplitRule):
    KIND = "time-cut"
    NEEDS = "a user with rows both before and after the cut (its `share` or `date`)"

    share: float = Field(default=0.2, gt=0, lt=1)
    date: datetime | None = None
    """The first held-out moment, in UTC unless it has an offset. It overrides `share`."""

    def divide(self, data: Interactions) -> tuple[Mask, Mask]:
        assert data.times is not None
        if self.date is None:
            cut = int(np.quantile(data.times, 1 - self.share, method="higher"))
        else:
            moment = self.date if self.date.tzinfo else self.date.replace(tzinfo=UTC)
            cut = (moment - datetime.fromtimestamp(0, UTC)) // timedelta(microseconds=1) * 1000
        return data.times < cut, data.times >= cut

    def for_validation(self, held_out_share: float) -> SplitRule:
        return self if self.date is None else TimeCut(share=held_out_share, seed=self.seed)
