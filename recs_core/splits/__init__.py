"""The kinds of split."""

from collections.abc import Mapping
from typing import Any

from recs_core.data.placements import Placement
from recs_core.data.settings import Ties
from recs_core.errors import InputError
from recs_core.settings import Registry
from recs_core.splits.base import SplitRule
from recs_core.splits.cold_start import ColdStart
from recs_core.splits.leave_one_out import LeaveOneOut
from recs_core.splits.random import Random
from recs_core.splits.time_cut import TimeCut

SPLITS = Registry[SplitRule]("split", "kind", [ColdStart, LeaveOneOut, TimeCut, Random])
BACKTEST_KEYS = ("horizon", "folds", "until")


def default_kind(has_time_column: bool, ties: Ties, placement: Placement = Placement.USER) -> str:
    """The split for a log that names none.

    A file's order may hold only within each user, so it is no basis for one cut of all. But
    with sessions it must do, since a guest has no earlier one to train on.
    """
    if has_time_column or (ties == "row" and placement.has_context):
        return TimeCut.KIND
    return LeaveOneOut.KIND if ties == "row" else Random.KIND


def check_times(rule: SplitRule, has_time_column: bool) -> None:
    """Refuse a horizon without times. Positions in a file give an order, but no lengths."""
    if rule.period and not has_time_column:
        raise InputError(
            "a `horizon` needs a time column, and the data has none. Name one with --time."
        )


def with_backtest(split: str | Mapping[str, Any] | None, **keys: Any) -> dict[str, Any]:
    """A split's settings with these `BACKTEST_KEYS`. They replace another kind, or a `date`."""
    table = {"kind": split} if isinstance(split, str) else dict(split or {})
    if table.get("kind", TimeCut.KIND) != TimeCut.KIND:
        table = {}
    return {k: v for k, v in table.items() if k != "date"} | {"kind": TimeCut.KIND} | keys


__all__ = [
    "BACKTEST_KEYS",
    "SPLITS",
    "Random",
    "SplitRule",
    "TimeCut",
    "check_times",
    "default_kind",
    "with_backtest",
]
