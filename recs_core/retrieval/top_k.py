"""The top N of a row of scores. Equal scores go to the lower index; minus infinity is left out."""

import numpy as np
from numba.cpython.unsafe.numbers import trailing_zeros

from recs_core.numerics.arrays import Float64Array, Indices, Int64Array, Mask
from recs_core.numerics.kernels import kernel

_BUCKETS = 1024
_STRIDE = 7919  # a prime, so that stepping by it visits the lanes in a scattered order


@kernel
def seen_by(indptr: Int64Array, items: Indices, request: int) -> Indices:
    """From the arrays of `ItemFilter.seen`."""
    return items[indptr[request] : indptr[request + 1]] if len(items) else items


@kernel
def leave_out(line: Float64Array, seen: Indices, is_blocked: Mask) -> None:
    """`is_blocked` is empty if no item is."""
    for item in seen:
        line[np.uint32(item)] = -np.inf
    for item in range(len(is_blocked)):
        line[item] = -np.inf if is_blocked[item] else line[item]


@kernel
def top_k_of_row(line: Float64Array, top_items: Indices, top_scores: Float64Array) -> int:
    """Fill the `top_` arrays, and return how many there are."""
    n = len(top_items)
    items, values, counts = sorting_space(len(line))
    floor = score_floor(line, n, values[1, : max(2 * n, 64)])
    found = collect_above(line, floor, items[0], values[0])
    length = keep_best(items, values, found, counts, top_items, top_scores)

    item = 0
    while length < n and item < len(line) and floor > -np.inf:
        top_items[length], top_scores[length] = item, floor
        length += line[item] == floor
        item += 1
    return length


@kernel
def top_k_of_rows(
    rows: Float64Array,
    seen_indptr: Int64Array,
    seen_items: Indices,
    request: int,
    items: Indices,
    scores: Float64Array,
    lengths: Indices,
) -> None:
    """Several generators' lists for one request. Each array is generators × 1 × its width."""
    seen = seen_by(seen_indptr, seen_items, request)
    for at in range(len(rows)):
        leave_out(rows[at, 0], seen, np.empty(0, np.bool_))
        lengths[at, 0] = top_k_of_row(rows[at, 0], items[at, 0], scores[at, 0])


@kernel
def top_k_of_candidates(
    candidates: Indices,
    scores: Float64Array,
    least: float,
    top_items: Indices,
    top_scores: Float64Array,
) -> int:
    """The best of these distinct items that score at least `least`."""
    n = len(top_items)
    found = 0
    items, values, counts = sorting_space(len(scores))
    if len(scores) > 2 * n + 32:
        least = max(least, score_floor(scores, n, values[1, : max(2 * n, 32)]))
    for at in range(len(scores)):
        items[0, found], values[0, found] = candidates[at], scores[at]
        found += scores[at] >= least
    return keep_best(items, values, found, counts, top_items, top_scores)


@kernel
def score_floor(scores: Float64Array, n: int, peaks: Float64Array) -> float:
    """A score that at least `n` items reach, and few more.

    Deal the items into lanes and take each lane's peak: the n-th highest peak is such a score.
    Both steps are straight loops that vectorise, where a heap would branch on every item.
    """
    lanes = len(peaks)
    for lane in range(lanes):
        peaks[lane] = -np.inf
    for start in range(0, len(scores), lanes):
        dealt = scores[start : start + lanes]
        for lane in range(len(dealt)):
            peaks[lane] = dealt[lane] if dealt[lane] > peaks[lane] else peaks[lane]

    low, high = -np.inf, np.inf
    at, step = 0, _STRIDE % lanes
    for _ in range(lanes):
        pivot = peaks[at]
        at += step if at + step < lanes else step - lanes
        if (low < pivot) & (pivot < high):
            reach = 0
            for lane in range(lanes):
                reach += peaks[lane] >= pivot
            if reach < n:
                high = pivot
            else:
                low = pivot
                if reach <= n + n // 16:
                    break
    return low


