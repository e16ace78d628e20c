"""Text with one row a line: CSV and its relatives, and adjacency lists."""

import csv
import io
import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import chain, islice, pairwise, repeat

import polars as pl
import pyarrow as pa
import pyarrow.csv

from recs_core.data.settings import IN_SETTINGS, LogSettings
from recs_core.errors import InputError
from recs_core.reading.cleaning.times import is_number
from recs_core.reading.files.headers import Header, Row, find_header, named_row, usual_width
from recs_core.reading.files.table import Table, not_blank, text_frame

MAX_LINE = 4 << 20

_SAMPLE_ROWS = 100
_MOST_JOINED = 8
_SEPARATORS = ("\t", "::", ";", "|", ",")
_TREC_RUN = re.compile(rb"\s*\S+[ \t]+Q0[ \t]")  # Its ids may hold quotes and commas.
_BACKSLASHED_FIELD = re.compile(rb'"(?:[^"\\]|\\.)*"', re.DOTALL)
_NO_QUOTING = f"If quotes are just text in this file, set quoting = false {IN_SETTINGS}."
_STAND_IN = "\x1f"  # For separators of several characters, which CSV parsers do not take.


@dataclass(frozen=True)
class _Text:
    """UTF-8 text in a form that both PyArrow and `csv` parse, and parse alike."""

    data: bytes
    delimiter: str
    quoted: bool = True
    lines_before: int = 0

    @classmethod
    def prepare(cls, data: bytes, separator: str, quoting: bool | None) -> "_Text":
        if separator == " ":
            if any(gap in data for gap in (b"\t", b"  ", b" \n", b"\n ")) or data[:1] == b" ":
                data = re.sub(rb"(?m)^ | $", b"", re.sub(rb"[ \t]{2,}|\t", b" ", data))
        elif len(separator.encode()) > 1:
            data = data.replace(separator.encode(), _STAND_IN.encode())
            separator = _STAND_IN
        elif separator in ",;" and re.search(rb'%b +"[^,;\n]' % separator.encode(), data):
            # Padding before an opening quote would make the quotes part of the field.
            data = re.sub(rb'("[^"]*")|([,;]) +(?=")', rb"\1\2", data)
        if quoting is False:
            return cls(data, separator, quoted=False)
        if b'\\"' in data and _stray_quote(data, separator) is not None:
            doubled = _BACKSLASHED_FIELD.sub(_with_doubled_quotes, data)
            data = doubled if _stray_quote(doubled, separator) is None else data
        # Files with tabs or bars often quote nothing, and hold titles like "Heroes" (live).
        quoted = quoting or separator in ",;" or _stray_quote(data, separator) is None
        return cls(data, separator, quoted and not _TREC_RUN.match(data))

    def rows(self) -> Iterator[tuple[int, Row]]:
        """Each row that is not blank, with its last line. For the head and for errors only."""
        csv.field_size_limit(max(csv.field_size_limit(), 2 * MAX_LINE))
        lines = io.TextIOWrapper(io.BytesIO(self.data), encoding="utf-8", newline="\n")
        reader = csv.reader(lines, delimiter=self.delimiter, quotechar='"' if self.quoted else None)
        return (
            (self.lines_before + reader.line_num, row) for row in reader if "".join(row).strip()
        )


def _with_doubled_quotes(field: re.Match[bytes]) -> bytes:
    """Spark and MySQL write a quote within quotes as \\", where CSV has two."""
    return re.sub(rb'\\(["\\])', lambda found: b'""' if found[1] == b'"' else b"\\", field[0])


