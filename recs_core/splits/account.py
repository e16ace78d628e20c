"""What a split left out, and what about it may mislead."""

from collections.abc import Sequence
from typing import NamedTuple, Self

import numpy as np
import polars as pl

from recs_core.data.settings import Ties
from recs_core.data.stray_times import usual_times
from recs_core.numerics.arrays import Mask
from recs_core.reading.cleaning.cleaner import dropped_notes
from recs_core.splits.base import SplitRule
from recs_core.splits.horizons import nanoseconds, propose_horizon
from recs_core.splits.splitter import Split
from recs_core.splits.time_cut import USUAL_FOLDS, TimeCut, as_time, moment_name

_LOW_REACH = 0.5


def describe_split(split: Split, ties: Ties, has_time_column: bool) -> list[str]:
    # Positions in a file do not say whose rows came first.
    counts, future = split.counts, has_time_column and split.counts.future_share
    blocked, reach = len(split.item_filter.blocked), reachable(split).mean()
    new = split.train.new_items
    notes = [
        *dropped_notes(split.dropped),
        counts.capped_rows
        and f"The cap on history (`max_history`) leaves out {counts.capped_rows:,} older rows.",
        counts.repeat_rows
        and f"{counts.repeat_rows:,} held-out rows repeat a train item and are not judged; "
        "`allow_repeats` counts them.",
        counts.unjudged_users
        and f"{counts.unjudged_users:,} users ({counts.cold_users:,} of them cold) and "
        f"{counts.unjudged_rows:,} held-out rows are not judged.",
        new and f"The catalogue also has {new:,} items without a train row, from the item table.",
        blocked and f"{blocked:,} {'' if new else 'train '}items are not eligible.",
        f"{'Warning: only ' if reach < _LOW_REACH else ''}{_percent(reach)} of the judged held-out "
        f"rows are reachable: their item is in the {'catalogue' if new else 'train rows'}, and "
        "eligible.",
        has_time_column and _tied_times(split, ties),
        future
        and f"Warning: {_percent(future)} of train rows are later than the average held-out row, "
        "which can flatter recall. The time-cut split has none.",
    ]
    return [str(note) for note in notes if note]


class Span(NamedTuple):
    """A fold's cut, and the time of its last held-out row."""

    cut: int
    last: int

    @classmethod
    def of(cls, fold: Split) -> Self:
        assert fold.train.now is not None and fold.held_out.times is not None
        return cls(fold.train.now, int(fold.held_out.times.max()))


def describe_folds(rule: SplitRule, folds: Sequence[Span]) -> list[str]:
    assert isinstance(rule, TimeCut) and rule.horizon
    length, (cut, last) = nanoseconds(rule.horizon), folds[0]
    cuts = ", ".join(moment_name(fold.cut) for fold in folds)
    notes = [f"The backtest holds out {rule.horizon} after each of these cuts: {cuts}."]
    if skipped := (cut - folds[-1].cut) // length + 1 - len(folds):
        notes.append(f"Between them, {skipped} horizons with no user to judge are passed over.")
    # A log of dates alone has its last rows at midnight, a day before it ends.
    if rule.until and as_time(rule.until) - last > max(length / 2, nanoseconds("1d")):
        notes.append(
            f"Warning: the last held-out row is from {moment_name(last)}, well before `until`, so "
            "the latest fold is early or cut short. Leave `until` out to take whole horizons."
        )
    return notes


def suggest_backtest(split: Split) -> list[str]:
    """For a single cut, if what it holds out is much longer than a model is likely to serve."""
    cut, held, times = split.train.now, split.held_out, split.train.times
    if cut is None or held.times is None or times is None:
        return []
    last = usual_times(held.times)[1]
    horizon = propose_horizon(
        held.users(), held.times, usual_times(times[:: len(times) // 10**6 + 1])[0], last
    )
    if not horizon or last - cut < 2 * nanoseconds(horizon):
        return []
    return [
        f"This one cut holds out {(last - cut) / nanoseconds('1d'):.3g} days. If you retrain more "
        f"often, a backtest is nearer to how you ship: --horizon {horizon} --folds {USUAL_FOLDS}."
    ]


def reachable(split: Split) -> Mask:
    """Which held-out rows of the judged users a generator could retrieve."""
    allowed = np.arange(split.held_out.n_items) < split.train.n_items
    allowed[split.item_filter.blocked] = False
    return allowed[split.held_out.items[: split.held_out.indptr[split.counts.judged_users]]]


def _tied_times(split: Split, ties: Ties) -> str | None:
    if split.train.times is None or split.held_out.times is None:
        return None
    tied = rows = 0
    for block in split.judged_blocks():
        train, held = (pl.DataFrame({"user": part.users(), "time": part.times}) for part in block)
        tied, rows = tied + len(held.join(train, ["user", "time"], "semi")), rows + len(held)
    share = tied / rows
    note = f"{_percent(share)} of the judged held-out rows have the same time as "
    note += "a train row of their user"
    if share and ties == "item":
        return (
            f"Warning: {note}, and equal times are ordered by item id. A model of order can learn "
            "that; `--ties shuffle` prevents it."
        )
    return f"{note}."


def _percent(share: float) -> str:
    """A share that is neither none nor all never reads as one."""
    return f"{min(max(share, 0.001), 0.999):.1%}" if 0 < share < 1 else f"{share:.0%}"
