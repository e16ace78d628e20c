"""From tables about items and users, as people keep them, to `Attributes`."""

import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, replace

import numpy as np
import polars as pl

from recs_core.data.attributes import AVAILABLE, ID, Attributes
from recs_core.data.cells import as_ids, as_numbers, as_text
from recs_core.data.columns import find_column, normalize_header
from recs_core.data.details import SEVERAL
from recs_core.data.durations import DAY, NEVER
from recs_core.data.erased import Erased
from recs_core.data.indexing import ascending
from recs_core.data.interactions import Interactions
from recs_core.data.labels import labels
from recs_core.data.sessions import are_guests
from recs_core.data.settings import LogSettings
from recs_core.errors import InputError
from recs_core.notes import Note
from recs_core.reading.cleaning.cleaner import Log
from recs_core.reading.cleaning.roles import HEAD_ROWS, candidates
from recs_core.reading.cleaning.times import as_times, holds_times

_CODE = r"(?i:(^|[\W_])(id|no|nr|key))$|[a-z](Id|ID)$|(?i:code|zip)$"
"""Such a column's numbers are names, and have no order."""
_SUMS = r"(?i)^((grand )?totals?|sum):?$"
_CURRENCY = r"^\p{Sc}\s*|\s*\p{Sc}$"
_MISSING = ["na", "n/a", "nan", "null", "none"]
_ELEMENT = r""""(?:[^"\\]|\\.)*"|'(?:[^'\\]|\\.)*'|[^,\[\]\s][^,\[\]]*"""
_MOST_LABELS = 8
"""Longer lists of fractions are meant as embeddings, even if their lengths differ."""
_MOST_ROWS_AN_ID = 1.25


@dataclass(frozen=True)
class AttributeTables:
    """The tables as they were given."""

    items: pl.DataFrame | None = None
    users: pl.DataFrame | None = None

    def for_log(self, settings: LogSettings) -> LogSettings:
        """Without the segments that come from these tables."""
        theirs = {name for name, _, _ in self._segments(settings)}
        return settings.model_copy(
            update={"segments": [name for name in settings.segments if name not in theirs]}
        )

    def describe(
        self, rows: Interactions, log: Log, settings: LogSettings
    ) -> tuple[Interactions, list[Note]]:
        """The rows with their attributes and segments, and notes on what was matched."""
        tables = {}
        notes = list[Note]()
        if settings.available and (self.items is None or "time" not in log.roles):
            raise InputError("`available` needs an `items` table, and a log with a time column.")
        user_ids = rows.user_ids.filter(~are_guests(rows.user_ids))
        for role, ids in (("item", rows.item_ids), ("user", user_ids)):
            if (given := getattr(self, f"{role}s")) is not None:
                try:
                    is_dated = role == "item" and "time" in log.roles
                    table = _typed(given, _id_column(given, role, log), is_dated, settings)
                    tables[f"{role}s"] = unique = _each_id_once(table)
                    _refuse_long_form(table, unique)
                    notes += _account(role, unique, len(table) - len(unique), ids)
                except InputError as error:
                    raise InputError(f"the {role} table: {error}") from None
        if log.first_rows is not None:
            tables["from_log"] = _each_id_once(_typed(log.first_rows, ID, False, settings))
        if not tables:
            return rows, []
        return self.with_segments(replace(rows, attributes=Attributes(**tables)), settings), notes

    def without(self, erased: Erased, log: Log) -> "AttributeTables":
        if (users := self.users) is None or not erased.hashes:
            return self
        ids = as_ids(users[_id_column(users, "user", log)])
        return replace(self, users=users.filter(~erased.among(ids)))

    def with_segments(self, rows: Interactions, settings: LogSettings) -> Interactions:
        segments = []
        for _, role, column in self._segments(settings):
            table = rows.item_attributes if role == "item" else rows.user_attributes
            names = labels(table[find_column(column, table.columns)]).list.join(SEVERAL)
            names = names.replace("", None).fill_null("(empty)").alias(f"{column}=")
            segments.append(names.gather(rows.items if role == "item" else rows.groups()))
        if not segments:
            return rows
        known = [] if rows.details is None else rows.details.get_columns()
        return replace(rows, details=pl.DataFrame([*known, *segments]))

    def _segments(self, settings: LogSettings) -> Iterator[tuple[str, str, str]]:
        """Each one's name in the settings, its role and its column."""
        columns = {
            normalize_header(column): (role, column)
            for role, table in (("item", self.items), ("user", self.users))
            for column in (() if table is None else table.columns)
        }
        for name in dict.fromkeys(settings.segments):
            if found := columns.get(normalize_header(name)):
                yield name, *found


