"""A fitted retriever that serves one user at a time."""

from bisect import bisect_left
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from typing import NamedTuple

import numpy as np
import polars as pl

from recs_core.data.interactions import Interactions
from recs_core.data.item_filter import ItemFilter
from recs_core.numerics.arrays import Float64Array, Indices, Mask, descending
from recs_core.rankers.ranker import Ranker, Reranker
from recs_core.retrieval.generators import Model
from recs_core.retrieval.merges import Merge, Plan, Single
from recs_core.retrieval.rankings import Rankings
from recs_core.retrieval.scoring import Scorer
from recs_core.retrieval.top_k import top_k_of_row
from recs_core.serving.requests import (
    History,
    Id,
    at_time,
    id_indices,
    listed,
    one_history,
    whole_number,
)

_ANYONE = pl.Series([""])


@dataclass(slots=True, eq=False)
class Candidates:
    item_ids: list[str]
    """Best first."""
    scores: Float64Array
    member_scores: Mapping[str, Float64Array]
    """For a merge, each member's score for each candidate. NaN if it gave none."""


class Member(NamedTuple):
    scorer: Scorer
    is_blocked: Mask

    def score(self, histories: Interactions, user: int, items: Indices) -> Float64Array:
        """Minus infinity for an item that it may not offer."""
        scores = self.scorer.score(histories, user, items)
        if len(self.is_blocked):
            scores[self.is_blocked[items]] = -np.inf
        return scores


class _Route(NamedTuple):
    """How a request is served."""

    merge: Merge
    members: list[Member | None]
    """None for one that has nothing for a user without a history."""
    alone: Member | None
    """The member, if there is nothing to merge or to rank."""
    reranker: Reranker | None


class _OnDemand(Mapping[str, Float64Array]):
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


