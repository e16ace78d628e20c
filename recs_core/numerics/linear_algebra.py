"""Dense linear algebra whose every bit is the same on any number of threads.

A threaded BLAS cuts its work differently for each thread count, which changes the order of its
sums. Here the tiles are fixed, and each goes to a single-threaded BLAS call on our own threads.
"""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import cache, partial
from threading import Lock

import numpy as np
from threadpoolctl import ThreadpoolController

from recs_core.numerics.arrays import Float32Array, Float64Array
from recs_core.numerics.parallel import spans, thread_map
from recs_core.progress import with_progress

_TILE = 192

_lock, _limit, _holders = Lock(), ExitStack(), 0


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


def invert(a: Float64Array) -> Float64Array:
    """Invert a symmetric positive definite matrix in place, in n³ flops like Cholesky.

    This is the sweep operator (Goodnight, 1979) by tiles, on the lower triangle. Sweeping every
    pivot leaves minus the inverse.
    """
    tiles = spans(len(a), _TILE)

    def eliminate(scaled: Float64Array, panel: Float64Array, rows: slice) -> None:
        for columns in spans(rows.stop, 4 * _TILE):
            a[rows, columns] -= scaled[rows] @ panel[columns].T

    def mirror(rows: slice) -> None:
        a[rows, : rows.stop] *= -1
        a[: rows.start, rows] = a[rows, : rows.start].T

    with serial_blas():
        for pivot in with_progress(f"inverting a matrix of {len(a):,} items", tiles, len(tiles)):
            panel = np.concatenate([a[pivot, : pivot.start].T, a[pivot.start :, pivot]])
            inverse = np.linalg.inv(panel[pivot])
            scaled = _product(panel, inverse)
            thread_map(partial(eliminate, scaled, panel), [t for t in tiles[::-1] if t != pivot])
            scaled[pivot] = -inverse
            a[pivot, : pivot.start] = scaled[: pivot.start].T
            a[pivot.start :, pivot] = scaled[pivot.start :]
    thread_map(mirror, tiles)
    return a


def product(a: Float32Array, b: Float32Array) -> Float32Array:
    with serial_blas():
        return _product(a, b)


def _product(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    out = np.empty((len(a), b.shape[1]), a.dtype)
    thread_map(lambda rows: np.matmul(a[rows], b, out=out[rows]), spans(len(a), 2 * _TILE))
    return out
