"""What a log holds, in a few sentences, so that a wrong role or a freak id is plain to see."""

import numpy as np
import polars as pl

from recs_core.data.interactions import Interactions
from recs_core.data.moments import as_moment
from recs_core.data.sessions import are_guests
from recs_core.data.stray_times import usual_times
from recs_core.notes import Note
from recs_core.numerics.arrays import Float64Array, Int64Array, count
from recs_core.numerics.large_arrays import sorted_copy
from recs_core.reading.cleaning.cleaner import Log
from recs_core.reading.cleaning.roles import candidates
from recs_core.reading.cleaning.times import is_number

_DOMINANT_SHARE = {"user": 0.05, "item": 0.2}
_DOMINANT_RATIO = 20


def describe_rows(log: Log, rows: Interactions) -> tuple[str, list[Note]]:
    """A sample and a count for each role; and anything that is odd."""
    ids = {"user": rows.user_ids, "item": rows.item_ids}
    guests = 0 if rows.sessions is None else int(are_guests(rows.user_ids).sum())
    named = ids | {"user": rows.user_ids.filter(~are_guests(rows.user_ids))} if guests else ids
    found = [
        f"{len(each):,} {role}s, such as {each[0][:40]!r}"
        for role, each in named.items()
        if len(each)
    ]
    if rows.sessions is not None:
        sessions = np.count_nonzero(rows.session_starts == np.arange(len(rows)))
        found.append(f"{sessions:,} sessions" + f", {guests:,} of them a guest's" * bool(guests))
    notes = []
    if "value" in log.roles and not rows.binary:
        extent = f"{rows.values.min():g} to {rows.values.max():g}"
        found.append(f"{_distinct(rows.values):,} distinct values, from {extent}")
    if "time" in log.roles and rows.times is not None:
        first, last = usual_times(rows.times)
        extent = f"{_day(first)} to {_day(last)}"
        found.append(f"{_distinct(rows.times):,} distinct times, from {extent}")
        if (first, last) != (rows.times.min(), rows.times.max()):
            stray = rows.times[(rows.times < first) | (rows.times > last)]
            text = (
                f"{len(stray):,} of the rows have a stray time, such as "
                f"{_day(stray.max())}, far outside {extent}. They count as their users' first or "
                "last rows, but no model takes them for the present. Correct them, or drop them "
                "with `filter`."
            )
            notes.append(Note.warning("stray_times", text))
    counts = {"user": rows.lengths, "item": count(rows.items, rows.n_items)}
    for role, each in ids.items():
        notes += _dominant_id(log, role, each, counts[role])
        if 2 * each.str.ends_with(".0").sum() > len(each):
            text = (
                f"The {role} ids end in '.0', as if they had been stored as floats. They are kept "
                "as written, and a request may leave the '.0' out."
            )
            notes.append(Note("float_ids", text))
    return f"Found {'; '.join(found)}.", notes


def _dominant_id(log: Log, role: str, ids: pl.Series, counts: Int64Array) -> list[Note]:
    most = counts.max()
    share = counts.max() / counts.sum()
    is_outlier = share >= _DOMINANT_SHARE[role] and most >= _DOMINANT_RATIO * np.median(counts)
    if not (is_outlier or (share > 0.5 and len(ids) >= 5)):
        return []
    name = ids[int(counts.argmax())][:80]
    column = log.roles[role]
    cell = '"{}"'.format(column.replace('"', '""'))
    cell = f"CAST({cell} AS TEXT)" if is_number(name) else cell  # Parquet may hold it as a number
    quoted = "{} <> '{}'".format(cell, name.replace("'", "''"))
    others = [each for each in log.columns if each != column]
    sessions = candidates("visitor", others) if role == "user" else []
    text = (
        f"the {role} {name!r} has {share:.0%} of the rows. If that id stands for "
        f"{'guests' if role == 'user' else 'no item'}, drop them with the `filter` {quoted}"
        + (f", or take sessions as users with --user {sessions[0][0]}." if sessions else ".")
    )
    return [Note.warning("dominant_id", text)]


def _distinct(numbers: Int64Array | Float64Array) -> int:
    """A hash table of them all would take several times their memory."""
    ordered = sorted_copy(numbers)
    return 1 + int(np.count_nonzero(ordered[1:] != ordered[:-1]))


def _day(nanoseconds: int) -> str:
    return as_moment(int(nanoseconds)).date().isoformat()
