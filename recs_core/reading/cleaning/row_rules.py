"""Which rows can be used, and each one's user, item, value and time."""

from collections import Counter
from collections.abc import Callable

import polars as pl

from recs_core.data.cells import CellError, as_ids, as_numbers, as_text, refuse_any
from recs_core.data.rows import MAX_VALUE
from recs_core.data.sessions import GUEST
from recs_core.data.settings import LogSettings
from recs_core.reading.cleaning.details import read_segments, read_weights
from recs_core.reading.cleaning.filtering import passes
from recs_core.reading.cleaning.roles import is_quantity
from recs_core.reading.cleaning.times import as_times


class RowMask:
    """Marks rows instead of removing them, so that an error can still name its row."""

    def __init__(self, height: int, uncounted: int) -> None:
        """The first `uncounted` rows were counted before."""
        self.uncounted = uncounted
        self.kept = pl.repeat(True, height, eager=True)
        self.dropped: Counter[str] = Counter()

    def drop(self, reason: str, rows: pl.Series) -> None:
        """Drop those of `rows` that are still kept."""
        if (rows := self.kept & rows.fill_null(False)).any():
            self.dropped[reason] += int(rows[self.uncounted :].sum())
            self.kept &= ~rows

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


def read_rows(
    frame: pl.DataFrame, roles: dict[str, str], settings: LogSettings, mask: RowMask
) -> pl.DataFrame:
    """Every row. Those that cannot be used are marked in `mask`. A return's value is negative."""
    user, item = as_ids(frame[roles["user"]]), as_ids(frame[roles["item"]])
    mask.drop("repeated header", (user == roles["user"]) & (item == roles["item"]))
    if settings.filter:
        cells = pl.DataFrame([mask.only_kept(column) for column in frame])
        mask.drop("excluded by filter", ~passes(cells, settings, roles.get("time")))
    session = None
    if settings.keeps_sessions and (settings.names_session or not settings.session_gap):
        session = as_ids(frame[roles["session"]])
        user = user.fill_null(GUEST + session)
    mask.drop("empty user", user.is_null())
    mask.drop("empty item", item.is_null())
    rows = pl.DataFrame({"user": user, "item": item})
    rows = rows.with_columns(value=_values(frame, roles, settings, mask))
    if "time" in roles:
        times = mask.parse(frame[roles["time"]], lambda cells: as_times(cells, settings))
        rows = rows.with_columns(time=times)
        mask.drop("empty time", rows["time"].is_null())
    if session is not None:  # only whether two are the same matters from here on
        rows = rows.with_columns(session=session.hash().set(session.is_null(), None))
    if settings.weight is not None:
        rows = rows.with_columns(read_weights(frame, settings, mask.kept & (rows["value"] > 0)))
    return rows.with_columns(read_segments(frame, settings))


def _values(
    frame: pl.DataFrame, roles: dict[str, str], settings: LogSettings, mask: RowMask
) -> pl.Series:
    values = pl.repeat(1.0, frame.height, eager=True)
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
    mask.drop("value <= 0", values == 0 if _cancels_returns(roles, settings) else values <= 0)
    if "value" in roles and not settings.binarize:
        advice = "Correct it, or pass none to --value, or set `binarize`."
        problem = f"is over {MAX_VALUE:g}, which the models' arithmetic cannot hold. {advice}"
        refuse_any(mask.kept & (values > MAX_VALUE), frame[roles["value"]], problem)
    return values


def _cancels_returns(roles: dict[str, str], settings: LogSettings) -> bool:
    if settings.returns:
        return settings.returns == "cancel"
    return is_quantity(roles.get("value", ""))
