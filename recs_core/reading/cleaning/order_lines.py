"""A shop's export often gives an order's customer, date or status only on its first line."""

from collections.abc import Sequence

import polars as pl

from recs_core.data.cells import stack


class OrderLines:
    """Fills in the other lines, a chunk at a time. An order may go on in the next chunk."""

    def __init__(self, order: str | None) -> None:
        self._order = order
        self._last_line: pl.DataFrame | None = None
        self._per_line = set[str]()
        self.filled: dict[str, None] = {}
        """The columns that were filled in, as an ordered set."""

    def fill(self, chunk: pl.DataFrame, columns: Sequence[str]) -> pl.DataFrame:
        """Each of the `columns` in which no line but an order's first has had anything."""
        names = [name for name in columns if name not in (self._order, *self._per_line)]
        if not (self._order and names):
            return chunk
        lines = chunk[[self._order, *names]]
        if self._last_line is not None:
            lines = stack([self._last_line[lines.columns], lines])
        earlier = len(lines) - len(chunk)
        orders = lines[self._order]
        is_first = (orders != orders.shift()).fill_null(True) | _is_empty(orders)
        first_lines = is_first.arg_true().gather(is_first.cum_sum() - 1)
        for name in names:
            is_empty = _is_empty(lines[name])
            if not (is_first | is_empty).all():
                self._per_line.add(name)
            elif (is_empty & ~is_empty.gather(first_lines)).any():
                self.filled[name] = None
                chunk = chunk.with_columns(lines[name].gather(first_lines)[earlier:])
        return chunk

    def go_on_from(self, filled: pl.DataFrame) -> None:
        self._last_line = filled.tail(1) if self._order else None


def _is_empty(cells: pl.Series) -> pl.Series:
    if cells.dtype == pl.String:
        return cells.str.strip_chars().fill_null("") == ""
    return (cells.fill_nan(None) if cells.dtype.is_float() else cells).is_null()
