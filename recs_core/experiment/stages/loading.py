"""Reading the log, its attributes and its titles."""

from collections import Counter
from dataclasses import dataclass, replace

import numpy as np
import polars as pl

from recs_core.data.attributes import ID
from recs_core.data.erased import Erased
from recs_core.data.fingerprint import fingerprint
from recs_core.data.interactions import Interactions
from recs_core.data.sessions import guest_rows
from recs_core.data.settings import LogSettings
from recs_core.experiment.stage import Inputs, Lazy, Output, Stage
from recs_core.notes import Note, dropped_notes
from recs_core.reading.cleaning.account import describe_rows
from recs_core.reading.cleaning.attribute_tables import AttributeTables
from recs_core.reading.cleaning.roles import candidates
from recs_core.reading.sources import Source


@dataclass(frozen=True)
class Loaded:
    rows: Lazy[Interactions]
    test: Lazy[Interactions] | None
    """The user's own held-out rows."""
    fingerprint: str
    rows_read: int
    dropped: dict[str, int]
    guest_rows: int
    """They are kept here, and the placement `user` drops them."""
    columns: str
    layout: tuple[str, ...]
    found: str
    """These three say how the files were read and what they hold. They are not published."""

    def all_rows(self) -> Interactions:
        """With the held-out ones, and after every return."""
        rows = self.rows.load().after_returns()
        if self.test is None:
            return rows
        test = self.test.load().after_returns()
        if test.sessions is not None:  # its numbers must follow those of the train sessions
            test = replace(test, sessions=test.sessions + np.int32(rows.lengths.max()))
        parts = [replace(each, details=None).to_rows() for each in (rows, test)]
        both = pl.concat(parts, how="diagonal")
        if "time" in both.columns:  # held-out rows without a time come last
            last = pl.col("time").fill_null(pl.max("time") + 1)
            both = both.drop("time") if rows.times is None else both.with_columns(last)
        joined = Interactions.from_rows(both, rows.binary, "row")  # each part is in order
        return replace(joined, attributes=rows.attributes)


@dataclass(frozen=True, eq=False)
class Load(Stage[Loaded]):
    """The cleaned rows, with ids indexed, in order of user and time."""

    GROUP = "data"

    log: Source
    test: Source | None
    items: Source | None
    users: Source | None
    settings: LogSettings
    erased: Erased

    def run(self, inputs: Inputs) -> Output[Loaded]:
        tables, missing = self._attribute_tables()
        of_log = tables.for_log(self.settings)
        log = self.log.log(of_log).without(self.erased)
        tables = tables.without(self.erased, log)
        dropped = Counter(log.dropped)
        rows_read = log.rows_read
        test = None
        if self.test:
            test_log = self.test.log(of_log.model_copy(update={"item_columns": []}))
            test_log = test_log.without(self.erased).following(log)
            dropped.update(test_log.dropped)
            rows_read += test_log.rows_read
            test = test_log.indexed(self.settings)
        rows = log.indexed(self.settings)
        log = replace(log, rows=log.rows.clear())  # their memory is needed
        rows, matched = tables.describe(rows, log, self.settings)
        if test is not None:
            described = replace(test, attributes=rows.attributes)
            test = replace(tables.with_segments(described, self.settings), attributes=None)
        found, oddities = describe_rows(log, rows)
        loaded = Loaded(
            Lazy.of(rows),
            None if test is None else Lazy.of(test),
            fingerprint(rows) if test is None else fingerprint(rows, test),
            rows_read,
            dict(dropped),
            sum(guest_rows(each) for each in filter(None, [rows, test])),
            f"Columns: {log.describe_roles()}.",
            log.notes,
            found,
        )
        return Output(loaded, [*dropped_notes(dropped), *oddities, *matched, *missing])

    def _attribute_tables(self) -> tuple[AttributeTables, list[Note]]:
        items = self.items.attributes(self.settings.item) if self.items else None
        users = self.users.attributes(self.settings.user) if self.users else None
        missing = [
            Note.warning(
                "no_attributes",
                f"this copy of MovieLens lacks its file of {what}, so they have no attributes. Put "
                "it beside the ratings, or clear the download cache.",
            )
            for what, source, table in (("items", self.items, items), ("users", self.users, users))
            if source and table is None
        ]
        return AttributeTables(items, users), missing


@dataclass(frozen=True, eq=False)
class Titles(Stage[pl.DataFrame]):
    """Item titles, for the report."""

    GROUP = "results"

    rows: Stage[Loaded]
    log: Source
    titles: Source | None
    has_item_attributes: bool
    settings: LogSettings

    def run(self, inputs: Inputs) -> Output[pl.DataFrame]:
        tables = self.titles.titles() if self.titles else []
        if not self.titles and self.has_item_attributes:
            tables = _title_columns(inputs[self.rows].rows.load())
        tables = tables or self.log.titles_in_log(self.settings)
        table = pl.concat(tables or [pl.DataFrame(schema={"item": str, "title": str})])
        return Output(table.unique("item", keep="first", maintain_order=True))


def _title_columns(rows: Interactions) -> list[pl.DataFrame]:
    return [
        table.select(item=ID, title=named[0][0]).drop_nulls()
        for what, table in rows.attribute_tables().items()
        if what != "users" and (named := candidates("title", table.select(pl.col(str)).columns))
    ]
