"""What each retriever would be in service: how it serves cold users, and its size."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import polars as pl

from recs_core.evaluation.outcomes import Sample
from recs_core.evaluation.segments import COLD
from recs_core.evaluation.tables import MetricTables
from recs_core.numerics.arrays import Float64Array
from recs_core.retrieval.generators import Generator
from recs_core.retrieval.merges import Merge, Plan

_COSTS = {"retriever": str, "budget": int, "members": int, "fallback": str, "megabytes": float}


@dataclass(frozen=True)
class Shipping:
    """The advice gives the fallback to a retriever that has nothing for a cold user."""

    plans: Mapping[str, Plan]
    generators: Mapping[str, Generator]
    fallbacks: Sequence[str | None]
    """Each fold's own choice."""

    def fallback_of(self, merge: Merge) -> str | None:
        has_none = all(
            self.generators[member].personal for member in merge.for_cold_users().members
        )
        return self.fallbacks[0] if has_none else None

    def with_fallbacks(self, recalls: Float64Array, sample: Sample, budget: int) -> Float64Array:
        """From `sample.recalls`."""
        recalls, names = recalls.copy(), sample.outcomes.names
        needy = [n in self.plans and bool(self.fallback_of(self.plans[n][budget])) for n in names]
        for fold, fallback in enumerate(self.fallbacks, 1):
            if fallback:
                cold = sample.is_cold & (sample.units.folds == fold)
                recalls[np.ix_(needy, cold)] = recalls[names.index(fallback), cold]
        return recalls

    def costs(self, model_bytes: Mapping[str, int], history_bytes: int) -> pl.DataFrame:
        rows = []
        for name, plan in self.plans.items():
            for n, merge in plan.items():
                fallback = self.fallback_of(merge)
                size = sum(model_bytes[each] for each in {*merge.sources, fallback} if each)
                rows.append((name, n, len(merge.members), fallback, (size + history_bytes) / 1e6))
        return pl.DataFrame(rows, _COSTS, orient="row")


def best_for_cold_users(tables: MetricTables, generators: Sequence[str]) -> str | None:
    """For a suite without validation, whose advice rests on the held-out rows in any case."""
    cold = tables.metrics.filter(segment=COLD, metric="recall")
    return max(generators, key=lambda g: sum(cold.filter(retriever=g)["value"]), default=None)
