"""What to ship, and the report that gives the reasons."""

import os
from typing import Any

import dagster as dg

from assets.artifacts.base import Artifact
from assets.artifacts.code import code_digest
from assets.artifacts.store import OPTIONAL_INPUT
from assets.dataset import Dataset
from assets.defs.io import AssetIO, key, keys, stored_afresh
from assets.defs.publishing import advice_tables
from recs_core.experiment.summary import Summary
from warehouse.prose.advice import Advice, read_advice
from warehouse.prose.answer import Answer
from warehouse.prose.grids import markdown
from warehouse.prose.plain_text import escape_markdown
from warehouse.report import write_report
from warehouse.storage import history, publications
from warehouse.storage.folder import Folder
from warehouse.storage.rebuild import is_current, rebuild

GROUP = "answer"
REPORT_ADDRESS = "RECS_BENCH_REPORT_ADDRESS"
"""Where `recs-bench ui` serves the report. A page from a server may not link to a file."""
_METHOD = """\
1. The log is [cleaned]({0}/interactions) and [split]({0}/split) into train and held-out rows.
2. Each generator is [fitted]({0}/models) on the train rows, and [ranks]({0}/rankings) the items.
3. Merges combine those lists into [candidates]({0}/candidates) for each budget N.
4. These are [measured]({0}/metrics) on the held-out rows, [compared]({0}/deltas) and \
[timed]({0}/timing/latency)."""


def advice(dataset: Dataset) -> dg.AssetsDefinition:
    method = _METHOD.format(f"/assets/{dataset.name}")
    live = ["live"] if dataset.experiment.served else []

    @dg.asset(
        key=key(dataset, "advice"),
        deps=keys(dataset, "published", "timing/published", *live),
        description=f"What to ship for {dataset.name}.{_link(dataset)}\n\n{method}",
        group_name=GROUP,
        kinds={"duckdb"},
        metadata={OPTIONAL_INPUT: "timing/published"},
        code_version=code_digest(__name__),
    )
    @stored_afresh
    def asset(io: AssetIO) -> Artifact:
        """`published` has decided already. The timings or a release may have changed the case."""
        folder = io.bench.folder
        results_key = io.bench.store.data_version(key(dataset, "published"))
        summary = Summary(dataset.method, io.upstream)
        records = history.records(folder, dataset.name)
        tables = advice_tables(dataset, summary, records, results_key)
        if publications.amend(folder, dataset.name, results_key, tables) or not is_current(folder):
            rebuild(folder)
        return Artifact(files=io.output, metadata=_shown(read_advice(folder, dataset.name)))

    return asset


def is_current_advice(dataset: Dataset, folder: Folder) -> bool:
    """Whether it was decided against what is in service now."""
    if not dataset.release:
        return True
    decided = publications.read_tables(folder, dataset.name)["advice"]
    budget = dataset.experiment.served_budget or 0
    incumbent = dataset.incumbents().get(budget, dataset.experiment.decision.baseline)
    return decided.filter(budget=budget)["incumbent"].to_list() == [incumbent]


def _shown(advice: Advice) -> dict[str, Any]:
    """Text stands on the asset's page, and each number gets a plot over time."""
    answers = Answer.by_budget(advice)
    metadata: dict[str, Any] = {"Advice": advice.summary()}
    metadata["Did it work?"] = " ".join(advice.live) or None
    metadata["Warnings.md"] = (
        "\n\n".join(escape_markdown(str(note)) for note in advice.warnings()) or "None."
    )
    for n, answer in answers.items():
        sentences = [answer.finds(), answer.gain(), answer.sureness(), answer.why()]
        metadata[f"At N = {n}"] = f"{answer.headline}. {' '.join(sentences)}"
        if n == advice.main_budget(answers):
            cell = answer.cell
            metadata |= {
                "Can you trust it?": answer.trust(),
                f"At N = {n}, every retriever.md": markdown(advice.verdicts(n)),
                f"At N = {n}, it is made of": answer.made_of(),
                f"At N = {n}, it costs": answer.cost(),
                f"At N = {n}, the rules cost": answer.rules() or None,
                f"At N = {n}, it serves worse": answer.serves_worse(),
                f"{advice.whole_figure.capitalize()} at N = {n}, advised": cell["value"],
                f"{advice.whole_figure.capitalize()} at N = {n}, baseline": cell["other_value"],
                f"Time at N = {n} in µs, advised": cell["median_us"],
                f"Time at N = {n} in µs, baseline": cell["baseline_us"],
            }
    return metadata


def report(dataset: Dataset) -> dg.AssetsDefinition:
    @dg.asset(
        key=key(dataset, "report"),
        deps=keys(dataset, "advice"),
        description=f"The advice and its evidence, on one page.{_link(dataset)}",
        kinds={"html"},
        code_version=code_digest(__name__),
        group_name=GROUP,
    )
    @stored_afresh
    def asset(io: AssetIO) -> Artifact:
        return Artifact(files=io.output, metadata={"report": str(write_report(io.bench.folder))})

    return asset


def _link(dataset: Dataset) -> str:
    address = os.environ.get(REPORT_ADDRESS)
    return f" [Open the report]({address}#dataset={dataset.name})" if address else ""
