"""Keep the rows that can be used, and count the others by reason."""

from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import polars as pl

from recs_core.data.cells import CellError, as_ids, as_numbers, as_text, refuse_any
from recs_core.data.filtering import filter_columns, passes
from recs_core.data.nesting import explode, flatten, split_lists
from recs_core.data.roles import HEAD_ROWS, candidates, find_roles
from recs_core.data.settings import IN_SETTINGS, LogSettings
from recs_core.data.times import as_times
from recs_core.errors import InputError

SPLIT_NEEDS = "A split needs at least one user with two rows, each with a user and an item."
MAX_VALUE = 1e12

_LARGE_SHARE = 0.1
_GUESSED = "It was taken as the time of the event. If it is not, pass --time none."
_HINTS = {
    "empty user": "if they are not anonymous events, choose another column with --user",
    "empty item": "if they are not events without an item, choose another column with --item",
    "empty value": "--value none keeps them",
    "value <= 0": "if they are interactions too, --value none keeps them",
    "empty time": "--time none keeps them",
    "event type without a weight": f"add their types to event_weights {IN_SETTINGS}",
}


@dataclass(frozen=True)
class Log:
    """Clean rows, and the account of how they were got."""

    rows: pl.DataFrame
    """user, item (String), value (Float64, > 0) and, given the role, time (Int64 ns, UTC)."""
    columns: list[str]
    """All that the input has, in use or not."""
    roles: dict[str, str]
    rows_read: int
    dropped: dict[str, int]
    """Rows by reason. Each is counted once, under the first reason that applies."""
    notes: tuple[str, ...]

    def following(self, train: "Log") -> "Log":
        """This held-out log, with times that are only positions put after those of `train`."""
        if "time" in self.roles or "time" not in self.rows or "time" not in train.rows:
            return self
        later = pl.col("time") + train.rows.select(pl.max("time")).item() + 1
        return replace(self, rows=self.rows.with_columns(later))

    def describe_roles(self) -> str:
        return ", ".join(f"{role} = {column}" for role, column in self.roles.items())


def dropped_notes(dropped: Mapping[str, int]) -> list[str]:
    return [f"Dropped {count:,} rows: {reason}." for reason, count in dropped.items()]


class _RowMask:
    """Marks rows instead of removing them, so that an error can still name its row."""

    def __init__(self, height: int) -> None:
        self.kept = pl.repeat(True, height, eager=True)
        self.dropped: Counter[str] = Counter()

    def drop(self, reason: str, rows: pl.Series) -> bool:
        """Drop those of `rows` that are still kept, and say whether there were any."""
        rows = self.kept & rows.fill_null(False)
        if count := int(rows.sum()):
            self.dropped[reason] += count
            self.kept &= ~rows
        return count > 0

    def only_kept(self, cells: pl.Series) -> pl.Series:
        """The cells, null in dropped rows."""
        return cells.zip_with(self.kept, cells.clear(1)) if self.dropped else cells

    def parse(self, cells: pl.Series, parser: Callable[[pl.Series], pl.Series]) -> pl.Series:
        """Dropped rows may help to settle a format, but are no reason to refuse a log."""
        try:
            return parser(cells)
        except CellError:
            if not self.dropped:
                raise
        return parser(self.only_kept(cells))


def clean(frame: Any, settings: LogSettings | None = None) -> Log:
    """The usable rows of a Polars or pandas frame. Repeated pairs stay separate rows."""
    settings = settings or LogSettings()
    table = flatten(frame.lazy() if hasattr(frame, "lazy") else _from_pandas(frame).lazy())
    head = table.head(HEAD_ROWS).collect()
    roles, notes = find_roles(head, settings)
    needed = table.select(needed_columns(head.columns, roles, settings)).collect()
    return clean_columns(needed, head.columns, roles, settings, notes)


def needed_columns(
    columns: Sequence[str], roles: dict[str, str], settings: LogSettings
) -> list[str]:
    """The columns that `clean_columns` looks at."""
    needed = {*roles.values(), *filter_columns(settings.filter, columns).values()}
    return [column for column in columns if column in needed]


def clean_columns(
    frame: pl.DataFrame,
    columns: list[str],
    roles: dict[str, str],
    settings: LogSettings,
    notes: Sequence[str],
) -> Log:
    """`clean`, once the roles are known. `frame` has those of the `columns` that are needed."""
    if frame.is_empty():
        raise InputError(f"there are no rows. {SPLIT_NEEDS}")
    items = split_lists(frame[roles["item"]], settings.item_separator)
    frame, origins = explode(frame.with_columns(items), roles.values())
    time = roles.get("time", "")
    is_named = settings.time is not None or candidates("time", [time]) or time == "column 4"
    guessed = "" if is_named else time
    try:
        rows, dropped = _usable_rows(frame, roles, settings)
    except CellError as error:
        hint = f" {_GUESSED}" if guessed and f"column {guessed!r}" in error.problem else ""
        raise CellError(origins[error.row], error.problem + hint) from None
    if guessed and rows.n_unique(["item", "time"]) == rows["item"].n_unique() < len(rows) / 2:
        raise InputError(f"each item has one date in {guessed!r}. {_GUESSED}")
    hints = [
        f"dropped {count / frame.height:.0%} of the rows ({reason}): {_HINTS[reason]}"
        for reason, count in dropped.items()
        if reason in _HINTS and count >= _LARGE_SHARE * frame.height
    ]
    if rows.is_empty():
        counts = ", ".join(f"{reason}: {count:,}" for reason, count in dropped.items())
        raise InputError("; ".join([f"no row is left ({counts})", *hints]) + f". {SPLIT_NEEDS}")
    notes = (*notes, *hints, *_role_warnings(rows, roles))
    return Log(rows, columns, roles, frame.height, dropped, notes)


