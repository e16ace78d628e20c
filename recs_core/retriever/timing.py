"""How long retrievers take on this machine."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from copy import copy
from functools import cache, partial
from itertools import cycle
from time import perf_counter
from typing import Any, NamedTuple

import numpy as np

from recs_core.numerics.arrays import Float64Array
from recs_core.rankers.ranker import Ranker
from recs_core.retrieval.generators import GENERATORS, Model
from recs_core.retrieval.merges.base import Plan
from recs_core.retrieval.rankings import Rankings
from recs_core.retriever.fitted import Retriever
from recs_core.splits.splitter import Split

_UNTIMED = 10
_MAX_REQUESTS = 300
_MAX_SECONDS = 2


class Latency(NamedTuple):
    median_us: float
    p95_us: float
    samples: int
    fill_in_share: float | None
    history_us: float


def sample_of_users(split: Split) -> dict[str, list[str]]:
    """Each one's history, by id."""
    order = np.random.default_rng(0).permutation(split.counts.judged_users)
    users = split.train.of_users(split.held_out.user_ids.gather(order[: _UNTIMED + _MAX_REQUESTS]))
    return {
        user_id: users.item_ids.gather(users.of_user(user)[0]).to_list()
        for user, user_id in enumerate(users.user_ids)
    }


def latencies(
    split: Split, models: Mapping[str, Model], plans: Mapping[str, Plan]
) -> Iterator[tuple[str, int, Latency]]:
    """Of each retriever at each budget. One that is another under a new name is timed once."""
    users, measured = sample_of_users(split), {}
    for name, plan in plans.items():
        retriever = cache(partial(Retriever, name, plan, models, split.train, split.item_filter))
        for n, merge in plan.items():
            members = [GENERATORS.dump(models[member].generator) for member in merge.members]
            rest = merge.model_dump(exclude={"name", "members", "fallback"})
            if (what := repr([n, merge.KIND, rest, members])) not in measured:
                measured[what] = latency(retriever(), users, n)
            yield name, n, measured[what]


def ranked_latencies(
    split: Split,
    models: Mapping[str, Model],
    plans: Mapping[str, Plan],
    rankers: Mapping[str, Ranker],
) -> Iterator[tuple[str, int, Latency]]:
    """Of both stages together."""
    users = sample_of_users(split)
    for name, plan in plans.items():
        own = dict.fromkeys(plan, rankers[name])
        retriever = Retriever(name, plan, models, split.train, split.item_filter, own)
        yield from ((name, n, latency(retriever, users, n)) for n in plan)


def latency(retriever: Retriever, users: Mapping[str, list[str]], n: int) -> Latency:
    """Of the public call, for one user after another."""
    known = _seconds(lambda user: retriever.retrieve(user, n), users, 1)
    given = _seconds(lambda user: retriever.retrieve(None, n, history=users[user]), users, 0.2)
    median, p95 = np.quantile(known, [0.5, 0.95]).tolist()
    fill_in = _fill_in_seconds(retriever, list(users)[: min(20, len(known))], n)
    share, with_history = fill_in and fill_in / median, float(np.median(given))
    return Latency(1e6 * median, 1e6 * p95, len(known), share, 1e6 * with_history)


def _seconds(
    request: Callable[[str], object], user_ids: Iterable[str], effort: float
) -> list[float]:
    """`effort` is the share of the full protocol to spend."""
    users, seconds = cycle(user_ids), []
    for _ in range(round(effort * _UNTIMED)):
        request(next(users))
    deadline = perf_counter() + effort * _MAX_SECONDS
    for _ in range(round(effort * _MAX_REQUESTS)):
        user_id, started = next(users), perf_counter()
        request(user_id)
        seconds.append(perf_counter() - started)
        if started > deadline:
            break
    return seconds


def _fill_in_seconds(retriever: Retriever, user_ids: Sequence[str], n: int) -> float | None:
    """In requests of its own, so that the stopwatch is no part of the latency."""
    watched, seconds = copy(retriever), []

    def fill_in(*given: Any) -> Float64Array:
        started = perf_counter()
        opinions = retriever._fill_in(*given)
        seconds.append(perf_counter() - started)
        return opinions

    watched._fill_in = fill_in  # type: ignore[assignment]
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
