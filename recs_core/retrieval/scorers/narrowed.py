"""A scorer that sees only a part of each request, or only a part of the catalogue."""

from dataclasses import dataclass

import numpy as np

from recs_core.data.requests import Requests
from recs_core.data.rows import Rows
from recs_core.numerics.arrays import Float64Array, Indices, Int64Array, Mask
from recs_core.numerics.kernels import kernel
from recs_core.retrieval.candidates import CandidateLists
from recs_core.retrieval.scorers.base import Scorer


@dataclass(frozen=True, eq=False)
class Narrowed(Scorer):
    inner: Scorer
    only_context: bool
    only_train_items: bool
    """Then attributes change none of its lists, and add nothing to the cost of its fit."""
    is_usable: Mask | None
    """The items that tell it anything. A request with none gets an empty list, and not filler."""

    @property
    def reads_user_ids(self) -> bool:
        return self.inner.reads_user_ids

    def score_all(self, requests: Requests, first: int, out: Float64Array) -> None:
        given = self._given(requests)
        self.inner.score_all(given, first, scores := np.empty((len(out), given.n_items)))
        out[:, : given.n_items], out[:, given.n_items :] = scores, -np.inf
        out[self._are_cold(given, first, len(out))] = -np.inf

    def score(self, requests: Requests, request: int, items: Indices) -> Float64Array:
        given = self._given(requests)
        scores = np.full(len(items), -np.inf)
        if not self._are_cold(given, request, 1)[0]:
            is_known = items < given.n_items
            scores[is_known] = self.inner.score(given, request, items[is_known])
        return scores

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
        given = self._given(requests)
        seen = seen.without_new_items() if self.only_train_items else seen
        is_blocked = is_blocked[: given.n_items]
        if (width := given.n_items) >= items.shape[1]:
            self.inner.top_k(given, first, seen, is_blocked, items, scores, lengths)
        else:
            top = CandidateLists.blank(len(items), width)
            self.inner.top_k(given, first, seen, is_blocked, *top)
            items[:, :width], scores[:, :width], lengths[:] = top
        lengths[self._are_cold(given, first, len(lengths))] = 0

    def work(self, requests: Requests) -> Float64Array:
        return self.inner.work(self._given(requests))

    def lookup_work(self, requests: Requests, n: int) -> Float64Array:
        return self.inner.lookup_work(self._given(requests), n)

    def _given(self, requests: Requests) -> Requests:
        requests = requests.context if self.only_context else requests
        return requests.without_new_items() if self.only_train_items else requests

    def _are_cold(self, given: Requests, first: int, count: int) -> Mask:
        if self.is_usable is None:
            return np.zeros(count, bool)
        return _are_cold(given.indptr[first : first + count + 1], given.items, self.is_usable)


@kernel
def _are_cold(indptr: Int64Array, items: Indices, is_usable: Mask) -> Mask:
    are_cold = np.ones(len(indptr) - 1, np.bool_)
    for request in range(len(are_cold)):
        for item in items[indptr[request] : indptr[request + 1]]:
            if is_usable[item]:
                are_cold[request] = False
                break
    return are_cold
