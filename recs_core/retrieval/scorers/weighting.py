"""The weight of each item of a user's history."""

from typing import TypeAlias

import numpy as np

from recs_core.data.requests import Requests
from recs_core.numerics.arrays import Float64Array, Indices
from recs_core.numerics.kernels import kernel
from recs_core.retrieval.work import SCATTERED

Weighting: TypeAlias = tuple[bool, float, int]
"""Whether values count as 1; the half-life, 0 for none; and how many last items fade in all."""


@kernel
def weigh(items: Indices, values: Float64Array, rule: Weighting) -> tuple[Indices, Float64Array]:
    """Without a half-life, this is the user's row of R: sorted, with repeated items summed."""
    binary, half_life, window = rule
    if not half_life:
        return _row_of_matrix(items, values, binary)
    start = max(0, len(items) - window)
    weights = np.empty(len(items) - start)
    for at in range(start, len(items)):
        fading = np.exp2((at + 1 - len(items)) / half_life)
        weights[at - start] = fading if binary else fading * values[at]
    return items[start:], weights


def weighed_items(requests: Requests, rule: Weighting) -> list[Indices]:
    """The items of each history that a scorer reads."""
    return [weigh(*requests.rows_of(request), rule)[0] for request in range(requests.count)]


def weighing_work(requests: Requests) -> Float64Array:
    """Sorting a history, or fading it, visits each row a few times."""
    return np.asarray(8 * SCATTERED * requests.lengths, np.float64)


@kernel
def _row_of_matrix(
    items: Indices, values: Float64Array, binary: bool
) -> tuple[Indices, Float64Array]:
    count = 0
    order = _stable_order(items)
    distinct = np.empty(len(items), np.int32)
    sums = np.empty(len(items))
    for at in order:
        if count and distinct[count - 1] == items[at]:
            sums[count - 1] += 0.0 if binary else values[at]
        else:
            distinct[count], sums[count] = items[at], 1.0 if binary else values[at]
            count += 1
    return distinct[:count], sums[:count]


@kernel
def _stable_order(items: Indices) -> Indices:
    """A radix sort, which has no branch to mispredict."""
    order = np.arange(len(items)).astype(np.int32)
    spare = np.empty(len(items), np.int32)
    starts = np.empty(65, np.int32)
    used = 0
    shift = 0
    for item in items:
        used |= item
    while used >> shift:
        starts[:] = 0
        for item in items:
            starts[np.uint32(((item >> shift) & 63) + 1)] += 1
        for digit in range(64):
            starts[digit + 1] += starts[digit]
        for at in order:
            own = np.uint32((items[np.uint32(at)] >> shift) & 63)
            spare[np.uint32(starts[own])] = at
            starts[own] += 1
        order, spare, shift = spare, order, shift + 6
    return order
