"""A small model scores every item that any member offers, from all the members' opinions."""

import math
from collections.abc import Sequence
from functools import lru_cache
from typing import Self

import numpy as np
from pydantic import Field

from recs_core.numerics.arrays import Float32Array, Float64Array, Indices
from recs_core.numerics.kernels import kernel
from recs_core.numerics.parallel import parallel_rows, thread_map
from recs_core.retrieval.candidates import CandidateLists
from recs_core.retrieval.item_sets import scratch_places
from recs_core.retrieval.merges.base import Merge, MergeFit, SelectionStep, Single
from recs_core.retrieval.merges.features import (
    Known,
    MergeLayout,
    Opinions,
    candidate_features,
    feature_inputs,
)
from recs_core.retrieval.merges.linear_ranker import LinearRanker
from recs_core.retrieval.merges.network import USUAL_STEPS, predict, train
from recs_core.retrieval.merges.round_robin import RoundRobin
from recs_core.retrieval.merges.training_lists import TrainingLists, sample_lists
from recs_core.retrieval.merges.validation import ValidationLists, mean_recall, overall_recalls
from recs_core.retrieval.rankings import Rankings
from recs_core.retrieval.top_k import top_k_of_candidates
from recs_core.retrieval.work import SORTING

_LINEAR_LISTS = 1500
_TOLERANCE = 0.003
"""The share of validation recall that fewer members, or less depth, may cost."""


