"""One set of tables from a backtest's folds. A figure is the mean over all their requests."""

from collections.abc import Callable, Iterator, Sequence

import numpy as np
import polars as pl

from recs_core.comparison.statistics import half_width
from recs_core.comparison.views import CELL
from recs_core.data.segment_names import COLD, EVERYONE, JUDGED, USER_SEGMENTS
from recs_core.evaluation.metrics import PER_REQUEST
from recs_core.evaluation.outcomes import RECALL, Outcomes, Segment
from recs_core.evaluation.tables import MetricTables, as_rows
from recs_core.retriever.recipe import Variant

LIFT = "popular_lift"


def pool(folds: Sequence[MetricTables], outcomes: Outcomes) -> MetricTables:
    """The latest fold comes first, and gives the segments their definitions."""
    means = folds[0] if len(folds) == 1 else _pooled_means(folds)
    segments = list(outcomes.segments())
    metrics = pl.concat(
        [means.metrics, _everyone(means.metrics, outcomes), *_from_outcomes(segments)]
    )
    return means._replace(
        recall=_with_intervals(means.recall, outcomes),
        metrics=pl.concat([metrics, _lift(metrics)]).filter(pl.col("value").is_finite()),
        segments=_sizes(segments, means.segments),
    )


def _pooled_means(folds: Sequence[MetricTables]) -> MetricTables:
    def mean(table: Callable[[MetricTables], pl.DataFrame], *keys: str) -> pl.DataFrame:
        return _weighted_mean([_with_users(table(fold), fold.segments) for fold in folds], keys)

    def of_merges(fold: MetricTables) -> pl.DataFrame:
        return fold.attribution[*CELL, "slots", "union_recall"].unique(CELL, maintain_order=True)

    # A merge that learns may have other members in each fold.
    members = _summed(
        [fold.attribution for fold in folds], [*CELL, "member"], "only_slots", "only_hits"
    )
    slots = _summed([of_merges(fold) for fold in folds], CELL, "slots")
    union = mean(lambda fold: of_merges(fold).drop("slots"), *CELL)
    attribution = members.join(slots, CELL, maintain_order="left")
    return MetricTables(
        recall=mean(lambda fold: fold.recall, *CELL),
        metrics=mean(lambda fold: fold.metrics, *CELL, "segment", "metric"),
        segments=folds[0].segments,
        curves=mean(lambda fold: fold.curves, "retriever", "k"),
        trades=mean(lambda fold: fold.trades, "budget", "retriever", "other"),
        attribution=attribution.join(union, CELL, maintain_order="left"),
        overlap=mean(lambda fold: fold.overlap, "budget", "generator", "other"),
    )


def _with_intervals(recall: pl.DataFrame, outcomes: Outcomes) -> pl.DataFrame:
    judged = outcomes.segment(JUDGED)
    samples = (judged.sample(Variant.PLAIN, n) for n in outcomes.budgets)
    by_budget = [half_width(sample.errors(), sample.n_users) for sample in samples]
    reach = pl.Series(np.ravel(by_budget, "F"), nan_to_null=True)
    return recall.with_columns(
        ci_low=(pl.col("recall") - reach).clip(0, 1), ci_high=(pl.col("recall") + reach).clip(0, 1)
    )


def _everyone(metrics: pl.DataFrame, outcomes: Outcomes) -> pl.DataFrame:
    """The judged and the cold requests' means, each by their share."""
    requests = outcomes.segment(EVERYONE).requests
    weights = requests["sample_weight"].to_numpy()
    is_cold = (requests["history"] == COLD).to_numpy()
    cold_share = weights[is_cold].sum() / weights.sum()
    judged = metrics.filter(
        pl.col("metric").is_in([each.__name__ for each in PER_REQUEST]), segment=JUDGED
    )
    both = judged.join(
        metrics.filter(segment=COLD), [*CELL, "metric"], "left", maintain_order="left"
    )
    value = (1 - cold_share) * pl.col("value") + cold_share * pl.col("value_right").fill_null(0)
    return both.with_columns(segment=pl.lit(EVERYONE), value=value).select(metrics.columns)


def _from_outcomes(segments: Sequence[Segment]) -> Iterator[pl.DataFrame]:
    """What is no mean over whole requests: a part of their items, or their weight."""
    for segment in (each for each in segments if len(each.rows)):
        outcomes = segment.outcomes
        for metric in outcomes.metrics:
            if metric == RECALL and segment.name in (*USER_SEGMENTS, EVERYONE):
                continue
            means = [segment.sample(Variant.PLAIN, n, metric).means() for n in outcomes.budgets]
            cell = {"retriever": outcomes.retrievers, "budget": outcomes.budgets}
            yield as_rows(
                {**cell, "segment": [segment.name], "metric": [metric]}, value=np.transpose(means)
            )


def _lift(metrics: pl.DataFrame) -> pl.DataFrame:
    recall, popular = (metrics.filter(metric=name) for name in ("recall", "popular_recall"))
    both = recall.join(popular, [*CELL, "segment"], maintain_order="left")
    lift = both.with_columns(metric=pl.lit(LIFT), value=pl.col("value") / pl.col("value_right"))
    return lift.select(metrics.columns)


def _sizes(segments: Sequence[Segment], defined: pl.DataFrame) -> pl.DataFrame:
    sizes = [(each.name, len(each.starts) - 1, len(each.rows)) for each in segments]
    table = pl.DataFrame(sizes, ["segment", "users", "held_out_rows"], orient="row")
    table = table.join(defined["segment", "definition"], "segment", "left", maintain_order="left")
    by_value = pl.format("the held-out rows with {}", pl.col("segment").str.replace("=", " "))
    return table.with_columns(pl.col("definition").fill_null(by_value))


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
