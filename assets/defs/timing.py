"""Timings. They are measured afresh whenever they are selected, and hold only for this host."""

from collections.abc import Callable
from typing import Any

import dagster as dg
import psutil

from assets.artifacts.base import Artifact
from assets.artifacts.data import SplitArtifact
from assets.artifacts.results import TimingArtifact
from assets.artifacts.retrieval import ModelArtifact
from assets.artifacts.store import ArtifactStore, code_version
from assets.dataset import Dataset
from assets.defs.candidates import load_plans, plan_inputs
from assets.defs.io import AssetIO, key, keys, stored_afresh
from assets.defs.ranker import load_stage
from assets.host import describe_host
from recs_core.retriever import timing
from warehouse.prose.grids import latency_grid, markdown
from warehouse.storage import history
from warehouse.storage.folder import Folder
from warehouse.storage.rebuild import is_current, rebuild

GROUP = "timing"
TAGS = {"machine_specific": "true"}
_MEASURED = ("timing/latency", "timing/throughput", "timing/fit_time")


def _timing_asset(
    dataset: Dataset, name: str, description: str, *inputs: str
) -> Callable[[Callable[..., Any]], dg.AssetsDefinition]:
    """Its dependence on `published` keeps it from overlapping with any other work."""
    models = (f"models/{generator}" for generator in dataset.suite.generators)
    return dg.asset(
        key=key(dataset, name),
        deps=keys(dataset, "published", "split", *plan_inputs(dataset.suite), *models, *inputs),
        description=description,
        group_name=GROUP,
        kinds={"numba"},
        tags=TAGS,
        code_version=code_version(__name__, timing, settings=describe_host()),
    )


def _models(io: AssetIO, dataset: Dataset) -> dict[str, ModelArtifact]:
    return {
        name: io.folds[0].input(f"models/{name}", ModelArtifact)
        for name in dataset.suite.generators
    }


def _measured(
    io: AssetIO, tables: dict[str, list[dict[str, Any]]], metadata: dict[str, Any]
) -> TimingArtifact:
    run_id, trigger = io.run.run_id, io.trigger
    return TimingArtifact(
        files=io.output, run_id=run_id, trigger=trigger, tables=tables, metadata=metadata
    )


def latency(dataset: Dataset) -> dg.AssetsDefinition:
    @_timing_asset(dataset, "timing/latency", "The median and p95 time of one request.")
    @stored_afresh
    def asset(io: AssetIO) -> TimingArtifact:
        split, load = io.folds[0].input("split", SplitArtifact).load(), psutil.getloadavg()[0]
        models = {name: each.load() for name, each in _models(io, dataset).items()}
        host = describe_host()
        cells = timing.latencies(split, models, load_plans(io.folds[0], dataset.suite))
        rows = [{"retriever": name, "budget": n, **cell._asdict()} for name, n, cell in cells]
        timings = [{"host_id": host["host_id"], "load": load}]
        tables = {"machine.latency": rows, "machine.timings": timings, "machine.hosts": [host]}
        largest = (row for row in rows if row["budget"] == dataset.suite.budgets[-1])
        medians = {f"{row['retriever']} median_us": round(row["median_us"], 1) for row in largest}
        shown = {"median_and_p95_us.md": markdown(latency_grid(rows)), "host": host, "load": load}
        return _measured(io, tables, shown | medians)

    return asset


def ranked_latency(dataset: Dataset) -> dg.AssetsDefinition:
    description = "The time of one request through the retriever and its ranker."

    @_timing_asset(dataset, "timing/ranked_latency", description, "ranker/models")
    @stored_afresh
    def asset(io: AssetIO) -> TimingArtifact:
        split, (stage, models) = io.folds[0].input("split", SplitArtifact), load_stage(io.folds[0])
        cells = timing.ranked_latencies(split.load(), models, *stage)
        rows = [{"retriever": name, "budget": n, **cell._asdict()} for name, n, cell in cells]
        shown = {"median_and_p95_us.md": markdown(latency_grid(rows)), "host": describe_host()}
        return _measured(io, {"machine.ranked_latency": rows}, shown)

    return asset


def throughput(dataset: Dataset) -> dg.AssetsDefinition:
    suite = dataset.suite

    @_timing_asset(dataset, "timing/throughput", "Users a second, when a block is served at once.")
    @stored_afresh
    def asset(io: AssetIO) -> TimingArtifact:
        models = {name: each.load() for name, each in _models(io, dataset).items()}
        split = io.folds[0].input("split", SplitArtifact)
        depths = {g: suite.depth(g) for g in models}
        rates = timing.throughput(split.load(), models, load_plans(io.folds[0], suite), depths)
        rows = [
            {"retriever": name, "budget": suite.budgets[-1], "users_per_second": rate}
            for name, rate in rates.items()
        ]
        shown = {f"{name} users/s": round(rate) for name, rate in rates.items()}
        return _measured(io, {"machine.throughput": rows}, {"host": describe_host(), **shown})

    return asset


def fit_time(dataset: Dataset) -> dg.AssetsDefinition:
    @_timing_asset(dataset, "timing/fit_time", "How long each model took when it was last fitted.")
    @stored_afresh
    def asset(io: AssetIO) -> TimingArtifact:
        fits = _models(io, dataset)
        rows = [
            {"generator": name, "seconds": fit.fit_seconds, "host_id": fit.host["host_id"]}
            for name, fit in fits.items()
        ]
        tables = {"machine.fit_time": rows, "machine.hosts": [fit.host for fit in fits.values()]}
        shown = {f"{name} seconds": round(fit.fit_seconds, 3) for name, fit in fits.items()}
        return _measured(io, tables, shown)

    return asset


def published(dataset: Dataset) -> dg.AssetsDefinition:
    names = [*_MEASURED, *(["timing/ranked_latency"] if dataset.suite.ranker else [])]

    @dg.asset(
        key=key(dataset, "timing/published"),
        deps=keys(dataset, *names),
        description="The timings, in schema `machine` of the warehouse.",
        group_name=GROUP,
        kinds={"duckdb"},
        tags=TAGS,
        code_version=code_version(__name__),
    )
    @stored_afresh
    def asset(io: AssetIO) -> Artifact:
        measured, folder = [io.input(name, TimingArtifact) for name in names], io.bench.folder
        tables: dict[str, list[dict[str, Any]]] = {}
        for name, rows in (table for each in measured for table in each.tables.items()):
            tables.setdefault(name, []).extend(rows)
        results = io.bench.store.data_version(key(dataset, "published"))
        run = (measured[0].run_id, dataset.name, measured[0].trigger)
        history.append(folder, history.Record(*run, results, tables))
        rebuild(folder)
        return Artifact(files=io.output, metadata={"warehouse": str(folder.database)})

    return asset


def is_published(dataset: Dataset, store: ArtifactStore, folder: Folder) -> bool:
    """Whether the warehouse still holds what the `timing/published` asset put there."""
    run_id = store.load(key(dataset, _MEASURED[0]), TimingArtifact).run_id
    timed = (record for record in history.records(folder, dataset.name) if record.kind == "timings")
    return any(record.run_id == run_id for record in timed) and is_current(folder)
