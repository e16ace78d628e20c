"""Any rule, applied to sessions where it would take rows."""

from dataclasses import replace

import numpy as np
import polars as pl

from recs_core.data.durations import NEVER
from recs_core.data.interactions import Interactions
from recs_core.numerics.arrays import Mask
from recs_core.splits.base import SplitRule


class WholeSessions:
    """The rule sees a log with one row for each session, at the time when that starts."""

    def __init__(self, rule: SplitRule, data: Interactions) -> None:
        self._rule = rule
        self._data = data
        is_first = data.session_starts == np.arange(len(data))
        self._session_of_row = (np.cumsum(is_first) - 1)[data.session_starts]
        firsts = replace(data, details=None).only(is_first)
        assert firsts.sessions is not None
        numbers = pl.int_range(firsts.sessions.max() + 1, eager=True).cast(pl.String)
        self._sessions = replace(firsts, item_ids=numbers, items=firsts.sessions)

    def cut(self) -> int | None:
        return self._rule.cut(self._sessions)

    def divide(self) -> tuple[Mask, Mask]:
        """A session lies where it starts, and a train session loses its events from the cut on."""
        is_train, is_held = (
            side[self._session_of_row] for side in self._rule.divide(self._sessions)
        )
        times = self._data.times
        if times is None or not self._rule.BY_TIME:
            return is_train, is_held
        if (cut := self.cut()) is not None:
            return is_train & (times < cut), is_held
        own_cuts = np.minimum.reduceat(np.where(is_held, times, NEVER), self._data.indptr[:-1])
        return is_train & (times <= np.repeat(own_cuts, self._data.lengths)), is_held

    def within_history_cap(self) -> Mask | None:
        kept = self._rule.within_history_cap(self._sessions)
        return None if kept is None else kept[self._session_of_row]