def _id_column(table: pl.DataFrame, role: str, log: Log) -> str:
    if table.is_empty() or table.width < 2:
        raise InputError(f"it needs a row for each {role}, with its id and at least one attribute.")
    plain = {normalize_header(column): column for column in table.columns}
    as_in_log = re.sub(r"^column \d+$", ID, log.roles[role])  # a position says nothing here
    named = [plain[name] for name in (normalize_header(as_in_log), ID) if name in plain]
    return [*named, *next(iter(candidates(role, table.columns)), ()), *table.columns][0]


def _typed(table: pl.DataFrame, ids: str, is_dated: bool, settings: LogSettings) -> pl.DataFrame:
    table = _only_entries(table.with_columns(as_ids(table[ids])), ids)
    columns = [table[ids].alias(ID)]
    others = table.drop(ids)
    if is_dated and (since := _available_column(others, settings)):
        columns.append(_moments(others[since], settings).alias(AVAILABLE))
        others = others.drop(since)
    attributes = (_attribute(each) for each in others if each.name != ID and each.count())
    return pl.DataFrame([*columns, *(each for each in attributes if each.count())])


def _only_entries(table: pl.DataFrame, ids: str) -> pl.DataFrame:
    """Without what a spreadsheet may have around them: rows with no id, and a last one of sums."""
    entries = table.filter(table[ids].is_not_null())
    ends_with_sums = entries[ids].tail(1).str.contains(_SUMS).any()
    return entries[:-1] if ends_with_sums else entries


def _available_column(table: pl.DataFrame, settings: LogSettings) -> str | None:
    if settings.available:
        return find_column(settings.available, table.columns)
    usual = r"available(from|since|at|on)"
    return next((c for c in table.columns if re.fullmatch(usual, normalize_header(c))), None)


def _moments(cells: pl.Series, settings: LogSettings) -> pl.Series:
    """They may be years, or written as the log's times are. The year 9999 means never."""
    text = _without_missing(as_text(cells)).str.replace(r"^(\d{4})$", "${1}-01-01")
    text = text.zip_with(~(never := text.str.contains(r"\b9999\b").fill_null(False)), text.clear(1))
    try:
        moments = as_times(text, LogSettings(time_format=settings.time_format))
    except InputError:
        moments = as_times(text, LogSettings())
    return moments.set(never, NEVER)


def _without_missing(text: pl.Series) -> pl.Series:
    return text.zip_with(~text.str.to_lowercase().is_in(_MISSING), text.clear(1))


def _attribute(cells: pl.Series) -> pl.Series:
    if cells.dtype in (pl.List, pl.Array):
        if cells.explode(empty_as_null=True).dtype.is_nested():
            raise InputError(f"{cells.name!r} holds lists within lists. Flatten it, or drop it.")
        return _listed(cells.cast(pl.List(pl.String)))
    text = as_text(cells).alias(cells.name)
    given = (known := _without_missing(text)).drop_nulls()
    with suppress(InputError):
        dates = cells if cells.dtype.is_temporal() else known
        if holds_times(dates.drop_nulls().head(HEAD_ROWS), numbers_too=False):
            return (as_times(dates, LogSettings()) / DAY).alias(cells.name)
    if len(given) and given.str.contains(r"(?s)^\[.*\]$").all():
        if given.str.contains(r"^[\[\]\d\s,.eE+-]*$").all():  # NumPy prints no commas
            known = known.str.replace_all(r"\s+", ",")
        return _listed(known.str.extract_all(_ELEMENT))
    if given.str.contains("|", literal=True).sum() > len(given) / 100:
        return _listed(known.str.split("|"))
    if not (re.search(_CODE, cells.name) or given.str.contains(r"^0\d").any()):
        with suppress(InputError):
            amounts = known.str.normalize("NFKC").str.replace(_CURRENCY, "")
            return as_numbers(amounts, LogSettings()).alias(cells.name)
    return text


