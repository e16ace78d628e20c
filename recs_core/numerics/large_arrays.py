"""Arrays as long as a log, which need not fit in memory.

A large one lies in a temporary file that is mapped. It is as quick as memory while there is enough
of that, and the system pages it out when there is not. So that no temporary array of its length is
ever made, it is worked on a span at a time.
"""

import os
from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import cache
from itertools import pairwise
from tempfile import TemporaryFile
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import DTypeLike, NDArray
from scipy.sparse import csr_array

from recs_core.limits import memory_limit, thread_count
from recs_core.numerics.arrays import Float64Array, Indices, Mask, offsets
from recs_core.numerics.parallel import SPAN_ROWS, spans, thread_map

_SHARE_OF_MEMORY = 1 / 48


@cache
def large_bytes() -> int:
    """From this size on, an array is large."""
    return int(_SHARE_OF_MEMORY * memory_limit())


def empty(length: int, dtype: DTypeLike) -> NDArray[Any]:
    """It stays in memory if the temporary folder has no room."""
    size = int(length) * np.dtype(dtype).itemsize
    if size >= large_bytes() and hasattr(os, "posix_fallocate"):
        with suppress(OSError), TemporaryFile() as file:
            os.posix_fallocate(file.fileno(), 0, size)  # a full disk would kill a later write
            return np.asarray(np.memmap(file, dtype))
    return np.empty(length, dtype)


def joined(parts: Sequence[NDArray[Any]]) -> NDArray[Any]:
    """On all threads, since most of the time goes to the first touch of each page."""
    starts = offsets(np.array([len(part) for part in parts]))
    out = empty(starts[-1], parts[0].dtype)

    def fill(own: slice) -> None:
        np.concatenate(parts[own], out=out[starts[own.start] : starts[own.stop]])

    thread_map(fill, spans(len(parts), -(-len(parts) // thread_count())))
    return out


def copied(array: NDArray[Any]) -> NDArray[Any]:
    return joined([array])


def sorted_copy(array: NDArray[Any]) -> NDArray[Any]:
    ordered = copied(array)
    ordered.sort()
    return ordered


def selected(array: NDArray[Any], rows: NDArray[Any] | slice) -> NDArray[Any]:
    """`array[rows]`, for a slice, a mask or indices."""
    if isinstance(rows, slice) or len(rows) <= SPAN_ROWS:
        return array[rows]
    if rows.dtype == bool:
        return _where(array, rows)
    out = empty(len(rows), array.dtype)
    for span in spans(len(rows), SPAN_ROWS):
        out[span] = array[rows[span]]
    return out


def _where(array: NDArray[Any], keep: Mask) -> NDArray[Any]:
    out, end = empty(int(np.count_nonzero(keep)), array.dtype), 0
    for span in spans(len(keep), SPAN_ROWS):
        kept = array[span][keep[span]]
        out[end : end + len(kept)] = kept
        end += len(kept)
    return out


class Band(NamedTuple):
    """Consecutive rows of a sparse matrix. Its `data` is a view, to be changed in place."""

    rows: slice
    lengths: Indices
    columns: Indices
    data: Float64Array

    def per_entry(self, of_rows: NDArray[Any]) -> NDArray[Any]:
        """From a value for each row of the whole matrix."""
        return np.repeat(of_rows[self.rows], self.lengths)


def bands(matrix: csr_array) -> Iterator[Band]:
    indptr = matrix.indptr
    firsts = np.searchsorted(indptr, range(0, matrix.nnz, SPAN_ROWS)).tolist()
    for first, stop in pairwise([*firsts, len(indptr) - 1]):
        entries = slice(indptr[first], indptr[stop])
        lengths = np.diff(indptr[first : stop + 1])
        yield Band(slice(first, stop), lengths, matrix.indices[entries], matrix.data[entries])
