"""The fast path for one request. A property test holds its lists equal to those of a batch."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from recs_core.data.interactions import Interactions
from recs_core.data.requests import Requests
from recs_core.numerics.arrays import NO_INDICES, Float64Array, Indices
from recs_core.rankers.ranker import Reranker
from recs_core.retrieval.candidates import CandidateLists
from recs_core.retrieval.generators.base import ReadyGenerator
from recs_core.retrieval.merges.base import Merge, Single
from recs_core.retrieval.rankings import Rankings
from recs_core.retrieval.top_k import top_k_of_row


@dataclass(slots=True, eq=False)
class Candidates:
    item_ids: list[str]
    """Best first."""
    scores: Float64Array
    member_scores: Mapping[str, Float64Array]
    """For a merge, each member's score for each candidate. NaN if it gave none."""
    fallback: bool = False
    """Whether the user had no history that it could use, and so got what an unknown user gets."""


class Route:
    """What answers the requests with a history, or those without, at one budget."""

    def __init__(
        self,
        merge: Merge,
        generators: Mapping[str, ReadyGenerator],
        reranker: Reranker | None,
        train: Interactions,
        item_ids: NDArray[np.object_],
        is_cold: bool,
    ) -> None:
        self._merge = merge
        self._reranker = reranker
        self._train = train
        self._item_ids = item_ids
        self._is_cold = is_cold
        concealed = train.most_popular(merge.conceal_top) if merge.conceal_top else NO_INDICES
        self._members = {
            name: generators[name].blocking(concealed, train.n_items)
            for name in merge.members
            if not (is_cold and generators[name].personal)
        }
        self._is_merge = not isinstance(merge, Single)
        is_alone = not (self._is_merge or reranker)
        self._alone = self._members.get(merge.members[0]) if is_alone else None

    def answer(
        self, requests: Requests, request: int, n: int, choices: Indices | None
    ) -> Candidates:
        """`choices` are the only items that it may offer, in ascending order."""
        if self._alone is None or choices is not None:
            return self._merged(requests, request, n, choices)
        # A request to one generator is so short that building `Rankings` would dominate it.
        scorer, is_blocked, seen, _ = self._alone
        items = np.empty((1, n), np.int32)
        scores = np.empty((1, n))
        lengths = np.empty(1, np.int32)
        scorer.top_k(requests, request, seen(requests), is_blocked, items, scores, lengths)
        length = lengths.item()
        item_ids = self._item_ids.take(items[0, :length]).tolist()
        return Candidates(item_ids, scores[0, :length], {}, self._is_cold)

    def _merged(
        self, requests: Requests, request: int, n: int, choices: Indices | None
    ) -> Candidates:
        lists = self._merge.combine(self._rankings(requests, request, n, choices), n)
        if self._reranker and choices is None:
            lists = self._reranker.scored(lists, requests, request).best_first()
        elif self._reranker:
            usual = self._usual_scores(self._reranker, requests, request)
            lists = _in_order_of(usual, lists)
        length = lists.lengths.item()
        items, scores = lists.items[0, :length], lists.scores[0, :length]
        item_ids = self._item_ids.take(items).tolist()
        if not self._is_merge:
            return Candidates(item_ids, scores, {}, self._is_cold)
        opinions = MemberScores(self._merge.members, self._members, requests, request, items)
        if self._merge.fills_in:
            opinions.fill_in()
        return Candidates(item_ids, scores, opinions, self._is_cold)

    def _usual_scores(
        self, reranker: Reranker, requests: Requests, request: int
    ) -> dict[int, float]:
        """A ranker has only ever seen the top of the whole catalogue, so it judges only that."""
        rankings = self._rankings(requests, request, reranker.depth, None)
        lists = reranker.scored(self._merge.combine(rankings, reranker.depth), requests, request)
        filled = lists.filled()
        return dict(zip(lists.items[filled].tolist(), lists.scores[filled].tolist(), strict=True))

    def _rankings(
        self, requests: Requests, request: int, n: int, choices: Indices | None
    ) -> Rankings:
        names = self._merge.members
        shape = (len(names), 1, min(self._merge.member_depth(n), len(self._item_ids)))
        items = np.empty(shape, np.int32)
        scores = np.empty(shape)
        lengths = np.zeros(shape[:2], np.int32)
        for at, name in enumerate(names):
            if not (member := self._members.get(name)):
                continue
            if choices is None:
                scorer, is_blocked, seen, _ = member
                top = (items[at], scores[at], lengths[at])
                scorer.top_k(requests, request, seen(requests), is_blocked, *top)
            else:
                best = items[at, 0]
                length = top_k_of_row(member.score(requests, request, choices), best, scores[at, 0])
                best[:length] = choices[best[:length]]
                lengths[at] = length
        return Rankings(names, items, scores, lengths, self._train, requests, request)


def _in_order_of(known: Mapping[int, float], one: CandidateLists) -> CandidateLists:
    """Items with a `known` score come first, and the others follow in the order that they had."""
    lowest = min(known.values(), default=0)
    items = one.items[0].tolist()
    scores = [known.get(item, lowest - place) for place, item in enumerate(items, 1)]
    return one._replace(scores=np.array([scores], np.float64)).best_first()


@dataclass(slots=True, eq=False, repr=False)
class MemberScores(Mapping[str, Float64Array]):
    """Each member's score for each candidate, worked out when it is first read."""

    names: tuple[str, ...]
    members: Mapping[str, ReadyGenerator]
    """Those that have anything for this request."""
    requests: Requests
    request: int
    candidates: Indices
    _scores: dict[str, Float64Array] | None = None

    def fill_in(self) -> dict[str, Float64Array]:
        """Work them out now, also for the candidates that a member did not retrieve."""
        scores = np.empty((len(self.names), len(self.candidates)))
        for at, name in enumerate(self.names):
            member = self.members.get(name)
            scores[at] = (
                member.score(self.requests, self.request, self.candidates) if member else np.nan
            )
        scores[scores == -np.inf] = np.nan
        self._scores = dict(zip(self.names, scores, strict=True))
        return self._scores

    def __getitem__(self, name: str) -> Float64Array:
        return (self._scores or self.fill_in())[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self.names)

    def __len__(self) -> int:
        return len(self.names)

    def __repr__(self) -> str:
        return repr(dict(self))

    def __reduce__(self) -> tuple[type, tuple[object]]:
        return dict, (dict(self),)
