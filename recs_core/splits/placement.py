"""From held-out rows to requests: who asks, with which context, and what they want."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import NamedTuple, TypeAlias

import numpy as np
import polars as pl

from recs_core.data.details import WEIGHT
from recs_core.data.interactions import Interactions
from recs_core.data.placements import Placement
from recs_core.data.requests import HeldOut, Requests
from recs_core.numerics.arrays import Indices, Int64Array, Mask, offsets, total
from recs_core.numerics.kernels import kernel

Sample: TypeAlias = Callable[[Int64Array], Int64Array]
"""It may thin out some numbers, and keeps their order."""


@dataclass(frozen=True, eq=False)
class Contexts:
    """Each request's is a stretch of the held-out sessions, which are kept only once."""

    sessions: Interactions
    starts: Int64Array
    stops: Int64Array

    def of(self, requests: Int64Array, user_ids: pl.Series) -> Interactions:
        """With the items that are not in the catalogue."""
        starts = self.starts[requests]
        return self.sessions.stretches(starts, self.stops[requests] - starts, user_ids)

    def added_to(self, histories: Requests, requests: Int64Array, end: int) -> Requests:
        """Under a split that is not by time, a history loses what came after its session began."""
        if histories.times is not None and self.sessions.times is not None:
            begun = self.sessions.times[self.starts[requests]]
            histories = histories.only(histories.times <= np.repeat(begun, histories.lengths))
        contexts = self.of(requests, histories.user_ids)
        known = contexts.only(contexts.items < histories.n_items)
        return histories.with_context(known.indptr, known.items, end)


class Placed(NamedTuple):
    held_out: HeldOut
    """The judged requests come first."""
    contexts: Contexts | None
    cold_weight: float
    """How many judged requests a cold one counts for, where the two are sampled at other rates."""
    cold_users: int
    repeat_rows: int
    wanted_rows: int
    judged_rows: int
    """These four count what there was before the sample. A user's pairs are not yet added up."""


def place_users(
    train: Interactions, held: Interactions, allow_repeats: bool, sample: Sample
) -> Placed:
    """Each user makes one request, and wants all their held-out items.

    The items of `held` go on from those of `train`.
    """
    wanted = held if allow_repeats else held.only(~_rows_in_train(held, train))
    user_rows = _train_rows(held, train)
    warm = np.flatnonzero((user_rows > 0) & (wanted.lengths > 0))
    cold = np.flatnonzero(user_rows == 0)
    judged, cold_sample = sample(warm), sample(cold)
    cold_weight = len(cold) * len(judged) / max(1, len(cold_sample) * len(warm))
    users = np.concatenate([judged, cold_sample])
    return Placed(
        _as_held_out(_each_item_once(wanted.take(users)), user_rows[users]),
        contexts=None,
        cold_weight=cold_weight or 1,
        cold_users=len(cold),
        repeat_rows=len(held) - len(wanted),
        wanted_rows=len(wanted),
        judged_rows=int(wanted.lengths[judged].sum()),
    )


def place_sessions(
    train: Interactions,
    held: Interactions,
    placement: Placement,
    allow_repeats: bool,
    sample_users: Sample,
    sample_requests: Sample,
) -> Placed:
    """A request's context is the start of a session, and it wants what comes next.

    A row with the value 0 is not wanted, though it may be in a context.
    """
    sessions = held.by_session
    if placement != Placement.SESSION:
        sessions = _each_item_once(sessions)
    owners, stops, ends = _cuts(sessions, placement)

    is_repeat = np.zeros(len(sessions), bool)
    if placement.knows_user and not allow_repeats:
        is_repeat = sessions.first_rows(sessions.items) < np.arange(len(sessions))
        is_repeat |= _rows_in_train(sessions, train)
    kept = replace(sessions, values=np.where(is_repeat, 0, sessions.values))
    following = kept.stretches(stops, ends - stops, sessions.user_ids.gather(owners))
    wanted = following.only(following.values > 0)
    repeats_before = offsets(is_repeat)

    users = held.positions(wanted.user_ids).astype(np.int64)
    asking = np.flatnonzero(wanted.lengths)
    sampled_users = sample_users(np.unique(users[asking]))
    requests = sample_requests(asking[np.isin(users[asking], sampled_users)])
    judged = wanted.take(requests)
    numbers = np.arange(1, len(requests) + 1)
    return Placed(
        _as_held_out(judged, _train_rows(judged, train), numbers),
        Contexts(
            replace(sessions, details=None), sessions.indptr[owners[requests]], stops[requests]
        ),
        cold_weight=1,
        cold_users=0,
        repeat_rows=int((repeats_before[ends] - repeats_before[stops]).sum()),
        wanted_rows=len(wanted),
        judged_rows=len(judged),
    )


def _cuts(sessions: Interactions, placement: Placement) -> tuple[Int64Array, ...]:
    """Each request's session, and the rows where its context and what it wants stop."""
    starts, ends = sessions.indptr[:-1], sessions.indptr[1:]
    if placement == Placement.SESSION:
        owners = sessions.groups().astype(np.int64)
        rows = np.flatnonzero(np.arange(len(sessions)) > starts[owners])
        return owners[rows], rows, rows + 1
    owners = np.flatnonzero(sessions.lengths > 1)
    shown = (sessions.lengths[owners] + 1) // 2 if placement == Placement.BASKET else 1
    return owners, starts[owners] + shown, ends[owners]


def _train_rows(held: Interactions, train: Interactions) -> Int64Array:
    """How many each group's user has."""
    return np.append(train.lengths, 0)[train.positions(held.user_ids)]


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


def _each_item_once(held: Interactions) -> Interactions:
    """Each group keeps an item's first row, with the sum of its values and of its weights."""
    firsts = held.first_rows(held.items).astype(np.int32)
    sums = total(firsts, held.values, len(held))
    details = held.details
    if details is not None and WEIGHT in details:
        weights = total(firsts, details[WEIGHT].to_numpy(), len(held))
        details = details.with_columns(pl.Series(WEIGHT, weights))
    summed = replace(held, values=np.minimum(sums, 1) if held.binary else sums, details=details)
    return summed.only(firsts == np.arange(len(held)))


def _as_held_out(
    wanted: Interactions, user_rows: Int64Array, numbers: Int64Array | None = None
) -> HeldOut:
    rows = (wanted.indptr, wanted.items, wanted.values, wanted.times, 0, wanted.details)
    return HeldOut(wanted.user_ids, wanted.item_ids, *rows, user_rows=user_rows, numbers=numbers)
