"""An event log, from its files."""

from assets.sources.files.file_set import FileSet
from assets.sources.files.table import naming
from recs_core.data.cleaning import SPLIT_NEEDS, Cleaner, Log, needed_columns
from recs_core.data.roles import find_roles
from recs_core.data.settings import LogSettings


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


def _roles(files: FileSet) -> tuple[dict[str, str], list[str]]:
    table = files.first
    with naming(files.first_file):
        return find_roles(
            table.head, files.settings, has_header=table.has_header, spare=table.folder_columns
        )
