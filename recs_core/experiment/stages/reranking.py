"""The second stage: which retrievers are ranked, their rankers, and their top lists."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import polars as pl

from recs_core.comparison.table import lower_bound
from recs_core.data.segment_names import EVERYONE
from recs_core.evaluation.outcomes import Outcomes
from recs_core.evaluation.segments import Segments
from recs_core.evaluation.top_lists import BothOrders, top_list_rows
from recs_core.experiment.ranker_fitting import RankerFitter
from recs_core.experiment.stage import Block, Blocks, BlockStage, FoldStage, Inputs, Output, Stage
from recs_core.experiment.stages.fitting import Fitted, ranked_block
from recs_core.experiment.stages.obeying import PreparedRules
from recs_core.experiment.stages.resolving import Resolved
from recs_core.experiment.stages.tuning import Past
from recs_core.notes import Note
from recs_core.rankers.learners import CustomRanker, Learner
from recs_core.rankers.ranker import Ranker, Reranker
from recs_core.retrieval.candidates import CandidateLists
from recs_core.retrieval.generators.base import Model, ReadyGenerator
from recs_core.retrieval.rankings import Rankings
from recs_core.retriever.recipe import Plan, Variant, candidates_at
from recs_core.retriever.rules.batch import DeepRankings, in_parts
from recs_core.retriever.rules.walk import Ruler
from recs_core.splits.splitter import Split

TOP, OUTCOMES = "top", "outcomes"


@dataclass(frozen=True, eq=False)
class PickForRanking(Stage[list[str]]):
    """Which are ranked: the baseline, the retriever in service, and the leaders on validation."""

    GROUP = "results"

    resolved: Stage[Resolved]
    generators: tuple[str, ...]
    fixed_merges: tuple[str, ...]
    unlisted: tuple[str, ...]
    always: tuple[str, ...]
    margin: float

    def run(self, inputs: Inputs) -> Output[list[str]]:
        folds = [fold[self.resolved] for fold in inputs.folds]
        validation = Outcomes.pooled([fold.validation for fold in folds if fold.validation])
        plans = folds[0].retrievers.plain
        picked = {name for n in validation.budgets for name in self._leaders(validation, plans, n)}
        return Output([name for name in plans if name in picked or name in self.always])

    def _leaders(self, validation: Outcomes, plans: Mapping[str, Plan], n: int) -> list[str]:
        """The best generator, the best merge that learns nothing, the best of all, and the simplest
        that is shown to be as good as that."""
        names = validation.retrievers
        differences = validation.segment(EVERYONE).sample(Variant.WITH_FALLBACK, n).differences()
        order = [
            at
            for at in np.argsort(-differences.means, kind="stable")
            if names[at] not in self.unlisted
        ]
        best = order[0]
        bounds = lower_bound(differences, differences.error)[:, best]
        as_good = [
            names[at]
            for at in order
            if at == best or bounds[at] >= -self.margin * differences.means[best]
        ]
        by_recall = [names[at] for at in order]
        return [
            *[name for name in by_recall if name in self.generators][:1],
            *[name for name in by_recall if name in self.fixed_merges][:1],
            by_recall[0],
            min(as_good, key=lambda name: len(plans[name][n].merge.members)),
        ]


@dataclass(frozen=True)
class Rankers:
    rankers: dict[str, Ranker]
    validation: Outcomes
    """Of their top lists. Each half of the requests is served by what the other half taught."""


@dataclass(frozen=True, eq=False)
class FitRankers(FoldStage[Rankers]):
    """A ranker for each of those, fitted on its candidates for the validation rows."""

    GROUP = "results"

    picked: Stage[list[str]]
    resolved: Stage[Resolved]
    past: Past
    learner: Learner
    features: tuple[str, ...]
    horizons: int
    top: int

    @property
    def fans_out(self) -> bool:
        return not isinstance(self.learner, CustomRanker)  # its file may be only on this machine

    def run(self, inputs: Inputs) -> Output[Rankers]:
        resolved = inputs[self.resolved]
        plans = {name: resolved.retrievers.with_fallback[name] for name in inputs[self.picked]}
        fitter = RankerFitter(self.learner, self.features, self.top, self.past.generators(inputs))
        rankers, rows = fitter.fit(
            plans, resolved.cross_fitted, self.past.splits(inputs, self.horizons)
        )
        return Output(Rankers(rankers, Outcomes(rows, tuple(plans), resolved.retrievers.budgets)))


def idle_rankers(folds: Sequence[Rankers]) -> list[Note]:
    idle = (name for fold in folds for name, each in fold.rankers.items() if not each.reorders_warm)
    return [
        Note.warning(
            "idle_ranker",
            f"too few validation users have a hit among the candidates of {name} to fit a ranker, "
            "so its lists keep their order.",
        )
        for name in dict.fromkeys(idle)
    ]


@dataclass(frozen=True, eq=False)
class Rerank(BlockStage):
    """Each request's top {top} after the ranker, at every budget."""

    GROUP = "results"

    resolved: Stage[Resolved]
    rankers: Stage[Rankers]
    models: Mapping[str, Stage[Fitted]]
    rankings: Mapping[str, Stage[Blocks]]
    rules: Stage[PreparedRules] | None
    top: int

    def load(self, fold: Inputs) -> dict[str, Model]:
        rankers = fold[self.rankers].rankers.values()
        needed = {name for ranker in rankers for name in ranker.layout.generators}
        return {name: fold[self.models[name]].model.load() for name in needed}

    def run_block(
        self, fold: Inputs, split: Split, loaded: dict[str, Model], number: int
    ) -> Output[Block]:
        ready = {g: model.ready(split.train, split.item_filter) for g, model in loaded.items()}
        batch, rankings = ranked_block(fold, self.rankings, split, number)
        plans = fold[self.resolved].retrievers.with_fallback
        rerankers = {
            name: Reranker(ranker, ready, split.train)
            for name, ranker in fold[self.rankers].rankers.items()
        }
        if self.rules:
            ruler = fold[self.rules].ruler(split)
            lists = self._obeying(ruler, plans, rerankers, ready, rankings)
        else:
            lists = {
                name: BothOrders.of(candidates_at(plans[name], rankings, reranker), self.top)
                for name, reranker in rerankers.items()
            }
        labels = batch.held_out.labels()
        top = pl.concat(
            own.to_rows(labels, split.train.item_ids).with_columns(retriever=pl.lit(name), budget=n)
            for name, both in lists.items()
            for n, own in both.top.items()
        )
        return Output(
            {
                TOP: top,
                OUTCOMES: top_list_rows(batch.held_out, Segments.of(split), [*lists.values()]),
            }
        )

    def _obeying(
        self,
        ruler: Ruler,
        plans: Mapping[str, Plan],
        rerankers: Mapping[str, Reranker],
        ready: Mapping[str, ReadyGenerator],
        rankings: Rankings,
    ) -> dict[str, BothOrders]:
        def both_orders(deep: DeepRankings) -> dict[tuple[str, int, bool], CandidateLists]:
            return {
                (name, n, bool(ranker)): deep.obeying([ruler], recipe, n, ranker)[0]
                for name, reranker in rerankers.items()
                for n, recipe in plans[name].items()
                for ranker in (None, reranker)
            }

        made = in_parts(both_orders, ready, rankings.train, rankings.requests)
        return {
            name: BothOrders(
                {n: made[name, n, False] for n in plans[name]},
                {n: made[name, n, True].cut(self.top) for n in plans[name]},
            )
            for name in rerankers
        }
