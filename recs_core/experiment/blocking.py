"""Which items meet the condition of the rule `block`."""

import polars as pl

from recs_core.data.attributes import ID, Attributes
from recs_core.data.cells import as_text
from recs_core.data.interactions import Interactions
from recs_core.data.settings import LogSettings
from recs_core.errors import InputError
from recs_core.reading.cleaning.filtering import passes

KEY = "rules.block"


def blocked_ids(condition: str, rows: Interactions, more_ids: pl.Series | None) -> pl.Series:
    """Among the items of the log, of its item table, and any others."""
    attributes = rows.attributes or Attributes()
    listed = None if attributes.items is None else attributes.items[ID]
    ids = pl.concat(each for each in (rows.item_ids, listed, more_ids) if each is not None)
    table = attributes.of_items(ids.unique().sort())
    # As text, a code such as 229 can be compared both with '229' and with a number.
    table = table.with_columns(as_text(each) for each in table.select(pl.col(pl.Float64)))
    blocked = table[ID].filter(passes(table, LogSettings(filter=condition), None, KEY))
    if rows.item_ids.is_in(blocked.implode()).all():
        raise InputError(f"{KEY} {condition!r} holds for every item. It names those to leave out.")
    return blocked
