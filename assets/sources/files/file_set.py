"""The files of one path, read as one table."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

import polars as pl

from assets.sources.files.formats import open_table
from assets.sources.files.paths import list_files
from assets.sources.files.table import Table, naming
from recs_core.data.cells import CellError, as_text
from recs_core.data.roles import normalize_header
from recs_core.data.settings import LogSettings
from recs_core.errors import InputError


class FileSet:
    """The first file that is not empty sets the columns, and the others must have them too."""

    def __init__(self, path: str, settings: LogSettings, needs: str) -> None:
        """`needs` says what the caller expects, in case there is nothing."""
        self.path = path
        self.settings = settings
        self.files = list_files(path)
        self.notes: dict[str, None] = {}  # An ordered set.
        self._heights: dict[Path, int] = {}
        for file in self.files:
            self.first_file, self.first = file, self._open(file)
            if self.first.columns:
                return
        raise InputError(f"{path}: the file is empty. {needs}")

    def load(self, columns: Sequence[str]) -> pl.DataFrame:
        """These columns of all the files, in order."""
        frames = []
        for file in self.files:
            table = self.first if file == self.first_file else self._open(file)
            if table.columns:
                with naming(file):
                    own = _own_names(table, self.first, self.first_file, columns)
                    frames.append(table.load(own).rename(dict(zip(own, columns, strict=True))))
                self._heights[file] = frames[-1].height
                self.notes |= dict.fromkeys([*table.notes, *table.text_notes])
        # A common numeric type could round ids, and 7.0 in one file is the 7 of another.
        mixed = [name for name in columns if len({frame.schema[name] for frame in frames}) > 1]
        with naming(self.path):
            return pl.concat(f.with_columns(as_text(f[name]) for name in mixed) for f in frames)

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

    def _open(self, file: Path) -> Table:
        with naming(file):
            return open_table(file, self.settings)


def _own_names(table: Table, first: Table, first_file: Path, columns: Sequence[str]) -> list[str]:
    """What `table` calls these columns of `first`."""
    if table.has_header and first.has_header:
        by_plain = {normalize_header(name): name for name in table.columns}
        own = [
            name if name in table.columns else by_plain.get(normalize_header(name))
            for name in columns
        ]
        if all(own):
            return [name for name in own if name]
    elif not table.has_header and len(table.columns) == len(first.columns):
        return [table.columns[first.columns.index(name)] for name in columns]
    raise InputError(
        f"its columns ({', '.join(table.columns)}) are not those of {first_file.name} "
        f"({', '.join(first.columns)}). Give one file, or a glob that matches files of one kind."
    )
