"""Lists of ids, and the titles of items."""

import polars as pl

from recs_core.data.cells import as_ids, as_text
from recs_core.data.columns import normalize_header
from recs_core.data.settings import LogSettings
from recs_core.errors import InputError
from recs_core.reading.cleaning.roles import candidates
from recs_core.reading.files.file_set import FileSet
from recs_core.reading.files.paths import first_bytes, list_files
from recs_core.reading.queries.address import is_plain_path

_BLANK, _BLANK_BYTES = b" \t\r\n\0\xef\xbb\xbf\xff\xfe", 4096


def read_titles(path: str) -> pl.DataFrame:
    """item and title, one row an item. Of several titles for an item, the first counts."""
    needs = "Titles need an item column, then a column headed title or name."
    files = FileSet(path, LogSettings(layout="rows"), needs)
    with files.locating():
        item = item_column(files.first.columns, files.first.has_header)
        others = [column for column in files.first.columns if column != item]
        named = candidates("title", others)
        if not others or (files.first.has_header and len(others) > 1 and not named):
            raise InputError(f"found no title among: {', '.join(files.first.columns)}. {needs}")
        title = named[0][0] if named else others[0]
    frame = files.load([item, title])
    with files.locating():
        titles = pl.DataFrame({"item": as_ids(frame[item]), "title": as_text(frame[title])})
    return titles.drop_nulls().unique("item", keep="first", maintain_order=True)


def read_item_ids(path: str, may_be_empty: bool = False) -> pl.Series:
    """The distinct ids in a list with one id a line, or in the item column of a table."""
    needs = "A list of items needs one id a line."
    files = _open_list(path, needs)
    with files.locating():
        item = item_column(files.first.columns, files.first.has_header)
    frame = files.load([item])
    with files.locating():
        ids = as_ids(frame[item]).drop_nulls().unique(maintain_order=True)
        if ids.is_empty() and not may_be_empty:
            raise InputError(f"there are no ids. {needs}")
    return ids.alias("item")


def read_stock_list(path: str) -> list[str]:
    """The items that are unavailable, of which there may well be none."""
    starts = (
        (first_bytes(file, _BLANK_BYTES) for file in list_files(path))
        if is_plain_path(path)
        else None
    )
    if starts and not any(start.strip(_BLANK) for start in starts):
        return []
    return read_item_ids(path, may_be_empty=True).to_list()


def item_column(columns: list[str], has_header: bool = True) -> str:
    if not has_header or len(columns) == 1:
        return columns[0]
    ids = [column for column in columns if normalize_header(column) == "id"]
    # Beside `id`, a column such as `product_name` describes the item.
    groups = candidates("item", columns)
    named = (
        [c for c in groups[0] if not (ids and normalize_header(c).endswith("name"))]
        if groups
        else []
    )
    best = named or ids
    if len(best) != 1:
        raise InputError(
            f"cannot tell the item column among: {', '.join(best or columns)}. "
            "Head it item_id, and give no other column a name like it."
        )
    return best[0]


def read_user_ids(path: str) -> list[str]:
    """From a list with one id a line, or from the user column of a table."""
    needs = "A list of users needs one id a line, or a column headed user_id."
    files = _open_list(path, needs)
    columns = files.first.columns
    named = columns if len(columns) == 1 else next(iter(candidates("user", columns)), [])
    if len(named) != 1:
        raise InputError(f"{path}: cannot tell the users among: {', '.join(columns)}. {needs}")
    return as_ids(files.load(named)[named[0]]).drop_nulls().to_list()


def _open_list(path: str, needs: str) -> FileSet:
    files = FileSet(path, LogSettings(layout="rows"), needs)
    if files.first.separator != " ":
        return files
    # Here a space is more likely part of an id than the end of one.
    return FileSet(path, LogSettings(layout="rows", separator="\t"), needs)
