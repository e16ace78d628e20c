"""The time since a user's previous row, as one of a few classes."""

import numpy as np

from recs_core.data.durations import SECOND
from recs_core.numerics.arrays import Indices, Int64Array
from recs_core.numerics.kernels import kernel

GAPS = 32
UNKNOWN = 0


@kernel
def gap_classes(times: Int64Array, count: int) -> Indices:
    """Of one user's `count` rows; `times` may be empty. Each class is twice the last's length."""
    gaps = np.full(count, UNKNOWN, np.int32)
    for at in range(1, len(times)):
        seconds = (float(times[at]) - float(times[at - 1])) / SECOND
        gaps[at] = min(1 + int(np.log2(1 + max(seconds, 0))), GAPS - 1)
    return gaps
