"""What to ship at each budget, or why the data cannot say."""

from typing import NamedTuple

import polars as pl

from recs_core.evaluation.evidence import at_chance, unusable
from recs_core.evaluation.findings import at_budgets
from recs_core.evaluation.shortlist import Decision, shortlist
from recs_core.evaluation.tables import MetricTables
from recs_core.splits.splitter import Split


class Evaluated(NamedTuple):
    split: Split
    tables: MetricTables


class Advice(NamedTuple):
    shortlist: pl.DataFrame
    warnings: list[str]


def advise(held_out: Evaluated, validation: Evaluated | None, decision: Decision) -> Advice:
    """From validation if there is one. Held-out recall then has no say in the advice."""
    basis, rows = (validation, "validation") if validation else (held_out, "held-out")
    table = shortlist(basis.tables, decision)
    budgets = table["budget"].unique().sort().to_list()
    covered = set(table.filter("shortlisted")["budget"])
    reasons = {n: "no retriever reaches `min_coverage`." for n in budgets if n not in covered}
    reasons |= at_chance(*basis, rows)
    reasons |= unusable(validation.split, budgets, rows) if validation else {}
    reasons |= unusable(held_out.split, budgets, "held-out")
    warnings = []
    for why in dict.fromkeys(reasons[n] for n in sorted(reasons)):
        where = at_budgets(n for n in reasons if reasons[n] == why)
        warnings.append(f"Warning: there is no advice at {where}: {why}")
    table = table.with_columns(pl.col("shortlisted") & ~pl.col("budget").is_in(list(reasons)))
    return Advice(table, [*warnings, *_leaders_left_out(held_out.tables.recall, table)])


def _leaders_left_out(recall: pl.DataFrame, shortlist: pl.DataFrame) -> list[str]:
    """Imported lists, and merges of them, have no validation lists and so cannot be advised."""
    counted = pl.col("retriever").is_in(shortlist["retriever"].unique().implode())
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
        "rows. Do not replace it on this advice."
        for (name,), cells in leaders.group_by("retriever", maintain_order=True)
    ]
