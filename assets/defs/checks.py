"""The checks that only warn. Those that block are declared by the assets that they guard."""

import re
from collections.abc import Iterable
from importlib.resources import files

import dagster as dg
import polars as pl

from assets.artifacts.base import Offenders
from assets.dataset import Dataset
from assets.defs.failures import plain_failures
from assets.defs.io import ALERTS, check_result, key
from assets.defs.publishing import PublishedArtifact
from assets.defs.raw import RawArtifact
from assets.defs.resource import Bench
from recs_core.comparison.views import CELL
from recs_core.decision.settings import DecisionSettings
from recs_core.experiment.dataset_settings import DatasetSettings
from recs_core.experiment.description import Experiment
from recs_core.experiment.suite import SuiteSettings
from recs_core.notes import Severity
from recs_core.progress import log
from recs_core.reading.sources import MovieLens
from warehouse.prose.advice import read_advice
from warehouse.prose.plain_text import escape_markdown
from warehouse.storage import history

_NO_CONFIG = dg.Shape({})  # type: ignore[no-untyped-call]
"""Without it, the launchpad would accept any config, and ignore it."""


def dataset_checks(dataset: Dataset) -> list[dg.AssetChecksDefinition]:
    cells = _published_cells(dataset)
    published = [reproduces_published(dataset, cells)] if len(cells) else []
    return [no_drift(dataset), no_warnings(dataset), *published]


def no_warnings(dataset: Dataset) -> dg.AssetChecksDefinition:
    @dg.asset_check(
        config_schema=_NO_CONFIG,
        asset=key(dataset, "published"),
        name="no_warnings",
        additional_deps=[key(dataset, "advice")],  # the timings may change what is advised
        description="Nothing about the data or the split undermines the results or the advice.",
    )
    def check(bench: Bench) -> dg.AssetCheckResult:
        with plain_failures(dataset.name):
            published = bench.store.load(key(dataset, "published"), PublishedArtifact)
            notes = read_advice(bench.folder, dataset.name).notes
        warnings = [str(note) for note in notes if note.severity == Severity.WARNING]
        # A standing warning would otherwise raise an alert every night.
        is_new = not _without_numbers(warnings) <= _without_numbers(published.earlier_notes)
        listed = "\n".join(f"- {escape_markdown(warning)}" for warning in warnings)
        return dg.AssetCheckResult(
            passed=not warnings,
            description="\n".join(f"{dataset.name}: {each}" for each in warnings) or None,
            metadata={"warnings": dg.MetadataValue.md(listed), ALERTS: is_new},
            severity=dg.AssetCheckSeverity.WARN,
        )

    return check


def _without_numbers(notes: Iterable[str]) -> set[str]:
    return {re.sub(r"\d[\d.,]*", "", note) for note in notes}


def no_drift(dataset: Dataset) -> dg.AssetChecksDefinition:
    @dg.asset_check(
        config_schema=_NO_CONFIG,
        asset=key(dataset, "metrics"),
        name="no_drift",
        description=f"No recall moved by more than {dataset.max_drift} since the previous run.",
    )
    def check(context: dg.AssetCheckExecutionContext, bench: Bench) -> dg.AssetCheckResult:
        with plain_failures(dataset.name):
            records = history.results(bench.folder, dataset.name)
            last = next((each for each in records if each.run_id != context.run.run_id), None)
        rows = last.tables["history.recall"] if last else []
        before = pl.DataFrame(rows, {"retriever": str, "budget": int, "recall": float})
        result = _compare(dataset, bench, "no_drift", before, "before", dataset.max_drift)
        if not result.passed:
            log.info("That drift stops nothing, and is expected if you changed the settings.")
        return result

    return check


def reproduces_published(dataset: Dataset, cells: pl.DataFrame) -> dg.AssetChecksDefinition:
    name = "reproduces_published_table"

    @dg.asset_check(
        config_schema=_NO_CONFIG,
        asset=key(dataset, "metrics"),
        name=name,
        additional_deps=[key(dataset, "raw")],
        description="On the official data, recall equals the published table to three decimals.",
    )
    def check(bench: Bench) -> dg.AssetCheckResult:
        with plain_failures(dataset.name):
            official = bench.store.load(key(dataset, "raw"), RawArtifact).official
        return _compare(dataset, bench, name, cells.filter(official), "published", 0.0005)

    return check


def _compare(
    dataset: Dataset, bench: Bench, check: str, other: pl.DataFrame, label: str, limit: float
) -> dg.AssetCheckResult:
    metrics = key(dataset, "metrics")
    with plain_failures(dataset.name):
        measured = bench.store.inputs([metrics])[dataset.method.first.metrics]
    recall = measured.tables.recall[*CELL, "recall"]
    cells = recall.join(other.rename({"recall": label}), CELL, maintain_order="left")
    moved = cells.filter((pl.col("recall") - pl.col(label)).abs() > limit)
    return check_result(metrics, check, Offenders.of(moved, only_warn=True, alerts=True))


def _published_cells(dataset: Dataset) -> pl.DataFrame:
    """The figures published with skrecsys 0.5.0, as far as the dataset follows their protocol."""
    table = pl.read_csv(files("assets").joinpath("published_recall.csv").read_bytes())
    experiment = dataset.experiment
    source = experiment.sources.log
    release = source.release if isinstance(source, MovieLens) else ""
    published = table.filter(dataset=release).select(*CELL, "recall")
    if published.is_empty():
        return published
    reference = Experiment.of(release, DatasetSettings(), SuiteSettings(), DecisionSettings())
    if _protocol(experiment) != _protocol(reference):
        return published.clear()
    ours, theirs = experiment.suite, reference.suite
    same = [name for name, g in theirs.generators.items() if ours.generators.get(name) == g]
    same += [
        name
        for name, merge in theirs.merges.items()
        if ours.merges.get(name) == merge and set(merge.members) <= set(same)
    ]
    return published.filter(pl.col("retriever").is_in(same))


def _protocol(experiment: Experiment) -> object:
    """What decides the rows that are fitted and judged."""
    reading = experiment.reading.model_dump(exclude={"weight", "segments"})
    return reading, experiment.splitter, experiment.sources.test, experiment.sources.eligible
