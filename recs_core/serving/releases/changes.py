"""How a new version differs from the one in service, where that is more than a night explains."""

from collections.abc import Iterator
from datetime import timedelta

import numpy as np
import polars as pl

from recs_core.data.durations import DAY, nanoseconds
from recs_core.data.moments import moment_name
from recs_core.data.stray_times import usual_times
from recs_core.retriever.fitted import Retriever

_ROW = ["user", "item", "time"]
_SAMPLE_ROWS = 5_000_000
_FEW = 20
"""Fewer rows or ids than this show nothing."""
_MOST_LOST = 0.1
_NEARLY_ALL = 0.9
_LEAST_KNOWN = {"item": 0.6, "user": 0.1}
"""As a part of the usual share. A campaign may bring many strangers, but not only strangers."""
_RECENT = nanoseconds("90d")


def row_changes(served: Retriever, new: Retriever) -> list[str]:
    """Each is a phrase. The rows of a large log are compared for a sample of its users."""
    every = len(served.train) // _SAMPLE_ROWS + 1
    has_dates = bool(served.data_until and new.data_until)
    before, now = (_counted(each, every, has_dates) for each in (served, new))
    both = before.join(now, _ROW, "full", coalesce=True, suffix="_now").fill_null(0)
    more = pl.col("copies_now") - pl.col("copies")
    added = both.filter(more > 0).with_columns(rows=more)
    gone = both.filter(more < 0).with_columns(rows=-more)
    return [
        *_lost(before, added, gone),
        *_doubled(before, added),
        *(text for role in _LEAST_KNOWN for text in _strangers(role, before, added)),
        *(_ends_earlier(before, now) if has_dates else ()),
    ]


def _counted(retriever: Retriever, every: int, has_dates: bool) -> pl.DataFrame:
    """The distinct rows, with hashes for ids, and how many `copies` there are of each."""
    train = retriever.train
    users = train.user_ids.hash().to_numpy()
    rows = train.take(np.flatnonzero(users % every == 0)) if every > 1 else train
    hashed = {
        "user": rows.user_ids.hash().gather(rows.groups()),
        "item": rows.item_ids.hash().gather(rows.items),
        "time": rows.times if has_dates else np.zeros(len(rows), np.int64),
    }
    return pl.DataFrame(hashed).group_by(_ROW).agg(copies=pl.len().cast(pl.Int64))


def _lost(before: pl.DataFrame, added: pl.DataFrame, gone: pl.DataFrame) -> Iterator[str]:
    """A log that keeps only its latest rows loses about as many as it gains at its end."""
    at_the_end = added.filter(pl.col("time") >= _end(before))
    total = int(before["copies"].sum())
    lost = int(gone["rows"].sum())
    gained = int(at_the_end["rows"].sum())
    if lost - gained > _MOST_LOST * total:
        yield f"{lost / total:.0%} of the rows that are in service are gone"


def _ends_earlier(before: pl.DataFrame, now: pl.DataFrame) -> Iterator[str]:
    if (end := int(max(now["time"].top_k(1), default=0))) < _end(before):
        yield f"the log ends at {moment_name(end)}, before the rows that are in service do"


def _end(rows: pl.DataFrame) -> int:
    """Where the last few rows begin, since those few may have been misdated."""
    return int(min(rows["time"].top_k(_FEW), default=0))


def _doubled(before: pl.DataFrame, added: pl.DataFrame) -> Iterator[str]:
    """Nothing can be told in a log that usually has its rows twice."""
    if 2 * (before["copies"] > 1).sum() > len(before):
        return
    days = added.group_by(day=pl.col("time") // DAY).agg(
        pl.len(), share=(pl.col("copies_now") > 1).mean()
    )
    if len(doubled := days.filter(pl.col("len") >= _FEW, pl.col("share") >= _NEARLY_ALL)):
        day = min(doubled["day"]) * DAY
        which = f"rows of {moment_name(day)}" if day else "new rows"
        yield f"the {which} are there twice"


def _strangers(role: str, before: pl.DataFrame, added: pl.DataFrame) -> Iterator[str]:
    """The new rows are set beside as many of the latest that are in service."""

    def known_share(rows: pl.DataFrame, earlier: pl.DataFrame) -> float:
        ids = rows[role].unique()
        return int(ids.is_in(earlier[role].unique().implode()).sum()) / max(1, len(ids))

    ordered = before.sort("time", pl.struct(_ROW).hash())
    start = len(before) - min(len(added), len(before) // 2)
    usual = known_share(ordered[start:], ordered[:start])
    now = known_share(added, before)
    if usual * added[role].n_unique() >= _FEW and now < _LEAST_KNOWN[role] * usual:
        yield f"only {now:.0%} of the new rows' {role}s are known, where {usual:.0%} is usual"


def longest_pause(retriever: Retriever) -> timedelta:
    """Between two of the log's recent rows, such as over a weekend."""
    if (times := retriever.train.times) is None:
        return timedelta()
    end = usual_times(times)[1]
    recent = np.sort(times[(end - _RECENT < times) & (times <= end)])
    return timedelta(microseconds=int(np.diff(recent).max(initial=0)) // 1000)
