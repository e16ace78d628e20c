"""Sums over a block of users. Blocks add up, so memory does not grow with the number of users."""

import operator
from collections.abc import Callable, Mapping
from functools import cache, partial
from typing import NamedTuple

import numpy as np

from recs_core.data.interactions import Interactions
from recs_core.data.item_filter import ItemFilter
from recs_core.evaluation.attribution import (
    attribute_slots,
    compare_hits,
    count_overlap,
    sum_curves,
)
from recs_core.evaluation.metrics import PER_USER
from recs_core.evaluation.metrics.cell import Cell, count_exposure
from recs_core.evaluation.segments import ITEM_SEGMENTS, Segments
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
    item_recall: Float64Array
    """By item segment."""
    exposure: Indices
    union: Float64Array
    only: Int64Array
    """(Slots, hits) × generators."""


class EvaluationSums(NamedTuple):
    cells: CellSums
    users: Int64Array
    rows: Int64Array
    """By segment, the user segments first."""
    squares: Float64Array
    gained: Float64Array
    """Budgets × retrievers × retrievers. The last "retriever" finds nothing."""
    overlap: Int64Array
    """Budgets × generators × generators."""
    curves: Float64Array
    """Retrievers × (precision, recall, F1) × k."""

    def plus(self, other: "EvaluationSums") -> "EvaluationSums":
        cells = CellSums(*map(operator.add, self.cells, other.cells))
        return EvaluationSums(cells, *map(np.add, self[1:], other[1:]))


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
        self.row_segments = segments.of_items[held_out.items]
        self.wanted = self._by_item_segment(held_out.users(), self.row_segments)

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
        pairs = thread_map(self._compare, zip(*hits, strict=True))
        fields = range(len(CellSums._fields))
        sums = EvaluationSums(
            CellSums(*(np.array([[cell[f] for cell, _ in row] for row in cells]) for f in fields)),
            users=np.concatenate([self.in_segment.sum(axis=1), (self.wanted > 0).sum(axis=0)]),
            rows=np.concatenate([self.in_segment @ held_out.lengths, self.wanted.sum(axis=0)]),
            squares=np.array([squares for squares, _ in pairs]),
            gained=np.array([gained for _, gained in pairs]),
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
        found = self._by_item_segment(hits.users, self.row_segments[hits.rows])
        sums = CellSums(
            metrics=np.array([values[:, users].sum(axis=1) for users in self.in_segment]),
            item_recall=(found / np.maximum(self.wanted, 1)).sum(axis=0),
            exposure=exposure,
            union=np.array(union),
            only=only,
        )
        return sums, hits

    def _by_item_segment(self, users: np.ndarray, segments: Int64Array) -> Int64Array:
        """Judged users × item segments: how many of these rows each has."""
        width = len(ITEM_SEGMENTS)
        counts = np.bincount(users * width + segments, minlength=self.held_out.n_users * width)
        return counts.reshape(-1, width)[: self.judged]

    def _compare(self, retrievers: tuple[Hits, ...]) -> tuple[Float64Array, Float64Array]:
        nothing: Mask = np.zeros(len(self.held_out), bool)
        found = np.column_stack([*(hits.found() for hits in retrievers), nothing])
        return compare_hits(np.ascontiguousarray(found), self.held_out.indptr, self.judged)

    def _curves(self, hits: Hits) -> Float64Array:
        return sum_curves(hits.users, hits.ranks, hits.t, hits.budget, self.judged)
