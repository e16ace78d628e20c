"""Who did what and when, with ids turned into indices."""

from collections.abc import Callable, Hashable
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
import polars as pl
from numpy.typing import NDArray
from scipy.sparse import csr_array

from recs_core.data.hashing import pair_hashes
from recs_core.data.settings import Ties
from recs_core.numerics.arrays import (
    Arrays,
    Float64Array,
    Indices,
    Int64Array,
    Mask,
    offsets,
    read_only,
)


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
    _kept: dict[Hashable, NDArray[Any]] | None = field(default=None, repr=False)

    @classmethod
    def from_rows(cls, rows: pl.DataFrame, binary: bool = False, ties: Ties = "item") -> Self:
        """Index a frame of user, item, value and perhaps time. `ties` orders equal times."""
        user_ids, item_ids = ascending(rows["user"]), ascending(rows["item"])
        users, items = index_of(rows["user"], user_ids), index_of(rows["item"], item_ids)
        rows = rows.with_columns(user=users, item=items)
        if ties == "shuffle" and "time" in rows.columns:
            lots = pair_hashes(user_ids, users.to_numpy(), item_ids, items.to_numpy(), "ties")
            rows = rows.with_columns(lot=lots)
        order = ("user", "time") if ties == "row" else ("user", "time", "lot", "item", "value")
        rows = rows.sort(
            (key for key in order if key in rows.columns), maintain_order=ties == "row"
        )
        return cls(
            user_ids,
            item_ids,
            offsets(np.bincount(rows["user"].to_numpy(), minlength=len(user_ids))),
            rows["item"].to_numpy(writable=True),
            rows["value"].cast(pl.Float64).to_numpy(writable=True),
            rows["time"].to_numpy(writable=True) if "time" in rows.columns else None,
            binary,
        )

    def to_rows(self) -> pl.DataFrame:
        """The rows with their original ids."""
        rows = pl.DataFrame(
            {
                "user": self.user_ids.gather(self.users()),
                "item": self.item_ids.gather(self.items),
                "value": self.values,
            }
        )
        return rows if self.times is None else rows.with_columns(time=pl.Series(self.times))

    def arrays(self) -> Arrays:
        """Everything but the ids, for storing."""
        rows: Arrays = {"indptr": self.indptr, "items": self.items, "values": self.values}
        rows["binary"] = np.array(self.binary)
        return rows if self.times is None else rows | {"times": self.times}

    @classmethod
    def from_arrays(cls, user_ids: pl.Series, item_ids: pl.Series, arrays: Arrays) -> Self:
        rows = (arrays["indptr"], arrays["items"], arrays["values"], arrays.get("times"))
        return cls(user_ids, item_ids, *rows, binary=bool(arrays["binary"]))

    def __len__(self) -> int:
        return len(self.items)

    @cached_property
    def n_users(self) -> int:
        return len(self.user_ids)

    @cached_property
    def n_items(self) -> int:
        return len(self.item_ids)

    @cached_property
    def lengths(self) -> Int64Array:
        """The number of rows of each user."""
        return np.diff(self.indptr)

    def users(self) -> Indices:
        """The user of each row."""
        return np.repeat(np.arange(self.n_users, dtype=np.int32), self.lengths)

    def ages(self) -> Int64Array:
        """For each row, how many rows its user has after it."""
        return np.repeat(self.indptr[1:], self.lengths) - 1 - np.arange(len(self))

    @cached_property
    def matrix(self) -> csr_array:
        """R: users × items, with repeated pairs summed."""
        return self.by_item.T.tocsr()

    @cached_property
    def by_item(self) -> csr_array:
        """Rᵀ. Transposing is a counting sort, which puts repeated pairs side by side."""
        rows = (self.values, self.items, self.indptr.astype(np.int32))
        by_item = csr_array(rows, shape=(self.n_users, self.n_items)).T.tocsr()
        by_item.sum_duplicates()
        if self.binary:
            by_item.data[:] = 1
        return by_item

    @cached_property
    def popularity(self) -> Float64Array:
        """The number of distinct users of each item."""
        return np.asarray(np.diff(self.by_item.indptr), np.float64)

    def most_popular(self, count: int) -> Indices:
        """The `count` items with most users. Ties go to the lower index."""
        return np.argsort(-self.popularity, kind="stable")[:count].astype(np.int32)

    def where(self, keep: Mask) -> Self:
        """Only these rows, and only the users and items that they mention."""
        lengths = np.diff(offsets(keep)[self.indptr])
        kept = self._with_rows(keep, lengths[lengths > 0], self.user_ids.filter(lengths > 0))
        used = np.bincount(kept.items, minlength=self.n_items) > 0
        new_index = np.cumsum(used, dtype=np.int32) - np.int32(1)
        return replace(kept, item_ids=self.item_ids.filter(used), items=new_index[kept.items])

    def of_users(self, user_ids: pl.Series) -> Self:
        """These users' rows, over the same items. A user who is not here gets none."""
        users = index_of(user_ids, self.user_ids).fill_null(self.n_users).to_numpy()
        lengths = np.append(self.lengths, 0)[users]
        shifts = np.repeat(self.indptr[users] - offsets(lengths)[:-1], lengths)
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
        return replace(
            self,
            user_ids=user_ids,
            indptr=offsets(lengths),
            items=self.items[rows],
            values=self.values[rows],
            times=None if self.times is None else self.times[rows],
            _kept=None,
        )

    def read_only(self) -> "Interactions":
        """The same rows for the user's own code, which must not change what others fit on."""
        times = None if self.times is None else read_only(self.times)
        rows = (read_only(self.indptr), read_only(self.items), read_only(self.values), times)
        return _ReadOnly(self.user_ids.clone(), self.item_ids.clone(), *rows, self.binary)

    def for_many_fits(self) -> Self:
        """The same rows, on which `reuse` keeps results from one fit for the next."""
        return replace(self, _kept={})

    def reuse(self, key: Hashable, compute: Callable[[], NDArray[Any]]) -> NDArray[Any]:
        """`compute()`, or a copy of what it gave a recent fit. The caller may overwrite it."""
        if self._kept is None:
            return compute()
        if key not in self._kept:
            if len(self._kept) > 1:  # these are items × items, so only two are kept
                del self._kept[next(iter(self._kept))]
            self._kept[key] = compute()
        return self._kept[key].copy()


class _ReadOnly(Interactions):
    @cached_property
    def matrix(self) -> csr_array:
        matrix = super().matrix
        for array in (matrix.data, matrix.indices, matrix.indptr):
            array.flags.writeable = False
        return matrix


def ascending(ids: pl.Series) -> pl.Series:
    """The distinct ids: in numerical order if all are plain integers, else by code point."""
    distinct = ids.unique().rename("id").sort()
    if distinct.str.contains(r"^(0|-?[1-9][0-9]*)$").all():
        return pl.Series("id", sorted(distinct, key=int), pl.String)
    return distinct


def index_of(ids: pl.Series, among: pl.Series) -> pl.Series:
    """The position of each id among the distinct `among`; null for one that is not there."""
    return ids.cast(pl.Enum(among), strict=False).to_physical().cast(pl.Int32)
