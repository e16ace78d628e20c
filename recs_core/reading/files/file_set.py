"""What is at one address, read as one table: its files, or the rows of its query."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from copy import copy
from dataclasses import replace
from itertools import repeat
from typing import TypeAlias

import polars as pl

from recs_core.data.cells import CellError, stack
from recs_core.data.columns import normalize_header
from recs_core.data.settings import IN_SETTINGS, LogSettings
from recs_core.errors import InputError
from recs_core.numerics.parallel import distribute, has_cluster
from recs_core.reading.files.formats import open_query, open_table
from recs_core.reading.files.paths import File, folder_keys, list_files
from recs_core.reading.files.table import Part, Table, naming
from recs_core.reading.queries.address import Address

_MOST_SENT_BYTES = 32_000_000
"""Unpacked, that may be ten times as much. A larger file is read here, as a stream."""
_Parsed: TypeAlias = tuple[Iterable[pl.DataFrame], dict[str, None]]


class FileSet:
    """The first file that is not empty sets the columns, and the others must have them too."""

    def __init__(self, path: str, settings: LogSettings, needs: str, keyed: bool = False) -> None:
        """`needs` says what the caller expects, in case there is nothing.

        If `keyed`, folders named `key=value` are columns.
        """
        address = Address.of(path)
        self.path, self.keyed = address.path, keyed
        self.settings = settings.model_copy(update={"table": address.table or settings.table})
        self.files: Sequence[Part] = [address] if address.needs_sql else list_files(address.path)
        self.notes: dict[str, None] = {}  # An ordered set.
        self._heights = Counter[Part]()
        for file in self.files:
            self.first_file = file
            self.first = self._open(file)
            if self.first.columns:
                return
        raise InputError(f"{path}: the file is empty. {needs}")

    def load(self, columns: Sequence[str]) -> pl.DataFrame:
        """These columns of all the files, in order."""
        batches = list(self.batches(columns))
        with naming(self.path):
            return stack(batches)

    def batches(self, columns: Sequence[str]) -> Iterator[pl.DataFrame]:
        for file, parsed in zip(self.files, self._parsed_by_workers(columns), strict=False):
            if parsed:
                batches, notes = parsed
                self.notes |= notes
            else:
                table = self.first if file == self.first_file else self._open(file)
                batches = self._read(file, table, columns, self.notes)
            for batch in batches:
                self._heights[file] += len(batch)
                yield batch

    def _read(
        self, file: Part, table: Table, columns: Sequence[str], notes: dict[str, None]
    ) -> Iterator[pl.DataFrame]:
        if not table.columns:
            return
        with naming(file):
            self._refuse_own_title(table)
            own = _own_names(table, self.first, self.first_file, columns)
            for batch in table.batches(own):
                yield batch.rename(dict(zip(own, columns, strict=True)))
        notes |= dict.fromkeys([*table.notes, *table.text_notes])

    def _parsed_by_workers(self, columns: Sequence[str]) -> Iterator[_Parsed | None]:
        files = [each for each in self.files if not isinstance(each, Address)]
        if len(files) < 2 or not has_cluster():
            return repeat(None)
        light = copy(self)
        light.files, light.first = [], replace(self.first, batches=lambda _: (), locate=str)
        jobs = [(file, _stamp(file), columns) for file in files]
        return distribute(FileSet._parsed, lambda: light, jobs)

    def _parsed(self, job: tuple[File, tuple[int, float], Sequence[str]]) -> _Parsed | None:
        """On a worker. A file that it does not share, or that has a fault, is left to the run."""
        file, stamp, columns = job
        notes: dict[str, None] = {}
        with suppress(InputError, OSError):
            if stamp[0] <= _MOST_SENT_BYTES and _stamp(file) == stamp:
                return list(self._read(file, self._open(file), columns, notes)), notes
        return None

    @contextmanager
    def locating(self) -> Iterator[None]:
        """Report a fault in the loaded rows by its file and line, and any other by the path."""
        try:
            yield
        except CellError as error:
            row = error.row
            for file, height in self._heights.items():
                if row < height:
                    place = self._open(file).locate(row)
                    raise InputError(f"{file}: {place}: {error.problem}") from None
                row -= height
            raise
        except InputError as error:
            raise InputError(f"{self.path}: {error}") from None

    def _refuse_own_title(self, table: Table) -> None:
        """With no header either, the line may well say whose rows follow."""
        is_guess = not table.has_header and self.settings.header is None
        if is_guess and table.titles and self.first.titles not in ((), table.titles):
            raise InputError(
                f"it starts with {table.titles[0][:80]!r}, and {_short(self.first_file)} with "
                f"{self.first.titles[0][:80]!r}. If that line names the user or the item, put it "
                f"in every row. If it is only a title, set header = false {IN_SETTINGS}."
            )

    def _open(self, file: Part) -> Table:
        with naming(file):
            if isinstance(file, Address):
                return open_query(file)
            table = open_table(file, self.settings)
            return table.with_folder_keys(folder_keys(self.path, file)) if self.keyed else table


def _own_names(table: Table, first: Table, first_file: Part, columns: Sequence[str]) -> list[str]:
    """What `table` calls these columns of `first`."""
    if table.has_header and first.has_header:
        by_plain = {normalize_header(name): name for name in table.columns}
        own = [
            name if name in table.columns else by_plain.get(normalize_header(name))
            for name in columns
        ]
        if all(own):
            return [name for name in own if name]
    elif not table.has_header and _width(table) == _width(first):
        by_position = dict(zip(first.columns[: _width(first)], table.columns, strict=False))
        if all(name in by_position or name in table.folder_columns for name in columns):
            return [by_position.get(name, name) for name in columns]
    raise InputError(
        f"its columns ({', '.join(table.columns)}) are not those of {_short(first_file)} "
        f"({', '.join(first.columns)}). Give one file, or a glob that matches files of one kind. "
        "A `query` can join files of several kinds."
    )


def _stamp(file: File) -> tuple[int, float]:
    with naming(file):
        status = file.stat()
    return status.st_size, status.st_mtime


def _short(file: Part) -> str:
    return str(file).rpartition("/")[2]


def _width(table: Table) -> int:
    return len(table.columns) - len(table.folder_columns)
