"""Who did what and when, with ids turned into indices."""

from collections.abc import Callable, Hashable
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Protocol, Self, TypeVar, cast

import numpy as np
import polars as pl
from numpy.typing import NDArray
from scipy.sparse import csr_array

from recs_core.data.attributes import Attributes
from recs_core.data.indexing import ascending, index_of, index_rows
from recs_core.data.settings import Ties
from recs_core.numerics.arrays import (
    Arrays,
    Float64Array,
    Indices,
    Int64Array,
    Mask,
    count,
    descending,
    offsets,
    read_only,
)
from recs_core.numerics.kernels import kernel


class _Copyable(Protocol):
    def copy(self) -> Any: ...


Kept = TypeVar("Kept", bound=_Copyable)

_NO_TIMES = np.empty(0, np.int64)


@dataclass(frozen=True, eq=False)
class Interactions:
    """Each user's rows, oldest first. User u has the rows `indptr[u]:indptr[u + 1]`."""

    user_ids: pl.Series
    item_ids: pl.Series
    indptr: Int64Array
    items: Indices
    values: Float64Array
    times: Int64Array | None = None
    """Nanoseconds since the epoch."""
    binary: bool = False
    """Whether a repeated pair counts once in `matrix`."""
    now: int | None = None
    """The moment that is the present for every user. Without one, it is each user's last row."""
    details: pl.DataFrame | None = None
    """Each row's weight and segments, if the settings name any. Train rows have none."""
    attributes: Attributes | None = None
    new_items: int = 0
    """How many items, the last of `item_ids`, have attributes and no train row."""
    _kept: dict[Hashable, Any] | None = field(default=None, repr=False)
    train_users: Indices | None = None
    """In a request for known users, where they are among the train users."""

    @classmethod
    def from_rows(cls, rows: pl.DataFrame, binary: bool = False, ties: Ties = "item") -> Self:
        """Index a frame of user, item, value and perhaps time. `ties` orders equal times."""
        user_ids, item_ids, arrays, details = index_rows(rows, ties)
        return cls.from_arrays(user_ids, item_ids, arrays | {"binary": np.array(binary)}, details)

    def to_rows(self) -> pl.DataFrame:
        """The rows with their original ids."""
        rows = pl.DataFrame(
            {
                "user": self.user_ids.gather(self.users()),
                "item": self.item_ids.gather(self.items),
                "value": self.values,
            }
        )
        rows = rows if self.times is None else rows.with_columns(time=pl.Series(self.times))
        return rows if self.details is None else rows.hstack(self.details)

    def arrays(self) -> Arrays:
        """Everything but the ids, the details and the attributes, for storing."""
        rows: Arrays = {"indptr": self.indptr, "items": self.items, "values": self.values}
        others = {"binary": self.binary, "times": self.times, "now": self.now}
        others["new_items"] = self.new_items or None
        return rows | {name: np.asarray(each) for name, each in others.items() if each is not None}

    @classmethod
    def from_arrays(
        cls,
        user_ids: pl.Series,
        item_ids: pl.Series,
        arrays: Arrays,
        details: pl.DataFrame | None = None,
        attributes: Attributes | None = None,
    ) -> Self:
        rows = (arrays["indptr"], arrays["items"], arrays["values"], arrays.get("times"))
        now = int(arrays["now"]) if "now" in arrays else None
        binary, new_items = bool(arrays["binary"]), int(arrays.get("new_items", 0))
        return cls(user_ids, item_ids, *rows, binary, now, details, attributes, new_items)

    def __len__(self) -> int:
        return len(self.items)

    @cached_property
    def n_users(self) -> int:
        return len(self.user_ids)

    @cached_property
    def n_items(self) -> int:
        return len(self.item_ids)

    @cached_property
    def item_attributes(self) -> pl.DataFrame:
        """A row for each of `item_ids`: its `id`, and its attributes or nulls."""
        return (self.attributes or Attributes()).of_items(self.item_ids)

    @cached_property
    def user_attributes(self) -> pl.DataFrame:
        """The same, for `user_ids`."""
        return (self.attributes or Attributes()).of_users(self.user_ids)

    @property
    def times_or_empty(self) -> Int64Array:
        """For kernels, which cannot take None."""
        return _NO_TIMES if self.times is None else self.times

    def attribute_tables(self) -> dict[str, pl.DataFrame]:
        return (self.attributes or Attributes()).tables()

    def with_new_items(self) -> Self:
        """These train rows, over a catalogue that goes on with the items of the attributes."""
        if self.attributes is None:
            return self
        end = self.now if self.now is not None or self.times is None else int(self.times.max()) + 1
        known = self.attributes.known(self.item_ids, end)
        item_ids = pl.concat([self.item_ids, new := known.new_items(self.item_ids)], rechunk=True)
        return replace(self, item_ids=item_ids, attributes=known, new_items=len(new))

    def without_new_items(self) -> Self:
        return self._without_new_items if self.new_items else self

    @cached_property
    def _without_new_items(self) -> Self:
        has_rows = self.items < (old := self.n_items - self.new_items)
        rows = self if has_rows.all() else self.only(has_rows)  # a request's history may have any
        return replace(rows, item_ids=self.item_ids[:old], new_items=0)

    @cached_property
    def lengths(self) -> Int64Array:
        """The number of rows of each user."""
        return np.diff(self.indptr)

    def users(self) -> Indices:
        """The user of each row."""
        return np.repeat(np.arange(self.n_users, dtype=np.int32), self.lengths)

    def of_user(self, user: int) -> tuple[Indices, Float64Array]:
        """One user's items and values."""
        rows = slice(self.indptr[user], self.indptr[user + 1])
        return self.items[rows], self.values[rows]

    def ages(self) -> Indices:
        """For each row, how many rows its user has after it."""
        ages = np.repeat(self.indptr[1:].astype(np.int32), self.lengths)
        ages -= np.arange(1, len(self) + 1, dtype=np.int32)
        return ages

    def count_by_user(self, rows: Mask) -> Int64Array:
        return _count_by_user(self.indptr, rows)

    @cached_property
    def matrix(self) -> csr_array:
        """R: users × items, with repeated pairs summed."""
        return self.by_item().T.tocsr()

    def by_item(self, binary: bool = False) -> csr_array:
        """A new Rᵀ. Transposing is a counting sort, which puts repeated pairs side by side."""
        rows = (self.values, self.items, self.indptr.astype(np.int32))
        by_item = csr_array(rows, shape=(self.n_users, self.n_items)).T.tocsr()
        by_item.sum_duplicates()
        if binary or self.binary:
            by_item.data[:] = 1
        return by_item

    @cached_property
    def popularity(self) -> Float64Array:
        """The number of distinct users of each item."""
        return _count_users(self.indptr, self.items, self.n_items)

    @cached_property
    def surprise(self) -> Float64Array:
        """For each item, `−log2` of the share of users who have it, at least one."""
        return -np.log2(np.maximum(self.popularity, 1) / self.n_users)

    @cached_property
    def _by_popularity(self) -> Indices:
        return descending(self.popularity)

    def most_popular(self, count: int) -> Indices:
        """The `count` items with most users. Ties go to the lower index."""
        return self._by_popularity[:count]

    def where(self, keep: Mask) -> Self:
        """Only these rows, and only the users and items that they mention."""
        lengths = self.count_by_user(keep)
        kept = self._with_rows(keep, lengths[lengths > 0], self.user_ids.filter(lengths > 0))
        used = count(kept.items, self.n_items) > 0
        new_index = np.cumsum(used, dtype=np.int32) - np.int32(1)
        item_ids = self.item_ids.filter(used)
        return replace(kept, item_ids=item_ids, items=new_index[kept.items], new_items=0)

    def in_own_order(self, ties: Ties) -> Self:
        """As if these were all the rows. One id elsewhere that is no number changes the order."""
        if all(ascending(ids).equals(ids) for ids in (self.user_ids, self.item_ids)):
            return self
        return replace(
            self.from_rows(self.to_rows(), self.binary, ties), attributes=self.attributes
        )

    def only(self, rows: Mask) -> Self:
        """Only these rows, over the same users and items."""
        return self._with_rows(rows, self.count_by_user(rows), self.user_ids)

    def of_users(self, user_ids: pl.Series) -> Self:
        """These users' rows, over the same items. A user who is not here gets none."""
        return self.take(self.positions(user_ids), user_ids)

    def positions(self, user_ids: pl.Series) -> Indices:
        """Where these users are; `n_users` for one who is not here. It indexes every user's id."""
        return index_of(user_ids, self.user_ids).fill_null(self.n_users).to_numpy()

    def take(self, users: Indices, user_ids: pl.Series) -> Self:
        """`of_users`, for users whose `positions` are known."""
        starts = self.indptr[users]
        lengths = self.indptr[np.minimum(users + 1, self.n_users)] - starts
        shifts = np.repeat(starts - offsets(lengths)[:-1], lengths)
        return self._with_rows(shifts + np.arange(len(shifts)), lengths, user_ids)

    def span(self, users: slice) -> Self:
        """The rows of consecutive users, over the same items."""
        rows = slice(self.indptr[users.start], self.indptr[users.stop])
        return self._with_rows(rows, self.lengths[users], self.user_ids[users])

    def shuffle_ties(self, seed: int) -> Self:
        """The same rows, with each user's equal times in a random order."""
        if self.times is None:
            return self
        lots = np.random.default_rng(seed).random(len(self))
        order = np.lexsort((lots, self.times, self.users()))
        return self._with_rows(order, self.lengths, self.user_ids)

    def _with_rows(
        self, rows: NDArray[Any] | slice, lengths: Int64Array, user_ids: pl.Series
    ) -> Self:
        details = self.details
        if details is not None:
            is_mask = not isinstance(rows, slice) and rows.dtype == bool
            details = details.filter(rows) if is_mask else details[rows]  # type: ignore[arg-type]
        return replace(
            self,
            details=details,
            user_ids=user_ids,
            indptr=offsets(lengths),
            items=self.items[rows],
            values=self.values[rows],
            times=None if self.times is None else self.times[rows],
            _kept=None,
            train_users=None,
        )

    def read_only(self) -> "Interactions":
        """The same rows for the user's own code, which must not change what others fit on."""
        return _ReadOnly(
            self.user_ids.clone(),
            self.item_ids.clone(),
            read_only(self.indptr),
            read_only(self.items),
            read_only(self.values),
            None if self.times is None else read_only(self.times),
            self.binary,
            self.now,
            attributes=self.attributes,
            new_items=self.new_items,
        )

    def for_many_fits(self) -> Self:
        """The same rows, on which `reuse` keeps results from one fit for the next."""
        return replace(self, _kept={})

    def reuse(self, key: Hashable, compute: Callable[[], Kept]) -> Kept:
        """`compute()`, or a copy of what it gave a recent fit. The caller may overwrite it."""
        if self._kept is None:
            return compute()
        if (kept := self._kept.get(key)) is None:
            for older in list(self._kept)[:-1]:  # these are items × items, so only two are kept
                self._kept.pop(older, None)
            kept = self._kept[key] = compute()
        return cast(Kept, kept.copy())


class _ReadOnly(Interactions):
    @cached_property
    def matrix(self) -> csr_array:
        matrix = super().matrix
        for array in (matrix.data, matrix.indices, matrix.indptr):
            array.flags.writeable = False
        return matrix


@kernel
def _count_by_user(indptr: Int64Array, rows: Mask) -> Int64Array:
    counts = np.zeros(len(indptr) - 1, np.int64)
    for user in range(len(counts)):
        for row in range(indptr[user], indptr[user + 1]):
            counts[user] += rows[row]
    return counts


@kernel
def _count_users(indptr: Int64Array, items: Indices, n_items: int) -> Float64Array:
    counts, last_user = np.zeros(n_items), np.full(n_items, -1, np.int32)
    for user in range(len(indptr) - 1):
        for item in items[indptr[user] : indptr[user + 1]]:
            counts[item] += last_user[item] != user
            last_user[item] = user
    return counts
