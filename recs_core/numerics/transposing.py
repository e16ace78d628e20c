"""The transpose of a sparse matrix, on all threads. SciPy's takes one."""

from itertools import pairwise

import numpy as np
from scipy.sparse import csr_array

from recs_core.limits import thread_count
from recs_core.numerics import large_arrays
from recs_core.numerics.arrays import Float64Array, Indices, offsets
from recs_core.numerics.kernels import kernel
from recs_core.numerics.parallel import thread_map
from recs_core.numerics.prefetching import prefetch

_LEAST_ENTRIES = 200_000
_AHEAD = 24


def transposed(matrix: csr_array) -> csr_array:
    """`matrix.T.tocsr()`, entry for entry. It is a counting sort, with counts for each thread."""
    n_rows, n_columns = matrix.shape
    parts = min(thread_count(), matrix.nnz // max(_LEAST_ENTRIES, n_columns))
    if parts < 1 or matrix.data.dtype != np.float64 or matrix.indices.dtype != np.int32:
        return matrix.T.tocsr()
    indptr, columns = matrix.indptr, matrix.indices
    firsts = np.searchsorted(indptr, np.linspace(0, matrix.nnz, parts + 1)).tolist()

    places = np.zeros((parts, n_columns), np.int32)
    thread_map(
        lambda at: _count(columns[indptr[firsts[at]] : indptr[firsts[at + 1]]], places[at]),
        range(parts),
    )
    starts = offsets(places.sum(axis=0)).astype(np.int32)
    places[:] = starts[:-1] + places.cumsum(axis=0, dtype=np.int32) - places

    def scatter(own: range, rows: Indices, data: Float64Array) -> None:
        entries = (indptr, columns, matrix.data)
        window = (own.start, own.stop, int(starts[own.start]))
        thread_map(
            lambda at: _scatter(
                *entries, firsts[at], firsts[at + 1], window, places[at], rows, data
            ),
            range(parts),
        )

    rows, data = (large_arrays.empty(matrix.nnz, kind) for kind in (np.int32, np.float64))
    if data.nbytes < large_arrays.large_bytes():
        scatter(range(n_columns), rows, data)
    else:  # scattered writes to a file would send each of its pages to the disk many times
        window_entries = large_arrays.large_bytes() // 4  # each window reads the whole matrix
        edges = np.unique(np.searchsorted(starts, range(0, matrix.nnz, window_entries)))
        for first, stop in pairwise([*edges.tolist(), n_columns]):
            done = slice(starts[first], starts[stop])
            finished = np.empty_like(rows[done]), np.empty_like(data[done])
            scatter(range(first, stop), *finished)
            rows[done], data[done] = finished
    return csr_array((data, rows, starts), (n_columns, n_rows))


@kernel
def _count(columns: Indices, counts: Indices) -> None:
    for column in columns:
        counts[np.uint32(column)] += 1


@kernel
def _scatter(
    indptr: Indices,
    columns: Indices,
    values: Float64Array,
    first: int,
    stop: int,
    window: tuple[int, int, int],
    places: Indices,
    rows: Indices,
    data: Float64Array,
) -> None:
    """The `window` is a range of columns, and the place of the first one's first entry."""
    low, high, shift = window
    last = len(columns) - 1
    for row in range(first, stop):
        for at in range(indptr[row], indptr[row + 1]):
            soon = columns[np.uint64(min(at + _AHEAD, last))]
            if low <= soon < high:
                prefetch(rows, places[np.uint32(soon)] - shift)
                prefetch(data, places[np.uint32(soon)] - shift)
            column = columns[np.uint64(at)]
            if low <= column < high:
                to = np.uint32(places[np.uint32(column)] - shift)
                rows[to], data[to] = row, values[np.uint64(at)]
                places[np.uint32(column)] += 1
