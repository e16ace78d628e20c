"""The tables of one fold that are plain means, and so follow from the sums over its requests."""

from collections.abc import Collection, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from recs_core.data.segment_names import JUDGED, USER_SEGMENTS
from recs_core.evaluation.evaluator import EvaluationSums
from recs_core.evaluation.metrics import OVER_ALL_LISTS, PER_REQUEST
from recs_core.evaluation.segments import Segments
from recs_core.retriever.recipe import Plan


class MetricTables(NamedTuple):
    recall: pl.DataFrame
    metrics: pl.DataFrame
    segments: pl.DataFrame
    curves: pl.DataFrame
    trades: pl.DataFrame
    """For each retriever and `other`, the recall that it `gained` and that it `displaced`."""
    attribution: pl.DataFrame
    overlap: pl.DataFrame


def without(table: pl.DataFrame, names: Collection[str]) -> pl.DataFrame:
    """Without the rows that are about any of these retrievers."""
    for column in {"retriever", "generator", "other"}.intersection(table.columns):
        table = table.remove(pl.col(column).is_in(names)) if names else table
    return table


def metric_tables(
    sums: EvaluationSums, plans: Mapping[str, Plan], generators: Sequence[str], segments: Segments
) -> MetricTables:
    names = list(plans)
    budgets = list(next(iter(plans.values())))
    cell: dict[str, Sequence[Any]] = {"retriever": names, "budget": budgets}
    gained = sums.gained / sums.requests[0]
    definitions = segments.definitions()
    requests = dict(zip(USER_SEGMENTS, sums.requests.tolist(), strict=True))
    return MetricTables(
        recall=as_rows(cell, recall=sums.cells.metrics[:, :, 0, 0] / sums.requests[0]),
        metrics=_metrics(sums, cell),
        segments=pl.DataFrame(
            [(name, text, requests.get(name)) for name, text in definitions.items()],
            ["segment", "definition", "users"],
            orient="row",
        ),
        curves=_curves(sums, names),
        trades=as_rows(
            {"budget": budgets, "retriever": names, "other": names},
            gained=gained,
            displaced=gained.transpose(0, 2, 1),
        ),
        attribution=_attribution(sums, plans, generators),
        overlap=_overlap(sums, budgets, generators),
    )


def as_rows(axes: Mapping[str, Sequence[Any]], **columns: np.ndarray) -> pl.DataFrame:
    """One row for each entry of arrays that have these labelled axes. NaN becomes null."""
    positions = np.indices([len(labels) for labels in axes.values()]).reshape(len(axes), -1)
    keys = [
        pl.Series(name, labels).gather(at)
        for (name, labels), at in zip(axes.items(), positions, strict=True)
    ]
    values = [pl.Series(name, array.ravel(), nan_to_null=True) for name, array in columns.items()]
    return pl.DataFrame(keys + values)


def _metrics(sums: EvaluationSums, cell: Mapping[str, Sequence[Any]]) -> pl.DataFrame:
    cells = sums.cells
    names = [metric.__name__ for metric in PER_REQUEST]
    with np.errstate(divide="ignore", invalid="ignore"):
        means = cells.metrics / sums.requests[:, None]
    of_lists = np.array([[[f(e) for f in OVER_ALL_LISTS] for e in row] for row in cells.exposure])
    parts = [
        (USER_SEGMENTS, names, means),
        ([JUDGED], [metric.__name__ for metric in OVER_ALL_LISTS], of_lists),
    ]
    return pl.concat(
        as_rows({**cell, "segment": segments, "metric": metrics}, value=values)
        for segments, metrics, values in parts
    ).filter(pl.col("value").is_finite())


def _curves(sums: EvaluationSums, names: Sequence[str]) -> pl.DataFrame:
    at_k = sums.curves / sums.requests[0]
    k = np.arange(1, at_k.shape[2] + 1)
    up_to_k = at_k.cumsum(axis=2) / k
    return as_rows(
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
    cells = sums.cells
    budgets = list(next(iter(plans.values())))
    shape = cells.only[:, :, 0].shape
    is_member = [
        [
            [name not in generators and g in plan[n].merge.members for g in generators]
            for n in budgets
        ]
        for name, plan in plans.items()
    ]
    return as_rows(
        {"retriever": list(plans), "budget": budgets, "member": generators},
        slots=np.broadcast_to(cells.exposure.sum(axis=2)[..., None], shape),
        only_slots=cells.only[:, :, 0],
        only_hits=cells.only[:, :, 1],
        union_recall=np.broadcast_to(cells.union[..., None] / sums.requests[0], shape),
    ).filter(np.ravel(is_member))


def _overlap(
    sums: EvaluationSums, budgets: Sequence[int], generators: Sequence[str]
) -> pl.DataFrame:
    shared = np.maximum(sums.overlap, sums.overlap.transpose(0, 2, 1))
    own = shared.diagonal(axis1=1, axis2=2)[:, :, None]
    return as_rows(
        {"budget": budgets, "generator": generators, "other": generators},
        overlap=shared / np.maximum(own, 1),
        jaccard=shared / np.maximum(own + own.transpose(0, 2, 1) - shared, 1),
    ).filter(pl.col("generator") != pl.col("other"))
