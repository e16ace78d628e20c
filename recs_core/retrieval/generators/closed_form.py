"""Item-to-item generators with dense weights, over the most popular items."""

from abc import abstractmethod
from typing import ClassVar

import numpy as np
import psutil
from pydantic import Field

from recs_core.data.interactions import Interactions
from recs_core.errors import InputError
from recs_core.numerics.arrays import Arrays, Float32Array, Float64Array, Indices
from recs_core.numerics.parallel import parallel_rows
from recs_core.retrieval.generators.item_to_item import ItemToItem
from recs_core.retrieval.generators.products import csr_parts, times_dense
from recs_core.retrieval.scoring import Scorer


class ClosedForm(ItemToItem):
    """Items beyond the `max_items` most popular score 0, and add nothing to other scores."""

    PEAK_MATRICES: ClassVar[float]
    """The most memory that a fit holds at once, in float64 items × items matrices."""

    max_items: int = Field(default=20_000, ge=1)

    @abstractmethod
    def solve(self, train: Interactions, items: Indices) -> Float32Array: ...

    def fit(self, train: Interactions) -> Arrays:
        items = np.sort(train.most_popular(self.max_items))
        return {"items": items, "weights": self.solve(train, items)}

    def check_memory(self, train: Interactions) -> None:
        size, memory = min(self.max_items, train.n_items), psutil.virtual_memory().total
        if self.PEAK_MATRICES * 8 * size**2 > memory:
            fits = int((memory / 8 / self.PEAK_MATRICES / 2) ** 0.5)
            raise InputError(
                f"{self.KIND} over {size:,} items needs a matrix of {8 * size**2 / 1e9:.0f} GB and "
                f"room to work, and this machine has {memory / 1e9:.0f} GB. Set its `max_items` "
                f"to {fits:,} or less to model only the most popular items."
            )

    def scorer(self, arrays: Arrays, histories: Interactions) -> Scorer:
        items, weights = arrays["items"], arrays["weights"]
        if len(items) == histories.n_items:
            return times_dense(csr_parts(self.history(histories)), weights)
        score_modelled = times_dense(csr_parts(self.history(histories)[:, items]), weights)

        def score(first: int, out: Float64Array) -> None:
            modelled = np.empty((len(out), len(items)))
            score_modelled(first, modelled)
            out.fill(0)
            for line, scores in zip(out, modelled, strict=True):
                line[items] = scores

        return score


def square(rows: Scorer, size: int) -> Float64Array:
    """All of a scorer's rows."""
    matrix = np.empty((size, size))
    parallel_rows(lambda span: rows(span.start, matrix[span]), size)
    return matrix
