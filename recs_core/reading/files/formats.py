"""Open a file by what it holds, whatever its name says."""

import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import nullcontext
from dataclasses import replace
from pathlib import Path
from typing import Any

import fastexcel
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq

from recs_core.data.settings import LogSettings
from recs_core.errors import InputError
from recs_core.reading.cleaning.cleaner import CHUNK_ROWS
from recs_core.reading.cleaning.nesting import flatten
from recs_core.reading.cleaning.roles import HEAD_ROWS
from recs_core.reading.files import databases
from recs_core.reading.files.delimited import MAX_LINE, line_too_long, open_delimited
from recs_core.reading.files.headers import Row, find_header, named_row
from recs_core.reading.files.json_records import is_json, open_json
from recs_core.reading.files.paths import (
    File,
    choose,
    first_bytes,
    read_bytes,
    read_lines,
    seekable,
)
from recs_core.reading.files.table import Table, is_needed, not_blank
from recs_core.reading.files.text import decode
from recs_core.reading.queries.address import Address
from recs_core.reading.queries.snapshot import first_rows, snapshot

_NEAR_ZERO = r"^-?0(\.000\d*)?$"


def open_table(file: File, settings: LogSettings) -> Table:
    """Reads the head alone, except of a workbook. An empty file has no columns."""
    head = read_bytes(file, settings.table, MAX_LINE + 1)
    is_plain = first_bytes(file, 4) == head[:4]

    def source() -> Path | bytes:
        return file if is_plain and isinstance(file, Path) else read_bytes(file, settings.table)

    if head.startswith(b"PAR1"):
        return _open_parquet(lambda: seekable(file) if is_plain else pa.BufferReader(source()))
    if head.startswith(b"ARROW1"):
        return _open_lazy(pl.scan_ipc(source(), glob=False))
    if head.startswith(b"\xff\xff\xff\xff"):
        return _open_lazy(pl.read_ipc_stream(source()).lazy())
    if head.startswith((b"PK\x03\x04", b"\xd0\xcf\x11\xe0")):
        return _open_workbook(read_bytes(file, settings.table), settings)
    if databases.is_duckdb(head):
        return _open_columnar(*databases.open_table(file, settings.table))
    return _open_text(file, head, settings)


def open_query(address: Address) -> Table:
    """Reads the head alone. The rest comes from the query's snapshot."""

    def batches(columns: Sequence[str]) -> Iterable[pl.DataFrame]:
        rows = snapshot(address).parquet
        return _open_parquet(lambda: nullcontext(rows)).batches(columns)

    return Table(flatten(first_rows(address, HEAD_ROWS).lazy()).collect(), batches)


def _open_text(file: File, head: bytes, settings: LogSettings) -> Table:
    notes: list[str] = []

    def to_utf8(data: bytes, lines_before: int = 0) -> bytes:
        if settings.encoding:
            return _plain_lines(_decode_as(data, settings.encoding), lines_before)
        text, encoding = decode(data)
        if encoding != "utf-8":
            notes[:] = [f"not UTF-8: read as {encoding}; the `encoding` setting changes that"]
        return _plain_lines(text, lines_before)

    whole = len(head) <= MAX_LINE
    end = len(head)
    while not whole and (end % 4 or not head[end - 4 : end].isascii()):
        end -= 1  # no character of any encoding is cut in two here
    text = to_utf8(head[:end])

    def read() -> Iterator[bytes]:
        """Blocks of whole lines. In UTF-16 and UTF-32, a byte does not show where a line ends."""
        if whole or b"\0" in head:
            yield text if whole else to_utf8(read_bytes(file, settings.table))
            return
        lines = 0
        for block in filter(None, read_lines(file, settings.table)):
            yield (block := to_utf8(block, lines))
            lines += block.count(b"\n")

    if is_json(text):
        return replace(open_json(text, read, settings.named_columns()), text_notes=notes)
    if re.match(rb"(?i)\s*<(!doctype|html|\?xml)", text):
        raise InputError("it is a web page or XML, not a table. Save the data as CSV or Parquet.")
    if not (whole or b"\n" in text):
        raise line_too_long(1)
    table = open_delimited(text if whole else text[: text.rindex(b"\n")], read, settings)
    return replace(table, text_notes=notes)


def _decode_as(data: bytes, encoding: str) -> str:
    try:
        return data.decode(encoding)
    except (LookupError, UnicodeError) as error:
        raise InputError(f"it cannot be read with the `encoding` {encoding!r}: {error}.") from None


