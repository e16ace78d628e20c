"""Everything that a metric may look at, for one retriever at one budget on a block of requests."""

from dataclasses import dataclass

import numpy as np

from recs_core.numerics.arrays import Float64Array, Indices
from recs_core.numerics.kernels import kernel
from recs_core.retrieval.candidates import CandidateLists
from recs_core.retrieval.hits import Hits


@dataclass(frozen=True, eq=False)
class Cell(Hits):
    """The hits, with what only some metrics need."""

    popular: Hits
    """The hits of `MostPopular` at the same budget."""
    surprise: Float64Array
    """Each request's sum, over its list, of `−log2(share of train users who have the item)`."""
    filler: Indices
    """Each request's number of slots that no generator gave a score other than 0."""


def count_exposure(
    lists: CandidateLists, item_surprise: Float64Array, judged: int
) -> tuple[Indices, Float64Array]:
    """How many of the first `judged` lists hold each item, and `Cell.surprise` for every list."""
    exposure = np.zeros(len(item_surprise), np.int32)
    surprise = np.zeros(len(lists.lengths))
    _count_exposure(lists.items, lists.lengths, item_surprise, judged, exposure, surprise)
    return exposure, surprise


@kernel
def _count_exposure(
    items: Indices,
    lengths: Indices,
    item_surprise: Float64Array,
    judged: int,
    exposure: Indices,
    surprise: Float64Array,
) -> None:
    for request in range(len(lengths)):
        total = 0.0
        for slot in range(lengths[request]):
            item = np.uint32(items[request, slot])
            total += item_surprise[item]
            exposure[item] += request < judged
        surprise[request] = total
