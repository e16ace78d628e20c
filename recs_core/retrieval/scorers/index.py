"""The top of a dot product, from Faiss's inverted file: only the nearest clusters are scored."""

import math
from dataclasses import dataclass
from functools import cached_property

import faiss
import numpy as np
from numpy.typing import NDArray

from recs_core.data.requests import Requests
from recs_core.data.rows import Rows
from recs_core.limits import thread_count
from recs_core.numerics.arrays import Float32Array, Float64Array, Indices, Mask
from recs_core.retrieval.scorers.factors import FactorScorer
from recs_core.retrieval.top_k import leave_out, seen_by, top_k_of_candidates, top_k_of_row
from recs_core.retrieval.work import CALL

_LONGEST_SHARE = 0.1
"""How many of the longest vectors are always scored, as a share of the items searched."""
_CALLS = 10
"""About how many calls into Faiss and NumPy a search makes."""


def build_index(items: Float32Array) -> NDArray[np.uint8]:
    clusters = f"IVF{math.isqrt(len(items))},Flat"
    index = faiss.index_factory(items.shape[1], clusters, faiss.METRIC_INNER_PRODUCT)
    faiss.extract_index_ivf(index).cp.min_points_per_centroid = 1
    faiss.omp_set_num_threads(thread_count())
    index.train(items)
    index.add(items)
    return np.asarray(faiss.serialize_index(index))


def open_index(stored: NDArray[np.uint8], share: float) -> faiss.IndexIVF:
    index = faiss.deserialize_index(stored)
    assert isinstance(index, faiss.IndexIVF)
    index.nprobe = math.ceil(share * index.nlist)
    return index


@dataclass(frozen=True, eq=False, kw_only=True)
class IndexScorer(FactorScorer):
    """Every score is the exact one. A list may lack items. Past its clusters, others follow."""

    index: faiss.IndexIVF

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
        bits = np.packbits(~is_blocked, bitorder="little")
        allowed = faiss.IDSelectorBitmap(bits) if is_blocked.any() else None  # type: ignore[call-arg, arg-type]
        search = faiss.SearchParametersIVF(nprobe=self.index.nprobe, sel=allowed)  # type: ignore[call-arg]
        longest = self._longest[~is_blocked[self._longest]] if allowed else self._longest
        # One user at a time, or Faiss would round differently in a batch.
        for row, user in enumerate(self._users(requests, first, len(items))):
            own = seen_by(seen.indptr, seen.items, first + row)
            found = self.index.search(user[None], items.shape[1] + len(own), params=search)[1][0]
            found = np.setdiff1d(np.append(found[found >= 0], longest), own).astype(np.int32)
            exact = self._score(user, found)
            length = top_k_of_candidates(found, exact, -np.inf, items[row], scores[row])
            if length < items.shape[1]:
                line = np.empty((1, len(self.items)))
                self.score_all(requests, first + row, line)
                leave_out(line[0], np.append(own, found), is_blocked)
                length += top_k_of_row(line[0], items[row, length:], scores[row, length:])
            lengths[row] = length

    def work(self, requests: Requests) -> Float64Array:
        searched = len(self.items) * self.index.nprobe / self.index.nlist
        compared = self.index.nlist + searched + len(self._longest)
        return np.full(requests.count, compared * self.items.shape[1] + _CALLS * CALL)

    @cached_property
    def _longest(self) -> Indices:
        """A long vector scores high for many users, whichever cluster its direction puts it in."""
        count = int(_LONGEST_SHARE * len(self.items) * self.index.nprobe / self.index.nlist)
        lengths = np.einsum("if,if->i", self.items, self.items)
        return np.argsort(-lengths, kind="stable")[:count].astype(np.int32)