def _usable_rows(
    frame: pl.DataFrame, roles: dict[str, str], settings: LogSettings
) -> tuple[pl.DataFrame, dict[str, int]]:
    mask = _RowMask(frame.height)
    user, item = as_ids(frame[roles["user"]]), as_ids(frame[roles["item"]])
    mask.drop("repeated header", (user == roles["user"]) & (item == roles["item"]))
    if settings.filter:
        cells = pl.DataFrame([mask.only_kept(column) for column in frame])
        mask.drop("excluded by filter", ~passes(cells, settings, roles.get("time")))
    mask.drop("empty user", user.is_null())
    mask.drop("empty item", item.is_null())
    rows = pl.DataFrame({"user": user, "item": item})
    rows = rows.with_columns(value=_values(frame, roles, settings, mask))
    if "time" in roles:
        times = mask.parse(frame[roles["time"]], lambda cells: as_times(cells, settings))
        rows = rows.with_columns(time=times)
        mask.drop("empty time", rows["time"].is_null())
    elif settings.ties == "row":  # the position is the time, at one row a second
        rows = rows.with_columns(time=pl.int_range(pl.len(), dtype=pl.Int64) * 10**9)
    return rows.filter(mask.kept) if mask.dropped else rows, dict(mask.dropped)


def _values(
    frame: pl.DataFrame, roles: dict[str, str], settings: LogSettings, mask: _RowMask
) -> pl.Series:
    values = ones = pl.repeat(1.0, frame.height, eager=True)
    if "event" in roles:
        events = as_text(frame[roles["event"]])
        values = events.replace_strict(
            settings.event_weights, default=None, return_dtype=pl.Float64
        )
        mask.drop("event type without a weight", values.is_null())
    if "value" in roles:
        advice = "Correct it, or pass another column or none to --value."
        values = values * mask.parse(
            frame[roles["value"]], lambda cells: as_numbers(cells, settings, advice)
        )
        mask.drop("empty value", values.is_null())
    mask.drop("value <= 0", values <= 0)
    if settings.binarize:
        return ones
    if "value" in roles:
        advice = "Correct it, or pass none to --value, or set `binarize`."
        problem = f"is over {MAX_VALUE:g}, which the models' arithmetic cannot hold. {advice}"
        refuse_any(mask.kept & (values > MAX_VALUE), frame[roles["value"]], problem)
    return values


def _role_warnings(rows: pl.DataFrame, roles: dict[str, str]) -> list[str]:
    """Notes on columns that can be read, but may have been given the wrong role."""
    warnings = []
    if "value" in roles and (rows["value"] > 1e8).all():
        warnings.append(
            f"the values in {roles['value']!r} look like times; if so, pass it to --time"
        )
    if "time" in roles and (rows["time"].abs() < 10**17).all():
        warnings.append(f"the times in {roles['time']!r} are before 1974: only their order is sure")
    return warnings


def _from_pandas(frame: Any) -> pl.DataFrame:
    if not hasattr(frame, "select_dtypes"):
        raise InputError(f"expected a Polars or pandas frame, not {type(frame).__name__}.")
    if not frame.columns.is_unique:
        raise InputError("two columns of the frame have the same name. Rename one.")
    has_time = candidates("time", list(map(str, frame.columns)))
    for level, name in () if has_time else enumerate(frame.index.names):
        if (index := frame.index.get_level_values(level)).dtype.kind == "M" and name not in frame:
            frame = frame.assign(**{str(name or "index"): index})
    # Arrow refuses a column of mixed Python objects, such as the ids 7 and "85123A".
    objects = [name for name, kind in frame.dtypes.items() if str(kind) == "object"]
    mixed = {name: "string" for name in objects if not _is_nested(frame[name])}
    return pl.from_pandas(frame.astype(mixed).rename(columns=str))


def _is_nested(cells: Any) -> bool:
    """Whether a pandas column holds lists or dicts that Arrow can give one type."""
    if any(isinstance(cell, list | dict | np.ndarray) for cell in cells.head(HEAD_ROWS)):
        with suppress(TypeError, ValueError, NotImplementedError, OverflowError):
            return pl.Series(pl.from_pandas(cells)).dtype.is_nested()
    return False
