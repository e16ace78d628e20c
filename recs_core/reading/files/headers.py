"""Where the header is, if anywhere, in the first rows of a text file or a sheet."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

from recs_core.data.columns import normalize_header
from recs_core.data.settings import LogSettings
from recs_core.reading.cleaning.nesting import literal_name
from recs_core.reading.cleaning.roles import is_known
from recs_core.reading.cleaning.times import is_number

Row = Sequence[str]

_MAX_TITLE_ROWS = 30
_NEVER_AN_ID = r"item|sku|(user|customer|item|product|movie|session)id"


@dataclass(frozen=True)
class Header:
    """The column names, and how many rows that are not blank come before the data."""

    columns: list[str]
    skip: int
    found: bool

    @property
    def notes(self) -> tuple[str, ...]:
        titles = self.skip - self.found
        return (f"skipped {titles} title row(s) above the table",) if titles else ()


def usual_width(rows: Sequence[Row]) -> int:
    """The commonest number of fields, leaving out lines of plain text if there are others."""
    widths = Counter(len(row) for row in rows if len(row) > 1)
    return widths.most_common(1)[0][0] if widths else 1


def named_row(rows: Sequence[Row], settings: LogSettings) -> int | None:
    """The first row near the top that names columns we know, or were told of."""
    given = set(map(normalize_header, settings.named_columns()))

    width = usual_width(rows)
    if width == 1:
        name = normalize_header(rows[0][0]).removesuffix("s") if rows else ""
        return 0 if name == "id" or is_known(name) else None
    for n, row in enumerate(rows[:_MAX_TITLE_ROWS]):
        names = sum(
            is_known(cell) or (normalize_header(cell) in given and not is_number(cell))
            for cell in row
        )
        if names >= 2:
            plain = set(map(normalize_header, row))
            is_sure = settings.header or any(re.fullmatch(_NEVER_AN_ID, name) for name in plain)
            follows_data = any(_is_data(above, rows[n + 1 :], width) for above in rows[:n])
            return n if is_sure or plain & (given - set("0123456789")) or not follows_data else None
        # Below a row of data, a word such as "book" is an id. Two cells may be a label and a date.
        if len(row) == width > 2 and all(re.search(r"\d", cell) for cell in row[:2]):
            break
    return None


def _is_data(row: Row, below: Sequence[Row], width: int) -> bool:
    """Whether a row looks like those below, and so is no title, whatever words follow it."""
    if len(row) != width or not row[1].strip() or row[0].rstrip().endswith(":"):
        return False

    def shape(cells: Row) -> list[str]:
        return [re.sub(r"\d+", "0", re.sub(r"[^\W\d]+", "a", cell)) for cell in cells]

    return any(shape(other) == shape(row) or set(row[:2]) & set(other[:2]) for other in below)


def find_header(rows: Sequence[Row], settings: LogSettings) -> Header:
    """The header among these first rows, none of which is blank."""
    start = None if settings.header is False else named_row(rows, settings)
    found = start is not None
    if start is None:
        start = next((n for n, row in enumerate(rows) if not _is_title(row, rows)), 0)
        found = (
            _heads(rows[start], rows[start + 1 :]) if settings.header is None else settings.header
        )
    if not found:
        return Header([f"column {n + 1}" for n in range(usual_width(rows[start:]))], start, False)

    names = [literal_name(cell.strip()) for cell in rows[start]]
    below = rows[start + 1 :]
    width = usual_width(below)
    # A separator may end the header alone, or every row but the header.
    if below and not any(
        cell.strip() for row in (names, *below) for cell in row[min(width, len(names)) :]
    ):
        names = [*names, *[""] * width][:width]
    columns: list[str] = []
    for n, name in enumerate(names, start=1):
        # A repeated name keeps its plain form, so that it is seen to be ambiguous.
        while name in columns:
            name += "'"
        columns.append(name or f"column {n}")
    return Header(columns, start + 1, True)


def _is_title(row: Row, rows: Sequence[Row]) -> bool:
    filled = [cell.strip() for cell in row if cell.strip()]
    width = usual_width(rows)
    if filled[0].startswith("#") and len(row) != width:
        return True
    # A lone code, such as u17, is a row that lacks its item.
    is_code = is_number(filled[0]) or re.fullmatch(r"[\w-]*\d[\w-]*", filled[0])
    return width > 1 and filled == [row[0].strip()] and not is_code


def _heads(row: Row, below: Sequence[Row]) -> bool:
    """Whether a row of unfamiliar names is a header: words above a column of numbers or codes."""
    if len(row) == 1 or any(is_number(cell) or re.match(r"\s*\d+[-/.]\d", cell) for cell in row):
        return False
    for n, name in enumerate(row):
        cells = [other[n] for other in below if n < len(other) and other[n].strip()]
        coded = all(re.search(r"\d", cell) for cell in cells) and not re.search(r"\d", "".join(row))
        if name.strip() and cells and (coded or all(map(is_number, cells))):
            return True
    return False
