"""What a split left out, and what about it may mislead."""

from collections.abc import Iterator, Sequence

import numpy as np
import polars as pl

from recs_core.data.durations import nanoseconds
from recs_core.data.moments import as_time, moment_name
from recs_core.data.settings import Ties
from recs_core.data.stray_times import usual_times
from recs_core.notes import Note, counted, dropped_notes
from recs_core.numerics.arrays import Mask
from recs_core.splits.base import SplitRule
from recs_core.splits.horizons import propose_horizon
from recs_core.splits.placement import Contexts
from recs_core.splits.splitter import Split, SplitCounts
from recs_core.splits.time_cut import USUAL_FOLDS, TimeCut

FOLDS = "folds"
_LOW_REACH = 0.5


def describe_split(split: Split, ties: Ties, has_time_column: bool) -> Iterator[Note]:
    counts, new = split.counts, split.train.new_items
    yield from dropped_notes(split.dropped)
    if counts.capped_rows:
        text = f"The cap on history (`max_history`) leaves out {counts.capped_rows:,} older rows."
        yield Note("capped", text)
    if counts.repeat_rows:
        text = f"{counts.repeat_rows:,} held-out rows repeat a train item and are not judged"
        yield Note("repeats", f"{text}; `allow_repeats` counts them.")
    if counts.unjudged_rows if split.contexts else counts.unjudged_users:
        yield _unjudged(counts)
    if new:
        text = f"The catalogue also has {new:,} items without a train row, from the item table."
        yield Note("new_items", text)
    if blocked := len(split.item_filter.blocked):
        yield Note("eligible", f"{blocked:,} {'' if new else 'train '}items are not eligible.")
    yield _reach(split)
    if has_time_column:  # positions in a file do not say whose rows came first
        yield from _tied_times(split, ties)
        if counts.future_share:
            yield Note.warning(
                "future_leaks",
                f"{_percent(counts.future_share)} of train rows are later than the average "
                "held-out row, which can flatter recall. The time-cut split has none.",
            )


def _unjudged(counts: SplitCounts) -> Note:
    sentences = []
    if counts.cold_users:
        sentences.append(
            "The figures for everyone, and not those for known users, count "
            f"{counted(counts.cold_users, 'user')} without a history."
        )
    if others := counts.unjudged_users - counts.cold_users:
        sentences.append(
            f"No figure counts {counted(others, 'user')} with nothing held out, or outside the "
            "sample."
        )
    return Note("unjudged", " ".join(sentences) or "Only a sample of the requests is judged.")


def _reach(split: Split) -> Note:
    share = reachable(split).mean()
    text = (
        f"{_percent(share)} of the judged held-out rows are reachable: their item is in the "
        f"{'catalogue' if split.train.new_items else 'train rows'}, and eligible."
    )
    return Note.warning("reach", f"only {text}") if share < _LOW_REACH else Note("reach", text)


def describe_folds(rule: SplitRule, cuts: Sequence[int], last: int) -> Iterator[Note]:
    """The latest of the `cuts` comes first, and `last` is the time of its last held-out row."""
    assert isinstance(rule, TimeCut) and rule.horizon
    length = nanoseconds(rule.horizon)
    names = ", ".join(map(moment_name, cuts))
    yield Note(FOLDS, f"The backtest holds out {rule.horizon} after each of these cuts: {names}.")
    if skipped := (cuts[0] - cuts[-1]) // length + 1 - len(cuts):
        text = f"Between them, {skipped} horizons with no user to judge are passed over."
        yield Note("empty_folds", text)
    # A log of dates alone has its last rows at midnight, a day before it ends.
    if rule.until and as_time(rule.until) - last > max(length / 2, nanoseconds("1d")):
        yield Note.warning(
            "short_fold",
            f"the last held-out row is from {moment_name(last)}, well before `until`, so the "
            "latest fold is early or cut short. Leave `until` out to take whole horizons.",
        )


def suggest_backtest(split: Split) -> list[Note]:
    """For a single cut, if what it holds out is much longer than a model is likely to serve."""
    cut, held, times = split.train.now, split.held_out, split.train.times
    if cut is None or held.times is None or times is None:
        return []
    last = usual_times(held.times)[1]
    horizon = propose_horizon(
        held.groups(), held.times, usual_times(times[:: len(times) // 10**6 + 1])[0], last
    )
    if not horizon or last - cut < 2 * nanoseconds(horizon):
        return []
    text = (
        f"This one cut holds out {(last - cut) / nanoseconds('1d'):.3g} days. If you retrain more "
        f"often, a backtest is nearer to how you ship: --horizon {horizon} --folds {USUAL_FOLDS}."
    )
    return [Note("long_cut", text)]


def reachable(split: Split) -> Mask:
    """Which held-out rows of the judged users a generator could retrieve."""
    allowed = np.arange(split.held_out.n_items) < split.train.n_items
    allowed[split.item_filter.blocked] = False
    return allowed[split.held_out.items[: split.held_out.indptr[split.n_judged]]]


def _tied_times(split: Split, ties: Ties) -> Iterator[Note]:
    if split.train.times is None or split.held_out.times is None:
        return
    tied, rows = (
        _tied_to_context(split, split.contexts) if split.contexts else _tied_to_train(split)
    )
    other = "the end of their context" if split.contexts else "a train row of their user"
    text = f"{_percent(tied / rows)} of the judged held-out rows have the same time as {other}"
    if tied and ties == "item":
        yield Note.warning(
            "equal_times",
            f"{text}, and equal times are ordered by item id. A model of order can learn that; "
            "`--ties shuffle` prevents it.",
        )
    else:
        yield Note("equal_times", f"{text}.")


def _tied_to_train(split: Split) -> tuple[int, int]:
    tied = rows = 0
    for batch in split.judged_batches():
        train, held = (pl.DataFrame({"user": part.groups(), "time": part.times}) for part in batch)
        tied += len(held.join(train, ["user", "time"], "semi"))
        rows += len(held)
    return tied, rows


def _tied_to_context(split: Split, contexts: Contexts) -> tuple[int, int]:
    held = split.held_out
    ends = np.repeat(contexts.sessions.times_or_empty[contexts.stops - 1], held.lengths)
    return int(np.count_nonzero(held.times == ends)), len(held)


def _percent(share: float) -> str:
    """A share that is neither none nor all never reads as one."""
    return f"{min(max(share, 0.001), 0.999):.1%}" if 0 < share < 1 else f"{share:.0%}"
