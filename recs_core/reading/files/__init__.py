"""From files as people save them to frames."""

from recs_core.reading.files.attributes import read_attributes
from recs_core.reading.files.items import read_item_ids, read_titles
from recs_core.reading.files.lists import read_lists
from recs_core.reading.files.logs import detect_roles, read_log, read_log_titles
from recs_core.reading.files.paths import is_remote, list_files

__all__ = [
    "detect_roles",
    "is_remote",
    "list_files",
    "read_attributes",
    "read_item_ids",
    "read_lists",
    "read_log",
    "read_log_titles",
    "read_titles",
]
