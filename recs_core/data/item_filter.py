"""Which items may not be retrieved."""

from dataclasses import dataclass, field, replace
from typing import Self, TypeAlias

import numpy as np
import polars as pl

from recs_core.data.interactions import Interactions
from recs_core.data.requests import Requests
from recs_core.errors import InputError
from recs_core.numerics.arrays import NO_INDICES, Indices, Int64Array, Mask

Seen: TypeAlias = tuple[Int64Array, Indices]
"""The items to leave out for each request, as the `indptr` and `indices` of a CSR matrix."""
NOTHING_SEEN: Seen = (np.zeros(1, np.int64), NO_INDICES)


@dataclass(frozen=True, eq=False)
class ItemFilter:
    """Blocked items, and a user's own unless repeats count, are removed before the top N is cut."""

    blocked: Indices = field(default_factory=NO_INDICES.copy)
    allow_repeats: bool = False

    @classmethod
    def of(cls, train: Interactions, eligible: pl.Series | None, allow_repeats: bool) -> Self:
        if eligible is None:
            return cls(allow_repeats=allow_repeats)
        blocked = ~train.item_ids.is_in(eligible.implode()).to_numpy()
        if blocked.all():
            raise InputError("no item of the `eligible` list is in the train rows.")
        return cls(np.flatnonzero(blocked).astype(np.int32), allow_repeats)

    def mask(self, n_items: int) -> Mask:
        """Whether each item is blocked. It is empty if none is, which spares kernels the test."""
        is_blocked = np.zeros(n_items if len(self.blocked) else 0, bool)
        is_blocked[self.blocked] = True
        return is_blocked

    def seen(self, requests: Requests) -> Seen:
        return NOTHING_SEEN if self.allow_repeats else (requests.indptr, requests.items)

    def concealing(self, top: int, train: Interactions) -> Self:
        """This filter, with the `top` most popular items blocked too."""
        return self.blocking(train.most_popular(top)) if top else self

    def blocking(self, items: Indices) -> Self:
        return replace(self, blocked=np.concatenate([self.blocked, items]))
