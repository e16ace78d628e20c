"""How long a model serves before the next is fitted, such as `7d`."""

import numpy as np

from recs_core.data.durations import nanoseconds
from recs_core.numerics.arrays import Indices, Int64Array

_PROPOSALS = ("1h", "1d", "7d", "14d", "28d")
_LEAST_HORIZONS = 12
_LEAST_USERS = 100


def propose_horizon(users: Indices, times: Int64Array, first: int, last: int) -> str | None:
    """A week; less if the log from `first` to `last` is short, and more if a week has few users."""
    proposal = None
    for horizon in _PROPOSALS:
        if _LEAST_HORIZONS * nanoseconds(horizon) > last - first:
            break
        proposal = horizon
        recent = (last - nanoseconds(horizon) < times) & (times <= last)
        if horizon not in _PROPOSALS[:2] and len(np.unique(users[recent])) >= _LEAST_USERS:
            break
    return proposal
