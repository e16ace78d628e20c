"""Metrics that reward early hits. P(i), R(i) and F(i) are those of the first i slots.

A hit at rank r adds 1/i to P(i), 1/t to R(i) and 2/(i + t) to F(i) for every i from r on, so each
mean over i is a sum over the hits.
"""

from functools import lru_cache

import numpy as np

from recs_core.data.requests import HeldOut
from recs_core.numerics.arrays import Float64Array, Int64Array
from recs_core.retrieval.hits import Hits


def mrr(hits: Hits) -> Float64Array:
    return hits.total((hits.so_far == 1) / hits.ranks)


def map_every_rank(hits: Hits) -> Float64Array:
    harmonic = _harmonic(hits.budget)
    return hits.total(harmonic[hits.budget] - harmonic[hits.ranks - 1]) / hits.budget


def mar(hits: Hits) -> Float64Array:
    return hits.total(hits.budget - hits.ranks + 1) / (hits.t * hits.budget)


def maf1(hits: Hits) -> Float64Array:
    harmonic = _harmonic(hits.budget + int(hits.t.max()))
    t = hits.t[hits.requests]
    return 2 * hits.total(harmonic[hits.budget + t] - harmonic[hits.ranks - 1 + t]) / hits.budget


def map_capped(hits: Hits) -> Float64Array:
    return hits.total(hits.so_far / hits.ranks) / np.minimum(hits.budget, hits.t)


def map_trec(hits: Hits) -> Float64Array:
    return hits.total(hits.so_far / hits.ranks) / hits.t


def ndcg(hits: Hits) -> Float64Array:
    return _ndcg(hits, "binary")


def ndcg_graded(hits: Hits) -> Float64Array:
    return _ndcg(hits, "graded")


def ndcg_exponential(hits: Hits) -> Float64Array:
    return _ndcg(hits, "exponential")


def _ndcg(hits: Hits, gain: str) -> Float64Array:
    gains, ideal = _ideal(hits.held_out, gain, hits.budget)
    return hits.total(gains[hits.rows] / np.log2(hits.ranks + 1)) / ideal


@lru_cache(maxsize=64)
def _ideal(held_out: HeldOut, gain: str, budget: int) -> tuple[Float64Array, Float64Array]:
    """Each held-out row's gain, and each request's best possible discounted sum."""
    requests = held_out.groups()
    values = held_out.values
    order = _best_first(held_out)
    starts = held_out.indptr[requests]
    if gain == "exponential":
        # 2^v − 1, over 2^(the request's largest v): the same ratio, and counts cannot overflow.
        gains = np.exp2(values - values[order[starts]]) * -np.expm1(-values * np.log(2))
    else:
        gains = values if gain == "graded" else np.ones(len(values))
    ranks = np.arange(1, len(requests) + 1) - starts
    ideal = np.bincount(requests, gains[order] * (ranks <= budget) / np.log2(ranks + 1))
    return gains, np.asarray(ideal, np.float64)


@lru_cache(maxsize=1)
def _best_first(held_out: HeldOut) -> Int64Array:
    return np.lexsort((-held_out.values, held_out.groups()))


def _harmonic(n: int) -> Float64Array:
    return np.concatenate([[0], np.cumsum(1 / np.arange(1, n + 1))])
