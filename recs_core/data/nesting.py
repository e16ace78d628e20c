"""Nested keys as columns, and lists as rows."""

import re
from collections.abc import Sequence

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
            fields = {
                f"{name}.{key}": pl.col(name).list.eval(pl.element().struct[at])
                for at, key in enumerate(kind.inner.to_schema())
            }
            return flatten(frame.with_columns(**fields).drop(name))
    return frame


def explode(frame: pl.DataFrame) -> tuple[pl.DataFrame, Sequence[int]]:
    """One row for each element of the lists, and the row of `frame` that each came from."""
    origin = "\0row"
    if not any(kind == pl.List for kind in frame.dtypes):
        return frame, range(len(frame))
    frame = frame.with_row_index(origin)
    while lists := [name for name, kind in frame.schema.items() if kind == pl.List]:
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
        return (
            items.str.strip_chars("[]{} ")
            .str.split(separator)
            .list.eval(pl.element().str.strip_chars("'\" ").filter(pl.element() != ""))
        )
    sample = items.gather_every(len(items) // _SAMPLE_CELLS + 1).drop_nulls()
    for gap in ",|; ":
        parts = sample.str.split(gap).explode(empty_as_null=True).str.strip_chars("[]{}'\" ")
        # An id recurs whole, but of a list only the parts do. Words between spaces are a title.
        recurs_in_parts = 2 * parts.n_unique() < len(parts) and sample.n_unique() > 0.8 * len(
            sample
        )
        is_title = gap == " " and not parts.str.contains(r"\d").all()
        if len(parts) >= 2.5 * len(sample) and recurs_in_parts and not is_title:
            raise InputError(
                f"the cells of {items.name!r} are lists of items, such as {sample[0][:60]!r}. Set "
                f'item_separator = "{gap}" {IN_SETTINGS}, or "none" if each cell is one id.'
            )
    return items
