"""A fitted retriever, for one user at a time or for many."""

from bisect import bisect_left
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from datetime import datetime
from functools import cached_property, partial

import numpy as np
import polars as pl

from recs_core.data.interactions import Interactions
from recs_core.data.item_filter import ItemFilter
from recs_core.data.stray_times import usual_times
from recs_core.numerics.arrays import Float64Array, Indices, descending
from recs_core.numerics.parallel import spans
from recs_core.rankers.ranker import Ranker, Reranker
from recs_core.retrieval.candidates import CandidateLists
from recs_core.retrieval.generators import Model
from recs_core.retrieval.merges import Merge, Plan, Single
from recs_core.retrieval.rankings import Rankings
from recs_core.retrieval.scorers.base import Scorer
from recs_core.retrieval.top_k import top_k_of_row
from recs_core.retriever.arguments import (
    History,
    Id,
    as_list,
    at_time,
    id_indices,
    one_history,
    whole_number,
)
from recs_core.retriever.single_request import Member, OnDemand, Route, fill_in
from recs_core.splits.splitter import BLOCK_USERS
from recs_core.splits.time_cut import as_moment

_ANYONE = pl.Series([""])
_POSITIONS = 10**17
"""A time before 1974 is only a position in the log."""


@dataclass(slots=True, eq=False)
class Candidates:
    item_ids: list[str]
    """Best first."""
    scores: Float64Array
    member_scores: Mapping[str, Float64Array]
    """For a merge, each member's score for each candidate. NaN if it gave none."""
    fallback: bool = False
    """Whether the user was unknown, and so got what a user without a history gets."""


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
        self.version: str | None = None
        """Of the export that it was loaded from."""
        self._plan, self._train, self._item_filter = plan, train, item_filter
        self._rankers = dict(rankers or {})
        self._models = {
            g: models[g].with_user_states(train) for g in generators_of(plan, self._rankers)
        }
        budgets = sorted(plan)
        self._thresholds = budgets[:-1]  # a request uses the smallest budget of at least `n`
        scorers = {name: m.scorer(train) for name, m in self._models.items()}
        ready = {
            r: Reranker(r, self._models, train, item_filter) for r in set(self._rankers.values())
        }
        second = {n: ready[ranker] for n, ranker in self._rankers.items()}
        self._routes, self._cold_routes = (
            [self._route(plan[n], scorers, cold, second.get(n)) for n in budgets]
            for cold in (False, True)
        )
        self._reads_user_ids = bool(ready) or any(each.reads_user_ids for each in scorers.values())
        self._users, self._items = id_indices(train)
        self._fill_in = fill_in  # an attribute, so that timing can put a stopwatch on it

    def __reduce__(self) -> tuple[type, tuple[object, ...]]:
        fitted = (self._plan, self._models, self._train, self._item_filter, self._rankers)
        return Retriever, (self.name, *fitted)

    @property
    def user_ids(self) -> pl.Series:
        """The users whom it has rows of."""
        return self._train.user_ids.clone()

    @cached_property
    def data_until(self) -> datetime | None:
        """The time of the newest row that it was fitted on, stray times aside."""
        last = 0 if self._train.times is None else usual_times(self._train.times)[1]
        return as_moment(last) if last > _POSITIONS else None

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
            user, histories = 0, at_time(histories, user, now, histories is self._train)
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
        return Candidates(
            ids.take(items[0, :length]).tolist(), scores[0, :length], {}, route.is_cold
        )

    def retrieve_many(self, user_ids: Iterable[Id], n: int) -> pl.DataFrame:
        """What `retrieve` gives each, as rows of `user_id`, `rank`, `item_id` and `score`."""
        given = user_ids.to_list() if isinstance(user_ids, pl.Series) else user_ids
        ids, n = as_list("user_ids", given, "user ids"), whole_number(n)
        blocks = spans(len(ids), BLOCK_USERS) or [slice(0)]
        return pl.concat(self._as_rows(*self._lists(ids[block], n)) for block in blocks)

    def _lists(self, user_ids: list[Id], n: int) -> tuple[Interactions, CandidateLists]:
        budget, train = bisect_left(self._thresholds, n), self._train
        names = [
            each if type(each) is str and each in self._users else self._users.spelled(each)
            for each in user_ids
        ]
        users = np.array([self._users.get(name, train.n_users) for name in names], np.int32)
        histories = train.take(users, pl.Series(names, dtype=pl.String))
        lists = CandidateLists.blank(len(users), n := min(n, train.n_items))
        is_cold = histories.lengths == 0
        for routes, own in ((self._routes, ~is_cold), (self._cold_routes, is_cold)):
            if own.any():
                rows = (
                    histories
                    if own.all()
                    else train.take(users[own], histories.user_ids.filter(own))
                )
                rows = replace(rows, train_users=users[own]) if routes is self._routes else rows
                found = routes[budget].lists(train, rows, self._item_filter.allow_repeats, n)
                if own.all():
                    return histories, found
                lists.items[own], lists.scores[own] = found.items[:, :n], found.scores[:, :n]
                lists.lengths[own] = found.lengths
        return histories, lists

    def _as_rows(self, histories: Interactions, lists: CandidateLists) -> pl.DataFrame:
        filled, ranks = lists.filled(), np.arange(1, lists.items.shape[1] + 1, dtype=np.int32)
        users = np.repeat(np.arange(len(filled), dtype=np.uint32), lists.lengths)
        columns = {
            "user_id": histories.user_ids.gather(users),
            "rank": np.broadcast_to(ranks, filled.shape)[filled],
            "item_id": self._train.item_ids.gather(lists.items[filled].view(np.uint32)),
            "score": lists.scores[filled],
        }
        return pl.DataFrame(columns)

    def _merged(
        self, route: Route, histories: Interactions, user: int, n: int, choices: Indices | None
    ) -> Candidates:
        merge, members, _, reranker, is_cold = route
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
        opinions: Mapping[str, Float64Array] = {}
        if merge.fills_in:
            opinions = dict(zip(merge.members, self._fill_in(*asked), strict=True))
        elif not isinstance(merge, Single):
            opinions = OnDemand(merge.members, partial(fill_in, *asked))
        return Candidates(item_ids, scores, opinions, is_cold)

    def _choices(self, eligible: Iterable[Id], histories: Interactions, user: int) -> Indices:
        """In ascending order, so that equal scores still go to the lower index."""
        items, _ = self._items.indices(as_list("eligible", eligible))
        seen = () if self._item_filter.allow_repeats else histories.of_user(user)[0].tolist()
        return np.sort(np.fromiter(set(items.tolist()).difference(seen), np.int32))

    def _route(
        self, merge: Merge, scorers: Mapping[str, Scorer], cold: bool, reranker: Reranker | None
    ) -> Route:
        merge = merge.for_cold_users() if cold else merge
        item_filter = self._item_filter.concealing(merge.conceal_top, self._train)
        members = [
            None
            if cold and self._models[name].generator.personal
            else Member(scorers[name], self._models[name].is_blocked(item_filter, self._train))
            for name in merge.members
        ]
        alone = members[0] if isinstance(merge, Single) and not reranker else None
        return Route(merge, members, alone, reranker, cold)


def generators_of(plan: Plan, rankers: Mapping[int, Ranker]) -> list[str]:
    """All that a retriever needs fitted."""
    sources = (name for merge in plan.values() for name in merge.sources)
    features = (name for ranker in rankers.values() for name in ranker.layout.generators)
    return list(dict.fromkeys([*sources, *features]))
