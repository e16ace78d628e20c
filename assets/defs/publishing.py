"""Putting a dataset's tables into the warehouse."""

from collections.abc import Sequence

import dagster as dg
import polars as pl

from assets.artifacts.base import Artifact
from assets.artifacts.code import code_digest, digest
from assets.artifacts.storage import prune
from assets.artifacts.store import ArtifactStore
from assets.artifacts.values import StoredBlocks, StoredInputs
from assets.dataset import Dataset
from assets.defs.io import AssetIO, key, keys, stored_afresh
from assets.defs.overview import overview_tables
from recs_core.experiment.method import Method
from recs_core.experiment.stage import Blocks, Stage
from recs_core.experiment.stages.reranking import TOP
from recs_core.experiment.summary import Summary
from recs_core.reading.addresses import is_movielens
from recs_core.retriever.recipe import Variant
from warehouse.storage import history, publications
from warehouse.storage.circumstances import circumstances
from warehouse.storage.folder import Folder
from warehouse.storage.notes import notes_table
from warehouse.storage.publications import ALL_FOLDS, FoldFiles, Publication, in_fold
from warehouse.storage.rebuild import is_current, rebuild


class PublishedArtifact(Artifact):
    earlier_notes: list[str]
    """Of the results that these replaced."""


def published(dataset: Dataset) -> dg.AssetsDefinition:
    stages = dataset.method.stages()
    read_by_others = {each.name for stage in stages for each in stage.inputs()}
    last = [stage.name for stage in stages if stage.name not in read_by_others]

    @dg.asset(
        key=key(dataset, "published"),
        deps=keys(dataset, *last),
        description="The dataset's tables in the warehouse, swapped in whole.",
        group_name="results",
        kinds={"duckdb"},
        code_version=digest(code_digest(__name__), dataset.experiment.decision),
    )
    @stored_afresh
    def asset(io: AssetIO) -> PublishedArtifact:
        folder = io.bench.folder
        summary = Summary(dataset.method, io.upstream)
        before = publications.find(folder, dataset.name)
        earlier_notes, live = [], {}
        if before:
            earlier = publications.read_tables(folder, dataset.name)
            earlier_notes = earlier["notes"]["note"].to_list()
            live = {name: table for name, table in earlier.items() if name.startswith("live_")}
        publication = _publication(io, dataset, before)
        tables = summary.tables() | (live if dataset.experiment.served else {})
        record = _record(io, summary, publication, tables["recall"])
        records = [*history.records(folder, dataset.name), record]
        tables |= overview_tables(summary, tables) | advice_tables(
            dataset, summary, records, publication.key
        )

        publications.commit(folder, publication, tables)
        history.append(folder, record)
        rebuild(folder)
        changed = before is None or before.key != publication.key
        metadata = {
            "recall.md": io.upstream.wholes["deltas"].metadata["recall.md"],
            "warehouse": str(folder.database),
            "table_rows": {name: len(table) for name, table in sorted(tables.items())},
            "artifacts_pruned": _prune(io, publication, dataset.keep_runs) if changed else 0,
        }
        return PublishedArtifact(files=io.output, earlier_notes=earlier_notes, metadata=metadata)

    return asset


def advice_tables(
    dataset: Dataset, summary: Summary, records: Sequence[history.Record], results_key: str
) -> dict[str, pl.DataFrame]:
    """The tables that also depend on what is in service, and on any timings."""
    baseline = dataset.experiment.decision.baseline
    known = circumstances(records, results_key, baseline, dataset.incumbents())
    tables, notes = summary.advised(known)
    return tables | {"notes": notes_table(notes)}


def _record(
    io: AssetIO, summary: Summary, publication: Publication, recall: pl.DataFrame
) -> history.Record:
    method, inputs = summary.method, summary.inputs
    split = "+".join(fold[method.split].fingerprint for fold in inputs.folds)
    eligible = inputs[method.split].splitter.eligible
    if eligible is not None:  # they change recall as much as the rows do
        split += f"/{digest(eligible.unique().sort().to_list())}"
    if rules := method.experiment.rules.judged:  # likewise
        split += f"/{digest(rules)}"
    rows = {
        "history.publications": [
            {"fingerprint": inputs[method.rows].fingerprint, "split_fingerprint": split}
        ],
        "history.recall": recall["retriever", "budget", "recall"].to_dicts(),
    }
    hit_files = [file for fold in publication.folds() for file in fold.hit_files]
    return history.Record(
        io.run.run_id, publication.dataset, io.trigger, publication.key, rows, hit_files
    )


