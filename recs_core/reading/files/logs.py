"""An event log, from its files."""

from contextlib import suppress

import polars as pl

from recs_core.data.cells import as_ids, as_text
from recs_core.data.settings import LogSettings
from recs_core.errors import InputError
from recs_core.reading.cleaning.cleaner import SPLIT_NEEDS, Cleaner, Log, needed_columns
from recs_core.reading.cleaning.roles import candidates, find_roles
from recs_core.reading.files.file_set import FileSet
from recs_core.reading.files.table import naming


def read_log(path: str, settings: LogSettings) -> Log:
    """The clean rows of a file, a folder or a glob."""
    files = FileSet(path, settings, SPLIT_NEEDS, keyed=True)
    roles, notes = _roles(files)
    with naming(files.first_file):
        columns = needed_columns(files.first.columns, roles, settings)
    cleaner = Cleaner(roles, settings.model_copy(update={"separator": files.first.separator}))
    for batch in files.batches(columns):
        with files.locating():
            cleaner.add(batch)
    with files.locating():
        return cleaner.finish(files.first.columns, [*files.notes, *notes])


def detect_roles(path: str, settings: LogSettings) -> dict[str, str]:
    """The roles that `read_log` will use, from the head of the first file."""
    return _roles(FileSet(path, settings, SPLIT_NEEDS, keyed=True))[0]


def read_log_titles(path: str, settings: LogSettings) -> list[pl.DataFrame]:
    """Each item's commonest title, if the log has a column of titles. No result rests on them."""
    files = FileSet(path, settings, SPLIT_NEEDS, keyed=True)
    roles = _roles(files)[0]
    others = (c for c in files.first.columns if c not in roles.values())
    named = candidates("title", [c for c in others if c.lower() != "name"])  # perhaps the user's
    if not named:
        return []
    counts = (
        pl.DataFrame({"item": as_ids(batch[roles["item"]]), "title": as_text(batch[named[0][0]])})
        .drop_nulls()
        .group_by("item", "title")
        .len()
        for batch in files.batches([roles["item"], named[0][0]])
    )
    with suppress(InputError):
        titles = pl.concat(counts).group_by("item", "title").sum()
        best = titles.sort("len", "item", "title", descending=True).unique(
            "item", keep="first", maintain_order=True
        )
        if 2 * best["len"].sum() > titles["len"].sum():  # or they are of the rows, as reviews are
            return [best.drop("len")]
    return []


def _roles(files: FileSet) -> tuple[dict[str, str], list[str]]:
    table = files.first
    with naming(files.first_file):
        return find_roles(
            table.head, files.settings, has_header=table.has_header, spare=table.folder_columns
        )
