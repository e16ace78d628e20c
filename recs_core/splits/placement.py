"""From held-out rows to requests. Each user makes one, and wants all their held-out items."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import polars as pl

from recs_core.data.details import WEIGHT
from recs_core.data.interactions import Interactions
from recs_core.data.requests import HeldOut
from recs_core.numerics.arrays import Float64Array, Indices, Int64Array, Mask
from recs_core.numerics.kernels import kernel


class Placed(NamedTuple):
    held_out: HeldOut
    """The requests that have a history come first, and are the judged ones."""
    judged: int
    cold_weight: float
    """How many judged requests a cold one counts for, where the two are sampled at other rates."""
    cold_users: int
    wanted_rows: int
    judged_rows: int
    """These three count what there was before the sample, and before pairs were added up."""


def place_users(
    train: Interactions,
    held: Interactions,
    allow_repeats: bool,
    sample: Callable[[Int64Array], Int64Array],
) -> Placed:
    """The items of `held` go on from those of `train`. `sample` may thin out the users."""
    wanted = held if allow_repeats else held.only(~_rows_in_train(held, train))
    has_history = held.user_ids.is_in(train.user_ids.implode()).to_numpy()
    warm = np.flatnonzero(has_history & (wanted.lengths > 0))
    cold = np.flatnonzero(~has_history)
    judged, cold_sample = sample(warm), sample(cold)
    cold_weight = len(cold) * len(judged) / max(1, len(cold_sample) * len(warm))
    return Placed(
        _each_pair_once(wanted.take(np.concatenate([judged, cold_sample]))),
        judged=len(judged),
        cold_weight=cold_weight or 1,
        cold_users=len(cold),
        wanted_rows=len(wanted),
        judged_rows=int(wanted.lengths[judged].sum()),
    )


def _rows_in_train(held: Interactions, train: Interactions) -> Mask:
    """Which held-out rows name an item that their user has in train."""
    users = train.positions(held.user_ids)
    return _is_in(held.indptr, held.items, users, train.indptr, train.items, held.n_items)


@kernel
def _is_in(
    indptr: Int64Array,
    items: Indices,
    users: Indices,
    train_indptr: Int64Array,
    train_items: Indices,
    n_items: int,
) -> Mask:
    found = np.empty(len(items), np.bool_)
    last_user = np.full(n_items, -1, np.int32)
    for user, known in enumerate(users):
        if known + 1 < len(train_indptr):
            for row in range(train_indptr[known], train_indptr[known + 1]):
                last_user[train_items[row]] = user
        for row in range(indptr[user], indptr[user + 1]):
            found[row] = last_user[items[row]] == user
    return found


def _each_pair_once(held: Interactions) -> HeldOut:
    """Keep each pair's first row, with the sum of its values and of its weights."""
    is_first, sums = _first_rows(held.indptr, held.items, held.values, held.n_items)
    details = held.details
    if details is not None and WEIGHT in details:
        weights = details[WEIGHT].to_numpy(writable=True)
        weights = _first_rows(held.indptr, held.items, weights, held.n_items)[1]
        details = details.with_columns(pl.Series(WEIGHT, weights))
    rows = (held.indptr, held.items, held.values if held.binary else sums, held.times)
    return HeldOut(held.user_ids, held.item_ids, *rows, details=details).only(is_first)


@kernel
def _first_rows(
    indptr: Int64Array, items: Indices, values: Float64Array, n_items: int
) -> tuple[Mask, Float64Array]:
    is_first = np.empty(len(items), np.bool_)
    sums = np.zeros(len(items))
    first_row = np.full(n_items, -1)
    for user in range(len(indptr) - 1):
        for row in range(indptr[user], indptr[user + 1]):
            is_first[row] = first_row[items[row]] < indptr[user]
            if is_first[row]:
                first_row[items[row]] = row
            sums[first_row[items[row]]] += values[row]
    return is_first, sums
