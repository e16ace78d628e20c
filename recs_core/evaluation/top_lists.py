"""How good the first few items are, before and after a ranker, by the usual metrics."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import polars as pl
from numpy.typing import NDArray

from recs_core.comparison.paired import Sample
from recs_core.data.requests import HeldOut
from recs_core.evaluation.metrics import ranks, sets
from recs_core.evaluation.outcomes import Outcomes, Segment, found_by, outcome_rows
from recs_core.evaluation.segments import Segments
from recs_core.evaluation.tables import as_rows
from recs_core.numerics.arrays import Float64Array
from recs_core.retrieval.candidates import CandidateLists
from recs_core.retrieval.hits import Hits
from recs_core.retriever.recipe import Variant

METRICS = (sets.recall, ranks.ndcg, sets.precision, sets.hit_rate)
BEFORE, AFTER = "rank_before", "rank_after"


class BothOrders(NamedTuple):
    """One retriever's lists at each budget."""

    candidates: Mapping[int, CandidateLists]
    top: Mapping[int, CandidateLists]

    @classmethod
    def of(cls, scored: Mapping[int, CandidateLists], top: int) -> "BothOrders":
        """From candidates that have the ranker's scores."""
        return cls(scored, {n: lists.best_first().cut(top) for n, lists in scored.items()})


def top_list_rows(
    held_out: HeldOut, segments: Segments, lists: Sequence[BothOrders]
) -> pl.DataFrame:
    """The `outcome_rows` of the top lists, with each held-out item's rank in both orders."""
    found = {Variant.RANKED: [found_by(each.top, held_out) for each in lists]}
    before = _ranks([each.candidates for each in lists], held_out)
    after = _ranks([each.top for each in lists], held_out)
    return outcome_rows(held_out, segments, found).with_columns(**{BEFORE: before, AFTER: after})


def _ranks(lists: Sequence[Mapping[int, CandidateLists]], held_out: HeldOut) -> NDArray[np.uint16]:
    """Held-out rows × (budgets and retrievers); 0 where the list lacks the item."""
    found = np.zeros((len(held_out), len(lists[0]), len(lists)), np.uint16)
    for retriever, by_budget in enumerate(lists):
        for budget, (n, own) in enumerate(by_budget.items()):
            hits = Hits.find(own, held_out, n)
            found[hits.rows, budget, retriever] = hits.ranks
    return found.reshape(len(held_out), -1)


@dataclass(frozen=True, eq=False)
class TopLists:
    outcomes: Outcomes
    """Its rows are of `top_list_rows`."""
    top: int

    def sample(
        self, segment: Segment, budget: int, metric: Callable[[Hits], Float64Array]
    ) -> Sample:
        return _sample(segment, self._hits(segment, AFTER, budget, self.top), metric)

    def table(self) -> pl.DataFrame:
        parts = []
        for segment in (each for each in self.outcomes.segments() if len(each.rows)):
            for n in self.outcomes.budgets:
                figures = {}
                for column, order in (("unranked", BEFORE), ("ranked", AFTER)):
                    hits = self._hits(segment, order, n, self.top)
                    figures[column] = np.array([_sample(segment, hits, m).means() for m in METRICS])
                ceiling = np.full(figures["ranked"].shape, np.nan)
                ceiling[0] = _sample(
                    segment, self._hits(segment, BEFORE, n, n), sets.recall
                ).means()
                axes: dict[str, Sequence[Any]] = {"segment": [segment.name], "budget": [n]}
                axes |= {
                    "metric": [m.__name__ for m in METRICS],
                    "retriever": self.outcomes.retrievers,
                }
                parts.append(as_rows(axes, **figures, ceiling=ceiling))
        return pl.concat(parts)

    def _hits(self, segment: Segment, order: str, budget: int, length: int) -> list[Hits]:
        """Of each retriever's first `length` items, as if only the segment's were held out."""
        rows, budgets = self.outcomes.rows, self.outcomes.budgets
        by_budget = rows[order].to_numpy().reshape(len(rows), len(budgets), -1)
        count = len(segment.rows)
        items = pl.Series(dtype=pl.String)  # a metric of ranks does not look at the items
        held_out = HeldOut(
            segment.requests["user_id"],
            items,
            segment.starts,
            np.zeros(count, np.int32),
            np.ones(count),
            user_rows=np.zeros(len(segment.requests), np.int64),
        )
        own_ranks = by_budget[segment.rows, budgets.index(budget)]
        return [Hits.at_ranks(each, held_out, length) for each in own_ranks.T]


def _sample(
    segment: Segment, hits: Sequence[Hits], metric: Callable[[Hits], Float64Array]
) -> Sample:
    return segment.sample_of(np.column_stack([metric(each) for each in hits]))
