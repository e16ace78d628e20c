"""From files as people save them to frames."""

from assets.reading.files import list_files
from assets.reading.items import read_item_ids, read_titles
from assets.reading.lists import read_lists
from assets.reading.logs import column_names, detect_roles, read_log

__all__ = [
    "column_names",
    "detect_roles",
    "list_files",
    "read_item_ids",
    "read_lists",
    "read_log",
    "read_titles",
]
