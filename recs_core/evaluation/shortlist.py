"""Which retrievers are shown to be as good as the best, at each budget."""

import polars as pl
from pydantic import Field

from recs_core.evaluation.statistics import ALPHA, t_quantile
from recs_core.evaluation.tables import MetricTables
from recs_core.settings import Settings

_CELL = ["retriever", "budget"]


class Decision(Settings):
    """How the advice on what to ship is reached."""

    margin: float = Field(default=0.02, ge=0, lt=1)
    """The share of the best recall that may be given up for a cheaper retriever."""
    min_coverage: float = Field(default=0, ge=0, le=1)
    target_recall: float = Field(default=0.5, gt=0, le=1)


def shortlist(tables: MetricTables, decision: Decision) -> pl.DataFrame:
    """A one-sided 95% test that a retriever trails the best by less than the margin."""
    users = tables.segments["users"][0]
    coverage = tables.metrics.filter(metric="coverage").select(*_CELL, coverage="value")
    members = tables.attribution.group_by(_CELL).len("members")
    cells = (
        tables.recall.select(*_CELL, "recall")
        .join(coverage, on=_CELL, maintain_order="left")
        .join(members, on=_CELL, how="left", maintain_order="left")
        .with_columns(
            pl.col("members").fill_null(1), covers=pl.col("coverage") >= decision.min_coverage
        )
    )
    best = (
        cells.sort("covers", "recall", descending=True, maintain_order=True)
        .unique("budget", keep="first")
        .select("budget", other="retriever", best_recall="recall")
    )
    # When few users differ, the spread seen says little: any share up to 3/n of all users might
    # have differed unseen (the rule of three). So the bound is never tighter than that.
    doubt = pl.max_horizontal(
        pl.col("std_error") * t_quantile(1 - ALPHA, max(users, 2)), pl.lit(3 / users)
    )
    is_best = pl.col("retriever") == pl.col("other")
    within = pl.col("gap_low") >= -decision.margin * pl.col("best_recall")
    return (
        cells.join(best, on="budget", maintain_order="left")
        .join(tables.pairs, on=[*_CELL, "other"], maintain_order="left")
        .with_columns(gap_low=pl.when(is_best).then(0.0).otherwise(pl.col("delta") - doubt))
        .select(
            *(*_CELL, "recall", "coverage", "members", "gap_low"),
            best="other",
            gap="delta",
            shortlisted=within & pl.col("covers"),
        )
    )
