"""The members, the merge and any ranker that serve one kind of user at one budget."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np

from recs_core.data.interactions import Interactions
from recs_core.numerics.arrays import Float64Array, Indices, Mask, descending
from recs_core.numerics.parallel import parallel_rows
from recs_core.rankers.ranker import Reranker
from recs_core.retrieval.candidates import CandidateLists
from recs_core.retrieval.merges import Merge
from recs_core.retrieval.rankings import Rankings
from recs_core.retrieval.scorers.base import Scorer


class Member(NamedTuple):
    scorer: Scorer
    is_blocked: Mask

    def score(self, histories: Interactions, user: int, items: Indices) -> Float64Array:
        """Minus infinity for an item that it may not offer."""
        scores = self.scorer.score(histories, user, items)
        if len(self.is_blocked):
            scores[self.is_blocked[items]] = -np.inf
        return scores


class Route(NamedTuple):
    merge: Merge
    members: list[Member | None]
    """None for one that has nothing for a user without a history."""
    alone: Member | None
    """The member, if there is nothing to merge or to rank."""
    reranker: Reranker | None
    is_cold: bool

    def lists(
        self, train: Interactions, histories: Interactions, allow_repeats: bool, n: int
    ) -> CandidateLists:
        """For many users, what a request gives each."""
        depth = min(self.merge.member_depth(n), train.n_items)
        shape = (len(self.members), histories.n_users, depth)
        items, scores = np.empty(shape, np.int32), np.empty(shape)
        lengths = np.zeros(shape[:2], np.int32)

        def rank(users: slice) -> None:
            for at, member in enumerate(self.members):
                if member:
                    top = (items[at, users], scores[at, users], lengths[at, users])
                    scorer, is_blocked = member
                    scorer.top_k(histories, users.start, allow_repeats, is_blocked, *top)

        parallel_rows(rank, histories.n_users)
        rankings = Rankings(self.merge.members, items, scores, lengths, train, histories)
        lists = self.merge.combine(rankings, n)
        if self.reranker:
            for user, length in enumerate(lists.lengths):
                own = lists.items[user, :length]
                order = descending(ranked := self.reranker.score(histories, user, own))
                own[:], lists.scores[user, :length] = own[order], ranked[order]
        return lists


def fill_in(
    members: list[Member | None], histories: Interactions, user: int, items: Indices
) -> Float64Array:
    """Each member's score for each candidate, including those that it did not retrieve."""
    scores = np.empty((len(members), len(items)))
    for at, member in enumerate(members):
        scores[at] = member.score(histories, user, items) if member else np.nan
    scores[scores == -np.inf] = np.nan
    return scores


class OnDemand(Mapping[str, Float64Array]):
    """The members' scores, for a merge that has no use for them itself."""

    def __init__(self, names: Sequence[str], fill_in: Callable[[], Float64Array]) -> None:
        self._names, self._fill_in = names, fill_in

    @cached_property
    def _scores(self) -> dict[str, Float64Array]:
        return dict(zip(self._names, self._fill_in(), strict=True))

    def __getitem__(self, name: str) -> Float64Array:
        return self._scores[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self._names)

    def __len__(self) -> int:
        return len(self._names)

    def __repr__(self) -> str:
        return repr(self._scores)

    def __reduce__(self) -> tuple[type, tuple[object]]:
        return dict, (self._scores,)
