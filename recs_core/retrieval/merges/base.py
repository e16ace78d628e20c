"""What a merge must do."""

from abc import abstractmethod
from collections.abc import Sequence
from typing import Any, ClassVar, NamedTuple, Self

from pydantic import Field, model_validator

from recs_core.errors import InputError
from recs_core.retrieval.candidates import CandidateLists
from recs_core.retrieval.merges.validation import ValidationLists, mean_recall
from recs_core.retrieval.rankings import Rankings
from recs_core.retrieval.work import SCATTERED, SORTING
from recs_core.settings import Component


class SelectionStep(NamedTuple):
    """One step of picking members: who joined, and the validation recall after that."""

    budget: int
    step: int
    member: str
    recall: float


class MergeFit(NamedTuple):
    by_budget: "dict[int, Merge]"
    steps: Sequence[SelectionStep] = ()


class Merge(Component):
    """Turns its members' lists into one list of distinct items."""

    SUFFIX: ClassVar[str] = ""
    """What follows the members in its default name."""

    members: tuple[str, ...] = ()
    name: str | None = Field(default=None, pattern=r"^[A-Za-z0-9][A-Za-z0-9_+ -]{0,199}$")
    conceal_top: int = Field(default=0, ge=0)
    fallback: str | None = None
    """As the settings give it. `Recipe.of` takes it over."""

    @abstractmethod
    def combine(self, rankings: Rankings, n: int) -> CandidateLists: ...

    @property
    def label(self) -> str:
        concealed = f"conceal {self.conceal_top}" if self.conceal_top else ""
        return self.name or " ".join(filter(None, ["+".join(self.members), self.SUFFIX, concealed]))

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

    def ranking(self, rankings: Rankings, n: int, depth: int) -> CandidateLists:
        """The first `depth` of its whole ranking at the budget `n`.

        That starts with its list at `n`, and goes on with what ever longer lists add.
        """
        first, *longer = self.list_lengths(n, depth)
        lists = self.combine(rankings, first)
        for length in longer:
            lists = lists.followed_by(self.combine(rankings, length))
        return lists.cut(depth) if longer else lists

    def list_lengths(self, n: int, depth: int) -> list[int]:
        if depth == n or self.is_prefix(n, depth):
            return [depth]
        lengths = [self.member_depth(n)]
        while lengths[-1] < depth:
            lengths.append(2 * lengths[-1])
        return lengths

    @property
    def beyond_its_lists(self) -> "Merge | None":
        """What merges in its place where the members' lists are not those that it learned from."""
        return None

    def work(self, n: int, offered: int) -> float:
        """What `combine` takes for a request whose members offer so many items in all."""
        return 2 * SCATTERED * offered + SORTING * n

    @property
    def learns(self) -> bool:
        """Whether it must be fitted before it can `combine`."""
        return False

    def fit(self, validation: ValidationLists, budgets: Sequence[int]) -> MergeFit:
        return MergeFit(dict.fromkeys(budgets, self))

    def last_step(self, validation: ValidationLists, budgets: Sequence[int]) -> list[SelectionStep]:
        """The steps by which its last member joined, one for each budget."""
        rankings, held_out = validation.rankings, validation.held_out
        longest = self.combine(rankings, largest := max(budgets))
        steps = []
        for n in budgets:
            lists = longest if self.is_prefix(n, largest) else self.combine(rankings, n)
            recall = mean_recall(lists, held_out, n)
            steps.append(SelectionStep(n, len(self.members), self.members[-1], recall))
        return steps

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
