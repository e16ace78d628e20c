"""Each item's k nearest, from rows of similarities that exist only one at a time."""

from dataclasses import dataclass, field
from itertools import chain

import numpy as np
from scipy.sparse import csr_array

from recs_core.numerics import large_arrays
from recs_core.numerics.arrays import Float64Array, Indices, offsets
from recs_core.numerics.kernels import kernel
from recs_core.numerics.parallel import distribute, spans, thread_map
from recs_core.retrieval.item_sets import scratch_places
from recs_core.retrieval.scorers.sparse_rows import (
    Csr,
    RowSpans,
    SparseProduct,
    count_entries,
    is_sparse,
    sum_as_row,
    sum_as_set,
)
from recs_core.retrieval.sparse_top_k import top_k_of_set
from recs_core.retrieval.top_k import top_k_of_row

_BLOCK_ITEMS = 16_384
_SPANS_A_BLOCK = 16

_Neighbours = tuple[Indices, Indices, Float64Array]
"""How many each row has, and all their indices and similarities."""


@dataclass(frozen=True, eq=False)
class Similarities:
    """`S[i,j] = G[i,j] / (norms[i]·norms[j] + shrink)`, or G itself. G has no negative entry."""

    g: SparseProduct
    norms: Float64Array = field(default_factory=lambda: np.empty(0))
    shrink: float = 0.0
    keep_diagonal: bool = False

    def nearest(self, k: int) -> csr_array:
        """The `k` largest of each row, largest first. Ties go to the lower index."""
        size = self.g.size
        blocks = [(span, min(k, size)) for span in spans(size, _BLOCK_ITEMS)]
        found = chain.from_iterable(distribute(Similarities._of_block, lambda: self, blocks))
        lengths, indices, data = map(large_arrays.joined, zip(*found, strict=True))
        return csr_array((data, indices, offsets(lengths).astype(np.int32)), (size, size))

    def _of_block(self, block: tuple[slice, int]) -> list[_Neighbours]:
        rows, k = block

        def of_span(span: slice) -> _Neighbours:
            rule = (self.norms, self.shrink, self.keep_diagonal, k)
            first, stop = rows.start + span.start, rows.start + span.stop
            return _nearest(
                self.g.left, self.g.right, *rule, first, stop, scratch_places(self.g.size)
            )

        count = rows.stop - rows.start
        return thread_map(of_span, spans(count, -(-count // _SPANS_A_BLOCK)))


@kernel
def _nearest(
    left: Csr,
    right: RowSpans,
    norms: Float64Array,
    shrink: float,
    keep_diagonal: bool,
    k: int,
    first: int,
    stop: int,
    places: Indices,
) -> _Neighbours:
    indptr, all_sources, all_weights = left
    n_items = len(left[0]) - 1
    lengths = np.empty(stop - first, np.int32)
    end = 0
    line = np.empty(n_items)
    indices = np.empty(len(lengths) * k, np.int32)
    data = np.empty(len(lengths) * k)
    no_mask = np.empty(0, np.bool_)
    for row in range(first, stop):
        sources = all_sources[indptr[row] : indptr[row + 1]]
        weights, best, scores = all_weights[indptr[row] :], indices[end:][:k], data[end:][:k]
        entries = count_entries(sources, right)
        if is_sparse(entries, n_items):
            members, sums, count = sum_as_set(sources, weights, right, places, entries)
            for place in range(count if len(norms) else 0):
                sums[place] /= norms[row] * norms[np.uint32(members[place])] + shrink
            for place in range(0 if keep_diagonal else count):
                sums[place] = 0.0 if members[place] == row else sums[place]
            length = top_k_of_set(members, sums, count, places, 0, no_mask, best, scores)
        else:
            sum_as_row(sources, weights, right, line)
            own_norm = norms[row] if len(norms) else 1.0
            for item in range(len(norms)):
                line[item] /= own_norm * norms[item] + shrink
            line[row] = line[row] if keep_diagonal else 0.0
            length = top_k_of_row(line, best, scores)
            while length and scores[length - 1] == 0:
                length -= 1
        lengths[row - first], end = length, end + length
    return lengths, indices[:end], data[:end]
