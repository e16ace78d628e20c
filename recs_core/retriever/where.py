"""A request's `where`: the items that have some values of some attributes."""

from collections import defaultdict
from collections.abc import Mapping
from functools import reduce
from typing import Any

import numpy as np

from recs_core.data.attributes import AVAILABLE, ID, Attributes
from recs_core.errors import InputError
from recs_core.numerics.arrays import NO_INDICES, Indices
from recs_core.retriever.arguments import as_list
from recs_core.retriever.id_index import IdIndex, as_written
from recs_core.retriever.rules.fitting import attribute_column


class AttributeIndex:
    """An attribute is indexed when it is first asked for, and without Polars' threads, which a
    forked worker lacks."""

    def __init__(self, attributes: Attributes | None, items: IdIndex) -> None:
        tables = [attributes.from_log, attributes.items] if attributes else []
        self._tables = {
            name: table
            for table in (each for each in tables if each is not None)
            for name in table.columns
            if name not in (ID, AVAILABLE)
        }
        self._items = items
        self._by_value: dict[str, dict[str, Indices]] = {}

    def items(self, where: Mapping[str, Any]) -> Indices:
        """Those with any of the values of every attribute that is named, in ascending order."""
        if not isinstance(where, Mapping):
            raise InputError('where must map attributes to values, as in {"category": ["Mugs"]}.')
        return reduce(np.intersect1d, (self._with_any(*each) for each in where.items()))

    def _with_any(self, name: str, values: Any) -> Indices:
        by_value = self._index(attribute_column(str(name), [*self._tables] or [ID], "where"))
        wanted = as_list(f"where.{name}", values, "values")
        found = [by_value.get(as_written(value), NO_INDICES) for value in wanted]
        return found[0] if len(found) == 1 else np.unique(np.concatenate([NO_INDICES, *found]))

    def _index(self, name: str) -> dict[str, Indices]:
        if name not in self._by_value:
            if (table := self._tables.get(name)) is None:
                raise InputError("where: this retriever has no attributes of items.")
            items = defaultdict(set)
            for id_, cell in zip(table[ID].to_list(), table[name].to_list(), strict=True):
                if cell is not None and (item := self._items.get(id_)) is not None:
                    for value in cell if isinstance(cell, list) else [cell]:
                        items[as_written(value)].add(item)
            self._by_value[name] = {v: np.array(sorted(own), np.int32) for v, own in items.items()}
        return self._by_value[name]