class Retriever:
    """A request changes nothing in it, so any number of threads may share one."""

    def __init__(
        self,
        name: str,
        plan: Plan,
        models: Mapping[str, Model],
        train: Interactions,
        item_filter: ItemFilter,
        rankers: Mapping[int, Ranker] | None = None,
    ) -> None:
        """With `rankers`, one for each budget, a request's candidates come back reordered."""
        self.name = name
        self._plan, self._train, self._item_filter = plan, train, item_filter
        self._rankers = dict(rankers or {})
        self._models = {each: models[each] for each in generators_of(plan, self._rankers)}
        budgets = sorted(plan)
        self._thresholds = budgets[:-1]  # a request uses the smallest budget of at least `n`
        scorers = {name: m.scorer(train).remembering(train) for name, m in self._models.items()}
        ready = {r: Reranker(r, models, train, item_filter) for r in set(self._rankers.values())}
        second = {n: ready[ranker] for n, ranker in self._rankers.items()}
        self._routes, self._cold_routes = (
            [self._route(plan[n], scorers, cold, second.get(n)) for n in budgets]
            for cold in (False, True)
        )
        self._reads_user_ids = bool(ready) or any(each.reads_user_ids for each in scorers.values())
        self._users, self._items = id_indices(train)
        self._fill_in = fill_in  # an attribute, so that timing can put a stopwatch on it

    def retrieve(
        self,
        user_id: Id | None,
        n: int,
        *,
        history: History | None = None,
        times: Iterable[float] | None = None,
        eligible: Iterable[Id] | None = None,
        now: float | None = None,
    ) -> Candidates:
        """Up to `n` candidates for one user.

        `history` replaces what is known of the user: item ids, oldest first, or a mapping from
        them to values. Unknown items are ignored. `times` gives each one's Unix time in seconds,
        which a learned merge can use. `eligible` limits the items of this request. `now` is the
        request's Unix time; without it, the present is where the rows end.
        """
        n = n if type(n) is int and n > 0 else whole_number(n)
        budget, histories, ids = bisect_left(self._thresholds, n), self._train, self._items.ids
        n, route = min(n, len(ids)), self._routes[budget]
        user = self._users[user_id] if history is None else None
        if user is None:
            name = pl.Series([self._users.spelled(user_id)]) if self._reads_user_ids else _ANYONE
            rows = [] if history is None else history
            user, histories = 0, one_history(rows, times, self._items, histories, name)
            route = route if len(histories.items) else self._cold_routes[budget]
        if now is not None:
            user, histories = 0, at_time(histories, user, now)
        if eligible is not None:
            return self._merged(route, histories, user, n, self._choices(eligible, histories, user))
        if route.alone is None:
            return self._merged(route, histories, user, n, None)

        # A request to one generator is so short that building `Rankings` would dominate it.
        scorer, is_blocked = route.alone
        items, scores, lengths = np.empty((1, n), np.int32), np.empty((1, n)), np.empty(1, np.int32)
        repeats = self._item_filter.allow_repeats
        scorer.top_k(histories, user, repeats, is_blocked, items, scores, lengths)
        length = lengths.item()
        return Candidates(ids.take(items[0, :length]).tolist(), scores[0, :length], {})

    def _merged(
        self, route: _Route, histories: Interactions, user: int, n: int, choices: Indices | None
    ) -> Candidates:
        merge, members, _, reranker = route
        shape = (len(members), 1, min(merge.member_depth(n), len(self._items)))
        items, scores = np.empty(shape, np.int32), np.empty(shape)
        lengths, repeats = np.zeros(shape[:2], np.int32), self._item_filter.allow_repeats
        for at, member in enumerate(members):
            if member and choices is None:
                top = (items[at], scores[at], lengths[at])
                member.scorer.top_k(histories, user, repeats, member.is_blocked, *top)
            elif member and choices is not None:
                offered, best = member.score(histories, user, choices), items[at, 0]
                lengths[at] = length = top_k_of_row(offered, best, scores[at, 0])
                best[:length] = choices[best[:length]]
        rankings = Rankings(merge.members, items, scores, lengths, self._train, histories, user)
        merged = merge.combine(rankings, n)
        chosen, scores = merged.items[0, : merged.lengths[0]], merged.scores[0, : merged.lengths[0]]
        if reranker:
            order = descending(scores := reranker.score(histories, user, chosen))
            chosen, scores = chosen[order], scores[order]
        item_ids, asked = self._items.ids.take(chosen).tolist(), (members, histories, user, chosen)
        if merge.fills_in:
            opinions = dict(zip(merge.members, self._fill_in(*asked), strict=True))
            return Candidates(item_ids, scores, opinions)
        if isinstance(merge, Single):
            return Candidates(item_ids, scores, {})
        return Candidates(item_ids, scores, _OnDemand(merge.members, partial(fill_in, *asked)))

    def _choices(self, eligible: Iterable[Id], histories: Interactions, user: int) -> Indices:
        """In ascending order, so that equal scores still go to the lower index."""
        items, _ = self._items.indices(listed("eligible", eligible))
        seen = () if self._item_filter.allow_repeats else histories.of_user(user)[0].tolist()
        return np.sort(np.fromiter(set(items.tolist()).difference(seen), np.int32))

    def _route(
        self, merge: Merge, scorers: Mapping[str, Scorer], cold: bool, reranker: Reranker | None
    ) -> _Route:
        merge = merge.for_cold_users() if cold else merge
        item_filter = self._item_filter.concealing(merge.conceal_top, self._train)
        members = [
            None
            if cold and self._models[name].generator.personal
            else Member(scorers[name], self._models[name].is_blocked(item_filter, self._train))
            for name in merge.members
        ]
        alone = members[0] if isinstance(merge, Single) and not reranker else None
        return _Route(merge, members, alone, reranker)


def generators_of(plan: Plan, rankers: Mapping[int, Ranker]) -> list[str]:
    """All that a retriever needs fitted."""
    sources = (name for merge in plan.values() for name in merge.sources)
    features = (name for ranker in rankers.values() for name in ranker.layout.generators)
    return list(dict.fromkeys([*sources, *features]))


def fill_in(
    members: list[Member | None], histories: Interactions, user: int, items: Indices
) -> Float64Array:
    """Each member's score for each candidate, including those that it did not retrieve."""
    scores = np.empty((len(members), len(items)))
    for at, member in enumerate(members):
        scores[at] = member.score(histories, user, items) if member else np.nan
    scores[scores == -np.inf] = np.nan
    return scores
