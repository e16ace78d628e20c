"""Weighted sums of the rows of a sparse matrix, as a dense row or as a set of items.

Both add in the same order, so they agree to the last bit, and the cheaper one is used.
"""

from typing import NamedTuple, Self, TypeAlias

import numpy as np
from scipy.sparse import csr_array

from recs_core.numerics.arrays import Float64Array, Indices
from recs_core.numerics.kernels import kernel
from recs_core.numerics.prefetching import prefetch
from recs_core.retrieval.item_sets import add

Csr: TypeAlias = tuple[Indices, Indices, Float64Array]
"""The `indptr`, `indices` and `data` of a CSR matrix."""
RowSpans: TypeAlias = tuple[Indices, Indices, Indices, Indices, Float64Array]
"""Each row's start and stop in the indices and its start in the data; the indices; the data.

Unlike those of CSR, rows may overlap and share their data.
"""

_ITEMS_AN_ENTRY = 6
"""About how many items of a dense row cost as much as one entry of a set."""
_AHEAD = 3


class SparseProduct(NamedTuple):
    """A square matrix that is never built."""

    left: Csr
    right: RowSpans

    @classmethod
    def of(cls, left: csr_array, right: csr_array) -> Self:
        return cls(csr_parts(left), as_rows(csr_parts(right)))

    @property
    def size(self) -> int:
        return len(self.left[0]) - 1

    def dense(self, rows: slice) -> Float64Array:
        out = np.empty((rows.stop - rows.start, self.size))
        _dense(self.left, self.right, rows.start, out)
        return out


def csr_parts(matrix: csr_array) -> Csr:
    indptr, indices = np.asarray(matrix.indptr, np.int32), np.asarray(matrix.indices, np.int32)
    return indptr, indices, matrix.data


@kernel
def as_rows(matrix: Csr) -> RowSpans:
    indptr, indices, data = matrix
    return indptr[:-1], indptr[1:], indptr[:-1], indices, data


@kernel
def count_entries(sources: Indices, rows: RowSpans) -> int:
    entries = 0
    for source in sources:
        entries += rows[1][source] - rows[0][source]
    return entries


@kernel
def is_sparse(entries: int, n_items: int) -> bool:
    return _ITEMS_AN_ENTRY * entries < n_items


@kernel
def sum_as_row(sources: Indices, weights: Float64Array, rows: RowSpans, line: Float64Array) -> None:
    starts, stops, data_starts, indices, data = rows
    for item in range(len(line)):
        line[item] = 0.0
    for at, source in enumerate(sources):
        # Unsigned indices spare the check for negative ones, which would double the work.
        start, data_start = np.uint64(starts[source]), np.uint64(data_starts[source])
        weight = weights[at]
        soon = np.uint32(sources[min(at + _AHEAD, len(sources) - 1)])
        prefetch(indices, starts[soon])
        prefetch(data, data_starts[soon])
        for step in range(np.uint64(stops[source] - starts[source])):
            line[np.uint32(indices[start + step])] += weight * data[data_start + step]


@kernel
def sum_as_set(
    sources: Indices, weights: Float64Array, rows: RowSpans, places: Indices, room: int
) -> tuple[Indices, Float64Array, int]:
    """The members, their sums and their count, in arrays with `room` for that many."""
    starts, stops, data_starts, indices, data = rows
    members = np.empty(room + 1, np.int32)
    sums = np.zeros(room + 1)
    count = 0
    for at, source in enumerate(sources):
        start, data_start = np.uint64(starts[source]), np.uint64(data_starts[source])
        weight = weights[at]
        soon = np.uint32(sources[min(at + _AHEAD, len(sources) - 1)])
        prefetch(indices, starts[soon])
        prefetch(data, data_starts[soon])
        prefetch(data, data_starts[soon] + 8)
        for step in range(np.uint64(stops[source] - starts[source])):
            place = add(indices[start + step], members, count, places)
            sums[np.uint64(place)] += weight * data[data_start + step]
            count += place == count
    return members, sums, count


@kernel
def _dense(left: Csr, right: RowSpans, first: int, out: Float64Array) -> None:
    indptr, sources, weights = left
    for row in range(len(out)):
        start, stop = indptr[first + row], indptr[first + row + 1]
        sum_as_row(sources[start:stop], weights[start:stop], right, out[row])
