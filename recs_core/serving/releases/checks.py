"""What a refitted retriever must show before it is served. Each check lists what fails it."""

from collections.abc import Sequence
from datetime import UTC, datetime, timedelta
from typing import NamedTuple

import numpy as np
import polars as pl

from recs_core.evaluation.integrity import faulty_lists
from recs_core.retriever.fitted import Retriever
from recs_core.serving.releases.versions import Version

CHECKS = {
    "valid_lists": "Lists are distinct, unseen, eligible and within budget, with finite scores.",
    "full_lists": "Lists are about as long as they were in the benchmark, for cold users too.",
    "coverage": "Lists hold at least half as many distinct items as before.",
    "fresh_data": "The log is not too old, and has not gone back in time or lost half its rows.",
}
_SAMPLE_USERS = 1000
_LEAST_LENGTH, _LEAST_SHARE = 0.9, 0.5


class SampledLists(NamedTuple):
    """A retriever's lists for some of its users, and for one who is unknown."""

    faults: pl.DataFrame
    length: float
    cold_length: int
    distinct_items: int

    @classmethod
    def of(cls, retriever: Retriever, n: int) -> "SampledLists":
        known = retriever.user_ids.sample(min(_SAMPLE_USERS, len(retriever.user_ids)), seed=0)
        requests = retriever.requests_of([*known, ""])
        lists = retriever.lists(requests, n)
        unscored = np.unique(np.nonzero(~np.isfinite(lists.scores) & lists.filled())[0])
        users = requests.user_ids.gather(unscored).to_frame("user")
        faults = [
            faulty_lists(lists, requests, retriever.item_filter, n),
            users.with_columns(fault=pl.lit("a score is not finite")),
        ]
        distinct = len(np.unique(lists.items[lists.filled()]))
        return cls(pl.concat(faults), lists.lengths[:-1].mean(), lists.lengths[-1], distinct)


def check_release(
    new: Version,
    lists: SampledLists,
    benchmarked: SampledLists,
    serving: Version | None,
    max_age: timedelta | None,
) -> dict[str, pl.DataFrame]:
    lengths = [
        ("the mean length of a list", lists.length, benchmarked.length),
        ("the length of a cold user's list", lists.cold_length, benchmarked.cold_length),
    ]
    distinct = [("the number of distinct items", lists.distinct_items, benchmarked.distinct_items)]
    if serving and (serving.members, serving.budget) == (new.members, new.budget):
        distinct.append(
            ("the number of distinct items", lists.distinct_items, serving.distinct_items)
        )
    return {
        "valid_lists": lists.faults,
        "full_lists": _problems(_fallen(lengths, _LEAST_LENGTH)),
        "coverage": _problems(_fallen(distinct, _LEAST_SHARE)),
        "fresh_data": _problems(_stale(new, serving, max_age)),
    }


def _fallen(figures: Sequence[tuple[str, float, float]], least: float) -> list[str]:
    return [
        f"{what} fell from {old:,.0f} to {now:,.0f}"
        for what, now, old in figures
        if now < least * old
    ]


def _stale(new: Version, serving: Version | None, max_age: timedelta | None) -> list[str]:
    problems = (
        _fallen([("the number of rows", new.rows, serving.rows)], _LEAST_SHARE) if serving else []
    )
    if not (until := new.data_until):
        return problems + ["`max_age` needs a log with dates"] * bool(max_age)
    newest = f"the newest row is from {until:%Y-%m-%d %H:%M} UTC"
    if serving and serving.data_until and until < serving.data_until:
        problems.append(
            f"{newest}, and what is served has rows until {serving.data_until:%Y-%m-%d %H:%M}"
        )
    if max_age and datetime.now(UTC) - until > max_age:
        problems.append(f"{newest}, which is longer ago than `max_age`")
    return problems


def _problems(problems: list[str]) -> pl.DataFrame:
    return pl.Series("problem", problems, pl.String).to_frame()
