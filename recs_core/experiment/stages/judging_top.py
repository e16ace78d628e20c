"""From the top lists to their tables, and to the evidence for the advice."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import polars as pl

from recs_core.evaluation.baseline import agreeing, versus_baseline
from recs_core.evaluation.decision import Decision
from recs_core.evaluation.outcomes import Outcomes
from recs_core.evaluation.pooling import numbered
from recs_core.evaluation.shipping import Shipping
from recs_core.evaluation.shortlist import shortlist
from recs_core.evaluation.tables import CELL
from recs_core.evaluation.top_deltas import enough_budgets, luck_at_top, ranked_deltas
from recs_core.evaluation.top_lists import TopLists
from recs_core.experiment.stages.reranking import SecondStage
from recs_core.experiment.suite import Suite
from recs_core.rankers.ranker import Ranker

_IMPORTANCE = {"retriever": pl.String, "feature": pl.String, "importance": pl.Float64}


class RankedFold(NamedTuple):
    rankers: Mapping[str, Ranker]
    validation: pl.DataFrame
    held_out: pl.DataFrame
    """Both are of `top_list_rows`."""


class RankedTables(NamedTuple):
    ranked: pl.DataFrame
    ranked_deltas: pl.DataFrame
    ranked_budgets: pl.DataFrame
    ranker_features: pl.DataFrame
    shortlist: pl.DataFrame
    with_fallback: pl.DataFrame
    """These two replace the first stage's, so that the advice goes by the top lists."""


def judge(
    suite: Suite,
    folds: Sequence[RankedFold],
    shipping: Shipping,
    first_shortlist: pl.DataFrame,
    decision: Decision,
) -> RankedTables:
    assert suite.ranker
    names, budgets = list(folds[0].rankers), list(suite.budgets)
    validation = Outcomes(numbered([fold.validation for fold in folds]), names, budgets)
    held_out = Outcomes(numbered([fold.held_out for fold in folds]), names, budgets)
    lists = TopLists(held_out, suite.ranker.top)
    luck = luck_at_top(lists)
    shipping = replace(shipping, fallbacks=[None])  # the lists have theirs
    deltas = ranked_deltas(lists, decision.baseline, suite.generators, luck)
    versus = versus_baseline(held_out, shipping, luck, decision)[0]
    return RankedTables(
        lists.table(),
        deltas,
        enough_budgets(lists, luck),
        numbered([_importance(fold.rankers) for fold in folds]),
        _by_top_lists(first_shortlist, validation, shipping, decision),
        agreeing(versus, deltas.filter(metric="recall")),
    )


def _by_top_lists(
    first: pl.DataFrame, validation: Outcomes, shipping: Shipping, decision: Decision
) -> pl.DataFrame:
    """A retriever that was not ranked cannot be advised, and `Auto` only by its choice's name."""
    coverage = first.select(*CELL, metric=pl.lit("coverage"), value="coverage")
    top = shortlist(validation, coverage, shipping, decision).drop("coverage", "members")
    kept = first.select(*CELL, "basis_recall", "coverage", "members", usable="allowed")
    both = kept.join(
        top.rename({"basis_recall": "top_recall"}), CELL, "left", maintain_order="left"
    )
    flags = pl.col("shortlisted", "allowed").fill_null(False) & pl.col("usable")
    return both.with_columns(flags).drop("usable")


def _importance(rankers: Mapping[str, Ranker]) -> pl.DataFrame:
    rows: list[tuple[str, str, float]] = []
    for name, ranker in rankers.items():
        features, gains = ranker.layout.names, ranker.arrays.get("importance", np.zeros(0))
        if gains.shape == (len(features),) and gains.any():
            rows += zip([name] * len(gains), features, gains / gains.sum(), strict=True)
    return pl.DataFrame(rows, _IMPORTANCE, orient="row")


def with_ranker_sizes(
    costs: pl.DataFrame, stage: SecondStage, model_bytes: Mapping[str, int]
) -> pl.DataFrame:
    """`costs`, counting each ranker and the generators that only it needs."""
    megabytes = []
    for name, n, fallback, size in costs[*CELL, "fallback", "megabytes"].iter_rows():
        if ranker := stage.rankers.get(name):
            more = set(ranker.layout.generators) - {*stage.plans[name][n].sources, fallback}
            arrays = sum(array.nbytes for array in ranker.arrays.values())
            size += (arrays + sum(model_bytes[each] for each in more)) / 1e6
        megabytes.append(size)
    return costs.with_columns(megabytes=pl.Series(megabytes))


def notes(folds: Sequence[RankedFold]) -> list[str]:
    idle = (name for fold in folds for name, each in fold.rankers.items() if not each.reorders_warm)
    return [
        f"Warning: too few validation users have a hit among the candidates of {name} to fit a "
        "ranker, so its lists keep their order."
        for name in dict.fromkeys(idle)
    ]
