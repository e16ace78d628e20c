"""From files as people save them to frames."""

from assets.sources.files.attributes import read_attributes
from assets.sources.files.items import read_item_ids, read_titles
from assets.sources.files.lists import read_lists
from assets.sources.files.logs import detect_roles, read_log, read_log_titles
from assets.sources.files.paths import is_remote, list_files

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
