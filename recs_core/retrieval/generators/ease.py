"""EASE (Steck, Embarrassingly shallow autoencoders for sparse data, 2019)."""

from typing import Any, ClassVar

import numpy as np
from pydantic import Field
from scipy.sparse import csr_array

from recs_core.data.interactions import Interactions
from recs_core.numerics.arrays import Float32Array, Float64Array, Indices, count
from recs_core.numerics.kernels import kernel
from recs_core.numerics.linear_algebra import SymmetricMatrix
from recs_core.numerics.parallel import spans, thread_map
from recs_core.numerics.transposing import transposed
from recs_core.retrieval.fit_cache import reuse
from recs_core.retrieval.generators.closed_form import ClosedForm
from recs_core.retrieval.generators.item_to_item import HISTORY_SPACE, per_entry
from recs_core.retrieval.generators.recency import group_weights
from recs_core.retrieval.scorers.sparse_rows import Csr, SparseProduct, csr_parts

_FEW_GROUPS = 0.65
"""Under this many for each item, going through the groups takes no more memory."""
_SPARSE_COST = 7
"""A step of a sparse product takes about as long as so many operations of the BLAS."""
_WIDTH = 64


class EASE(ClosedForm):
    """`P = (RᵀR + l2·I)⁻¹` and `B[i,j] = −P[i,j] / P[j,j]`, with a zero diagonal."""

    KIND = "EASE"
    SPACE: ClassVar[dict[str, list[Any]]] = HISTORY_SPACE | {"l2": [50, 150, 1500, 5000]}
    PEAK_MATRICES = 1

    l2: float = Field(default=500, gt=0)
    days: float | None = Field(default=None, gt=0)
    """In RᵀR, a session or user counts half as much for every so many days since its last row."""

    def solve(self, train: Interactions, items: Indices) -> Float32Array:
        by_item = train.by_item(self.binary)[items]
        if self._has_few_groups(by_item):
            return self._through_groups(by_item, train)

        def gram() -> SymmetricMatrix:
            by_group = transposed(by_item)
            if self.days:
                by_group.data *= per_entry(by_group, group_weights(train, self.days))
            return SymmetricMatrix(SparseProduct.of(by_item, by_group).dense, len(items))

        key = ("RᵀR", self.rows, self.days, self.binary, self.max_items)
        p = self.inverse(reuse(key, gram), self.l2)
        b = np.empty((len(items), len(items)), np.float32)
        divisors = -p.diagonal()
        p.consume(lambda rows, part: np.divide(part, divisors, out=b[rows], casting="same_kind"))
        np.fill_diagonal(b, 0)
        return b

    def _has_few_groups(self, by_item: csr_array) -> bool:
        n_items = by_item.shape[0]
        n_groups = int(np.count_nonzero(count(by_item.indices, by_item.shape[1])))
        work = n_groups**3 + _SPARSE_COST * by_item.nnz * (n_items + n_groups)
        usual = n_items**3 / (2 if self.precision == "single" else 1)
        return bool(n_groups < _FEW_GROUPS * n_items and work < usual)

    def _through_groups(self, by_item: csr_array, train: Interactions) -> Float32Array:
        """With fewer users than items, the users' matrix is the cheaper one to invert.

        By Woodbury's identity, `l2·P = I − Q` for `Q = Rᵀ(RRᵀ + l2·I)⁻¹R`.
        """
        if self.days:
            by_item.data *= np.sqrt(group_weights(train, self.days))[by_item.indices]
        by_group = transposed(by_item)
        by_group = by_group[np.diff(by_group.indptr) > 0]
        by_item = transposed(by_group)
        n_groups, n_items = by_group.shape

        gram = SymmetricMatrix(SparseProduct.of(by_group, by_item).dense, n_groups)
        gram.add_to_diagonal(self.l2)
        gram.invert()
        inverse = np.empty((n_groups, n_groups))
        gram.consume(inverse.__setitem__)

        b = np.empty((n_items, n_items), np.float32)
        sparse = csr_parts(by_item)
        thread_map(lambda own: _columns(sparse, inverse, own.start, b), spans(n_items, _WIDTH))
        return b


@kernel
def _columns(by_item: Csr, inverse: Float64Array, first: int, b: Float32Array) -> None:
    """`_WIDTH` columns of `B[i,j] = Q[i,j] / (1 − Q[j,j])`: so few that they stay in the cache."""
    indptr, groups, values = by_item
    width = min(_WIDTH, len(b) - first)
    solved = np.zeros((len(inverse), _WIDTH))
    divisors = np.ones(_WIDTH)
    column = np.empty(len(inverse))
    for at in range(width):
        own = slice(indptr[first + at], indptr[first + at + 1])
        _sum_rows(groups[own], values[own], inverse, column)
        solved[:, at] = column
        divisors[at] -= (values[own] * column[groups[own]]).sum()

    row = np.empty(_WIDTH)
    for item in range(len(b)):
        own = slice(indptr[item], indptr[item + 1])
        _sum_rows(groups[own], values[own], solved, row)
        for at in range(width):
            b[item, first + at] = 0.0 if item == first + at else row[at] / divisors[at]


@kernel
def _sum_rows(
    rows: Indices, weights: Float64Array, matrix: Float64Array, out: Float64Array
) -> None:
    """Four rows at a time, which spares three in four of the writes."""
    for at in range(len(out)):
        out[at] = 0.0
    rest = len(rows) % 4
    for k in range(rest):
        for at in range(len(out)):
            out[at] += weights[k] * matrix[rows[k], at]
    for k in range(rest, len(rows), 4):
        a, b, c, d = matrix[rows[k]], matrix[rows[k + 1]], matrix[rows[k + 2]], matrix[rows[k + 3]]
        wa, wb, wc, wd = weights[k], weights[k + 1], weights[k + 2], weights[k + 3]
        for at in range(len(out)):
            out[at] += wa * a[at] + wb * b[at] + wc * c[at] + wd * d[at]
