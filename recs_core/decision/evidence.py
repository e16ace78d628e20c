"""All that a decision at one budget may look at."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import NamedTuple, Self

import polars as pl

from recs_core.comparison.verdicts import PAYS
from recs_core.data.segment_names import EVERYONE, JUDGED
from recs_core.notes import in_points


class Comparison(NamedTuple):
    """A row of the comparisons: one retriever against another, in one segment."""

    segment: str
    value: float
    other_value: float
    delta: float
    ci_low: float | None
    ci_high: float | None
    lower_bound: float
    verdict: str
    users: int
    folds: int
    folds_won: int
    collapsed: bool
    fails_gate: bool
    best_of_members: int

    def __str__(self) -> str:
        return in_points(self.delta, self.ci_low, self.ci_high)


class Option(NamedTuple):
    """What is known of a retriever, apart from how it compares."""

    cost: float
    """The counted work of a request."""
    megabytes: float
    coverage: float
    basis: float | None
    """Its figure on the rows of `advice_basis`. Imported lists have none on validation rows."""
    is_generator: bool
    choice: str | None = None
    """The retriever that it is another name for, as `Auto` is."""
    latency_us: float | None = None


@dataclass(frozen=True)
class Circumstances:
    """What the advice may depend on that is not in the data."""

    incumbents: Mapping[int, str] = field(default_factory=dict)
    """The retriever in service, by the budget that it serves."""
    latencies_us: Mapping[tuple[str, int], float] = field(default_factory=dict)
    baseline_changes: Mapping[int, tuple[float, float]] = field(default_factory=dict)
    """By budget, the baseline's recall in the last other results on the same rows, and now."""


@dataclass(frozen=True)
class Evidence:
    options: Mapping[str, Option]
    comparisons: Mapping[tuple[str, str], Mapping[str, Comparison]]
    """By retriever and other, and then by segment."""
    in_service: str | None = None
    baseline_change: tuple[float, float] | None = None

    @classmethod
    def at(
        cls,
        budget: int,
        comparisons: pl.DataFrame,
        options: pl.DataFrame,
        circumstances: Circumstances,
    ) -> Self:
        """The `comparisons` are of one variant and metric, and `options` has a row a cell."""
        pairs: dict[tuple[str, str], dict[str, Comparison]] = {}
        rows = comparisons.filter(budget=budget)["retriever", "other", *Comparison._fields]
        for retriever, other, *figures in rows.iter_rows():
            comparison = Comparison(*figures)
            pairs.setdefault((retriever, other), {})[comparison.segment] = comparison
        compared = {retriever for retriever, _ in pairs}
        known = options.filter(budget=budget)["retriever", *Option._fields[:-1]]
        return cls(
            {
                name: Option(*facts)._replace(
                    latency_us=circumstances.latencies_us.get((name, budget))
                )
                for name, *facts in known.iter_rows()
                if name in compared
            },
            pairs,
            circumstances.incumbents.get(budget),
            circumstances.baseline_changes.get(budget),
        )

    def incumbent(self, baseline: str) -> str:
        """The retriever in service, if it was judged; and otherwise the baseline."""
        is_judged = (baseline, self.in_service) in self.comparisons
        return self.in_service if self.in_service and is_judged else baseline

    def overall(self, retriever: str, other: str) -> Comparison:
        return self.comparisons[retriever, other][EVERYONE]

    def beats_its_members(self, merge: str) -> bool:
        rows = (self.comparisons[merge, other].get(JUDGED) for other in self.options)
        return any(row and row.best_of_members and row.verdict == PAYS for row in rows)
