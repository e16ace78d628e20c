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
from recs_core.retrieval.merges.base import Merge, MergeFit, SelectionStep, check_one_each
from recs_core.retrieval.merges.validation import ValidationLists, mean_recall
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
        n_items, shares = rankings.train.n_items, np.array(self.shares, np.float64)
        merged = CandidateLists.blank(rankings.n_users, min(n, n_items))
        given = (
            rankings.items,
            rankings.lengths,
            rankings.positions(self.members),
            shares,
            n_items,
        )
        parallel_rows(lambda span: _fill(*given, span.start, *merged.rows(span)), rankings.n_users)
        return merged

    def fit(self, validation: ValidationLists, budgets: Sequence[int]) -> MergeFit:
        fits = [self._fit_at(validation, n) for n in budgets]
        plan = {n: fitted.plan[n] for n, fitted in zip(budgets, fits, strict=True)}
        return MergeFit(plan, [step for fitted in fits for step in fitted.steps])

    def _fit_at(self, validation: ValidationLists, n: int) -> MergeFit:
        """Add one member at a time, giving it the number of tenths that raises recall most."""

        def recall(parts: Counter[str]) -> float:
            return mean_recall(
                self._with(parts).combine(validation.rankings, n), validation.held_out, n
            )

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
            recalls = [recall(parts) for _, parts in options]
            if not options or (steps and max(recalls) <= steps[-1].recall):
                break
            member, chosen = options[int(np.argmax(recalls))]
            steps.append(SelectionStep(n, step, member, max(recalls)))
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
    n_items: int,
    first: int,
    merged: Indices,
    scores: Float64Array,
    merged_lengths: Indices,
) -> None:
    n = merged.shape[1]
    taken_by = np.full(n_items, -1, np.int32)
    ranks, due = np.empty(len(members), np.int64), np.empty(len(members))
    for row in range(len(merged)):
        user, length = first + row, 0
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
            if rank >= min(n, lengths[member, user]):
                due[turn] = np.inf
                continue
            item = np.uint32(items[member, user, rank])
            if taken_by[item] != row:
                taken_by[item] = row
                merged[row, length], scores[row, length] = item, 1 / (length + 1)
                length += 1
                due[turn] += 1 / shares[turn]
        merged_lengths[row] = length
