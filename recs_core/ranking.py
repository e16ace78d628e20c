"""From scores to lists, a cache-sized tile of rows at a time."""

from collections.abc import Callable
from contextlib import suppress
from typing import TypeAlias

import numpy as np

from recs_core.arrays import NO_INDICES, Floats, Indices, Longs
from recs_core.lists import Lists
from recs_core.parallel import over_rows
from recs_core.selection import select_rows

Scorer: TypeAlias = Callable[[int, Floats], None]
"""`scorer(first, out)` overwrites row i of `out` with every item's score for row `first + i`."""

Seen: TypeAlias = tuple[Longs, Indices]
NOTHING_SEEN: Seen = (np.zeros(1, np.int64), NO_INDICES)

_TILE_SCORES = 1 << 16
_idle: list[Floats] = []
"""Tiles to use again. Touching a new one's pages takes as long as ranking fifty users."""


def top_n(
    scorer: Scorer,
    shape: tuple[int, int],
    n: int,
    seen: Seen = NOTHING_SEEN,
    blocked: Indices = NO_INDICES,
) -> Lists:
    """The best `n` of each row of a matrix of this shape, which is never built."""
    rows, items = shape
    lists = Lists.blank(rows, min(n, items))

    def rank(span: slice) -> None:
        space = _borrow(items)
        tile = space[: len(space) - len(space) % items].reshape(-1, items)
        for first in range(span.start, span.stop, len(tile)):
            scores = tile[: span.stop - first]
            scorer(first, scores)
            top = lists.rows(slice(first, span.stop))
            select_rows(scores, first, *seen, blocked, top.items, top.scores, top.lengths)
        _idle.append(space)

    over_rows(rank, rows)
    return lists


def _borrow(size: int) -> Floats:
    with suppress(IndexError):
        if len(space := _idle.pop()) >= size:
            return space
    return np.empty(max(size, _TILE_SCORES))