class Learned(Merge):
    KIND = "learned"
    SUFFIX = "Learned"

    depth: int = Field(400, ge=1)
    max_members: int = Field(default=8, ge=1)
    min_members: int | None = Field(default=None, ge=1)
    """It keeps so many, even if a linear model does as well with fewer."""
    steps: int | None = Field(default=None, ge=1, le=100_000)
    """The most steps of training."""
    horizons: int = Field(default=4, ge=1, le=100)
    """In a backtest, how many horizons before the cut it learns from."""
    own_history: bool | None = None
    """Whether it sees what the user has done with an item. By default, if repeats count or
    requests have a context."""
    context: bool | None = None
    """Not a setting: whether it was fitted with the features of a context."""
    seed: int = Field(0, ge=0)
    network: str | None = Field(default=None, pattern="^v1:([0-9a-f]{8})+$")
    """Not a setting: the version of the features' layout, and the learned float32 weights."""

    def member_depth(self, n: int) -> int:
        return max(n, self.depth)

    @property
    def learns(self) -> bool:
        return self.network is None

    @property
    def _layout(self) -> MergeLayout:
        return MergeLayout(len(self.members), bool(self.own_history), bool(self.context))

    def combine(self, rankings: Rankings, n: int) -> CandidateLists:
        n_items, size = rankings.train.n_items, self._layout.size
        merged = CandidateLists.blank(rankings.n_requests, min(n, n_items))
        given = (
            *feature_inputs(rankings, self.members, self.depth, size),
            _weights(self.network, size),
        )
        parallel_rows(
            lambda span: _rank(*given, scratch_places(n_items), span.start, *merged.rows(span)),
            rankings.n_requests,
        )
        if n <= self.depth:
            return merged
        return merged.followed_by(self.beyond_its_lists.combine(rankings, n)).cut(n)

    @property
    def beyond_its_lists(self) -> Merge:
        """The network knows only each member's top `depth` of the whole catalogue."""
        return RoundRobin(members=self.members)

    def work(self, n: int, offered: int) -> float:
        """Each item gets its features, which take logarithms, and goes through the network."""
        distinct = math.sqrt(offered * self.depth)  # between full agreement and none
        weights = _weights(self.network, self._layout.size).size
        return super().work(n, offered) + SORTING * offered + distinct * (weights + 3 * SORTING)

    def fit(self, validation: ValidationLists, budgets: Sequence[int]) -> MergeFit:
        whole = self.with_params(depth=self.member_depth(max(budgets)))  # for every budget
        has_context = validation.rankings.requests.in_context is not None
        if self.own_history is None:
            whole = whole.with_params(own_history=validation.allow_repeats or has_context)
        whole = whole.with_params(context=(has_context and whole.own_history) or None)
        if not (lists := whole._training_lists(validation, _LINEAR_LISTS)):  # no member finds any
            alone = Single(members=(self.members[0],), conceal_top=self.conceal_top)
            return MergeFit(dict.fromkeys(budgets, alone))
        pruned, steps = whole._pruned(LinearRanker(lists, whole._layout), validation, budgets)
        if lists := pruned._training_lists(validation):
            pruned = pruned._with_network(train(lists, self.seed, self.steps or USUAL_STEPS))
        return MergeFit(dict.fromkeys(budgets, pruned), steps)

    def _pruned(
        self, linear: LinearRanker, validation: ValidationLists, budgets: Sequence[int]
    ) -> tuple[Self, list[SelectionStep]]:
        """The fewest members, and then the least depth, at which a linear ranker does as well."""
        largest = max(budgets)
        order = linear.order()

        def with_linear(merge: Self, ranker: LinearRanker, members: Sequence[int]) -> Self:
            kept = merge.with_params(members=tuple(merge.members[at] for at in members))
            return kept._with_network(ranker.network(members))

        def quality(lists: CandidateLists) -> float:
            return float(overall_recalls(lists, validation.held_out, largest).mean())

        def option(count: int) -> tuple[Self, float, list[SelectionStep]]:
            merge = with_linear(self, linear, order[:count])
            lists = merge.combine(validation.rankings, largest)
            recalls = {n: mean_recall(lists, validation.held_out, n) for n in budgets}
            steps = [SelectionStep(n, count, merge.members[-1], r) for n, r in recalls.items()]
            return merge, quality(lists), steps

        counts = range(1, min(self.max_members, len(order)) + 1)
        options: list[tuple[Self, float, list[SelectionStep]]] = thread_map(option, counts)
        steps = [step for *_, own in options for step in own]
        options = options[min(self.min_members or 1, len(options)) - 1 :]
        enough = (1 - _TOLERANCE) * max(reached for _, reached, _ in options)
        chosen, reached, _ = next(option for option in options if option[1] >= enough)

        while chosen.depth > largest:
            merge = chosen.with_params(depth=max(largest, chosen.depth // 2))
            if not (sample := merge._training_lists(validation, _LINEAR_LISTS)):
                break
            merge = with_linear(
                merge, LinearRanker(sample, merge._layout), range(len(merge.members))
            )
            if quality(merge.combine(validation.rankings, largest)) < (1 - _TOLERANCE) * reached:
                break
            chosen = merge
        return chosen, [step for step in steps if step.step <= len(chosen.members)]

    def _training_lists(
        self, validation: ValidationLists, enough: int | None = None
    ) -> TrainingLists | None:
        horizons = [validation, *validation.earlier][: self.horizons]
        return sample_lists(horizons, self.members, self.depth, self._layout, self.seed, enough)

    def _with_network(self, weights: Float32Array) -> Self:
        return self.with_params(network="v1:" + weights.astype("<f4").tobytes().hex())


@kernel
def _rank(
    opinions: Opinions,
    known: Known,
    weights: Float32Array,
    places: Indices,
    first: int,
    merged: Indices,
    scores: Float64Array,
    lengths: Indices,
) -> None:
    for row in range(len(merged)):
        candidates, features = candidate_features(opinions, known, first + row, places)
        predicted = predict(weights, features)
        lengths[row] = top_k_of_candidates(candidates, predicted, -np.inf, merged[row], scores[row])


@lru_cache(maxsize=64)
def _weights(network: str, features: int) -> Float32Array:
    return (
        np.frombuffer(bytes.fromhex(network.removeprefix("v1:")), "<f4")
        .astype(np.float32)
        .reshape(-1, features + 2)
    )
