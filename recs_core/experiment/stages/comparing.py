"""Setting every retriever against the others, and gathering what else the advice needs."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from itertools import product

import polars as pl

from recs_core.comparison import views
from recs_core.comparison.paired import Sample
from recs_core.comparison.table import Question, Rivals, compare
from recs_core.data.segment_names import JUDGED
from recs_core.decision.gate import with_refusals
from recs_core.decision.sufficiency import insufficient
from recs_core.evaluation.findings import findings
from recs_core.evaluation.metrics.ranks import ndcg
from recs_core.evaluation.outcomes import Outcomes
from recs_core.evaluation.tables import without
from recs_core.evaluation.top_lists import TopLists
from recs_core.experiment.retrievers import describe_retrievers
from recs_core.experiment.stage import Blocks, Inputs, Output, Stage
from recs_core.experiment.stages.evaluating import Measured
from recs_core.experiment.stages.fitting import Fitted
from recs_core.experiment.stages.reranking import OUTCOMES, Rankers
from recs_core.experiment.stages.resolving import Resolved
from recs_core.experiment.stages.splitting import Fold
from recs_core.experiment.suite import Suite
from recs_core.retriever.recipe import Variant


@dataclass(frozen=True)
class SecondStage:
    """The stages of a ranker whose top lists are compared."""

    split: Stage[Fold]
    rankers: Stage[Rankers]
    lists: Stage[Blocks]
    top: int

    def top_lists(self, inputs: Inputs) -> TopLists:
        folds = []
        for fold in inputs.folds:
            like, blocks = fold[self.rankers].validation, fold[self.lists]
            rows = pl.concat(blocks.block(n)[OUTCOMES] for n in range(fold[self.split].blocks))
            folds.append(Outcomes(rows, like.retrievers, like.budgets))
        return TopLists(Outcomes.pooled(folds), self.top)


@dataclass(frozen=True)
class Compared:
    tables: dict[str, pl.DataFrame]
    """`comparisons`, its views, and what is said in words of the merges."""
    fold_effect: float | None


@dataclass(frozen=True, eq=False)
class Compare(Stage[Compared]):
    """Each merge against its best member and the best generator, and each retriever against the
    baseline and the others."""

    GROUP = "results"

    split: Stage[Fold]
    resolved: Stage[Resolved]
    models: Mapping[str, Stage[Fitted]]
    metrics: Stage[Measured]
    second_stage: SecondStage | None
    suite: Suite
    baseline: str
    margin: float
    served_budget: int | None

    def run(self, inputs: Inputs) -> Output[Compared]:
        measured, suite = inputs[self.metrics], self.suite
        metrics = measured.tables
        outcomes = measured.outcomes.load()
        members = metrics.attribution.group_by(views.CELL).agg("member")
        rivals = Rivals(
            self.baseline,
            [name for name in suite.generators if name not in suite.unlisted],
            {(name, n): own for name, n, own in members.iter_rows()},
            self.served_budget,
        )
        rows, fold_effect = compare(self._samples(inputs, outcomes), rivals)
        hidden = [name for name in suite.unlisted if name != self.baseline]
        comparisons = with_refusals(without(rows, hidden), self.margin)

        recall, trades = (
            without(each, suite.unlisted) for each in (metrics.recall, metrics.trades)
        )
        deltas = views.deltas(comparisons, Variant.PLAIN, trades, metrics.attribution)
        generators = {name: inputs[stage].generator for name, stage in self.models.items()}
        retrievers = describe_retrievers(suite, generators, inputs[self.resolved].retrievers.plain)
        tables = {
            "comparisons": comparisons,
            "deltas": deltas,
            "pairs": views.pairs(comparisons, Variant.PLAIN, trades),
            "versus_baseline": views.versus(comparisons, Variant.PLAIN, self.baseline),
            "with_fallback": views.versus(comparisons, suite.advised_variant, self.baseline),
            "retrievers": retrievers,
            "findings": findings(recall, deltas, retrievers),
        }
        users = outcomes.segment(JUDGED).requests["user"].n_unique()
        return Output(
            Compared(tables, fold_effect), insufficient(inputs[self.split].load(), recall, users)
        )

    def _samples(self, inputs: Inputs, outcomes: Outcomes) -> Iterator[tuple[Question, Sample]]:
        yield from samples(outcomes, Variant.PLAIN, Variant.WITH_FALLBACK)
        if self.second_stage:
            lists = self.second_stage.top_lists(inputs)
            yield from samples(lists.outcomes, Variant.RANKED)
            judged = lists.outcomes.segment(JUDGED)
            for n in outcomes.budgets:
                question = Question(
                    Variant.RANKED, "ndcg", n, JUDGED, True, lists.outcomes.retrievers
                )
                yield question, lists.sample(judged, n, ndcg)


def samples(outcomes: Outcomes, *variants: Variant) -> Iterator[tuple[Question, Sample]]:
    segments = [segment for segment in outcomes.segments() if len(segment.rows)]
    for variant, metric, segment, n in product(
        variants, outcomes.metrics, segments, outcomes.budgets
    ):
        sample = segment.sample(variant, n, metric)
        if sample.sizes.any():  # or none of the segment's items has any weight
            yield (
                Question(variant, metric, n, segment.name, segment.of_users, outcomes.retrievers),
                sample,
            )
