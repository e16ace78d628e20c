"""Metrics that ignore the order of a list: h hits among n candidates, of t held-out items."""

import numpy as np

from recs_core.evaluation.metrics.cell import Cell
from recs_core.numerics.arrays import Float64Array


def recall(cell: Cell) -> Float64Array:
    return cell.hits.h / cell.hits.t


def recall_capped(cell: Cell) -> Float64Array:
    return cell.hits.h / np.minimum(cell.hits.budget, cell.hits.t)


def precision(cell: Cell) -> Float64Array:
    return cell.hits.h / cell.hits.budget


def f1(cell: Cell) -> Float64Array:
    return 2 * cell.hits.h / (cell.hits.budget + cell.hits.t)


def hit_rate(cell: Cell) -> Float64Array:
    return np.minimum(cell.hits.h, 1)


def jaccard(cell: Cell) -> Float64Array:
    hits = cell.hits
    return hits.h / (hits.list_lengths + hits.t - hits.h)


def popular_recall(cell: Cell) -> Float64Array:
    return cell.popular.h / cell.popular.t


def recall_beyond_popular(cell: Cell) -> Float64Array:
    return cell.hits.total(~cell.popular.found()[cell.hits.rows]) / cell.hits.t


def novelty(cell: Cell) -> Float64Array:
    return cell.surprise / np.maximum(cell.hits.list_lengths, 1)


def filler_share(cell: Cell) -> Float64Array:
    return cell.filler / np.maximum(cell.hits.list_lengths, 1)
