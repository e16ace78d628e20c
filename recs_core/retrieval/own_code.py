"""A class of the user's own, named by its module or file."""

import hashlib
import importlib
import importlib.util
import re
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from importlib.metadata import version
from pathlib import Path
from threading import Lock
from traceback import extract_tb
from typing import Any, Self

import numpy as np
from pydantic import Field, PrivateAttr

from recs_core.errors import InputError
from recs_core.numerics.arrays import Arrays
from recs_core.retrieval.own_modules import Importer, imported_modules
from recs_core.settings import Component

_instances: dict[tuple[type, str], tuple[Any, Lock]] = {}


class OwnCode(Component):
    source: str = Field(pattern=r"^.+:\w+$")
    """`file.py:Class` or `package.module:Class`."""
    params: dict[str, Any] = Field(default_factory=dict)

    _code: bytes | None = PrivateAttr(None)
    _modules: dict[str, bytes] | None = PrivateAttr(None)

    @property
    def file(self) -> Path | None:
        """The file that `source` names, unless it names a module."""
        place = self.source.rpartition(":")[0]
        return Path(place) if place.endswith(".py") else None

    @property
    def is_adapter(self) -> bool:
        return self.source.startswith("recs_core.implicit_adapter:")

    def at(self, file: Path) -> Self:
        """The same, with its file in another place."""
        return self.model_copy(update={"source": f"{file}:{self.source.rpartition(':')[2]}"})

    def pinned(self) -> Self:
        return self.with_code(self.code(), self.modules())

    def with_code(self, code: bytes, modules: dict[str, bytes]) -> Self:
        pinned = self.model_copy()
        pinned._code = code
        pinned._modules = modules
        return pinned

    def own_code(self) -> str:
        return hashlib.sha256(repr([self.code(), self.modules()]).encode()).hexdigest()

    def modules(self) -> dict[str, bytes]:
        """Those of the user's project that the file imports."""
        if self._modules is not None:
            return self._modules
        return imported_modules(self.file, self.code()) if self.file else {}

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
                f"cannot find {place!r}. A `source` is `file.py:Class`, or "
                "`module:Class` for an installed module."
            ) from None

    def _fitted(self, *given: object) -> Arrays:
        with self._reporting_errors():
            arrays = self._class()(**self.params).fit(*given)
        if isinstance(arrays, dict) and all(str(name).isidentifier() for name in arrays):
            arrays = {name: np.asarray(array) for name, array in arrays.items()}
            if not any(array.dtype.hasobject for array in arrays.values()):
                return arrays
        raise InputError(f"{self.source}: fit must return a dict of plain names and NumPy arrays.")

    def _scoring(self) -> tuple[Any, Lock]:
        """The one instance that scores, and a lock, since it need not be safe for threads."""
        key = (self._class(), repr(self.params))
        if key not in _instances:
            _instances.setdefault(key, (self._class()(**self.params), Lock()))
        return _instances[key]

    def _class(self) -> Any:
        return _class(self.source, self.code(), tuple(self.modules().items()))

    @contextmanager
    def _reporting_errors(self) -> Iterator[None]:
        try:
            yield
        except InputError:
            raise
        except Exception as error:
            last = extract_tb(error.__traceback__)[-1]
            hint = ". The arrays that it is given are shared: copy one to change it"
            place = (
                ""
                if Path(__file__).parents[1] in Path(last.filename).parents
                else f" ({last.filename}, line {last.lineno})"
            )
            raise InputError(
                f"{self.source} raised {type(error).__name__}: {error}{place}"
                + (hint if "read-only" in str(error) else "")
            ) from error


@cache
def _class(source: str, code: bytes, modules: tuple[tuple[str, bytes], ...]) -> Any:
    place, _, name = source.rpartition(":")
    if not place.endswith(".py"):
        return getattr(importlib.import_module(place), name)
    module_name = f"recs_generator_{hashlib.sha256(code).hexdigest()[:16]}"
    module = sys.modules[module_name] = type(sys)(module_name)
    Importer(dict(modules), Path(place).parent).run(module, code, place)
    return getattr(module, name)
