"""published → report."""

import re
from collections.abc import Iterable

import dagster as dg
import polars as pl

from assets.artifacts.base import Artifact
from assets.artifacts.data import InteractionsArtifact
from assets.artifacts.results import MetricsArtifact, PublishedArtifact
from assets.artifacts.storage import prune
from assets.artifacts.store import ArtifactStore, code_version
from assets.dataset import Dataset
from assets.defs.candidates import StoredLists
from assets.defs.io import AssetIO, key, keys, stored_afresh
from assets.defs.overview import overview_tables
from assets.defs.timing import GROUP, TAGS
from assets.sources.addresses import is_movielens
from recs_core.retrieval.merges import dump_plan
from warehouse import history, publications
from warehouse.folder import Folder
from warehouse.publications import Publication
from warehouse.rebuild import is_current, rebuild
from warehouse.report import write_report


def published(dataset: Dataset) -> dg.AssetsDefinition:
    suite = dataset.suite
    with_notes = [
        "interactions",
        "split",
        *(f"models/{name}" for name in suite.generators),
        "deltas",
    ]
    results = ["titles", "metrics", *(["repeats"] if dataset.repeats else [])]
    tunings = [f"tuning/{name}" for name, each in suite.generators.items() if each.tune]
    inputs = {*with_notes, *results, *tunings, *StoredLists.inputs(suite, suite.budgets)}

    @dg.asset(
        key=key(dataset, "published"),
        deps=keys(dataset, *inputs),
        description="The dataset's tables in the warehouse, swapped in whole.",
        group_name="results",
        kinds={"duckdb"},
        code_version=code_version(__name__, overview_tables, settings=suite.notes),
    )
    @stored_afresh
    def asset(io: AssetIO) -> PublishedArtifact:
        folder, lists = io.bench.folder, StoredLists.of(io, suite, suite.budgets)
        before, tables = publications.find(folder, dataset.name), _tables(io, dataset)
        log, titles = io.input("interactions", InteractionsArtifact), io.table("titles", "titles")
        notes = [note for name in with_notes for note in io.input(name, Artifact).notes]
        tables |= overview_tables(dataset, log, lists, titles, tables, notes)
        earlier = _published_notes(folder, dataset) if before else []
        publication = _publication(io, dataset, lists, before)
        publications.commit(folder, publication, tables)

        fingerprints = {
            "fingerprint": log.figures.fingerprint,
            "split_fingerprint": lists.split.fingerprint,
        }
        recall = tables["recall"].select("retriever", "budget", "recall").to_dicts()
        rows = {"history.publications": [fingerprints], "history.recall": recall}
        run = (io.run.run_id, dataset.name, io.trigger)
        history.append(folder, history.Record(*run, publication.key, rows, publication.hit_files))
        rebuild(folder)
        changed = before is None or before.key != publication.key
        metadata = {
            "recall.md": io.input("deltas", Artifact).metadata["recall.md"],
            "warehouse": str(folder.database),
            "table_rows": {name: len(table) for name, table in sorted(tables.items())},
            "artifacts_pruned": _prune(io, publication, dataset.keep_runs) if changed else 0,
        }
        warnings = [note for note in notes if note.startswith("Warning")]
        is_new = not _wordings(warnings) <= _wordings(earlier)
        return PublishedArtifact(
            files=io.output, warnings=warnings, has_new_warning=is_new, metadata=metadata
        )

    return asset


def _published_notes(folder: Folder, dataset: Dataset) -> list[str]:
    return publications.read_tables(folder, dataset.name)["notes"]["note"].to_list()


def _wordings(notes: Iterable[str]) -> set[str]:
    return {re.sub(r"\d[\d.,]*", "", note) for note in notes}


def _sources(dataset: Dataset, store: ArtifactStore) -> dict[str, list[str]]:
    """The files that decide the results, with their checksums. MovieLens does not change."""
    assets = (k for k in store.ancestors(key(dataset, "published")) if k.path[1] != "titles")
    own = (each for k in assets for each in store.sources(k) if not is_movielens(each))
    return {address: store.checksums(address) for address in own}


def _publication(
    io: AssetIO, dataset: Dataset, lists: StoredLists, before: Publication | None
) -> Publication:
    store = io.bench.store
    version, previous = store.data_version(io.key), before.previous_artifacts if before else []
    if before and before.key != version:
        previous = list(before.artifacts.values())
    return Publication(
        dataset=io.key.path[0],
        key=version,
        artifacts={"/".join(k.path[1:]): store.address(k) for k in store.ancestors(io.key)},
        previous_artifacts=previous,
        list_files=[
            (name, n, [lists.path(name, n, block) for block in lists.blocks])
            for name, plan in lists.plans.items()
            for n in plan
        ],
        hit_files=io.input("metrics", MetricsArtifact).hit_files(),
        plans={name: dump_plan(plan) for name, plan in lists.plans.items()},
        sources=_sources(dataset, store),
        settings=dataset.digest(),
    )


def _tables(io: AssetIO, dataset: Dataset) -> dict[str, pl.DataFrame]:
    tables: dict[str, pl.DataFrame] = io.input("metrics", MetricsArtifact).tables()._asdict()
    for name in ("deltas", "retrievers", "findings", "shortlist"):
        tables[name] = io.table("deltas", name)
    if dataset.suite.needs_validation:
        for name in ("selection", "choices"):
            tables[name] = io.table("learned_merges", name)
    tables["shortlist"] = tables["shortlist"].rename({"recall": "basis_recall"})
    if tuned := [name for name, each in dataset.suite.generators.items() if each.tune]:
        tables["trials"] = pl.concat(
            io.table(f"tuning/{name}", "trials").with_columns(generator=pl.lit(name))
            for name in tuned
        )
    if dataset.repeats:
        others = io.table("repeats", "repeats")
        main = tables["recall"].with_columns(repeat=0).select(others.columns)
        tables["repeats"] = pl.concat([main, others])
    return tables


def _prune(io: AssetIO, publication: Publication, keep_runs: int) -> int:
    """Keep the current and the previous results, and the per-user hits of recent runs."""
    recent = list(history.results(io.bench.folder, publication.dataset))[:keep_runs]
    hits = [record.hit_files[0].rpartition("/")[0] for record in recent]
    keep = [*publication.artifacts.values(), *publication.previous_artifacts, *hits]
    return prune(f"{io.bench.artifacts}/{publication.dataset}", keep, io.bench.owner)


def is_published(dataset: Dataset, store: ArtifactStore, folder: Folder) -> bool:
    """Whether the warehouse still holds what the `published` asset put there."""
    found, metrics = publications.find(folder, dataset.name), key(dataset, "metrics")
    return bool(
        found
        and found.key == store.data_version(key(dataset, "published"))
        and found.hit_files == store.load(metrics, MetricsArtifact).hit_files()
        and (found.sources, found.settings) == (_sources(dataset, store), dataset.digest())
        and is_current(folder)
    )


def report(dataset: Dataset, name: str, after: str, group: str) -> dg.AssetsDefinition:
    @dg.asset(
        key=key(dataset, name),
        deps=keys(dataset, after),
        description="One self-contained HTML page on every published dataset, with any timings.",
        group_name=group,
        kinds={"html"},
        tags=TAGS if group == GROUP else None,
        code_version=code_version(__name__),
    )
    @stored_afresh
    def asset(io: AssetIO) -> Artifact:
        return Artifact(files=io.output, metadata={"report": str(write_report(io.bench.folder))})

    return asset
