"""What each rule needs to know of the catalogue, as plain arrays that an export can hold."""

from collections.abc import Mapping
from typing import TypeAlias

import numpy as np
import polars as pl
from scipy.sparse import csr_array

from recs_core.data.attributes import ID
from recs_core.data.cells import as_text
from recs_core.data.columns import find_column
from recs_core.data.interactions import Interactions
from recs_core.data.item_filter import ItemFilter
from recs_core.data.rules import BLOCK, MAX_PER, NEW_ITEMS, Rules
from recs_core.errors import InputError
from recs_core.numerics.arrays import Arrays
from recs_core.retriever.rules.new_items import fit_new_items

FittedRules: TypeAlias = Mapping[str, Arrays]
"""By the name of the rule."""


def fit_rules(
    rules: Rules | None, train: Interactions, item_filter: ItemFilter, blocked: pl.Series | None
) -> FittedRules:
    """`blocked` holds the ids that meet the condition of `block`."""
    fitted: dict[str, Arrays] = {}
    if rules and blocked is not None:
        is_blocked = train.item_ids.is_in(blocked.implode()).to_numpy()
        fitted[BLOCK] = {"items": np.flatnonzero(is_blocked).astype(np.int32)}
    if rules and rules.max_per:
        fitted[MAX_PER] = _caps(train.item_attributes, rules.max_per)
    if rules and rules.new_items:
        fitted[NEW_ITEMS] = fit_new_items(rules.new_items, train, item_filter.blocked)
    return fitted


def _caps(table: pl.DataFrame, most: Mapping[str, int]) -> Arrays:
    """Items × groups, where a group is one value of one attribute; and each group's limit."""
    items, groups = [], []
    limits: list[int] = []
    for name, limit in most.items():
        pairs = attribute_values(table, name, "rules.max_per")
        values = pairs["value"].rank("dense").to_numpy()
        items.append(pairs["item"].to_numpy())
        groups.append(len(limits) + values.astype(np.int64) - 1)
        limits += [limit] * int(values.max(initial=0))
    places = (np.concatenate(items), np.concatenate(groups))
    matrix = csr_array((np.ones(len(places[0])), places), (len(table), len(limits) + 1))
    parts = {"indptr": matrix.indptr, "groups": matrix.indices, "limits": limits}
    return {name: np.asarray(part, np.int32) for name, part in parts.items()}


def attribute_values(table: pl.DataFrame, name: str, setting: str) -> pl.DataFrame:
    """Each item's index, once with each `value` that it has of an attribute."""
    column = table[attribute_column(name, table.columns, setting)]
    if column.dtype == pl.Array:
        raise InputError(f"{setting}: {name!r} holds embeddings, which have no values to go by.")
    pairs = column.to_frame("value").with_row_index("item")
    if column.dtype == pl.List:
        pairs = pairs.explode("value", empty_as_null=True)
    return (
        pairs.with_columns(value=as_text(pairs["value"])).drop_nulls().unique(maintain_order=True)
    )


def attribute_column(name: str, columns: list[str], setting: str) -> str:
    try:
        return find_column(name, columns)
    except InputError as error:
        more = " Attributes come from `items` or `item_columns`." * (columns == [ID])
        raise InputError(f"{setting}: {error}{more}") from None
