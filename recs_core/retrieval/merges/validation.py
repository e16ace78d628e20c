"""Validation users' lists with their held-out rows, and the recall that tuning maximises."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from recs_core.data.requests import Batch, HeldOut
from recs_core.numerics.arrays import Float64Array, Mask
from recs_core.retrieval.candidates import CandidateLists
from recs_core.retrieval.hits import Hits
from recs_core.retrieval.racing import rounds
from recs_core.retrieval.rankings import Rankings


class ValidationLists(NamedTuple):
    rankings: Rankings
    held_out: HeldOut
    allow_repeats: bool = False
    earlier: tuple["ValidationLists", ...] = ()
    """In a backtest, the same for the horizons before this one, the latest first."""

    def where(self, keep: Mask) -> "ValidationLists":
        rankings = self.rankings
        items, scores, lengths = (
            array.compress(keep, axis=1)
            for array in (rankings.items, rankings.scores, rankings.lengths)
        )
        requests, held_out = Batch(rankings.requests, self.held_out).where(keep)
        kept = Rankings(rankings.names, items, scores, lengths, rankings.train, requests)
        return self._replace(rankings=kept, held_out=held_out)

    def judged(self) -> "ValidationLists":
        is_cold = self.rankings.requests.is_cold
        return self.where(~is_cold) if is_cold.any() else self

    def concealing(self, top: int, names: Sequence[str]) -> "ValidationLists":
        earlier = tuple(each.concealing(top, names) for each in self.earlier)
        return self._replace(rankings=self.rankings.concealing(top, names), earlier=earlier)

    def in_rounds(self) -> list["ValidationLists"]:
        return [self.where(users) for users in rounds(self.held_out.count)]


def recalls(lists: CandidateLists, held_out: HeldOut, budget: int) -> Float64Array:
    hits = Hits.find(lists, held_out, budget)
    return hits.h / hits.t


def mean_recall(lists: CandidateLists, held_out: HeldOut, budget: int) -> float:
    return float(recalls(lists, held_out, budget).mean())


def overall_recalls(lists: CandidateLists, held_out: HeldOut, largest: int) -> Float64Array:
    """Each user's recall, averaged over budgets from a twentieth of `largest` up, evenly in log N.

    One figure for all budgets is steadier than any one of them, and does not change when a
    smaller budget is added.
    """
    hits = Hits.find(lists, held_out, largest)
    share_of_budgets = np.minimum(1, np.log((largest + 1) / hits.ranks) / np.log(20))
    return hits.total(share_of_budgets) / hits.t
