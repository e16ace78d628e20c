"""Each member fills its own share of the slots."""

from collections import Counter
from collections.abc import Sequence
from typing import Self

import numpy as np
from pydantic import Field, PositiveFloat, model_validator

from recs_core.numerics.arrays import Float64Array, Indices
from recs_core.numerics.kernels import kernel
from recs_core.numerics.parallel import parallel_rows
from recs_core.retrieval.candidates import CandidateLists
from recs_core.retrieval.item_sets import add, scratch_places
from recs_core.retrieval.merges.base import Merge, MergeFit, SelectionStep, check_one_each
from recs_core.retrieval.merges.validation import ValidationLists, recalls
from recs_core.retrieval.racing import best_of
from recs_core.retrieval.rankings import Rankings

_PARTS = 10


class Quota(Merge):
    """The member furthest behind its share gives its best item that is not yet taken.

    Without `shares`, they are learned for each budget in tenths, and a useless member gets none.
    """

    KIND = "quota"
    SUFFIX = "Quota"

    shares: tuple[PositiveFloat, ...] | None = None
    max_members: int = Field(default=4, ge=1)

    @property
    def fills_in(self) -> bool:
        return True

    def is_prefix(self, n: int, larger: int) -> bool:
        return True

    @property
    def learns(self) -> bool:
        return self.shares is None

    def combine(self, rankings: Rankings, n: int) -> CandidateLists:
        n_items = rankings.train.n_items
        shares = np.array(self.shares, np.float64)
        merged = CandidateLists.blank(rankings.n_requests, min(n, n_items))
        given = (rankings.items, rankings.lengths, rankings.positions(self.members), shares)
        parallel_rows(
            lambda span: _fill(*given, scratch_places(n_items), span.start, *merged.rows(span)),
            rankings.n_requests,
        )
        return merged

    def fit(self, validation: ValidationLists, budgets: Sequence[int]) -> MergeFit:
        groups = validation.in_rounds()
        fits = [self._fit_at(groups, n) for n in budgets]
        plan = {n: fitted.by_budget[n] for n, fitted in zip(budgets, fits, strict=True)}
        return MergeFit(plan, [step for fitted in fits for step in fitted.steps])

    def _fit_at(self, groups: Sequence[ValidationLists], n: int) -> MergeFit:
        """Add one member at a time, giving it the number of tenths that raises recall most."""

        def recall(users: ValidationLists, option: tuple[str, Counter[str]]) -> Float64Array:
            return recalls(self._with(option[1]).combine(users.rankings, n), users.held_out, n)

        chosen: Counter[str] = Counter()
        steps: list[SelectionStep] = []
        for step in range(1, self.max_members + 1):
            options = [
                (member, _reassign(chosen, member, taken))
                for member in self.members
                if member not in chosen
                for taken in ([1, 3, 5] if chosen else [_PARTS])
                if taken <= _PARTS - len(chosen)
            ]
            if not options:
                break
            (member, parts), reached = best_of(options, groups, recall)
            if steps and reached <= steps[-1].recall:
                break
            chosen = parts
            steps.append(SelectionStep(n, step, member, reached))
        return MergeFit({n: self._with(chosen)}, steps)

    def _with(self, parts: Counter[str]) -> Self:
        return self.with_params(
            members=tuple(parts), shares=tuple(p / _PARTS for p in parts.values())
        )

    @model_validator(mode="after")
    def _check_shares(self) -> Self:
        check_one_each(self.shares, self.members, "shares")
        return self


def _reassign(parts: Counter[str], newcomer: str, taken: int) -> Counter[str]:
    """Give the newcomer `taken` parts, each from whoever then has most."""
    parts = parts.copy()
    for _ in range(taken if parts else 0):
        parts[parts.most_common(1)[0][0]] -= 1
    return parts + Counter({newcomer: taken})


@kernel
def _fill(
    items: Indices,
    lengths: Indices,
    members: Indices,
    shares: Float64Array,
    places: Indices,
    first: int,
    merged: Indices,
    scores: Float64Array,
    merged_lengths: Indices,
) -> None:
    n = merged.shape[1]
    ranks = np.empty(len(members), np.int64)
    due = np.empty(len(members))
    for row in range(len(merged)):
        request, taken, length = first + row, merged[row], 0
        for at in range(len(members)):
            ranks[at], due[at] = 0, 0.5 / shares[at]
        while length < n:
            turn = 0
            for at in range(1, len(members)):
                turn = at if due[at] < due[turn] else turn
            if due[turn] == np.inf:
                break
            member, rank = members[turn], ranks[turn]
            ranks[turn] += 1
            if rank >= min(n, lengths[member, request]):
                due[turn] = np.inf
                continue
            if add(items[member, request, rank], taken, length, places) == length:
                scores[row, length] = 1 / (length + 1)
                length += 1
                due[turn] += 1 / shares[turn]
        merged_lengths[row] = length
