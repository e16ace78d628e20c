"""A stage's output as an artifact, and artifacts as the inputs of later stages."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import lru_cache, partial
from typing import Any

import polars as pl

from assets.artifacts.base import Artifact, Offenders
from assets.artifacts.code import digest
from assets.artifacts.lists import put_lists, read_lists
from assets.artifacts.storage import ArtifactFiles
from recs_core.experiment.serializing import decode, encode
from recs_core.experiment.stage import BlockStage, Inputs, Lazy, Output, Read, Stage
from recs_core.experiment.stages.splitting import Fold
from recs_core.notes import Note
from recs_core.numerics.parallel import distribute
from recs_core.progress import with_progress
from recs_core.splits.splitter import Split


def put_output(output: Output[Any], files: ArtifactFiles) -> Artifact:
    checks = {
        name: Offenders.of(rows, name in output.only_warn)
        for name, rows in output.offenders.items()
    }
    return Artifact(
        files=files, value=encode(output.value, files), notes=list(output.notes), checks=checks
    )


def put_blocks(stage: BlockStage, fold: Inputs, files: ArtifactFiles) -> Artifact:
    """Each block is written by whoever computes it, so none passes through this process."""
    address, count = files.address, fold[stage.split].blocks

    def work(
        shared: tuple[Split, Any], number: int
    ) -> tuple[ArtifactFiles, Mapping[str, pl.DataFrame]]:
        split = shared[0]
        part = ArtifactFiles(address)
        made = stage.run_block(fold, *shared, number)
        held_out = split.held_out.span(split.blocks[number])
        for name, value in made.value.items():
            if isinstance(value, pl.DataFrame):
                part.put_table(_table_name(name, number), value)
            else:
                put_lists(part, _lists_file(name, number), value, held_out, stage.KEEPS_SCORES)
        return part, made.offenders

    parts = distribute(work, lambda: (fold[stage.split].load(), stage.load(fold)), range(count))
    offenders: dict[str, list[pl.DataFrame]] = {name: [] for name in stage.checks}
    for part, found in with_progress(f"{stage.name}, blocks of users", parts, count):
        files.join(part)
        for name, rows in found.items():
            offenders[name].append(rows)
    return put_output(
        Output(None, (), {name: pl.concat(rows) for name, rows in offenders.items()}), files
    )


def _table_name(name: str, number: int) -> str:
    return f"{name}-block{number}"


def _lists_file(name: str, number: int) -> str:
    return f"{digest(name)[:8]}-block{number}.parquet"


@dataclass(frozen=True)
class StoredBlocks:
    files: ArtifactFiles

    def block(self, number: int) -> "_StoredBlock":
        return _StoredBlock(self, number)

    def path(self, name: str, number: int) -> str:
        is_table = self.files.has_table(table := _table_name(name, number))
        return self.files.path(f"{table}.parquet" if is_table else _lists_file(name, number))


@dataclass(frozen=True)
class _StoredBlock:
    blocks: StoredBlocks
    number: int

    def __getitem__(self, name: str) -> Any:
        if self.blocks.files.has_table(table := _table_name(name, self.number)):
            return self.blocks.files.table(table)
        return read_lists(self.blocks.path(name, self.number))


def value_of(artifact: Artifact) -> Any:
    value = decode(artifact.value, artifact.files)
    return (
        replace(value, split=Lazy(partial(load_split, artifact)))
        if isinstance(value, Fold)
        else value
    )


@lru_cache(maxsize=2)
def load_split(artifact: Artifact) -> Split:
    """Nearly every stage reads the split or the validation split, so those two stay in memory."""
    fold: Fold = decode(artifact.value, artifact.files)
    return fold.load()


@dataclass(frozen=True)
class StoredInputs:
    wholes: Mapping[str, Artifact]
    """Each stage's own artifact, by name."""
    by_fold: Mapping[str, Sequence[Artifact]]
    """The artifacts of its folds; or else that same one."""
    fold: int = 0
    decoded: dict[str, Any] = field(default_factory=dict, compare=False)

    def __getitem__(self, stage: Stage[Read]) -> Read:
        artifact = self.artifact(stage)
        if (address := artifact.files.address) not in self.decoded:
            is_blocks = isinstance(stage, BlockStage)
            self.decoded[address] = (
                StoredBlocks(artifact.files) if is_blocks else value_of(artifact)
            )
        value: Read = self.decoded[address]
        return value

    def artifact(self, stage: Stage[Any]) -> Artifact:
        own = self.by_fold[stage.name]
        return own[self.fold % len(own)]

    def notes(self, stage: Stage[Any]) -> Sequence[Note]:
        return self.wholes[stage.name].notes

    @property
    def folds(self) -> list["StoredInputs"]:
        return [
            replace(self, fold=n) for n in range(max(map(len, self.by_fold.values()), default=1))
        ]

    def __reduce__(self) -> tuple[type, tuple[object, ...]]:
        """A Dask worker reads for itself what it needs."""
        return StoredInputs, (self.wholes, self.by_fold, self.fold)
