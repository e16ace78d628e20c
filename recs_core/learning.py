"""Learning merges on the validation split, and choosing `Auto`."""

from collections.abc import Mapping
from functools import reduce
from typing import NamedTuple

import numpy as np
import polars as pl

from recs_core.evaluation.measures import Measures, measure
from recs_core.evaluation.segments import Segments
from recs_core.evaluation.tally import Judge, Tally
from recs_core.examples import Examples
from recs_core.lists import Lists
from recs_core.merges import Auto, Merge, Plan
from recs_core.merges.base import POPULAR, Lesson
from recs_core.pool import Pool
from recs_core.split import Split
from recs_core.suite import Suite

_ADDITION = {"budget": pl.Int64, "step": pl.Int64, "member": pl.String, "recall": pl.Float64}


class Learning(NamedTuple):
    plans: dict[str, Plan]
    """Of the merges that learn."""
    measures: Measures
    """On validation, with each user's lists from merges that learned on other users."""
    selection: pl.DataFrame
    choices: pl.DataFrame


def learn(suite: Suite, validation: Split, rankings: Mapping[str, Lists]) -> Learning:
    histories, held_out = validation.block(slice(validation.counts.judged_users))
    examples = Examples(Pool.of(rankings, validation.train, histories), held_out)
    autos = {name: merge for name, merge in suite.merges.items() if isinstance(merge, Auto)}
    unfit = dict.fromkeys(suite.generators.keys() - rankings.keys(), "")
    contest = suite.without(unfit | dict.fromkeys(autos, ""))

    def lessons(users: Examples) -> dict[str, Lesson]:
        return {name: teach(merge, users) for name, merge in contest.merges.items() if merge.learns}

    def teach(merge: Merge, users: Examples) -> Lesson:
        members = suite.members(merge)
        pool = users.pool.concealing(merge.conceal_top, members)
        lesson = merge.having(members=members).learn(users._replace(pool=pool), suite.budgets)
        # What was learned from users who have a history says nothing of those who have none.
        fallback = merge.fallback or (POPULAR if POPULAR in members else None)
        plan = {n: each.having(fallback=fallback) for n, each in lesson.plan.items()}
        return lesson._replace(plan=plan)

    def plans(learned: Mapping[str, Lesson]) -> dict[str, Plan]:
        return contest.plans({name: lesson.plan for name, lesson in learned.items()})

    final, segments = lessons(examples), Segments.of(validation)
    # A merge judged on the users that it learned from would flatter itself. So each half of the
    # users is judged with what the other half taught.
    half = np.random.default_rng(0).permutation(held_out.n_users) % 2 == 0
    folds = [(half, ~half), (~half, half)] if held_out.n_users > 1 else [(half, half)]
    tallies = (
        Judge(*examples.where(judged), validation.rules, segments).tally(
            plans(lessons(examples.where(taught)))
        )[0]
        for judged, taught in folds
    )
    contenders = plans(final)
    measures = measure(reduce(Tally.plus, tallies), contenders, list(rankings), segments)

    # Generators come first, so a merge must be strictly better to win.
    winners = measures.recall.sort("recall", descending=True, maintain_order=True)
    winners = winners.unique("budget", keep="first").sort("budget")
    learned = {name: lesson.plan for name, lesson in final.items()}
    for name, auto in autos.items():
        best = winners.select("budget", "retriever").iter_rows()
        learned[name] = {
            n: contenders[winner][n].having(fallback=auto.fallback) for n, winner in best
        }
    choices = pl.DataFrame({"retriever": list(autos)}, {"retriever": pl.String}).join(
        winners.select("budget", choice="retriever", validation_recall="recall"),
        how="cross",
        maintain_order="left_right",
    )
    return Learning(learned, measures, _selection(final), choices)


def _selection(lessons: Mapping[str, Lesson]) -> pl.DataFrame:
    steps = [(name, *step) for name, lesson in lessons.items() for step in lesson.additions]
    return (
        pl.DataFrame(steps, {"retriever": pl.String, **_ADDITION}, orient="row")
        .with_columns(gain=pl.col("recall").diff().over("retriever", "budget"))
        .rename({"recall": "validation_recall"})
    )
