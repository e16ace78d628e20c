"""The evidence on what to ship at each budget, or why the data cannot say.

The choice itself also needs the timings, so the warehouse makes it, in its view `advice`.
"""

from typing import NamedTuple

import polars as pl

from recs_core.evaluation.baseline import agreeing, versus_baseline
from recs_core.evaluation.decision import Decision
from recs_core.evaluation.evidence import at_chance, unusable
from recs_core.evaluation.findings import at_budgets
from recs_core.evaluation.shipping import Shipping
from recs_core.evaluation.shortlist import shortlist
from recs_core.evaluation.tables import CELL, MetricTables
from recs_core.experiment.stages.evaluating import Comparison
from recs_core.splits.splitter import Split


class Evaluated(NamedTuple):
    split: Split
    """The latest fold's."""
    tables: MetricTables


class Evidence(NamedTuple):
    shortlist: pl.DataFrame
    versus_baseline: pl.DataFrame
    with_fallback: pl.DataFrame
    warnings: list[str]


def advise(
    held_out: Evaluated,
    validation: Evaluated | None,
    shipping: Shipping,
    comparison: Comparison,
    decision: Decision,
) -> Evidence:
    """The shortlist is from validation if there is one, and the verdicts are from held-out rows."""
    basis, rows = (validation, "validation") if validation else (held_out, "held-out")
    table = shortlist(basis.tables.outcomes(), basis.tables.metrics, shipping, decision)
    outcomes = held_out.tables.outcomes()
    covered, why = set(table.filter("allowed")["budget"]), "no retriever reaches `min_coverage`."
    reasons = {n: why for n in outcomes.budgets if n not in covered} | at_chance(*basis, rows)
    reasons |= unusable(*validation, rows) if validation else {}
    reasons |= unusable(*held_out, "held-out")
    warnings = []
    for why in dict.fromkeys(reasons[n] for n in sorted(reasons)):
        where = at_budgets(n for n in reasons if reasons[n] == why)
        warnings.append(f"Warning: there is no advice at {where}: {why}")
    usable = ~pl.col("budget").is_in(list(reasons))
    known = pl.concat(
        comparison.deltas.select(*CELL, baseline=rival, verdict=f"verdict{suffix}")
        for rival, suffix in [("best_member", ""), ("best_single", "_vs_best_single")]
    )
    as_they_are, with_fallback = versus_baseline(outcomes, shipping, comparison.luck, decision)
    return Evidence(
        table.with_columns(pl.col("shortlisted", "allowed") & usable),
        agreeing(as_they_are, known),
        agreeing(with_fallback, known),
        [*warnings, *_leaders_left_out(held_out.tables.recall, table, decision.baseline)],
    )


def _leaders_left_out(recall: pl.DataFrame, shortlist: pl.DataFrame, baseline: str) -> list[str]:
    """Imported lists, and merges of them, have no validation lists and so cannot be advised."""
    counted = pl.col("retriever").is_in([*shortlist["retriever"].unique(), baseline])
    leaders = (
        recall.with_columns(rival=pl.col("recall").filter(counted).max().over("budget"))
        .filter(pl.col("recall") > pl.col("rival"))
        .sort("budget", "recall", descending=[False, True], maintain_order=True)
        .unique("budget", keep="first", maintain_order=True)
    )
    return [
        f"Warning: {name} leads at {at_budgets(cells['budget'])}, with a held-out recall of "
        f"{cells['recall'][-1]:.3f} against {cells['rival'][-1]:.3f} at N = {cells['budget'][-1]}. "
        "The advice cannot count it, because imported lists do not exist for the validation "
        "rows. Do not replace it on this advice, unless you name it with --baseline."
        for (name,), cells in leaders.group_by("retriever", maintain_order=True)
    ]
