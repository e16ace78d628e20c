"""Fitting the merges that learn on the validation split, and choosing `Auto`."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
import polars as pl

from recs_core.evaluation.evaluator import EvaluationSums
from recs_core.evaluation.segments import Segments
from recs_core.evaluation.tables import MetricTables
from recs_core.experiment.stages import evaluating
from recs_core.experiment.suite import Suite
from recs_core.numerics.arrays import Mask
from recs_core.retrieval.candidates import CandidateLists
from recs_core.retrieval.merges import Auto, Merge, Plan
from recs_core.retrieval.merges.base import POPULAR, MergeFit
from recs_core.retrieval.merges.validation import ValidationLists
from recs_core.retrieval.rankings import Rankings
from recs_core.splits.splitter import Split

_STEP = {"budget": pl.Int64, "step": pl.Int64, "member": pl.String, "recall": pl.Float64}


class LearnedMerges(NamedTuple):
    plans: dict[str, Plan]
    tables: MetricTables
    """On validation, with each user's lists from merges that were fitted on other users."""
    selection: pl.DataFrame
    choices: pl.DataFrame


def learn_merges(suite: Suite, split: Split, lists: Mapping[str, CandidateLists]) -> LearnedMerges:
    """`lists` holds each generator's ranking for the judged users of the validation `split`."""
    histories, held_out = split.judged()
    validation = ValidationLists(Rankings.of(lists, split.train, histories), held_out)
    autos = {name: merge for name, merge in suite.merges.items() if isinstance(merge, Auto)}
    options = suite.without(dict.fromkeys([*suite.generators.keys() - lists.keys(), *autos], ""))
    segments = Segments.of(split)

    def fit_all(users: ValidationLists) -> dict[str, MergeFit]:
        return {name: _fit(suite, m, users) for name, m in options.merges.items() if m.learns}

    def plans(fits: Mapping[str, MergeFit]) -> dict[str, Plan]:
        return options.plans({name: fit.plan for name, fit in fits.items()})

    def cross_fitted(fitted_on: Mask, judged: Mask) -> EvaluationSums:
        fitted, users = plans(fit_all(validation.where(fitted_on))), validation.where(judged)
        return evaluating.evaluate(fitted, *users, split.item_filter, segments)[0]

    # A merge looks better than it is on the users that it was fitted on. So each half of the
    # users is judged with merges that were fitted on the other half.
    half = np.random.default_rng(0).permutation(held_out.n_users) % 2 == 0
    folds = [(~half, half), (half, ~half)] if held_out.n_users > 1 else [(half, half)]
    fits = fit_all(validation)
    final = plans(fits)
    sums = (cross_fitted(*fold) for fold in folds)
    tables = evaluating.summarize(sums, final, list(lists), segments)

    # Generators come first, so a merge must be strictly better to win.
    winners = tables.recall.sort("recall", descending=True, maintain_order=True)
    winners = winners.unique("budget", keep="first").sort("budget")
    learned = {name: fit.plan for name, fit in fits.items()}
    for name, auto in autos.items():
        best = winners.select("budget", "retriever").iter_rows()
        learned[name] = {n: final[each][n].with_params(fallback=auto.fallback) for n, each in best}
    choices = pl.DataFrame({"retriever": list(autos)}, {"retriever": pl.String}).join(
        winners.select("budget", choice="retriever", validation_recall="recall"),
        how="cross",
        maintain_order="left_right",
    )
    return LearnedMerges(learned, tables, _selection(fits), choices)


def _fit(suite: Suite, merge: Merge, users: ValidationLists) -> MergeFit:
    members = suite.members(merge)
    users = users._replace(rankings=users.rankings.concealing(merge.conceal_top, members))
    plan, steps = merge.with_params(members=members).fit(users, suite.budgets)
    # A fit on users who have a history says nothing about those who have none.
    fallback = merge.fallback or (POPULAR if POPULAR in members else None)
    return MergeFit({n: each.with_params(fallback=fallback) for n, each in plan.items()}, steps)


def _selection(fits: Mapping[str, MergeFit]) -> pl.DataFrame:
    steps = [(name, *step) for name, fit in fits.items() for step in fit.steps]
    return (
        pl.DataFrame(steps, {"retriever": pl.String, **_STEP}, orient="row")
        .with_columns(gain=pl.col("recall").diff().over("retriever", "budget"))
        .rename({"recall": "validation_recall"})
    )
