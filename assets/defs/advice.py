"""What to ship, and the report that gives the reasons."""

import os
from typing import Any

import dagster as dg

from assets.artifacts.base import Artifact
from assets.artifacts.store import code_version
from assets.dataset import Dataset
from assets.defs.io import AssetIO, key, keys, stored_afresh
from warehouse.advice import read_advice
from warehouse.answer import Answer
from warehouse.folder import Folder
from warehouse.grids import usual_budget
from warehouse.report import write_report

GROUP = "answer"
REPORT_ADDRESS = "RECS_BENCH_REPORT_ADDRESS"
"""Where `recs-bench ui` serves the report. A page from a server may not link to a file."""


def advice(dataset: Dataset) -> dg.AssetsDefinition:
    @dg.asset(
        key=key(dataset, "advice"),
        deps=keys(dataset, "published"),
        description=f"What to ship for {dataset.name}, at each budget.{_link(dataset)}",
        group_name=GROUP,
        kinds={"duckdb"},
        code_version=code_version(__name__, Answer),
    )
    @stored_afresh
    def asset(io: AssetIO) -> Artifact:
        return Artifact(files=io.output, metadata=shown(io.bench.folder, dataset))

    return asset


def shown(folder: Folder, dataset: Dataset) -> dict[str, Any]:
    """Text stands on the asset's page without a click, and each number gets a plot over time."""
    given = read_advice(folder, dataset.name)
    metadata: dict[str, Any] = {"Advice": given.summary(), "Advice in full.md": given.markdown()}
    metadata["Warnings"] = " ".join(given.warnings()) or "None."
    budgets = [cell["budget"] for cell in given.cells] or dataset.suite.budgets
    if answer := Answer.of(given, n := usual_budget(budgets)):
        cell = answer.cell
        metadata[f"At N = {n}"] = " ".join([f"{answer.headline}.", answer.finds(), answer.gain()])
        details = {
            "what it is made of": answer.made_of(),
            "what it costs": answer.cost(),
            "whom it serves worse": answer.serves_worse(),
        }
        metadata |= {f"At N = {n}, {what}": text for what, text in details.items()}
        metadata |= {
            f"Recall at N = {n}, advised": cell["recall"],
            f"Recall at N = {n}, baseline": cell["baseline_recall"],
            f"Time at N = {n} in µs, advised": cell["median_us"],
            f"Time at N = {n} in µs, baseline": cell["baseline_us"],
        }
    return metadata


def report(
    dataset: Dataset, name: str, after: str, group: str, tags: dict[str, str] | None = None
) -> dg.AssetsDefinition:
    @dg.asset(
        key=key(dataset, name),
        deps=keys(dataset, after),
        description=f"The advice and its evidence, on one page.{_link(dataset)}",
        kinds={"html"},
        code_version=code_version(__name__),
        group_name=group,
        tags=tags,
    )
    @stored_afresh
    def asset(io: AssetIO) -> Artifact:
        return Artifact(files=io.output, metadata={"report": str(write_report(io.bench.folder))})

    return asset


def _link(dataset: Dataset) -> str:
    address = os.environ.get(REPORT_ADDRESS)
    return f" [Open the report]({address}#dataset={dataset.name})" if address else ""
