"""Metrics that ignore the order of a list: h hits among n candidates, of t held-out items."""

import numpy as np

from recs_core.arrays import Floats
from recs_core.metrics.cell import Cell


def recall(cell: Cell) -> Floats:
    return cell.hits.h / cell.hits.t


def recall_capped(cell: Cell) -> Floats:
    return cell.hits.h / np.minimum(cell.hits.budget, cell.hits.t)


def precision(cell: Cell) -> Floats:
    return cell.hits.h / cell.hits.budget


def f1(cell: Cell) -> Floats:
    return 2 * cell.hits.h / (cell.hits.budget + cell.hits.t)


def hit_rate(cell: Cell) -> Floats:
    return np.minimum(cell.hits.h, 1)


def jaccard(cell: Cell) -> Floats:
    hits = cell.hits
    return hits.h / (hits.list_lengths + hits.t - hits.h)


def popular_recall(cell: Cell) -> Floats:
    return cell.popular.h / cell.popular.t


def recall_beyond_popular(cell: Cell) -> Floats:
    return cell.hits.total(~cell.popular.found()[cell.hits.rows]) / cell.hits.t


def novelty(cell: Cell) -> Floats:
    return cell.surprise / np.maximum(cell.hits.list_lengths, 1)


def filler_share(cell: Cell) -> Floats:
    return cell.filler / np.maximum(cell.hits.list_lengths, 1)
