"""The learned merge's features of a candidate. They never include its id or index."""

from weakref import WeakKeyDictionary

import numpy as np

from recs_core.data.interactions import Interactions
from recs_core.numerics.arrays import Float32Array, Float64Array, Indices, Int64Array
from recs_core.numerics.kernels import kernel
from recs_core.retrieval.rankings import Rankings

_ERAS = 128
_SECOND = 1e9
_PACE_ROWS = np.array([2, 4, 11])
PACE_FEATURES = len(_PACE_ROWS)
"""This many features come last. They need the history's times, and are 0 without them."""
_of_train = WeakKeyDictionary[Interactions, tuple[Int64Array, Float32Array]]()
"""The item features of each retriever's train rows, for as long as it lives."""


def candidate_features(
    rankings: Rankings, members: Indices, depth: int, user: int
) -> tuple[Indices, Float32Array]:
    """A user's candidates, and their features × candidates, each of a size near 1."""
    rows = slice(*rankings.histories.indptr[rankings.first + user : rankings.first + user + 2])
    times = (
        np.empty(0, np.int64)
        if rankings.histories.times is None
        else rankings.histories.times[rows]
    )
    if (train := rankings.train) not in _of_train:
        _of_train[train] = _item_features(train)
    starts, of_items = _of_train[train]
    era = np.searchsorted(starts, times[-1], side="right") - 1 if len(times) else -1
    of_user = _user_features(rows.stop - rows.start, times)
    lists = (rankings.items, rankings.scores, rankings.lengths)
    return _candidate_features(*lists, members, depth, user, of_items[era], of_user)


def _user_features(length: int, times: Int64Array) -> Float64Array:
    """The length of the history, and the time that its last 2, 4 and 11 rows span."""
    features = np.zeros(1 + PACE_FEATURES)
    features[0] = np.log1p(length) / 2 - 2
    if len(times):
        seconds = (times[-1] - times[np.maximum(len(times) - _PACE_ROWS, 0)]) / _SECOND
        features[1:] = np.log1p(seconds) / 4 - 1
    return features


def _item_features(train: Interactions) -> tuple[Int64Array, Float32Array]:
    """When each era starts, and eras × features × items: popularity, momentum and age.

    An era's momentum and age come from earlier eras only, as they would in service.
    """
    expected = (train.popularity + 1) / (train.popularity + 1).sum()
    popularity = np.log(expected * train.n_items) / 2
    if train.times is None:
        flat = np.zeros(train.n_items)
        return np.zeros(1, np.int64), np.array([[popularity, flat, flat]], np.float32)

    starts: Int64Array = np.unique(
        np.quantile(train.times, np.arange(_ERAS) / _ERAS, method="lower")
    )
    eras = np.searchsorted(starts, train.times, side="right") - 1
    counts = np.bincount(eras * train.n_items + train.items, minlength=len(starts) * train.n_items)
    features = np.empty((len(starts), 3, train.n_items), np.float32)
    recent, age = np.zeros(train.n_items), np.zeros(train.n_items)
    for era, count in enumerate(counts.reshape(len(starts), -1)):
        momentum = np.log((recent + 1) / (recent.sum() * expected + 1))
        features[era] = popularity, momentum, np.log1p(age) - np.log1p(era)
        recent = 0.85 * recent + count
        age += recent > 0
    return starts, features


@kernel
def _candidate_features(
    items: Indices,
    scores: Float64Array,
    lengths: Indices,
    members: Indices,
    depth: int,
    user: int,
    of_items: Float32Array,
    of_user: Float64Array,
) -> tuple[Indices, Float32Array]:
    column_of = np.full(of_items.shape[1], -1, np.int32)
    candidates, count = np.empty(len(members) * min(depth, items.shape[2]), np.int32), 0
    for member in members:
        for rank in range(min(depth, lengths[member, user])):
            item = items[member, user, rank]
            if column_of[item] < 0:
                column_of[item], candidates[count] = count, item
                count += 1

    agreement = 2 * len(members)
    features = np.zeros((agreement + 1 + len(of_items) + len(of_user), count), np.float32)
    nearness = np.log((depth + 1) / np.arange(1, min(depth, items.shape[2]) + 1)) / 2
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
                column = column_of[items[member, user, rank]]
                features[2 * at, column] = nearness[rank]
                features[2 * at + 1, column] = np.sqrt((score - lowest) / mean) if mean else 0
                features[agreement, column] += 2 / len(members)
    for column in range(count):
        for at in range(len(of_items)):
            features[agreement + 1 + at, column] = of_items[at, candidates[column]]
        for at in range(len(of_user)):
            features[agreement + 1 + len(of_items) + at, column] = of_user[at]
    return candidates[:count], features
