"""Cells as text or as numbers, whatever type their column came with."""

from collections.abc import Sequence

import polars as pl

from recs_core.data.settings import IN_SETTINGS, LogSettings
from recs_core.errors import InputError


class CellError(InputError):
    """A fault in one row. Whoever read the frame can turn `row`, from 0, into a file and line."""

    def __init__(self, row: int, problem: str) -> None:
        super().__init__(row, problem)
        self.row = row
        self.problem = problem

    def __str__(self) -> str:
        return f"row {self.row + 1}: {self.problem}"


class AmbiguousCellError(CellError):
    """A cell that could be read in two ways. Rows that are yet to come may settle which."""


def refuse_any(
    bad: pl.Series, cells: pl.Series, problem: str, kind: type[CellError] = CellError
) -> None:
    """Raise for the first of `cells` that is `bad`."""
    if bad.any():
        row = bad.arg_true()[0]
        raise kind(row, f"{str(cells[row])[:80]!r} in column {cells.name!r} {problem}")


def as_text(cells: pl.Series) -> pl.Series:
    """The cells as typed, without padding, and null where empty."""
    if cells.dtype.is_nested() or cells.dtype == pl.Object:
        raise InputError(f"column {cells.name!r} holds {cells.dtype}, not one value a row.")
    if cells.dtype.is_float():
        # One missing id turns a pandas column of integers into floats.
        cells = cells.fill_nan(None)
        whole = cells.cast(pl.Int64, strict=False).cast(pl.String)
        return whole.zip_with((cells == cells.floor()).fill_null(False), cells.cast(pl.String))
    if cells.dtype == pl.Binary and (cells.bin.size() == 16).all():
        digits = cells.bin.encode("hex")
        is_text = "^([2-7].|[cd].[89ab].|e.([89ab].){2}|f.([89ab].){3})*$"  # printable UTF-8
        if not digits.str.contains(is_text).all():
            return digits.str.replace("(.{8})(.{4})(.{4})(.{4})", "$1-$2-$3-$4-")
    try:
        text = cells.cast(pl.String)
    except pl.exceptions.PolarsError:
        raise InputError(f"column {cells.name!r} holds {cells.dtype} that is not text.") from None
    # Looking first spares a copy of the column in the usual case.
    if cells.dtype.is_integer() or not text.str.contains(r"^\s|\s$|^$").any():
        return text
    return text.str.strip_chars().replace("", None)


def stack(frames: Sequence[pl.DataFrame]) -> pl.DataFrame:
    """A common numeric type could round ids, and 7.0 in one frame is the 7 of another."""
    mixed = [name for name in frames[0].columns if len({f.schema[name] for f in frames}) > 1]
    return pl.concat(f.with_columns(as_text(f[name]) for name in mixed) for f in frames)


def as_ids(cells: pl.Series) -> pl.Series:
    """The cells as text, unless they are floats too large to have kept their digits."""
    if cells.dtype.is_float():
        exact = 2.0 ** (24 if cells.dtype == pl.Float32 else 53)
        rounded = cells.fill_nan(None).abs() >= exact
        refuse_any(rounded, cells, "is a float that may have lost digits. Store ids as text.")
    return as_text(cells)


def as_numbers(cells: pl.Series, settings: LogSettings, advice: str = "") -> pl.Series:
    """Finite Float64s, null where empty. The whole column settles the decimal mark."""
    if cells.dtype.is_numeric() or cells.dtype == pl.Boolean:
        numbers = cells.cast(pl.Float64)
    else:
        cells = as_text(cells)
        numbers = _parse(cells, settings)
    bad = cells.is_not_null() & ~numbers.is_finite().fill_null(False)
    refuse_any(bad, cells, f"is not a finite number. {advice}".strip())
    return numbers


def _parse(text: pl.Series, settings: LogSettings) -> pl.Series:
    if settings.decimal:
        return _with_mark(text, settings.decimal)
    numbers = text.cast(pl.Float64, strict=False)
    # Semicolons come from countries where 1.234 may well be a thousand and more.
    if numbers.null_count() == text.null_count() and settings.separator != ";":
        return numbers
    point, comma = _with_mark(text, "."), _with_mark(text, ",")
    if point.null_count() == comma.null_count():
        advice = f'Set decimal = "." or decimal = "," {IN_SETTINGS}.'
        refuse_any(
            point != comma, text, f"could hold decimals or thousands. {advice}", AmbiguousCellError
        )
    return min(point, comma, key=pl.Series.null_count)


def _with_mark(text: pl.Series, mark: str) -> pl.Series:
    other = "," if mark == "." else "."
    gap = rf"[{other}'\u2019\s]"
    grouped = rf"^[-+]?[1-9]\d{{0,2}}({gap}\d{{3}})+([{mark}]\d*)?$"
    cell = pl.col("cell")
    digits = (
        pl.when(cell.str.contains(grouped))
        .then(cell.str.replace_all(gap, ""))
        .when(~cell.str.contains(other, literal=True))
        .then(cell)
    )
    number = digits.str.replace_many([",", "−"], [".", "-"]).cast(pl.Float64, strict=False)
    return text.to_frame("cell").lazy().select(number.alias(text.name)).collect().to_series()
