"""A fitted retriever that serves one user at a time."""

from bisect import bisect_left
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import polars as pl

from recs_core.data.interactions import Interactions
from recs_core.data.item_filter import ItemFilter, Seen
from recs_core.numerics.arrays import Float64Array, Indices
from recs_core.retrieval.candidates import CandidateLists
from recs_core.retrieval.generators import Model
from recs_core.retrieval.merges import Merge, Plan, Single
from recs_core.retrieval.rankings import Rankings
from recs_core.retrieval.scoring import Scorer
from recs_core.retrieval.top_k import top_k_row
from recs_core.serving.requests import (
    History,
    Id,
    IdIndex,
    history_values,
    listed,
    nanoseconds,
    whole_number,
)


@dataclass(slots=True, eq=False)
class Candidates:
    item_ids: list[str]
    """Best first."""
    scores: Float64Array
    member_scores: Mapping[str, Float64Array]
    """For round-robin and quotas, each member's score for each candidate. NaN if it gave none."""


class _Users(NamedTuple):
    """Histories, with what is needed to score any one of them."""

    histories: Interactions
    seen: Seen
    scorers: Mapping[str, Scorer]


class _Route(NamedTuple):
    """How a request is served: the merge, if any, and what each member may not give."""

    merge: Merge | None
    blocked: Mapping[str, Indices]


class Retriever:
    """A request changes nothing in it, so any number of threads may share one."""

    def __init__(
        self,
        name: str,
        plan: Plan,
        models: Mapping[str, Model],
        train: Interactions,
        item_filter: ItemFilter,
    ) -> None:
        self.name = name
        self._plan, self._train, self._item_filter = plan, train, item_filter
        self._models = {each: models[each] for merge in plan.values() for each in merge.sources}
        budgets = sorted(plan)
        self._thresholds = budgets[:-1]  # a request uses the smallest budget of at least `n`
        self._routes = [self._route(plan[n]) for n in budgets]
        self._cold_routes = [self._route(plan[n].for_cold_users()) for n in budgets]
        self._item_ids = np.array(train.item_ids.to_list(), object)
        self._items, self._users = IdIndex(list(self._item_ids)), IdIndex(train.user_ids.to_list())
        self._known = self._prepare(train, self._models)
        self._fill_in = fill_in  # an attribute, so that timing can put a stopwatch on it

    def retrieve(
        self,
        user_id: Id | None,
        n: int,
        *,
        history: History | None = None,
        times: Iterable[float] | None = None,
        eligible: Iterable[Id] | None = None,
    ) -> Candidates:
        """Up to `n` candidates for one user.

        `history` replaces what is known of the user: item ids, oldest first, or a mapping from
        them to values. Unknown items are ignored. `times` gives each one's Unix time in seconds,
        which a learned merge can use. `eligible` limits the items of this request.
        """
        n = n if type(n) is int and n > 0 else whole_number(n)
        budget, n_items = bisect_left(self._thresholds, n), len(self._item_ids)
        n, row = min(n, n_items), self._users.of.get(user_id) if type(user_id) is str else None
        row = self._users.of.get(self._users.spelled(user_id)) if row is None else row
        users, (merge, blocked) = self._known, self._routes[budget]
        if row is None or history is not None:
            rows = self._history_rows(user_id, () if history is None else history, times)
            if not len(rows):
                merge, blocked = self._cold_routes[budget]
            row, users = 0, self._prepare(rows, blocked)
        if eligible is not None:
            others = self._all_but(eligible)
            blocked = {name: np.concatenate([own, others]) for name, own in blocked.items()}
        if merge is not None:
            return self._merged(merge, blocked, users, row, n)

        # A request to one generator is so short that building `Rankings` would dominate it.
        ((name, own),) = blocked.items()
        scores, items, best = np.empty((1, n_items)), np.empty(n, np.int32), np.empty(n)
        users.scorers[name](row, scores)
        length = top_k_row(scores, row, *users.seen, own, items, best)
        if length < n:
            items, best = items[:length], best[:length]
        return Candidates(self._item_ids.take(items).tolist(), best, {})

    def _merged(
        self, merge: Merge, blocked: Mapping[str, Indices], users: _Users, row: int, n: int
    ) -> Candidates:
        n_items, count = len(self._item_ids), len(blocked)
        shape = (count, 1, min(merge.member_depth(n), n_items))
        items, best = np.empty(shape, np.int32), np.empty(shape)
        scores, lengths = np.empty((count, 1, n_items)), np.empty((count, 1), np.int32)
        for at, (name, own) in enumerate(blocked.items()):
            users.scorers[name](row, line := scores[at])
            lengths[at, 0] = top_k_row(line, row, *users.seen, own, items[at, 0], best[at, 0])
        rankings = Rankings(merge.members, items, best, lengths, self._train, users.histories, row)
        merged: CandidateLists = merge.combine(rankings, n)
        chosen = merged.items[0, : merged.lengths[0]]
        member_scores = self._fill_in(merge, scores[:, 0], chosen) if merge.fills_in else {}
        item_ids = self._item_ids.take(chosen).tolist()
        return Candidates(item_ids, merged.scores[0, : len(chosen)], member_scores)

    def _route(self, merge: Merge) -> _Route:
        item_filter = self._item_filter.concealing(merge.conceal_top, self._train)
        blocked = {m: self._models[m].blocked(item_filter, self._train) for m in merge.members}
        return _Route(None if isinstance(merge, Single) else merge, blocked)

    def _prepare(self, histories: Interactions, members: Iterable[str]) -> _Users:
        scorers = {name: self._models[name].scorer(histories) for name in members}
        return _Users(histories, self._item_filter.seen(histories), scorers)

    def _history_rows(
        self, user_id: Id | None, history: History, times: Iterable[float] | None
    ) -> Interactions:
        items, train = self._items.indices(listed("history", history)), self._train
        known, values = items >= 0, history_values(history, len(items))
        moments = None if times is None or train.times is None else nanoseconds(times, len(items))
        return Interactions(
            pl.Series([self._users.spelled(user_id)]),
            train.item_ids,
            np.array([0, known.sum()], np.int64),
            items[known],
            values[known],
            None if moments is None else moments[known],
            train.binary,
        )

    def _all_but(self, item_ids: Iterable[Id]) -> Indices:
        items = self._items.indices(listed("eligible", item_ids))
        others = np.ones(len(self._item_ids), bool)
        others[items[items >= 0]] = False
        return np.flatnonzero(others).astype(np.int32)


def fill_in(merge: Merge, scores: Float64Array, items: Indices) -> dict[str, Float64Array]:
    """Each member's score for each candidate, including those that it did not retrieve."""
    member_scores = scores.take(items, axis=1)
    member_scores[member_scores == -np.inf] = np.nan
    return dict(zip(merge.members, member_scores, strict=True))
