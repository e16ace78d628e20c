"""What a fitted generator can do, once it is loaded."""

from abc import ABC, abstractmethod
from typing import Self

import numpy as np

from recs_core.data.interactions import Interactions
from recs_core.numerics.arrays import Float32Array, Float64Array, Indices, Int64Array, Mask
from recs_core.numerics.kernels import kernel
from recs_core.numerics.parallel import spans
from recs_core.retrieval.top_k import leave_out, top_k_of_row

_TILE_SCORES = 1 << 16


class Scorer(ABC):
    """It takes any `histories` over the train items, and `user` and `first` count within those.

    Only `score_all` is needed. A scorer that can do the rest without a score for every item must
    give the same results to the last bit.
    """

    @property
    def reads_user_ids(self) -> bool:
        """If not, a request spares the time of putting its id into a Polars series."""
        return False

    @abstractmethod
    def score_all(self, histories: Interactions, first: int, out: Float64Array) -> None:
        """Overwrite row i of `out` with every item's score for the user `first + i`."""

    def score(self, histories: Interactions, user: int, items: Indices) -> Float64Array:
        """One user's scores for these distinct items."""
        self.score_all(histories, user, scores := np.empty((1, histories.n_items)))
        return scores.take(items)

    def top_k(
        self,
        histories: Interactions,
        first: int,
        allow_repeats: bool,
        is_blocked: Mask,
        items: Indices,
        scores: Float64Array,
        lengths: Indices,
    ) -> None:
        """Fill the arrays of `CandidateLists` for the users from `first` on."""
        tile = np.empty((min(len(items), _TILE_SCORES // histories.n_items + 1), histories.n_items))
        for rows in spans(len(items), len(tile)):
            self.score_all(histories, first + rows.start, part := tile[: rows.stop - rows.start])
            left_out = (histories.indptr, histories.items, allow_repeats, is_blocked)
            _top_k(part, first + rows.start, *left_out, items[rows], scores[rows], lengths[rows])

    def states(self, histories: Interactions) -> Float32Array | None:
        """For each user, whatever is slow to work out from their history."""
        return None

    def with_states(self, histories: Interactions, states: Float32Array) -> Self:
        """This scorer, which no longer works out these users' `states`."""
        return self


@kernel
def _top_k(
    tile: Float64Array,
    first: int,
    indptr: Int64Array,
    own: Indices,
    allow_repeats: bool,
    is_blocked: Mask,
    items: Indices,
    scores: Float64Array,
    lengths: Indices,
) -> None:
    for row in range(len(tile)):
        seen = own[indptr[first + row] : 0 if allow_repeats else indptr[first + row + 1]]
        leave_out(tile[row], seen, is_blocked)
        lengths[row] = top_k_of_row(tile[row], items[row], scores[row])
