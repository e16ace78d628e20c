"""What the ranker adds, and whether a better first stage still shows after it."""

from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np
import polars as pl

from recs_core.comparison import views
from recs_core.comparison.fold_effect import FoldDifferences, FoldEffect
from recs_core.comparison.statistics import ALPHA
from recs_core.data.segment_names import JUDGED
from recs_core.evaluation.outcomes import Outcomes, numbered
from recs_core.experiment.stage import Inputs, Output, Stage
from recs_core.experiment.stages.comparing import Compared, SecondStage
from recs_core.experiment.stages.reranking import idle_rankers
from recs_core.rankers.ranker import Ranker
from recs_core.retriever.recipe import Variant

_IMPORTANCE = {"retriever": pl.String, "feature": pl.String, "importance": pl.Float64}


@dataclass(frozen=True, eq=False)
class TabulateTopLists(Stage[dict[str, pl.DataFrame]]):
    """The top lists' metrics, and whether a better first stage still shows in them."""

    GROUP = "results"

    second_stage: SecondStage
    compared: Stage[Compared]
    baseline: str

    def run(self, inputs: Inputs) -> Output[dict[str, pl.DataFrame]]:
        lists = self.second_stage.top_lists(inputs)
        folds = [fold[self.second_stage.rankers] for fold in inputs.folds]
        comparisons = inputs[self.compared].tables["comparisons"]
        tables = {
            "ranked": lists.table(),
            "ranked_deltas": views.ranked_deltas(
                comparisons, Variant.RANKED, Variant.PLAIN, self.baseline
            ),
            "ranked_budgets": _enough_budgets(lists.outcomes),
            "ranker_features": numbered([_importance(fold.rankers) for fold in folds]),
        }
        return Output(tables, idle_rankers(folds))


def _enough_budgets(outcomes: Outcomes) -> pl.DataFrame:
    """For each retriever, the smallest budget that no larger one clearly beats in top recall."""
    judged = outcomes.segment(JUDGED)
    samples = [judged.sample(Variant.RANKED, n) for n in outcomes.budgets]
    effect = FoldEffect.of(map(FoldDifferences.of, samples), len(outcomes.retrievers))
    rows = []
    for column, name in enumerate(outcomes.retrievers):
        by_budget = np.column_stack([sample.totals[:, column] for sample in samples])
        differences = FoldDifferences.of(replace(samples[0], totals=by_budget))
        pooled = differences.pooled
        is_clear = np.maximum(pooled.p_value, effect.p_value(differences)) < ALPHA
        is_beaten = np.tril(is_clear & (pooled.delta > 0)).any(axis=0)
        enough = int(np.argmin(is_beaten))
        gain, reach = pooled.delta[-1, enough], pooled.half_width[-1, enough]
        rows.append(
            (name, outcomes.budgets[enough], pooled.means[enough], gain, gain - reach, gain + reach)
        )
    columns = ["retriever", "budget", "ranked", "delta", "ci_low", "ci_high"]
    return pl.DataFrame(rows, columns, orient="row").fill_nan(None)


def _importance(rankers: Mapping[str, Ranker]) -> pl.DataFrame:
    rows: list[tuple[str, str, float]] = []
    for name, ranker in rankers.items():
        features = ranker.layout.names
        gains = ranker.arrays.get("importance", np.zeros(0))
        if gains.shape == (len(features),) and gains.any():
            rows += zip([name] * len(gains), features, gains / gains.sum(), strict=True)
    return pl.DataFrame(rows, _IMPORTANCE, orient="row")
