"""From rows with ids to arrays of indices, in order of user and time."""

import numpy as np
import polars as pl

from recs_core.data.details import detail_names
from recs_core.data.hashing import PairHasher
from recs_core.data.settings import Ties
from recs_core.numerics import large_arrays
from recs_core.numerics.arrays import Arrays, Indices, offsets
from recs_core.numerics.parallel import SPAN_ROWS, spans

_PART_ROWS = 500_000
_MOST_PARTS = 96


def compact_ids() -> pl.Categorical:
    """A type for one column of ids, which takes four bytes a row."""
    return pl.Categorical(pl.Categories.random())


def index_rows(
    rows: pl.DataFrame, ties: Ties
) -> tuple[pl.Series, pl.Series, Arrays, pl.DataFrame | None]:
    """The user ids, the item ids, the arrays and the details of `Interactions`.

    A range of users is sorted at a time, since one sort of all would hold several copies of them.
    """
    user_ids, user_codes, user_of = _index(rows["user"])
    item_ids, item_codes, item_of = _index(rows["item"])
    rows = rows.with_columns(user_codes, item_codes)
    lengths = np.zeros(len(user_ids), np.int64)
    chunks = [user_codes[span] for span in spans(len(rows), SPAN_ROWS)] or [user_codes]
    for chunk in chunks:
        np.add.at(lengths, user_of[chunk.to_numpy()], 1)
    indptr = offsets(lengths)
    parts = min(_MOST_PARTS, len(rows) // _PART_ROWS + 1)
    part_of_code = (indptr[:-1] * parts // max(len(rows), 1)).astype(np.uint8)[user_of]
    part_of_row = pl.concat(pl.Series(part_of_code[c.to_numpy()]) for c in chunks)

    has_time = "time" in rows.columns
    lots = PairHasher(user_ids, item_ids, "ties") if ties == "shuffle" and has_time else None
    extra = detail_names(rows)
    details = []
    order = ("user", "time") if ties == "row" else ("user", "time", "lot", "item", "value", *extra)
    order += () if ties == "row" else ("session",)
    kinds = {"item": np.int32, "value": np.float64} | ({"time": np.int64} if has_time else {})
    kinds |= {"session": np.int32} if "session" in rows.columns else {}
    columns = {name: large_arrays.empty(len(rows), kind) for name, kind in kinds.items()}
    end = 0
    for part in (rows.filter(part_of_row == number) for number in range(parts)):
        users, items = user_of[part["user"].to_numpy()], item_of[part["item"].to_numpy()]
        part = part.with_columns(user=users, item=items)
        part = part.with_columns(lot=lots(users, items)) if lots else part
        part = part.sort((key for key in order if key in part), maintain_order=ties == "row")
        part = _with_session_numbers(part) if "session" in part else part
        for name, column in columns.items():
            column[end : end + len(part)] = part[name].to_numpy()
        details.append(part.select(extra))
        end += len(part)
    arrays = {"indptr": indptr} | {f"{name}s": column for name, column in columns.items()}
    return user_ids, item_ids, arrays, pl.concat(details, rechunk=True) if extra else None


def _with_session_numbers(rows: pl.DataFrame) -> pl.DataFrame:
    """A session's number is the place of its first row among its user's, which no later row can
    change. A row without a session is one by itself."""
    row, session = pl.col("row"), pl.col("session")
    start = pl.when(session.is_null()).then(row).otherwise(row.min().over("user", "session"))
    return rows.with_row_index("row").with_columns(session=start - row.min().over("user"))


def _index(ids: pl.Series) -> tuple[pl.Series, pl.Series, Indices]:
    """The distinct ids in order, a code for each row, and each code's index among those ids."""
    ids = ids if ids.dtype == pl.Categorical else ids.cast(compact_ids())
    assert isinstance(ids.dtype, pl.Categorical)
    names, codes = ids.dtype.categories.to_series(), ids.to_physical()
    is_used = np.zeros(len(names), bool)
    for span in spans(len(codes), SPAN_ROWS):
        is_used[codes[span].to_numpy()] = True
    ordered = ascending(names.filter(is_used))
    return ordered, codes, index_of(names, ordered).fill_null(0).to_numpy()


def ascending(ids: pl.Series) -> pl.Series:
    """The distinct ids: in numerical order if all are plain integers, else by code point."""
    distinct = ids.unique().rename("id").sort()
    if distinct.str.contains(r"^(0|-?[1-9][0-9]*)$").all():
        return pl.Series("id", sorted(distinct, key=int), pl.String)
    return distinct


def index_of(ids: pl.Series, among: pl.Series) -> pl.Series:
    """The position of each id among the distinct `among`; null for one that is not there."""
    return ids.cast(pl.Enum(among), strict=False).to_physical().cast(pl.Int32)
