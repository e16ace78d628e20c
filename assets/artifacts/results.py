"""The artifacts that hold metrics and timings."""

from typing import Any, ClassVar

from assets.artifacts.base import Artifact
from recs_core.evaluation.tables import MetricTables


class EvaluationArtifact(Artifact):
    """It holds each of the `MetricTables`."""

    def tables(self) -> MetricTables:
        return MetricTables(*map(self.files.table, MetricTables._fields))


class PublishedArtifact(Artifact):
    warnings: list[str]
    earlier_notes: list[str]
    """Of the results that these replaced, and of their advice."""


class MetricsArtifact(EvaluationArtifact):
    blocks: int

    def hit_files(self) -> list[str]:
        return [self.files.path(f"hits{block}.parquet") for block in range(self.blocks)]


class DeltasArtifact(Artifact):
    TABLES: ClassVar = (
        *("deltas", "retrievers", "findings"),
        *("shortlist", "versus_baseline", "with_fallback", "costs"),
    )

    fold_luck: float | None


class TimingArtifact(Artifact):
    run_id: str
    trigger: str
    tables: dict[str, list[dict[str, Any]]]
    """Rows for the warehouse's schema `machine`, by table."""
