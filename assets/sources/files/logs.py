"""An event log, from its files."""

from assets.sources.files.file_set import FileSet
from assets.sources.files.table import naming
from recs_core.data.cleaning import SPLIT_NEEDS, Log, clean_columns, needed_columns
from recs_core.data.roles import find_roles
from recs_core.data.settings import LogSettings


def read_log(path: str, settings: LogSettings) -> Log:
    """The clean rows of a file, a folder or a glob."""
    files = FileSet(path, settings, SPLIT_NEEDS)
    roles, notes = _roles(files)
    with naming(files.first_file):
        columns = needed_columns(files.first.columns, roles, settings)
    frame = files.load(columns)
    settings = settings.model_copy(update={"separator": files.first.separator})
    with files.locating():
        return clean_columns(frame, files.first.columns, roles, settings, [*files.notes, *notes])


def detect_roles(path: str, settings: LogSettings) -> dict[str, str]:
    """The roles that `read_log` will use, from the head of the first file."""
    return _roles(FileSet(path, settings, SPLIT_NEEDS))[0]


def _roles(files: FileSet) -> tuple[dict[str, str], list[str]]:
    table = files.first
    with naming(files.first_file):
        return find_roles(table.head, files.settings, has_header=table.has_header)
