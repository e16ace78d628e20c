"""Each merge against its best member, and against the best single generator."""

from collections.abc import Sequence

import numpy as np
import polars as pl

from recs_core.evaluation.paired import Estimate, Luck
from recs_core.evaluation.segments import JUDGED
from recs_core.evaluation.statistics import ALPHA, half_width, holm_once_each, p_values, verdicts
from recs_core.evaluation.tables import CELL, MetricTables

_ESTIMATE = ["delta", "std_error", "folds_won", "folds_lost", "fold_error"]


def luck_of(tables: MetricTables, generators: Sequence[str]) -> Luck:
    judged = (outcomes := tables.outcomes()).segment(JUDGED)
    return Luck.of(judged.units, map(judged.recalls, outcomes.budgets), len(generators))


def deltas(tables: MetricTables, generators: Sequence[str], luck: Luck) -> pl.DataFrame:
    users = tables.outcomes().segment(JUDGED).units.n_users
    gaps = Estimate(*map(pl.Series.to_numpy, tables.pairs[_ESTIMATE]))
    p = np.maximum(p_values(gaps.mean, gaps.error, users), luck.p_values(gaps))
    pairs = tables.pairs.with_columns(p_verdict=p)
    merges = tables.attribution.select(*CELL, "union_recall").unique(CELL, maintain_order=True)
    members = tables.attribution.select(*CELL, other="member")
    singles = merges.select(CELL).join(
        pl.DataFrame({"other": generators}), how="cross", maintain_order="left_right"
    )
    members, singles = (
        r.join(pairs, [*CELL, "other"], maintain_order="left") for r in (members, singles)
    )
    vs_member = _against_best(members, users).rename({"other": "best_member"})
    # Where the best member is the best single generator, it is one comparison with one verdict.
    same = vs_member.rename({"best_member": "other"}).select(*CELL, "other", "p_holm", "verdict")
    vs_single = _against_best(singles, users).update(same, on=[*CELL, "other"])
    vs_single = vs_single.join(_beaten(singles, vs_single), CELL, maintain_order="left").select(
        *CELL,
        "beats",
        pl.col("other").alias("best_single"),
        pl.col(
            "delta", "ci_low", "ci_high", "p_value", "p_holm", "verdict", "folds_won"
        ).name.suffix("_vs_best_single"),
    )
    for columns in (tables.recall.select(*CELL, "recall"), vs_member, vs_single):
        merges = merges.join(columns, on=CELL, maintain_order="left")
    return merges


def _against_best(rivals: pl.DataFrame, users: int) -> pl.DataFrame:
    """Test each cell against the `other` that it beats least. All cells are one Holm family."""
    best = (
        rivals.with_columns(rivals=pl.len().over(CELL))
        .sort("delta", maintain_order=True)
        .unique(CELL, keep="first", maintain_order=True)
    )
    delta, error = best["delta"].to_numpy(), best["std_error"].to_numpy()
    reach, p = half_width(error, users), p_values(delta, error, users)
    alike = best["budget", "other", "std_error", "gained", "displaced"]
    decisive = holm_once_each(best["p_verdict"].to_numpy(), alike)
    return best.with_columns(
        ci_low=pl.Series(delta - reach, nan_to_null=True),
        ci_high=pl.Series(delta + reach, nan_to_null=True),
        p_value=pl.Series(p),
        p_holm=pl.Series(holm_once_each(p, alike)),
        verdict=pl.Series(verdicts(delta, decisive, best["rivals"].to_numpy()), dtype=pl.String),
    ).drop("rivals", "p_verdict", "folds_lost", "fold_error")


def _beaten(singles: pl.DataFrame, vs_best: pl.DataFrame) -> pl.DataFrame:
    """All generators if a merge pays against the best; else those past Bonferroni's bound."""
    clear = (pl.col("delta") > 0) & (pl.col("p_verdict") * len(vs_best) < ALPHA)
    beaten = (pl.col("verdict") == "pays") | (clear & (pl.col("other") != pl.col("best")))
    rows = singles.join(vs_best.select(*CELL, "verdict", best="other"), CELL, maintain_order="left")
    return rows.group_by(CELL).agg(beats=pl.col("other").filter(beaten))
