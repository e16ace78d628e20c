"""Whichever retriever validation says is best at a budget."""

from recs_core.lists import Lists
from recs_core.merges.base import POPULAR, Merge
from recs_core.pool import Pool


class Auto(Merge):
    """Once every other merge has learned, its plan becomes the winners, with its `fallback`."""

    KIND = "auto"
    SUFFIX = "Auto"

    fallback: str | None = POPULAR

    @property
    def learns(self) -> bool:
        return True

    def combine(self, pool: Pool, n: int) -> Lists:
        raise TypeError("Auto stands for a choice that has not been made yet.")
