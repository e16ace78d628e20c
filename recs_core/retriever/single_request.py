"""The fast path for one request. A property test holds its lists equal to those of a batch."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from functools import partial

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
from recs_core.retrieval.top_k import top_k_of_row, top_k_of_rows
from recs_core.retriever.rules.walk import Ruler, Wishes, walk_until_full

_FEW_CHOICES = 1000
"""So many are scored one by one. For more, it is quicker to block all the others."""
_FEW_ITEMS = 4096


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
        is_quick = [member.scorer.HAS_QUICK_ROWS for member in self._members.values()]
        is_small = train.n_items <= _FEW_ITEMS and sum(is_quick) == len(merge.members)
        self._keeps_rows = is_small and merge.fills_in and self._is_merge and not reranker

    def answer(
        self, requests: Requests, request: int, n: int, ruler: Ruler | None, wishes: Wishes
    ) -> Candidates:
        """Without a `ruler`, the request may wish only for its `choices`."""
        if ruler:
            ranking = self._ranking(requests, request, n, wishes.choices)
            (lists,) = walk_until_full(ranking, [ruler], requests, request, n, wishes)
        elif self._alone and wishes.choices is None:
            return self._answer_alone(self._alone, requests, request, n)
        elif self._keeps_rows and wishes.choices is None:
            return self._answer_from_rows(requests, request, n)
        else:
            lists = self._ranking(requests, request, n, wishes.choices)(n)
        length = lists.lengths.item()
        items, scores = lists.items[0, :length], lists.scores[0, :length]
        item_ids = self._item_ids.take(items).tolist()
        if not self._is_merge:
            return Candidates(item_ids, scores, {}, self._is_cold)
        opinions = MemberScores(self._merge.members, self._members, requests, request, items)
        if self._merge.fills_in:
            opinions.fill_in()
        return Candidates(item_ids, scores, opinions, self._is_cold)

    def _answer_alone(
        self, generator: ReadyGenerator, requests: Requests, request: int, n: int
    ) -> Candidates:
        """A request to one generator is so short that building `Rankings` would dominate it."""
        items, scores, lengths = _top(generator, requests, request, n)
        if (length := lengths.item()) < n:
            items, scores = items[:, :length], scores[:, :length]
        return Candidates(self._item_ids.take(items).tolist()[0], scores[0], {}, self._is_cold)

    def _answer_from_rows(self, requests: Requests, request: int, n: int) -> Candidates:
        """Each member scores the whole catalogue once, for its list and for the fill-in."""
        names = self._merge.members
        rows = np.empty((len(names), 1, requests.n_items))
        for row, (scorer, is_blocked, seen_in, _) in zip(rows, self._members.values(), strict=True):
            scorer.score_all(requests, request, row)
            if len(is_blocked):
                row[0, is_blocked] = -np.inf
            seen = seen_in(requests)
        top = _blank(len(names), min(self._merge.member_depth(n), requests.n_items))
        top_k_of_rows(rows, seen.indptr, seen.items, request, *top)
        lists = self._merge.combine(Rankings(names, *top, self._train, requests, request), n)
        length = lists.lengths.item()
        items = lists.items[0, :length]
        opinions = MemberScores(names, self._members, requests, request, items, rows[:, 0])
        opinions.fill_in()
        item_ids = self._item_ids.take(items).tolist()
        return Candidates(item_ids, lists.scores[0, :length], opinions, self._is_cold)

    def _ranking(
        self, requests: Requests, request: int, n: int, choices: Indices | None
    ) -> Callable[[int], CandidateLists]:
        """The start of the request's whole ranking, to any depth from `n` on."""
        if (alone := self._alone) and choices is None:
            return lambda depth: CandidateLists(*_top(alone, requests, request, depth))
        first_stage = partial(self._first_stage, requests, request, n, choices)
        if not self._reranker:
            return first_stage
        candidates = first_stage(n)
        if choices is None:
            head = self._reranker.scored(candidates, requests, request).best_first()
        else:
            head = _in_order_of(self._usual_scores(self._reranker, requests, request), candidates)
        return lambda depth: head if depth == n else head.followed_by(first_stage(depth))

    def _first_stage(
        self, requests: Requests, request: int, n: int, choices: Indices | None, depth: int
    ) -> CandidateLists:
        merge = self._merge
        if choices is not None and (beyond := merge.beyond_its_lists):
            trained = merge.member_depth(1)
            usual = self._first_stage(requests, request, trained, None, trained)
            others = beyond.combine(self._rankings(requests, request, depth, choices), depth)
            return usual.among(choices).followed_by(others).cut(depth)
        if depth == n:
            return merge.combine(self._rankings(requests, request, n, choices), n)
        longest = merge.list_lengths(n, depth)[-1]
        return merge.ranking(self._rankings(requests, request, longest, choices), n, depth)

    def _usual_scores(
        self, reranker: Reranker, requests: Requests, request: int
    ) -> dict[int, float]:
        """A ranker has only ever seen the top of the whole catalogue, so it judges only that."""
        usual = self._first_stage(requests, request, reranker.depth, None, reranker.depth)
        lists = reranker.scored(usual, requests, request)
        filled = lists.filled()
        return dict(zip(lists.items[filled].tolist(), lists.scores[filled].tolist(), strict=True))

    def _rankings(
        self, requests: Requests, request: int, n: int, choices: Indices | None
    ) -> Rankings:
        names = self._merge.members
        depth = min(self._merge.member_depth(n), len(self._item_ids))
        items, scores, lengths = _blank(len(names), depth)
        for at, name in enumerate(names):
            if not (member := self._members.get(name)):
                continue
            if choices is None or len(choices) > _FEW_CHOICES:
                member = member if choices is None else member.only(choices, self._train.n_items)
                scorer, is_blocked, seen, _ = member
                top = (items[at], scores[at], lengths[at])
                scorer.top_k(requests, request, seen(requests), is_blocked, *top)
            else:
                best = items[at, 0]
                length = top_k_of_row(member.score(requests, request, choices), best, scores[at, 0])
                best[:length] = choices[best[:length]]
                lengths[at] = length
        return Rankings(names, items, scores, lengths, self._train, requests, request)


def _top(
    generator: ReadyGenerator, requests: Requests, request: int, n: int
) -> tuple[Indices, Float64Array, Indices]:
    scorer, is_blocked, seen, _ = generator
    items, scores, lengths = np.empty((1, n), np.int32), np.empty((1, n)), np.empty(1, np.int32)
    scorer.top_k(requests, request, seen(requests), is_blocked, items, scores, lengths)
    return items, scores, lengths


def _blank(members: int, depth: int) -> tuple[Indices, Float64Array, Indices]:
    """The arrays of `Rankings`, for one request."""
    shape = (members, 1, depth)
    return np.empty(shape, np.int32), np.empty(shape), np.zeros((members, 1), np.int32)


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
    rows: Float64Array | None = None
    """Each member's score for every item, if these are at hand."""
    _scores: dict[str, Float64Array] | None = None

    def fill_in(self) -> dict[str, Float64Array]:
        """Work them out now, also for the candidates that a member did not retrieve."""
        scores = self._asked() if self.rows is None else self.rows.take(self.candidates, axis=1)
        scores[scores == -np.inf] = np.nan
        self._scores = dict(zip(self.names, scores, strict=True))
        return self._scores

    def _asked(self) -> Float64Array:
        scores = np.empty((len(self.names), len(self.candidates)))
        for at, name in enumerate(self.names):
            member = self.members.get(name)
            scores[at] = (
                member.score(self.requests, self.request, self.candidates) if member else np.nan
            )
        return scores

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
