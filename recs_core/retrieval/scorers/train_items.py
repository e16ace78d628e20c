"""A scorer that knows only the train items, in a catalogue that has others too."""

from dataclasses import dataclass

import numpy as np

from recs_core.data.requests import Requests
from recs_core.numerics.arrays import Float64Array, Indices, Mask
from recs_core.retrieval.candidates import CandidateLists
from recs_core.retrieval.scorers.base import Scorer


@dataclass(frozen=True, eq=False)
class TrainItemsOnly(Scorer):
    """So attributes change none of its lists, and add nothing to the cost of its fit."""

    inner: Scorer

    @property
    def reads_user_ids(self) -> bool:
        return self.inner.reads_user_ids

    def score_all(self, requests: Requests, first: int, out: Float64Array) -> None:
        seen = requests.without_new_items()
        self.inner.score_all(seen, first, scores := np.empty((len(out), seen.n_items)))
        out[:, : seen.n_items], out[:, seen.n_items :] = scores, -np.inf

    def score(self, requests: Requests, request: int, items: Indices) -> Float64Array:
        seen = requests.without_new_items()
        scores = np.full(len(items), -np.inf)
        is_old = items < seen.n_items
        scores[is_old] = self.inner.score(seen, request, items[is_old])
        return scores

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
        seen = requests.without_new_items()
        top = CandidateLists.blank(len(items), width := min(items.shape[1], seen.n_items))
        self.inner.top_k(seen, first, allow_repeats, is_blocked[: seen.n_items], *top)
        items[:, :width], scores[:, :width], lengths[:] = top

    def work(self, requests: Requests) -> Float64Array:
        return self.inner.work(requests.without_new_items())

    def lookup_work(self, requests: Requests, n: int) -> Float64Array:
        return self.inner.lookup_work(requests.without_new_items(), n)
