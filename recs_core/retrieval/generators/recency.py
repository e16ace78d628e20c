"""Weights by which a fit counts recent rows more."""

import numpy as np

from recs_core.data.durations import DAY
from recs_core.data.interactions import Interactions
from recs_core.data.stray_times import usual_times
from recs_core.numerics.arrays import Float64Array

_LEAST_WEIGHT = 1e-30


def row_weights(train: Interactions, days: float | None) -> Float64Array:
    """They halve with every so many `days` before the last time that is not stray."""
    if not days or train.times is None:
        return np.ones(len(train))
    first, now = usual_times(train.times)
    return np.asarray(np.exp2((np.clip(train.times, first, now) - now) / (days * DAY)))


def group_weights(train: Interactions, days: float | None) -> Float64Array:
    """Of each session or user, by its last row. An item that has only old ones still has those."""
    return np.maximum(row_weights(train, days)[train.indptr[1:] - 1], _LEAST_WEIGHT)
