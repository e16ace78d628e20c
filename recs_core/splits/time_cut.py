"""Hold out what follows one moment, the same moment for every user; or several such, in turn."""

from collections.abc import Iterator
from datetime import datetime
from itertools import count
from typing import Self

import numpy as np
from pydantic import Field, model_validator

from recs_core.data.durations import Duration, nanoseconds
from recs_core.data.interactions import Interactions
from recs_core.data.moments import as_moment, as_time
from recs_core.data.stray_times import usual_times
from recs_core.errors import InputError
from recs_core.numerics import large_arrays
from recs_core.numerics.arrays import Mask
from recs_core.splits.base import SplitRule

USUAL_FOLDS = 4
_GRID_START = nanoseconds("4d")
"""Monday, 5 January 1970."""


class TimeCut(SplitRule):
    KIND = "time-cut"
    NEEDS = "a user with rows both before and after the cut (its `share` or `date`)"

    share: float = Field(default=0.2, gt=0, lt=1)
    date: datetime | None = None
    """The first held-out moment, in UTC unless it has an offset. It overrides `share`."""
    horizon: Duration | None = None
    """How long a time after the cut is held out. Without a `date`, this makes a backtest."""
    folds: int | None = Field(default=None, ge=1, le=400)
    until: datetime | None = None
    """Where the latest fold ends. Without it, that is the last point on a fixed grid."""

    @property
    def is_backtest(self) -> bool:
        return self.horizon is not None and self.date is None

    @property
    def period(self) -> str | None:
        return self.horizon

    def at_cut(self, cut: int | None) -> SplitRule:
        if not self.is_backtest or cut is None:
            return self
        return TimeCut(date=as_moment(cut), horizon=self.horizon, seed=self.seed)

    def cut(self, data: Interactions) -> int:
        assert data.times is not None
        if self.date is None:
            times = large_arrays.copied(data.times)
            return int(np.quantile(times, 1 - self.share, method="higher", overwrite_input=True))
        return as_time(self.date)

    def divide(self, data: Interactions) -> tuple[Mask, Mask]:
        assert data.times is not None
        held_out = ~(train := data.times < (cut := self.cut(data)))
        if self.horizon:
            held_out &= data.times < cut + nanoseconds(self.horizon)
        return train, held_out

    def for_validation(self, held_out_share: float) -> SplitRule:
        return self if self.date is None else TimeCut(share=held_out_share, seed=self.seed)

    def latest_end(self, data: Interactions) -> int:
        """Of a backtest's folds: `until`, or else the end of the last that the rows cover."""
        assert data.times is not None and self.horizon
        if self.until:
            return as_time(self.until)
        last = usual_times(data.times)[1]
        return last - (last - _GRID_START) % nanoseconds(self.horizon)

    def going_back(self, end: int) -> Iterator["TimeCut"]:
        """The rules of the consecutive folds before `end`, the latest first."""
        assert self.horizon
        for cut in count(end - nanoseconds(self.horizon), -nanoseconds(self.horizon)):
            yield TimeCut(date=as_moment(cut), horizon=self.horizon, seed=self.seed)

    @model_validator(mode="after")
    def _check_backtest(self) -> Self:
        if (self.folds or self.until) and not self.is_backtest:
            raise InputError("`folds` and `until` need a `horizon`, such as 7d, and no `date`.")
        if any(each and not 1700 < each.year < 2250 for each in (self.date, self.until)):
            raise InputError("a date must lie between the years 1700 and 2250.")
        return self
