"""Kernels that compare lists: who supplied a merge's items, and how alike retrievers are."""

import numpy as np

from recs_core.numerics.arrays import Float64Array, Indices, Int64Array, Mask
from recs_core.numerics.kernels import kernel


@kernel
def attribute_slots(
    items: Indices,
    scores: Float64Array,
    lengths: Indices,
    members: Indices,
    depth: int,
    merged: Indices,
    merged_lengths: Indices,
    indptr: Int64Array,
    held: Indices,
    n_items: int,
    judged: int,
) -> tuple[float, Int64Array, Indices]:
    """Follow each slot of the merged lists back to the members' top `depth`.

    Returns the judged users' summed recall of the members' union; the slots and the hits (rows 0
    and 1) that only one generator supplied, by generator; and each user's filler slots.
    """
    several = len(items)
    offered_to, wanted_by = np.full(n_items, -1, np.int32), np.full(n_items, -1, np.int32)
    scored_for = np.full(n_items, -1, np.int32)
    supplier = np.zeros(n_items, np.int32)
    only = np.zeros((2, several + 1), np.int64)
    filler = np.zeros(len(merged_lengths), np.int32)
    union = 0.0
    for request in range(len(merged_lengths)):
        for member in members:
            for rank in range(min(depth, lengths[member, request])):
                item = np.uint32(items[member, request, rank])
                supplier[item] = several if offered_to[item] == request else member
                offered_to[item] = request
                if scores[member, request, rank] != 0:
                    scored_for[item] = request
        reached = 0
        for row in range(indptr[request], indptr[request + 1]):
            wanted_by[held[row]] = request
            reached += offered_to[held[row]] == request
        for slot in range(merged_lengths[request]):
            item = np.uint32(merged[request, slot])
            filler[request] += scored_for[item] != request and offered_to[item] == request
            if request < judged and offered_to[item] == request:
                only[0, supplier[item]] += 1
                only[1, supplier[item]] += wanted_by[item] == request
        if request < judged:
            union += reached / (indptr[request + 1] - indptr[request])
    return union, only[:, :several], filler


@kernel
def count_overlap(
    items: Indices, lengths: Indices, n: int, n_items: int, judged: int
) -> Int64Array:
    """Generators × generators, upper triangle: the items that both have in a user's top `n`."""
    shared = np.zeros((len(items), len(items)), np.int64)
    marks = np.zeros(n_items, np.int32)
    mark = 0
    for request in range(judged):
        for a in range(len(items)):
            mark += 1
            for rank in range(min(n, lengths[a, request])):
                marks[np.uint32(items[a, request, rank])] = mark
            shared[a, a] += min(n, lengths[a, request])
            for b in range(a + 1, len(items)):
                count = 0
                for rank in range(min(n, lengths[b, request])):
                    count += marks[np.uint32(items[b, request, rank])] == mark
                shared[a, b] += count
    return shared


@kernel
def sum_gained(found: Mask, indptr: Int64Array, judged: int) -> Float64Array:
    """From held-out rows × retrievers: the summed recall that a has from items that b lacks."""
    size = found.shape[1]
    gained = np.zeros((size, size))
    for request in range(judged):
        share = 1 / (indptr[request + 1] - indptr[request])
        for row in range(indptr[request], indptr[request + 1]):
            for a in range(size):
                if found[row, a]:
                    for b in range(size):
                        gained[a, b] += 0.0 if found[row, b] else share
    return gained


@kernel
def sum_curves(
    requests: Indices, ranks: Indices, t: Int64Array, n: int, judged: int
) -> Float64Array:
    """The sums over users of precision, recall and F1 (rows 0 to 2) at each k up to `n`."""
    curves = np.zeros((3, n))
    for hit in range(len(requests)):
        if requests[hit] < judged:
            held = t[requests[hit]]
            for k in range(np.uint64(ranks[hit] - 1), np.uint64(n)):
                curves[0, k] += 1 / (k + 1.0)
                curves[1, k] += 1 / held
                curves[2, k] += 2 / (k + 1.0 + held)
    return curves
