"""The kinds of split."""

from recs_core.data.settings import Ties
from recs_core.settings import Registry
from recs_core.splits.base import SplitRule
from recs_core.splits.cold_start import ColdStart
from recs_core.splits.leave_one_out import LeaveOneOut
from recs_core.splits.random import Random
from recs_core.splits.time_cut import TimeCut

SPLITS = Registry[SplitRule]("split", "kind", [ColdStart, LeaveOneOut, TimeCut, Random])


def default_kind(has_time_column: bool, ties: Ties) -> str:
    """A file's order may hold only within each user, so it is no basis for one cut of all."""
    if has_time_column:
        return TimeCut.KIND
    return LeaveOneOut.KIND if ties == "row" else Random.KIND


__all__ = ["SPLITS", "Random", "SplitRule", "TimeCut", "default_kind"]