def _listed(lists: pl.Series) -> pl.Series:
    """Lists of one length that hold fractions are embeddings, and any others are labels."""
    element = pl.element().str.strip_chars("'\" \t\n")
    lists = lists.list.eval(element.filter(element != ""))
    lengths = lists.list.len().fill_null(0)
    numbers = lists.explode(empty_as_null=True).drop_nulls().cast(pl.Float32, strict=False)
    if numbers.has_nulls() or (numbers == numbers.floor()).all():
        return lists.fill_null([])
    if len(widths := lengths.filter(lengths > 0).unique().sort()) > 1:
        if widths[-1] <= _MOST_LABELS:
            return lists.fill_null([])
        raise InputError(
            f"the embeddings in {lists.name!r} have from {widths[0]} to {widths[-1]} numbers. "
            "Give them all one length."
        )
    if not numbers.is_finite().all():
        raise InputError(f"the embeddings in {lists.name!r} hold a number that is not finite.")
    vectors = np.zeros((len(lists), widths[0]), np.float32)
    vectors[(lengths > 0).to_numpy()] = numbers.to_numpy().reshape(-1, widths[0])
    return pl.Series(lists.name, vectors)


def _each_id_once(table: pl.DataFrame) -> pl.DataFrame:
    first = table.unique(ID, keep="first", maintain_order=True)
    return ascending(first[ID]).to_frame(ID).join(first, ID, maintain_order="left")


def _refuse_long_form(table: pl.DataFrame, unique: pl.DataFrame) -> None:
    """Only an id's first row counts, which suits a few slips, but not a row for each property."""
    if len(unique) < len(table) and table.n_unique() > _MOST_ROWS_AN_ID * len(unique):
        raise InputError(
            f"its {len(table):,} rows have only {len(unique):,} ids, and an id's rows differ. "
            "Give each id one row, with a column for each property."
        )


def _account(role: str, table: pl.DataFrame, repeats: int, ids: pl.Series) -> list[Note]:
    if not (matched := int(ids.is_in(table[ID].implode()).sum())):
        raise InputError(
            f"none of its ids, such as {table[ID].first()!r}, is in the log, whose {role}s are "
            f"like {ids[0]!r}. Head its id column as the log's is, and write the ids the same way."
        )
    kinds = {pl.String: "text", pl.Float64: "numbers", pl.List: "lists", pl.Array: "embeddings"}
    columns = ", ".join(
        f"{name} ({kinds[kind.base_type()]})"
        for name, kind in table.drop(ID, AVAILABLE, strict=False).schema.items()
    )
    missing, rowless = len(ids) - matched, len(table) - matched
    notes = [
        f"The {role} table has {len(table):,} {role}s, with {columns}.",
        repeats and f"{repeats:,} of its rows repeat an id. The first row of each id counts.",
        missing and f"{missing:,} of the log's {len(ids):,} {role}s are not in the {role} table.",
        rowless and f"{rowless:,} {role}s of the {role} table are not in the log.",
    ]
    return [
        *(Note("attributes", str(note)) for note in notes if note),
        *_stray_text(role, table.drop(ID)),
    ]


def _stray_text(role: str, table: pl.DataFrame) -> Iterator[Note]:
    for cells in table.select(pl.col(pl.String)):
        given = cells.drop_nulls()
        words = given.filter(~given.str.contains(r"^[-+]?[0-9.,]+$"))
        if 0 < len(words) <= len(given) / 4 and not re.search(_CODE, cells.name):
            yield Note.warning(
                "stray_text",
                f"{cells.name!r} in the {role} table is mostly numbers, but is read as "
                f"text, since it has {words[0]!r}. Empty such cells to have it read as numbers.",
            )
