"""Putting a dataset's tables into the warehouse."""

from collections.abc import Sequence
from contextlib import suppress

import dagster as dg
import polars as pl

from assets.artifacts.base import Artifact
from assets.artifacts.code import digest
from assets.artifacts.data import InteractionsArtifact, SplitArtifact
from assets.artifacts.rankers import TopListsArtifact
from assets.artifacts.results import DeltasArtifact, MetricsArtifact, PublishedArtifact
from assets.artifacts.storage import prune
from assets.artifacts.store import ArtifactStore, code_version
from assets.dataset import Dataset
from assets.defs import ranker
from assets.defs.candidates import StoredLists
from assets.defs.io import AssetIO, key, keys, stored_afresh
from assets.defs.overview import overview_tables
from recs_core.errors import InputError
from recs_core.evaluation.folds import fold_tables
from recs_core.evaluation.pooling import numbered
from recs_core.evaluation.tables import MetricTables
from recs_core.reading.addresses import is_movielens
from recs_core.retrieval.merges import dump_plan
from warehouse.prose.advice import WARNING, read_advice
from warehouse.storage import history, publications
from warehouse.storage.folder import Folder
from warehouse.storage.publications import ALL_FOLDS, Fold, Publication, in_fold
from warehouse.storage.rebuild import is_current, rebuild


def published(dataset: Dataset) -> dg.AssetsDefinition:
    suite = dataset.suite
    with_notes = [
        "interactions",
        "split",
        *(f"models/{name}" for name in suite.generators),
        "deltas",
        *(["ranker/deltas"] if suite.ranker else []),
    ]
    results = ["titles", "metrics", *(["repeats"] if dataset.repeats else [])]
    results += ["ranker/lists"] if suite.ranker else []
    tunings = [f"tuning/{name}" for name, each in suite.generators.items() if each.tune]
    inputs = {*with_notes, *results, *tunings, *StoredLists.inputs(suite, suite.budgets)}

    @dg.asset(
        key=key(dataset, "published"),
        deps=keys(dataset, *inputs),
        description="The dataset's tables in the warehouse, swapped in whole.",
        group_name="results",
        kinds={"duckdb"},
        code_version=code_version(__name__, overview_tables, fold_tables, settings=suite.notes),
    )
    @stored_afresh
    def asset(io: AssetIO) -> PublishedArtifact:
        folder, folds = io.bench.folder, [StoredLists.of(f, suite, suite.budgets) for f in io.folds]
        before, tables = publications.find(folder, dataset.name), _tables(io, dataset)
        log, titles = io.input("interactions", InteractionsArtifact), io.table("titles", "titles")
        notes = [note for name in with_notes for note in io.input(name, Artifact).notes]
        luck = io.input("deltas", DeltasArtifact).fold_luck
        tables |= overview_tables(dataset, log, folds, titles, tables, notes, luck)
        earlier = _published_notes(folder, dataset) if before else []
        publication = _publication(io, dataset, folds, before)
        publications.commit(folder, publication, tables)

        fingerprints = {
            "fingerprint": log.figures.fingerprint,
            "split_fingerprint": _split_fingerprint(folds),
        }
        recall = tables["recall"].select("retriever", "budget", "recall").to_dicts()
        rows = {"history.publications": [fingerprints], "history.recall": recall}
        run = (io.run.run_id, dataset.name, io.trigger)
        hit_files = [file for fold in publication.folds() for file in fold.hit_files]
        history.append(folder, history.Record(*run, publication.key, rows, hit_files))
        rebuild(folder)
        changed = before is None or before.key != publication.key
        metadata = {
            "recall.md": io.input("deltas", Artifact).metadata["recall.md"],
            "warehouse": str(folder.database),
            "table_rows": {name: len(table) for name, table in sorted(tables.items())},
            "artifacts_pruned": _prune(io, publication, dataset.keep_runs) if changed else 0,
        }
        warnings = [note for note in notes if note.startswith(WARNING)]
        return PublishedArtifact(
            files=io.output, warnings=warnings, earlier_notes=earlier, metadata=metadata
        )

    return asset


def _published_notes(folder: Folder, dataset: Dataset) -> list[str]:
    notes = publications.read_tables(folder, dataset.name)["notes"]["note"].to_list()
    with suppress(InputError):  # the warehouse may be lost
        notes += read_advice(folder, dataset.name).harms()
    return notes


def _split_fingerprint(folds: Sequence[StoredLists]) -> str:
    """Of the rows and, after a slash, of any eligible items, which change recall just as much."""
    rows, eligible = "+".join(each.split.fingerprint for each in folds), folds[0].split.eligible()
    return rows if eligible is None else f"{rows}/{digest(eligible.unique().sort().to_list())}"


