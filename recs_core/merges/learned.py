"""A small model scores every item that any member offers, from all the members' opinions."""

from collections.abc import Sequence
from functools import lru_cache

import numpy as np
from pydantic import Field

from recs_core.arrays import Singles
from recs_core.examples import Examples
from recs_core.lists import Lists
from recs_core.merges.base import Lesson, Merge
from recs_core.merges.features import PACE_FEATURES, describe
from recs_core.merges.network import Query, predict, train
from recs_core.merges.single import Single
from recs_core.parallel import over_rows
from recs_core.pool import Pool
from recs_core.selection import keep_best, sorting_space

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

    def asks(self, n: int) -> int:
        return max(n, self.depth)

    @property
    def learns(self) -> bool:
        return self.network is None

    def combine(self, pool: Pool, n: int) -> Lists:
        merged = Lists.blank(pool.n_users, min(n, pool.train.n_items))
        members = pool.positions(self.members)

        def merge(span: slice) -> None:
            items, values, counts = sorting_space(len(members) * pool.items.shape[2])
            for user in range(span.start, span.stop):
                candidates, features = describe(pool, members, self.asks(n), user)
                count = len(candidates)
                items[0, :count] = candidates
                values[0, :count] = predict(_weights(self.network, len(features)), features)
                best = (merged.items[user], merged.scores[user])
                merged.lengths[user] = keep_best(items, values, count, counts, *best)

        over_rows(merge, pool.n_users)
        return merged

    def learn(self, examples: Examples, budgets: Sequence[int]) -> Lesson:
        pool, held_out = examples
        members, random = pool.positions(self.members), np.random.default_rng(self.seed)
        queries = []
        for user in range(pool.n_users):
            candidates, features = describe(pool, members, self.depth, user)
            answers = held_out.items[held_out.indptr[user] : held_out.indptr[user + 1]]
            hit = np.isin(candidates, answers)
            if random.random() < _TIMELESS:
                features[-PACE_FEATURES:] = 0
            if hit.any():
                # Misses that the members rank high teach most, so those are likelier to be kept.
                appeal = np.exp(features[: 2 * len(members) : 2].max(axis=0) * 1.5)
                chance = np.where(hit, 1, np.minimum(1, _MISSES * appeal / appeal.sum()))
                keep = random.random(len(chance)) < chance
                targets = (hit[keep] / len(answers)).astype(np.float32)
                queries.append(Query(features.T[keep], -np.log(chance[keep]), targets))
        if not queries:  # no member found anything, so there is nothing to learn
            alone = Single(members=(self.members[0],), conceal_top=self.conceal_top)
            return Lesson(dict.fromkeys(budgets, alone))
        network = "v1:" + train(queries, self.seed).astype("<f4").tobytes().hex()
        return Lesson(dict.fromkeys(budgets, self.having(network=network)))


@lru_cache(maxsize=16)
def _weights(network: str, features: int) -> Singles:
    return (
        np.frombuffer(bytes.fromhex(network.removeprefix("v1:")), "<f4")
        .astype(np.float32)
        .reshape(-1, features + 2)
    )
