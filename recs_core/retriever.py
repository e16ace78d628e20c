"""A fitted retriever that serves one user at a time."""

from bisect import bisect_left
from collections.abc import Iterable, Mapping, Sequence
from numbers import Real
from operator import index
from typing import NamedTuple

import numpy as np
import polars as pl

from recs_core.arrays import Floats, Indices
from recs_core.errors import InputError
from recs_core.generators import Model
from recs_core.generators.base import seen
from recs_core.interactions import Interactions
from recs_core.lists import Lists, Rules
from recs_core.merges import Merge, Plan, Single
from recs_core.pool import Pool
from recs_core.ranking import Scorer, Seen
from recs_core.selection import select_rows

Id = str | int


class Candidates(NamedTuple):
    item_ids: list[str]
    """Best first."""
    scores: Floats
    member_scores: Mapping[str, Floats]
    """For round-robin and quotas, each member's score for each candidate. NaN is no opinion."""


class _Users(NamedTuple):
    """Histories, with what is needed to score any one of them."""

    histories: Interactions
    seen: Seen
    scorers: Mapping[str, Scorer]


class Retriever:
    """A request changes nothing in it, so any number of threads may share one."""

    def __init__(
        self, name: str, plan: Plan, models: Mapping[str, Model], train: Interactions, rules: Rules
    ) -> None:
        self.name = name
        self._plan, self._train, self._rules = plan, train, rules
        self._models = {
            member: models[member] for merge in plan.values() for member in merge.members
        }
        self._budgets = sorted(plan)
        # One generator alone needs no pool, and most of a request that short would be overhead.
        self._merges = [(plan[n], isinstance(plan[n], Single)) for n in self._budgets]
        self._blocked = [
            {
                member: rules.concealing(
                    max(merge.conceal_top, models[member].generator.conceal_top), train
                ).blocked
                for member in merge.members
            }
            for merge, _ in self._merges
        ]
        self._item_ids = np.array(train.item_ids.to_list(), object)
        self._item_of = {item_id: at for at, item_id in enumerate(self._item_ids)}
        self._row_of = {user_id: at for at, user_id in enumerate(train.user_ids.to_list())}
        self._known = self._prepare(train)
        self._fill_in = fill_in  # an attribute, so that timing can put a stopwatch on it

    def retrieve(
        self,
        user_id: Id | None,
        n: int,
        *,
        history: Sequence[Id] | Mapping[Id, float] | None = None,
        eligible: Iterable[Id] | None = None,
    ) -> Candidates:
        """Up to `n` candidates for one user.

        `history` replaces what is known of the user: item ids, oldest first, or a mapping from
        them to values. Unknown items are ignored. `eligible` limits the items of this request.
        """
        if index(n) < 1:
            raise InputError(f"n must be at least 1, not {n}.")
        user_id = "" if user_id is None else str(user_id)  # no user has an empty id
        row, users = self._row_of.get(user_id), self._known
        if row is None or history is not None:
            row, users = 0, self._prepare(self._newcomer(user_id, history))
        at = min(bisect_left(self._budgets, n), len(self._budgets) - 1)
        (merge, alone), blocked = self._merges[at], self._blocked[at]
        if eligible is not None:
            others = self._all_but(eligible)
            blocked = {name: np.concatenate([own, others]) for name, own in blocked.items()}

        n_items, count = len(self._item_ids), len(blocked)
        lists = Lists.blank(count, min(merge.asks(n), n_items))
        scores = np.empty((count, n_items))
        for at, name in enumerate(blocked):
            if users.histories is self._train or self._serves(name, users.histories):
                own, top = (
                    (scores, lists)
                    if alone
                    else (scores[at : at + 1], lists.rows(slice(at, at + 1)))
                )
                users.scorers[name](row, own)
                select_rows(
                    own, row, *users.seen, blocked[name], top.items, top.scores, top.lengths
                )
            else:
                scores[at] = -np.inf
        if not alone:
            stacked = (lists.items[:, None], lists.scores[:, None], lists.lengths[:, None])
            lists = merge.combine(
                Pool(merge.members, *stacked, self._train, users.histories, row), n
            )
        items = lists.items[0, : lists.lengths[0]]
        opinions = self._fill_in(merge, scores, items) if not alone and merge.fills_in else {}
        return Candidates(
            self._item_ids.take(items).tolist(), lists.scores[0, : len(items)], opinions
        )

    def _serves(self, member: str, newcomer: Interactions) -> bool:
        return len(newcomer) > 0 or not self._models[member].generator.personal

    def _prepare(self, histories: Interactions) -> _Users:
        served = (name for name in self._models if self._serves(name, histories))
        scorers = {name: self._models[name].scorer(histories) for name in served}
        return _Users(histories, seen(histories, self._rules), scorers)

    def _newcomer(
        self, user_id: str, history: Sequence[Id] | Mapping[Id, float] | None
    ) -> Interactions:
        if isinstance(history, str):
            raise InputError(f"history must be a list of item ids, such as [{history!r}].")
        rows = (
            history.items()
            if isinstance(history, Mapping)
            else ((i, 1.0) for i in ([] if history is None else history))
        )
        known = [
            (self._item_of[str(item)], value) for item, value in rows if str(item) in self._item_of
        ]
        if not all(isinstance(value, Real) and 0 < float(value) < np.inf for _, value in known):
            raise InputError("the values of a history must be positive numbers.")
        values = np.array([value for _, value in known], np.float64)
        items = np.array([item for item, _ in known], np.int32)
        indptr, train = np.array([0, len(items)], np.int64), self._train
        return Interactions(
            pl.Series([user_id]), train.item_ids, indptr, items, values, None, train.binary
        )

    def _all_but(self, item_ids: Iterable[Id]) -> Indices:
        if isinstance(item_ids, str):
            raise InputError(f"eligible must be a list of item ids, such as [{item_ids!r}].")
        others = np.ones(len(self._item_ids), bool)
        others[[self._item_of[id_] for id_ in map(str, item_ids) if id_ in self._item_of]] = False
        return np.flatnonzero(others).astype(np.int32)


def fill_in(merge: Merge, scores: Floats, items: Indices) -> dict[str, Floats]:
    """Each member's opinion of each candidate, looked up in the scores that it has just given."""
    opinions = scores.take(items, axis=1)
    opinions[opinions == -np.inf] = np.nan
    return dict(zip(merge.members, opinions, strict=True))
