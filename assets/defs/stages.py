"""The runner that stores: one asset for each stage of the experiment.

In a backtest, each fold has an artifact of its own, and the asset's artifact lists them. A fold's
address follows from that fold's rows, and not from the whole log. So when the log grows, a fold
that it leaves as it was is found again, whatever its number has become.
"""

from collections.abc import Sequence
from dataclasses import replace
from time import perf_counter
from typing import Any

import dagster as dg

from assets.artifacts.base import Artifact
from assets.artifacts.code import digest
from assets.artifacts.storage import ArtifactFiles, claim
from assets.artifacts.store import SOURCES, with_stamps
from assets.artifacts.values import StoredInputs, put_blocks, put_output, value_of
from assets.artifacts.versions import content_digest, stage_code, stage_files, stage_version
from assets.dataset import Dataset
from assets.defs.io import AssetIO, blocking_checks, key, keys, stored
from assets.defs.metadata import announce, describe, kinds
from recs_core.experiment.stage import BlockStage, FoldStage, Output, Stage
from recs_core.experiment.stages.loading import Load, Titles
from recs_core.experiment.stages.splitting import Divide, Fold
from recs_core.numerics.parallel import distribute
from recs_core.progress import log
from warehouse.storage.publications import published_names


def stage_asset(dataset: Dataset, stage: Stage[Any]) -> dg.AssetsDefinition:
    inputs = [each.name for each in stage.inputs()] or ["raw"]
    files = stage_files(stage)

    @dg.asset(
        key=key(dataset, stage.name),
        deps=keys(dataset, *inputs),
        description=stage.description,
        group_name=stage.GROUP,
        kinds=kinds(stage),
        check_specs=blocking_checks(key(dataset, stage.name), stage.checks),
        metadata={SOURCES: files} if files else None,
        code_version=with_stamps(stage_version(stage), files),
    )
    @stored
    def asset(io: AssetIO) -> Artifact:
        if isinstance(stage, Load | Titles) and (twin := _twin(io)):
            artifact = twin.copied_to(io.output)
        elif isinstance(stage, Divide):
            artifact = _divided(io, stage, dataset)
        elif isinstance(stage, FoldStage) and dataset.experiment.splitter.rule.is_backtest:
            artifact = _by_fold(io, stage)
        else:
            artifact = _computed(stage, io.inputs, io.output)
        announce(dataset, stage, artifact)
        return artifact

    return asset


def _twin(io: AssetIO) -> Artifact | None:
    """What another dataset has made of the same files, with the same settings."""
    if io.force:
        return None
    store, own = io.bench.store, io.key.path[0]
    names = {*(each.path[0] for each in store.specs), *published_names(io.bench.folder)}
    version = store.data_version(io.key)
    keys_of_others = (dg.AssetKey([name, *io.key.path[1:]]) for name in sorted(names - {own}))
    twins = (store.at(store.address(each, version)) for each in keys_of_others)
    return next(filter(None, twins), None)


def _computed(
    stage: Stage[Any], inputs: StoredInputs, files: ArtifactFiles, others: Sequence[Artifact] = ()
) -> Artifact:
    """`others` are the stage's artifacts for other folds."""
    if isinstance(stage, BlockStage):
        return put_blocks(stage, inputs, files)
    if isinstance(stage, FoldStage) and stage.SHARES_WORK:
        return _described(stage.run_beside(inputs, [*map(value_of, others)]), files)
    return _described(stage.run(inputs), files)


def _described(output: Output[Any], files: ArtifactFiles) -> Artifact:
    return put_output(output, files).model_copy(update={"metadata": describe(output.value)})


def _divided(io: AssetIO, stage: Divide, dataset: Dataset) -> Artifact:
    """Only one fold's rows are in memory at a time."""

    def put(made: Output[Fold], files: ArtifactFiles) -> Artifact:
        train = made.value.load().train
        for generator in dataset.experiment.suite.generators.values():  # before any is fitted
            generator.check_memory(generator.visible_rows(train))
        return _described(made, files)

    if not stage.splitter.rule.is_backtest:
        return put(stage.run(io.inputs), io.output)
    addresses, folds, computed = [], [], 0
    started = perf_counter()
    for number, made in enumerate(stage.folds(io.inputs), 1):
        folds.append(fold := replace(made.value, split=None))  # type: ignore[arg-type]
        version = digest(stage_code(stage), content_digest([fold, made.notes]))
        addresses.append(address := io.bench.store.address(io.key, version))
        if _is_new(io, address):
            _commit(io, put(made, ArtifactFiles(address)), number, perf_counter() - started)
            computed += 1
        started = perf_counter()
    whole = _joined(io, addresses, computed)
    return whole.model_copy(update={"notes": stage.notes(folds, whole.notes)})


def _by_fold(io: AssetIO, stage: FoldStage[Any]) -> Artifact:
    def timed(_: None, job: tuple[StoredInputs, str]) -> tuple[Artifact, float]:
        fold, address = job
        started = perf_counter()
        return _computed(stage, fold, ArtifactFiles(address), done), perf_counter() - started

    addresses = [_fold_address(io, stage, fold) for fold in io.inputs.folds]
    jobs = [job for job in zip(io.inputs.folds, addresses, strict=True) if _is_new(io, job[1])]
    due = {address for _, address in jobs}
    done = list(filter(None, (io.bench.store.at(each) for each in addresses if each not in due)))
    if stage.fans_out and len(jobs) > 1:
        made = distribute(timed, lambda: None, jobs)
    else:
        made = (timed(None, job) for job in jobs)
    for artifact, seconds in made:
        _commit(io, artifact, addresses.index(artifact.files.address) + 1, seconds)
        done.append(artifact)
    return _joined(io, addresses, len(jobs))


def _fold_address(io: AssetIO, stage: FoldStage[Any], fold: StoredInputs) -> str:
    """An input that is of all folds counts by its content, which a new fold may leave as it is."""
    store, inputs = io.bench.store, []
    for each in stage.inputs():
        artifact = fold.artifact(each)
        is_of_fold = isinstance(each, FoldStage)
        inputs.append(
            artifact.version if is_of_fold else digest(artifact.value, artifact.files.checksums)
        )
    contents = [store.checksums(address) for address in stage.fold_files(fold)]
    return store.address(io.key, store.version_from(io.key, contents, inputs))


def _is_new(io: AssetIO, address: str) -> bool:
    """Whether a fold's artifact must be computed. Either way, it is now in use."""
    claim(address, io.bench.owner)
    return io.force or not io.bench.store.at(address)


def _commit(io: AssetIO, artifact: Artifact, number: int, seconds: float) -> None:
    io.bench.store.commit(io.key, artifact)
    name = f"{io.key.to_user_string()}, fold {number}"
    log.info("%s (%.1f s)", name, seconds, extra={"built": True})


def _joined(io: AssetIO, addresses: Sequence[str], computed: int) -> Artifact:
    """The asset's own artifact. It shows the latest fold, and fails any check that a fold does."""
    parts = list(filter(None, map(io.bench.store.at, addresses)))
    latest = parts[0]
    checks = {
        name: max((part.checks[name] for part in parts), key=lambda offenders: offenders.count)
        for name in latest.checks
    }
    metadata = latest.metadata | {"folds": len(parts), "folds_computed": computed}
    versions = [part.version for part in parts]
    return Artifact(
        files=io.output, notes=latest.notes, checks=checks, folds=versions, metadata=metadata
    )
