"""Keep the rows that can be used, and count the others by reason."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import chain
from typing import Any

import polars as pl

from recs_core.data.cells import AmbiguousCellError, CellError, stack
from recs_core.data.details import is_segment
from recs_core.data.durations import SECOND, nanoseconds
from recs_core.data.erased import Erased
from recs_core.data.indexing import compact_ids
from recs_core.data.interactions import Interactions
from recs_core.data.moments import LAST_POSITION
from recs_core.data.returns import match_returns
from recs_core.data.sessions import parted_by_pauses
from recs_core.data.settings import IN_SETTINGS, LogSettings
from recs_core.errors import InputError
from recs_core.notes import listed
from recs_core.reading.cleaning.details import detail_columns, summed_columns
from recs_core.reading.cleaning.filtering import filter_columns
from recs_core.reading.cleaning.first_rows import FirstRows, item_columns
from recs_core.reading.cleaning.frames import as_frame
from recs_core.reading.cleaning.kept_rows import KeptRows
from recs_core.reading.cleaning.nesting import explode, split_lists
from recs_core.reading.cleaning.order_lines import OrderLines
from recs_core.reading.cleaning.roles import HEAD_ROWS, candidates, find_roles
from recs_core.reading.cleaning.row_rules import RowMask, read_rows

SPLIT_NEEDS = "A split needs at least one user with two rows, each with a user and an item."
CHUNK_ROWS = 1_000_000

_SAMPLE_ROWS = 200
_IDS = "^(user|item|session)$"
_DIFFERENT = (
    "in the rows from here on, a column is not written as it was before. Write it in one way, or "
    f"set `decimal` or `time_format` {IN_SETTINGS}."
)
_LARGE_SHARE = 0.1
_RETURNS = "a return, which cancels earlier purchases"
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
    """user, item (Categorical), value (Float64, > 0) and, given the role, time (Int64 ns, UTC).

    Any session (a hash of its id) and `details` follow.
    """
    columns: list[str]
    """All that the input has, in use or not."""
    roles: dict[str, str]
    rows_read: int
    dropped: dict[str, int]
    """Rows by reason. Each is counted once, under the first reason that applies."""
    notes: tuple[str, ...]
    first_rows: pl.DataFrame | None = None
    """Each item's `id`, and the `item_columns` of its first row."""
    returns: pl.DataFrame | None = None
    """Which of the `rows` were returned, and when."""

    def following(self, train: "Log") -> "Log":
        """This held-out log, with times that are only positions put after those of `train`."""
        if "time" in self.roles or "time" not in self.rows or "time" not in train.rows:
            return self
        later = pl.col("time") + train.rows.select(pl.max("time")).item() + 1
        returns = None if self.returns is None else self.returns.with_columns(later)
        return replace(self, rows=self.rows.with_columns(later), returns=returns)

    def without(self, erased: Erased) -> "Log":
        if not erased.hashes or not (is_erased := erased.among(self.rows["user"])).any():
            return self
        if is_erased.all():
            raise InputError("every user of the log has been erased.")
        returns = self.returns
        if returns is not None:
            returns = returns.filter(~erased.among(returns["user"]))
        dropped = self.dropped | {"erased user": int(is_erased.sum())}
        return replace(self, rows=self.rows.filter(~is_erased), returns=returns, dropped=dropped)

    def indexed(self, settings: LogSettings) -> Interactions:
        """Without times there is no later, so the returns apply at once."""
        rows = Interactions.from_rows(self.rows, bool(settings.binarize), settings.ties or "item")
        rows = replace(rows, returns=self.returns)
        if settings.session_gap:
            rows = parted_by_pauses(rows, nanoseconds(settings.session_gap))
        return rows.after_returns() if rows.times is None else rows

    def describe_roles(self) -> str:
        return ", ".join(f"{role} = {column}" for role, column in self.roles.items())


def clean(frame: Any, settings: LogSettings | None = None) -> Log:
    """The usable rows of a Polars or pandas frame. Repeated pairs stay separate rows."""
    settings = settings or LogSettings()
    whole = as_frame(frame)
    return clean_batches(
        chain([whole.head(CHUNK_ROWS)], whole[CHUNK_ROWS:].iter_slices(CHUNK_ROWS)), settings
    )


