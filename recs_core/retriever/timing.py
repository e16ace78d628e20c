"""How long retrievers take on this machine."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from functools import cache, partial
from itertools import cycle
from time import perf_counter
from typing import NamedTuple

import numpy as np

from recs_core.data.requests import Requests
from recs_core.retrieval.generators import GENERATORS, Model
from recs_core.retrieval.rankings import Rankings
from recs_core.retriever.fitted import Retriever
from recs_core.retriever.recipe import Plan
from recs_core.retriever.rules.fitting import FittedRules
from recs_core.retriever.single_request import MemberScores
from recs_core.splits.splitter import Split

_UNTIMED = 10
_MAX_REQUESTS = 300
_MAX_SECONDS = 2
_FILL_IN_REQUESTS = 20


class Latency(NamedTuple):
    median_us: float
    p95_us: float
    samples: int
    fill_in_share: float | None
    history_us: float


class Call(NamedTuple):
    """A request as a caller would make it."""

    user_id: str
    history: list[str]
    context: list[str] | None


def _calls(requests: Requests) -> list[Call]:
    def ids(rows: Requests, request: int) -> list[str]:
        return rows.item_ids.gather(rows.rows_of(request)[0]).to_list()

    is_context = requests.in_context
    histories = requests if is_context is None else requests.only(~is_context)
    return [
        Call(user_id, ids(histories, at), None if is_context is None else ids(requests.context, at))
        for at, user_id in enumerate(requests.user_ids)
    ]


def latencies(
    split: Split, models: Mapping[str, Model], plans: Mapping[str, Plan], rules: FittedRules
) -> Iterator[tuple[str, int, Latency]]:
    """Of each retriever at each budget. One that is another under a new name is timed once."""
    sample = split.sample(_UNTIMED + _MAX_REQUESTS)
    calls = _calls(sample)
    measured = {}
    for name, plan in plans.items():
        retriever = cache(
            partial(Retriever, name, plan, models, split.train, split.item_filter, rules)
        )
        for n, recipe in plan.items():
            merge = recipe.merge
            members = [GENERATORS.dump(models[member].generator) for member in merge.members]
            settings = merge.model_dump(exclude={"name", "members"})
            work = (repr([n, merge.KIND, settings, members]), recipe.ranker)
            if work not in measured:
                measured[work] = latency(retriever(), calls, n)
            yield name, n, measured[work]


def latency(retriever: Retriever, calls: Sequence[Call], n: int) -> Latency:
    """Of the public call, for one request after another."""
    known = _seconds(
        lambda call: retriever.retrieve(call.user_id, n, context=call.context), calls, 1
    )
    given = _seconds(
        lambda call: retriever.retrieve(None, n, history=call.history, context=call.context),
        calls,
        0.2,
    )
    median, p95 = np.quantile(known, [0.5, 0.95]).tolist()
    fill_in_share = None
    if retriever.plan[n].merge.fills_in:
        first_calls = calls[: min(_FILL_IN_REQUESTS, len(known))]
        fill_in_share = _fill_in_seconds(retriever, first_calls, n) / median
    return Latency(
        1e6 * median, 1e6 * p95, len(known), fill_in_share, 1e6 * float(np.median(given))
    )


def _seconds(
    request: Callable[[Call], object], calls: Iterable[Call], effort: float
) -> list[float]:
    """`effort` is the share of the full protocol to spend."""
    in_turn = cycle(calls)
    seconds = []
    for _ in range(round(effort * _UNTIMED)):
        request(next(in_turn))
    deadline = perf_counter() + effort * _MAX_SECONDS
    for _ in range(round(effort * _MAX_REQUESTS)):
        call = next(in_turn)
        started = perf_counter()
        request(call)
        seconds.append(perf_counter() - started)
        if started > deadline:
            break
    return seconds


def _fill_in_seconds(retriever: Retriever, calls: Sequence[Call], n: int) -> float:
    """Apart from the requests that are timed, so that the stopwatch is no part of the latency."""
    seconds = []
    for call in calls:
        member_scores = retriever.retrieve(call.user_id, n, context=call.context).member_scores
        assert isinstance(member_scores, MemberScores)
        started = perf_counter()
        member_scores.fill_in()
        seconds.append(perf_counter() - started)
    return float(np.median(seconds))


def throughput(
    split: Split, models: Mapping[str, Model], plans: Mapping[str, Plan], depths: Mapping[str, int]
) -> dict[str, float]:
    """Users a second on the first block at the largest budget: its members' time, plus merging."""
    requests = split.batch(split.blocks[0]).requests
    first = requests.span(slice(0, 1))  # it loads the kernels before the clock starts
    lists, ranking_seconds = {}, {}
    for name, model in models.items():
        model.rank(split.train, first, split.item_filter, 1)
        started = perf_counter()
        lists[name] = model.rank(split.train, requests, split.item_filter, depths[name])
        ranking_seconds[name] = perf_counter() - started

    rankings = Rankings.of(lists, split.train, requests)
    of_first = Rankings.of(
        {g: each.rows(slice(1)) for g, each in lists.items()}, split.train, first
    )
    rates = {}
    for name, plan in plans.items():
        recipe = plan[n := max(plan)]
        recipe.candidates(of_first, n)
        started = perf_counter()
        recipe.candidates(rankings, n)
        seconds = perf_counter() - started + sum(ranking_seconds[g] for g in recipe.merge.members)
        rates[name] = requests.count / seconds
    return rates
