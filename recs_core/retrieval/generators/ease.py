"""EASE (Steck, Embarrassingly shallow autoencoders for sparse data, 2019)."""

from typing import Any, ClassVar

import numpy as np
from pydantic import Field

from recs_core.data.interactions import Interactions
from recs_core.numerics.arrays import Float32Array, Indices
from recs_core.numerics.linear_algebra import SymmetricMatrix
from recs_core.retrieval.fit_cache import reuse
from recs_core.retrieval.generators.closed_form import ClosedForm
from recs_core.retrieval.generators.item_to_item import HISTORY_SPACE
from recs_core.retrieval.scorers.sparse_rows import SparseProduct


class EASE(ClosedForm):
    """`P = (RᵀR + l2·I)⁻¹` and `B[i,j] = −P[i,j] / P[j,j]`, with a zero diagonal."""

    KIND = "EASE"
    SPACE: ClassVar[dict[str, list[Any]]] = HISTORY_SPACE | {"l2": [50, 150, 1500, 5000]}
    PEAK_MATRICES = 1

    l2: float = Field(default=500, gt=0)

    def solve(self, train: Interactions, items: Indices) -> Float32Array:
        def gram() -> SymmetricMatrix:
            by_item = train.by_item(self.binary)[items]
            return SymmetricMatrix(SparseProduct.of(by_item, by_item.T.tocsr()).dense, len(items))

        p = self.inverse(reuse(("RᵀR", self.binary, self.max_items), gram), self.l2)
        b = np.empty((len(items), len(items)), np.float32)
        divisors = -p.diagonal()
        p.consume(lambda rows, part: np.divide(part, divisors, out=b[rows], casting="same_kind"))
        np.fill_diagonal(b, 0)
        return b
