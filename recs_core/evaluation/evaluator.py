"""Sums over a block of users. Blocks add up, so no list need outlive its block."""

import operator
from collections.abc import Callable, Mapping
from functools import cache, partial
from typing import NamedTuple

import numpy as np
import polars as pl

from recs_core.data.interactions import Interactions
from recs_core.data.item_filter import ItemFilter
from recs_core.evaluation.attribution import (
    attribute_slots,
    count_overlap,
    sum_curves,
    sum_gained,
)
from recs_core.evaluation.metrics import PER_USER
from recs_core.evaluation.metrics.cell import Cell, count_exposure
from recs_core.evaluation.outcomes import outcome_rows
from recs_core.evaluation.segments import Segments
from recs_core.numerics.arrays import Float64Array, Indices, Int64Array, Mask
from recs_core.numerics.parallel import thread_map
from recs_core.retrieval.candidates import CandidateLists
from recs_core.retrieval.generators import Model, MostPopular
from recs_core.retrieval.hits import Hits
from recs_core.retrieval.merges.base import Plan, stored_budget
from recs_core.retrieval.rankings import Rankings


class CellSums(NamedTuple):
    """For one retriever and budget. `EvaluationSums` stacks them as retrievers × budgets."""

    metrics: Float64Array
    """User segments × `PER_USER`."""
    exposure: Indices
    union: Float64Array
    only: Int64Array
    """(Slots, hits) × generators."""


class EvaluationSums(NamedTuple):
    cells: CellSums
    outcomes: tuple[pl.DataFrame, ...]
    users: Int64Array
    """By user segment."""
    gained: Float64Array
    """Budgets × retrievers × retrievers."""
    overlap: Int64Array
    """Budgets × generators × generators."""
    curves: Float64Array
    """Retrievers × (precision, recall, F1) × k."""

    def plus(self, other: "EvaluationSums") -> "EvaluationSums":
        cells = CellSums(*map(operator.add, self.cells, other.cells))
        return EvaluationSums(cells, *map(operator.add, self[1:], other[1:]))


class Evaluator:
    """Evaluates every retriever on one block of users, in which cold users come last."""

    def __init__(
        self,
        rankings: Rankings,
        held_out: Interactions,
        item_filter: ItemFilter,
        segments: Segments,
    ) -> None:
        self.rankings, self.held_out, self.item_filter = rankings, held_out, item_filter
        self.in_segment = segments.of_users(rankings.histories.lengths)
        self.judged = int(self.in_segment[0].sum())
        self.segments = segments

    def evaluate(
        self, plans: Mapping[str, Plan], candidates: Callable[[str, int], CandidateLists]
    ) -> tuple[EvaluationSums, Int64Array]:
        """The sums, and the hits as retrievers × budgets × judged users.

        `candidates` gives a retriever's lists at a budget. It is asked only for stored budgets.
        """
        rankings, held_out, budgets = self.rankings, self.held_out, list(next(iter(plans.values())))
        baseline = Model.fit(MostPopular(), rankings.train)
        lists = baseline.rank(rankings.train, rankings.histories, self.item_filter, budgets[-1])
        popular = {n: Hits.find(lists, held_out, n) for n in budgets}

        def cells_of(name: str) -> list[tuple[CellSums, Hits]]:
            plan, lists = plans[name], cache(partial(candidates, name))
            return [
                self._cell(plan, lists(stored_budget(plan, n)).cut(n), popular[n]) for n in budgets
            ]

        def overlap(n: int) -> Int64Array:
            return count_overlap(rankings.items, rankings.lengths, n, held_out.n_items, self.judged)

        cells = thread_map(cells_of, plans)
        hits = [[found for _, found in row] for row in cells]
        found = [
            np.column_stack([each.found() for each in at_budget])
            for at_budget in zip(*hits, popular.values(), strict=True)
        ]
        fields = range(len(CellSums._fields))
        sums = EvaluationSums(
            CellSums(*(np.array([[cell[f] for cell, _ in row] for row in cells]) for f in fields)),
            outcomes=(outcome_rows(rankings.histories, held_out, self.segments, found),),
            users=self.in_segment.sum(axis=1),
            gained=np.array(thread_map(self._gained, found)),
            overlap=np.array(thread_map(overlap, budgets)),
            curves=np.array(thread_map(self._curves, [row[-1] for row in hits])),
        )
        return sums, np.array([[each.h[: self.judged] for each in row] for row in hits], np.int64)

    def _cell(self, plan: Plan, lists: CandidateLists, popular: Hits) -> tuple[CellSums, Hits]:
        held_out, merge = self.held_out, plan[popular.budget]
        hits = Hits.find(lists, held_out, popular.budget)
        exposure, surprise = count_exposure(lists, self.rankings.train.surprise, self.judged)
        rankings = self.rankings.concealing(merge.conceal_top, self.rankings.names)
        union, only, filler = attribute_slots(
            rankings.items,
            rankings.scores,
            rankings.lengths,
            rankings.positions(merge.members),
            merge.member_depth(popular.budget),
            lists.items,
            lists.lengths,
            held_out.indptr,
            held_out.items,
            held_out.n_items,
            self.judged,
        )
        cell = Cell(hits, popular, surprise, filler)
        values = np.array([metric(cell) for metric in PER_USER])
        sums = CellSums(
            metrics=np.array([values[:, users].sum(axis=1) for users in self.in_segment]),
            exposure=exposure,
            union=np.array(union),
            only=only,
        )
        return sums, hits

    def _gained(self, found: Mask) -> Float64Array:
        return sum_gained(found, self.held_out.indptr, self.judged)[:-1, :-1]

    def _curves(self, hits: Hits) -> Float64Array:
        return sum_curves(hits.users, hits.ranks, hits.t, hits.budget, self.judged)
