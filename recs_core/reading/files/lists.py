"""Candidate lists that another system made."""

from contextlib import suppress
from urllib.parse import unquote

import polars as pl

from recs_core.data.cells import as_ids, as_numbers, refuse_any
from recs_core.data.columns import find_column
from recs_core.data.settings import Column, LogSettings
from recs_core.errors import InputError
from recs_core.reading.cleaning.roles import candidates
from recs_core.reading.cleaning.times import are_dates, as_times
from recs_core.reading.files.file_set import FileSet

_NEEDS = "Lists need columns headed user and item, and may have rank or score; or be a TREC run."
_NAME_THE_TIME = 'Name the column with the generator\'s `time`, or set that to "none".'
_TREC = {"user": "column 1", "item": "column 3", "score": "column 5"}


def read_lists(path: str, time: Column = None, timezone: str = "UTC") -> pl.DataFrame:
    """user and item, each list's best first: by rank, else by score, else as in the file.

    With a time column, a user may have several lists, and each says when it was `served`.
    As in trec_eval, a TREC run goes by its scores alone, and equal ones by descending item id.
    """
    files = FileSet(path, LogSettings(layout="rows"), _NEEDS)
    table = files.first
    is_trec = not table.has_header and len(table.columns) == 6 and table.separator in (" ", "\t")
    with files.locating():
        roles = _TREC if is_trec else _roles(table.columns, has_header=table.has_header)
        timed = _time_column(table.columns, time)
    frame = files.load([*roles.values(), *filter(None, [timed])])
    with files.locating():
        if frame.is_empty():
            raise InputError(f"there are no rows. {_NEEDS}")
        lists = pl.DataFrame({role: _cells(role, frame[name]) for role, name in roles.items()})
        if timed:
            lists = _with_times(lists, frame[timed], timezone)
    order = [role for role in ("user", "served", "rank", "score") if role in lists]
    order += ["item"] * is_trec
    descending = [role in ("score", "item") for role in order]
    lists = lists.sort(order, descending=descending, maintain_order=True)
    lists = lists.drop("rank", "score", strict=False)
    return (
        lists.with_columns(_decoded(lists["user"]), _decoded(lists["item"])) if is_trec else lists
    )


def has_list_times(path: str, time: Column) -> bool:
    with suppress(InputError, OSError):
        return bool(_time_column(FileSet(path, LogSettings(layout="rows"), "").first.columns, time))
    return False


def _time_column(columns: list[str], given: Column) -> str | None:
    if given is not None:
        return None if given == "none" else find_column(given, columns)
    best = next(iter([*candidates("served", columns), *candidates("time", columns)]), [])
    if len(best) > 1:
        raise InputError(f"cannot tell the lists' time among: {', '.join(best)}. {_NAME_THE_TIME}")
    return best[0] if best else None


def _with_times(lists: pl.DataFrame, cells: pl.Series, timezone: str) -> pl.DataFrame:
    """A list with only a date may have been made after any of that day's rows."""
    times = as_times(cells, LogSettings(timezone=timezone))
    refuse_any(times.is_null(), cells.cast(pl.String).fill_null(""), "is an empty time.")
    if are_dates(cells, times):
        last_second = times.cast(pl.Datetime("ns")).dt.offset_by("23h59m59s")
        times = as_times(last_second, LogSettings(timezone=timezone)) + (10**9 - 1)
    lists = lists.with_columns(served=times)
    if "rank" in lists:
        tops = lists.group_by("user", "served").agg(pl.min("rank"))["rank"]
        if 2 * (tops == tops.min()).sum() <= len(tops):
            raise InputError(f"the rows of one list differ in {cells.name!r}. {_NAME_THE_TIME}")
    return lists


def _roles(columns: list[str], *, has_header: bool) -> dict[str, str]:
    if not has_header:
        if len(columns) != 2:
            raise InputError(f"without a header, a rank cannot be told from a score. {_NEEDS}")
        return {"user": columns[0], "item": columns[1]}
    roles: dict[str, str] = {}
    for role in ("user", "item", "rank", "score"):
        best = next(iter(candidates(role, columns)), [])
        if len(best) > 1 or (not best and role in ("user", "item")):
            raise InputError(
                f"cannot tell the {role} among: {', '.join(best or columns)}. {_NEEDS}"
            )
        if best:
            roles[role] = best[0]
    return roles


def _cells(role: str, cells: pl.Series) -> pl.Series:
    if role == "score":  # an infinite score still has a place in the order
        numbers = cells.cast(pl.Float64, strict=False)
        if numbers.is_infinite().any() and numbers.is_not_nan().fill_null(False).all():
            return numbers
    parsed = as_ids(cells) if role in ("user", "item") else as_numbers(cells, LogSettings())
    refuse_any(parsed.is_null(), parsed.cast(pl.String).fill_null(""), f"is an empty {role}.")
    return parsed


def _decoded(ids: pl.Series) -> pl.Series:
    encoded = ids.filter(ids.str.contains("%", literal=True)).unique()
    return ids.replace({text: unquote(text) for text in encoded}) if len(encoded) else ids
