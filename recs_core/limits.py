"""What this process may use: threads, memory, and a folder for caches."""

import math
import os
from collections.abc import Iterator
from contextlib import suppress
from functools import cache
from pathlib import Path

import psutil
from platformdirs import user_cache_path

_CGROUPS = Path("/sys/fs/cgroup")
_OWN_CGROUPS = Path("/proc/self/cgroup")


def thread_count() -> int:
    """The one limit, for our kernels and for every library."""
    return int(os.environ.get("NUMBA_NUM_THREADS") or _usable_cpus())


@cache
def _usable_cpus() -> int:
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    quotas = [*_limits("", "cpu.max"), *_limits("cpu", "cpu.cfs_quota_us", "cpu.cfs_period_us")]
    return min([cores or 1, *(math.ceil(quota / period) for quota, period in quotas)])


def memory_limit() -> int:
    """In bytes."""
    limits = [*_limits("", "memory.max"), *_limits("memory", "memory.limit_in_bytes")]
    return min([int(psutil.virtual_memory().total), *(limit for (limit,) in limits)])


def _limits(controller: str, *files: str) -> Iterator[list[int]]:
    """The numbers in these files, for each control group around the process that sets a limit.

    Version 2 of control groups has no folder for a `controller`.
    """
    own = Path()
    with suppress(OSError):
        for line in _OWN_CGROUPS.read_text().splitlines():
            _, controllers, path = line.split(":", 2)
            if controller in controllers.split(","):
                own = Path(path.lstrip("/"))
    for group in (own, *own.parents):
        with suppress(OSError, ValueError):  # no limit is written as "max", or as -1
            texts = [(_CGROUPS / controller / group / name).read_text() for name in files]
            numbers = [int(word) for text in texts for word in text.split()]
            if numbers[0] > 0:
                yield numbers


def user_cache() -> Path | None:
    """None for a user without a home."""
    with suppress(RuntimeError):
        folder = Path(os.environ.get("RECS_BENCH_CACHE") or user_cache_path("recs-bench"))
        return folder.expanduser().absolute()
    return None
