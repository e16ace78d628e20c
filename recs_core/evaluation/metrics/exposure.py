"""Metrics of all lists together, from the number of lists that hold each catalogue item."""

import numpy as np

from recs_core.numerics.arrays import Int64Array


def coverage(exposure: Int64Array) -> float:
    return np.count_nonzero(exposure) / len(exposure)


def gini(exposure: Int64Array) -> float:
    n = len(exposure)
    weights = 2 * np.arange(1, n + 1) - n - 1
    return int(weights @ np.sort(exposure)) / (n * max(1, int(exposure.sum())))