def _sources(dataset: Dataset, store: ArtifactStore) -> dict[str, list[str]]:
    """The files that decide the results, with their checksums. MovieLens does not change."""
    assets = (k for k in store.ancestors(key(dataset, "published")) if k.path[1] != "titles")
    own = (each for k in assets for each in store.sources(k) if not is_movielens(each))
    return {address: store.checksums(address) for address in own}


def _publication(
    io: AssetIO, dataset: Dataset, folds: Sequence[StoredLists], before: Publication | None
) -> Publication:
    store = io.bench.store
    version, previous = store.data_version(io.key), before.previous_artifacts if before else []
    if before and before.key != version:
        previous = list(before.artifacts.values())
    artifacts: dict[str, str] = {}
    for each in store.ancestors(io.key):
        name, whole = "/".join(each.path[1:]), store.load(each, Artifact)
        of_folds = {in_fold(name, n): at for n, at in enumerate(whole.fold_addresses(), 1)}
        artifacts |= {
            in_fold(name, ALL_FOLDS) if of_folds else name: whole.files.address
        } | of_folds
    latest, *earlier = (
        Fold(
            list_files=[
                (name, n, [lists.path(name, n, block) for block in lists.blocks])
                for name, plan in lists.plans.items()
                for n in plan
            ],
            hit_files=fold.input("metrics", MetricsArtifact).hit_files(),
            items_file=lists.split.files.path("train-items.parquet"),
        )
        for fold, lists in zip(io.folds, folds, strict=True)
    )
    return Publication(
        dataset=io.key.path[0],
        key=version,
        artifacts=artifacts,
        previous_artifacts=previous,
        list_files=latest.list_files,
        hit_files=latest.hit_files,
        plans={name: dump_plan(plan) for name, plan in folds[0].plans.items()},
        sources=_sources(dataset, store),
        settings=dataset.digest(),
        held_out_file=_held_out_file(dataset, store),
        has_weights=dataset.settings.weight is not None,
        earlier_folds=earlier,
        top_files=[
            fold.input("ranker/lists", TopListsArtifact).list_files()
            for fold in (io.folds if dataset.suite.ranker else ())
        ],
    )


def _held_out_file(dataset: Dataset, store: ArtifactStore) -> str:
    return store.load(key(dataset, "metrics"), Artifact).files.path("held_out.parquet")


def _tables(io: AssetIO, dataset: Dataset) -> dict[str, pl.DataFrame]:
    def of_folds(asset: str, table: str) -> list[pl.DataFrame]:
        return [fold.table(asset, table) for fold in io.folds]

    tables = {
        name: io.table("metrics", name) for name in MetricTables._fields if name != "held_out"
    }
    tables |= {name: io.table("deltas", name) for name in DeltasArtifact.TABLES}
    if dataset.suite.ranker:
        tables |= {name: io.table("ranker/deltas", name) for name in ranker.TABLES}
    splits = [fold.input("split", SplitArtifact) for fold in io.folds]
    cuts, counts = [each.cut for each in splits], [each.counts for each in splits]
    rule = None if dataset.settings.test else dataset.rule
    tables |= fold_tables(rule, cuts, counts, of_folds("metrics", "recall"))
    if dataset.suite.needs_validation:
        tables |= {
            name: numbered(of_folds("learned_merges", name)) for name in ("selection", "choices")
        }
    if tuned := [name for name, each in dataset.suite.generators.items() if each.tune]:
        tables["trials"] = pl.concat(
            numbered(of_folds(f"tuning/{name}", "trials")).with_columns(generator=pl.lit(name))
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
    hits = {file.rpartition("/")[0] for record in recent for file in record.hit_files}
    keep = [*publication.artifacts.values(), *publication.previous_artifacts, *hits]
    return prune(f"{io.bench.artifacts}/{publication.dataset}", keep, io.bench.owner)


def is_published(dataset: Dataset, store: ArtifactStore, folder: Folder) -> bool:
    """Whether the warehouse still holds what the `published` asset put there."""
    found = publications.find(folder, dataset.name)
    folds = store.load_folds(key(dataset, "metrics"))
    return bool(
        found
        and found.key == store.data_version(key(dataset, "published"))
        and found.hit_files == MetricsArtifact(**dict(folds[0])).hit_files()
        and found.held_out_file == _held_out_file(dataset, store)
        and (found.sources, found.settings) == (_sources(dataset, store), dataset.digest())
        and is_current(folder)
    )
