"""Choosing the retrievers to rank, fitting their rankers on validation, and reordering lists."""

from collections.abc import Iterable, Mapping, Sequence
from functools import cache, partial
from itertools import chain, islice
from typing import NamedTuple

import numpy as np
import polars as pl

from recs_core.data.interactions import Interactions
from recs_core.errors import InputError
from recs_core.evaluation.decision import Decision
from recs_core.evaluation.segments import Segments
from recs_core.evaluation.shipping import Shipping
from recs_core.evaluation.shortlist import shortlist
from recs_core.evaluation.tables import MetricTables
from recs_core.evaluation.top_lists import BothStages, top_list_rows
from recs_core.experiment.stages.learning import Horizon, halves
from recs_core.experiment.suite import Suite
from recs_core.numerics.arrays import Float64Array
from recs_core.numerics.parallel import thread_map
from recs_core.progress import with_progress
from recs_core.rankers.features import Features, Layout
from recs_core.rankers.ranker import Ranker, RankerSettings, Reranker
from recs_core.rankers.training import LabelledList, fit_ranker, labelled_lists
from recs_core.retrieval.candidates import CandidateLists
from recs_core.retrieval.generators import Generator, Model
from recs_core.retrieval.merges import Plan
from recs_core.retrieval.merges.base import stored_budget
from recs_core.retrieval.merges.validation import ValidationLists
from recs_core.retrieval.rankings import Rankings
from recs_core.splits.splitter import Split

_MOST_CANDIDATES = 500_000
"""A ranker is trained on at most this many candidates."""


class SecondStage(NamedTuple):
    plans: dict[str, Plan]
    """The retrievers as they would be advised, with the fallback for cold users."""
    rankers: dict[str, Ranker]

    def of(self, name: str) -> tuple[Plan, dict[int, Ranker]]:
        if not self.rankers:
            raise InputError("these results have no ranker. Run again with --ranker.")
        if name not in self.rankers:
            raise InputError(
                f"{name} was not ranked; {', '.join(self.rankers)} were. Add it to `retrievers` "
                "under [ranker], and run again."
            )
        return self.plans[name], dict.fromkeys(self.plans[name], self.rankers[name])


def contenders(
    suite: Suite, validation: MetricTables, shipping: Shipping, decision: Decision
) -> list[str]:
    """Those to rank, in the suite's order. Validation picks up to four at each budget."""
    assert suite.ranker
    table = shortlist(validation.outcomes(), validation.metrics, shipping, decision)
    table = table.sort("basis_recall", descending=True, maintain_order=True)
    fixed = [name for name, merge in suite.merges.items() if not merge.learns]
    kinds = [
        table.filter(pl.col("retriever").is_in(list(suite.generators))),
        table.filter(pl.col("retriever").is_in(fixed)),
        table.filter("allowed"),
        table.filter("shortlisted").sort("members", maintain_order=True),
    ]
    picked = {name for kind in kinds for name in kind.unique("budget", keep="first")["retriever"]}
    picked |= {decision.baseline, *suite.ranker.retrievers}
    return [name for name in shipping.plans if name in picked]


def as_shipped(shipping: Shipping, names: Iterable[str], baseline: str) -> dict[str, Plan]:
    """The baseline stays as it is in production."""
    return {
        name: {
            n: merge.with_params(fallback=fallback)
            if name != baseline and (fallback := shipping.fallback_of(merge))
            else merge
            for n, merge in shipping.plans[name].items()
        }
        for name in names
    }


def layout_for(plan: Plan, settings: RankerSettings, train: Interactions) -> Layout:
    sources = (name for merge in plan.values() for name in merge.sources)
    return Layout.of(list(dict.fromkeys([*sources, *settings.features])), max(plan), train)


