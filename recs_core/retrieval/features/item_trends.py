"""Each item's popularity, and its momentum and age as of any moment of the train rows."""

from typing import TypeAlias
from weakref import WeakKeyDictionary

import numpy as np
from scipy.sparse import csr_array

from recs_core.data.interactions import Interactions
from recs_core.numerics.arrays import Float32Array, Float64Array, Indices, Int64Array
from recs_core.numerics.kernels import kernel

ItemTrends: TypeAlias = tuple[
    Int64Array, Float64Array, Float64Array, Indices, Indices, Float64Array
]
"""When each era starts; each item's share of all; the recent rows of all items as each era starts,
and as the last ends; and, as a CSR matrix of items × eras, an item's recent rows as each era that
has some of them ends.
"""
ITEM_FEATURES = 3

_ERAS = 128
_DECAY = 0.85
_FADING = _DECAY ** np.arange(_ERAS)
_LOG1P = np.log1p(np.arange(_ERAS + 1))
_of_train = WeakKeyDictionary[Interactions, ItemTrends]()


def item_trends(train: Interactions) -> ItemTrends:
    """They are kept for as long as `train` lives."""
    if (trends := _of_train.get(train)) is None:
        trends = _of_train[train] = _measure(train)
    return trends


def _measure(train: Interactions) -> ItemTrends:
    starts = np.zeros(1, np.int64)
    counts = csr_array((train.n_items, 1))
    if train.times is not None:
        starts = np.unique(np.quantile(train.times, np.arange(_ERAS) / _ERAS, method="lower"))
        eras = np.searchsorted(starts, train.times, side="right").astype(np.int32) - 1
        counts = csr_array((np.ones(len(train)), (train.items, eras)), (train.n_items, len(starts)))
    of_all = np.zeros(len(starts) + 1)
    for era, rows in enumerate(counts.sum(axis=0)):
        of_all[era + 1] = _DECAY * of_all[era] + rows
    by_item = (counts.indptr.astype(np.int32), counts.indices.astype(np.int32), counts.data)
    _accumulate(*by_item)
    return starts, (train.popularity + 1) / (train.popularity + 1).sum(), of_all, *by_item


@kernel
def _accumulate(indptr: Indices, eras: Indices, rows: Float64Array) -> None:
    for item in range(len(indptr) - 1):
        for at in range(indptr[item] + 1, indptr[item + 1]):
            rows[at] += rows[at - 1] * _FADING[eras[at] - eras[at - 1]]


@kernel
def era_at(trends: ItemTrends, time: int) -> int:
    """The last era stands in for a time before the first."""
    era = len(trends[0]) - 1
    while era >= 0 and trends[0][era] > time:
        era -= 1
    return era % len(trends[0])


@kernel
def describe_items(trends: ItemTrends, era: int, items: Indices, out: Float32Array) -> None:
    """Popularity, momentum and age. The last two come from earlier eras only, as in service."""
    _, shares, of_all, indptr, eras, recent = trends
    for column, item in enumerate(items):
        first = np.int64(indptr[item])
        last = np.int64(indptr[item + 1]) - 1
        last = min(last, first + era - 1)  # it has at most one entry an era
        while last >= first and eras[last] >= era:
            last -= 1
        own = recent[last] * _FADING[era - 1 - eras[last]] if last >= first else 0.0
        out[0, column] = np.log(shares[item] * len(shares)) / 2
        out[1, column] = np.log((own + 1) / (of_all[era] * shares[item] + 1))
        out[2, column] = _LOG1P[era - eras[first] if last >= first else 0] - _LOG1P[era]
