"""One set of tables from a backtest's folds. A figure is the mean over each user in each fold."""

from collections.abc import Callable, Sequence

import numpy as np
import polars as pl

from recs_core.evaluation.segments import JUDGED, USER_SEGMENTS
from recs_core.evaluation.tables import CELL, LIFT, WEIGHTED, MetricTables, completed


def pool(folds: Sequence[MetricTables]) -> MetricTables:
    """The latest fold comes first, and gives the segments their definitions."""
    if len(folds) == 1:
        return folds[0]

    def mean(table: Callable[[MetricTables], pl.DataFrame], *keys: str) -> pl.DataFrame:
        return _weighted_mean([_with_users(table(fold), fold.segments) for fold in folds], keys)

    def plain_means(fold: MetricTables) -> pl.DataFrame:
        derived = pl.col("metric").is_in([LIFT, WEIGHTED])
        return fold.metrics.filter(pl.col("segment").is_in(USER_SEGMENTS) & ~derived)

    def of_merges(fold: MetricTables) -> pl.DataFrame:
        return fold.attribution[*CELL, "slots", "union_recall"].unique(CELL, maintain_order=True)

    # A merge that learns may have other members in each fold.
    members = _summed(
        [fold.attribution for fold in folds], [*CELL, "member"], "only_slots", "only_hits"
    )
    slots = _summed([of_merges(fold) for fold in folds], CELL, "slots")
    union = mean(lambda fold: of_merges(fold).drop("slots"), *CELL)
    pair = ("budget", "retriever", "other")
    means = MetricTables(
        recall=mean(lambda fold: fold.recall[*CELL, "recall"], *CELL),
        metrics=mean(plain_means, *CELL, "segment", "metric"),
        segments=folds[0].segments,
        curves=mean(lambda fold: fold.curves, "retriever", "k"),
        pairs=mean(lambda fold: fold.pairs[*pair, "delta", "gained", "displaced"], *pair),
        attribution=members.join(slots, CELL, maintain_order="left").join(
            union, CELL, maintain_order="left"
        ),
        overlap=mean(lambda fold: fold.overlap, "budget", "generator", "other"),
        held_out=numbered([fold.held_out for fold in folds]),
    )
    return completed(means)


def numbered(tables: Sequence[pl.DataFrame]) -> pl.DataFrame:
    """Each fold's rows, with its number."""
    return pl.concat(t.with_columns(fold=pl.lit(n, pl.Int32)) for n, t in enumerate(tables, 1))


def _with_users(table: pl.DataFrame, segments: pl.DataFrame) -> pl.DataFrame:
    if "segment" in table:
        return table.join(segments["segment", "users"], "segment", maintain_order="left")
    return table.with_columns(users=segments.filter(segment=JUDGED)["users"].item())


def _weighted_mean(tables: Sequence[pl.DataFrame], keys: Sequence[str]) -> pl.DataFrame:
    """NumPy adds in the order of the rows, where Polars' sums may depend on its threads."""
    rows = pl.concat(tables)
    means = rows.select(keys).unique(maintain_order=True).with_row_index()
    groups = rows.join(means, list(keys), maintain_order="left")["index"].to_numpy()
    users = rows["users"].to_numpy()
    return means.drop("index").with_columns(
        pl.Series(c.name, np.bincount(groups, c.to_numpy() * users) / np.bincount(groups, users))
        for c in rows.drop(*keys, "users")
    )


def _summed(tables: Sequence[pl.DataFrame], keys: Sequence[str], *counts: str) -> pl.DataFrame:
    return pl.concat(tables).group_by(keys, maintain_order=True).agg(pl.col(counts).sum())
