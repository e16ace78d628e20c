"""What a fitted generator can do, once it is loaded."""

from abc import ABC, abstractmethod
from typing import ClassVar, Self

import numpy as np

from recs_core.data.requests import Requests
from recs_core.data.rows import Rows
from recs_core.numerics.arrays import Float32Array, Float64Array, Indices, Int64Array, Mask
from recs_core.numerics.kernels import kernel
from recs_core.numerics.parallel import spans
from recs_core.retrieval.top_k import leave_out, seen_by, top_k_of_row
from recs_core.retrieval.work import CALL, SCATTERED

_TILE_SCORES = 1 << 16


class Scorer(ABC):
    """`request` and `first` count within the `requests`.

    Only `score_all` is needed. A scorer that can do the rest without a score for every item must
    give the same results to the last bit.
    """

    HAS_QUICK_ROWS: ClassVar[bool] = False
    """Whether `top_k` is exactly the top of `score_all`, and no quicker on a small catalogue."""

    @property
    def reads_user_ids(self) -> bool:
        """If not, a request spares the time of putting its id into a Polars series."""
        return False

    @abstractmethod
    def score_all(self, requests: Requests, first: int, out: Float64Array) -> None:
        """Overwrite row i of `out` with every item's score for the request `first + i`."""

    def score(self, requests: Requests, request: int, items: Indices) -> Float64Array:
        """One request's scores for these distinct items."""
        self.score_all(requests, request, scores := np.empty((1, requests.n_items)))
        return scores.take(items)

    def top_k(
        self,
        requests: Requests,
        first: int,
        seen: Rows,
        is_blocked: Mask,
        items: Indices,
        scores: Float64Array,
        lengths: Indices,
    ) -> None:
        """Fill the arrays of `CandidateLists` for the requests from `first` on.

        `seen` has a group for each request, of the items that it may not be offered.
        """
        tile = np.empty((min(len(items), _TILE_SCORES // requests.n_items + 1), requests.n_items))
        for rows in spans(len(items), len(tile)):
            self.score_all(requests, first + rows.start, part := tile[: rows.stop - rows.start])
            left_out = (seen.indptr, seen.items, is_blocked)
            _top_k(part, first + rows.start, *left_out, items[rows], scores[rows], lengths[rows])

    def work(self, requests: Requests) -> Float64Array:
        """What `top_k` takes for each request before it sorts, in the units of `retrieval.work`."""
        return np.full(requests.count, SCATTERED * requests.n_items + 3 * CALL)

    def lookup_work(self, requests: Requests, n: int) -> Float64Array:
        """The same, for `score` with `n` items."""
        return self.work(requests)

    def states(self, requests: Requests) -> Float32Array | None:
        """For each request, whatever is slow to work out from its history."""
        return None

    def with_states(self, states: Float32Array) -> Self:
        """This scorer, which no longer works out the `states` of the train users."""
        return self


@kernel
def _top_k(
    tile: Float64Array,
    first: int,
    seen_indptr: Int64Array,
    seen_items: Indices,
    is_blocked: Mask,
    items: Indices,
    scores: Float64Array,
    lengths: Indices,
) -> None:
    for row in range(len(tile)):
        seen = seen_by(seen_indptr, seen_items, first + row)
        leave_out(tile[row], seen, is_blocked)
        lengths[row] = top_k_of_row(tile[row], items[row], scores[row])
