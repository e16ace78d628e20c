"""One generator alone, so that every retriever is a merge."""

from recs_core.lists import Lists
from recs_core.merges.base import Merge
from recs_core.pool import Pool


class Single(Merge):
    KIND = "single"

    members: tuple[str]

    def is_prefix(self, n: int, larger: int) -> bool:
        return True

    def combine(self, pool: Pool, n: int) -> Lists:
        return pool.lists(self.members[0]).cut(n)
