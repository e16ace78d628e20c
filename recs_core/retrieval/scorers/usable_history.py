"""A scorer whose model can make nothing of some items, and so of a history that has no other."""

from dataclasses import dataclass

import numpy as np

from recs_core.data.requests import Requests
from recs_core.numerics.arrays import Float64Array, Indices, Int64Array, Mask
from recs_core.numerics.kernels import kernel
from recs_core.retrieval.scorers.base import Scorer


@dataclass(frozen=True, eq=False)
class UsableHistoryOnly(Scorer):
    """Such a request gets an empty list, as one without a history does, and not one of filler."""

    inner: Scorer
    is_usable: Mask

    @property
    def reads_user_ids(self) -> bool:
        return self.inner.reads_user_ids

    def score_all(self, requests: Requests, first: int, out: Float64Array) -> None:
        self.inner.score_all(requests, first, out)
        out[self._are_cold(requests, first, len(out))] = -np.inf

    def score(self, requests: Requests, request: int, items: Indices) -> Float64Array:
        if self._are_cold(requests, request, 1)[0]:
            return np.full(len(items), -np.inf)
        return self.inner.score(requests, request, items)

    def top_k(
        self,
        requests: Requests,
        first: int,
        allow_repeats: bool,
        is_blocked: Mask,
        items: Indices,
        scores: Float64Array,
        lengths: Indices,
    ) -> None:
        self.inner.top_k(requests, first, allow_repeats, is_blocked, items, scores, lengths)
        lengths[self._are_cold(requests, first, len(lengths))] = 0

    def work(self, requests: Requests) -> Float64Array:
        return self.inner.work(requests)

    def lookup_work(self, requests: Requests, n: int) -> Float64Array:
        return self.inner.lookup_work(requests, n)

    def _are_cold(self, requests: Requests, first: int, count: int) -> Mask:
        return _are_cold(requests.indptr[first : first + count + 1], requests.items, self.is_usable)


@kernel
def _are_cold(indptr: Int64Array, items: Indices, is_usable: Mask) -> Mask:
    are_cold = np.ones(len(indptr) - 1, np.bool_)
    for request in range(len(are_cold)):
        for item in items[indptr[request] : indptr[request + 1]]:
            if is_usable[item]:
                are_cold[request] = False
                break
    return are_cold