def clean_batches(batches: Iterator[pl.DataFrame], settings: LogSettings) -> Log:
    """`clean`, for a log that need not fit in memory as it is given."""
    first = next(batches)
    roles, notes = find_roles(first.head(HEAD_ROWS), settings)
    needed = needed_columns(first.columns, roles, settings)
    cleaner = Cleaner(roles, settings)
    for batch in chain([first], batches):
        cleaner.add(batch[needed])
    return cleaner.finish(first.columns, notes)


def needed_columns(
    columns: Sequence[str], roles: dict[str, str], settings: LogSettings
) -> list[str]:
    """The columns that cleaning looks at."""
    needed = {*roles.values(), *filter_columns(settings.filter, columns).values()}
    needed.update(detail_columns(settings, columns), item_columns(settings, columns))
    return [column for column in columns if column in needed]


class Cleaner:
    """Cleans a log a chunk at a time, and keeps of each row only what `Log` has.

    All of a column settles its format. So some rows of every earlier chunk are read again with each
    new one, and must come out as they did before.
    """

    def __init__(self, roles: dict[str, str], settings: LogSettings) -> None:
        self.roles, self.settings = roles, settings
        time = roles.get("time", "")
        is_named = settings.time is not None or candidates("time", [time]) or time == "column 4"
        self._guessed_time = "" if is_named else time
        self._id_types = defaultdict[str, pl.Categorical](compact_ids)
        self._waiting: list[pl.DataFrame] = []
        self._chunk_rows, self._rows_given, self._rows_read = CHUNK_ROWS, 0, 0
        self._samples: list[pl.DataFrame] = []
        self._samples_as_read: list[pl.DataFrame] = []
        self._parts = KeptRows()
        self._returns: list[pl.DataFrame] = []
        self._dropped = Counter[str]()
        self._first_rows = FirstRows(settings)
        self._order_lines = OrderLines(roles.get("session"))

    def add(self, batch: pl.DataFrame) -> None:
        """`batch` has the `needed_columns`. A `CellError` counts rows from the first batch on."""
        if sum(map(len, self._waiting)) >= self._chunk_rows:
            try:
                self._clean_waiting()
            except AmbiguousCellError:
                self._chunk_rows *= 2
        self._waiting.append(batch)

    def finish(self, columns: list[str], notes: Sequence[str]) -> Log:
        if any(map(len, self._waiting)):
            self._clean_waiting()
        if not self._samples:
            raise InputError(f"there are no rows. {SPLIT_NEEDS}")
        rows = self._parts.table()
        dropped = dict(+self._dropped)
        self._refuse_sparse_guess()
        if self._guessed_time and _dates_items(rows):
            raise InputError(f"each item has one date in {self._guessed_time!r}. {_GUESSED}")
        hints = [
            f"dropped {count / self._rows_read:.0%} of the rows ({reason}): {_HINTS[reason]}"
            for reason, count in dropped.items()
            if reason in _HINTS and count >= _LARGE_SHARE * self._rows_read
        ]
        if rows.is_empty():
            counts = ", ".join(f"{reason}: {count:,}" for reason, count in dropped.items())
            raise InputError("; ".join([f"no row is left ({counts})", *hints]) + f". {SPLIT_NEEDS}")
        notes = (
            *notes,
            *(f"Cleaning {hint}." for hint in hints),
            *_role_warnings(rows, self.roles),
        )
        if filled := self._order_lines.filled:
            columns_filled = listed(map(repr, filled))
            notes += (f"took each order's {columns_filled} from its first line",)
        returns = self._matched_returns(rows)
        if self.settings.binarize:
            rows = rows.with_columns(value=pl.lit(1.0))
        first_rows = self._first_rows.table()
        return Log(rows, columns, self.roles, self._rows_read, dropped, notes, first_rows, returns)

    def _matched_returns(self, purchases: pl.DataFrame) -> pl.DataFrame | None:
        returns = pl.concat(self._returns).select("^(user|item|value|time)$")
        return match_returns(purchases[returns.columns], returns) if len(returns) else None

    def _refuse_sparse_guess(self) -> None:
        """The first rows, by which the column was found, may be unlike the rest."""
        if self.settings.value is None and 2 * self._dropped["empty value"] > self._rows_read:
            raise InputError(
                f"{self.roles['value']!r} looks like the value column, but is empty in most rows. "
                "Pass --value none to keep those rows, or name it with --value to drop them."
            )

    def _clean_waiting(self) -> None:
        given = stack(self._waiting)
        given = self._order_lines.fill(given, self._of_whole_orders(given.columns))
        items = split_lists(given[self.roles["item"]], self.settings.item_separator)
        frame, origins = explode(given.with_columns(items), self.roles.values())
        rows, kept = self._read(frame, origins)
        sample = slice(None, None, len(frame) // _SAMPLE_ROWS + 1)
        self._samples.append(_compacted(frame[sample]))
        self._samples_as_read.append(rows[sample].drop(_IDS).filter(kept[sample]))
        if "time" not in self.roles and self.settings.ties == "row":  # at one row a second
            position = pl.int_range(pl.len(), dtype=pl.Int64) + self._rows_read
            rows = rows.with_columns(time=position * SECOND)
        is_return = kept & (rows["value"] < 0)
        self._first_rows.add(rows, frame, kept & ~is_return)
        texts = ["user", "item", *filter(is_segment, rows.columns)]
        rows = rows.filter(kept).with_columns(pl.col(c).cast(self._id_types[c]) for c in texts)
        self._parts.add(rows.filter(pl.col("value") > 0) if is_return.any() else rows)
        self._returns.append(rows.filter(pl.col("value") < 0))
        self._dropped[_RETURNS] += int(is_return.sum())
        self._order_lines.go_on_from(given)
        self._rows_given += len(given)
        self._rows_read += len(frame)
        self._waiting, self._chunk_rows = [], CHUNK_ROWS

    def _of_whole_orders(self, columns: Sequence[str]) -> list[str]:
        """The columns that may describe an order. An amount would count again on every line."""
        of_lines = [self.roles["item"], self.roles.get("value")]
        of_lines += [*summed_columns(self.settings, columns), *item_columns(self.settings, columns)]
        return [name for name in columns if name not in of_lines]

    def _read(self, frame: pl.DataFrame, origins: Sequence[int]) -> tuple[pl.DataFrame, pl.Series]:
        """Every row of the frame, and whether it is kept."""
        old = sum(map(len, self._samples))
        mask = RowMask(old + len(frame), old)
        differs = CellError(self._rows_given, _DIFFERENT)
        try:
            rows = read_rows(stack([*self._samples, frame]), self.roles, self.settings, mask)
        except CellError as error:
            guessed = self._guessed_time and f"column {self._guessed_time!r}" in error.problem
            row = self._rows_given + origins[max(0, error.row - old)]
            if error.row >= old or isinstance(error, AmbiguousCellError):
                raise type(error)(row, error.problem + f" {_GUESSED}" * bool(guessed)) from None
            raise differs from None
        again = rows[:old].drop(_IDS).filter(mask.kept[:old])
        if old and not again.equals(pl.concat(self._samples_as_read)):
            raise differs
        self._dropped += mask.dropped
        return rows[old:], mask.kept[old:]


def _compacted(sample: pl.DataFrame) -> pl.DataFrame:
    """A copy, since a few cells of text would keep all the text of their chunk in memory."""
    return pl.read_ipc(sample.write_ipc(None, compat_level=pl.CompatLevel.oldest()).getvalue())


def _dates_items(rows: pl.DataFrame) -> bool:
    constant = rows.group_by("item").agg(pl.min("time") == pl.max("time"))["time"]
    return len(constant) < len(rows) / 2 and constant.all()


def _role_warnings(rows: pl.DataFrame, roles: dict[str, str]) -> list[str]:
    """Notes on columns that can be read, but may have been given the wrong role."""
    warnings = []
    if "value" in roles and (rows["value"] > 1e8).all():
        warnings.append(
            f"the values in {roles['value']!r} look like times; if so, pass it to --time"
        )
    if "time" in roles and rows["time"].is_between(-LAST_POSITION, LAST_POSITION, "none").all():
        warnings.append(f"the times in {roles['time']!r} are before 1974: only their order is sure")
    return warnings
