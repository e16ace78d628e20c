"""Train rows, and the held-out rows that retrievers are judged on."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field, fields, replace
from functools import cached_property
from typing import Self

import numpy as np
import polars as pl

from recs_core.data.indexing import index_of
from recs_core.data.interactions import Interactions
from recs_core.data.item_filter import ItemFilter
from recs_core.data.requests import Batch, HeldOut, Requests
from recs_core.data.settings import Ties
from recs_core.data.stray_times import usual_times
from recs_core.errors import InputError
from recs_core.numerics.arrays import Indices, Int64Array, count
from recs_core.numerics.parallel import SPAN_ROWS, spans
from recs_core.splits import SPLITS, SplitRule, TimeCut
from recs_core.splits.horizons import nanoseconds
from recs_core.splits.placement import place_users

BLOCK_REQUESTS = 4096
_NEVER = np.iinfo(np.int64).max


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
    held_out: HeldOut
    """What the judged requests want, and then the cold ones."""
    item_filter: ItemFilter
    counts: SplitCounts
    dropped: dict[str, int] = field(default_factory=dict)
    """Train rows under `min_user_rows` or `min_item_rows`, by reason."""
    cold_weight: float = 1
    """How many judged users one cold user counts for, where the two are sampled at other rates."""
    before_returns: Interactions | None = None
    """The train rows as they were bought, if any were returned."""

    @property
    def divisible(self) -> Interactions:
        """What a split within the train rows divides, so that it too sees no later return."""
        return self.before_returns or self.train

    @cached_property
    def blocks(self) -> list[slice]:
        return spans(self.held_out.count, BLOCK_REQUESTS)

    @cached_property
    def _train_positions(self) -> Indices:
        return self.train.positions(self.held_out.user_ids)

    @cached_property
    def _of_train_users(self) -> Requests:
        return Requests.of_train_users(self.train)

    def batch(self, span: slice = slice(None)) -> Batch:
        held_out = self.held_out.span(span)
        requests = self._of_train_users.take(self._train_positions[span], held_out.user_ids)
        return Batch(requests, held_out)

    def judged_batches(self) -> Iterator[Batch]:
        """For what needs all the judged requests, but no copy of all their histories at once."""
        return map(self.batch, spans(self.counts.judged_users, BLOCK_REQUESTS))

    def judged(self) -> Batch:
        return self.batch(slice(self.counts.judged_users))

    def held_out_rows(self) -> Interactions:
        """What the requests want, as a log."""
        return Interactions(
            **{f.name: getattr(self.held_out, f.name) for f in fields(HeldOut)},
            binary=self.train.binary,
        )

    def sample(self, size: int) -> Requests:
        """Up to so many of the judged requests, always the same ones."""
        drawn = np.random.default_rng(0).permutation(self.counts.judged_users)[:size]
        user_ids = self.held_out.user_ids.gather(drawn)
        return self._of_train_users.take(self._train_positions[drawn], user_ids)

    def judged_lengths(self) -> Int64Array:
        """The length of each judged request's history."""
        return self.train.lengths[self._train_positions[: self.counts.judged_users]]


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
    is_given: bool = False
    """Whether the user gave the held-out rows. The rule then cuts only the validation split."""
    leaks: tuple[str, ...] = ()
    """The items' attributes that give away the held-out rows, and are left out."""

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
        train = replace(data, details=None).where(is_train)
        held = data.where(is_held)
        capped = len(data) - len(train) - len(held)
        cut = self.rule.cut(data)
        if cut is not None and self.rule.period:  # later rows must leave no trace in a fold
            train = train.in_own_order(self.ties)
            held = held.in_own_order(self.ties).knowing_returns(cut + nanoseconds(self.rule.period))
            capped = 0
        train = train.knowing_returns(_start_for_each_user(held) if cut is None else cut)
        return self._assemble(replace(train, now=cut), held.after_returns(), capped)

    def given(self, train: Interactions, held_out: Interactions) -> Split:
        if not (split := self._assemble(self._as_of_its_end(train), held_out, 0)):
            raise InputError(
                "no user has both train rows and a held-out item that is new to them. Check that "
                "both files write ids the same way, or set `allow_repeats`."
            )
        return split

    def for_serving(self, data: Interactions) -> Interactions:
        """All rows, prepared as train rows are, for fitting a retriever that will be served."""
        rows = self._as_of_its_end(data)
        rows, _ = self._without_rare(rows if self.is_given else self.rule.cap_history(rows))
        return self._described(rows)

    def _described(self, train: Interactions) -> Interactions:
        attributes = train.attributes and train.attributes.without_columns(self.leaks)
        return replace(train, attributes=attributes).with_new_items()

    def _as_of_its_end(self, data: Interactions) -> Interactions:
        times = data.times if isinstance(self.rule, TimeCut) else None
        return replace(data, details=None, now=None if times is None else usual_times(times)[1])

    def reseeded(self, offset: int) -> Self:
        return replace(self, rule=self.rule.model_copy(update={"seed": self.rule.seed + offset}))

    def _assemble(self, bought: Interactions, held: Interactions, capped_rows: int) -> Split | None:
        train = bought.after_returns()
        if not (len(train) and len(held)):
            return None
        train, dropped = self._without_rare(train)
        train = self._described(train)
        new_items = held.item_ids.filter(~held.item_ids.is_in(train.item_ids.implode()))
        item_ids = pl.concat([train.item_ids, new_items])
        items = index_of(held.item_ids, item_ids).to_numpy()[held.items]
        held = replace(held, item_ids=item_ids, items=items, attributes=None)
        placed = place_users(train, held, self.allow_repeats, self._sample)
        if not placed.judged:
            return None
        counts = SplitCounts(
            train_rows=len(train),
            held_out_rows=placed.wanted_rows,
            capped_rows=capped_rows,
            repeat_rows=len(held) - placed.wanted_rows,
            judged_users=placed.judged,
            cold_users=placed.cold_users,
            unjudged_users=train.n_users + placed.cold_users - placed.judged,
            unjudged_rows=placed.wanted_rows - placed.judged_rows,
            future_share=_future_share(train, held),
        )
        item_filter = ItemFilter.of(train, self.eligible, self.allow_repeats)
        before_returns = None
        if bought.returns is not None:
            before_returns = replace(bought, attributes=train.attributes)
        return Split(
            train, placed.held_out, item_filter, counts, dropped, placed.cold_weight, before_returns
        )

    def _without_rare(self, train: Interactions) -> tuple[Interactions, dict[str, int]]:
        """Dropping an item can leave a user short, so repeat until both minimums hold."""
        minimums = {"user": self.min_user_rows, "item": self.min_item_rows}
        if max(minimums.values()) == 1:
            return train, {}
        owners = {"user": train.groups(), "item": train.items}
        keep = np.ones(len(train), bool)
        dropped = Counter[str]()
        before = -1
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

    def _sample(self, users: Int64Array) -> Int64Array:
        if self.sample_users is None or len(users) <= self.sample_users:
            return users
        generator = np.random.default_rng(self.rule.seed)
        return np.sort(generator.choice(users, self.sample_users, replace=False))


def _start_for_each_user(held: Interactions) -> pl.Expr:
    """Under a split without one cut, a user's train rows end where their held-out rows begin."""
    if held.times is None or held.returns is None:
        return pl.lit(_NEVER)
    starts = pl.Series(held.times[held.indptr[:-1]])
    return pl.col("user").replace_strict(held.user_ids, starts, default=_NEVER)


def _future_share(train: Interactions, held: Interactions) -> float | None:
    if train.times is None or held.times is None:
        return None
    held_times = np.sort(held.times)
    parts = spans(len(train), SPAN_ROWS)
    later = sum(int(held_times.searchsorted(np.sort(train.times[rows])).sum()) for rows in parts)
    return 1 - (len(train) * len(held) - later) / (len(train) * len(held))
