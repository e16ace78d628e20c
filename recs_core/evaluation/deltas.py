"""Each merge against its best member, and against the best single generator."""

from collections.abc import Sequence

import numpy as np
import polars as pl

from recs_core.evaluation.statistics import half_width, holm, p_values, verdicts
from recs_core.evaluation.tables import MetricTables

_CELL = ["retriever", "budget"]


def deltas(tables: MetricTables, generators: Sequence[str]) -> pl.DataFrame:
    merges = tables.attribution.select(*_CELL, "union_recall").unique(_CELL, maintain_order=True)
    members = tables.attribution.select(*_CELL, other="member")
    singles = merges.select(_CELL).join(
        pl.DataFrame({"other": generators}), how="cross", maintain_order="left_right"
    )
    vs_member = _against_best(members, tables).rename({"other": "best_member"})
    vs_single = _against_best(singles, tables)
    # Where the best member is the best single generator, it is one comparison with one verdict.
    same = vs_member.rename({"best_member": "other"}).select(*_CELL, "other", "p_holm", "verdict")
    vs_single = vs_single.update(same, on=[*_CELL, "other"]).select(
        *_CELL,
        pl.col("other").alias("best_single"),
        pl.col("delta", "ci_low", "ci_high", "p_value", "p_holm", "verdict").name.suffix(
            "_vs_best_single"
        ),
    )
    for columns in (tables.recall.select(*_CELL, "recall"), vs_member, vs_single):
        merges = merges.join(columns, on=_CELL, maintain_order="left")
    return merges


def _against_best(rivals: pl.DataFrame, tables: MetricTables) -> pl.DataFrame:
    """Test each cell against the `other` that it beats least. All cells are one Holm family."""
    users = tables.segments["users"][0]
    best = (
        rivals.join(tables.pairs, on=[*_CELL, "other"], maintain_order="left")
        .with_columns(rivals=pl.len().over(_CELL))
        .sort("delta", maintain_order=True)
        .unique(_CELL, keep="first", maintain_order=True)
    )
    delta, error = best["delta"].to_numpy(), best["std_error"].to_numpy()
    reach, p = half_width(error, users), p_values(delta, error, users)
    # Retrievers with the same hits, such as Auto and its choice, make one comparison.
    alike = pl.struct("budget", "other", "std_error", "gained", "displaced").rank("dense") - 1
    _, first, twin = np.unique(
        best.select(alike).to_series(), return_index=True, return_inverse=True
    )
    p_holm = holm(p[first])[twin]
    return best.with_columns(
        ci_low=pl.Series(delta - reach, nan_to_null=True),
        ci_high=pl.Series(delta + reach, nan_to_null=True),
        p_value=pl.Series(p),
        p_holm=pl.Series(p_holm),
        verdict=pl.Series(verdicts(delta, p_holm, best["rivals"].to_numpy()), dtype=pl.String),
    ).drop("rivals")
