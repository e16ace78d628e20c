"""Checks that warn. Those that block publishing are computed by the steps that they guard."""

from pathlib import Path

import polars as pl

from assets.dataset import Dataset, DatasetSettings
from assets.movielens import RELEASES
from assets.step import Check, Run, Step
from assets.store import Artifact
from recs_core.splits import SPLITS
from recs_core.suite import Suite, SuiteSettings
from warehouse import history

DRIFT = "no_drift"
_CELL = ["retriever", "budget"]
_PUBLISHED = Path(__file__).with_name("published_recall.csv")
"""The figures published with skrecsys 0.5.0."""


def drift_check(dataset: Dataset) -> Check:
    def offenders(run: Run, metrics: Artifact) -> pl.DataFrame:
        earlier = (r for r in history.results(run.folder, dataset.name) if r.run_id != run.run_id)
        if (last := next(earlier, None)) is None:
            return pl.DataFrame()
        before = pl.DataFrame(last.tables["history.recall"]).rename({"recall": "before"})
        return _further_than(dataset.max_drift, metrics, before, "before")

    description = f"No recall moved by more than {dataset.max_drift} since the previous run."
    return Check(DRIFT, description, offenders)


def published_table_check(dataset: Dataset, raw: Step) -> list[Check]:
    """For a dataset that follows the published protocol, on the retrievers that do too."""
    published = pl.read_csv(_PUBLISHED, glob=False).filter(dataset=dataset.source or "")
    harmless = {"source", "split", "titles", "suite", "budgets", "generators", "merges"}
    if (
        published.is_empty()
        or dataset.rule != SPLITS.parse(RELEASES[str(dataset.source)].split)
        or dataset.settings.model_dump(exclude=harmless)
        != DatasetSettings().model_dump(exclude=harmless)
    ):
        return []
    ours, theirs = dataset.suite, Suite.of(SuiteSettings())
    same = [name for name, g in theirs.generators.items() if ours.generators.get(name) == g]
    same += [
        name
        for name, merge in theirs.merges.items()
        if ours.merges.get(name) == merge and set(merge.members) <= set(same)
    ]
    cells = published.filter(pl.col("retriever").is_in(same)).select(*_CELL, published="recall")

    def offenders(run: Run, metrics: Artifact) -> pl.DataFrame:
        official = run.get(raw).facts["official"]
        return _further_than(0.0005, metrics, cells, "published") if official else pl.DataFrame()

    description = "On the official data, recall equals the published table to three decimals."
    return [Check("reproduces_published_table", description, offenders)]


def _further_than(
    limit: float, metrics: Artifact, other: pl.DataFrame, column: str
) -> pl.DataFrame:
    cells = (
        metrics.table("recall").select(*_CELL, "recall").join(other, _CELL, maintain_order="left")
    )
    return cells.filter((pl.col("recall") - pl.col(column)).abs() > limit)
