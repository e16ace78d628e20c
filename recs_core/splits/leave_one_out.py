"""Hold out each user's last row."""

from pydantic import Field

from recs_core.data.interactions import Interactions
from recs_core.numerics.arrays import Mask
from recs_core.splits.base import SplitRule


class LeaveOneOut(SplitRule):
    KIND = "leave-one-out"
    NEEDS = "a user with at least two rows"

    max_history: int = Field(default=200, ge=1)

    def divide(self, data: Interactions) -> tuple[Mask, Mask]:
        ages = data.ages()
        return (ages >= 1) & (ages <= self.max_history), ages == 0

    def within_history_cap(self, data: Interactions) -> Mask:
        return data.ages() < self.max_history
