"""EASE (Steck, Embarrassingly shallow autoencoders for sparse data, 2019)."""

from typing import Any, ClassVar

import numpy as np
from pydantic import Field

from recs_core.data.interactions import Interactions
from recs_core.numerics.arrays import Float32Array, Float64Array, Indices
from recs_core.numerics.linear_algebra import invert
from recs_core.retrieval.generators.closed_form import ClosedForm, square
from recs_core.retrieval.generators.item_to_item import HISTORY_SPACE
from recs_core.retrieval.generators.products import csr_parts, times_sparse


class EASE(ClosedForm):
    """`P = (RᵀR + l2·I)⁻¹` and `B[i,j] = −P[i,j] / P[j,j]`, with a zero diagonal."""

    KIND = "EASE"
    SPACE: ClassVar[dict[str, list[Any]]] = HISTORY_SPACE | {"l2": [50, 150, 1500, 5000]}
    PEAK_MATRICES = 1.5

    l2: float = Field(default=500, gt=0)

    def solve(self, train: Interactions, items: Indices) -> Float32Array:
        def gram() -> Float64Array:
            r = self.matrix(train)
            r = r if len(items) == train.n_items else r[:, items]
            return square(times_sparse(csr_parts(r.T.tocsr()), csr_parts(r)), len(items))

        g = train.reuse(("RᵀR", self.binary, self.max_items), gram)
        g[np.diag_indices_from(g)] += self.l2
        p = invert(g)
        b = np.divide(p, -p.diagonal(), out=np.empty(p.shape, np.float32), casting="same_kind")
        np.fill_diagonal(b, 0)
        return b
