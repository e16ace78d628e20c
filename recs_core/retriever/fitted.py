"""A retriever that is fitted, for one request at a time or for many."""

from bisect import bisect_left
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import replace
from datetime import datetime
from functools import cached_property
from typing import Any

import numpy as np
import polars as pl

from recs_core.data.interactions import Interactions
from recs_core.data.item_filter import ItemFilter
from recs_core.data.moments import LAST_POSITION, as_moment
from recs_core.data.placements import Placement
from recs_core.data.requests import Requests
from recs_core.data.rules import NEW_ITEMS
from recs_core.numerics.arrays import NO_INDICES, Indices, Mask, offsets
from recs_core.numerics.parallel import spans
from recs_core.rankers.ranker import Reranker
from recs_core.retrieval.candidates import CandidateLists
from recs_core.retrieval.generators.base import Model
from recs_core.retrieval.merges.base import Merge
from recs_core.retrieval.rankings import Rankings
from recs_core.retrieval.top_k import seen_by
from recs_core.retriever.arguments import (
    History,
    Id,
    as_list,
    at_time,
    of_train_user,
    whole_number,
    with_context,
    with_history,
)
from recs_core.retriever.events import Event, Fresh, apart_from, not_yet_in
from recs_core.retriever.id_index import id_indices
from recs_core.retriever.recipe import Plan, Recipe, generators_of, lists_at
from recs_core.retriever.rules.batch import DeepRankings, in_parts
from recs_core.retriever.rules.fitting import FittedRules
from recs_core.retriever.rules.walk import NO_WISHES, Ruler, Wishes
from recs_core.retriever.single_request import Candidates, Route
from recs_core.retriever.where import AttributeIndex
from recs_core.splits.splitter import BLOCK_REQUESTS

_ANYONE = pl.Series([""])


