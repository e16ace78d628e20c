"""What a stage is. A runner needs to know nothing else of one.

A stage is a frozen dataclass. Its fields are all that it may use: other stages, whose values it
reads; sources, which are outside files; and settings. So what decides its result follows from the
stage itself, as does its code: its own module, those of its fields, and what these import.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, fields, is_dataclass
from functools import cached_property
from typing import Any, ClassVar, Generic, Protocol, TypeAlias, TypeVar

import polars as pl

from recs_core.errors import IntegrityError
from recs_core.notes import Note
from recs_core.retrieval.candidates import CandidateLists
from recs_core.splits.splitter import Split

Value = TypeVar("Value", covariant=True)
Read = TypeVar("Read")


@dataclass(frozen=True)
class Lazy(Generic[Value]):
    """A large part of a value. Once it is stored, it is read only when it is called for."""

    load: Callable[[], Value]

    @staticmethod
    def of(value: Read) -> "Lazy[Read]":
        return Lazy(lambda: value)


@dataclass(frozen=True)
class Output(Generic[Value]):
    value: Value
    notes: Sequence[Note] = ()
    offenders: Mapping[str, pl.DataFrame] = field(default_factory=dict)
    """For each check, the rows that fail it."""
    only_warn: Collection[str] = ()

    def require(self) -> Value:
        """The value, if it passed every check that blocks."""
        for check, rows in self.offenders.items():
            if len(rows) and check not in self.only_warn:
                example = rows.row(0, named=True)
                raise IntegrityError(f"{check} fails in {len(rows):,} rows, such as {example}.")
        return self.value


class Inputs(Protocol):
    """The values of earlier stages. It is small, so it can be sent to a Dask worker."""

    def __getitem__(self, stage: "Stage[Read]") -> Read:
        """Of a stage that runs for each fold, this is one fold's value: by default, the latest."""

    def notes(self, stage: "Stage[Any]") -> Sequence[Note]: ...

    @property
    def folds(self) -> Sequence["Inputs"]:
        """The latest first. There is one, unless the experiment is a backtest."""


@dataclass(frozen=True, eq=False)
class Stage(ABC, Generic[Value]):
    """It runs once for the experiment, unless it is of one of the kinds below."""

    GROUP: ClassVar[str]

    name: str

    @property
    def description(self) -> str:
        """The first paragraph of its docstring, in which `{field}` stands for a field."""
        return " ".join(str(self.__doc__).partition("\n\n")[0].split()).format(**vars(self))

    @property
    def checks(self) -> Mapping[str, str]:
        """What each of the checks in its `offenders` holds to."""
        return {}

    @abstractmethod
    def run(self, inputs: Inputs) -> Output[Value]: ...

    def parts(self) -> Iterator[object]:
        """Everything that its fields hold, down to other stages, which are not entered."""
        for each in fields(self):
            yield from _parts(getattr(self, each.name))

    def inputs(self) -> list["Stage[Any]"]:
        return list({each.name: each for each in self.parts() if isinstance(each, Stage)}.values())


def _parts(value: object) -> Iterator[object]:
    yield value
    if isinstance(value, Mapping):
        value = list(value.values())
    elif is_dataclass(value) and not isinstance(value, Stage):
        value = [getattr(value, each.name) for each in fields(value)]
    for each in value if isinstance(value, list | tuple) else ():
        yield from _parts(each)


class FoldStage(Stage[Value]):
    """It runs once for each fold, on that fold's inputs."""

    SHARES_WORK: ClassVar[bool] = False
    """Whether `run_beside` has any use for the other folds' values."""

    @property
    def fans_out(self) -> bool:
        """Whether several folds may be computed side by side on a cluster."""
        return False

    def run_beside(self, inputs: Inputs, others: Sequence[Any]) -> Output[Value]:
        """The same as `run`. `others` are its values for any other folds that are at hand, from
        which it may take work that it would only repeat."""
        return self.run(inputs)

    def fold_files(self, fold: Inputs) -> Sequence[str]:
        """The outside files that this one fold reads."""
        return ()


Block: TypeAlias = Mapping[str, CandidateLists | pl.DataFrame]


class ReadBlock(Protocol):
    def __getitem__(self, name: str, /) -> Any: ...


class Blocks(Protocol):
    """The value of a `BlockStage`. No runner holds all its blocks in memory."""

    def block(self, number: int) -> ReadBlock: ...


@dataclass(frozen=True, eq=False)
class BlockStage(FoldStage[Blocks]):
    """It runs once for each block of a fold's requests, here or on a cluster."""

    KEEPS_SCORES: ClassVar[bool] = False
    """Whether later stages read the scores of its lists."""

    split: Stage[Any]

    def load(self, fold: Inputs) -> Any:
        """What all blocks need besides the split. It is called once a process."""

    @abstractmethod
    def run_block(self, fold: Inputs, split: Split, loaded: Any, number: int) -> Output[Block]: ...

    def run(self, inputs: Inputs) -> Output[Blocks]:
        """Blocks that are computed when they are read. A runner may store them instead."""
        return Output(_ComputedBlocks(self, inputs))


@dataclass
class _ComputedBlocks:
    stage: BlockStage
    fold: Inputs
    latest: tuple[int, Block] | None = None

    @cached_property
    def loaded(self) -> Any:
        return self.stage.load(self.fold)

    def block(self, number: int) -> Block:
        if not self.latest or self.latest[0] != number:
            split = self.fold[self.stage.split].load()
            made = self.stage.run_block(self.fold, split, self.loaded, number)
            self.latest = number, made.require()
        return self.latest[1]
