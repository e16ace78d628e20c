"""Train rows, and the held-out rows that retrievers are judged on."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np
import polars as pl

from recs_core.data.details import WEIGHT
from recs_core.data.indexing import index_of
from recs_core.data.interactions import Interactions
from recs_core.data.item_filter import ItemFilter
from recs_core.data.settings import Ties
from recs_core.data.stray_times import usual_times
from recs_core.errors import InputError
from recs_core.numerics.arrays import Float64Array, Indices, Int64Array, Mask, count
from recs_core.numerics.kernels import kernel
from recs_core.numerics.parallel import SPAN_ROWS, spans
from recs_core.splits import SPLITS, SplitRule, TimeCut

BLOCK_USERS = 4096


class Block(NamedTuple):
    """Some users' train rows and held-out rows, in the same order."""

    histories: Interactions
    held_out: Interactions


@dataclass(frozen=True)
class SplitCounts:
    """What became of the rows and users."""

    train_rows: int
    held_out_rows: int
    capped_rows: int
    """In neither side, because of a cap on history."""
    repeat_rows: int
    """Removed from held-out, because the user has the item in train."""
    judged_users: int
    cold_users: int
    unjudged_users: int
    """Cold, without a held-out row, or outside the sample."""
    unjudged_rows: int
    """The held-out rows of those users."""
    future_share: float | None
    """For the average held-out row, the share of train rows that are later."""


@dataclass(frozen=True, eq=False)
class Split:
    train: Interactions
    held_out: Interactions
    """The judged users, then the cold ones, each pair once. Its items go on from train's."""
    item_filter: ItemFilter
    counts: SplitCounts
    dropped: dict[str, int] = field(default_factory=dict)
    """Train rows under `min_user_rows` or `min_item_rows`, by reason."""
    cold_weight: float = 1
    """How many judged users one cold user counts for, where the two are sampled at other rates."""

    @cached_property
    def blocks(self) -> list[slice]:
        return spans(self.held_out.n_users, BLOCK_USERS)

    @cached_property
    def _train_positions(self) -> Indices:
        return self.train.positions(self.held_out.user_ids)

    def block(self, users: slice) -> Block:
        held_out = self.held_out.span(slice(*users.indices(self.held_out.n_users)[:2]))
        return Block(self.train.take(self._train_positions[users], held_out.user_ids), held_out)

    def judged_blocks(self) -> Iterator[Block]:
        """For what needs all judged users' histories, but no copy of them all at once."""
        return map(self.block, spans(self.counts.judged_users, BLOCK_USERS))

    def judged(self) -> Block:
        return self.block(slice(self.counts.judged_users))


