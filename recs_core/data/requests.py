"""What a retriever is given, and what it should find. A user may make several requests."""

from dataclasses import dataclass, replace
from typing import Any, NamedTuple, Self

import numpy as np
import polars as pl
from numpy.typing import NDArray

from recs_core.data.interactions import Interactions
from recs_core.data.rows import Rows
from recs_core.numerics.arrays import Indices, Mask


@dataclass(frozen=True, eq=False)
class Requests(Rows):
    """Each group of rows is the history of one request, oldest first, over the train items."""

    now: int | None = None
    """When they are made. Without it, each is made at the time of its last row."""
    train_users: Indices | None = None
    """If the histories are the users' own train rows, each one's place among the train users."""

    @classmethod
    def of_train_users(cls, train: Interactions) -> Self:
        """One for every train user. It shares their rows, and copies none."""
        rows = (train.indptr, train.items, train.values, train.times)
        users = np.arange(train.n_users, dtype=np.int32)
        return cls(train.user_ids, train.item_ids, *rows, train.new_items, None, train.now, users)

    @classmethod
    def of_users(cls, train: Interactions, user_ids: pl.Series) -> Self:
        """One for each of these users. One who has no train rows is cold."""
        return cls.of_train_users(train).take(train.positions(user_ids), user_ids)

    @property
    def is_cold(self) -> Mask:
        """Which of them have no history."""
        return np.asarray(self.lengths == 0)

    def span(self, groups: slice) -> Self:
        users = None if self.train_users is None else self.train_users[groups]
        return replace(super().span(groups), train_users=users)

    def take(self, groups: NDArray[Any], user_ids: pl.Series | None = None) -> Self:
        users = None if self.train_users is None else self.train_users.take(groups, mode="clip")
        return replace(super().take(groups, user_ids), train_users=users)

    def as_interactions(self, train: Interactions) -> Interactions:
        """The histories as a log like `train`, which is what a user's own generator gets."""
        rows = (self.indptr, self.items, self.values, self.times, self.new_items, None)
        return Interactions(
            self.user_ids, self.item_ids, *rows, train.binary, self.now, train.attributes
        )


class HeldOut(Rows):
    """Each group of rows is what one request wants, with each item once.

    Its items go on from the train items, with those that no retriever can know.
    """


class Batch(NamedTuple):
    """Some requests, and what each of them wants."""

    requests: Requests
    held_out: HeldOut

    def where(self, keep: Mask) -> "Batch":
        kept = np.flatnonzero(keep)
        return Batch(self.requests.take(kept), self.held_out.take(kept))