class Retriever:
    """No request changes what another gets, so any number of threads may share one."""

    def __init__(
        self,
        name: str,
        plan: Plan,
        models: Mapping[str, Model],
        train: Interactions,
        item_filter: ItemFilter,
        rules: FittedRules | None = None,
        unavailable: Iterable[Id] = (),
    ) -> None:
        self.name = name
        self.version: str | None = None
        """Of the export that it was loaded from."""
        self.plan = plan
        self.train = train
        self.item_filter = item_filter
        self.placement = item_filter.placement
        self._has_context = self.placement.has_context
        self._knows_user = self.placement.knows_user
        self.models = {g: models[g].with_user_states(train) for g in generators_of(plan.values())}

        self._ready = {g: model.ready(train, item_filter) for g, model in self.models.items()}
        rankers = {recipe.ranker for recipe in plan.values() if recipe.ranker}
        self._rerankers = {ranker: Reranker(ranker, self._ready, train) for ranker in rankers}
        scorers = (generator.scorer for generator in self._ready.values())
        self.has_ranker = bool(rankers)
        self._reads_user_ids = self.has_ranker or any(each.reads_user_ids for each in scorers)
        self._users, self._items = id_indices(train)
        self._attributes = AttributeIndex(train.attributes, self._items)
        self.rules = rules or {}
        self.set_unavailable(unavailable)
        self._known = Requests.of_train_users(train)

        budgets = sorted(plan)
        self._thresholds = budgets[:-1]  # a request uses the smallest budget of at least `n`
        self._recipes = [plan[n] for n in budgets]
        self._warm_routes = [self._route(r.merge, r, is_cold=False) for r in self._recipes]
        self._cold_routes = [self._route(r.cold_merge, r, is_cold=True) for r in self._recipes]

    def __reduce__(self) -> tuple[type, tuple[object, ...]]:
        fitted = (self.models, self.train, self.item_filter, self.rules, self.unavailable)
        return Retriever, (self.name, self.plan, *fitted)

    def without_users(self, user_ids: Collection[str]) -> "Retriever | None":
        """None if it holds nothing of theirs. What its models have learned from them stays."""
        train = self.train
        keep = ~train.user_ids.is_in(list(user_ids)).to_numpy()
        attributes = train.attributes and train.attributes.without_users(user_ids)
        models = {
            name: model.without_users(user_ids, train, keep) for name, model in self.models.items()
        }
        if keep.all() and attributes is train.attributes and models == self.models:
            return None
        rest = replace(train.take(np.flatnonzero(keep)), attributes=attributes)
        rules = (self.item_filter, self.rules, self.unavailable)
        return Retriever(self.name, self.plan, models, rest, *rules)

    def set_unavailable(self, item_ids: Iterable[Id]) -> None:
        """From now on, these items are in no list. They take the place of the last such items."""
        ids = self.spelled(as_list("unavailable", item_ids))
        items, _ = self._items.indices(ids)
        has_rules = self.rules or len(items)
        self._ruler = (
            Ruler(self.rules, self.item_filter, self.train.n_items, items) if has_rules else None
        )
        self.unavailable = ids

    @property
    def never_offered(self) -> Indices:
        """The items that are not eligible, are blocked, or are unavailable."""
        ruled_out = self._ruler.ruled_out if self._ruler else NO_INDICES
        return np.union1d(self.item_filter.blocked, ruled_out).astype(np.int32)

    @cached_property
    def new_item_ids(self) -> set[str]:
        """Those that the rule `new_items` keeps places for."""
        return set(self._items.ids[self.rules.get(NEW_ITEMS, {}).get("items", NO_INDICES)])

    @property
    def rules_out_items(self) -> bool:
        return bool(self._ruler or len(self.item_filter.blocked))

    @cached_property
    def _is_blocked(self) -> Mask:
        return self.item_filter.mask(self.train.n_items)

    def within_rules(self, item_ids: list[str], n: int) -> list[str]:
        """The first `n` that the rules leave of a ranking from elsewhere, less unknown items."""
        items, _ = self._items.indices(item_ids)
        items = items[~self._is_blocked[items]] if len(self._is_blocked) else items
        ranked = CandidateLists(
            items[None], np.zeros((1, len(items))), np.array([len(items)], np.int32)
        )
        nobody = self._with_history(None, None, None)
        wishes = Wishes(choices=np.sort(items))
        kept, _ = (self._ruler or self._no_rules).walk(ranked, nobody, 0, n, wishes)
        return list(self._items.ids[kept.items[0, : kept.lengths[0]]])

    @cached_property
    def _no_rules(self) -> Ruler:
        return Ruler({}, self.item_filter, self.train.n_items)

    @property
    def user_ids(self) -> pl.Series:
        """The users whom it has rows of."""
        return self.train.user_ids.clone()

    @cached_property
    def data_until(self) -> datetime | None:
        """The time of the newest row that it was fitted on, stray times aside."""
        return as_moment(self.train.end) if self.train.end > LAST_POSITION else None

    def spelled(self, item_ids: Iterable[object]) -> list[str]:
        """As the log writes them."""
        return [self._items.spelled(each) for each in item_ids]

    def retrieve(
        self,
        user_id: Id | None,
        n: int,
        *,
        history: History | None = None,
        times: Iterable[float] | None = None,
        context: Iterable[Id] | None = None,
        eligible: Iterable[Id] | None = None,
        exclude: Iterable[Id] | None = None,
        where: Mapping[str, Iterable[Any]] | None = None,
        now: float | None = None,
        events: Sequence[Event] = (),
    ) -> Candidates:
        """Up to `n` candidates for one user.

        `history` replaces what is known of the user: item ids, oldest first, or a mapping from
        them to values. Unknown items are ignored. `times` gives each one's Unix time in seconds,
        which a learned merge can use. `context` lists the items just chosen, oldest first, and adds
        to that. `eligible`, `exclude` and `where` limit the items of this request. `now` is its
        Unix time; without it, the present is where the rows end. `events` are the user's latest,
        and count as far as the rows do not cover them.
        """
        n = n if type(n) is int and n > 0 else whole_number(n)
        if not self._knows_user:
            user_id, history, times, events = None, None, None, ()
        user = self._users[user_id] if history is None else None
        fresh = self._fresh(user, events) if events and history is None else ()
        adds_rows = fresh or context is not None or self._has_context
        if user is None:
            requests, request = self._with_history(user_id, history, times), 0
        elif adds_rows or now is not None:
            requests, request = self._of_train_user(user), 0
        else:
            requests, request = self._known, user
        if now is not None:
            requests = at_time(requests, now)
        if adds_rows:
            requests = self._with_context(requests, context, fresh)
        routes = self._warm_routes if user is not None or len(requests) else self._cold_routes

        ruler, wishes = self._ruler, NO_WISHES
        if eligible is not None or where or exclude is not None:
            wishes = self._wishes(eligible, where, exclude, requests, request)
            ruler = ruler or (self._no_rules if len(wishes.excluded) else None)
        at = bisect_left(self._thresholds, n)
        n = min(n, requests.n_items)
        found = routes[at].answer(requests, request, n, ruler, wishes)
        if not found.item_ids and self._recipes[at].fallback:  # no member can use the history
            return self._cold_routes[at].answer(requests, request, n, ruler, wishes)
        return found

    def retrieve_many(self, user_ids: Iterable[Id], n: int) -> pl.DataFrame:
        """What `retrieve` gives each, as rows of `user_id`, `rank`, `item_id` and `score`."""
        return self._in_blocks(user_ids, "user_id", self.requests_of, n)

    def related_items(self, item_ids: Iterable[Id], n: int) -> pl.DataFrame:
        """What `retrieve` gives for each as the only context of no user, as rows of
        `context_item_id`, `rank`, `item_id` and `score`."""
        return self._in_blocks(item_ids, "context_item_id", self.requests_after, n)

    def _in_blocks(
        self, given: Iterable[Id], label: str, requests_for: Callable[[list[str]], Requests], n: int
    ) -> pl.DataFrame:
        known = self._users if label == "user_id" else self._items
        given = given.to_list() if isinstance(given, pl.Series) else given
        ids = [
            each if type(each) is str and each in known else known.spelled(each)
            for each in as_list(f"{label.removeprefix('context_')}s", given, "ids")
        ]
        n = whole_number(n)
        tables = []
        for block in spans(len(ids), BLOCK_REQUESTS) or [slice(0)]:
            labels = pl.Series(label, ids[block], pl.String).to_frame()
            lists = self.lists(requests_for(ids[block]), n)
            tables.append(lists.to_rows(labels, self.train.item_ids))
        return pl.concat(tables)

    def requests_of(self, user_ids: list[str], contexts: list[str] | None = None) -> Requests:
        """One for each of these users, with their history and any one item as the context."""
        user_ids = user_ids if self._knows_user else [""] * len(user_ids)
        users = np.array([self._users.get(each, self.train.n_users) for each in user_ids], np.int32)
        requests = self._known.take(users, pl.Series(user_ids, dtype=pl.String))
        if contexts is None and not self._has_context:
            return requests
        is_known = [each in self._items for each in contexts or [""] * len(users)]
        items, _ = self._items.indices(contexts or [])
        indptr = offsets(np.array(is_known, bool))
        return requests.with_context(indptr, items, self.train.end, self._has_context)

    def requests_after(self, item_ids: list[str]) -> Requests:
        return self.requests_of([""] * len(item_ids), item_ids)

    def lists(self, requests: Requests, n: int) -> CandidateLists:
        """The lists of a batch, made as the benchmark makes them."""
        recipe = self._recipes[bisect_left(self._thresholds, n)]
        n = min(n, self.train.n_items)
        if ruler := self._ruler:

            def obeying(deep: DeepRankings) -> dict[int, CandidateLists]:
                return {n: deep.obeying([ruler], recipe, n, self._reranker(recipe))[0]}

            sources = {name: self._ready[name] for name in recipe.sources}
            return in_parts(obeying, sources, self.train, requests)[n]
        rankings = Rankings.blank(recipe.sources, recipe.depth(n), self.train, requests)
        for name in recipe.merge.members:
            self._ready[name].rank_into(rankings.lists(name), requests)
        if recipe.fallback and recipe.fallback not in recipe.merge.members:
            is_cold = requests.is_cold | ~rankings.lengths.any(axis=0)
            self._ready[recipe.fallback].rank_into(
                rankings.lists(recipe.fallback), requests, is_cold
            )
        return lists_at({n: recipe}, rankings, self._reranker(recipe))[n]

    def _with_history(self, user_id: Id | None, history: History | None, times: object) -> Requests:
        rows = [] if history is None else history
        return with_history(rows, times, self._items, self.train, self._named(user_id))

    def _of_train_user(self, user: int) -> Requests:
        return of_train_user(self.train, user, self._named(self._users.ids[user]))

    def _named(self, user_id: Id | None) -> pl.Series:
        """Making a series takes as long as a short request, and few generators read it."""
        return pl.Series([self._users.spelled(user_id)]) if self._reads_user_ids else _ANYONE

    def _fresh(self, user: int | None, events: Sequence[Event]) -> list[Fresh]:
        return not_yet_in(self.train, self.data_until is not None, user, events, self._items)

    def _with_context(
        self, one: Requests, context: Iterable[Id] | None, fresh: Sequence[Fresh]
    ) -> Requests:
        """Fresh events add to the history. A session that names no context has them as that."""
        given = NO_INDICES if context is None else self._indices("context", context)
        if fresh := apart_from(given, fresh) if len(given) else fresh:
            items = np.array([each.item for each in fresh], np.int32)
            values = [each.value for each in fresh]
            if context is None and self.placement == Placement.SESSION:
                return with_context(one, items, self.placement, self.train.end)
            one = with_context(one, items, Placement.USER, self.train.end, values)
        if len(given) or self._has_context:
            return with_context(one, given, self.placement, self.train.end)
        return one

    def _indices(self, argument: str, ids: Iterable[Id]) -> Indices:
        return self._items.indices(ids if type(ids) is list else as_list(argument, ids))[0]

    def _wishes(
        self,
        eligible: Iterable[Id] | None,
        where: Mapping[str, Iterable[Any]] | None,
        exclude: Iterable[Id] | None,
        requests: Requests,
        request: int,
    ) -> Wishes:
        excluded = NO_INDICES if exclude is None else self._indices("exclude", exclude)
        choices = self._attributes.items(where) if where else None
        if eligible is not None:
            named = np.unique(self._indices("eligible", eligible))
            choices = named if choices is None else np.intersect1d(named, choices)
        if choices is None:
            return Wishes(excluded)
        seen = self.item_filter.seen(requests)
        return Wishes(
            excluded, choices[~np.isin(choices, seen_by(seen.indptr, seen.items, request))]
        )

    def _reranker(self, recipe: Recipe) -> Reranker | None:
        return self._rerankers[recipe.ranker] if recipe.ranker else None

    def _route(self, merge: Merge, recipe: Recipe, is_cold: bool) -> Route:
        reranker = self._reranker(recipe)
        return Route(merge, self._ready, reranker, self.train, self._items.ids, is_cold)
