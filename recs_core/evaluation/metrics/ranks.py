"""Metrics that reward early hits. P(i), R(i) and F(i) are those of the first i slots.

A hit at rank r adds 1/i to P(i), 1/t to R(i) and 2/(i + t) to F(i) for every i from r on, so each
mean over i is a sum over the hits.
"""

from functools import lru_cache

import numpy as np

from recs_core.data.interactions import Interactions
from recs_core.evaluation.metrics.cell import Cell
from recs_core.numerics.arrays import Float64Array, Int64Array
from recs_core.retrieval.hits import Hits


def mrr(cell: Cell) -> Float64Array:
    return cell.hits.total((cell.hits.so_far == 1) / cell.hits.ranks)


def map_every_rank(cell: Cell) -> Float64Array:
    hits = cell.hits
    harmonic = _harmonic(hits.budget)
    return hits.total(harmonic[hits.budget] - harmonic[hits.ranks - 1]) / hits.budget


def mar(cell: Cell) -> Float64Array:
    hits = cell.hits
    return hits.total(hits.budget - hits.ranks + 1) / (hits.t * hits.budget)


def maf1(cell: Cell) -> Float64Array:
    hits = cell.hits
    harmonic, t = _harmonic(hits.budget + int(hits.t.max())), hits.t[hits.users]
    return 2 * hits.total(harmonic[hits.budget + t] - harmonic[hits.ranks - 1 + t]) / hits.budget


def map_capped(cell: Cell) -> Float64Array:
    hits = cell.hits
    return hits.total(hits.so_far / hits.ranks) / np.minimum(hits.budget, hits.t)


def map_trec(cell: Cell) -> Float64Array:
    return cell.hits.total(cell.hits.so_far / cell.hits.ranks) / cell.hits.t


def ndcg(cell: Cell) -> Float64Array:
    return _ndcg(cell.hits, "binary")


def ndcg_graded(cell: Cell) -> Float64Array:
    return _ndcg(cell.hits, "graded")


def ndcg_exponential(cell: Cell) -> Float64Array:
    return _ndcg(cell.hits, "exponential")


def _ndcg(hits: Hits, gain: str) -> Float64Array:
    gains, ideal = _ideal(hits.held_out, gain, hits.budget)
    return hits.total(gains[hits.rows] / np.log2(hits.ranks + 1)) / ideal


@lru_cache(maxsize=64)
def _ideal(held_out: Interactions, gain: str, budget: int) -> tuple[Float64Array, Float64Array]:
    """Each held-out row's gain, and each user's best possible discounted sum."""
    users, values, order = held_out.users(), held_out.values, _best_first(held_out)
    starts = held_out.indptr[users]
    if gain == "exponential":
        # 2^v − 1, over 2^(the user's largest v): the same ratio, and play counts cannot overflow.
        gains = np.exp2(values - values[order[starts]]) * -np.expm1(-values * np.log(2))
    else:
        gains = values if gain == "graded" else np.ones(len(values))
    ranks = np.arange(1, len(users) + 1) - starts
    ideal = np.bincount(users, gains[order] * (ranks <= budget) / np.log2(ranks + 1))
    return gains, np.asarray(ideal, np.float64)


@lru_cache(maxsize=1)
def _best_first(held_out: Interactions) -> Int64Array:
    return np.lexsort((-held_out.values, held_out.users()))


def _harmonic(n: int) -> Float64Array:
    return np.concatenate([[0], np.cumsum(1 / np.arange(1, n + 1))])
