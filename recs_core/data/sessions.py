"""Sessions: visits, baskets or orders. Each belongs to one user, or is a guest's."""

from dataclasses import replace

import numpy as np
import polars as pl

from recs_core.data.hashing import PairHasher
from recs_core.data.interactions import Interactions
from recs_core.data.settings import Ties
from recs_core.numerics.arrays import Indices, Int64Array
from recs_core.numerics.kernels import kernel

GUEST = "(guest) "
"""A guest's session counts as a user, whose id is this and the session's."""


def are_guests(user_ids: pl.Series) -> pl.Series:
    return user_ids.str.starts_with(GUEST)


def guest_rows(rows: Interactions) -> int:
    return 0 if rows.sessions is None else int(rows.lengths[are_guests(rows.user_ids)].sum())


def without_guests(rows: Interactions, ties: Ties) -> Interactions:
    """As if their rows had never been read."""
    if not guest_rows(rows):
        return rows
    is_guest = np.repeat(are_guests(rows.user_ids).to_numpy(), rows.lengths)
    return rows.where(~is_guest).in_own_order(ties)


def parted_by_pauses(rows: Interactions, gap: int) -> Interactions:
    """A longer pause starts a new session: within a session, or else within all a user's rows."""
    assert rows.times is not None
    owners = rows.groups() if rows.sessions is None else rows.session_starts
    order = np.argsort(owners, kind="stable")
    is_new = (np.diff(owners[order], prepend=-1) != 0) | (
        np.diff(rows.times[order], prepend=0) > gap
    )
    starts = np.empty(len(rows), np.int64)
    starts[order] = order[is_new][np.cumsum(is_new) - 1]
    return replace(rows, sessions=(starts - rows.indptr[rows.groups()]).astype(np.int32))


def shuffled_within_sessions(rows: Interactions, seed: str) -> Interactions:
    """Equal times in an order that is drawn anew for each session, from the ids alone.

    One order for all of a user's sessions would let an old basket give away which half of a new
    one is held out. It would also put the copies of an item side by side.
    """
    assert rows.sessions is not None
    users = rows.groups()
    draw = PairHasher(rows.user_ids, rows.item_ids, seed)
    lots = draw(users, rows.items, _earlier_copies(rows.indptr, rows.items, rows.n_items))
    times = np.zeros(len(rows), np.int64) if rows.times is None else rows.times
    return rows.reordered(np.lexsort((lots, rows.sessions, times, users)))


@kernel
def _earlier_copies(indptr: Int64Array, items: Indices, n_items: int) -> Int64Array:
    """For each row, how many earlier rows of its user have its item."""
    copies = np.zeros(len(items), np.int64)
    latest = np.full(n_items, -1)
    for user in range(len(indptr) - 1):
        for row in range(indptr[user], indptr[user + 1]):
            if latest[items[row]] >= indptr[user]:
                copies[row] = copies[latest[items[row]]] + 1
            latest[items[row]] = row
    return copies
