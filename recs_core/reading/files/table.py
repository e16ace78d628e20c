"""A table in a file, and how its faults are reported."""

import csv
import lzma
import zipfile
import zlib
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import TypeAlias

import fastexcel
import polars as pl
import pyarrow as pa

from recs_core.errors import InputError
from recs_core.reading.cleaning.nesting import literal_name
from recs_core.reading.files.paths import File, reaching
from recs_core.reading.queries.address import Address

Part: TypeAlias = File | Address

_DAMAGE = (
    *(OSError, EOFError, zipfile.BadZipFile, zlib.error, lzma.LZMAError, csv.Error),
    *(pl.exceptions.PolarsError, pl.exceptions.PanicException, pa.ArrowException),
    fastexcel.FastExcelError,
)


@dataclass(frozen=True)
class Table:
    """What the head of a file tells, and the way to the rest."""

    head: pl.DataFrame
    """The first rows, with every column."""
    batches: Callable[[Sequence[str]], Iterable[pl.DataFrame]]
    """Reads these columns of every row that is not blank, in one batch or more."""
    locate: Callable[[int], str] = lambda row: f"row {row + 1}"
    """Where a loaded row, counted from 0, is in the file."""
    has_header: bool = True
    separator: str | None = None
    notes: tuple[str, ...] = ()
    titles: tuple[str, ...] = ()
    """The lines above the table that were skipped, apart from comments."""
    text_notes: Sequence[str] = ()
    """On the encoding, which is known for sure only after the last batch."""
    folder_columns: Sequence[str] = ()
    """Those that come from the names of its folders. They are the last."""

    @property
    def columns(self) -> list[str]:
        return self.head.columns

    def with_folder_keys(self, keys: Mapping[str, str | None]) -> "Table":
        added = {key: pl.lit(v, pl.String) for key, v in keys.items() if key not in self.columns}
        if not (added and self.columns):
            return self

        def batches(columns: Sequence[str]) -> Iterator[pl.DataFrame]:
            own = [column for column in columns if column not in added] or self.columns[:1]
            return (batch.with_columns(**added).select(columns) for batch in self.batches(own))

        head = self.head.with_columns(**added)
        return replace(self, head=head, batches=batches, folder_columns=list(added))


def text_frame(columns: Sequence[str], rows: Sequence[Sequence[str]] = ()) -> pl.DataFrame:
    """Of rows that may be too short or too long, which is reported when all rows are read."""
    cells = [[*row, *[""] * len(columns)][: len(columns)] for row in rows]
    return pl.DataFrame(cells, dict.fromkeys(columns, pl.String), orient="row")


def is_needed(field: str, columns: Sequence[str]) -> bool:
    """Whether a top-level field is one of these flattened columns, or holds one."""
    return any(f"{column}.".startswith(f"{literal_name(field)}.") for column in columns)


def not_blank() -> pl.Expr:
    """True for the rows of a frame of text that hold anything."""
    return pl.any_horizontal(pl.all().str.contains(r"\S")).fill_null(False)


@contextmanager
def naming(file: Part | str) -> Iterator[None]:
    """Put the file's name on every fault, and turn a parser's failure into an InputError."""
    file = file.path if isinstance(file, Address) else file
    with reaching(file):
        try:
            yield
        except InputError as error:
            raise InputError(f"{file}: {error}") from None
        except _DAMAGE as error:
            reason = str(error).partition("\n")[0][:200]
            raise InputError(f"{file}: it cannot be read, and may be damaged: {reason}") from None
