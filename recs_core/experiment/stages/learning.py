"""Fitting the merges that learn, on the validation split."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
import polars as pl

from recs_core.experiment.stage import FoldStage, Inputs, Output
from recs_core.experiment.stages.tuning import Past
from recs_core.numerics.arrays import Mask
from recs_core.retrieval.merges.base import Merge, MergeFit
from recs_core.retrieval.merges.validation import ValidationLists
from recs_core.retriever.recipe import Plan, plan_of
from recs_core.splits.splitter import Split

_STEP = {"budget": pl.Int64, "step": pl.Int64, "member": pl.String, "recall": pl.Float64}


@dataclass(frozen=True)
class LearnedMerges:
    plans: dict[str, Plan]
    cross_fitted: list[dict[str, Plan]]
    """For each of the `halves`, the plans as they were fitted on the other. A merge looks better
    than it is on the requests that it was fitted on, so a half is judged with these."""
    selection: pl.DataFrame


@dataclass(frozen=True, eq=False)
class LearnMerges(FoldStage[LearnedMerges]):
    """The members and weights of the merges that learn."""

    GROUP = "tuning"

    past: Past
    merges: Mapping[str, Merge]
    """Each with the members that it may pick from."""
    budgets: tuple[int, ...]
    horizons: int

    @property
    def fans_out(self) -> bool:
        return True

    def run(self, inputs: Inputs) -> Output[LearnedMerges]:
        latest, *earlier = self.past.splits(inputs, self.horizons)
        validation = latest.lists._replace(earlier=tuple(each.lists.judged() for each in earlier))
        fits = self._fit(validation)
        on_other_half = [
            self._fit(validation.where(other)) for other in reversed(halves(latest.split))
        ]
        return Output(LearnedMerges(_plans(fits), [*map(_plans, on_other_half)], _selection(fits)))

    def _fit(self, validation: ValidationLists) -> dict[str, MergeFit]:
        judged = validation.judged()
        return {
            name: merge.fit(judged.concealing(merge.conceal_top, merge.members), self.budgets)
            for name, merge in self.merges.items()
        }


def halves(split: Split) -> list[Mask]:
    """Of the requests, at random. A lone judged one makes only one."""
    judged = split.n_judged
    numbers = np.append(
        np.random.default_rng(0).permutation(judged), np.arange(split.held_out.count - judged)
    )
    half = numbers % 2 == 0
    return [half, ~half] if judged > 1 else [half | True]


def _plans(fits: Mapping[str, MergeFit]) -> dict[str, Plan]:
    return {name: plan_of(fit.by_budget) for name, fit in fits.items()}


def _selection(fits: Mapping[str, MergeFit]) -> pl.DataFrame:
    steps = [(name, *step) for name, fit in fits.items() for step in fit.steps]
    return (
        pl.DataFrame(steps, {"retriever": pl.String, **_STEP}, orient="row")
        .with_columns(gain=pl.col("recall").diff().over("retriever", "budget"))
        .rename({"recall": "validation_recall"})
    )
