"""EASE (Steck, Embarrassingly shallow autoencoders for sparse data, 2019)."""

from typing import Any, ClassVar

import numpy as np
from pydantic import Field

from recs_core.data.interactions import Interactions
from recs_core.numerics.arrays import Float32Array, Indices
from recs_core.numerics.linear_algebra import SymmetricMatrix
from recs_core.retrieval.fit_cache import reuse
from recs_core.retrieval.generators.closed_form import ClosedForm
from recs_core.retrieval.generators.item_to_item import HISTORY_SPACE, per_entry
from recs_core.retrieval.generators.recency import group_weights
from recs_core.retrieval.scorers.sparse_rows import SparseProduct


class EASE(ClosedForm):
    """`P = (RᵀR + l2·I)⁻¹` and `B[i,j] = −P[i,j] / P[j,j]`, with a zero diagonal."""

    KIND = "EASE"
    SPACE: ClassVar[dict[str, list[Any]]] = HISTORY_SPACE | {"l2": [50, 150, 1500, 5000]}
    PEAK_MATRICES = 1

    l2: float = Field(default=500, gt=0)
    days: float | None = Field(default=None, gt=0)
    """In RᵀR, a session or user counts half as much for every so many days since its last row."""

    def solve(self, train: Interactions, items: Indices) -> Float32Array:
        def gram() -> SymmetricMatrix:
            by_item = train.by_item(self.binary)[items]
            by_group = by_item.T.tocsr()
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
