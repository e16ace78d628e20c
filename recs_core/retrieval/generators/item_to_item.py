"""Generators that score a user's history times an items × items matrix."""

import sys
from operator import itemgetter
from typing import Any, ClassVar

import numpy as np
from pydantic import Field
from scipy.sparse import csr_array

from recs_core.data.interactions import Interactions
from recs_core.numerics.arrays import Arrays
from recs_core.numerics.transposing import transposed
from recs_core.retrieval.generators.base import Generator
from recs_core.retrieval.scorers.base import Scorer
from recs_core.retrieval.scorers.sparse import SparseScorer
from recs_core.retrieval.scorers.sparse_rows import csr_parts
from recs_core.retrieval.scorers.weighting import Weighting

MATRIX = ("indptr", "indices", "weights")
HISTORY_SPACE: dict[str, list[Any]] = {"binary": [True], "half_life": [1, 3, 10, 30]}


class ItemToItem(Generator):
    """`fit` gives a sparse matrix, with a row for each item that a user may have."""

    SCORING_ONLY: ClassVar[set[str]] = {"conceal_top", "half_life"}

    binary: bool = False
    """Count every value as 1."""
    half_life: float = Field(default=0, ge=0)
    """An item's weight in the history halves with every so many later items. 0 is never."""

    def unmet_requirement(self, has_time: bool, allow_repeats: bool) -> str | None:
        return "a time column" if self.half_life and not has_time else None

    def matrices(self, rows: Interactions) -> tuple[csr_array, csr_array]:
        """Rᵀ and R."""
        by_item = rows.by_item(self.binary)
        return by_item, transposed(by_item)

    def weighting(self, train: Interactions) -> Weighting:
        return self.binary or train.binary, float(self.half_life), sys.maxsize

    def scorer(self, arrays: Arrays, train: Interactions) -> Scorer:
        return SparseScorer(self.weighting(train), itemgetter(*MATRIX)(arrays))


def as_arrays(weights: csr_array) -> Arrays:
    return dict(zip(MATRIX, csr_parts(weights.tocsr()), strict=True))


def per_entry(matrix: csr_array, of_rows: np.ndarray) -> np.ndarray:
    """A value for each row, repeated for each of that row's entries."""
    return np.repeat(of_rows, np.diff(matrix.indptr))
