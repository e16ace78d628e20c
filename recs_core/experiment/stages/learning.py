"""Fitting the merges that learn on the validation split, and choosing the fallback and `Auto`."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np
import polars as pl

from recs_core.evaluation.evaluator import EvaluationSums
from recs_core.evaluation.evidence import MIN_USERS
from recs_core.evaluation.segments import Segments
from recs_core.evaluation.tables import MetricTables
from recs_core.experiment.stages import evaluating
from recs_core.experiment.suite import Suite
from recs_core.numerics.arrays import Mask
from recs_core.retrieval.candidates import CandidateLists
from recs_core.retrieval.merges import Auto, Merge, Plan
from recs_core.retrieval.merges.base import MergeFit
from recs_core.retrieval.merges.validation import ValidationLists, overall_recalls
from recs_core.retrieval.rankings import Rankings
from recs_core.splits.splitter import Split

_STEP = {"budget": pl.Int64, "step": pl.Int64, "member": pl.String, "recall": pl.Float64}


class LearnedMerges(NamedTuple):
    plans: dict[str, Plan]
    tables: MetricTables
    """On validation, with each user's lists from merges that were fitted on other users."""
    selection: pl.DataFrame
    choices: pl.DataFrame
    fallback: str | None
    crossed: list[dict[str, Plan]]
    """For each of the `halves`, the merges that learn, as they were fitted on the other."""


class Horizon(NamedTuple):
    """A split within the train rows, and each generator's ranking for its users."""

    split: Split
    lists: Mapping[str, CandidateLists]

    def validation_lists(self) -> ValidationLists:
        histories, held_out = self.split.block(slice(None))
        rankings = Rankings.of(self.lists, self.split.train, histories)
        return ValidationLists(rankings, held_out, self.split.item_filter.allow_repeats)


def learn_merges(suite: Suite, horizons: Sequence[Horizon]) -> LearnedMerges:
    """The first horizon is the validation split. A backtest has earlier ones too."""
    (split, lists), users = horizons[0], [each.validation_lists() for each in horizons]
    validation = users[0]._replace(earlier=tuple(each.judged() for each in users[1:]))
    fallback = _choose_fallback(suite, users)
    autos = {name: merge for name, merge in suite.merges.items() if isinstance(merge, Auto)}
    options = suite.without(dict.fromkeys([*suite.generators.keys() - lists.keys(), *autos], ""))
    segments = Segments.of(split)

    def fit_all(users: ValidationLists) -> dict[str, MergeFit]:
        learning, judged = {n: m for n, m in options.merges.items() if m.learns}, users.judged()
        return {name: _fit(suite, merge, judged, fallback) for name, merge in learning.items()}

    def plans(fits: Mapping[str, MergeFit]) -> dict[str, Plan]:
        return options.plans({name: fit.plan for name, fit in fits.items()})

    def evaluate(fitted: Mapping[str, Plan], judged: Mask) -> EvaluationSums:
        users = validation.where(judged)
        return evaluating.evaluate(fitted, *users[:2], split.item_filter, segments)[0]

    # A merge looks better than it is on the users that it was fitted on. So each half of the
    # users is judged with merges that were fitted on the other half.
    final, parts = plans(fits := fit_all(validation)), halves(split)
    crossed = [plans(fit_all(validation.where(other))) for other in reversed(parts)]
    tables = evaluating.summarize(map(evaluate, crossed, parts), final, list(lists), segments)

    # Generators come first, so a merge must be strictly better to win.
    winners = tables.recall.sort("recall", descending=True, maintain_order=True)
    winners = winners.unique("budget", keep="first").sort("budget")

    def learned(fitted: Mapping[str, Plan]) -> dict[str, Plan]:
        best = {n: fitted[each][n] for n, each in winners["budget", "retriever"].iter_rows()}
        return {name: fitted[name] for name in fits} | {
            name: {n: m.with_params(fallback=auto.fallback or fallback) for n, m in best.items()}
            for name, auto in autos.items()
        }

    choices = pl.DataFrame({"retriever": list(autos)}, {"retriever": pl.String}).join(
        winners.select("budget", choice="retriever", validation_recall="recall"),
        how="cross",
        maintain_order="left_right",
    )
    of_halves = list(map(learned, crossed))
    return LearnedMerges(learned(final), tables, _selection(fits), choices, fallback, of_halves)


def halves(split: Split) -> list[Mask]:
    """Of the held-out users, at random. A lone judged user makes only one."""
    judged, cold = split.counts.judged_users, split.held_out.n_users - split.counts.judged_users
    half = np.append(np.random.default_rng(0).permutation(judged), np.arange(cold)) % 2 == 0
    return [half, ~half] if judged > 1 else [half | True]


def _choose_fallback(suite: Suite, horizons: Sequence[ValidationLists]) -> str | None:
    """The best for the cold users. If they are too few to tell, the judged users join them."""
    cold = np.concatenate([each.rankings.histories.lengths == 0 for each in horizons])

    def quality(name: str) -> float:
        largest = suite.budgets[-1]
        recalls = [overall_recalls(h.rankings.lists(name), h.held_out, largest) for h in horizons]
        return float(np.concatenate(recalls)[cold | (cold.sum() < MIN_USERS)].mean())

    return max(suite.fallbacks, key=quality, default=None)


def _fit(suite: Suite, merge: Merge, users: ValidationLists, fallback: str | None) -> MergeFit:
    members = suite.members(merge)
    users = users.concealing(merge.conceal_top, members)
    plan, steps = merge.with_params(members=members).fit(users, suite.budgets)
    # A fit on users who have a history says nothing about those who have none.
    fallback = merge.fallback or fallback
    return MergeFit({n: each.with_params(fallback=fallback) for n, each in plan.items()}, steps)


def _selection(fits: Mapping[str, MergeFit]) -> pl.DataFrame:
    steps = [(name, *step) for name, fit in fits.items() for step in fit.steps]
    return (
        pl.DataFrame(steps, {"retriever": pl.String, **_STEP}, orient="row")
        .with_columns(gain=pl.col("recall").diff().over("retriever", "budget"))
        .rename({"recall": "validation_recall"})
    )
