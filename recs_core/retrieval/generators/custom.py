"""The user's own generator, named by its module or file."""

import hashlib
import importlib
import importlib.util
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from importlib.metadata import version
from pathlib import Path
from threading import Lock
from traceback import extract_tb
from typing import Any, Protocol, Self

import numpy as np
from numpy.typing import ArrayLike
from pydantic import Field

from recs_core.data.interactions import Interactions
from recs_core.errors import InputError
from recs_core.numerics.arrays import Arrays, Float64Array
from recs_core.retrieval.generators.base import Generator
from recs_core.retrieval.scoring import Scorer


class OwnGenerator(Protocol):
    """What your class provides. It is constructed with the `params` of its settings."""

    def fit(self, train: Interactions) -> Arrays:
        """Everything that was learned, as named NumPy arrays."""

    def score(self, model: Arrays, users: Interactions) -> ArrayLike:
        """A few users × all items; higher is better. NaN leaves an item out."""


class Custom(Generator):
    KIND = "Custom"

    source: str = Field(pattern=r"^.+:\w+$")
    """`file.py:Class` or `package.module:Class`."""
    params: dict[str, Any] = Field(default_factory=dict)
    serves_cold_users: bool = False

    @property
    def personal(self) -> bool:
        return not self.serves_cold_users

    @property
    def file(self) -> Path | None:
        """The file that `source` names, unless it names a module."""
        place = self.source.rpartition(":")[0]
        return Path(place) if place.endswith(".py") else None

    def at(self, file: Path) -> Self:
        """The same generator, with its file in another place."""
        return self.model_copy(update={"source": f"{file}:{self.source.rpartition(':')[2]}"})

    def own_code(self) -> str:
        return hashlib.sha256(self.code()).hexdigest()

    def libraries(self) -> list[str]:
        adapts = self.source.startswith("recs_core.implicit_adapter:")
        return [version("implicit")] if adapts and importlib.util.find_spec("implicit") else []

    def code(self) -> bytes:
        """The text of the file or module."""
        place = self.source.rpartition(":")[0]
        try:
            spec = None if self.file else importlib.util.find_spec(place)
            return Path(spec.origin if spec and spec.origin else place).read_bytes()
        except (OSError, ImportError):
            raise InputError(
                f"cannot find {place!r}. A generator's `source` is `file.py:Class`, or "
                "`module:Class` for an installed module."
            ) from None

    def with_params(self, **changes: Any) -> Self:
        return super().with_params(params=self.params | changes)

    def fit(self, train: Interactions) -> Arrays:
        with self._reporting_errors():
            arrays = self._instance().fit(train)
        if isinstance(arrays, dict) and all(str(name).isidentifier() for name in arrays):
            if taken := sorted({"file", "allow_pickle"} & arrays.keys()):  # by `numpy.savez`
                raise InputError(f"{self.source}: fit must return no array named {taken[0]!r}.")
            arrays = {name: np.asarray(array) for name, array in arrays.items()}
            if not any(array.dtype.hasobject for array in arrays.values()):
                return arrays
        raise InputError(f"{self.source}: fit must return a dict of plain names and NumPy arrays.")

    def scorer(self, arrays: Arrays, histories: Interactions) -> Scorer:
        with self._reporting_errors():
            instance = self._instance()
        one_at_a_time = Lock()  # the user's code need not be safe for threads

        def score(first: int, out: Float64Array) -> None:
            users = histories.span(slice(first, first + len(out)))
            with one_at_a_time, self._reporting_errors():
                scores = np.asarray(instance.score(arrays, users), np.float64)
            if scores.shape != out.shape:
                raise InputError(
                    f"{self.source}: score gave shape {scores.shape}, "
                    f"not users × items {out.shape}."
                )
            out[:] = np.nan_to_num(scores, nan=-np.inf, neginf=-np.inf)

        return score

    def _instance(self) -> OwnGenerator:
        place, _, name = self.source.rpartition(":")
        module = _run_file(place, self.code()) if self.file else importlib.import_module(place)
        instance: OwnGenerator = getattr(module, name)(**self.params)
        return instance

    @contextmanager
    def _reporting_errors(self) -> Iterator[None]:
        try:
            yield
        except InputError:
            raise
        except Exception as error:
            last = extract_tb(error.__traceback__)[-1]
            place = "" if last.filename == __file__ else f" ({last.filename}, line {last.lineno})"
            raise InputError(
                f"{self.source} raised {type(error).__name__}: {error}{place}"
            ) from error


@cache
def _run_file(path: str, code: bytes) -> Any:
    name = f"recs_generator_{hashlib.sha256(code).hexdigest()[:16]}"
    module = sys.modules[name] = type(sys)(name)
    module.__file__ = path
    exec(compile(code, path, "exec"), module.__dict__)
    return module
