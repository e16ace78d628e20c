"""An event log, from its files."""

from assets.reading.dataset import Dataset
from assets.reading.table import naming
from recs_core.logs import Log, LogSettings
from recs_core.logs.cleaning import SPLIT_NEEDS, clean_columns, needed_columns
from recs_core.logs.roles import find_roles


def read_log(path: str, settings: LogSettings) -> Log:
    """The clean rows of a file, a folder or a glob."""
    dataset = Dataset(path, settings, SPLIT_NEEDS)
    roles, notes = _roles(dataset)
    with naming(dataset.first_file):
        columns = needed_columns(dataset.first.columns, roles, settings)
    frame = dataset.load(columns)
    settings = settings.model_copy(update={"separator": dataset.first.separator})
    with dataset.locating():
        return clean_columns(frame, roles, settings, [*dataset.notes, *notes])


def detect_roles(path: str, settings: LogSettings) -> dict[str, str]:
    """The roles that `read_log` will use, from the head of the first file."""
    return _roles(Dataset(path, settings, SPLIT_NEEDS))[0]


def column_names(path: str, settings: LogSettings) -> list[str]:
    """The columns of the first file. Without a header they are `column 1`, `column 2`, ..."""
    return Dataset(path, settings, SPLIT_NEEDS).first.columns


def _roles(dataset: Dataset) -> tuple[dict[str, str], list[str]]:
    table = dataset.first
    with naming(dataset.first_file):
        return find_roles(table.columns, dataset.settings, has_header=table.has_header)
