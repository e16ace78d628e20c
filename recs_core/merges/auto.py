"""Whichever retriever validation says is best at a budget."""

from functools import cached_property
from typing import Any, Self

import numpy as np

from recs_core.lists import Lists
from recs_core.merges.base import Merge
from recs_core.pool import Pool


class Auto(Merge):
    """Serves its `choice`, and the `fallback` generator's list to a user without a history."""

    KIND = "auto"
    SUFFIX = "Auto"

    choice: dict[str, Any] | None = None
    """The settings of the chosen merge. It is filled in once every other merge has learned."""
    fallback: str = "MostPopular"

    def choosing(self, choice: Merge) -> Self:
        from recs_core.merges import MERGES  # the registry holds this class too

        return self.having(
            members=tuple(dict.fromkeys([*choice.members, self.fallback])),
            choice=MERGES.dump(choice),
            conceal_top=choice.conceal_top,
        )

    @cached_property
    def chosen(self) -> Merge:
        from recs_core.merges import MERGES

        return MERGES.parse(self.choice)

    @property
    def learns(self) -> bool:
        return self.choice is None

    @property
    def contributors(self) -> tuple[str, ...]:
        return self.chosen.members

    @property
    def fills_in(self) -> bool:
        return self.chosen.fills_in

    def asks(self, n: int) -> int:
        return self.chosen.asks(n) if self.choice else n

    def is_prefix(self, n: int, larger: int) -> bool:
        return self.chosen.is_prefix(n, larger)

    def combine(self, pool: Pool, n: int) -> Lists:
        lists = self.chosen.combine(pool, n)
        cold = np.flatnonzero(pool.histories.lengths[pool.first : pool.first + pool.n_users] == 0)
        if not len(cold):
            return lists
        popular = pool.lists(self.fallback).cut(n)
        both = Pool.of({"own": lists, "popular": popular}, pool.train, pool.histories)
        for array in (both.items, both.scores, both.lengths):
            array[0, cold] = array[1, cold]
        return both.lists("own")
