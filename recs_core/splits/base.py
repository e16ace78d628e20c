"""What a kind of split must say."""

from abc import abstractmethod
from typing import ClassVar

from pydantic import Field

from recs_core.data.interactions import Interactions
from recs_core.numerics.arrays import Mask
from recs_core.settings import Component


class SplitRule(Component):
    """Decides which rows are train and which are held out."""

    NEEDS: ClassVar[str]
    """What the data must have for the split to judge anyone, to finish "it needs ..."."""
    BY_TIME: ClassVar[bool] = True

    seed: int = Field(default=0, ge=0, lt=2**31)

    @abstractmethod
    def divide(self, data: Interactions) -> tuple[Mask, Mask]:
        """The train rows and the held-out rows. A row may be in neither."""

    @property
    def is_backtest(self) -> bool:
        """Whether it stands for several folds, each with a rule of its own."""
        return False

    @property
    def period(self) -> str | None:
        """How long a time it holds out, such as `7d`, if that is fixed."""
        return None

    def at_cut(self, cut: int | None) -> "SplitRule":
        """The rule of one fold, whichever others the backtest has."""
        return self

    def cut(self, data: Interactions) -> int | None:
        """The moment that parts train from held-out, if that is the same for every user."""
        return None

    def within_history_cap(self, data: Interactions) -> Mask | None:
        """The rows that would be train if none were held out, unless that is all."""
        return None

    def for_validation(self, held_out_share: float) -> "SplitRule":
        """The same rule, for cutting the train rows once more."""
        return self
