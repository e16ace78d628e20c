"""What a refitted retriever must show before it is served. Each check lists what fails it."""

from collections.abc import Sequence
from datetime import UTC, datetime, timedelta
from itertools import pairwise
from typing import NamedTuple

import numpy as np
import polars as pl

from recs_core.evaluation.integrity import faulty_lists, over_caps
from recs_core.retriever.fitted import Retriever
from recs_core.serving.releases.changes import longest_pause, row_changes
from recs_core.serving.releases.versions import Version

CHECKS = {
    "valid_lists": "Lists are distinct, unseen, within budget and rules, with finite scores.",
    "full_lists": "Lists are about as long as they were in the benchmark, for cold users too.",
    "coverage": "Lists draw on about as many items as before.",
    "fresh_data": "The log is not too old, and goes on from the rows that are in service.",
}
GROWING = {"growing": "The log has not paused for much longer than it has before."}
_SAMPLE_USERS = 1000
_LEAST_LENGTH, _LEAST_SHARE = 0.9, 0.5
_LEAST_SHARE_OF_ANOTHER = 0.25
"""A better retriever may well be a narrower one."""
_LATE = 1.5
_DISTINCT = "the number of distinct items in the lists"


class SampledLists(NamedTuple):
    """A retriever's lists for some of its users, and for one who is unknown."""

    faults: pl.DataFrame
    length: float
    cold_length: int
    distinct_items: int

    @classmethod
    def of(cls, retriever: Retriever, n: int) -> "SampledLists":
        known = retriever.user_ids.sample(min(_SAMPLE_USERS, len(retriever.user_ids)), seed=0)
        contexts = None
        if retriever.placement.has_context:  # each looks at their latest item
            train = retriever.train
            latest = train.items[train.indptr[train.positions(known) + 1] - 1]
            contexts = [*train.item_ids.gather(latest), ""]
        requests = retriever.requests_of([*known, ""], contexts)
        lists = retriever.lists(requests, n)
        unscored = np.unique(np.nonzero(~np.isfinite(lists.scores) & lists.filled())[0])
        users = requests.user_ids.gather(unscored).to_frame("user")
        faults = [
            faulty_lists(
                lists, requests, retriever.item_filter.blocking(retriever.never_offered), n
            ),
            over_caps(lists, requests, retriever.rules),
            users.with_columns(fault=pl.lit("a score is not finite")),
        ]
        distinct = len(np.unique(lists.items[lists.filled()]))
        return cls(pl.concat(faults), lists.lengths[:-1].mean(), lists.lengths[-1], distinct)


class Described(NamedTuple):
    version: Version
    retriever: Retriever


def check_release(
    new: Described,
    lists: SampledLists,
    benchmarked: SampledLists,
    serving: Described | None,
    max_age: timedelta | None,
) -> dict[str, pl.DataFrame]:
    """Without `serving`, any change from what is in service is accepted."""
    length = _fallen("the mean length of a list", lists.length, benchmarked.length, _LEAST_LENGTH)
    cold = _fallen(
        "the length of a cold user's list",
        lists.cold_length,
        benchmarked.cold_length,
        _LEAST_LENGTH,
    )
    narrow = _fallen(_DISTINCT, lists.distinct_items, benchmarked.distinct_items, _LEAST_SHARE)
    stale = _too_old(new.version, max_age)
    if serving:
        narrow += _explained(_list_changes(serving, new), serving.version, new.version)
        stale += _explained(_log_changes(serving, new), serving.version, new.version)
    return {
        "valid_lists": lists.faults,
        "full_lists": problems(length + cold),
        "coverage": problems(narrow),
        "fresh_data": problems(stale),
    }


def _list_changes(serving: Described, new: Described) -> list[str]:
    def on_offer(retriever: Retriever) -> int:
        return retriever.train.n_items - len(retriever.never_offered)

    offered = (on_offer(new.retriever), on_offer(serving.retriever))
    changes = _fallen("the number of items that may be offered", *offered, _LEAST_SHARE)
    old, now = serving.version, new.version
    if old.budget == now.budget:
        least = _LEAST_SHARE if old.members == now.members else _LEAST_SHARE_OF_ANOTHER
        changes += _fallen(_DISTINCT, now.distinct_items, old.distinct_items, least)
    return changes


def _log_changes(serving: Described, new: Described) -> list[str]:
    old, now = serving.version.origin, new.version.origin
    cut_short = now.cut_short_since(old) if old and now else []
    return [*row_changes(serving.retriever, new.retriever), *cut_short]


def _explained(changes: list[str], serving: Version, new: Version) -> list[str]:
    if not changes:
        return []
    since = ""
    if serving.origin and new.origin:
        since = f" Since the version in service, {new.origin.changes_since(serving.origin)}."
    return [f"{'; '.join(changes)}.{since} If that is meant, run `recs-bench run --accept` once"]


def _fallen(what: str, now: float, old: float, least: float) -> list[str]:
    return [f"{what} fell from {old:,.0f} to {now:,.0f}"] if now < least * old else []


def _too_old(new: Version, max_age: timedelta | None) -> list[str]:
    if not max_age:
        return []
    if not new.data_until:
        return ["`max_age` needs a log with dates"]
    if datetime.now(UTC) - new.data_until > max_age:
        return [f"{_newest(new.data_until)}, which is longer ago than `max_age`"]
    return []


def stalled(new: Described, released: Sequence[Version], now: datetime) -> list[str]:
    """Whether the log is late by its own rhythm: that of its rows, and that of its deliveries."""
    until = new.version.data_until
    seen = [each.released_at for each in released if each.data_until == until and each.released_at]
    if not (until and seen):
        return []
    ends = sorted(each.data_until for each in released if each.data_until)
    ends = [end for end in ends if end <= until]  # a later one was misdated
    deliveries = (later - earlier for earlier, later in pairwise(ends))
    rhythm = max(timedelta(days=1), longest_pause(new.retriever), *deliveries)
    if (waited := now - min(seen)) <= _LATE * rhythm:
        return []
    days, usual = (each / timedelta(days=1) for each in (waited, rhythm))
    pause = (
        f"the log has not grown for {days:.1f} days, where it has paused for {usual:.1f} at most"
    )
    return [pause, _newest(until)]


def _newest(until: datetime) -> str:
    return f"the newest row is from {until:%Y-%m-%d %H:%M} UTC"


def problems(texts: list[str]) -> pl.DataFrame:
    return pl.Series("problem", texts, pl.String).to_frame()
