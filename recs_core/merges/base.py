"""What a merge must do."""

from abc import abstractmethod
from collections.abc import Sequence
from typing import Any, ClassVar, NamedTuple, Self, TypeAlias

from pydantic import Field, model_validator

from recs_core.errors import InputError
from recs_core.examples import Examples
from recs_core.lists import Lists
from recs_core.pool import Pool
from recs_core.settings import Component

POPULAR = "MostPopular"

Plan: TypeAlias = "dict[int, Merge]"
"""A retriever, as the merge that it uses at each budget."""


class Addition(NamedTuple):
    """One step of picking members: who joined, and the validation recall after that."""

    budget: int
    step: int
    member: str
    recall: float


class Lesson(NamedTuple):
    plan: Plan
    additions: Sequence[Addition] = ()


class Merge(Component):
    """Turns its members' lists into one list of distinct items."""

    SUFFIX: ClassVar[str] = ""
    """What follows the members in its default name."""

    members: tuple[str, ...] = ()
    name: str | None = Field(default=None, pattern=r"^[A-Za-z0-9][A-Za-z0-9_+ -]{0,199}$")
    conceal_top: int = Field(default=0, ge=0)
    fallback: str | None = None
    """The generator whose list a user without a history gets, in place of the merge's."""

    @abstractmethod
    def combine(self, pool: Pool, n: int) -> Lists: ...

    @property
    def label(self) -> str:
        concealed = f"conceal {self.conceal_top}" if self.conceal_top else ""
        return self.name or " ".join(filter(None, ["+".join(self.members), self.SUFFIX, concealed]))

    @property
    def sources(self) -> tuple[str, ...]:
        """Every generator that it takes lists from."""
        return tuple(dict.fromkeys([*self.members, *filter(None, [self.fallback])]))

    @property
    def fills_in(self) -> bool:
        """Whether a served request also gets every member's score for every candidate."""
        return False

    def asks(self, n: int) -> int:
        """How many items each member is asked for."""
        return n

    def is_prefix(self, n: int, larger: int) -> bool:
        """Whether the list at `n` always starts the list at `larger`."""
        return self.asks(n) == self.asks(larger)

    @property
    def learns(self) -> bool:
        """Whether it must `learn` before it can `combine`."""
        return False

    def learn(self, examples: Examples, budgets: Sequence[int]) -> Lesson:
        return Lesson(dict.fromkeys(budgets, self))

    def having(self, **changes: Any) -> Self:
        return self.model_copy(update=changes)

    @model_validator(mode="after")
    def _check_members(self) -> Self:
        if len(set(self.members)) < len(self.members):
            raise InputError(f"{self.label} names a member twice.")
        if not self.members and not self.learns:
            raise InputError("this merge needs `members`, a list of generators.")
        return self


def check_one_each(numbers: Sequence[float] | None, members: Sequence[str], key: str) -> None:
    if numbers is not None and len(numbers) != len(members):
        raise InputError(f"`{key}` needs one number for each of the {len(members)} members.")


def lists_at(plan: Plan, pool: Pool, n: int) -> Lists:
    merge = plan[n]
    pool = pool.concealing(merge.conceal_top, merge.sources)
    lists, cold = merge.combine(pool, n), pool.histories.lengths == 0
    if not (merge.fallback and cold.any()):
        return lists
    both = {"own": lists, "fallback": pool.lists(merge.fallback).cut(n)}
    pair = Pool.of(both, pool.train, pool.histories)
    for array in (pair.items, pair.scores, pair.lengths):
        array[0, cold] = array[1, cold]
    return pair.lists("own")


def home_budget(plan: Plan, n: int) -> int:
    """The largest budget whose list starts with the list at `n`. Only that one need be kept."""
    return max(
        larger
        for larger, merge in plan.items()
        if larger == n or (merge == plan[n] and merge.is_prefix(n, larger))
    )
