"""The learned merge's features of a candidate. They never include its id or index.

In order: each member's rank and score; how many members agree; the item's; the user's.
"""

from typing import TypeAlias

import numpy as np

from recs_core.numerics.arrays import Float32Array, Float64Array, Indices, Int64Array
from recs_core.numerics.kernels import kernel
from recs_core.retrieval.item_sets import add
from recs_core.retrieval.merges.item_trends import (
    ITEM_FEATURES,
    ItemTrends,
    describe_items,
    era_at,
    item_trends,
)
from recs_core.retrieval.rankings import Rankings

_PACE_ROWS = (2, 4, 11)
PACE_FEATURES = len(_PACE_ROWS)
"""This many features come last. They need the history's times, and are 0 without them."""
_NO_TIMES = np.empty(0, np.int64)
_SECOND = 1e9

Opinions: TypeAlias = tuple[Indices, Float64Array, Indices, Indices, int]
"""The arrays of `Rankings`, the members' positions in them, and the depth to read."""
Context: TypeAlias = tuple[Int64Array, Int64Array, ItemTrends]
"""Where each user's history starts, the times of all histories, and the items' trends."""


def feature_count(members: int) -> int:
    return 2 * members + 1 + ITEM_FEATURES + 1 + PACE_FEATURES


def feature_inputs(
    rankings: Rankings, members: tuple[str, ...], depth: int
) -> tuple[Opinions, Context]:
    histories, positions = rankings.histories, rankings.positions(members)
    times = _NO_TIMES if histories.times is None else histories.times
    opinions = (rankings.items, rankings.scores, rankings.lengths, positions, depth)
    return opinions, (histories.indptr[rankings.first :], times, item_trends(rankings.train))


@kernel
def candidate_features(
    opinions: Opinions, context: Context, user: int, places: Indices
) -> tuple[Indices, Float32Array]:
    """A user's candidates, and their features × candidates, each of a size near 1."""
    (items, _, lengths, members, depth), (indptr, all_times, trends) = opinions, context
    candidates, count = np.empty(len(members) * min(depth, items.shape[2]) + 1, np.int32), 0
    for member in members:
        for rank in range(min(depth, lengths[member, user])):
            count += add(items[member, user, rank], candidates, count, places) == count

    of_item = 2 * len(members) + 1
    features = np.zeros((of_item + ITEM_FEATURES + 1 + PACE_FEATURES, count), np.float32)
    _describe_opinions(opinions, user, places, features)
    times = all_times[indptr[user] : indptr[user + 1]]
    era = era_at(trends, times[-1]) if len(times) else len(trends[0]) - 1
    describe_items(trends, era, candidates[:count], features[of_item:])

    features[of_item + ITEM_FEATURES] = np.log1p(indptr[user + 1] - indptr[user]) / 2 - 2
    for at in range(PACE_FEATURES if len(times) else 0):  # the time that the last few rows span
        seconds = (times[-1] - times[max(len(times) - _PACE_ROWS[at], 0)]) / _SECOND
        features[at - PACE_FEATURES] = np.log1p(seconds) / 4 - 1
    return candidates[:count], features


@kernel
def _describe_opinions(
    opinions: Opinions, user: int, columns: Indices, features: Float32Array
) -> None:
    items, scores, lengths, members, depth = opinions
    nearness = np.empty(min(depth, items.shape[2]))
    for rank in range(len(nearness)):
        nearness[rank] = np.log((depth + 1) / (rank + 1)) / 2
    for at, member in enumerate(members):
        length = min(depth, lengths[member, user])
        if length == 0:
            continue
        lowest, mean = scores[member, user, length - 1], 0.0
        for rank in range(length):
            mean += (scores[member, user, rank] - lowest) / length
        for rank in range(length):
            score = scores[member, user, rank]
            if score != 0:  # filler is in index order, so its rank would leak the item's index
                column = np.uint32(columns[np.uint32(items[member, user, rank])])
                features[2 * at, column] = nearness[rank]
                features[2 * at + 1, column] = np.sqrt((score - lowest) / mean) if mean else 0
                features[2 * len(members), column] += 2 / len(members)
