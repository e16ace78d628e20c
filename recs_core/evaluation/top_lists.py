"""How good the first few items are, before and after a ranker."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import polars as pl
from numpy.typing import NDArray

from recs_core.data.interactions import Interactions
from recs_core.evaluation.outcomes import Outcomes, Sample, outcome_rows
from recs_core.evaluation.segments import Segments
from recs_core.evaluation.tables import long
from recs_core.numerics.arrays import Float64Array
from recs_core.retrieval.candidates import CandidateLists
from recs_core.retrieval.hits import Hits

METRICS = ("recall", "ndcg", "precision", "hit_rate")


class BothStages(NamedTuple):
    """One retriever's lists at one budget."""

    candidates: CandidateLists
    top: CandidateLists


def top_list_rows(
    histories: Interactions,
    held_out: Interactions,
    segments: Segments,
    lists: Sequence[Sequence[BothStages]],
) -> pl.DataFrame:
    """`outcome_rows` of the top lists, with each pair's ranks. `lists` is retrievers × budgets."""

    def ranks(of: CandidateLists) -> NDArray[np.uint16]:
        hits, found = Hits.find(of, held_out, of.items.shape[1]), np.zeros(len(held_out), np.uint16)
        found[hits.rows] = hits.ranks
        return found

    offered, ranked = np.array(
        [[list(map(ranks, cell)) for cell in row] for row in lists]
    ).transpose(2, 3, 1, 0)
    # `Outcomes` has a place for `MostPopular`, whether it is ranked or not.
    found = np.pad(ranked > 0, [(0, 0), (0, 0), (0, 1)]).swapaxes(0, 1)
    return outcome_rows(histories, held_out, segments, list(found)).with_columns(
        offered_at=offered.reshape(len(held_out), -1), ranked_at=ranked.reshape(len(held_out), -1)
    )


@dataclass(frozen=True, eq=False)
class TopLists:
    outcomes: Outcomes
    """Its rows are of `top_list_rows`, for one fold or for several."""
    top: int

    def ranked(self, sample: Sample, budget: int) -> dict[str, Float64Array]:
        """Each of the `METRICS`, as retrievers × units."""
        return self._metrics(sample, self._ranks("ranked_at", budget))

    def ceiling(self, sample: Sample, budget: int) -> Float64Array:
        """Candidate recall."""
        return sample.totals(self._ranks("offered_at", budget) > 0) / sample.sizes

    def table(self) -> pl.DataFrame:
        parts, names = [], self.outcomes.retrievers
        for sample in (each for each in self.outcomes.segments() if len(each.rows)):
            for n in self.outcomes.budgets:
                before = self._metrics(sample, self._ranks("offered_at", n))
                unranked, ranked = (
                    np.array([sample.units.mean(values[name]) for name in METRICS])
                    for values in (before, self.ranked(sample, n))
                )
                ceiling = np.full(ranked.shape, np.nan)
                ceiling[METRICS.index("recall")] = sample.units.mean(self.ceiling(sample, n))
                axes: dict[str, Sequence[Any]] = {"segment": [sample.name], "budget": [n]}
                axes |= {"metric": METRICS, "retriever": names}
                parts.append(long(axes, unranked=unranked, ranked=ranked, ceiling=ceiling))
        return pl.concat(parts)

    def _ranks(self, column: str, budget: int) -> NDArray[np.uint16]:
        """Pairs × retrievers; 0 where the list lacks the item."""
        rows, budgets = self.outcomes.rows, self.outcomes.budgets
        return (
            rows[column].to_numpy().reshape(len(rows), len(budgets), -1)[:, budgets.index(budget)]
        )

    @cached_property
    def _discounts(self) -> Float64Array:
        """By rank, with 0 for none and for any past the top."""
        return np.pad(1 / np.log2(np.arange(self.top) + 2), 1)

    def _metrics(self, sample: Sample, ranks: NDArray[np.uint16]) -> dict[str, Float64Array]:
        gains = self._discounts[np.minimum(ranks, self.top + 1)]
        hits, ideal = sample.totals(gains > 0), self._discounts.cumsum()
        return {
            "recall": hits / sample.sizes,
            "ndcg": sample.totals(gains) / ideal[np.minimum(sample.sizes, self.top)],
            "precision": hits / self.top,
            "hit_rate": (hits > 0).astype(np.float64),
        }
