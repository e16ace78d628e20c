"""The top N of a row of scores that are mostly 0, in time that follows the others."""

import numpy as np

from recs_core.numerics.arrays import Float64Array, Indices, Mask
from recs_core.numerics.kernels import kernel
from recs_core.retrieval.item_sets import add, place_of
from recs_core.retrieval.top_k import top_k_of_candidates

_LEAST_POSITIVE = 5e-324
_LOWEST = float(np.finfo(np.float64).min)


@kernel
def leave_out_of_set(
    members: Indices,
    scores: Float64Array,
    count: int,
    places: Indices,
    seen: Indices,
    is_blocked: Mask,
) -> int:
    """`leave_out` for a set of items with their scores. Returns its size, with the seen items."""
    for place in range(count if len(is_blocked) else 0):
        scores[place] = -np.inf if is_blocked[members[place]] else scores[place]
    for item in seen:
        place = add(item, members, count, places)
        scores[place] = -np.inf
        count += place == count
    return count


@kernel
def top_k_of_set(
    members: Indices,
    scores: Float64Array,
    count: int,
    places: Indices,
    n_items: int,
    is_blocked: Mask,
    top_items: Indices,
    top_scores: Float64Array,
) -> int:
    """What `top_k_of_row` gives if each other item below `n_items` scores 0."""
    n = len(top_items)
    length = top_k_of_candidates(members, scores[:count], _LEAST_POSITIVE, top_items, top_scores)

    item = 0
    while length < n and item < n_items:
        place = place_of(item, members, count, places)
        top_items[length], top_scores[length] = item, 0.0
        length += (
            scores[place] == 0 if place < count else not (len(is_blocked) and is_blocked[item])
        )
        item += 1

    if length < n:
        negative = np.empty(count)
        for place in range(count):
            negative[place] = scores[place] if scores[place] < 0 else -np.inf
        length += top_k_of_candidates(
            members, negative, _LOWEST, top_items[length:], top_scores[length:]
        )
    return length
