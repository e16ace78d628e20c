"""Each item's k nearest, from rows of similarities that exist only a tile at a time."""

from dataclasses import dataclass

import numpy as np
from scipy.sparse import csr_array, vstack

from recs_core.numerics.arrays import Float64Array, offsets
from recs_core.numerics.kernels import kernel
from recs_core.numerics.parallel import distribute, spans
from recs_core.retrieval.scoring import Scorer, top_k

_BLOCK_ITEMS = 4096


@dataclass(frozen=True, eq=False)
class Similarities:
    """`S[i,j] = G[i,j] / (norms[i]·norms[j] + shrink)`, where `products` gives the rows of G."""

    products: Scorer
    n_items: int
    norms: Float64Array | None = None
    shrink: float = 0.0
    keep_diagonal: bool = False

    def nearest(self, k: int) -> csr_array:
        """The `k` largest of each row. Ties go to the lower index."""
        blocks = [(span, k) for span in spans(self.n_items, _BLOCK_ITEMS)]
        return vstack(list(distribute(Similarities._nearest, lambda: self, blocks)), format="csr")

    def _nearest(self, block: tuple[slice, int]) -> csr_array:
        span, k = block

        def score(first: int, out: Float64Array) -> None:
            first += span.start
            self.products(first, out)
            if self.norms is not None:
                _normalise(self.norms, self.shrink, first, out)
            if not self.keep_diagonal:
                np.fill_diagonal(out[:, first:], 0)

        shape = (span.stop - span.start, self.n_items)
        lists = top_k(score, shape, k)
        keep = lists.filled() & (lists.scores != 0)
        return csr_array((lists.scores[keep], lists.items[keep], offsets(keep.sum(axis=1))), shape)


@kernel
def _normalise(norms: Float64Array, shrink: float, first: int, products: Float64Array) -> None:
    for row in range(len(products)):
        own, line = norms[first + row], products[row]
        for item in range(len(line)):
            line[item] /= own * norms[item] + shrink
