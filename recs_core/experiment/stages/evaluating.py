"""From candidates to metrics: for each fold a block at a time, and then over all folds."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from functools import partial, reduce

import numpy as np
import polars as pl

from recs_core.comparison.views import CELL
from recs_core.data.segment_names import JUDGED
from recs_core.evaluation.evaluator import EvaluationSums, Evaluator, FinalLists
from recs_core.evaluation.most_recommended import most_recommended
from recs_core.evaluation.outcomes import Outcomes, numbered
from recs_core.evaluation.pooling import pool
from recs_core.evaluation.segments import Segments
from recs_core.evaluation.tables import MetricTables, metric_tables
from recs_core.experiment.stage import Blocks, FoldStage, Inputs, Lazy, Output, Stage
from recs_core.experiment.stages.fitting import ranked_block
from recs_core.experiment.stages.obeying import lists_name
from recs_core.experiment.stages.resolving import Resolved
from recs_core.experiment.stages.splitting import Fold
from recs_core.numerics.parallel import distribute
from recs_core.progress import with_progress
from recs_core.retrieval.candidates import CandidateLists
from recs_core.retrieval.rankings import Rankings
from recs_core.retriever.recipe import Retrievers, Variant, longest_budgets
from recs_core.splits.splitter import Split


@dataclass(frozen=True)
class Evaluated:
    tables: MetricTables
    outcomes: Lazy[Outcomes]
    hits: list[Lazy[pl.DataFrame]]
    """For each block, the judged users' hits. The warehouse's view `user_recall` reads these."""
    most_recommended: pl.DataFrame


@dataclass(frozen=True, eq=False)
class Evaluate(FoldStage[Evaluated]):
    """Which held-out items each retriever finds for each request."""

    GROUP = "results"

    split: Stage[Fold]
    resolved: Stage[Resolved]
    rankings: Mapping[str, Stage[Blocks]]
    candidates: Mapping[int, Stage[Blocks]]
    obeying: Stage[Blocks] | None
    """Under rules, it has the lists in place of `candidates`."""
    unlisted: tuple[str, ...]

    def run(self, inputs: Inputs) -> Output[Evaluated]:
        fold, retrievers = inputs[self.split], inputs[self.resolved].retrievers
        segments = Segments.of(fold.load())

        def evaluate(split: Split, number: int) -> EvaluationSums:
            batch, rankings = ranked_block(inputs, self.rankings, split, number)
            final_lists = self._final_lists(inputs, retrievers, rankings, number)
            evaluator = Evaluator(rankings, batch.held_out, split.item_filter, segments)
            return evaluator.evaluate(retrievers, final_lists)

        blocks = distribute(evaluate, fold.load, range(fold.blocks))
        sums = reduce(
            EvaluationSums.plus, with_progress("metrics, blocks of users", blocks, fold.blocks)
        )
        tables = metric_tables(sums, retrievers.plain, list(self.rankings), segments)
        outcomes = Outcomes(
            pl.concat(sums.outcomes, rechunk=True), tuple(retrievers.plain), retrievers.budgets
        )
        hits = [
            Lazy(partial(_user_hits, replace(outcomes, rows=rows), self.unlisted))
            for rows in sums.outcomes
        ]
        most = most_recommended(sums, retrievers.plain, fold.load())
        return Output(Evaluated(tables, Lazy.of(outcomes), hits, most))

    def _final_lists(
        self, inputs: Inputs, retrievers: Retrievers, rankings: Rankings, number: int
    ) -> FinalLists:
        by_budget = {n: inputs[stage].block(number) for n, stage in self.candidates.items()}
        ruled = inputs[self.obeying].block(number) if self.obeying else None

        def final_lists(name: str) -> Iterator[dict[int, CandidateLists]]:
            plans = {
                Variant.PLAIN: retrievers.plain[name],
                Variant.WITH_FALLBACK: retrievers.with_fallback[name],
            }
            budgets = longest_budgets(plans[Variant.PLAIN])
            if ruled:
                for variant in plans:
                    yield {n: ruled[lists_name(retrievers, name, variant, n)] for n in budgets}
                return
            is_generator = name in self.rankings
            merged = {
                n: rankings.lists(name) if is_generator else by_budget[n][name] for n in budgets
            }
            for plan in plans.values():
                yield {n: plan[n].with_cold_lists(merged[n], rankings, n) for n in budgets}

        return final_lists


def _user_hits(block: Outcomes, unlisted: Iterable[str]) -> pl.DataFrame:
    judged = Outcomes.pooled([block]).segment(JUDGED)
    names = [name for name in block.retrievers if name not in unlisted]
    by_budget = np.array([judged.hits(Variant.PLAIN, n) for n in block.budgets])
    hits = by_budget.transpose(2, 0, 1)[np.isin(block.retrievers, names)]
    retriever, budget, request = np.indices(hits.shape).reshape(3, -1)
    user_ids = judged.requests["user_id"]
    numbers = judged.requests.select("^request$")
    return pl.DataFrame(
        {
            "retriever": pl.Series(names).cast(pl.Enum(names)).gather(retriever),
            "budget": np.array(block.budgets, np.int32)[budget],
            "user_id": user_ids.cast(pl.Enum(user_ids.unique(maintain_order=True))).gather(request),
            "hits": hits.ravel().astype(np.int32),
            "held_out": np.diff(judged.starts)[request].astype(np.int32),
            **{column.name: column.gather(request) for column in numbers},
        }
    )


@dataclass(frozen=True)
class Measured:
    tables: MetricTables
    """With the retrievers that are not listed, as are the outcomes."""
    outcomes: Lazy[Outcomes]
    fold_recall: pl.DataFrame


@dataclass(frozen=True, eq=False)
class Measure(Stage[Measured]):
    """Every metric of every retriever and budget, over all folds."""

    GROUP = "results"

    evaluation: Stage[Evaluated]

    def run(self, inputs: Inputs) -> Output[Measured]:
        folds = [fold[self.evaluation] for fold in inputs.folds]
        outcomes = Outcomes.pooled([fold.outcomes.load() for fold in folds])
        fold_recall = numbered([fold.tables.recall for fold in folds])["fold", *CELL, "recall"]
        tables = pool([fold.tables for fold in folds], outcomes)
        return Output(Measured(tables, Lazy.of(outcomes), fold_recall))
