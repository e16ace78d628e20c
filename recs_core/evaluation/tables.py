"""The tables that follow directly from the sums over all users."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from recs_core.data.details import WEIGHT
from recs_core.evaluation.evaluator import EvaluationSums
from recs_core.evaluation.metrics import OVER_ALL_LISTS, PER_USER
from recs_core.evaluation.outcomes import Outcomes, Sample
from recs_core.evaluation.segments import COLD, EVERYONE, JUDGED, USER_SEGMENTS, Segments
from recs_core.evaluation.statistics import half_width
from recs_core.retrieval.merges import Plan

LIFT, WEIGHTED = "popular_lift", "recall_weighted"
CELL = ["retriever", "budget"]


class MetricTables(NamedTuple):
    recall: pl.DataFrame
    metrics: pl.DataFrame
    segments: pl.DataFrame
    curves: pl.DataFrame
    pairs: pl.DataFrame
    attribution: pl.DataFrame
    overlap: pl.DataFrame
    held_out: pl.DataFrame
    """The rows of `Outcomes`."""

    def outcomes(self) -> Outcomes:
        names, budgets = (self.recall[key].unique(maintain_order=True).to_list() for key in CELL)
        return Outcomes(self.held_out, names, budgets)


def metric_tables(
    sums: EvaluationSums, plans: Mapping[str, Plan], generators: Sequence[str], segments: Segments
) -> MetricTables:
    names, budgets = list(plans), list(next(iter(plans.values())))
    cell: dict[str, Sequence[Any]] = {"retriever": names, "budget": budgets}
    recall, gained = sums.cells.metrics[:, :, 0, 0] / sums.users[0], sums.gained / sums.users[0]
    definitions = segments.definitions()
    means = MetricTables(
        recall=long(cell, recall=recall),
        metrics=_metrics(sums, cell),
        segments=pl.DataFrame({"segment": [*definitions], "definition": [*definitions.values()]}),
        curves=_curves(sums, names),
        pairs=long(
            {"budget": budgets, "retriever": names, "other": names},
            delta=recall.T[:, :, None] - recall.T[:, None, :],
            gained=gained,
            displaced=gained.transpose(0, 2, 1),
        ),
        attribution=_attribution(sums, plans, generators),
        overlap=_overlap(sums, budgets, generators),
        held_out=pl.concat(sums.outcomes, rechunk=True),
    )
    return completed(means)


def completed(means: MetricTables) -> MetricTables:
    """With what is no plain mean over users, and so comes from the outcomes."""
    outcomes = means.outcomes()
    judged, count = outcomes.segment(JUDGED), len(outcomes.retrievers)
    errors, gaps = [], []
    for recalls in (judged.recalls(n)[:count] for n in outcomes.budgets):
        errors.append(judged.units.estimate(recalls).error)
        gaps.append(judged.units.each_pair(recalls))
    reach = pl.Series(half_width(np.ravel(errors, "F"), judged.units.n_users), nan_to_null=True)
    _, error, won, lost, fold_error = map(np.ravel, zip(*gaps, strict=True))

    sizes, by_segment = [], []
    for sample in outcomes.segments():
        sizes.append((sample.name, len(sample.units.users), len(sample.rows)))
        by_segment += _segment_metrics(sample, means.metrics) if len(sample.rows) else []
    segments = pl.DataFrame(sizes, ["segment", "users", "held_out_rows"], orient="row")
    own = pl.format("the held-out rows with {}", pl.col("segment").str.replace("=", " "))
    metrics = pl.concat([means.metrics, *by_segment])
    return means._replace(
        recall=means.recall.with_columns(
            ci_low=(pl.col("recall") - reach).clip(0, 1),
            ci_high=(pl.col("recall") + reach).clip(0, 1),
        ),
        metrics=pl.concat([metrics, _lift(metrics)]).filter(pl.col("value").is_finite()),
        segments=segments.join(
            means.segments["segment", "definition"], "segment", "left", maintain_order="left"
        ).with_columns(pl.col("definition").fill_null(own)),
        pairs=means.pairs.with_columns(
            std_error=pl.Series(error, nan_to_null=True),
            folds_won=won,
            folds_lost=lost,
            fold_error=pl.Series(fold_error, nan_to_null=True),
        ),
    )


def _segment_metrics(sample: Sample, known: pl.DataFrame) -> list[pl.DataFrame]:
    outcomes, tables = sample.outcomes, []

    def table(metric: str, by_budget: list[np.ndarray]) -> pl.DataFrame:
        axes = {"retriever": outcomes.retrievers, "budget": outcomes.budgets}
        values = np.transpose(by_budget)[: len(outcomes.retrievers)]
        return long({**axes, "segment": [sample.name], "metric": [metric]}, value=values)  # type: ignore[dict-item]

    if sample.name == EVERYONE:
        share = float(sample.units.mean(sample.is_cold[None].astype(float))[0])
        judged, cold = (known.filter(segment=name) for name in (JUDGED, COLD))
        both = judged.join(cold, [*CELL, "metric"], "left", maintain_order="left")
        value = (1 - share) * pl.col("value") + share * pl.col("value_right").fill_null(0)
        per_user = pl.col("metric").is_in([metric.__name__ for metric in PER_USER])
        both = both.filter(per_user).with_columns(segment=pl.lit(EVERYONE), value=value)
        tables.append(both.select(known.columns))
    elif sample.name not in USER_SEGMENTS:
        recalls = map(sample.recalls, outcomes.budgets)
        tables.append(table("recall", list(map(sample.units.mean, recalls))))
    if WEIGHT in outcomes.rows:
        tables.append(table(WEIGHTED, list(map(sample.weighted_recall, outcomes.budgets))))
    return tables


def _lift(metrics: pl.DataFrame) -> pl.DataFrame:
    recall, popular = (metrics.filter(metric=name) for name in ("recall", "popular_recall"))
    both = recall.join(popular, [*CELL, "segment"], maintain_order="left")
    lift = both.with_columns(metric=pl.lit(LIFT), value=pl.col("value") / pl.col("value_right"))
    return lift.select(metrics.columns)


def long(axes: Mapping[str, Sequence[Any]], **columns: np.ndarray) -> pl.DataFrame:
    """One row for each entry of arrays that have these labelled axes. NaN becomes null."""
    positions = np.indices([len(labels) for labels in axes.values()]).reshape(len(axes), -1)
    keys = [
        pl.Series(name, labels).gather(at)
        for (name, labels), at in zip(axes.items(), positions, strict=True)
    ]
    values = [pl.Series(name, array.ravel(), nan_to_null=True) for name, array in columns.items()]
    return pl.DataFrame(keys + values)


def _metrics(sums: EvaluationSums, cell: Mapping[str, Sequence[Any]]) -> pl.DataFrame:
    cells, names = sums.cells, [metric.__name__ for metric in PER_USER]
    with np.errstate(divide="ignore", invalid="ignore"):
        means = cells.metrics / sums.users[:, None]
    of_lists = np.array([[[f(e) for f in OVER_ALL_LISTS] for e in row] for row in cells.exposure])
    parts = [
        (USER_SEGMENTS, names, means),
        ([JUDGED], [metric.__name__ for metric in OVER_ALL_LISTS], of_lists),
    ]
    return pl.concat(
        long({**cell, "segment": segments, "metric": metrics}, value=values)
        for segments, metrics, values in parts
    ).filter(pl.col("value").is_finite())


def _curves(sums: EvaluationSums, names: Sequence[str]) -> pl.DataFrame:
    at_k = sums.curves / sums.users[0]
    k = np.arange(1, at_k.shape[2] + 1)
    up_to_k = at_k.cumsum(axis=2) / k
    return long(
        {"retriever": names, "k": k.tolist()},
        precision=at_k[:, 0],
        recall=at_k[:, 1],
        map_every_rank=up_to_k[:, 0],
        mar=up_to_k[:, 1],
        maf1=up_to_k[:, 2],
    )


def _attribution(
    sums: EvaluationSums, plans: Mapping[str, Plan], generators: Sequence[str]
) -> pl.DataFrame:
    cells, budgets = sums.cells, list(next(iter(plans.values())))
    shape = cells.only[:, :, 0].shape
    is_member = [
        [[name not in generators and g in plan[n].members for g in generators] for n in budgets]
        for name, plan in plans.items()
    ]
    return long(
        {"retriever": list(plans), "budget": budgets, "member": generators},
        slots=np.broadcast_to(cells.exposure.sum(axis=2)[..., None], shape),
        only_slots=cells.only[:, :, 0],
        only_hits=cells.only[:, :, 1],
        union_recall=np.broadcast_to(cells.union[..., None] / sums.users[0], shape),
    ).filter(np.ravel(is_member))


def _overlap(
    sums: EvaluationSums, budgets: Sequence[int], generators: Sequence[str]
) -> pl.DataFrame:
    shared = np.maximum(sums.overlap, sums.overlap.transpose(0, 2, 1))
    own = shared.diagonal(axis1=1, axis2=2)[:, :, None]
    return long(
        {"budget": budgets, "generator": generators, "other": generators},
        overlap=shared / np.maximum(own, 1),
        jaccard=shared / np.maximum(own + own.transpose(0, 2, 1) - shared, 1),
    ).filter(pl.col("generator") != pl.col("other"))
