"""The learned merge's features of a candidate. They never include its id or index.

In order: each member's rank and score; how many members agree; the item's; the user's; and perhaps
those of the user's own history with the item, and then those of the request's context.
"""

from typing import NamedTuple, TypeAlias

import numpy as np

from recs_core.data.durations import SECOND
from recs_core.data.interactions import Interactions
from recs_core.data.requests import Requests
from recs_core.numerics.arrays import Float32Array, Float64Array, Indices, Int64Array, Mask
from recs_core.numerics.kernels import kernel
from recs_core.retrieval.features.context_items import (
    CONTEXT_FEATURES,
    describe_context_items,
    return_rates,
)
from recs_core.retrieval.features.item_trends import (
    ITEM_FEATURES,
    ItemTrends,
    describe_items,
    era_at,
    item_trends,
)
from recs_core.retrieval.features.own_items import (
    OWN_FEATURES,
    UNTIMED_OWN_FEATURES,
    describe_own_items,
)
from recs_core.retrieval.item_sets import add
from recs_core.retrieval.rankings import Rankings

_PACE_ROWS = (2, 4, 11)
_PACE_FEATURES = len(_PACE_ROWS)
_NO_PRESENT = np.iinfo(np.int64).min

Opinions: TypeAlias = tuple[Indices, Float64Array, Indices, Indices, int]
"""The arrays of `Rankings`, the members' positions in them, and the depth to read."""
Known: TypeAlias = tuple[Int64Array, Indices, Int64Array, Mask, int, ItemTrends, Float64Array, int]
"""The requests' `indptr`, `items`, `times`, `in_context` and `now`; the items' trends and return
rates; how many features there are."""
_NO_CONTEXT = np.empty(0, bool), np.empty(0)


class MergeLayout(NamedTuple):
    """Which feature is where."""

    members: int
    own_history: bool
    context: bool = False
    """It needs `own_history`."""

    @property
    def size(self) -> int:
        return self._own_end + CONTEXT_FEATURES * self.context

    @property
    def of_items(self) -> list[int]:
        """Those besides the members' opinions that tell one of a user's candidates from another."""
        first = 2 * self.members + 1
        return [*range(first, first + ITEM_FEATURES), *range(self._own_start, self.size)]

    @property
    def timed(self) -> list[int]:
        """Those that need the history's times, and are 0 without them."""
        start = self._own_start
        return [
            *range(start - _PACE_FEATURES, start),
            *range(start + UNTIMED_OWN_FEATURES, self._own_end),
        ]

    @property
    def _own_start(self) -> int:
        return 2 * self.members + 1 + ITEM_FEATURES + 1 + _PACE_FEATURES

    @property
    def _own_end(self) -> int:
        return self._own_start + OWN_FEATURES * self.own_history


def feature_inputs(
    rankings: Rankings, members: tuple[str, ...], depth: int, size: int
) -> tuple[Opinions, Known]:
    positions = rankings.positions(members)
    opinions = (rankings.items, rankings.scores, rankings.lengths, positions, depth)
    return opinions, known_of(rankings.train, rankings.requests, rankings.first, size)


def known_of(train: Interactions, requests: Requests, first: int, size: int) -> Known:
    times = requests.times_or_empty
    now = _NO_PRESENT if requests.now is None else requests.now
    in_context, rates = _NO_CONTEXT
    if requests.in_context is not None:
        in_context, rates = requests.in_context, return_rates(train)
    rows = (requests.indptr[first:], requests.items, times, in_context)
    return *rows, now, item_trends(train), rates, size


@kernel
def candidate_features(
    opinions: Opinions, known: Known, request: int, places: Indices
) -> tuple[Indices, Float32Array]:
    """A user's candidates, and their features × candidates, each of a size near 1."""
    items, _, lengths, members, depth = opinions
    candidates = np.empty(len(members) * min(depth, items.shape[2]) + 1, np.int32)
    count = 0
    for member in members:
        for rank in range(min(depth, lengths[member, request])):
            count += add(items[member, request, rank], candidates, count, places) == count

    features = np.zeros((known[7], count), np.float32)
    _describe_opinions(opinions, request, places, features)
    describe_known(known, request, candidates, places, features[2 * len(members) + 1 :])
    return candidates[:count], features


@kernel
def describe_known(
    known: Known, request: int, candidates: Indices, places: Indices, out: Float32Array
) -> None:
    """The features that need no generator. `candidates` and `places` are a set of items."""
    indptr, all_own, all_times, in_context, now, trends, rates, _ = known
    own = all_own[indptr[request] : indptr[request + 1]]
    times = all_times[indptr[request] : indptr[request + 1]]
    era = len(trends[0]) - (now == _NO_PRESENT)
    if now == _NO_PRESENT and len(times):
        now = times[-1]
        era = era_at(trends, times[-1])
    describe_items(trends, era, candidates[: out.shape[1]], out)

    out[ITEM_FEATURES] = np.log1p(len(own)) / 2 - 2
    at = ITEM_FEATURES + 1
    for span in range(_PACE_FEATURES if len(times) else 0):  # the time that the last few rows span
        seconds = (times[-1] - times[max(len(times) - _PACE_ROWS[span], 0)]) / SECOND
        out[at + span] = np.log1p(seconds) / 4 - 1
    at += _PACE_FEATURES
    if len(out) > at:
        describe_own_items(own, times, now, candidates, places, out[at : at + OWN_FEATURES])
    at += OWN_FEATURES
    if len(out) > at:
        context = own[len(own) - in_context[indptr[request] : indptr[request + 1]].sum() :]
        describe_context_items(context, rates, trends[1], candidates, places, out[at:])


@kernel
def _describe_opinions(
    opinions: Opinions, request: int, columns: Indices, features: Float32Array
) -> None:
    items, scores, lengths, members, depth = opinions
    nearness = np.empty(min(depth, items.shape[2]))
    for rank in range(len(nearness)):
        nearness[rank] = np.log((depth + 1) / (rank + 1)) / 2
    for at, member in enumerate(members):
        length = min(depth, lengths[member, request])
        if length == 0:
            continue
        lowest, mean = scores[member, request, length - 1], 0.0
        for rank in range(length):
            mean += (scores[member, request, rank] - lowest) / length
        for rank in range(length):
            score = scores[member, request, rank]
            if score != 0:  # filler is in index order, so its rank would leak the item's index
                column = np.uint32(columns[np.uint32(items[member, request, rank])])
                features[2 * at, column] = nearness[rank]
                features[2 * at + 1, column] = np.sqrt((score - lowest) / mean) if mean else 0
                features[2 * len(members), column] += 2 / len(members)
