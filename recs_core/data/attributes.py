"""What is known about items and users, apart from their rows."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import polars as pl

ID, AVAILABLE = "id", "(available)"


@dataclass(frozen=True, eq=False)
class Attributes:
    """Each table has the column `id`, in ascending order.

    Any other holds text, numbers (Float64), lists of text, or embeddings (arrays of Float32).
    """

    items: pl.DataFrame | None = None
    """It may say from when an item is `AVAILABLE`, in nanoseconds since the epoch."""
    users: pl.DataFrame | None = None
    from_log: pl.DataFrame | None = None
    """What each item's first row says of it."""

    @classmethod
    def of(cls, tables: Mapping[str, pl.DataFrame]) -> Self | None:
        return cls(**tables) if tables else None

    def tables(self) -> dict[str, pl.DataFrame]:
        tables = {name: getattr(self, name) for name in TABLES}
        return {name: table for name, table in tables.items() if table is not None}

    def known(self, train_items: pl.Series, before: int | None) -> Self:
        """Without the items that no one could have known of when the train rows ended."""
        items = self.items
        from_log = self.from_log
        has_rows = pl.col(ID).is_in(train_items.implode())
        if items is not None and AVAILABLE in items and before is not None:
            items = items.filter(has_rows | (pl.col(AVAILABLE) < before).fill_null(True))
        from_log = None if from_log is None else from_log.filter(has_rows)
        return replace(self, items=items, from_log=from_log)

    def without(self, items: pl.Series) -> Self:
        is_gone = pl.col(ID).is_in(items.implode())
        return self if self.items is None else replace(self, items=self.items.remove(is_gone))

    def without_users(self, ids: Collection[str]) -> Self:
        if self.users is None or not (is_gone := self.users[ID].is_in(list(ids))).any():
            return self
        return replace(self, users=self.users.filter(~is_gone))

    def without_columns(self, names: Collection[str]) -> Self:
        """Of the items."""
        tables = {name: table for name, table in self.tables().items() if name != "users"}
        fewer = {name: table.drop(*names, strict=False) for name, table in tables.items()}
        return replace(self, **fewer) if names else self

    def new_items(self, train_items: pl.Series) -> pl.Series:
        listed = train_items if self.items is None else self.items[ID]
        return listed.filter(~listed.is_in(train_items.implode()))

    def of_items(self, ids: pl.Series) -> pl.DataFrame:
        return _aligned(ids, self.items, self.from_log).drop(AVAILABLE, strict=False)

    def of_users(self, ids: pl.Series) -> pl.DataFrame:
        return _aligned(ids, self.users)

    @cached_property
    def user_rows(self) -> dict[str, int]:
        """Where each user is in `users`."""
        return {} if self.users is None else {id_: row for row, id_ in enumerate(self.users[ID])}


TABLES = ("items", "users", "from_log")


def _aligned(ids: pl.Series, *tables: pl.DataFrame | None) -> pl.DataFrame:
    rows = ids.to_frame(ID)
    for table in (table for table in tables if table is not None):
        rows = rows.join(table, ID, "left", suffix=" in the log", maintain_order="left")
    return rows
