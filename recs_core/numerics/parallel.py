"""Spreading work over threads and, when a cluster is in use, over machines.

Work is always cut the same way and put together in order, so no result depends on who did it.
"""

import os
import threading
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from contextvars import ContextVar
from functools import cache
from typing import Protocol, TypeVar

from recs_core.limits import thread_count

Part = TypeVar("Part")
Shared = TypeVar("Shared")
Result = TypeVar("Result")

SPAN_ROWS = 1 << 21
"""How many rows of a log to take at a time where all would need large temporary arrays."""

_thread = threading.local()


def stay_on_this_thread() -> None:
    """Mark the calling thread as one of a pool, so that its work is not spread any further."""
    _thread.pooled = True


@cache
def _pool(threads: int) -> ThreadPoolExecutor:
    return ThreadPoolExecutor(threads, "recs-core", initializer=stay_on_this_thread)


def thread_map(work: Callable[[Part], Result], parts: Iterable[Part]) -> list[Result]:
    parts = list(parts)
    if len(parts) < 2 or thread_count() == 1 or hasattr(_thread, "pooled"):
        return [work(part) for part in parts]
    return list(_pool(thread_count()).map(work, parts))


def spans(count: int, size: int) -> list[slice]:
    """`range(count)` in consecutive pieces of at most `size`."""
    return [slice(start, min(start + size, count)) for start in range(0, count, size)]


def parallel_rows(work: Callable[[slice], object], rows: int) -> None:
    """Run `work` on spans of independent rows: a few spans a thread, to even out their loads."""
    if rows == 1:  # a single request, for which dividing the work would add latency
        work(slice(0, 1))
    else:
        thread_map(work, spans(rows, max(64, -(-rows // (4 * thread_count())))))


class Distribute(Protocol):
    """Yields `work(load(), part)` for each part in order, calling `load` once a process."""

    def __call__(
        self,
        work: Callable[[Shared, Part], Result],
        load: Callable[[], Shared],
        parts: Sequence[Part],
        /,
    ) -> Iterator[Result]: ...


_cluster: ContextVar[Distribute | None] = ContextVar("cluster", default=None)


def has_cluster() -> bool:
    return _cluster.get() is not None


def distribute(
    work: Callable[[Shared, Part], Result], load: Callable[[], Shared], parts: Sequence[Part]
) -> Iterator[Result]:
    """Run the work on the cluster in use, or else in this process."""
    if cluster := _cluster.get():
        return cluster(work, load, parts)
    shared = load()
    return (work(shared, part) for part in parts)


@contextmanager
def using(cluster: Distribute | None) -> Iterator[None]:
    token = _cluster.set(cluster)
    try:
        yield
    finally:
        _cluster.reset(token)


if hasattr(os, "register_at_fork"):  # a forked child has the pool, but none of its threads
    os.register_at_fork(after_in_child=_pool.cache_clear)