@dataclass(frozen=True)
class Splitter:
    """A rule, and what applies under any rule."""

    rule: SplitRule
    allow_repeats: bool = False
    eligible: pl.Series | None = None
    sample_users: int | None = None
    min_user_rows: int = 1
    min_item_rows: int = 1
    ties: Ties = "item"
    """How the rows' equal times were ordered."""

    def split(self, data: Interactions) -> Split:
        if self.rule.BY_TIME and data.times is None:
            raise InputError(
                f"the {self.rule.KIND} split needs a time column, and the data has none. "
                "Name one with --time, or use --ties row if the rows are in order of time, or "
                "--split random."
            )
        if split := self.try_split(data):
            return split
        others = ", ".join(kind for kind in SPLITS.kinds if kind != self.rule.KIND)
        raise InputError(
            f"the {self.rule.KIND} split leaves no user to judge. It needs {self.rule.NEEDS}, and "
            "a held-out item that is new to that user unless `allow_repeats` is set. "
            f"The other splits are {others}."
            + (" If the time is not that of the event, pass --time none." * self.rule.BY_TIME)
        )

    def try_split(self, data: Interactions) -> Split | None:
        """None if it would judge no one."""
        is_train, is_held = self.rule.divide(data)
        if not (is_train.any() and is_held.any()):
            return None
        train, held = replace(data, details=None).where(is_train), data.where(is_held)
        capped = len(data) - len(train) - len(held)
        if self.rule.period:  # later rows must leave no trace in a fold
            train, held, capped = train.in_own_order(self.ties), held.in_own_order(self.ties), 0
        split = self._assemble(replace(train, now=self.rule.cut(data)), held, capped)
        return split if split.counts.judged_users else None

    def given(self, train: Interactions, held_out: Interactions) -> Split:
        split = self._assemble(self._as_of_its_end(train), held_out, 0)
        if not split.counts.judged_users:
            raise InputError(
                "no user has both train rows and a held-out item that is new to them. Check that "
                "both files write ids the same way, or set `allow_repeats`."
            )
        return split

    def for_serving(self, data: Interactions) -> Interactions:
        """All rows, prepared as train rows are, for fitting a retriever that will be served."""
        rows, _ = self._without_rare(self.rule.cap_history(self._as_of_its_end(data)))
        return rows.with_new_items()

    def _as_of_its_end(self, data: Interactions) -> Interactions:
        times = data.times if isinstance(self.rule, TimeCut) else None
        return replace(data, details=None, now=None if times is None else usual_times(times)[1])

    def reseeded(self, offset: int) -> Self:
        return replace(self, rule=self.rule.model_copy(update={"seed": self.rule.seed + offset}))

    def _assemble(self, train: Interactions, held: Interactions, capped_rows: int) -> Split:
        train, dropped = self._without_rare(train)
        train = train.with_new_items()
        new_items = held.item_ids.filter(~held.item_ids.is_in(train.item_ids.implode()))
        item_ids = pl.concat([train.item_ids, new_items])
        items = index_of(held.item_ids, item_ids).to_numpy()[held.items]
        held = replace(held, item_ids=item_ids, items=items, attributes=None)
        repeats = np.zeros(len(held), bool) if self.allow_repeats else _rows_in_train(held, train)

        has_history = held.user_ids.is_in(train.user_ids.implode()).to_numpy()
        fresh_rows = held.count_by_user(~repeats)
        warm, cold = np.flatnonzero(has_history & (fresh_rows > 0)), np.flatnonzero(~has_history)
        judged, cold_sample = self._sample(warm), self._sample(cold)
        counts = SplitCounts(
            train_rows=len(train),
            held_out_rows=int(fresh_rows.sum()),
            capped_rows=capped_rows,
            repeat_rows=int(repeats.sum()),
            judged_users=len(judged),
            cold_users=len(cold),
            unjudged_users=train.n_users + len(cold) - len(judged),
            unjudged_rows=int(fresh_rows.sum() - fresh_rows[judged].sum()),
            future_share=_future_share(train, held),
        )
        user_ids = held.user_ids.gather(np.concatenate([judged, cold_sample]))
        item_filter = ItemFilter.of(train, self.eligible, self.allow_repeats)
        held = _each_pair_once(held.only(~repeats).of_users(user_ids))
        cold_weight = len(cold) * len(judged) / max(1, len(cold_sample) * len(warm))
        return Split(train, held, item_filter, counts, dropped, cold_weight or 1)

    def _without_rare(self, train: Interactions) -> tuple[Interactions, dict[str, int]]:
        """Dropping an item can leave a user short, so repeat until both minimums hold."""
        minimums = {"user": self.min_user_rows, "item": self.min_item_rows}
        if max(minimums.values()) == 1:
            return train, {}
        owners, keep = {"user": train.users(), "item": train.items}, np.ones(len(train), bool)
        dropped, before = Counter[str](), -1
        while dropped.total() > before:
            before = dropped.total()
            for role, owner in owners.items():
                rare = keep & (count(owner[keep], owner.max() + 1) < minimums[role])[owner]
                dropped[f"{role} below min_{role}_rows"] += int(rare.sum())
                keep &= ~rare
        if not keep.any():
            raise InputError("`min_user_rows` and `min_item_rows` leave no train row. Lower them.")
        kept = train.where(keep)
        if kept.attributes:  # or else they would come back as new items
            gone = train.item_ids.filter(~train.item_ids.is_in(kept.item_ids.implode()))
            kept = replace(kept, attributes=kept.attributes.without(gone))
        return kept, dict(+dropped)

    def _sample(self, users: np.ndarray) -> np.ndarray:
        if self.sample_users is None or len(users) <= self.sample_users:
            return users
        generator = np.random.default_rng(self.rule.seed)
        return np.sort(generator.choice(users, self.sample_users, replace=False))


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
    found, last_user = np.empty(len(items), np.bool_), np.full(n_items, -1, np.int32)
    for user, known in enumerate(users):
        if known + 1 < len(train_indptr):
            for row in range(train_indptr[known], train_indptr[known + 1]):
                last_user[train_items[row]] = user
        for row in range(indptr[user], indptr[user + 1]):
            found[row] = last_user[items[row]] == user
    return found


def _each_pair_once(held: Interactions) -> Interactions:
    """Keep each pair's first row, with the sum of its values and of its weights."""
    is_first, values = _first_rows(held.indptr, held.items, held.values, held.n_items)
    if held.details is not None and WEIGHT in held.details:
        weights = held.details[WEIGHT].to_numpy(writable=True)
        weights = _first_rows(held.indptr, held.items, weights, held.n_items)[1]
        held = replace(held, details=held.details.with_columns(pl.Series(WEIGHT, weights)))
    return (held if held.binary else replace(held, values=values)).only(is_first)


@kernel
def _first_rows(
    indptr: Int64Array, items: Indices, values: Float64Array, n_items: int
) -> tuple[Mask, Float64Array]:
    is_first, sums = np.empty(len(items), np.bool_), np.zeros(len(items))
    first_row = np.full(n_items, -1)
    for user in range(len(indptr) - 1):
        for row in range(indptr[user], indptr[user + 1]):
            is_first[row] = first_row[items[row]] < indptr[user]
            if is_first[row]:
                first_row[items[row]] = row
            sums[first_row[items[row]]] += values[row]
    return is_first, sums


def _future_share(train: Interactions, held: Interactions) -> float | None:
    if train.times is None or held.times is None:
        return None
    held_times, parts = np.sort(held.times), spans(len(train), SPAN_ROWS)
    later = sum(int(held_times.searchsorted(np.sort(train.times[rows])).sum()) for rows in parts)
    return 1 - (len(train) * len(held) - later) / (len(train) * len(held))
