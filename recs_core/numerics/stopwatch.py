"""The time that some work takes, whatever happened to be cached."""

from collections.abc import Callable
from contextvars import ContextVar
from time import perf_counter
from typing import TypeVar

from numba.core import event

Result = TypeVar("Result")

_spared = ContextVar("spared", default=0.0)


def timed(work: Callable[[], Result]) -> tuple[Result, float]:
    """The result and its seconds, without compiling kernels and with all that was `spared`."""
    started = perf_counter() + _spared.get()
    compiling = list[float]()
    with event.install_timer("numba:compiler_lock", compiling.append):
        result = work()
    return result, perf_counter() + _spared.get() - started - sum(compiling)


def spared(seconds: float) -> None:
    """A cache has answered with what once took this long."""
    _spared.set(_spared.get() + seconds)