def _plain_lines(text: str, lines_before: int) -> bytes:
    if "\0" in text:
        line = lines_before + text.count("\n", 0, text.index("\0")) + 1
        raise InputError(
            f"line {line} holds a NUL byte, so it is not text. Remove the byte, or save the data "
            "as CSV, JSON lines, Parquet, Arrow, xlsx or a DuckDB database."
        )
    # Files joined end to end have a byte-order mark at every seam.
    text = text.replace("\ufeff", "").removesuffix("\x1a")
    return text.replace("\r\n", "\n").replace("\r", "\n").encode()


def _open_lazy(frame: pl.LazyFrame) -> Table:
    frame = flatten(frame)
    return Table(frame.head(HEAD_ROWS).collect(), lambda columns: [frame.select(columns).collect()])


def _open_columnar(
    names: list[str], read: Callable[[list[str], int], Iterator[pl.DataFrame]]
) -> Table:
    """`read` gives these top-level columns, in at least one batch of up to so many rows."""

    def batches(columns: Sequence[str]) -> Iterator[pl.DataFrame]:
        for batch in read([name for name in names if is_needed(name, columns)], CHUNK_ROWS // 4):
            yield flatten(batch.lazy()).select(columns).collect()

    return Table(flatten(next(read(names, HEAD_ROWS)).lazy()).collect(), batches)


def _open_parquet(open_file: Callable[[], Any]) -> Table:
    """With PyArrow, because Polars cannot open a file that has an INTERVAL column."""

    def read(names: list[str], rows: int) -> Iterator[pl.DataFrame]:
        with open_file() as source:
            # Nanoseconds would wrap around after 2262.
            file = pq.ParquetFile(source, coerce_int96_timestamp_unit="us", pre_buffer=False)
            has_rows = file.metadata.num_rows
            for table in file.iter_batches(rows, columns=names) if has_rows else [file.read(names)]:
                fields = (  # Polars has no such wide decimals
                    f.with_type(pa.string()) if pa.types.is_decimal256(f.type) else f
                    for f in table.schema
                )
                yield pl.DataFrame(table.cast(pa.schema(fields)))

    with open_file() as source:
        return _open_columnar(pq.read_schema(source).names, read)


def _open_workbook(content: bytes, settings: LogSettings) -> Table:
    book = fastexcel.read_excel(content)
    names = [choose("sheet", settings.table, book.sheet_names)] if settings.table else None
    sheets = {
        name: book.load_sheet(name, header_row=None, skip_rows=0, dtypes="string").to_polars()
        for name in names or book.sheet_names
    }
    heads = {name: _first_rows(sheet) for name, sheet in sheets.items()}
    filled = [name for name, rows in heads.items() if rows]
    headed = [
        n for n in filled if len(heads[n][0]) > 1 and named_row(heads[n], settings) is not None
    ]
    if not filled:
        return _open_lazy(pl.LazyFrame())
    name = choose("sheet", None, headed or filled)
    header = find_header(heads[name], settings)
    numbers = sheets[name].select(not_blank()).to_series().arg_true()[header.skip :]
    sheet = _with_tiny_numbers(sheets[name], book, name)
    cells = pl.DataFrame(dict(zip(header.columns, sheet[numbers], strict=False)))
    return Table(
        cells.head(HEAD_ROWS),
        batches=lambda columns: [cells.select(columns)],
        locate=lambda row: f"sheet {name!r}, row {numbers[row] + 1}",
        has_header=header.found,
        notes=(*header.notes, *([f"read the sheet {name!r}"] if len(filled) > 1 else [])),
    )


def _with_tiny_numbers(sheet: pl.DataFrame, book: fastexcel.ExcelReader, name: str) -> pl.DataFrame:
    """As text, a number comes with nine decimals at most."""
    if not any(column.str.contains(_NEAR_ZERO).any() for column in sheet):
        return sheet
    numbers = book.load_sheet(name, header_row=None, skip_rows=0, dtypes="float").to_polars()
    for text, exact in zip(sheet, numbers, strict=True):
        is_rounded = text.str.contains(_NEAR_ZERO) & (text.cast(float, strict=False) != exact)
        mended = exact.cast(pl.String).zip_with(is_rounded.fill_null(False), text)
        sheet = sheet.with_columns(mended.alias(text.name))
    return sheet


def _first_rows(sheet: pl.DataFrame) -> Sequence[Row]:
    return sheet.filter(not_blank()).head(100).fill_null("").rows() if sheet.width else []
