"""From scores to lists, a cache-sized tile of rows at a time."""

from collections.abc import Callable
from contextlib import suppress
from typing import TypeAlias

import numpy as np

from recs_core.data.item_filter import NOTHING_SEEN, Seen
from recs_core.numerics.arrays import NO_INDICES, Float64Array, Indices
from recs_core.numerics.parallel import parallel_rows
from recs_core.retrieval.candidates import CandidateLists
from recs_core.retrieval.top_k import top_k_rows

Scorer: TypeAlias = Callable[[int, Float64Array], None]
"""`scorer(first, out)` overwrites row i of `out` with every item's score for row `first + i`."""

_TILE_SCORES = 1 << 16
_spare_tiles: list[Float64Array] = []
"""Tiles are reused, because the page faults of a new one cost as much as ranking fifty users."""


def top_k(
    scorer: Scorer,
    shape: tuple[int, int],
    n: int,
    seen: Seen = NOTHING_SEEN,
    blocked: Indices = NO_INDICES,
) -> CandidateLists:
    """The best `n` of each row of a matrix of this shape, which is never built."""
    rows, items = shape
    lists = CandidateLists.blank(rows, min(n, items))

    def rank(span: slice) -> None:
        space = _borrow(items)
        tile = space[: len(space) - len(space) % items].reshape(-1, items)
        for first in range(span.start, span.stop, len(tile)):
            scores = tile[: span.stop - first]
            scorer(first, scores)
            top = lists.rows(slice(first, span.stop))
            top_k_rows(scores, first, *seen, blocked, top.items, top.scores, top.lengths)
        _spare_tiles.append(space)

    parallel_rows(rank, rows)
    return lists


def _borrow(size: int) -> Float64Array:
    with suppress(IndexError):
        if len(space := _spare_tiles.pop()) >= size:
            return space
    return np.empty(max(size, _TILE_SCORES))
