"""What a retriever is, and the one way in which a batch of requests gets its lists.

The benchmark, an export's batch and a release's checks all come through `Recipe.candidates`.
"""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from enum import StrEnum
from typing import Self, TypeAlias

from recs_core.rankers.ranker import Ranker, Reranker
from recs_core.retrieval.candidates import CandidateLists
from recs_core.retrieval.merges.base import Merge, Single
from recs_core.retrieval.rankings import Rankings


class Variant(StrEnum):
    """The forms in which a retriever is judged. It is compared only with others in the same."""

    PLAIN = "plain"
    """As the settings give it, and as it is exported by its name."""
    WITH_FALLBACK = "with_fallback"
    """With the fallback that all share, as it is advised."""
    RANKED = "ranked"
    """With the fallback and its ranker. Only the top of its list counts."""


@dataclass(frozen=True)
class Recipe:
    """A retriever at one budget. It names generators, which each fold and each release fit anew."""

    merge: Merge
    fallback: str | None = None
    """The generator whose list a request without a history gets, in place of the merge's."""
    ranker: Ranker | None = None

    @classmethod
    def of(cls, merge: Merge, ranker: Ranker | None = None) -> Self:
        return cls(merge.with_params(fallback=None), merge.fallback, ranker)

    def as_merge(self) -> Merge:
        """As settings would give it, which is how an export stores it."""
        return self.merge.with_params(fallback=self.fallback)

    def with_fallback(self, fallback: str | None) -> Self:
        """A fallback that the settings gave it stays, and a generator needs none from itself."""
        if self.fallback or self.merge.members == (fallback,):
            return self
        return replace(self, fallback=fallback)

    @property
    def cold_merge(self) -> Merge:
        """What serves a request without a history."""
        if not self.fallback:
            return self.merge
        return Single(members=(self.fallback,), conceal_top=self.merge.conceal_top)

    @property
    def sources(self) -> tuple[str, ...]:
        """The generators that it takes lists from."""
        return tuple(dict.fromkeys([*self.merge.members, *self.cold_merge.members]))

    @property
    def generators(self) -> tuple[str, ...]:
        """All that it needs fitted."""
        features = self.ranker.layout.generators if self.ranker else ()
        return tuple(dict.fromkeys([*self.sources, *features]))

    def depth(self, n: int, deeper: int | None = None) -> int:
        """How many items each of its sources must rank for `candidates`."""
        longest = self.merge.list_lengths(n, deeper or n)[-1]
        return self.merge.member_depth(longest) + self.merge.conceal_top

    def candidates(self, rankings: Rankings, n: int, deeper: int | None = None) -> CandidateLists:
        """The first stage's lists at the budget `n`, which may be followed `deeper`."""
        length = deeper or n
        shown = rankings.concealing(self.merge.conceal_top, self.merge.members)
        return self.with_cold_lists(self.merge.ranking(shown, n, length), rankings, length)

    def merged(self, rankings: Rankings, n: int) -> CandidateLists:
        return _combined(self.merge, rankings, n)

    def with_cold_lists(self, merged: CandidateLists, rankings: Rankings, n: int) -> CandidateLists:
        """The step that follows the merge: requests get the fallback's lists if they have no
        history, or none that any member can use."""
        is_cold = rankings.requests.is_cold | (merged.lengths == 0)
        if not (self.fallback and is_cold.any()):
            return merged
        return merged.replacing(is_cold, _combined(self.cold_merge, rankings, n))


def _combined(merge: Merge, rankings: Rankings, n: int) -> CandidateLists:
    return merge.combine(rankings.concealing(merge.conceal_top, merge.members), n)


Plan: TypeAlias = dict[int, Recipe]
"""A retriever, as its recipe at each budget."""


@dataclass(frozen=True)
class Retrievers:
    """All of a suite's, as one fold resolved them. The generators come first."""

    plain: Mapping[str, Plan]
    with_fallback: Mapping[str, Plan]

    @property
    def budgets(self) -> tuple[int, ...]:
        return tuple(next(iter(self.plain.values())))


def lists_at(
    plan: Plan, rankings: Rankings, reranker: Reranker | None = None
) -> dict[int, CandidateLists]:
    """The lists at each of the plan's budgets. With a ranker, they are in its order."""
    if not reranker:
        return candidates_at(plan, rankings)
    return {n: lists.best_first() for n, lists in candidates_at(plan, rankings, reranker).items()}


def candidates_at(
    plan: Plan, rankings: Rankings, reranker: Reranker | None = None
) -> dict[int, CandidateLists]:
    """The same lists in the first stage's order, though with any ranker's scores."""
    longest = {n: plan[n].candidates(rankings, n) for n in longest_budgets(plan)}
    if reranker:
        longest = {n: reranker.scored(lists, rankings.requests) for n, lists in longest.items()}
    return cut_to_budgets(plan, longest)


def cut_to_budgets(plan: Plan, longest: Mapping[int, CandidateLists]) -> dict[int, CandidateLists]:
    return {n: longest[longest_budget(plan, n)].cut(n) for n in plan}


def longest_budgets(plan: Plan) -> list[int]:
    """Those whose lists must be made, since they start no longer list."""
    return [n for n in plan if longest_budget(plan, n) == n]


def longest_budget(plan: Plan, n: int) -> int:
    """The largest budget whose list starts with the list at `n`."""
    return max(
        larger
        for larger, recipe in plan.items()
        if larger == n or (recipe.merge == plan[n].merge and recipe.merge.is_prefix(n, larger))
    )


def plan_of(merges: Mapping[int, Merge]) -> Plan:
    return {n: Recipe.of(merge) for n, merge in merges.items()}


def with_fallback(plan: Plan, fallback: str | None) -> Plan:
    return {n: recipe.with_fallback(fallback) for n, recipe in plan.items()}


def with_ranker(plan: Plan, ranker: Ranker | None) -> Plan:
    return {n: replace(recipe, ranker=ranker) for n, recipe in plan.items()}


def generators_of(recipes: Iterable[Recipe]) -> list[str]:
    return list(dict.fromkeys(name for recipe in recipes for name in recipe.generators))