def _sources(dataset: Dataset, store: ArtifactStore) -> dict[str, list[str]]:
    """The files that decide the results, with their checksums. MovieLens does not change."""
    assets = (k for k in store.ancestors(key(dataset, "published")) if k.path[1] != "titles")
    own = (each for k in assets for each in store.sources(k) if not is_movielens(each))
    return {address: store.checksums(address) for address in own}


def _publication(io: AssetIO, dataset: Dataset, before: Publication | None) -> Publication:
    store, method, inputs = io.bench.store, dataset.method, io.upstream
    version = store.data_version(io.key)
    previous = []
    if before:
        previous = (
            before.previous_artifacts if before.key == version else [*before.artifacts.values()]
        )
    artifacts = {}
    for name, whole in inputs.wholes.items():
        artifacts[in_fold(name, ALL_FOLDS) if whole.folds else name] = whole.files.address
        artifacts |= {in_fold(name, n): at for n, at in enumerate(whole.fold_addresses(), 1)}
    latest, *earlier = (_fold_files(method, fold) for fold in inputs.folds)
    return Publication(
        dataset=dataset.name,
        key=version,
        artifacts=artifacts,
        previous_artifacts=previous,
        list_files=latest.list_files,
        hit_files=latest.hit_files,
        sources=_sources(dataset, store),
        settings=dataset.digest(),
        held_out_file=_held_out_file(method, inputs),
        inferred={**(before.inferred if before else {}), **dataset.experiment.inferred},
        has_weights=dataset.experiment.reading.weight is not None,
        has_context=dataset.experiment.placement.has_context,
        unavailable=dataset.experiment.rules.unavailable,
        earlier_folds=earlier,
        top_files=[
            _paths(method, fold, method.second.lists, TOP) for fold in inputs.folds if method.second
        ],
    )


def _fold_files(method: Method, fold: StoredInputs) -> FoldFiles:
    list_files = [
        (name, n, _paths(method, fold, *method.first.lists_of(fold, name, n)))
        for name, plan in method.plans(fold, Variant.PLAIN).items()
        for n in plan
    ]
    items_file = fold.artifact(method.split).files.path("value-split-train-item_ids.parquet")
    return FoldFiles(list_files, _hit_files(method, fold), items_file)


def _paths(method: Method, fold: StoredInputs, stage: Stage[Blocks], name: str) -> list[str]:
    blocks = StoredBlocks(fold.artifact(stage).files)
    return [blocks.path(name, number) for number in range(fold[method.split].blocks)]


def _hit_files(method: Method, fold: StoredInputs) -> list[str]:
    files = fold.artifact(method.first.evaluation).files
    return [
        files.path(f"value-hits-{number}.parquet") for number in range(fold[method.split].blocks)
    ]


def _held_out_file(method: Method, inputs: StoredInputs) -> str:
    return inputs.artifact(method.first.metrics).files.path("value-outcomes-rows.parquet")


def _prune(io: AssetIO, publication: Publication, keep_runs: int) -> int:
    """Keep the current and the previous results, and the per-user hits of recent runs."""
    recent = list(history.results(io.bench.folder, publication.dataset))[:keep_runs]
    hits = {file.rpartition("/")[0] for record in recent for file in record.hit_files}
    keep = [*publication.artifacts.values(), *publication.previous_artifacts, *hits]
    return prune(f"{io.bench.artifacts}/{publication.dataset}", keep, io.bench.owner)


def is_published(dataset: Dataset, store: ArtifactStore, folder: Folder) -> bool:
    """Whether the warehouse still holds what the `published` asset put there."""
    found = publications.find(folder, dataset.name)
    inputs = store.inputs(keys(dataset, "split", "evaluation", "metrics"))
    return bool(
        found
        and found.key == store.data_version(key(dataset, "published"))
        and found.hit_files == _hit_files(dataset.method, inputs)
        and found.held_out_file == _held_out_file(dataset.method, inputs)
        and (found.sources, found.settings) == (_sources(dataset, store), dataset.digest())
        and is_current(folder)
    )
