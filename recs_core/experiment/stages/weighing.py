"""What the advice needs to know of each retriever, apart from how it compares."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import polars as pl

from recs_core.comparison.views import CELL
from recs_core.data.segment_names import EVERYONE, JUDGED
from recs_core.evaluation.outcomes import RECALL, Outcomes
from recs_core.evaluation.tables import as_rows
from recs_core.experiment.stage import Inputs, Output, Stage
from recs_core.experiment.stages.comparing import SecondStage
from recs_core.experiment.stages.evaluating import Measured
from recs_core.experiment.stages.fitting import Fitted
from recs_core.experiment.stages.resolving import Resolved
from recs_core.experiment.stages.splitting import Fold
from recs_core.retrieval.generators.imported import Imported
from recs_core.retriever.cost import megabytes, request_cost
from recs_core.retriever.recipe import Variant, with_ranker

_OF_LISTS = ("recall", "coverage", "filler_share")
_COSTS = {
    "retriever": str,
    "budget": int,
    "members": int,
    "fallback": str,
    "cost": float,
    "megabytes": float,
    "is_generator": bool,
    "is_imported": bool,
}


@dataclass(frozen=True, eq=False)
class Weigh(Stage[pl.DataFrame]):
    """Each retriever's counted cost and size, and its figure on the rows of `advice_basis`."""

    GROUP = "results"

    split: Stage[Fold]
    resolved: Stage[Resolved]
    models: Mapping[str, Stage[Fitted]]
    metrics: Stage[Measured]
    second_stage: SecondStage | None
    metric: str

    def run(self, inputs: Inputs) -> Output[pl.DataFrame]:
        measured = inputs[self.metrics]
        validation = [fold[self.resolved].validation for fold in inputs.folds]
        first_stage = _pooled(validation) or measured.outcomes.load()
        basis = _figures(first_stage, Variant.WITH_FALLBACK, self.metric, "basis")
        if self.second_stage:
            top_lists = Outcomes.pooled(
                [fold[self.second_stage.rankers].validation for fold in inputs.folds]
            )
            basis = _figures(top_lists, Variant.RANKED, self.metric, "basis")
        of_lists = measured.tables.metrics.filter(pl.col("metric").is_in(_OF_LISTS), segment=JUDGED)
        basis_recall = _figures(first_stage, Variant.WITH_FALLBACK, RECALL, "basis_recall")
        choices = inputs[self.resolved].choices[*CELL, "choice"]
        metrics = of_lists.pivot("metric", _OF_LISTS, index=CELL, values="value")
        options = self._costs(inputs)
        for columns in (basis, basis_recall, choices, metrics):
            options = options.join(columns, CELL, "left", maintain_order="left")
        return Output(options.with_columns(basis=pl.when(pl.col("choice").is_null()).then("basis")))

    def _costs(self, inputs: Inputs) -> pl.DataFrame:
        train = inputs[self.split].load().train
        history_bytes = sum(array.nbytes for array in train.arrays().values())
        fitted = {name: inputs[stage] for name, stage in self.models.items()}
        costs = {name: each.cost for name, each in fitted.items()}
        imported = {name for name, each in fitted.items() if isinstance(each.generator, Imported)}
        rankers = inputs[self.second_stage.rankers].rankers if self.second_stage else {}
        rows = [
            {
                "retriever": name,
                "budget": n,
                "members": len(recipe.merge.members),
                "fallback": recipe.fallback,
                "cost": round(request_cost(recipe, n, costs, train.n_items)),
                "megabytes": megabytes(recipe, costs, history_bytes),
                "is_generator": name in fitted,
                "is_imported": not imported.isdisjoint(recipe.sources),
            }
            for name, plan in inputs[self.resolved].retrievers.with_fallback.items()
            for n, recipe in with_ranker(plan, rankers.get(name)).items()
        ]
        return pl.DataFrame(rows, _COSTS)


def _pooled(folds: Sequence[Outcomes | None]) -> Outcomes | None:
    known = [fold for fold in folds if fold]
    return Outcomes.pooled(known) if known else None


def _figures(outcomes: Outcomes, variant: Variant, metric: str, name: str) -> pl.DataFrame:
    """For everyone. Validation rows have no weights, so there it is always recall."""
    everyone = outcomes.segment(EVERYONE)
    metric = metric if metric in outcomes.metrics else RECALL
    means = np.transpose([everyone.sample(variant, n, metric).means() for n in outcomes.budgets])
    return as_rows({"retriever": outcomes.retrievers, "budget": outcomes.budgets}, **{name: means})
