"""What a ranker sees of a candidate. Training, judging and serving all call `Features.of`.

No feature depends on the other candidates or on the budget, and none is an id or an index.
"""

from collections.abc import Mapping, Sequence
from typing import Self

import numpy as np
import polars as pl

from recs_core.data.attributes import Attributes
from recs_core.data.interactions import Interactions
from recs_core.data.requests import Requests
from recs_core.numerics.arrays import Float32Array, Float64Array, Indices
from recs_core.numerics.kernels import kernel
from recs_core.rankers.attribute_features import AttributeFeature, choose_features, feature_matrix
from recs_core.retrieval.candidates import CandidateLists
from recs_core.retrieval.features.context_items import CONTEXT_NAMES
from recs_core.retrieval.generators.base import ReadyGenerator
from recs_core.retrieval.item_sets import add, scratch_places
from recs_core.retrieval.merges.features import Known, describe_known, known_of
from recs_core.settings import Settings
from recs_core.splits.splitter import Split

_UNTIMED = ("item_popularity", "item_trend", "item_age", "user_rows")
_PACE = ("user_time_for_2_rows", "user_time_for_4_rows", "user_time_for_11_rows")
_OWN = ("own_item", "own_rows", "own_rows_since")
_OWN_TIMED = (
    *("own_share_of_visits", "own_visits_since", "own_time_since", "own_strength"),
    *("user_visits", "user_time_away"),
)
_KNOWN = (*_UNTIMED, *_PACE, *_OWN, *_OWN_TIMED)
TIMED = (*_PACE, *_OWN_TIMED)
"""These are 0 for a history without times."""


class Layout(Settings):
    """Which features a ranker has."""

    generators: tuple[str, ...]
    depth: int
    """How far down a generator's own list a candidate's rank is looked for."""
    items: tuple[AttributeFeature, ...] = ()
    users: tuple[AttributeFeature, ...] = ()
    context: bool = False

    @classmethod
    def of(cls, generators: Sequence[str], depth: int, split: Split) -> Self:
        train, placement = split.train, split.placement
        items = choose_features(train.without_new_items().item_attributes)
        users = choose_features(train.user_attributes) if placement.knows_user else ()
        return cls(
            generators=tuple(generators),
            depth=depth,
            items=items,
            users=users,
            context=placement.has_context,
        )

    @property
    def known_names(self) -> tuple[str, ...]:
        return (*_KNOWN, *CONTEXT_NAMES) if self.context else _KNOWN

    @property
    def names(self) -> list[str]:
        return [
            "rank",
            *(f"{g}_{what}" for g in self.generators for what in ("rank", "relative_score")),
            *self.known_names,
            *(f"item.{each.name}" for each in self.items),
            *(f"user.{each.name}" for each in self.users),
        ]


class Features:
    def __init__(
        self, layout: Layout, generators: Mapping[str, ReadyGenerator], train: Interactions
    ) -> None:
        self.layout = layout
        self._train = train
        self._generators = [generators[name] for name in layout.generators]
        self._size = len(layout.names)
        self._of_items = feature_matrix(train.item_attributes, layout.items)
        attributes = (train.attributes if layout.users else None) or Attributes()
        self._user_rows = attributes.user_rows
        users = pl.DataFrame() if attributes.users is None else attributes.users
        self._of_users = feature_matrix(users, layout.users)

    def of(self, requests: Requests, request: int, items: Indices) -> Float32Array:
        """Features × candidates, for a retriever's list in its order. NaN is unknown."""
        out = np.zeros((self._size, len(items)), np.float32)
        opinions_end = 1 + 2 * len(self._generators)
        known_end = opinions_end + len(self.layout.known_names)
        items_end = known_end + len(self.layout.items)

        out[0] = np.arange(1, len(items) + 1)
        self._describe_opinions(requests, request, items, out[1:opinions_end])
        known = known_of(self._train, requests, 0, 0)
        places = scratch_places(requests.n_items)
        _describe(known, request, items, places, out[opinions_end:known_end])
        out[known_end:items_end] = self._of_items[items].T
        if self.layout.users:
            row = self._user_rows.get(requests.user_ids[request])
            out[items_end:] = np.nan if row is None else self._of_users[row, :, None]
        return out

    def _describe_opinions(
        self, requests: Requests, request: int, items: Indices, out: Float32Array
    ) -> None:
        top = CandidateLists.blank(1, min(self.layout.depth, self._train.n_items))
        is_cold = requests.indptr[request] == requests.indptr[request + 1]
        for at, (scorer, is_blocked, seen, personal) in enumerate(self._generators):
            rank_and_score = out[2 * at : 2 * at + 2]
            if personal and is_cold:
                rank_and_score[:] = np.nan
                continue
            scorer.top_k(requests, request, seen(requests), is_blocked, *top)
            best = top.scores[0, : top.lengths[0]]
            scores = scorer.score(requests, request, items)
            _describe_scores(scores, best, self.layout.depth, rank_and_score)


@kernel
def _describe_scores(
    scores: Float64Array, best: Float64Array, depth: int, out: Float32Array
) -> None:
    """Equal scores share their last rank. The order among them would leak the items' indices."""
    ascending = best[::-1].copy()
    scale = abs(best[0]) if len(best) and best[0] else 1.0
    for at, score in enumerate(scores):
        below = np.searchsorted(ascending, score)
        out[0, at] = len(best) - below if below or len(best) < depth else depth
        out[1, at] = score / scale
        if score == -np.inf:
            out[0, at], out[1, at] = depth, np.nan


@kernel
def _describe(
    known: Known, request: int, items: Indices, places: Indices, out: Float32Array
) -> None:
    candidates = np.empty(len(items) + 1, np.int32)
    for count, item in enumerate(items):
        add(item, candidates, count, places)
    describe_known(known, request, candidates, places, out)
