"""How Numba kernels are compiled.

Kernels are serial and release the GIL, so the same one serves a request, a thread of a batch and
a cluster shard. They use no `fastmath`, so they add in the order written.
"""

import hashlib
import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import cache
from pathlib import Path
from tempfile import TemporaryFile
from typing import Any, TypeVar, cast

import numba
from numba.core import event
from platformdirs import user_cache_path

Function = TypeVar("Function", bound=Callable[..., Any])


def kernel(function: Function) -> Function:
    """Compile `function` on its first call, and keep the machine code on disk."""
    folder = _cache_folder()
    # Numba reads the folder from its global settings, and only while decorating.
    usual, numba.config.CACHE_DIR = numba.config.CACHE_DIR, folder
    try:
        compiled = numba.njit(nogil=True, cache=bool(folder), error_model="numpy")(function)
    finally:
        numba.config.CACHE_DIR = usual
    return cast(Function, compiled)


@cache
def _cache_folder() -> str:
    """The first writable place for machine code; empty if there is none."""
    package = Path(__file__).parent
    # Numba notices edits to a kernel's own file, but not to the kernels that it calls, and those
    # that are called across files are all in selection.py.
    version = hashlib.sha256((package / "selection.py").read_bytes()).hexdigest()[:12]
    chosen = os.environ.get("NUMBA_CACHE_DIR")
    for parent in filter(None, [chosen, package / "__pycache__", user_cache_path("recs-bench")]):
        folder = Path(parent, f"kernels-{version}")
        with suppress(OSError):
            folder.mkdir(parents=True, exist_ok=True)
            with TemporaryFile(dir=folder):
                return str(folder)
    return ""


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


@contextmanager
def compile_seconds() -> Iterator[list[float]]:
    """Collects the time spent compiling or loading kernels, for a timing to leave out."""
    seconds: list[float] = []
    with event.install_timer("numba:compiler_lock", seconds.append):
        yield seconds
