"""Failures that a user can mend, as one plain sentence instead of a traceback."""

import errno
import os
from collections.abc import Iterator
from contextlib import contextmanager

import dagster as dg
import duckdb

from recs_core.errors import InputError, IntegrityError
from recs_core.reading.movielens import DownloadError

DISK_FULL = "the disk is full. The warehouse is as it was: make room, and run again."
_MENDABLE = (InputError, DownloadError, IntegrityError, OSError, duckdb.IOException)


@contextmanager
def plain_failures(dataset: str) -> Iterator[None]:
    try:
        yield
    except Exception as error:
        if isinstance(error.__cause__, dg.DagsterExecutionInterruptedError):
            raise error.__cause__ from None  # DuckDB wraps a Ctrl-C in an error of its own
        if not (isinstance(error, _MENDABLE) or is_disk_full(error)):
            raise
        message = DISK_FULL if is_disk_full(error) else f"{dataset}: {error}"
        raise dg.Failure(message, {"bad_input": isinstance(error, InputError)}) from error


def is_disk_full(error: Exception) -> bool:
    """DuckDB and SQLite say so only in words."""
    return any(words in str(error) for words in (os.strerror(errno.ENOSPC), "disk is full"))
