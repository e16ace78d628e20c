"""The same items for everyone: those with most users."""

from dataclasses import dataclass

import numpy as np

from recs_core.data.interactions import Interactions
from recs_core.data.requests import Requests
from recs_core.data.rows import Rows
from recs_core.numerics.arrays import Arrays, Float64Array, Indices, Int64Array, Mask, descending
from recs_core.numerics.kernels import kernel
from recs_core.retrieval.generators.base import Generator
from recs_core.retrieval.item_sets import add, place_of, scratch_places
from recs_core.retrieval.scorers.base import Scorer
from recs_core.retrieval.top_k import seen_by
from recs_core.retrieval.work import SCATTERED


class MostPopular(Generator):
    KIND = "MostPopular"

    @property
    def personal(self) -> bool:
        return False

    def fit(self, train: Interactions) -> Arrays:
        return {"scores": train.popularity, "order": train.most_popular(train.n_items)}

    def scorer(self, arrays: Arrays, train: Interactions) -> Scorer:
        scores = arrays["scores"]  # all that an export of format 1 has
        return _SameForAll(scores, arrays["order"] if "order" in arrays else descending(scores))


@dataclass(frozen=True, eq=False, slots=True)
class _SameForAll(Scorer):
    HAS_QUICK_ROWS = True

    scores: Float64Array
    order: Indices

    def score_all(self, requests: Requests, first: int, out: Float64Array) -> None:
        out[:] = self.scores

    def score(self, requests: Requests, request: int, items: Indices) -> Float64Array:
        return self.scores.take(items)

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
        _first_unseen(
            first,
            self.order,
            self.scores,
            scratch_places(len(self.order)),
            seen.indptr,
            seen.items,
            is_blocked,
            items,
            scores,
            lengths,
        )

    def work(self, requests: Requests) -> Float64Array:
        return np.asarray(SCATTERED * requests.lengths, np.float64)


@kernel
def _first_unseen(
    first: int,
    order: Indices,
    item_scores: Float64Array,
    places: Indices,
    seen_indptr: Int64Array,
    seen_items: Indices,
    is_blocked: Mask,
    items: Indices,
    scores: Float64Array,
    lengths: Indices,
) -> None:
    for row in range(len(items)):
        own = seen_by(seen_indptr, seen_items, first + row)
        seen = np.empty(len(own) + 1, np.int32)
        count = 0
        length = 0
        for item in own:
            count += add(item, seen, count, places) == count
        for item in order:
            if not (len(is_blocked) and is_blocked[item]):
                items[row, length], scores[row, length] = item, item_scores[item]
                length += place_of(item, seen, count, places) == count
                if length == items.shape[1]:
                    break
        lengths[row] = length
