"""A ridge regression from a fading window of earlier items to the next one."""

from typing import Any, ClassVar

import numpy as np
from pydantic import Field
from scipy.sparse import csr_array

from recs_core.data.interactions import Interactions
from recs_core.numerics.arrays import Float32Array, Float64Array, Indices
from recs_core.numerics.linear_algebra import SymmetricMatrix, as_factor
from recs_core.retrieval.fit_cache import reuse
from recs_core.retrieval.generators.closed_form import ClosedForm
from recs_core.retrieval.generators.windows import window_sums
from recs_core.retrieval.scorers.weighting import Weighting


class NextItem(ClosedForm):
    """`B = (XᵀX + l2·I)⁻¹ XᵀY`. A row of Y marks an item, and that row of X what came before it.

    Neither X nor Y is built: both products are sums over nearby pairs of rows.
    """

    KIND = "NextItem"
    SPACE: ClassVar[dict[str, list[Any]]] = {"half_life": [2, 10], "l2": [100, 1000, 3000]}
    SCORING_ONLY: ClassVar[set[str]] = {"conceal_top"}
    PEAK_MATRICES = 2

    binary: bool = True
    half_life: float = Field(default=5, gt=0)
    window: int = Field(default=40, ge=1, le=1000)
    l2: float = Field(default=300, gt=0)
    horizon: float = Field(default=0, ge=0)
    """Y also marks the items after the next, fading with this half-life. 0 is the next alone."""
    max_items: int = Field(default=10_000, ge=1)

    def weighting(self, train: Interactions) -> Weighting:
        return self.binary or train.binary, float(self.half_life), self.window

    def solve(self, train: Interactions, items: Indices) -> Float32Array:
        rows = train.where(np.isin(train.items, items))
        key = (self.rows, self.half_life, self.window, self.max_items)
        x = np.exp2(-np.arange(self.window) / self.half_life)
        y = np.exp2(-np.arange(self.window) / self.horizon) if self.horizon else np.ones(1)

        def inputs() -> SymmetricMatrix:
            return SymmetricMatrix(window_sums(rows, _shared_windows(x)).dense, len(items))

        def targets() -> Float32Array | csr_array:
            ahead = np.convolve(x, y / y.sum())
            sums = window_sums(rows, np.concatenate([np.zeros(len(ahead) + 1), ahead])[None])
            return as_factor(sums.dense, len(items))

        p = self.inverse(reuse(("XᵀX", *key), inputs), self.l2)
        xy = reuse(("XᵀY", self.horizon, *key), targets)
        b = np.empty((len(items), len(items)), np.float32)
        p.consume(lambda span, part: np.copyto(b[span], part.astype(np.float32) @ xy))
        return b


def _shared_windows(x: Float64Array) -> Float64Array:
    """The pair weights of XᵀX. Each later row has a window, and adds the product of two weights."""
    window = len(x)
    weights = np.zeros((window + 1, 2 * window + 1))
    for age in range(window):
        weights[age + 1] = weights[age]
        weights[age + 1, age + 1 : age + 1 + window] += x[age] * x[::-1]
    return weights
