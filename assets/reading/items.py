"""Files about items: their titles, and which of them may be recommended."""

import polars as pl

from assets.reading.dataset import Dataset
from assets.reading.table import Table
from recs_core.errors import InputError
from recs_core.logs import LogSettings
from recs_core.logs.cells import as_ids, as_text
from recs_core.logs.roles import candidates, plain


def read_titles(path: str) -> pl.DataFrame:
    """item and title, one row an item. Of several titles for an item, the first counts."""
    needs = "Titles need an item column, then a column headed title or name."
    dataset = Dataset(path, LogSettings(layout="rows"), needs)
    with dataset.locating():
        item = _item_column(dataset.first)
        others = [column for column in dataset.first.columns if column != item]
        named = candidates("title", others)
        if not others or (dataset.first.has_header and len(others) > 1 and not named):
            raise InputError(f"found no title among: {', '.join(dataset.first.columns)}. {needs}")
        title = named[0][0] if named else others[0]
    frame = dataset.load([item, title])
    with dataset.locating():
        titles = pl.DataFrame({"item": as_ids(frame[item]), "title": as_text(frame[title])})
    return titles.drop_nulls().unique("item", keep="first", maintain_order=True)


def read_item_ids(path: str) -> pl.Series:
    """The distinct ids in a list with one id a line, or in the item column of a table."""
    needs = "A list of items needs one id a line."
    dataset = Dataset(path, LogSettings(layout="rows"), needs)
    if dataset.first.separator == " ":
        # Here a space is more likely part of an id than the end of one.
        dataset = Dataset(path, LogSettings(layout="rows", separator="\t"), needs)
    with dataset.locating():
        item = _item_column(dataset.first)
    frame = dataset.load([item])
    with dataset.locating():
        ids = as_ids(frame[item]).drop_nulls().unique(maintain_order=True)
        if ids.is_empty():
            raise InputError(f"there are no ids. {needs}")
    return ids.alias("item")


def _item_column(table: Table) -> str:
    if not table.has_header or len(table.columns) == 1:
        return table.columns[0]
    ids = [column for column in table.columns if plain(column) == "id"]
    # Beside `id`, a column such as `product_name` describes the item.
    groups = candidates("item", table.columns)
    named = [c for c in groups[0] if not (ids and plain(c).endswith("name"))] if groups else []
    best = named or ids
    if len(best) != 1:
        raise InputError(
            f"cannot tell the item column among: {', '.join(best or table.columns)}. "
            "Head it item_id, and give no other column a name like it."
        )
    return best[0]
