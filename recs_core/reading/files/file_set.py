"""What is at one address, read as one table: its files, or the rows of its query."""

from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

import polars as pl

from recs_core.data.cells import CellError, stack
from recs_core.data.columns import normalize_header
from recs_core.data.settings import IN_SETTINGS, LogSettings
from recs_core.errors import InputError
from recs_core.reading.files.formats import open_query, open_table
from recs_core.reading.files.paths import folder_keys, list_files
from recs_core.reading.files.table import Part, Table, naming
from recs_core.reading.queries.address import Address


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
        for file in self.files:
            table = self.first if file == self.first_file else self._open(file)
            if table.columns:
                with naming(file):
                    self._refuse_own_title(table)
                    own = _own_names(table, self.first, self.first_file, columns)
                    for batch in table.batches(own):
                        self._heights[file] += len(batch)
                        yield batch.rename(dict(zip(own, columns, strict=True)))
                self.notes |= dict.fromkeys([*table.notes, *table.text_notes])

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


def _short(file: Part) -> str:
    return str(file).rpartition("/")[2]


def _width(table: Table) -> int:
    return len(table.columns) - len(table.folder_columns)
