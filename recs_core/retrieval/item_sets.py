"""A set of items that costs nothing to start or to empty, however large the catalogue.

It is the sparse set of Briggs and Torczon (1993): a list of members, and for each item of the
catalogue its place in that list. A place counts only if the list holds the item there, so the
places need never be cleared, and all the kernels of a thread share one array of them.
"""

import threading

import numpy as np

from recs_core.numerics.arrays import NO_INDICES, Indices
from recs_core.numerics.kernels import kernel


class _Scratch(threading.local):
    places = NO_INDICES


_scratch = _Scratch()


def scratch_places(n_items: int) -> Indices:
    """This thread's array, with room for at least `n_items`."""
    if len(places := _scratch.places) < n_items:
        places = _scratch.places = np.zeros(n_items, np.int32)
    return places


@kernel
def place_of(item: int, members: Indices, count: int, places: Indices) -> int:
    """Where the item is among the first `count` members, or `count`, where there must be room."""
    place: int = min(places[np.uint32(item)], count)
    return place if members[np.uint64(place)] == item else count


@kernel
def add(item: int, members: Indices, count: int, places: Indices) -> int:
    """`place_of`, which also puts a new item at `count`. The caller then counts it."""
    place = place_of(item, members, count, places)
    members[np.uint64(count)], places[np.uint32(item)] = item, place
    return place
