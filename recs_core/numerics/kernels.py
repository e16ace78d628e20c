"""How Numba kernels are compiled.

Kernels are serial and release the GIL, so the same one serves a request, a thread of a batch and
a cluster shard. They use no `fastmath`, so they add in the order written.
"""

import atexit
import hashlib
import os
import shutil
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import cache
from pathlib import Path
from tempfile import TemporaryFile, mkdtemp
from typing import Any, TypeVar, cast

import numba
from numba.core import event
from numba.extending import is_jitted

from recs_core.limits import user_cache

Function = TypeVar("Function", bound=Callable[..., Any])


def kernel(function: Function) -> Function:
    """Compile `function` on its first call, and keep the machine code on disk."""
    # Numba notices an edit to a kernel's own file, but not to the files that it calls into.
    files = sorted(_called_files(function.__globals__) - {function.__code__.co_filename})
    folder = _cache_folder((__file__, *files))
    # Numba reads the folder from its global settings, and only while decorating.
    usual, numba.config.CACHE_DIR = numba.config.CACHE_DIR, folder
    try:
        compiled = numba.njit(nogil=True, cache=bool(folder), error_model="numpy")(function)
    finally:
        numba.config.CACHE_DIR = usual
    return cast(Function, compiled)


def _called_files(module: dict[str, Any]) -> set[str]:
    """The files of the kernels that a module has imported by name, and of those that they call."""
    files: set[str] = set()
    for value in module.values():
        if is_jitted(value) and value.py_func.__globals__ is not module:
            files |= {value.py_func.__code__.co_filename, *_called_files(value.py_func.__globals__)}
    return files


@cache
def _cache_folder(files: tuple[str, ...]) -> str:
    """The first usable place for machine code that depends on `files`; empty if there is none."""
    version = hashlib.sha256(b"".join(Path(file).read_bytes() for file in files)).hexdigest()[:12]
    chosen = os.environ.get("NUMBA_CACHE_DIR")
    beside = Path(__file__).parents[1] / "__pycache__"
    for parent in filter(None, [chosen, beside, user_cache()]):
        folder = Path(parent, f"kernels-{version}")
        with suppress(OSError):
            folder.mkdir(parents=True, exist_ok=True)
            with TemporaryFile(dir=folder):
                return str(folder)
        with suppress(OSError):
            if compiled := list(folder.glob("*/*.nb[ic]")):
                return _writable_copy(compiled)
    return ""


def _writable_copy(compiled: list[Path]) -> str:
    """Numba passes over a folder that it cannot write to, however much it holds."""
    copy = Path(mkdtemp(prefix="recs-bench-"))
    atexit.register(shutil.rmtree, copy, ignore_errors=True)
    for file in compiled:
        (copy / file.parent.name).mkdir(exist_ok=True)
        (copy / file.parent.name / file.name).symlink_to(file.absolute())
    return str(copy)


@contextmanager
def on_compile(announce: Callable[[], None]) -> Iterator[None]:
    """Call `announce` the first time that a kernel has to be compiled, and not just loaded."""
    once = cache(announce)

    class Listener(event.Listener):  # type: ignore[misc]
        def on_start(self, _: object) -> None:
            once()

        def on_end(self, _: object) -> None:
            pass

    with event.install_listener("numba:compile", Listener()):
        yield
