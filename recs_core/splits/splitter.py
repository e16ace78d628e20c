"""Train rows, and the held-out rows that retrievers are judged on."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field, fields, replace
from functools import cached_property, partial
from typing import Self

import numpy as np
import polars as pl

from recs_core.data.durations import NEVER, nanoseconds
from recs_core.data.indexing import index_of
from recs_core.data.interactions import Interactions
from recs_core.data.item_filter import ItemFilter
from recs_core.data.placements import Placement
from recs_core.data.requests import Batch, HeldOut, Requests
from recs_core.data.rows import Rows
from recs_core.data.sessions import are_guests, shuffled_within_sessions, without_guests
from recs_core.data.settings import Ties
from recs_core.errors import InputError
from recs_core.numerics.arrays import Indices, Int64Array, Mask, count
from recs_core.numerics.large_arrays import selected, sorted_copy
from recs_core.numerics.parallel import SPAN_ROWS, spans
from recs_core.splits import SPLITS, SplitRule, TimeCut
from recs_core.splits.placement import Contexts, Placed, place_sessions, place_users
from recs_core.splits.whole_sessions import WholeSessions

BLOCK_REQUESTS = 4096
_SESSIONS_NEED = (
    "The placement needs train rows, and a held-out session with two items, of which the second is "
    "new to its user unless `allow_repeats` is set. Check `session` or `session_gap`."
)


@dataclass(frozen=True)
class SplitCounts:
    """What became of the rows and users."""

    train_rows: int
    held_out_rows: int
    capped_rows: int
    """In neither side, because of a cap on history."""
    repeat_rows: int
    """Removed from held-out, because the user has the item in train."""
    requests: int
    """The judged and the cold ones."""
    anonymous_requests: int
    """Those with no user id."""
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
    contexts: Contexts | None = None

    @property
    def placement(self) -> Placement:
        return self.item_filter.placement

    @cached_property
    def n_judged(self) -> int:
        return int(self.held_out.is_judged.sum())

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
        numbers = np.arange(*span.indices(self.held_out.count))
        return Batch(self._requests(numbers), self.held_out.span(span))

    def _requests(self, numbers: Int64Array) -> Requests:
        users = self._train_positions[numbers]
        user_ids = self.held_out.user_ids.gather(numbers)
        if not self.placement.knows_user:
            users = np.full_like(users, self.train.n_users)
            user_ids = pl.repeat("", len(users), eager=True)
        histories = self._of_train_users.take(users, user_ids)
        if self.contexts is None:
            return histories
        return self.contexts.added_to(histories, numbers, self.train.end)

    def judged_batches(self) -> Iterator[Batch]:
        """For what needs all the judged requests, but no copy of all their histories at once."""
        return map(self.batch, spans(self.n_judged, BLOCK_REQUESTS))

    def judged(self) -> Batch:
        return self.batch(slice(self.n_judged))

    def parts(self) -> list[Interactions]:
        """All its rows as logs, starting with the train rows and what the requests want."""
        wanted = {f.name: getattr(self.held_out, f.name) for f in fields(Rows)}
        others = [self.before_returns, self.contexts.sessions if self.contexts else None]
        return [self.train, Interactions(**wanted, binary=self.train.binary), *filter(None, others)]

    def sample(self, size: int) -> Requests:
        """Up to so many of the judged requests, always the same ones."""
        return self._requests(np.random.default_rng(0).permutation(self.n_judged)[:size])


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
    placement: Placement = Placement.USER
    sample_requests: int | None = None
    blocked: pl.Series | None = None
    """The items of the rule `block`, which no request wants."""

    def usable(self, data: Interactions) -> Interactions:
        """A list for a user is nothing to a guest."""
        return data if self.placement.has_context else without_guests(data, self.ties)

    def divide(self, data: Interactions) -> tuple[Mask, Mask, int | None]:
        """The train rows, the held-out rows, and any moment that parts them for everyone."""
        if not self.placement.has_context:
            return *self.rule.divide(data), self.rule.cut(data)
        sessions = WholeSessions(self.rule, data)
        return *sessions.divide(), sessions.cut()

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
        if self.placement.has_context:
            raise InputError(
                f"the {self.rule.KIND} split leaves no request to judge. {_SESSIONS_NEED} The "
                f"other splits are {others}."
            )
        raise InputError(
            f"the {self.rule.KIND} split leaves no user to judge. It needs {self.rule.NEEDS}, and "
            "a held-out item that is new to that user unless `allow_repeats` is set. "
            f"The other splits are {others}."
            + (" If the time is not that of the event, pass --time none." * self.rule.BY_TIME)
        )

    def try_split(self, data: Interactions) -> Split | None:
        """None if it would judge no one."""
        is_train, is_held, cut = self.divide(data)
        if not (is_train.any() and is_held.any()):
            return None
        train = replace(data, details=None).where(is_train)
        held = data.where(is_held)
        del is_train, is_held
        capped = len(data) - len(train) - len(held)
        if cut is not None and self.rule.period:  # later rows must leave no trace in a fold
            train = train.in_own_order(self.ties)
            held = held.in_own_order(self.ties).knowing_returns(cut + nanoseconds(self.rule.period))
            capped = 0
        train = train.knowing_returns(_start_for_each_user(held) if cut is None else cut)
        return self._assemble(replace(train, now=cut), held, capped)

    def given(self, train: Interactions, held_out: Interactions) -> Split:
        if split := self._assemble(self._as_of_its_end(train), self.usable(held_out), 0):
            return split
        if self.placement.has_context:
            raise InputError(f"the held-out file has no request to judge. {_SESSIONS_NEED}")
        raise InputError(
            "no user has both train rows and a held-out item that is new to them. Check that "
            "both files write ids the same way, or set `allow_repeats`."
        )

    def for_serving(self, data: Interactions) -> Interactions:
        """All rows, prepared as train rows are, for fitting a retriever that will be served."""
        rows = self._as_of_its_end(data)
        rows, _ = self._without_rare(rows if self.is_given else self._capped(rows))
        return self._described(self._with_ties_shuffled(rows, "train"))

    def _capped(self, rows: Interactions) -> Interactions:
        if self.placement.has_context:
            kept = WholeSessions(self.rule, rows).within_history_cap()
        else:
            kept = self.rule.within_history_cap(rows)
        return rows if kept is None else rows.where(kept)

    def _with_ties_shuffled(self, rows: Interactions, side: str) -> Interactions:
        if not (self.placement.has_context and self.ties == "shuffle"):
            return rows
        return shuffled_within_sessions(rows, f"{side} {self.rule.seed}")

    def _described(self, train: Interactions) -> Interactions:
        attributes = train.attributes and train.attributes.without_columns(self.leaks)
        return replace(train, attributes=attributes).with_new_items()

    def _as_of_its_end(self, data: Interactions) -> Interactions:
        rows = self.usable(replace(data, details=None))
        has_one_present = isinstance(self.rule, TimeCut) and rows.times is not None
        return replace(rows, now=rows.end if has_one_present else None)

    def reseeded(self, offset: int) -> Self:
        return replace(self, rule=self.rule.model_copy(update={"seed": self.rule.seed + offset}))

    def _assemble(self, bought: Interactions, held: Interactions, capped_rows: int) -> Split | None:
        train = bought.after_returns()
        held = self._as_wanted(held)
        if not (len(train) and len(held)):
            return None
        train, dropped = self._without_rare(train)
        train = self._described(self._with_ties_shuffled(train, "train"))
        new_items = held.item_ids.filter(~held.item_ids.is_in(train.item_ids.implode()))
        item_ids = pl.concat([train.item_ids, new_items])
        items = selected(index_of(held.item_ids, item_ids).to_numpy(), held.items)
        held = replace(held, item_ids=item_ids, items=items, attributes=None)
        placed = self._placed(train, held)
        judged = placed.held_out.user_ids.filter(placed.held_out.is_judged)
        if not len(judged):
            return None

        everyone = train.n_users + int((~held.user_ids.is_in(train.user_ids.implode())).sum())
        counts = SplitCounts(
            train_rows=len(train),
            held_out_rows=placed.wanted_rows,
            capped_rows=capped_rows,
            repeat_rows=placed.repeat_rows,
            requests=placed.held_out.count,
            anonymous_requests=int(are_guests(judged).sum()),
            judged_users=judged.n_unique(),
            cold_users=placed.cold_users,
            unjudged_users=everyone - judged.n_unique(),
            unjudged_rows=placed.wanted_rows - placed.judged_rows,
            future_share=_future_share(train, held),
        )
        item_filter = self.item_filter(train)
        before_returns = None
        if bought.returns is not None:
            before_returns = replace(bought, attributes=train.attributes)
        others = (dropped, placed.cold_weight, before_returns, placed.contexts)
        return Split(train, placed.held_out, item_filter, counts, *others)

    def _as_wanted(self, held: Interactions) -> Interactions:
        """A returned or blocked row goes. It may be in a context, so there its value is 0."""
        if held.returns is None and self.blocked is None:
            return held
        held = held.shrunk_by_returns()
        if self.blocked is not None:
            is_blocked = held.item_ids.is_in(self.blocked.implode()).to_numpy()
            held = replace(held, values=np.where(is_blocked[held.items], 0, held.values))
        return held if self.placement.has_context else held.where(held.values > 0)

    def item_filter(self, train: Interactions) -> ItemFilter:
        return ItemFilter.of(train, self.eligible, self.allow_repeats, self.placement)

    def _placed(self, train: Interactions, held: Interactions) -> Placed:
        limits = (self.sample_users, self.sample_requests)
        if not self.placement.has_context:
            most = min(filter(None, limits), default=None)
            return place_users(train, held, self.allow_repeats, partial(self._sample, most))
        samples = (partial(self._sample, most) for most in limits)
        held = self._with_ties_shuffled(held, "held-out")
        return place_sessions(train, held, self.placement, self.allow_repeats, *samples)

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

    def _sample(self, most: int | None, numbers: Int64Array) -> Int64Array:
        if most is None or len(numbers) <= most:
            return numbers
        generator = np.random.default_rng(self.rule.seed)
        return np.sort(generator.choice(numbers, most, replace=False))


def _start_for_each_user(held: Interactions) -> pl.Expr:
    """Under a split without one cut, a user's train rows end where their held-out rows begin."""
    if held.times is None or held.returns is None:
        return pl.lit(NEVER)
    starts = pl.Series(held.times[held.indptr[:-1]])
    return pl.col("user").replace_strict(held.user_ids, starts, default=NEVER)


def _future_share(train: Interactions, held: Interactions) -> float | None:
    if train.times is None or held.times is None:
        return None
    if train.times.max() <= held.times.min():
        return 0.0
    held_times = sorted_copy(held.times)
    parts = spans(len(train), SPAN_ROWS)
    later = sum(int(held_times.searchsorted(np.sort(train.times[rows])).sum()) for rows in parts)
    return 1 - (len(train) * len(held) - later) / (len(train) * len(held))
