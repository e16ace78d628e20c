"""Dense linear algebra whose every bit is the same on any number of threads.

A threaded BLAS cuts its work differently for each thread count, which changes the order of its
sums. Here the tiles are fixed, and each goes to a single-threaded BLAS call on our own threads.
"""

import mmap
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from copy import copy
from functools import cache
from threading import Lock
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array
from threadpoolctl import ThreadpoolController

from recs_core.limits import thread_count
from recs_core.numerics.arrays import Float32Array
from recs_core.numerics.parallel import spans, thread_map
from recs_core.progress import with_progress

_TILE = 192
_SPARSE_SHARE = 0.02

_lock = Lock()
_limit = ExitStack()
_holders = 0


@cache
def _blas() -> ThreadpoolController:
    import scipy.linalg  # noqa: F401  (kernels call SciPy's BLAS, which must be loaded to be found)

    return ThreadpoolController()


@contextmanager
def serial_blas() -> Iterator[None]:
    """The limit is the whole process's, so it is lifted only when the last user leaves."""
    global _holders
    with _lock:
        if not _holders:
            _limit.enter_context(_blas().limit(limits=1, user_api="blas"))
        _holders += 1
    try:
        yield
    finally:
        with _lock:
            _holders -= 1
            if not _holders:
                _limit.close()


class SymmetricMatrix:
    """It keeps only the lower triangle, as strips of rows, and so takes half of the memory."""

    def __init__(self, rows: Callable[[slice], NDArray[Any]], size: int) -> None:
        self._tiles = spans(size, _TILE)
        self._strips = thread_map(lambda tile: _mapped(rows(tile)[:, : tile.stop]), self._tiles)

    def copy(self) -> Self:
        twin = copy(self)
        twin._strips = list(map(_mapped, self._strips))
        return twin

    def convert(self, dtype: type[np.floating]) -> None:
        for at, strip in enumerate(self._strips):
            self._strips[at] = _mapped(strip.astype(dtype))

    def diagonal(self) -> NDArray[Any]:
        return np.concatenate([s[:, -len(s) :].diagonal() for s in self._strips])

    def add_to_diagonal(self, value: float) -> None:
        for strip in self._strips:
            strip[:, -len(strip) :] += value * np.eye(len(strip))

    def invert(self) -> None:
        """In place, in n³ flops like Cholesky. The matrix must be positive definite.

        This is the sweep operator (Goodnight, 1979) by tiles. Sweeping every pivot leaves minus
        the inverse.
        """
        count = len(self._tiles)
        size = self._tiles[-1].stop
        with serial_blas():
            for at in with_progress(f"inverting a matrix of {size:,} items", range(count), count):
                self._sweep(at)
        thread_map(lambda strip: np.negative(strip, out=strip), self._strips)

    def _sweep(self, at: int) -> None:
        pivot, own, tiles, strips = self._tiles[at], self._strips[at], self._tiles, self._strips
        panel = np.concatenate([own[:, : pivot.start].T, *(s[:, pivot] for s in strips[at:])])
        inverse = np.linalg.inv(panel[pivot])

        def eliminate(other: int) -> None:
            rows, strip = tiles[other], strips[other]
            scaled = panel[rows] @ inverse
            for columns in spans(rows.stop, 4 * _TILE):
                strip[:, columns] -= scaled @ panel[columns].T
            if other > at:
                strip[:, pivot] = scaled
            else:
                own[:, rows] = scaled.T

        thread_map(eliminate, [other for other in reversed(range(len(tiles))) if other != at])
        own[:, pivot] = -inverse

    def consume(self, use: Callable[[slice, NDArray[Any]], object]) -> None:
        """Give `use` each tile of whole rows, and free what no later tile needs."""

        def give(at: int) -> None:
            rows, (own, *later) = self._tiles[at], self._strips[at:]
            use(rows, np.hstack([own, *(strip[:, rows].T for strip in later)]))

        with serial_blas():
            for group in spans(len(self._tiles), 2 * thread_count()):
                thread_map(give, range(group.start, group.stop))
                self._strips[group] = [np.empty(0)] * (group.stop - group.start)


def as_factor(rows: Callable[[slice], NDArray[Any]], size: int) -> Float32Array | csr_array:
    """A square matrix to multiply by: sparse, if it is so empty that this beats the BLAS."""
    matrix = np.empty((size, size), np.float32)
    thread_map(lambda tile: np.copyto(matrix[tile], rows(tile)), spans(size, _TILE))
    return csr_array(matrix) if np.count_nonzero(matrix) < _SPARSE_SHARE * size**2 else matrix


def _mapped(array: NDArray[Any]) -> NDArray[Any]:
    """A copy whose memory goes back to the system when it is freed, which `malloc`'s may not."""
    pages = mmap.mmap(-1, array.nbytes, access=mmap.ACCESS_COPY)
    mapped = np.frombuffer(pages, array.dtype).reshape(array.shape)
    mapped[:] = array
    return mapped
