"""The linear filter of GF-CF (Shen et al., 2021), with each degree's exponent left free."""

from typing import Any, ClassVar

from pydantic import Field

from recs_core.data.interactions import Interactions
from recs_core.numerics.arrays import Arrays
from recs_core.retrieval.generators.item_to_item import (
    HISTORY_SPACE,
    ItemToItem,
    as_arrays,
    per_entry,
)
from recs_core.retrieval.generators.neighbours import Similarities
from recs_core.retrieval.scorers.sparse_rows import SparseProduct


class GraphFilter(ItemToItem):
    """The `k` largest of each row of `I^−source · Rᵀ · U^−user · R · I^−target`.

    I and U are the diagonal matrices of the items' and the users' degrees, which are the sums
    of R's columns and rows. An item is not its own neighbour.
    """

    KIND = "GraphFilter"
    SPACE: ClassVar[dict[str, list[Any]]] = HISTORY_SPACE | {
        "target": [0.1, 0.2, 0.4, 0.5],
        "source": [0.5, 0.75, 0.9],
        "user": [0.5, 0.75],
    }

    k: int = Field(default=500, ge=1)
    source: float = Field(default=0.6, ge=0, le=2)
    target: float = Field(default=0.3, ge=0, le=2)
    user: float = Field(default=1, ge=0, le=2)

    def fit(self, train: Interactions) -> Arrays:
        to_user, to_item = self.matrices(train)
        items, users = to_user.sum(axis=1), to_item.sum(axis=1)
        to_user.data /= per_entry(to_user, items**self.source)
        to_item.data /= per_entry(to_item, users**self.user) * (items**self.target)[to_item.indices]
        return as_arrays(Similarities(SparseProduct.of(to_user, to_item)).nearest(self.k))
