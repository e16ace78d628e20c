"""What a merge must do."""

from abc import abstractmethod
from collections.abc import Sequence
from typing import Any, ClassVar, NamedTuple, Self, TypeAlias

from pydantic import Field, model_validator

from recs_core.errors import InputError
from recs_core.retrieval.candidates import CandidateLists
from recs_core.retrieval.merges.validation import ValidationLists, mean_recall
from recs_core.retrieval.rankings import Rankings
from recs_core.settings import Component

POPULAR = "MostPopular"

Plan: TypeAlias = "dict[int, Merge]"
"""A retriever, as the merge that it uses at each budget."""


class SelectionStep(NamedTuple):
    """One step of picking members: who joined, and the validation recall after that."""

    budget: int
    step: int
    member: str
    recall: float


class MergeFit(NamedTuple):
    plan: Plan
    steps: Sequence[SelectionStep] = ()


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
    def combine(self, rankings: Rankings, n: int) -> CandidateLists: ...

    def candidates(self, rankings: Rankings, n: int) -> CandidateLists:
        """`combine`, without the concealed items and with the fallback for cold users."""
        rankings = rankings.concealing(self.conceal_top, self.sources)
        lists, cold = self.combine(rankings, n), rankings.histories.lengths == 0
        if self.fallback and cold.any():
            return lists.replacing(cold, self.for_cold_users().combine(rankings, n))
        return lists

    def for_cold_users(self) -> "Merge":
        """The merge that a user without a history gets."""
        if self.fallback:
            return Single(members=(self.fallback,), conceal_top=self.conceal_top)
        return self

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

    def member_depth(self, n: int) -> int:
        """How many items each member is asked for."""
        return n

    def is_prefix(self, n: int, larger: int) -> bool:
        """Whether the list at `n` always starts the list at `larger`."""
        return self.member_depth(n) == self.member_depth(larger)

    @property
    def learns(self) -> bool:
        """Whether it must be fitted before it can `combine`."""
        return False

    def fit(self, validation: ValidationLists, budgets: Sequence[int]) -> MergeFit:
        return MergeFit(dict.fromkeys(budgets, self))

    def last_step(self, validation: ValidationLists, budgets: Sequence[int]) -> list[SelectionStep]:
        """The steps by which its last member joined, one for each budget."""
        plan: Plan = dict.fromkeys(budgets, self)
        rankings, held_out = validation.rankings, validation.held_out
        lists = {n: self.combine(rankings, n) for n in {stored_budget(plan, n) for n in plan}}
        recalls = {n: mean_recall(lists[stored_budget(plan, n)], held_out, n) for n in plan}
        return [SelectionStep(n, len(self.members), self.members[-1], recalls[n]) for n in plan]

    def with_params(self, **changes: Any) -> Self:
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


class Single(Merge):
    """One generator alone, so that every retriever is a merge."""

    KIND = "single"

    members: tuple[str]

    def is_prefix(self, n: int, larger: int) -> bool:
        return True

    def combine(self, rankings: Rankings, n: int) -> CandidateLists:
        return rankings.lists(self.members[0]).cut(n)


def stored_budget(plan: Plan, n: int) -> int:
    """The largest budget whose list starts with the list at `n`. Only that one need be kept."""
    return max(
        larger
        for larger, merge in plan.items()
        if larger == n or (merge == plan[n] and merge.is_prefix(n, larger))
    )
