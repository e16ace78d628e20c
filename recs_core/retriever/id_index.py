"""From the ids that a caller writes to the indices of users and items."""

from bisect import bisect_right
from contextlib import suppress
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np
import polars as pl

from recs_core.data.interactions import Interactions
from recs_core.numerics.arrays import Indices, Mask

_MOST_LISTED_USERS = 200_000
_STRIDE = 32


def as_written(given: object) -> str:
    if isinstance(given, float | np.floating) and given.is_integer():
        given = int(given)
    return "" if given is None else str(given)


class IdIndex(dict[Any, int | None]):
    """From an id as a caller may write it to its index, or to None."""

    def __init__(self, ids: list[str]) -> None:
        super().__init__(zip(ids, range(len(ids)), strict=True))
        self.ids: Any = np.array(ids, object)

    def __missing__(self, given: object) -> int | None:
        return self.get(self.spelled(given))

    def spelled(self, given: object) -> str:
        """As the data writes it: 7 and 7.0 are `7`, or else `7.0`. None is no one's id."""
        text = as_written(given)
        return f"{text}.0" if text not in self and f"{text}.0" in self else text

    def indices(self, ids: list[Any]) -> tuple[Indices, Mask | None]:
        """Those of the known ids and, unless all are known, which they were."""
        try:
            return np.fromiter(map(self.__getitem__, ids), np.int32, len(ids)), None
        except TypeError:  # None is no integer, and a list is no key
            found = np.array([self.get(self.spelled(each), -1) for each in ids], np.int32)
            return found[found >= 0], found >= 0


class SearchedIndex(IdIndex):
    """For so many ids that a dictionary of them would take seconds to build, and gigabytes.

    The ids are `ascending`, so every so many of them tell in which stretch to look for one.
    """

    def __init__(self, ids: pl.Series) -> None:
        self.ids = ids
        self._firsts = ids.gather_every(_STRIDE).to_list()

    def __contains__(self, text: object) -> bool:
        return self.get(text) is not None

    def __missing__(self, given: object) -> int | None:
        text = as_written(given)
        found: int | None = self.get(text)
        return self.get(f"{text}.0") if found is None else found

    def get(self, text: Any, default: Any = None) -> Any:
        for order in (int, str):  # telling which one holds would take a look at every id
            with suppress(ValueError):
                later = bisect_right(self._firsts, order(text), key=order)
                start = max(later - 1, 0) * _STRIDE
                return start + self.ids.slice(start, _STRIDE).to_list().index(text)
        return default


_indices_of = WeakKeyDictionary[Interactions, tuple[IdIndex, IdIndex]]()


def id_indices(train: Interactions) -> tuple[IdIndex, IdIndex]:
    """Of the users and of the items. The retrievers of one benchmark share them."""
    if train not in _indices_of:
        has_many = train.n_users > _MOST_LISTED_USERS
        users = SearchedIndex(train.user_ids) if has_many else IdIndex(train.user_ids.to_list())
        _indices_of[train] = users, IdIndex(train.item_ids.to_list())
    return _indices_of[train]
