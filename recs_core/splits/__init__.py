"""The kinds of split."""

from recs_core.settings import Registry
from recs_core.splits.base import SplitRule
from recs_core.splits.cold_start import ColdStart
from recs_core.splits.leave_one_out import LeaveOneOut
from recs_core.splits.random import Random
from recs_core.splits.time_cut import TimeCut

SPLITS = Registry[SplitRule]("split", "kind", [ColdStart, LeaveOneOut, TimeCut, Random])


def default_kind(has_time: bool) -> str:
    return TimeCut.KIND if has_time else Random.KIND


__all__ = ["SPLITS", "Random", "SplitRule", "TimeCut", "default_kind"]