def open_delimited(
    head: bytes, read: Callable[[], Iterator[bytes]], settings: LogSettings
) -> Table:
    """The table in a text whose first lines are `head`. `read` gets all its lines, in blocks."""
    head = b"".join(islice(io.BytesIO(head.lstrip(b"\n")), 10 * _SAMPLE_ROWS))
    separator = (settings.separator or _guess_separator(head, settings)).replace("\\t", "\t")
    rows = _sample(head, separator, settings)
    if not rows:
        return Table(pl.DataFrame(), lambda _: [pl.DataFrame()])
    header = find_header(rows, settings)
    if settings.layout != "rows" and separator == "\t" and _holds_lists(rows[header.skip :]):
        spaced = settings.model_copy(update={"separator": " ", "layout": "adjacency"})
        return open_delimited(
            head.replace(b",", b" "),
            lambda: (block.replace(b",", b" ") for block in read()),
            spaced,
        )
    layout = settings.layout or _guess_layout(rows, separator, header)

    def texts(skip: int) -> Iterator[tuple[_Text, int]]:
        """Each with the number of its rows that come before the data."""
        return zip(
            _texts(read(), separator, settings.quoting), chain([skip], repeat(0)), strict=False
        )

    def locate(row: int) -> str:
        every_row = (each for text, _ in texts(0) for each in text.rows())
        return f"line {next(islice(every_row, header.skip + row, None))[0]}"

    if layout == "adjacency":
        skip = header.skip if header.found else 0
        return Table(
            text_frame(["user", "item"]),
            lambda columns: (_load_adjacency(*text)[columns] for text in texts(skip)),
            notes=("read as adjacency lists: on each line a user, then that user's items",),
        )
    # Without a header, a separator at the end of every line must not pass for a column.
    ends_empty = not header.found and not any(row[-1].strip() for row in rows)
    return Table(
        text_frame(header.columns[:-1] if ends_empty else header.columns, rows[header.skip :]),
        batches=lambda columns: (
            _load_rows(text, replace(header, skip=skip), columns, settings.quoting)
            for text, skip in texts(header.skip)
        ),
        locate=locate,
        has_header=header.found,
        separator=separator,
        notes=header.notes,
        titles=tuple(row[0] for row in rows[: header.skip - header.found] if row[0][:1] != "#"),
    )


def _texts(blocks: Iterator[bytes], separator: str, quoting: bool | None) -> Iterator[_Text]:
    """A block that may end within a quoted field takes in the next few."""
    data, joined, lines, quoted = b"", 0, 0, quoting
    for block, following in pairwise(chain(blocks, [b""])):
        data = _within_line_limit(data + block, lines)
        joined = joined + 1
        text = _Text.prepare(data, separator, quoting)
        may_go_on = following and quoted is not False and joined < _MOST_JOINED
        if may_go_on and _stray_quote(text.data, text.delimiter) is not None:
            continue
        if quoted is None and b'"' in data:  # the first quotes decide for the whole file
            quoted = text.quoted
        yield replace(text, quoted=text.quoted if quoted is None else quoted, lines_before=lines)
        data, joined, lines = b"", 0, lines + data.count(b"\n")


def _sample(head: bytes, separator: str, settings: LogSettings) -> list[Row]:
    text = _Text.prepare(head, separator, settings.quoting)
    return [row for _, row in islice(text.rows(), _SAMPLE_ROWS)]


def _guess_separator(head: bytes, settings: LogSettings) -> str:
    """The one that reveals a header or, failing that, cuts the rows most evenly.

    Of two that do as well, the one that frees more numbers wins, and then the first in a line.
    """

    def merit(separator: str) -> tuple[bool, float, bool, int, int]:
        rows = _sample(head, separator, settings) if separator.encode() in head else []
        width = usual_width(rows)
        if width == 1:
            return False, 0, False, 0, 0
        even = sum(len(row) == width for row in rows) / len(rows)
        is_named = named_row(rows, settings) is not None
        numbers = sum(map(is_number, rows[-1]))
        return is_named, even, separator == "\t", numbers, -len(rows[-1][0])

    if _TREC_RUN.match(head):
        return " "
    merits = {separator: merit(separator) for separator in _SEPARATORS}
    best = max(merits, key=merits.__getitem__)
    return best if merits[best] >= (False, 0.3) else " "


def _guess_layout(rows: Sequence[Row], separator: str, header: Header) -> str:
    """Adjacency lists have spaces, no header, one line a user, and lines of many lengths."""
    if separator != " " or header.found or len({row[0] for row in rows}) < len(rows):
        return "rows"
    if sum(len(row) == len(header.columns) for row in rows) < 0.9 * len(rows):
        return "adjacency"
    if len(header.columns) > 4:
        raise InputError(
            "each line could be one event, or a user and then that user's items. "
            f'Set layout = "rows" or layout = "adjacency" {IN_SETTINGS}.'
        )
    return "rows"


def _holds_lists(rows: Sequence[Row]) -> bool:
    """Whether each line is a user, a tab, and then numbered items between spaces or commas."""
    lists = [row[1] for row in rows if len(row) == 2 and re.fullmatch(r"[\d ,]*", row[1])]
    return len(lists) == len(rows) and any(len(re.findall(r"\d+", ids)) > 2 for ids in lists)


