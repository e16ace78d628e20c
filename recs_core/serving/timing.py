"""How long retrievers take on this machine."""

from collections.abc import Mapping, Sequence
from copy import copy
from itertools import cycle
from time import perf_counter
from typing import NamedTuple

import numpy as np

from recs_core.numerics.arrays import Float64Array, Indices
from recs_core.retrieval.generators import Model
from recs_core.retrieval.merges.base import Merge, Plan
from recs_core.retrieval.rankings import Rankings
from recs_core.serving.retriever import Retriever
from recs_core.splits.splitter import Split

_UNTIMED = 10
_MAX_REQUESTS = 300
_MAX_SECONDS = 2


class Latency(NamedTuple):
    median_us: float
    p95_us: float
    samples: int
    fill_in_share: float | None


def sample_of_users(split: Split) -> list[str]:
    judged = split.held_out.user_ids.head(split.counts.judged_users)
    order = np.random.default_rng(0).permutation(len(judged))
    return judged.gather(order[: _UNTIMED + _MAX_REQUESTS]).to_list()


def latency(retriever: Retriever, user_ids: Sequence[str], n: int) -> Latency:
    """Of the public call, for one user after another."""
    users, seconds = cycle(user_ids), []
    for _ in range(_UNTIMED):
        retriever.retrieve(next(users), n)
    deadline = perf_counter() + _MAX_SECONDS
    for _ in range(_MAX_REQUESTS):
        user_id, started = next(users), perf_counter()
        retriever.retrieve(user_id, n)
        seconds.append(perf_counter() - started)
        if started > deadline:
            break
    median, p95 = np.quantile(seconds, [0.5, 0.95]).tolist()
    fill_in = _fill_in_seconds(retriever, user_ids[: min(30, len(seconds))], n)
    return Latency(1e6 * median, 1e6 * p95, len(seconds), fill_in and fill_in / median)


def _fill_in_seconds(retriever: Retriever, user_ids: Sequence[str], n: int) -> float | None:
    """In requests of its own, so that the stopwatch is no part of the latency."""
    watched, seconds = copy(retriever), []

    def fill_in(merge: Merge, scores: Float64Array, items: Indices) -> dict[str, Float64Array]:
        started = perf_counter()
        opinions = retriever._fill_in(merge, scores, items)
        seconds.append(perf_counter() - started)
        return opinions

    watched._fill_in = fill_in
    for user_id in user_ids:
        watched.retrieve(user_id, n)
        if not seconds:
            return None
    return float(np.median(seconds))


def throughput(
    split: Split, models: Mapping[str, Model], plans: Mapping[str, Plan], depths: Mapping[str, int]
) -> dict[str, float]:
    """Users a second on the first block at the largest budget: its members' time, plus merging."""
    histories = split.block(split.blocks[0]).histories
    few = histories.span(slice(0, 1))
    lists, ranking = {}, {}
    for name, model in models.items():
        model.rank(split.train, few, split.item_filter, 1)  # loads its kernels
        started = perf_counter()
        lists[name] = model.rank(split.train, histories, split.item_filter, depths[name])
        ranking[name] = perf_counter() - started

    rankings, rates = Rankings.of(lists, split.train, histories), {}
    one = Rankings.of({name: each.rows(slice(1)) for name, each in lists.items()}, split.train, few)
    for name, plan in plans.items():
        n = max(plan)
        plan[n].candidates(one, n)
        started = perf_counter()
        plan[n].candidates(rankings, n)
        seconds = perf_counter() - started + sum(ranking[member] for member in plan[n].members)
        rates[name] = histories.n_users / seconds
    return rates
