"""The artifacts that hold metrics and timings."""

from typing import Any

from assets.artifacts.base import Artifact
from recs_core.evaluation.tables import MetricTables


class MetricsArtifact(Artifact):
    blocks: int

    def tables(self) -> MetricTables:
        return MetricTables(*map(self.files.table, MetricTables._fields))

    def hit_files(self) -> list[str]:
        return [self.files.path(f"hits{block}.parquet") for block in range(self.blocks)]


class TimingArtifact(Artifact):
    run_id: str
    trigger: str
    tables: dict[str, list[dict[str, Any]]]
    """Rows for the warehouse's schema `machine`, by table."""
