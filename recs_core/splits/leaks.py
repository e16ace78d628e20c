"""Attributes that were worked out from the whole log, such as an item's total sales."""

import polars as pl

from recs_core.data.attributes import ID
from recs_core.data.interactions import Interactions
from recs_core.notes import Note, listed
from recs_core.numerics.arrays import count

_LEAST_CORRELATION = 0.6
"""Of two that are both near 0, chance would decide which is the closer."""


def item_numbers(rows: Interactions) -> list[str]:
    return rows.item_attributes.select(pl.col(pl.Float64)).columns if rows.attributes else []


def leaking(whole: Interactions, train: Interactions) -> tuple[str, ...]:
    """Those that follow the items' row counts in the whole log more closely than in train."""
    table = whole.item_attributes

    def closeness(name: str, rows: Interactions) -> float:
        by_item = pl.Series(count(rows.items, rows.n_items))
        counts = pl.col(ID).replace_strict(rows.item_ids, by_item, default=0)
        correlation = table.select(pl.corr(name, counts, method="spearman").fill_nan(0)).item()
        return abs(correlation or 0)

    return tuple(
        name
        for name in item_numbers(whole)
        if closeness(name, whole) > max(_LEAST_CORRELATION, closeness(name, train))
    )


def describe_leaks(names: tuple[str, ...]) -> Note:
    text = (
        f"No model gets the items' {listed(map(repr, names))}. Such a number follows their row "
        "counts in the whole log more closely than in the train rows, so it gives away the "
        "held-out rows."
    )
    return Note("leaks", text)
