"""The best-sellers among users like this one. It needs a profile, and no history."""

from collections.abc import Collection
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np
from pydantic import Field
from scipy.sparse import csr_array, diags_array

from recs_core.data.attributes import ID, Attributes
from recs_core.data.interactions import Interactions
from recs_core.data.labels import LabelMatrix, chosen_columns
from recs_core.data.requests import Requests
from recs_core.numerics.arrays import Arrays, Float64Array, Indices, offsets
from recs_core.retrieval.generators.base import Generator
from recs_core.retrieval.scorers.base import Scorer
from recs_core.retrieval.scorers.dense import sum_rows, sum_rows_at

_MOST_SEGMENTS = 500
_MOST_ITEMS = 10_000


class SegmentPopular(Generator):
    """The share of a segment's users who have the item, averaged over the user's segments.

    Each segment gets `shrink` more users who are like everyone, so a small one counts for little.
    """

    KIND = "SegmentPopular"
    SPACE: ClassVar[dict[str, list[Any]]] = {"shrink": [3, 100, 1000]}
    NEEDS_ATTRIBUTES = "users"
    NEEDS_USER = True

    columns: list[str] | None = None
    shrink: float = Field(default=20, gt=0)

    @property
    def personal(self) -> bool:
        return False

    def fitted_rows(self, train: Interactions) -> Interactions:
        return self.visible_rows(train)  # a segment is made of users

    def fit(self, train: Interactions) -> Arrays:
        users = (train.attributes or Attributes()).users
        table = train.user_attributes if users is None else users
        profiles = LabelMatrix.of(chosen_columns(table, self.columns, self.KIND)).matrix
        rows = train.take(train.positions(table[ID]), table[ID])
        sizes = profiles.T @ (rows.lengths > 0)
        largest = np.sort(np.argsort(-sizes, kind="stable")[: min(_MOST_SEGMENTS, sum(sizes > 1))])
        profiles = csr_array(profiles[:, largest])
        sizes = sizes[largest]
        items = np.sort(train.most_popular(_MOST_ITEMS))
        overall = train.popularity / train.n_users
        counts = (rows.by_item(binary=True)[items] @ profiles).T
        shares = diags_array(1 / (sizes + self.shrink)) @ (
            counts.toarray() + self.shrink * overall[items]
        )
        return {
            "indptr": profiles.indptr.astype(np.int32),
            "segments": profiles.indices.astype(np.int32),
            "items": items,
            "shares": np.ascontiguousarray(shares, np.float32),
            "overall": overall,
        }

    def without_users(
        self, arrays: Arrays, user_ids: Collection[str], train: Interactions
    ) -> Arrays:
        users = (train.attributes or Attributes()).users
        if users is None or (keep := ~users[ID].is_in(list(user_ids)).to_numpy()).all():
            return arrays
        lengths = np.diff(arrays["indptr"])
        return arrays | {
            "indptr": offsets(lengths[keep]).astype(np.int32),
            "segments": arrays["segments"][np.repeat(keep, lengths)],
        }

    def scorer(self, arrays: Arrays, train: Interactions) -> Scorer:
        columns = np.full(train.n_items, -1, np.int32)
        columns[arrays["items"]] = np.arange(len(arrays["items"]))
        return _BySegment(arrays, columns, (train.attributes or Attributes()).user_rows)


@dataclass(frozen=True, eq=False)
class _BySegment(Scorer):
    """A user without a segment, or an item that is too rare to be modelled, goes by everyone."""

    reads_user_ids = True

    arrays: Arrays
    columns: Indices
    """Each item's in `shares`, or -1."""
    user_rows: dict[str, int]

    def score_all(self, requests: Requests, first: int, out: Float64Array) -> None:
        out[:], shares = self.arrays["overall"], np.empty(len(self.arrays["items"]))
        for request, line in enumerate(out, first):
            if profile := self._profile(requests, request):
                sum_rows(*profile, self.arrays["shares"], shares)
                line[self.arrays["items"]] = shares

    def score(self, requests: Requests, request: int, items: Indices) -> Float64Array:
        scores = self.arrays["overall"].take(items)
        columns = self.columns.take(items)
        if profile := self._profile(requests, request):
            scores[columns >= 0] = sum_rows_at(
                *profile, self.arrays["shares"], columns[columns >= 0]
            )
        return np.asarray(scores)

    def _profile(self, requests: Requests, request: int) -> tuple[Indices, Float64Array] | None:
        if (row := self.user_rows.get(requests.user_ids[request])) is None:
            return None
        own = self.arrays["segments"][slice(*self.arrays["indptr"][row : row + 2])]
        return (own, np.full(len(own), 1 / len(own))) if len(own) else None
