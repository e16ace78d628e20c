"""Sums over a block of requests. Blocks add up, so no list need outlive its block."""

import operator
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import NamedTuple, TypeAlias

import numpy as np
import polars as pl

from recs_core.data.item_filter import ItemFilter
from recs_core.data.requests import HeldOut
from recs_core.evaluation.attribution import (
    attribute_slots,
    count_overlap,
    sum_curves,
    sum_gained,
)
from recs_core.evaluation.metrics import PER_REQUEST
from recs_core.evaluation.metrics.cell import Cell, count_exposure
from recs_core.evaluation.outcomes import found_by, outcome_rows
from recs_core.evaluation.segments import Segments
from recs_core.numerics.arrays import Float64Array, Indices, Int64Array, Mask
from recs_core.numerics.parallel import thread_map
from recs_core.retrieval.candidates import CandidateLists
from recs_core.retrieval.generators import Model, MostPopular
from recs_core.retrieval.hits import Hits
from recs_core.retrieval.merges.base import Merge
from recs_core.retrieval.rankings import Rankings
from recs_core.retriever.recipe import Retrievers, Variant, cut_to_budgets

FinalLists: TypeAlias = Callable[[str], Iterable[Mapping[int, CandidateLists]]]
"""A retriever's lists at its `longest_budgets`: plain, and then with the fallback."""


class CellSums(NamedTuple):
    """For one retriever and budget. `EvaluationSums` stacks them as retrievers × budgets."""

    metrics: Float64Array
    """User segments × `PER_REQUEST`."""
    exposure: Indices
    union: Float64Array
    only: Int64Array
    """(Slots, hits) × generators."""


class EvaluationSums(NamedTuple):
    cells: CellSums
    outcomes: tuple[pl.DataFrame, ...]
    requests: Int64Array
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


class _Judged(NamedTuple):
    """One retriever, at every budget."""

    sums: Sequence[CellSums]
    longest: Hits
    found: Mask
    found_with_fallback: Mask


class Evaluator:
    """Evaluates every retriever on one block of requests, in which the cold ones come last."""

    def __init__(
        self, rankings: Rankings, held_out: HeldOut, item_filter: ItemFilter, segments: Segments
    ) -> None:
        self.rankings = rankings
        self.held_out = held_out
        self.item_filter = item_filter
        self.segments = segments
        self.in_segment = segments.of_requests(held_out)
        self.judged = int(self.in_segment[0].sum())

    def evaluate(self, retrievers: Retrievers, final_lists: FinalLists) -> EvaluationSums:
        rankings, held_out, budgets = self.rankings, self.held_out, retrievers.budgets
        best_sellers = Model.fit(MostPopular(), rankings.train)
        lists = best_sellers.rank(rankings.train, rankings.requests, self.item_filter, budgets[-1])
        popular = {n: Hits.find(lists, held_out, n) for n in budgets}

        def judge(name: str) -> _Judged:
            plan = retrievers.plain[name]
            plain, advised = (cut_to_budgets(plan, each) for each in final_lists(name))
            cells = [self._cell(plan[n].merge, plain[n], popular[n]) for n in budgets]
            sums, hits = zip(*cells, strict=True)
            return _Judged(
                sums,
                hits[-1],
                np.array([each.found() for each in hits]),
                found_by(advised, held_out),
            )

        def overlap(n: int) -> Int64Array:
            return count_overlap(rankings.items, rankings.lengths, n, held_out.n_items, self.judged)

        judged = thread_map(judge, retrievers.plain)
        found = {
            Variant.PLAIN: [each.found for each in judged],
            Variant.WITH_FALLBACK: [each.found_with_fallback for each in judged],
        }
        by_budget = np.stack(found[Variant.PLAIN], axis=2)
        fields = range(len(CellSums._fields))
        return EvaluationSums(
            CellSums(
                *(np.array([[cell[f] for cell in each.sums] for each in judged]) for f in fields)
            ),
            outcomes=(outcome_rows(held_out, self.segments, found),),
            requests=self.in_segment.sum(axis=1),
            gained=np.array(thread_map(self._gained, by_budget)),
            overlap=np.array(thread_map(overlap, budgets)),
            curves=np.array(thread_map(self._curves, [each.longest for each in judged])),
        )

    def _cell(self, merge: Merge, lists: CandidateLists, popular: Hits) -> tuple[CellSums, Hits]:
        held_out = self.held_out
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
        cell = Cell(**vars(hits), popular=popular, surprise=surprise, filler=filler)
        values = np.array([metric(cell) for metric in PER_REQUEST])
        sums = CellSums(
            metrics=np.array([values[:, own].sum(axis=1) for own in self.in_segment]),
            exposure=exposure,
            union=np.array(union),
            only=only,
        )
        return sums, hits

    def _gained(self, found: Mask) -> Float64Array:
        return sum_gained(found, self.held_out.indptr, self.judged)

    def _curves(self, hits: Hits) -> Float64Array:
        return sum_curves(hits.requests, hits.ranks, hits.t, hits.budget, self.judged)
