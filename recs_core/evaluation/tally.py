"""Sums over a block of users. Blocks add up, so memory does not grow with the number of users."""

from collections.abc import Callable, Mapping
from functools import cache, partial
from typing import NamedTuple

import numpy as np

from recs_core.arrays import Floats, Longs, Mask
from recs_core.evaluation.attribution import compare_hits, count_overlap, sum_curves, trace_supply
from recs_core.evaluation.segments import ITEM_SEGMENTS, Segments
from recs_core.generators import Model, MostPopular
from recs_core.interactions import Interactions
from recs_core.lists import Lists, Rules
from recs_core.merges.base import Plan, home_budget, lists_at
from recs_core.metrics import PER_USER
from recs_core.metrics.cell import Cell, expose
from recs_core.metrics.hits import Hits
from recs_core.parallel import thread_map
from recs_core.pool import Pool


class CellSums(NamedTuple):
    """For one retriever and budget; in a `Tally`, each array starts retrievers × budgets."""

    metrics: Floats
    """User segments × `PER_USER`."""
    item_recall: Floats
    """By item segment."""
    exposure: Longs
    union: Floats
    only: Longs
    """(Slots, hits) × generators."""


class Tally(NamedTuple):
    cells: CellSums
    users: Longs
    rows: Longs
    """By segment, the user segments first."""
    squares: Floats
    gained: Floats
    """Budgets × retrievers × retrievers. The last "retriever" finds nothing."""
    overlap: Longs
    """Budgets × generators × generators."""
    curves: Floats
    """Retrievers × (precision, recall, F1) × k."""

    def plus(self, other: "Tally") -> "Tally":
        cells = CellSums(*map(np.add, self.cells, other.cells))
        return Tally(cells, *map(np.add, self[1:], other[1:]))


class Judge:
    """Judges every retriever on one block of users, in which cold users come last."""

    def __init__(
        self, pool: Pool, held_out: Interactions, rules: Rules, segments: Segments
    ) -> None:
        self.pool, self.held_out, self.rules = pool, held_out, rules
        self.in_segment = segments.of_users(pool.histories.lengths)
        self.judged = int(self.in_segment[0].sum())
        self.row_segments = segments.of_items[held_out.items]
        self.wanted = self._by_item_segment(held_out.users(), self.row_segments)
        self.surprise = -np.log2(pool.train.popularity / pool.train.n_users)

    def tally(
        self, plans: Mapping[str, Plan], stored: Callable[[str, int], Lists] | None = None
    ) -> tuple[Tally, Longs]:
        """The sums, and the hits as retrievers × budgets × judged users.

        `stored` gives a retriever's lists at a home budget; without it they are merged here.
        """
        pool, held_out, budgets = self.pool, self.held_out, list(next(iter(plans.values())))
        baseline = Model.fit(MostPopular(), pool.train)
        popular_lists = baseline.rank(pool.train, pool.histories, self.rules, budgets[-1])
        popular = {n: Hits.find(popular_lists, held_out, n) for n in budgets}

        def judge(name: str) -> list[tuple[CellSums, Hits]]:
            plan = plans[name]
            lists = cache(partial(stored, name) if stored else partial(lists_at, plan, pool))
            return [
                self._cell(plan, lists(home_budget(plan, n)).cut(n), popular[n]) for n in budgets
            ]

        judged = thread_map(judge, plans)
        sums = [[cell for cell, _ in row] for row in judged]
        hits = [[found for _, found in row] for row in judged]
        pairs = thread_map(self._compare, zip(*hits, strict=True))
        lists = (pool.items, pool.lengths)
        tally = Tally(
            CellSums(
                *(np.array([[c[f] for c in row] for row in sums]) for f in range(len(sums[0][0])))
            ),
            users=np.concatenate([self.in_segment.sum(axis=1), (self.wanted > 0).sum(axis=0)]),
            rows=np.concatenate([self.in_segment @ held_out.lengths, self.wanted.sum(axis=0)]),
            squares=np.array([squares for squares, _ in pairs]),
            gained=np.array([gained for _, gained in pairs]),
            overlap=np.array(
                thread_map(
                    lambda n: count_overlap(*lists, n, held_out.n_items, self.judged), budgets
                )
            ),
            curves=np.array(thread_map(self._curves, [row[-1] for row in hits])),
        )
        return tally, np.array([[each.h[: self.judged] for each in row] for row in hits], np.int64)

    def _cell(self, plan: Plan, lists: Lists, popular: Hits) -> tuple[CellSums, Hits]:
        held_out, merge = self.held_out, plan[popular.budget]
        hits = Hits.find(lists, held_out, popular.budget)
        exposure, surprise = expose(lists, self.surprise, self.judged)
        pool = self.pool.concealing(merge.conceal_top, self.pool.names)
        union, only, filler = trace_supply(
            pool.items,
            pool.scores,
            pool.lengths,
            pool.positions(merge.members),
            merge.asks(popular.budget),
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

    def _by_item_segment(self, users: np.ndarray, segments: Longs) -> Longs:
        """Judged users × item segments: how many of these rows each has."""
        width = len(ITEM_SEGMENTS)
        counts = np.bincount(users * width + segments, minlength=self.held_out.n_users * width)
        return counts.reshape(-1, width)[: self.judged]

    def _compare(self, retrievers: tuple[Hits, ...]) -> tuple[Floats, Floats]:
        nothing: Mask = np.zeros(len(self.held_out), bool)
        found = np.column_stack([*(hits.found() for hits in retrievers), nothing])
        return compare_hits(np.ascontiguousarray(found), self.held_out.indptr, self.judged)

    def _curves(self, hits: Hits) -> Floats:
        return sum_curves(hits.users, hits.ranks, hits.t, hits.budget, self.judged)
