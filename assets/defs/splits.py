"""split → validation."""

from dataclasses import asdict
from time import perf_counter

import dagster as dg
import polars as pl

from assets.artifacts.base import Artifact, Offenders
from assets.artifacts.code import digest
from assets.artifacts.data import InteractionsArtifact, SplitArtifact, fingerprint, put_split
from assets.artifacts.storage import ArtifactFiles
from assets.artifacts.store import SOURCES, code_version
from assets.dataset import Dataset
from assets.defs.data import announce
from assets.defs.folds import by_fold, commit_fold, is_new, joined, latest
from assets.defs.io import AssetIO, FoldInputs, blocking_checks, key, keys, stored
from recs_core.experiment.stages import splitting
from recs_core.experiment.stages.checked import Checked
from recs_core.reading import files
from recs_core.splits import SPLITS
from recs_core.splits.account import Span, describe_folds
from recs_core.splits.splitter import Split
from warehouse.prose.advice import WARNING

_WHICH_FOLDS = ("folds", "until")
"""These settings choose the folds, and change none."""


def split(dataset: Dataset) -> dg.AssetsDefinition:
    own, settings = dataset.settings, dataset.split_params | {"seed": dataset.rule.seed}
    sources = [own.eligible] if own.eligible else []

    @dg.asset(
        key=key(dataset, "split"),
        deps=keys(dataset, "interactions"),
        description="The rows to fit on, and the held-out rows that retrievers are judged on.",
        group_name="data",
        kinds={"numpy"},
        check_specs=blocking_checks(key(dataset, "split"), dataset.split_checks),
        metadata={SOURCES: sources},
        code_version=code_version(splitting, settings=settings, sources=sources),
    )
    @stored
    def asset(io: AssetIO) -> Artifact:
        rows, store = io.input("interactions", InteractionsArtifact), io.bench.store
        eligible = files.read_item_ids(own.eligible) if own.eligible else None
        splitter = dataset.splitter(eligible)
        splits = splitting.split(splitter, rows.rows(), rows.test_rows())

        def put(made: Checked[Split], output: ArtifactFiles) -> SplitArtifact:
            for generator in dataset.suite.generators.values():  # before any of them is fitted
                generator.check_memory(generator.visible_rows(made.value.train))
            notes = splitting.notes(splitter, made, dataset.has_time_column)
            return _put(made, output, eligible, notes)

        if not dataset.rule.is_backtest:
            announce(dataset, [], (artifact := put(next(splits), io.output)).notes)
            return artifact
        shared = [code_version(splitting, settings=_of_one_fold(settings))]
        shared += map(str, map(store.checksums, sources))
        parts, spans, computed, started = list[Artifact](), list[Span](), 0, perf_counter()
        for number, made in enumerate(splits, 1):
            fold = made.value
            spans.append(Span.of(fold))
            facts = [
                fingerprint(fold.train, fold.held_out),
                fold.train.now,
                fold.counts,
                fold.dropped,
            ]
            if is_new(io, address := store.address(io.key, digest(shared, facts))):
                commit_fold(io, put(made, ArtifactFiles(address)), number, perf_counter() - started)
                computed += 1
            parts, started = [*parts, *filter(None, [store.at(address)])], perf_counter()
        notes = [*describe_folds(dataset.rule, spans), *map(_of_the_latest_fold, parts[0].notes)]
        announce(dataset, notes[:1], notes)
        return joined(latest(io, parts).model_copy(update={"notes": notes}), parts, computed)

    return asset


def _of_one_fold(settings: dict[str, object]) -> dict[str, object]:
    return {name: value for name, value in settings.items() if name not in _WHICH_FOLDS}


def _of_the_latest_fold(note: str) -> str:
    if note.startswith(WARNING):
        return note.replace(WARNING, f"{WARNING}in the latest fold, ", 1)
    return f"In the latest fold: {note}"


def validation(dataset: Dataset) -> dg.AssetsDefinition:
    @dg.asset(
        key=key(dataset, "validation"),
        deps=keys(dataset, "split"),
        description="The train rows, split again by the same rule.",
        group_name="tuning",
        kinds={"numpy"},
        check_specs=blocking_checks(
            key(dataset, "validation"), splitting.checks(dataset.rule, dataset.has_time)
        ),
        code_version=code_version(splitting, settings=_of_one_fold(SPLITS.dump(dataset.rule))),
    )
    @stored
    @by_fold()
    def asset(fold: FoldInputs, output: ArtifactFiles) -> SplitArtifact:
        outer = fold.input("split", SplitArtifact)
        made = splitting.validation_split(dataset.splitter(outer.eligible()), outer.load())
        return _put(made, output, outer.eligible(), [])

    return asset


def _put(
    made: Checked[Split], output: ArtifactFiles, eligible: pl.Series | None, notes: list[str]
) -> SplitArtifact:
    split = made.value
    put_split(output, split, eligible)
    return SplitArtifact(
        files=output,
        counts=split.counts,
        allow_repeats=split.item_filter.allow_repeats,
        fingerprint=fingerprint(split.train, split.held_out),
        notes=notes,
        dropped=split.dropped,
        cut=split.train.now,
        cold_weight=split.cold_weight,
        checks={
            name: Offenders.of(rows, name in made.only_warn)
            for name, rows in made.offenders.items()
        },
        metadata=asdict(split.counts) | {"items": split.train.n_items},
    )
