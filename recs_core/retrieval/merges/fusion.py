"""Merges that add up points from each member: for an item's rank, or for its score."""

from collections.abc import Sequence
from functools import lru_cache
from typing import Self

import numpy as np
from pydantic import Field, PositiveFloat, model_validator

from recs_core.numerics.arrays import Float64Array, Indices
from recs_core.numerics.kernels import kernel
from recs_core.numerics.parallel import parallel_rows
from recs_core.retrieval.candidates import CandidateLists
from recs_core.retrieval.item_sets import add, scratch_places
from recs_core.retrieval.merges.base import Merge, MergeFit, SelectionStep, check_one_each
from recs_core.retrieval.merges.validation import ValidationLists, overall_recalls
from recs_core.retrieval.racing import best_of
from recs_core.retrieval.rankings import Rankings
from recs_core.retrieval.top_k import top_k_of_candidates
from recs_core.retrieval.work import SCATTERED


class RRF(Merge):
    """Reciprocal rank fusion (Cormack, Clarke and Büttcher, 2009): `Σ 1 / (k + rank)`."""

    KIND = "rrf"
    SUFFIX = "RRF"

    k: int = Field(default=60, ge=0, le=10**6)

    def combine(self, rankings: Rankings, n: int) -> CandidateLists:
        points = _reciprocal_ranks(
            (1.0,) * len(self.members), self.k, min(n, rankings.items.shape[2])
        )
        return _fuse(rankings, self.members, points, n, by_score=False)


class _Weighted(Merge):
    """Without `weights`, it picks its members one by one on validation, each with a weight."""

    weights: tuple[PositiveFloat, ...] | None = None
    depth: int = Field(default=400, ge=1)
    max_members: int = Field(default=4, ge=1)

    def member_depth(self, n: int) -> int:
        return max(n, self.depth)

    def work(self, n: int, offered: int) -> float:
        return super().work(n, offered) + 2 * SCATTERED * offered

    @property
    def learns(self) -> bool:
        return self.weights is None

    def fit(self, validation: ValidationLists, budgets: Sequence[int]) -> MergeFit:
        groups = validation.in_rounds()
        largest = max(budgets)

        def quality(users: ValidationLists, merge: Merge) -> Float64Array:
            return overall_recalls(merge.combine(users.rankings, largest), users.held_out, largest)

        chosen = self.with_params(members=(), weights=())
        reached = -1.0
        steps: list[SelectionStep] = []
        for _ in range(min(self.max_members, len(self.members))):
            weights = chosen.weights or ()
            options = [
                chosen.with_params(members=(*chosen.members, member), weights=(*weights, weight))
                for member in self.members
                if member not in chosen.members
                for weight in ([0.15, 0.4, 1.0] if weights else [1.0])
            ]
            best, recall = best_of(options, groups, quality)
            if recall <= reached:
                break
            chosen, reached = best, recall
            steps += chosen.last_step(validation, budgets)
        return MergeFit(dict.fromkeys(budgets, chosen), steps)

    @model_validator(mode="after")
    def _check_weights(self) -> Self:
        check_one_each(self.weights, self.members, "weights")
        return self


class WeightedRRF(_Weighted):
    """`Σ weight / (k + rank)`."""

    KIND = "weighted-rrf"
    SUFFIX = "WeightedRRF"

    k: int = Field(default=60, ge=0, le=10**6)

    def combine(self, rankings: Rankings, n: int) -> CandidateLists:
        points = _reciprocal_ranks(
            self.weights, self.k, min(self.member_depth(n), rankings.items.shape[2])
        )
        return _fuse(rankings, self.members, points, n, by_score=False)


class ScoreSum(_Weighted):
    """`Σ weight · score`, with each member's list scaled to run from 1 down to 0."""

    KIND = "score-sum"
    SUFFIX = "ScoreSum"

    def combine(self, rankings: Rankings, n: int) -> CandidateLists:
        depth = min(self.member_depth(n), rankings.items.shape[2])
        points = np.repeat(np.array(self.weights, np.float64)[:, None], depth, axis=1)
        return _fuse(rankings, self.members, points, n, by_score=True)


@lru_cache(maxsize=256)
def _reciprocal_ranks(weights: tuple[float, ...], k: int, depth: int) -> Float64Array:
    """Whole multiples of 2⁻⁵⁰. Their sums are exact, so member order cannot change a tie."""
    whole = 2**50 // (k + np.arange(1, depth + 1))
    points: Float64Array = np.floor(np.outer(weights, whole)) / 2**50
    return points


def _fuse(
    rankings: Rankings, members: Sequence[str], points: Float64Array, n: int, by_score: bool
) -> CandidateLists:
    n_items = rankings.train.n_items
    merged = CandidateLists.blank(rankings.n_requests, min(n, n_items))
    given = (
        rankings.items,
        rankings.scores,
        rankings.lengths,
        rankings.positions(members),
        points,
        by_score,
    )
    parallel_rows(
        lambda span: _add_up(*given, scratch_places(n_items), span.start, *merged.rows(span)),
        rankings.n_requests,
    )
    return merged


@kernel
def _add_up(
    items: Indices,
    scores: Float64Array,
    lengths: Indices,
    members: Indices,
    points: Float64Array,
    by_score: bool,
    places: Indices,
    first: int,
    merged: Indices,
    merged_scores: Float64Array,
    merged_lengths: Indices,
) -> None:
    candidates = np.empty(points.size + 1, np.int32)
    totals = np.empty(points.size + 1)
    for row in range(len(merged)):
        request, count = first + row, 0
        for at, member in enumerate(members):
            length = min(lengths[member, request], points.shape[1])
            if length == 0:
                continue
            lowest = scores[member, request, length - 1]
            extent = scores[member, request, 0] - lowest
            for rank in range(length):
                share, totals[count] = 1.0, 0.0
                if by_score:
                    share = (scores[member, request, rank] - lowest) / extent if extent > 0 else 0.0
                place = add(items[member, request, rank], candidates, count, places)
                totals[np.uint64(place)] += points[at, rank] * share
                count += place == count
        merged_lengths[row] = top_k_of_candidates(
            candidates, totals[:count], -np.inf, merged[row], merged_scores[row]
        )
