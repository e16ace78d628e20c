"""The tables that follow directly from the sums over all users."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from recs_core.evaluation.evaluator import EvaluationSums
from recs_core.evaluation.metrics import OVER_ALL_LISTS, PER_USER
from recs_core.evaluation.segments import ITEM_SEGMENTS, USER_SEGMENTS, Segments
from recs_core.evaluation.statistics import half_width, standard_error
from recs_core.retrieval.merges import Plan

LIFT = "popular_lift"


class MetricTables(NamedTuple):
    recall: pl.DataFrame
    metrics: pl.DataFrame
    segments: pl.DataFrame
    curves: pl.DataFrame
    pairs: pl.DataFrame
    attribution: pl.DataFrame
    overlap: pl.DataFrame


def metric_tables(
    sums: EvaluationSums, plans: Mapping[str, Plan], generators: Sequence[str], segments: Segments
) -> MetricTables:
    names, budgets = list(plans), list(next(iter(plans.values())))
    cell: dict[str, Sequence[Any]] = {"retriever": names, "budget": budgets}
    users = int(sums.users[0])
    recall = sums.cells.metrics[:, :, 0, 0] / users
    reach = half_width(standard_error(recall, sums.squares[:, :-1, -1].T, users), users)
    delta = recall.T[:, :, None] - recall.T[:, None, :]
    gained = sums.gained[:, :-1, :-1] / users
    return MetricTables(
        recall=_long(
            cell,
            recall=recall,
            ci_low=np.maximum(recall - reach, 0),
            ci_high=np.minimum(recall + reach, 1),
        ),
        metrics=_metrics(sums, cell),
        segments=_long(
            {"segment": [*USER_SEGMENTS, *ITEM_SEGMENTS]},
            definition=np.array(segments.definitions()),
            users=sums.users,
            held_out_rows=sums.rows,
        ),
        curves=_curves(sums, names),
        pairs=_long(
            {"budget": budgets, "retriever": names, "other": names},
            delta=delta,
            std_error=standard_error(delta, sums.squares[:, :-1, :-1], users),
            gained=gained,
            displaced=gained.transpose(0, 2, 1),
        ),
        attribution=_attribution(sums, plans, generators),
        overlap=_overlap(sums, budgets, generators),
    )


def _long(axes: Mapping[str, Sequence[Any]], **columns: np.ndarray) -> pl.DataFrame:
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
        means = cells.metrics / sums.users[: len(USER_SEGMENTS), None]
        lift = means[..., names.index("recall")] / means[..., names.index("popular_recall")]
        of_items = cells.item_recall / sums.users[len(USER_SEGMENTS) :]
    of_lists = np.array([[[f(e) for f in OVER_ALL_LISTS] for e in row] for row in cells.exposure])
    parts = [
        (USER_SEGMENTS, names, means),
        (USER_SEGMENTS, [LIFT], lift),
        (ITEM_SEGMENTS, ["recall"], of_items),
        (["all"], [metric.__name__ for metric in OVER_ALL_LISTS], of_lists),
    ]
    return pl.concat(
        _long({**cell, "segment": segments, "metric": metrics}, value=values)
        for segments, metrics, values in parts
    ).filter(pl.col("value").is_finite())


def _curves(sums: EvaluationSums, names: Sequence[str]) -> pl.DataFrame:
    at_k = sums.curves / sums.users[0]
    k = np.arange(1, at_k.shape[2] + 1)
    up_to_k = at_k.cumsum(axis=2) / k
    return _long(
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
    return _long(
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
    return _long(
        {"budget": budgets, "generator": generators, "other": generators},
        overlap=shared / np.maximum(own, 1),
        jaccard=shared / np.maximum(own + own.transpose(0, 2, 1) - shared, 1),
    ).filter(pl.col("generator") != pl.col("other"))
