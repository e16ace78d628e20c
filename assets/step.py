"""A step of the benchmark, and the run that builds its artifact or finds it unchanged."""

import hashlib
import json
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field, replace
from functools import cache, cached_property
from pathlib import Path
from typing import Any, TypeVar

import polars as pl

import recs_core
from assets.store import Artifact, Draft
from recs_core.errors import InputError
from recs_core.progress import log
from warehouse.folder import Folder

Value = TypeVar("Value")


def digest(*parts: object) -> str:
    return hashlib.sha256(json.dumps(parts, sort_keys=True, default=str).encode()).hexdigest()[:20]


@cache
def code_version() -> str:
    """A hash of the code that artifacts depend on, so that no edit can leave a stale one in use."""
    packages = (Path(recs_core.__file__).parent, Path(__file__).parent)
    files = (file for package in packages for file in sorted(package.rglob("*.py")))
    return hashlib.sha256(b"".join(file.read_bytes() for file in files)).hexdigest()


@dataclass(frozen=True)
class Check:
    name: str
    description: str
    offenders: "Callable[[Run, Artifact], pl.DataFrame]"
    blocking: bool = False

    @classmethod
    def of_integrity(cls, name: str, description: str) -> "Check":
        """Its step stores the offenders under `name`, and any at all blocks publishing."""
        return cls(name, description, lambda _, artifact: artifact.table(name), blocking=True)


@dataclass(frozen=True, eq=False)
class Step:
    """One asset. Its key is a hash of its inputs' keys, its settings and files, and the code."""

    dataset: str
    name: str
    description: str
    build: "Callable[[Run, Draft], None]"
    inputs: Sequence["Step"] = ()
    settings: object = None
    group: str = "data"
    kinds: Sequence[str] = ("numba", "parquet")
    checks: Sequence[Check] = ()
    files: "Callable[[Run], Sequence[Path]] | None" = None
    """The outside files that it reads."""
    stamp: object = None
    """Changes when those files may have, and is cheap: the UI marks the asset stale by it."""
    in_place: "Callable[[Run], bool] | None" = None
    """For a step that acts, and so is never reused: whether its last action still stands."""

    @property
    def path(self) -> list[str]:
        return [self.dataset, *self.name.split("/")]

    @cached_property
    def version(self) -> str:
        return digest(code_version(), self.settings, self.stamp)

    @cached_property
    def lineage(self) -> list["Step"]:
        """Everything that it depends on, each after its own inputs, and then itself."""
        return list(dict.fromkeys([*(s for each in self.inputs for s in each.lineage), self]))


@dataclass(eq=False)
class Run:
    """What one run knows. Files are hashed, and artifacts verified, once."""

    folder: Folder
    store: str
    run_id: str = ""
    trigger: str = ""
    _known: dict[object, Any] = field(default_factory=dict)

    def once(self, key: object, compute: Callable[[], Value]) -> Value:
        """Failures are kept too, so that a download that cannot succeed is tried only once."""
        if key not in self._known:
            try:
                self._known[key] = compute()
            except Exception as error:
                self._known[key] = error
        if isinstance(self._known[key], Exception):
            raise self._known[key]
        value: Value = self._known[key]
        return value

    def key(self, step: Step) -> str:
        def compute() -> str:
            contents = [_checksum(path) for path, *_ in self._file_stamps(step)]
            inputs = [self.key(each) for each in step.inputs]
            return digest(code_version(), step.name, step.settings, contents, inputs)

        return self.once((step, "key"), compute)

    def _file_stamps(self, step: Step) -> list[tuple[Path, int, int]]:
        return self.once((step, "files"), lambda: stamps(step.files(self) if step.files else ()))

    def address(self, step: Step) -> str:
        return "/".join([self.store, *step.path, self.key(step)])

    def find(self, step: Step) -> Artifact | None:
        return self.once((step, "artifact"), lambda: Artifact.find(self.address(step)))

    def is_fresh(self, step: Step) -> bool:
        return self.find(step) is not None and (step.in_place is None or step.in_place(self))

    def get(self, step: Step) -> Artifact:
        """A step's artifact. One that is missing or damaged is built, whether selected or not."""
        return self.find(step) or self.build(step)

    def build(self, step: Step) -> Artifact:
        started, draft = time.perf_counter(), Draft(self.address(step))
        step.build(self, draft)
        before = self._file_stamps(step)
        if stamps(path for path, *_ in before) != before:
            raise InputError(
                f"the files of {step.dataset} changed while they were read. Run again."
            )
        seconds = time.perf_counter() - started
        draft.show(seconds=round(seconds, 3))
        artifact = self._known[step, "artifact"] = draft.commit()
        log.info("%s (%.1f s)", "/".join(step.path), seconds, extra={"built": True})
        return artifact


_planned: ContextVar[Run | None] = ContextVar("planned", default=None)


@contextmanager
def continuing(run: Run) -> Iterator[None]:
    """Let a run that starts in this block keep what was hashed and verified to plan it."""
    token = _planned.set(run)
    try:
        yield
    finally:
        _planned.reset(token)


def start_run(folder: Folder, store: str, run_id: str, trigger: str) -> Run:
    return replace(_planned.get() or Run(folder, store), run_id=run_id, trigger=trigger)


def stamps(paths: Iterable[Path]) -> list[tuple[Path, int, int]]:
    return [(path, (status := path.stat()).st_size, status.st_mtime_ns) for path in paths]


def _checksum(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
