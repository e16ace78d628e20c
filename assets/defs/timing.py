"""Timings. They are measured afresh whenever they are selected, and hold only for this host."""

from collections.abc import Callable
from typing import Any, TypeAlias

import dagster as dg
import psutil

from assets.artifacts.base import Artifact
from assets.artifacts.code import code_digest, digest
from assets.artifacts.store import ArtifactStore
from assets.dataset import Dataset
from assets.defs.io import AssetIO, key, keys, stored_afresh
from recs_core.experiment.method import Method
from recs_core.experiment.stage import Inputs
from recs_core.numerics.host import describe_host
from recs_core.retriever import timing
from recs_core.retriever.recipe import Variant
from warehouse.prose.grids import latency_grid, markdown
from warehouse.storage import history
from warehouse.storage.folder import Folder
from warehouse.storage.rebuild import is_current, rebuild

GROUP = "timing"
TAGS = {"machine_specific": "true"}

Tables: TypeAlias = dict[str, list[dict[str, Any]]]
Measure: TypeAlias = Callable[[Method, Inputs], tuple[Tables, dict[str, Any]]]
"""It gives rows for the warehouse's schema `machine`, and what to show on the asset's page."""


class TimingArtifact(Artifact):
    run_id: str
    trigger: str
    tables: Tables


def timing_assets(dataset: Dataset) -> list[dg.AssetsDefinition]:
    measures: dict[str, Measure] = {"timing/latency": latency}
    if dataset.experiment.suite.ranker:
        measures["timing/ranked_latency"] = ranked_latency
    measures |= {"timing/throughput": throughput, "timing/fit_time": fit_time}
    return [
        *(_timing_asset(dataset, *each) for each in measures.items()),
        published(dataset, list(measures)),
    ]


def _timing_asset(dataset: Dataset, name: str, measure: Measure) -> dg.AssetsDefinition:
    @dg.asset(
        key=key(dataset, name),
        deps=keys(dataset, "published"),  # which keeps it from overlapping with any other work
        description=measure.__doc__,
        group_name=GROUP,
        kinds={"numba"},
        tags=TAGS,
        code_version=digest(code_digest(__name__), describe_host()),
    )
    @stored_afresh
    def asset(io: AssetIO) -> TimingArtifact:
        tables, shown = measure(dataset.method, io.upstream)
        return TimingArtifact(
            files=io.output,
            run_id=io.run.run_id,
            trigger=io.trigger,
            tables=tables,
            metadata=shown | {"host": describe_host()},
        )

    return asset


def latency(method: Method, inputs: Inputs) -> tuple[Tables, dict[str, Any]]:
    """The median and p95 time of one request."""
    host = describe_host()
    load = psutil.getloadavg()[0]
    rows, shown = _latencies(method, inputs, Variant.PLAIN)
    largest = (row for row in rows if row["budget"] == method.experiment.suite.budgets[-1])
    shown |= {"load": load} | {
        f"{row['retriever']} median_us": round(row["median_us"], 1) for row in largest
    }
    timings = [{"host_id": host["host_id"], "load": load}]
    return {"machine.latency": rows, "machine.timings": timings, "machine.hosts": [host]}, shown


def ranked_latency(method: Method, inputs: Inputs) -> tuple[Tables, dict[str, Any]]:
    """The time of one request through the retriever and its ranker."""
    rows, shown = _latencies(method, inputs, Variant.RANKED)
    return {"machine.ranked_latency": rows}, shown


def _latencies(
    method: Method, inputs: Inputs, variant: Variant
) -> tuple[list[dict[str, Any]], dict[str, Any]]:
    cells = method.latencies(inputs, variant)
    rows = [{"retriever": name, "budget": n, **cell._asdict()} for name, n, cell in cells]
    return rows, {"median_and_p95_us.md": markdown(latency_grid(rows))}


def throughput(method: Method, inputs: Inputs) -> tuple[Tables, dict[str, Any]]:
    """Users a second, when a block is served at once."""
    suite = method.experiment.suite
    models = {name: inputs[stage].model.load() for name, stage in method.first.models.items()}
    depths = {name: suite.depth(name) for name in models}
    rates = timing.throughput(
        inputs[method.split].load(), models, method.plans(inputs, Variant.PLAIN), depths
    )
    rows = [
        {"retriever": name, "budget": suite.budgets[-1], "users_per_second": rate}
        for name, rate in rates.items()
    ]
    return {"machine.throughput": rows}, {
        f"{name} users/s": round(rate) for name, rate in rates.items()
    }


def fit_time(method: Method, inputs: Inputs) -> tuple[Tables, dict[str, Any]]:
    """How long each model took when it was last fitted."""
    unlisted = method.experiment.suite.unlisted
    fits = {
        name: inputs[stage] for name, stage in method.first.models.items() if name not in unlisted
    }
    rows = [
        {"generator": name, "seconds": fit.seconds, "host_id": fit.host["host_id"]}
        for name, fit in fits.items()
    ]
    tables = {"machine.fit_time": rows, "machine.hosts": [fit.host for fit in fits.values()]}
    return tables, {f"{name} seconds": round(fit.seconds, 3) for name, fit in fits.items()}


def published(dataset: Dataset, names: list[str]) -> dg.AssetsDefinition:
    @dg.asset(
        key=key(dataset, "timing/published"),
        deps=keys(dataset, *names),
        description="The timings, in schema `machine` of the warehouse.",
        group_name=GROUP,
        kinds={"duckdb"},
        tags=TAGS,
        code_version=code_digest(__name__),
    )
    @stored_afresh
    def asset(io: AssetIO) -> Artifact:
        measured = [io.input(name, TimingArtifact) for name in names]
        folder = io.bench.folder
        tables: Tables = {}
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
    run_id = store.load(key(dataset, "timing/latency"), TimingArtifact).run_id
    timed = (record for record in history.records(folder, dataset.name) if record.kind == "timings")
    return any(record.run_id == run_id for record in timed) and is_current(folder)
