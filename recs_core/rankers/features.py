"""What a ranker sees of a candidate. Training, judging and serving all call `Features.of`.

No feature depends on the other candidates or on the budget, and none is an id or an index.
"""

from collections.abc import Mapping, Sequence
from typing import Self

import numpy as np
import polars as pl

from recs_core.data.interactions import Interactions
from recs_core.data.item_filter import ItemFilter
from recs_core.numerics.arrays import Float32Array, Float64Array, Indices
from recs_core.numerics.kernels import kernel
from recs_core.rankers.attribute_features import AttributeFeature, choose_features, feature_matrix
from recs_core.retrieval.candidates import CandidateLists
from recs_core.retrieval.generators import Model
from recs_core.retrieval.item_sets import add, scratch_places
from recs_core.retrieval.merges.features import Context, context_of, describe_context
from recs_core.settings import Settings

_UNTIMED = ("item_popularity", "item_trend", "item_age", "user_rows")
_PACE = ("user_time_for_2_rows", "user_time_for_4_rows", "user_time_for_11_rows")
_OWN = ("own_item", "own_rows", "own_rows_since")
_OWN_TIMED = (
    *("own_share_of_visits", "own_visits_since", "own_time_since", "own_strength"),
    *("user_visits", "user_time_away"),
)
_CONTEXT = (*_UNTIMED, *_PACE, *_OWN, *_OWN_TIMED)
TIMED = (*_PACE, *_OWN_TIMED)
"""These are 0 for a history without times."""


class Layout(Settings):
    """Which features a ranker has."""

    generators: tuple[str, ...]
    depth: int
    """How far down a generator's own list a candidate's rank is looked for."""
    items: tuple[AttributeFeature, ...] = ()
    users: tuple[AttributeFeature, ...] = ()

    @classmethod
    def of(cls, generators: Sequence[str], depth: int, train: Interactions) -> Self:
        items = choose_features(train.without_new_items().item_attributes)
        users = choose_features(train.user_attributes)
        return cls(generators=tuple(generators), depth=depth, items=items, users=users)

    @property
    def names(self) -> list[str]:
        return [
            "rank",
            *(f"{g}_{what}" for g in self.generators for what in ("rank", "relative_score")),
            *_CONTEXT,
            *(f"item.{each.name}" for each in self.items),
            *(f"user.{each.name}" for each in self.users),
        ]


class Features:
    def __init__(
        self,
        layout: Layout,
        models: Mapping[str, Model],
        train: Interactions,
        item_filter: ItemFilter,
    ) -> None:
        self.layout, self._train, self._repeats = layout, train, item_filter.allow_repeats
        self._generators = [
            (model.scorer(train), model.is_blocked(item_filter, train), model.generator.personal)
            for model in map(models.__getitem__, layout.generators)
        ]
        self._size, attributes = len(layout.names), train.attributes
        self._of_items = feature_matrix(train.item_attributes, layout.items)
        users = attributes.users if attributes and layout.users else None
        self._user_rows = attributes.user_rows if attributes and layout.users else {}
        self._of_users = feature_matrix(pl.DataFrame() if users is None else users, layout.users)

    def of(self, histories: Interactions, user: int, items: Indices) -> Float32Array:
        """Features × candidates, for a retriever's list in its order. NaN is unknown."""
        out = np.zeros((self._size, len(items)), np.float32)
        out[0], at = np.arange(1, len(items) + 1), 1
        top = CandidateLists.blank(1, min(self.layout.depth, self._train.n_items))
        is_cold = histories.indptr[user] == histories.indptr[user + 1]
        for scorer, is_blocked, personal in self._generators:
            if personal and is_cold:
                out[at : at + 2] = np.nan
            else:
                scorer.top_k(histories, user, self._repeats, is_blocked, *top)
                best, scores = top.scores[0, : top.lengths[0]], scorer.score(histories, user, items)
                _describe_scores(scores, best, self.layout.depth, out[at : at + 2])
            at += 2
        context = context_of(self._train, histories, 0, 0)
        places = scratch_places(histories.n_items)
        _describe(context, user, items, places, out[at : (at := at + len(_CONTEXT))])
        out[at : (at := at + len(self.layout.items))] = self._of_items[items].T
        if self.layout.users:
            row = self._user_rows.get(histories.user_ids[user])
            out[at:] = np.nan if row is None else self._of_users[row, :, None]
        return out


@kernel
def _describe_scores(
    scores: Float64Array, best: Float64Array, depth: int, out: Float32Array
) -> None:
    """Equal scores share their last rank. The order among them would leak the items' indices."""
    ascending, scale = best[::-1].copy(), abs(best[0]) if len(best) and best[0] else 1.0
    for at, score in enumerate(scores):
        below = np.searchsorted(ascending, score)
        out[0, at] = len(best) - below if below or len(best) < depth else depth
        out[1, at] = score / scale
        if score == -np.inf:
            out[0, at], out[1, at] = depth, np.nan


@kernel
def _describe(
    context: Context, user: int, items: Indices, places: Indices, out: Float32Array
) -> None:
    candidates = np.empty(len(items) + 1, np.int32)
    for count, item in enumerate(items):
        add(item, candidates, count, places)
    describe_context(context, user, candidates, places, out)
