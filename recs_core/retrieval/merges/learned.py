"""A small model scores every item that any member offers, from all the members' opinions."""

from collections.abc import Sequence
from functools import cache

import numpy as np
from pydantic import Field

from recs_core.numerics.arrays import Float32Array
from recs_core.numerics.parallel import parallel_rows
from recs_core.retrieval.candidates import CandidateLists
from recs_core.retrieval.merges.base import Merge, MergeFit, Single
from recs_core.retrieval.merges.features import PACE_FEATURES, candidate_features
from recs_core.retrieval.merges.network import TrainingList, predict, train
from recs_core.retrieval.merges.round_robin import RoundRobin
from recs_core.retrieval.merges.validation import ValidationLists
from recs_core.retrieval.rankings import Rankings
from recs_core.retrieval.top_k import keep_best, sorting_space

_MISSES = 150
"""About how many of a user's wrong candidates are trained on."""
_TIMELESS = 0.1
"""The share of users who are trained on without times, as a request's `history` may come."""


class Learned(Merge):
    KIND = "learned"
    SUFFIX = "Learned"

    depth: int = Field(400, ge=1)
    seed: int = Field(0, ge=0)
    network: str | None = Field(default=None, pattern="^v1:([0-9a-f]{8})+$")
    """Not a setting: the version of the features' layout, and the learned float32 weights."""

    def member_depth(self, n: int) -> int:
        return max(n, self.depth)

    @property
    def learns(self) -> bool:
        return self.network is None

    def combine(self, rankings: Rankings, n: int) -> CandidateLists:
        merged = CandidateLists.blank(rankings.n_users, min(n, rankings.train.n_items))
        members = rankings.positions(self.members)

        def merge(span: slice) -> None:
            items, values, counts = sorting_space(len(members) * rankings.items.shape[2])
            for user in range(span.start, span.stop):
                candidates, features = candidate_features(rankings, members, self.depth, user)
                count = len(candidates)
                items[0, :count] = candidates
                values[0, :count] = predict(_weights(self.network, len(features)), features)
                best = (merged.items[user], merged.scores[user])
                merged.lengths[user] = keep_best(items, values, count, counts, *best)

        parallel_rows(merge, rankings.n_users)
        if n > self.depth:
            _extend(merged, RoundRobin(members=self.members).combine(rankings, n))
        return merged

    def fit(self, validation: ValidationLists, budgets: Sequence[int]) -> MergeFit:
        rankings, held_out = validation
        members, random = rankings.positions(self.members), np.random.default_rng(self.seed)
        depth, queries = self.member_depth(max(budgets)), []  # one network serves every budget
        for user in range(rankings.n_users):
            candidates, features = candidate_features(rankings, members, depth, user)
            answers = held_out.items[held_out.indptr[user] : held_out.indptr[user + 1]]
            hit = np.isin(candidates, answers)
            if random.random() < _TIMELESS:
                features[-PACE_FEATURES:] = 0
            if hit.any():
                # Misses that the members rank high are the hardest, so more of those are kept.
                priority = np.exp(features[: 2 * len(members) : 2].max(axis=0) * 1.5)
                chance = np.where(hit, 1, np.minimum(1, _MISSES * priority / priority.sum()))
                keep = random.random(len(chance)) < chance
                targets = (hit[keep] / len(answers)).astype(np.float32)
                queries.append(TrainingList(features.T[keep], -np.log(chance[keep]), targets))
        if not queries:  # no member found anything, so there is nothing to learn
            alone = Single(members=(self.members[0],), conceal_top=self.conceal_top)
            return MergeFit(dict.fromkeys(budgets, alone))
        network = "v1:" + train(queries, self.seed).astype("<f4").tobytes().hex()
        return MergeFit(dict.fromkeys(budgets, self.with_params(network=network, depth=depth)))


def _extend(lists: CandidateLists, more: CandidateLists) -> None:
    """The network knows no rank past its `depth`, so deeper items follow all that it scored."""
    for user in np.flatnonzero(lists.lengths < more.lengths):
        own, offered = lists.lengths[user], more.items[user, : more.lengths[user]]
        extra = offered[~np.isin(offered, lists.items[user, :own])][: len(offered) - own]
        lists.items[user, own : len(offered)] = extra
        lists.scores[user, own : len(offered)] = (
            lists.scores[user, own - 1] - 1 - np.arange(len(extra))
        )
        lists.lengths[user] = len(offered)


@cache
def _weights(network: str, features: int) -> Float32Array:
    return (
        np.frombuffer(bytes.fromhex(network.removeprefix("v1:")), "<f4")
        .astype(np.float32)
        .reshape(-1, features + 2)
    )
