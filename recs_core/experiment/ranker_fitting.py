"""Fitting a ranker for each retriever, and judging it on requests that it did not learn from."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import chain, islice

import polars as pl

from recs_core.evaluation.segments import Segments
from recs_core.evaluation.top_lists import BothOrders, top_list_rows
from recs_core.experiment.stages.learning import halves
from recs_core.experiment.stages.tuning import PastSplit
from recs_core.numerics.parallel import thread_map
from recs_core.progress import with_progress
from recs_core.rankers.features import Features, Layout
from recs_core.rankers.learners import Learner
from recs_core.rankers.ranker import Ranker, Reranker
from recs_core.rankers.training import LabelledList, fit_ranker, labelled_lists
from recs_core.retrieval.generators.base import Generator, Model, ReadyGenerator
from recs_core.retrieval.merges.validation import ValidationLists
from recs_core.retriever.recipe import Plan, candidates_at
from recs_core.splits.splitter import Split

_MOST_CANDIDATES = 500_000
"""A ranker is trained on at most this many candidates."""


def layout_for(plan: Plan, features: Sequence[str], split: Split) -> Layout:
    sources = (name for recipe in plan.values() for name in recipe.sources)
    return Layout.of(list(dict.fromkeys([*sources, *features])), max(plan), split)


@dataclass(frozen=True)
class RankerFitter:
    learner: Learner
    features: Sequence[str]
    top: int
    generators: Mapping[str, Generator]

    def fit(
        self,
        plans: Mapping[str, Plan],
        cross_fitted: Sequence[Mapping[str, Plan]],
        past: Sequence[PastSplit],
    ) -> tuple[dict[str, Ranker], pl.DataFrame]:
        """The rankers, and the `top_list_rows` of the validation requests.

        Each half of those gets its candidates from merges that were fitted on the other half, and
        has them ordered by a ranker that learned from the other half.
        """
        latest, *earlier = past
        split = latest.split
        layouts = {name: layout_for(plan, self.features, split) for name, plan in plans.items()}
        most = _MOST_CANDIDATES // max(max(plan) for plan in plans.values())
        ready = self._ready(layouts, split)
        parts = [latest.lists.where(half) for half in halves(split)]

        of_halves = {
            name: [
                _examples(layouts[name], ready, own[name], part, most // len(parts))
                for own, part in zip(cross_fitted, parts, strict=True)
            ]
            for name in plans
        }
        room = {name: most - sum(map(len, own)) for name, own in of_halves.items()}
        of_earlier = self._earlier_examples(plans, layouts, earlier, room, len(parts))

        rankers = {}
        judged: list[list[BothOrders]] = [[] for _ in parts]
        for name in with_progress("rankers", plans, len(plans)):
            own_halves, more = of_halves.pop(name), of_earlier.pop(name)
            everything = [*chain(*own_halves), *more]
            without_each_half = [[*other, *more] for other in reversed(own_halves)]
            fit = partial(fit_ranker, self.learner, layouts[name])
            rankers[name], *for_halves = thread_map(fit, [everything, *without_each_half])
            for half, ranker in enumerate(for_halves):
                reranker = Reranker(ranker, ready, split.train)
                scored = candidates_at(cross_fitted[half][name], parts[half].rankings, reranker)
                judged[half].append(BothOrders.of(scored, self.top))

        rows = (
            top_list_rows(part.held_out, Segments.of(split), lists)
            for part, lists in zip(parts, judged, strict=True)
        )
        return rankers, pl.concat(rows)

    def _earlier_examples(
        self,
        plans: Mapping[str, Plan],
        layouts: Mapping[str, Layout],
        earlier: Sequence[PastSplit],
        room: Mapping[str, int],
        least: int,
    ) -> dict[str, list[LabelledList]]:
        """From a backtest's earlier splits, for as long as any ranker has room for more."""
        examples: dict[str, list[LabelledList]] = {name: [] for name in plans}
        for split, lists in earlier:
            left = {name: room[name] - len(examples[name]) for name in plans}
            if max(left.values()) <= least:
                break
            ready = self._ready(layouts, split)
            for name, plan in plans.items():
                examples[name] += _examples(layouts[name], ready, plan, lists, left[name])
        return examples

    def _ready(self, layouts: Mapping[str, Layout], split: Split) -> dict[str, ReadyGenerator]:
        needed = dict.fromkeys(name for layout in layouts.values() for name in layout.generators)
        models = {name: Model.fit(self.generators[name], split.train) for name in needed}
        return {name: model.ready(split.train, split.item_filter) for name, model in models.items()}


def _examples(
    layout: Layout,
    ready: Mapping[str, ReadyGenerator],
    plan: Plan,
    validation: ValidationLists,
    most: int,
) -> list[LabelledList]:
    """From the retriever's lists at its largest budget."""
    rankings = validation.rankings
    lists = plan[max(plan)].candidates(rankings, max(plan))
    features = Features(layout, ready, rankings.train)
    return list(
        islice(labelled_lists(features, lists, rankings.requests, validation.held_out), most)
    )
