"""A fitted retriever that serves one user at a time."""

from bisect import bisect_left
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from numbers import Integral, Real
from typing import NamedTuple, TypeAlias

import numpy as np
import polars as pl

from recs_core.data.interactions import Interactions
from recs_core.data.item_filter import ItemFilter, Seen
from recs_core.errors import InputError
from recs_core.numerics.arrays import Float64Array, Indices, Int64Array
from recs_core.retrieval.candidates import CandidateLists
from recs_core.retrieval.generators import Model
from recs_core.retrieval.merges import Merge, Plan, Single
from recs_core.retrieval.rankings import Rankings
from recs_core.retrieval.scoring import Scorer
from recs_core.retrieval.top_k import top_k_row

Id: TypeAlias = str | int
History: TypeAlias = Sequence[Id] | Mapping[Id, float]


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
        self._item_of = {item_id: at for at, item_id in enumerate(self._item_ids)}
        self._row_of = {user_id: at for at, user_id in enumerate(train.user_ids.to_list())}
        self._known = self._prepare(train, self._models)
        self._fill_in = fill_in  # an attribute, so that timing can put a stopwatch on it

    def retrieve(
        self,
        user_id: Id | None,
        n: int,
        *,
        history: History | None = None,
        times: Sequence[float] | None = None,
        eligible: Iterable[Id] | None = None,
    ) -> Candidates:
        """Up to `n` candidates for one user.

        `history` replaces what is known of the user: item ids, oldest first, or a mapping from
        them to values. Unknown items are ignored. `times` gives each one's Unix time in seconds,
        which a learned merge can use. `eligible` limits the items of this request.
        """
        if (type(n) is not int and not isinstance(n, Integral)) or n < 1:
            raise InputError(f"n must be a whole number of at least 1, not {n!r}.")
        user_id = user_id if type(user_id) is str else _as_id(user_id)
        budget = bisect_left(self._thresholds, n)
        row, users, (merge, blocked) = self._row_of.get(user_id), self._known, self._routes[budget]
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
        n_items = len(self._item_ids)
        n = min(n, n_items)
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
        self, user_id: str, history: History, times: Sequence[float] | None
    ) -> Interactions:
        if isinstance(history, str):
            raise InputError(f"history must be a list of item ids, such as [{history!r}].")
        values = list(history.values()) if isinstance(history, Mapping) else [1.0] * len(history)
        if not all(isinstance(value, Real) and 0 < float(value) < np.inf for value in values):
            raise InputError("the values of a history must be positive numbers.")
        items = np.array([self._item_of.get(_as_id(item), -1) for item in history], np.int32)
        known, train = items >= 0, self._train
        return Interactions(
            pl.Series([user_id]),
            train.item_ids,
            np.array([0, known.sum()], np.int64),
            items[known],
            np.array(values, np.float64)[known],
            None
            if times is None or train.times is None
            else _nanoseconds(times, len(items))[known],
            train.binary,
        )

    def _all_but(self, item_ids: Iterable[Id]) -> Indices:
        if isinstance(item_ids, str):
            raise InputError(f"eligible must be a list of item ids, such as [{item_ids!r}].")
        others = np.ones(len(self._item_ids), bool)
        others[[self._item_of[id_] for id_ in map(_as_id, item_ids) if id_ in self._item_of]] = (
            False
        )
        return np.flatnonzero(others).astype(np.int32)


def fill_in(merge: Merge, scores: Float64Array, items: Indices) -> dict[str, Float64Array]:
    """Each member's score for each candidate, including those that it did not retrieve."""
    member_scores = scores.take(items, axis=1)
    member_scores[member_scores == -np.inf] = np.nan
    return dict(zip(merge.members, member_scores, strict=True))


def _as_id(given: object) -> str:
    """As in reading, the float 7.0 is the id 7. None is the empty id, which no one has."""
    if isinstance(given, float | np.floating) and given.is_integer():
        return str(int(given))
    return "" if given is None else str(given)


def _nanoseconds(times: Sequence[float], count: int) -> Int64Array:
    if len(times) != count or not all(isinstance(t, Real) and abs(float(t)) < 9e9 for t in times):
        raise InputError("`times` needs a Unix time in seconds for each item of the history.")
    if list(times) != sorted(times):
        raise InputError("a history and its `times` must run from oldest to newest.")
    return np.array([round(seconds * 10**9) for seconds in times], np.int64)