def _load_rows(
    text: _Text, header: Header, columns: Sequence[str], quoting: bool | None
) -> pl.DataFrame:
    start = _offset(text, header.skip)
    if text.quoted and (stray := _stray_quote(text.data, text.delimiter, start)) is not None:
        line = text.lines_before + text.data.count(b"\n", 0, stray) + 1
        raise InputError(
            f'line {line} has a field that opens with " but does not end with one. '
            f'Close it, and write any quote inside it as "". {_NO_QUOTING}'
        )
    empty = text_frame(columns)
    if start == len(text.data):
        return empty
    try:
        # After an error, the thread of a streaming reader may abort the interpreter as it ends.
        table = pyarrow.csv.read_csv(
            pa.BufferReader(pa.py_buffer(text.data).slice(start)),
            pyarrow.csv.ReadOptions(
                column_names=header.columns, block_size=2 * MAX_LINE, use_threads=False
            ),
            pyarrow.csv.ParseOptions(
                delimiter=text.delimiter,
                quote_char='"' if text.quoted else False,
                newlines_in_values=True,
                invalid_row_handler=lambda row: (
                    "error" if row.text.replace(text.delimiter, "").strip() else "skip"
                ),
            ),
            pyarrow.csv.ConvertOptions(column_types=dict.fromkeys(header.columns, pa.string())),
        )
    except pa.ArrowInvalid:
        _refuse_ragged_row(text, header)
        raise
    parts = [pl.DataFrame(each).filter(not_blank())[list(columns)] for each in table.to_batches()]
    rows = pl.concat([empty, *parts])
    lines = text.data.count(b"\n", start) + (not text.data.endswith(b"\n"))
    if text.quoted and not quoting and len(rows) < lines and b'"' in text.data:
        _refuse_swallowed_rows(text, header)
    return rows


def _load_adjacency(text: _Text, skip: int) -> pl.DataFrame:
    lines = pl.read_lines(text.data[_offset(text, skip) :]).lazy()
    ids = pl.col("line").str.strip_chars(text.delimiter + " ").str.split(text.delimiter)
    lists = lines.filter(not_blank()).select(user=ids.list.first(), item=ids.list.slice(1))
    return lists.explode("item", empty_as_null=True).collect()


def _offset(text: _Text, rows: int) -> int:
    """The byte after the first `rows` rows."""
    lines = max((line for line, _ in islice(text.rows(), rows)), default=0)
    return sum(map(len, islice(io.BytesIO(text.data), lines)))


def _stray_quote(data: bytes, delimiter: str, start: int = 0) -> int | None:
    """Where a field opens with a quote and does not end with one: it would swallow other rows."""
    if b'"' not in data:
        return None
    ends = re.escape(delimiter.encode()) + rb"\n"
    inside_field = rb'(?<=[^%b])"' % ends
    whole_field = rb'"[^"]*+(?:""[^"]*+)*" *(?![^%b])' % ends
    # In stretches, since a possessive repeat of a group matches wrongly before Python 3.11.5.
    sound = re.compile(rb'(?:[^"]++|%b|%b){1,1000}' % (inside_field, whole_field))
    while stretch := sound.match(data, start):
        start = stretch.end()
    return start if start < len(data) else None


def _refuse_swallowed_rows(text: _Text, header: Header) -> None:
    """Two stray quotes can pair up, and make one field of all the rows between them."""

    def is_row(line: str) -> bool:
        cells = line.split(text.delimiter)
        # Prose has commas too, but seldom starts each line with an id.
        could_start = text.delimiter not in ",;" or re.fullmatch(r"\S*\d\S*( [\d:.]+)?", cells[0])
        return len(cells) == len(header.columns) and bool(could_start)

    for last, row in islice(text.rows(), header.skip, None):
        lines = text.delimiter.join(row).split("\n")
        if len(lines) > 1 and all(map(is_row, lines[1:])):
            raise InputError(
                f"line {last - len(lines) + 1} opens a quoted field that takes in the rows down to "
                f"line {last}. {_NO_QUOTING} If that is one field, set quoting = true."
            )


def _refuse_ragged_row(text: _Text, header: Header) -> None:
    for line, row in islice(text.rows(), header.skip, None):
        if len(row) != len(header.columns):
            raise InputError(
                f"line {line} has {len(row)} field(s) where the table has {len(header.columns)}. "
                "Correct or remove the line, or put quotes around a field that holds the "
                f'separator. For another form of file, set `separator`, or layout = "adjacency", '
                f"{IN_SETTINGS}."
            )


def _within_line_limit(data: bytes, lines_before: int) -> bytes:
    start = 0
    while len(data) - start > MAX_LINE:
        end = data.rfind(b"\n", start, start + MAX_LINE + 1)
        if end < 0:
            raise line_too_long(lines_before + data.count(b"\n", 0, start) + 1)
        start = end + 1
    return data


def line_too_long(line: int) -> InputError:
    """The error for a line over the limit."""
    return InputError(f"line {line} is over the limit of {MAX_LINE >> 20} MiB. Put one row a line.")