@kernel
def collect_above(scores: Float64Array, floor: float, items: Indices, values: Float64Array) -> int:
    """Collect the items that score above `floor`.

    Few do, so 64 comparisons at a time go into the bits of a word, in a loop that vectorises.
    """
    found = 0
    for start in range(0, len(scores), 64):
        word = 0
        if start + 64 <= len(scores):  # a constant length is twice as fast
            for bit in range(64):
                word |= (scores[np.uint64(start + bit)] > floor) << bit
        else:
            for bit in range(len(scores) - start):
                word |= (scores[np.uint64(start + bit)] > floor) << bit
        while word:
            item = np.uint64(start + trailing_zeros(word))
            to = np.uint64(found)
            items[to], values[to] = item, scores[item]
            found, word = found + 1, word & (word - 1)
    return found


@kernel
def sorting_space(size: int) -> tuple[Indices, Float64Array, Indices]:
    """Scratch arrays for `keep_best` to sort up to `size` items, which go into row 0."""
    return np.empty((2, size + 1), np.int32), np.empty((2, size + 1)), np.empty(_BUCKETS, np.int32)


@kernel
def keep_best(
    items: Indices,
    values: Float64Array,
    count: int,
    counts: Indices,
    top_items: Indices,
    top_scores: Float64Array,
) -> int:
    """Write the best of the first `count` items in order, and return how many there are."""
    if count == 0:
        return 0
    order, scores = items[1], values[1]
    crowd = _spread_into_buckets(items[0], values[0, :count], counts, order, scores)

    # No item is now more than a bucket from its place, so insertion finishes the job. Wider gaps
    # come first only where a bucket is crowded, which makes the worst case a Shell sort.
    gap = max(1, crowd // 16) | 1
    while gap:
        for at in range(gap, count):
            item, score = order[at], scores[at]
            to = np.uint64(at)
            while to >= gap:
                ahead = to - np.uint64(gap)
                if scores[ahead] > score or (scores[ahead] == score and order[ahead] < item):
                    break
                order[to], scores[to] = order[ahead], scores[ahead]
                to = ahead
            order[to], scores[to] = item, score
        gap = (gap // 3) | 1 if gap > 1 else 0

    kept = min(count, len(top_items))
    for at in range(kept):
        top_items[at], top_scores[at] = order[at], scores[at]
    return kept


@kernel
def _spread_into_buckets(
    items: Indices, values: Float64Array, counts: Indices, order: Indices, scores: Float64Array
) -> int:
    """A counting sort on the leading bits of the values. Returns the fullest bucket's size."""
    bits = values.view(np.int64)
    highest = lowest = _ordinal(bits[0])
    for at in range(len(bits)):
        highest, lowest = max(highest, _ordinal(bits[at])), min(lowest, _ordinal(bits[at]))
    shift = 0
    while (highest - lowest) >> shift >= min(_BUCKETS, 4 * len(bits)):
        shift += 1
    buckets = ((highest - lowest) >> shift) + 1

    for bucket in range(buckets):
        counts[bucket] = 0
    for at in range(len(bits)):
        counts[np.uint64((highest - _ordinal(bits[at])) >> shift)] += 1
    start = crowd = 0
    for bucket in range(buckets):
        size = counts[bucket]
        counts[bucket] = start
        start = start + size
        crowd = max(crowd, size)
    for at in range(len(bits)):
        own = np.uint64((highest - _ordinal(bits[at])) >> shift)
        to = np.uint32(counts[own])
        order[to], scores[to] = items[at], values[at]
        counts[own] += 1
    return crowd


@kernel
def _ordinal(bits: int) -> int:
    """A float's bits as an integer that grows with it, halved so that differences fit."""
    size = (bits & 0x7FFFFFFFFFFFFFFF) >> 1
    return size if bits >= 0 else -size
