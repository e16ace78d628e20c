"""Metrics that ignore the order of a list: h hits among n candidates, of t held-out items."""

import numpy as np

from recs_core.evaluation.metrics.cell import Cell
from recs_core.numerics.arrays import Float64Array
from recs_core.retrieval.hits import Hits


def recall(hits: Hits) -> Float64Array:
    return hits.h / hits.t


def recall_capped(hits: Hits) -> Float64Array:
    return hits.h / np.minimum(hits.budget, hits.t)


def precision(hits: Hits) -> Float64Array:
    return hits.h / hits.budget


def f1(hits: Hits) -> Float64Array:
    return 2 * hits.h / (hits.budget + hits.t)


def hit_rate(hits: Hits) -> Float64Array:
    return np.minimum(hits.h, 1)


def jaccard(hits: Hits) -> Float64Array:
    return hits.h / (hits.list_lengths + hits.t - hits.h)


def popular_recall(cell: Cell) -> Float64Array:
    return cell.popular.h / cell.popular.t


def recall_beyond_popular(cell: Cell) -> Float64Array:
    return cell.total(~cell.popular.found()[cell.rows]) / cell.t


def novelty(cell: Cell) -> Float64Array:
    return cell.surprise / np.maximum(cell.list_lengths, 1)


def filler_share(cell: Cell) -> Float64Array:
    return cell.filler / np.maximum(cell.list_lengths, 1)
