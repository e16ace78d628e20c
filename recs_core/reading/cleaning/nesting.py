"""Nested keys as columns, and lists as rows."""

import re
from collections.abc import Collection, Sequence

import polars as pl

from recs_core.data.settings import IN_SETTINGS
from recs_core.errors import InputError

_SAMPLE_CELLS = 1000


def literal_name(name: str) -> str:
    """Polars takes `*` and `^...$` for patterns. With a space after it, it is only a name."""
    return f"{name} " if re.fullmatch(r"\*|\^.*\$", name, re.DOTALL) else name


def flatten(frame: pl.LazyFrame) -> pl.LazyFrame:
    """Each nested key as a column, named like `user.id`. Keys within a list become lists."""
    frame = frame.rename(literal_name)
    for name, kind in frame.collect_schema().items():
        if isinstance(kind, pl.Struct):
            return flatten(frame.unnest(name, separator="."))
        if isinstance(kind, pl.List) and isinstance(kind.inner, pl.Struct):
            keys = [f"{name}.{key}" for key in kind.inner.to_schema()]
            element = pl.element().struct.rename_fields(keys)
            fields = {key: pl.col(name).list.eval(element.struct[key]) for key in keys}
            return flatten(frame.with_columns(**fields).drop(name))
    return frame


def parent_of(column: str) -> str:
    return column.rpartition(".")[0]


def explode(frame: pl.DataFrame, roles: Collection[str]) -> tuple[pl.DataFrame, Sequence[int]]:
    """One row for each event in the lists of these columns, and the row that each came from."""
    listed = [name for name in roles if frame[name].dtype == pl.List]
    if not listed:
        return frame, range(len(frame))
    parents = set(map(parent_of, listed)) - {""}
    origin = "\0row"
    events = [name for name in frame.columns if name in listed or parent_of(name) in parents]
    frame = frame.with_row_index(origin)
    while lists := [name for name in events if frame[name].dtype == pl.List]:
        try:
            frame = frame.explode(lists, empty_as_null=True)
        except pl.exceptions.ShapeError:
            raise InputError(f"the lists in {' and '.join(lists)} differ in length.") from None
    return frame.drop(origin), frame[origin].to_list()


def split_lists(items: pl.Series, separator: str | None) -> pl.Series:
    """The item column, as lists if its cells hold several items and `separator` parts them."""
    if items.dtype != pl.String or separator == "none":
        return items
    if separator:
        parts = items.str.strip_chars("[]{} ").str.split(separator)
        return parts.list.eval(pl.element().str.strip_chars("'\" ").filter(pl.element() != ""))
    sample = items.gather_every(len(items) // _SAMPLE_CELLS + 1).drop_nulls().str.strip_chars()
    for gap in ",|; " if len(sample) else "":
        if _are_lists(sample, gap):
            raise InputError(
                f"the cells of {items.name!r} are lists of items, such as {sample[0][:60]!r}. Set "
                f'item_separator = "{gap}" {IN_SETTINGS}, or "none" if each cell is one id.'
            )
    return items


def _are_lists(cells: pl.Series, gap: str) -> bool:
    """Lists vary in length or are long, and seldom recur whole. Titles and compound ids differ."""
    lists = cells.str.split(gap)
    parts = lists.explode(empty_as_null=True)
    lengths = lists.list.len()
    is_prose = gap == " " or (parts.str.starts_with(" ").any() and not cells[0].startswith("["))
    if is_prose and not parts.str.contains(r"\d").all():
        return False
    varies = lengths.n_unique() >= 3 and len(parts) >= 1.5 * len(cells)
    is_long = len(parts) >= (3 if gap == " " else 5) * len(cells) and len(cells) >= 10
    return (varies or is_long) and cells.n_unique() > (0.2 if varies else 0.8) * len(cells)
