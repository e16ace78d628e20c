"""Features of what the user has done with a candidate before: how often, and how lately."""

import numpy as np

from recs_core.numerics.arrays import Float32Array, Indices, Int64Array
from recs_core.numerics.kernels import kernel
from recs_core.retrieval.item_sets import place_of

OWN_FEATURES = 9
UNTIMED_OWN_FEATURES = 3
"""This many come first. The others need the history's times, and are 0 without them."""

_HAS, _ROWS, _ROWS_SINCE, _SHARE, _VISITS_SINCE, _TIME_SINCE, _STRENGTH, _VISITS, _AWAY = range(9)
_HOUR = 3600e9


@kernel
def describe_own_items(
    own: Indices,
    times: Int64Array,
    now: int,
    candidates: Indices,
    places: Indices,
    out: Float32Array,
) -> None:
    """`out` is zeros, features × candidates. A visit is all of a user's rows with one time."""
    count, visits = out.shape[1], 0
    last_visit = np.zeros(count, np.int32)
    for row in range(len(own) - 1, -1, -1):
        if len(times):
            visits += row == len(own) - 1 or times[row] != times[row + 1]
        at = place_of(own[row], candidates, count, places)
        if at == count:
            continue
        if not out[_HAS, at]:
            out[_HAS, at], out[_ROWS_SINCE, at] = 1, np.log(len(own) - row) / 4
        out[_ROWS, at] += 1
        if last_visit[at] < visits:
            hours = 1 + max(0, now - times[row]) / _HOUR
            if not last_visit[at]:
                out[_VISITS_SINCE, at], out[_TIME_SINCE, at] = 1 / visits, np.log(hours) / 2 - 3
            last_visit[at] = visits
            out[_SHARE, at] += 1
            # As in memory, each use leaves a trace that fades by a power of its age (Anderson and
            # Schooler, 1991). That suits hours and years alike.
            out[_STRENGTH, at] += hours**-0.5
    for at in range(count):
        out[_ROWS, at] = np.log(out[_ROWS, at]) if out[_HAS, at] else 0
        if last_visit[at]:
            out[_SHARE, at] *= 2 / (visits + 1)
            out[_STRENGTH, at] = np.log(out[_STRENGTH, at]) / 2 + 1.5
    if visits:
        out[_VISITS] = np.log(visits) - 1.5
        out[_AWAY] = np.log(1 + max(0, now - times[-1]) / _HOUR) / 2 - 3
