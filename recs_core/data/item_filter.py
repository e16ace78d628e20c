"""Which items may not be retrieved."""

from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np
import polars as pl

from recs_core.data.interactions import Interactions
from recs_core.data.placements import Placement
from recs_core.data.requests import Requests
from recs_core.data.rows import Rows
from recs_core.errors import InputError
from recs_core.numerics.arrays import NO_INDICES, Indices, Mask

_NO_IDS = pl.Series(dtype=pl.String)
_NOTHING = Rows(_NO_IDS, _NO_IDS, np.zeros(1, np.int64), NO_INDICES, np.empty(0))


@dataclass(frozen=True, eq=False)
class ItemFilter:
    """Blocked items, and those that a request has `seen`, are removed before the top N is cut."""

    blocked: Indices = field(default_factory=NO_INDICES.copy)
    allow_repeats: bool = False
    placement: Placement = Placement.USER

    @classmethod
    def of(
        cls,
        train: Interactions,
        eligible: pl.Series | None,
        allow_repeats: bool,
        placement: Placement,
    ) -> Self:
        if eligible is None:
            return cls(NO_INDICES, allow_repeats, placement)
        blocked = ~train.item_ids.is_in(eligible.implode()).to_numpy()
        if blocked.all():
            raise InputError("no item of the `eligible` list is in the train rows.")
        return cls(np.flatnonzero(blocked).astype(np.int32), allow_repeats, placement)

    def mask(self, n_items: int) -> Mask:
        """Whether each item is blocked. It is empty if none is, which spares kernels the test."""
        is_blocked = np.zeros(n_items if len(self.blocked) else 0, bool)
        is_blocked[self.blocked] = True
        return is_blocked

    def seen(self, requests: Requests) -> Rows:
        """What each request is never offered. If there are no rows, there may be no groups."""
        if not self.allow_repeats:
            return requests
        has_cart = requests.in_context is not None and self.placement.hides_context
        return requests.context if has_cart else _NOTHING

    def concealing(self, top: int, train: Interactions) -> Self:
        """This filter, with the `top` most popular items blocked too."""
        return self.blocking(train.most_popular(top)) if top else self

    def blocking(self, items: Indices) -> Self:
        return replace(self, blocked=np.concatenate([self.blocked, items]))
