"""Who did what and when, with ids turned into indices."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
import polars as pl
from numpy.typing import NDArray
from scipy.sparse import csr_array

from recs_core.data.attributes import Attributes
from recs_core.data.details import WEIGHT
from recs_core.data.indexing import ascending, index_of, index_rows
from recs_core.data.returns import shares_left
from recs_core.data.rows import Rows
from recs_core.data.settings import Ties
from recs_core.data.stray_times import usual_times
from recs_core.errors import InputError
from recs_core.numerics.arrays import (
    Arrays,
    Float64Array,
    Indices,
    Int64Array,
    Mask,
    count,
    descending,
    read_only,
)
from recs_core.numerics.kernels import kernel
from recs_core.numerics.large_arrays import selected
from recs_core.numerics.transposing import transposed


@dataclass(frozen=True, eq=False)
class Interactions(Rows):
    """A log: one group of rows for each user, oldest first."""

    binary: bool = False
    """Whether a repeated pair counts once in `matrix`."""
    now: int | None = None
    """The moment that is the present for every user. Without one, it is each user's last row."""
    attributes: Attributes | None = None
    returns: pl.DataFrame | None = None
    """What `match_returns` found, until `after_returns` applies it."""
    sessions: Indices | None = None
    """A number for each row. Those of a user's rows that share one are a session."""

    @classmethod
    def from_rows(cls, rows: pl.DataFrame, binary: bool = False, ties: Ties = "item") -> Self:
        """From user, item, value and perhaps time and session. `ties` orders equal times."""
        user_ids, item_ids, arrays, details = index_rows(rows, ties)
        return cls.from_arrays(user_ids, item_ids, arrays | {"binary": np.array(binary)}, details)

    def arrays(self) -> Arrays:
        """Everything but the ids, the details and the attributes, for storing."""
        rows: Arrays = {"indptr": self.indptr, "items": self.items, "values": self.values}
        others: dict[str, Any] = {"binary": self.binary, "times": self.times, "now": self.now}
        others |= {"new_items": self.new_items or None, "sessions": self.sessions}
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
        binary = bool(arrays["binary"])
        new_items = int(arrays.get("new_items", 0))
        sessions = arrays.get("sessions")
        return cls(
            user_ids, item_ids, *rows, new_items, details, binary, now, attributes, None, sessions
        )

    def to_rows(self) -> pl.DataFrame:
        rows = super().to_rows()
        return (
            rows if self.sessions is None else rows.with_columns(session=pl.Series(self.sessions))
        )

    @property
    def n_users(self) -> int:
        return self.count

    @cached_property
    def item_attributes(self) -> pl.DataFrame:
        """A row for each of `item_ids`: its `id`, and its attributes or nulls."""
        return (self.attributes or Attributes()).of_items(self.item_ids)

    @cached_property
    def user_attributes(self) -> pl.DataFrame:
        """The same, for `user_ids`."""
        return (self.attributes or Attributes()).of_users(self.user_ids)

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

    @cached_property
    def end(self) -> int:
        """The time of the last row, stray times aside; 0 without times."""
        return 0 if self.times is None else usual_times(self.times)[1]

    @cached_property
    def session_starts(self) -> Int64Array:
        """For each row, the first row of its session."""
        assert self.sessions is not None
        return self.first_rows(self.sessions)

    @cached_property
    def by_session(self) -> Self:
        """One group for each session, so a user's id may stand several times."""
        firsts, lengths = np.unique(self.session_starts, return_counts=True)
        order = np.argsort(self.session_starts, kind="stable")
        return self._with_rows(order, lengths, self.user_ids.gather(self.groups()[firsts]))

    def ages(self) -> Indices:
        """For each row, how many rows its user has after it."""
        ages = np.repeat(self.indptr[1:].astype(np.int32), self.lengths)
        ages -= np.arange(1, len(self) + 1, dtype=np.int32)
        return ages

    @cached_property
    def matrix(self) -> csr_array:
        """R: users × items, with repeated pairs summed."""
        return transposed(self.by_item())

    def by_item(self, binary: bool = False) -> csr_array:
        """A new Rᵀ. Transposing is a counting sort, which puts repeated pairs side by side."""
        if len(self) > np.iinfo(np.int32).max:
            raise InputError("a model takes up to 2.1 billion rows. Set `max_history` or `filter`.")
        rows = (self.values, self.items, self.indptr.astype(np.int32))
        by_item = transposed(csr_array(rows, shape=(self.n_users, self.n_items)))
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
        lengths = self.count_by_group(keep)
        kept = self._with_rows(keep, lengths[lengths > 0], self.user_ids.filter(lengths > 0))
        used = count(kept.items, self.n_items) > 0
        new_index = np.cumsum(used, dtype=np.int32) - np.int32(1)
        item_ids = self.item_ids.filter(used)
        items = kept.items if used.all() else selected(new_index, kept.items)
        return replace(kept, item_ids=item_ids, items=items, new_items=0)

    def in_own_order(self, ties: Ties) -> Self:
        """As if these were all the rows. One id elsewhere that is no number changes the order."""
        if all(ascending(ids).equals(ids) for ids in (self.user_ids, self.item_ids)):
            return self
        ordered = self.from_rows(self.to_rows(), self.binary, ties)
        return replace(ordered, attributes=self.attributes, returns=self.returns)

    def knowing_returns(self, before: int | pl.Expr) -> Self:
        """Without the returns that came at that moment or later."""
        if self.returns is None:
            return self
        known = self.returns.filter(pl.col("returned") < before)
        return replace(self, returns=known if len(known) else None)

    def after_returns(self) -> Self:
        """Without the rows of which nothing is left."""
        if self.returns is None:
            return self
        shrunk = self.shrunk_by_returns()
        return shrunk.where(shrunk.values > 0)

    def shrunk_by_returns(self) -> Self:
        """A row that was returned in part shrinks, with its weight; if in full, to 0."""
        if self.returns is None:
            return self
        left = shares_left(self, self.returns)
        details = self.details
        if details is not None and WEIGHT in details:
            details = details.with_columns(details[WEIGHT] * pl.Series(left))
        values = self.values * (left > 0 if self.binary else left)
        return replace(self, values=values, details=details, returns=None)

    def positions(self, user_ids: pl.Series) -> Indices:
        """Where these users are; `n_users` for one who is not here. It indexes every user's id."""
        return index_of(user_ids, self.user_ids).fill_null(self.n_users).to_numpy()

    def shuffle_ties(self, seed: int) -> Self:
        """The same rows, with each user's equal times in a random order."""
        if self.times is None:
            return self
        lots = np.random.default_rng(seed).random(len(self))
        return self.reordered(np.lexsort((lots, self.times, self.groups())))

    def _with_rows(
        self, rows: NDArray[Any] | slice, lengths: Int64Array, user_ids: pl.Series
    ) -> Self:
        kept = super()._with_rows(rows, lengths, user_ids)
        return (
            kept if self.sessions is None else replace(kept, sessions=selected(self.sessions, rows))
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
            self.new_items,
            binary=self.binary,
            now=self.now,
            attributes=self.attributes,
            sessions=None if self.sessions is None else read_only(self.sessions),
        )


class _ReadOnly(Interactions):
    @cached_property
    def matrix(self) -> csr_array:
        matrix = super().matrix
        for array in (matrix.data, matrix.indices, matrix.indptr):
            array.flags.writeable = False
        return matrix


@kernel
def _count_users(indptr: Int64Array, items: Indices, n_items: int) -> Float64Array:
    counts = np.zeros(n_items)
    last_user = np.full(n_items, -1, np.int32)
    for user in range(len(indptr) - 1):
        for item in items[indptr[user] : indptr[user + 1]]:
            counts[item] += last_user[item] != user
            last_user[item] = user
    return counts
