"""Times far from all the others, such as a typing error or the year 2099 for "unknown"."""

import numpy as np

from recs_core.data.durations import DAY
from recs_core.numerics.arrays import Int64Array
from recs_core.numerics.large_arrays import sorted_copy
from recs_core.numerics.parallel import SPAN_ROWS, spans

_MOST_STRAYS = 0.25
_FEW_STRAYS = 0.1
_LEAST_GAP, _LEAST_GAP_FOR_MANY = 30 * DAY, 3650 * DAY
_EARLY_GAP, _LATE_GAP, _GAP_PER_SHARE = 3.2, 0.32, 32
"""A gap must also be this many times as long as the middle half of the rows lasts."""


def usual_times(times: Int64Array) -> tuple[int, int]:
    """The earliest and the latest time that is not stray.

    Up to a quarter of the rows at either end are stray if a long gap parts them from the rest. The
    more they are, the longer it must be. Logs often start slowly, so an early gap must be longer.
    """
    first, last = int(times.min()), int(times.max())
    if not _may_have_gap(times, first, last):
        return first, last
    ordered = sorted_copy(times)
    most = int(np.ceil(_MOST_STRAYS * len(times)))
    if len(times) <= 2 * most:
        return first, last
    middle = float(ordered[-most - 1]) - float(ordered[most])

    def edge(inwards: Int64Array, least: float) -> int:
        gaps = np.abs(np.diff(inwards[: most + 1].astype(np.float64)))
        share = np.arange(1, most + 1) / len(times)
        shortest = np.where(share <= max(_FEW_STRAYS, share[0]), _LEAST_GAP, _LEAST_GAP_FOR_MANY)
        shortest = np.maximum(shortest, middle * (least + _GAP_PER_SHARE * share))
        wide = np.flatnonzero(gaps > shortest)
        return int(inwards[wide[-1] + 1 if len(wide) else 0])

    return edge(ordered, _EARLY_GAP), edge(ordered[::-1], _LATE_GAP)


def _may_have_gap(times: Int64Array, first: int, last: int) -> bool:
    """Most logs have a row in every half of the least gap, which can be told without sorting."""
    step = int(_LEAST_GAP / 2)
    has_row = np.zeros(last // step - first // step + 1, bool)
    for span in spans(len(times), SPAN_ROWS):
        has_row[times[span] // step - first // step] = True
        if has_row.all():
            return False
    return True