def fit_rankers(
    settings: RankerSettings,
    plans: Mapping[str, Plan],
    generators: Mapping[str, Generator],
    horizons: Sequence[Horizon],
    crossed: Sequence[Mapping[str, Plan]],
) -> tuple[SecondStage, pl.DataFrame]:
    """One ranker for each retriever, from its lists at the largest budget.

    The first horizon is the validation split. Its `top_list_rows` come second, with each half of
    its users served by merges (`crossed`) and rankers that were fitted on the other half.
    """
    learner, (latest, *earlier) = settings.learner(), horizons[: settings.horizons]
    split, validation = latest.split, latest.validation_lists()
    layouts = {name: layout_for(plan, settings, split.train) for name, plan in plans.items()}
    parts = [
        ({name: own.get(name, plan) for name, plan in plans.items()}, validation.where(half))
        for own, half in zip(crossed, halves(split), strict=True)
    ]
    most = _MOST_CANDIDATES // max(map(max, plans.values()))
    teacher = _TrainingLists(split, layouts, generators)
    of_halves = {
        name: [teacher.lists(name, own[name], users, most // len(parts)) for own, users in parts]
        for name in plans
    }
    of_earlier = {name: list[LabelledList]() for name in plans}
    for horizon in earlier:
        room = {name: most - sum(map(len, [*of_halves[name], of_earlier[name]])) for name in plans}
        if max(room.values()) > len(parts):
            then, users = (
                _TrainingLists(horizon.split, layouts, generators),
                horizon.validation_lists(),
            )
            for name, plan in plans.items():
                of_earlier[name] += then.lists(name, plan, users, room[name])

    rankers, judged = {}, [list[list[BothStages]]() for _ in parts]
    for name in with_progress("rankers", plans, len(plans)):
        own, more = of_halves.pop(name), of_earlier.pop(name)
        jobs = [[*chain(*own), *more], *([*other, *more] for other in reversed(own))]
        rankers[name], *others = thread_map(partial(fit_ranker, learner, layouts[name]), jobs)
        for (own_plans, users), ranker, done in zip(parts, others, judged, strict=True):
            reranker = Reranker(ranker, teacher.models, split.train, split.item_filter)
            done.append(_both_stages(own_plans[name], reranker, users.rankings, settings.top))
    rows = (
        top_list_rows(users.rankings.histories, users.held_out, Segments.of(split), done)
        for (_, users), done in zip(parts, judged, strict=True)
    )
    return SecondStage(dict(plans), rankers), pl.concat(rows)


class _TrainingLists:
    """Makes the training lists of one horizon."""

    def __init__(
        self, split: Split, layouts: Mapping[str, Layout], generators: Mapping[str, Generator]
    ) -> None:
        needed = dict.fromkeys(g for layout in layouts.values() for g in layout.generators)
        self.models = {name: Model.fit(generators[name], split.train) for name in needed}
        self._split, self._layouts = split, layouts

    def lists(self, name: str, plan: Plan, users: ValidationLists, most: int) -> list[LabelledList]:
        train, item_filter = self._split.train, self._split.item_filter
        features = Features(self._layouts[name], self.models, train, item_filter)
        lists = plan[max(plan)].candidates(users.rankings, max(plan))
        found = labelled_lists(features, lists, users.rankings.histories, users.held_out)
        return list(islice(found, most))


def rerankers(stage: SecondStage, models: Mapping[str, Model], split: Split) -> dict[str, Reranker]:
    return {
        name: Reranker(ranker, models, split.train, split.item_filter)
        for name, ranker in stage.rankers.items()
    }


def rerank(
    plans: Mapping[str, Plan], ready: Mapping[str, Reranker], rankings: Rankings, top: int
) -> list[list[BothStages]]:
    """For one block of users, as retrievers × budgets."""
    return [_both_stages(plan, ready[name], rankings, top) for name, plan in plans.items()]


def _both_stages(plan: Plan, reranker: Reranker, rankings: Rankings, top: int) -> list[BothStages]:
    @cache
    def scored(n: int) -> tuple[CandidateLists, Float64Array]:
        lists = plan[n].candidates(rankings, n)
        scores = np.zeros(lists.items.shape)
        for user, length in enumerate(lists.lengths):
            items = lists.items[user, :length]
            scores[user, :length] = reranker.score(rankings.histories, user, items)
        return lists, scores

    def at(n: int) -> BothStages:
        lists, scores = scored(stored_budget(plan, n))
        lists = lists.cut(n)
        # NaN is sorted last, after any score.
        order = np.argsort(np.where(lists.filled(), -scores, np.nan), kind="stable")[:, :top]
        items = np.take_along_axis(lists.items, order, 1)
        scores = np.take_along_axis(scores, order, 1)
        return BothStages(lists, CandidateLists(items, scores, lists.lengths).cut(top))

    return list(map(at, plan))
