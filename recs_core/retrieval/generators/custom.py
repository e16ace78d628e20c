"""The user's own generator, named by its module or file."""

import hashlib
import importlib
import importlib.util
import re
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cache
from importlib.metadata import version
from pathlib import Path
from threading import Lock
from traceback import extract_tb
from typing import Any, Protocol, Self

import numpy as np
from numpy.typing import ArrayLike
from pydantic import Field, PrivateAttr
from scipy.sparse import issparse

from recs_core.data.interactions import Interactions
from recs_core.errors import InputError
from recs_core.numerics.arrays import Arrays, Float64Array, read_only
from recs_core.numerics.parallel import spans
from recs_core.retrieval.generators.base import Generator
from recs_core.retrieval.scoring import Scorer


class OwnGenerator(Protocol):
    """What your class provides. It is constructed with the `params` of its settings."""

    def fit(self, train: Interactions) -> Arrays:
        """Everything that was learned, as named NumPy arrays."""

    def score(self, model: Arrays, users: Interactions) -> ArrayLike:
        """A few users × all items; higher is better. NaN leaves an item out."""


_PROBED_USERS = 8
_instances: dict[tuple[str, bytes, str], tuple[OwnGenerator, Lock]] = {}


class Custom(Generator):
    KIND = "Custom"
    KNOWS_NEW_ITEMS = True

    source: str = Field(pattern=r"^.+:\w+$")
    """`file.py:Class` or `package.module:Class`."""
    params: dict[str, Any] = Field(default_factory=dict)
    serves_cold_users: bool = False
    """The class may say so too, with an attribute of this name."""

    _code: bytes | None = PrivateAttr(None)

    @property
    def personal(self) -> bool:
        with self._reporting_errors():
            return not (
                self.serves_cold_users or getattr(self._scoring()[0], "serves_cold_users", False)
            )

    @property
    def file(self) -> Path | None:
        """The file that `source` names, unless it names a module."""
        place = self.source.rpartition(":")[0]
        return Path(place) if place.endswith(".py") else None

    @property
    def is_adapter(self) -> bool:
        return self.source.startswith("recs_core.implicit_adapter:")

    def at(self, file: Path) -> Self:
        """The same generator, with its file in another place."""
        return self.model_copy(update={"source": f"{file}:{self.source.rpartition(':')[2]}"})

    def pinned(self, code: bytes | None = None) -> Self:
        pinned = self.model_copy()
        pinned._code = self.code() if code is None else code
        return pinned

    def own_code(self) -> str:
        return hashlib.sha256(self.code()).hexdigest()

    def libraries(self) -> list[str]:
        """For a class in a package, which may be defined in any of its files, those files."""
        if self.is_adapter:
            return [version("implicit")] if importlib.util.find_spec("implicit") else []
        spec = None if self.file else importlib.util.find_spec(re.split("[.:]", self.source)[0])
        folders = (spec and spec.submodule_search_locations) or ()
        files = sorted(file for folder in folders for file in Path(folder).rglob("*.py"))
        return [hashlib.sha256(file.read_bytes()).hexdigest() for file in files]

    def code(self) -> bytes:
        """The text of the file or module."""
        if self._code is not None:
            return self._code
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
            arrays = _class(self.source, self.code())(**self.params).fit(train.read_only())
        if isinstance(arrays, dict) and all(str(name).isidentifier() for name in arrays):
            if taken := sorted({"file", "allow_pickle"} & arrays.keys()):  # by `numpy.savez`
                raise InputError(f"{self.source}: fit must return no array named {taken[0]!r}.")
            arrays = {name: np.asarray(array) for name, array in arrays.items()}
            if not any(array.dtype.hasobject for array in arrays.values()):
                self._require_a_score(arrays, train)
                return arrays
        raise InputError(f"{self.source}: fit must return a dict of plain names and NumPy arrays.")

    def scorer(self, arrays: Arrays, train: Interactions) -> Scorer:
        with self._reporting_errors():
            instance, one_at_a_time = self._scoring()
        model = {name: read_only(array) for name, array in arrays.items()}

        def score(users: Interactions) -> Float64Array:
            with one_at_a_time, self._reporting_errors():
                given = instance.score(model, users.read_only())
                if issparse(given):
                    raise InputError(
                        f"{self.source}: score gave a sparse matrix. Return its `.toarray()`."
                    )
                scores = np.asarray(given, np.float64)
            if scores.shape != (shape := (users.n_users, users.n_items)):
                raise InputError(
                    f"{self.source}: score gave shape {scores.shape}, not users × items {shape}."
                )
            return np.nan_to_num(scores, nan=-np.inf, neginf=-np.inf)

        return _OwnScorer(score)

    def _require_a_score(self, arrays: Arrays, train: Interactions) -> None:
        scorer = self.scorer(arrays, train)
        for users in spans(train.n_users, _PROBED_USERS):
            scores = np.empty((users.stop - users.start, train.n_items))
            scorer.score_all(train, users.start, scores)
            if (scores > -np.inf).any():
                return
        raise InputError(
            f"{self.source}: score gave NaN or -inf for every user and item, so every list would "
            "be empty. Look for a division by zero or an overflow in the model."
        )

    def _scoring(self) -> tuple[OwnGenerator, Lock]:
        """The one instance that scores, and a lock, since it need not be safe for threads."""
        key = (self.source, self.code(), repr(self.params))
        if key not in _instances:
            _instances.setdefault(key, (_class(*key[:2])(**self.params), Lock()))
        return _instances[key]

    @contextmanager
    def _reporting_errors(self) -> Iterator[None]:
        try:
            yield
        except InputError:
            raise
        except Exception as error:
            last = extract_tb(error.__traceback__)[-1]
            hint = ". The arrays that it is given are shared: copy one to change it"
            place = "" if last.filename == __file__ else f" ({last.filename}, line {last.lineno})"
            raise InputError(
                f"{self.source} raised {type(error).__name__}: {error}{place}"
                + (hint if "read-only" in str(error) else "")
            ) from error


@dataclass(frozen=True)
class _OwnScorer(Scorer):
    reads_user_ids = True

    score_users: Callable[[Interactions], Float64Array]

    def score_all(self, histories: Interactions, first: int, out: Float64Array) -> None:
        out[:] = self.score_users(histories.span(slice(first, first + len(out))))


@cache
def _class(source: str, code: bytes) -> Any:
    place, _, name = source.rpartition(":")
    if not place.endswith(".py"):
        return getattr(importlib.import_module(place), name)
    module_name = f"recs_generator_{hashlib.sha256(code).hexdigest()[:16]}"
    module = sys.modules[module_name] = type(sys)(module_name)
    module.__file__ = place
    exec(compile(code, place, "exec"), module.__dict__)
    return getattr(module, name)
