"""Items like the user's own, by their attributes. It can offer items that have no train row."""

from dataclasses import dataclass
from functools import partial
from operator import itemgetter
from typing import Any, ClassVar

import numpy as np
import polars as pl
from scipy.sparse import diags_array

from recs_core.data.interactions import Interactions
from recs_core.data.labels import LabelMatrix, chosen_columns
from recs_core.data.requests import Requests
from recs_core.errors import InputError
from recs_core.numerics.arrays import Arrays, Float32Array, Float64Array, Indices
from recs_core.numerics.kernels import kernel
from recs_core.retrieval.generators.item_to_item import HISTORY_SPACE, MATRIX, ItemToItem, as_arrays
from recs_core.retrieval.item_sets import scratch_places
from recs_core.retrieval.scorers.base import Scorer
from recs_core.retrieval.scorers.dense import sum_rows
from recs_core.retrieval.scorers.factors import FactorScorer
from recs_core.retrieval.scorers.sparse_rows import (
    Csr,
    as_rows,
    count_entries,
    sum_as_row,
    sum_as_set,
)
from recs_core.retrieval.scorers.weighting import Weighting, weigh, weighing_work
from recs_core.retrieval.work import SCATTERED

BY_TERM = tuple(f"term_{part}" for part in MATRIX)


class Content(ItemToItem):
    """An item scores the sum of its cosines with the items of the history."""

    KIND = "Content"
    SPACE: ClassVar[dict[str, list[Any]]] = HISTORY_SPACE
    SCORING_ONLY: ClassVar[set[str]] = {"conceal_top", "half_life", "binary", "only_new"}
    NEEDS_ATTRIBUTES = "items"
    KNOWS_NEW_ITEMS = True

    columns: list[str] | None = None
    """By default the embeddings if there are any, and else all the others."""
    only_new: bool = False
    """Offer only items without a train row."""

    def concealed(self, train: Interactions) -> int:
        return train.n_items - train.new_items if self.only_new else self.conceal_top

    def fit(self, train: Interactions) -> Arrays:
        table = chosen_columns(train.item_attributes, self.columns, self.KIND)
        if not (embeddings := [each.to_numpy() for each in table if each.dtype == pl.Array]):
            return _tf_idf(table)
        if self.columns and len(embeddings) < len(self.columns):
            raise InputError("the `columns` of Content must be all embeddings, or none.")
        vectors = _unit(np.hstack([_unit(np.nan_to_num(each)) for each in embeddings]))
        return {"vectors": vectors.astype(np.float32)}

    def scorer(self, arrays: Arrays, train: Interactions) -> Scorer:
        if (vectors := arrays.get("vectors")) is not None:
            profiles = partial(_dense_profiles, vectors, self.weighting(train))
            return FactorScorer(vectors, np.ascontiguousarray(vectors.T), profiles)
        by_item, by_term = (itemgetter(*parts)(arrays) for parts in (MATRIX, BY_TERM))
        return _TermScorer(self.weighting(train), by_item, by_term)


def _unit(vectors: np.ndarray) -> np.ndarray:
    lengths = np.linalg.norm(vectors := vectors.astype(np.float64), axis=1, keepdims=True)
    return np.asarray(vectors / np.where(lengths > 0, lengths, 1))


def _tf_idf(table: pl.DataFrame) -> Arrays:
    """A term counts once in an item. One that only one item has can match nothing."""
    has = LabelMatrix.of(table, words=True).matrix
    items_with = has.sum(axis=0)
    shared = (items_with > 1) & (items_with < len(table))
    weights = has[:, shared].multiply(np.log(len(table) / items_with[shared])).tocsr()
    lengths = np.sqrt(weights.power(2).sum(axis=1))
    weights = (diags_array(1 / np.where(lengths > 0, lengths, 1)) @ weights).sorted_indices()
    return as_arrays(weights) | dict(zip(BY_TERM, as_arrays(weights.T).values(), strict=True))


def _dense_profiles(
    vectors: Float32Array, weighting: Weighting, requests: Requests, users: slice
) -> Float32Array:
    profiles = np.empty((users.stop - users.start, vectors.shape[1]))
    for request, profile in enumerate(profiles, users.start):
        sum_rows(*weigh(*requests.rows_of(request), weighting), vectors, profile)
    return profiles.astype(np.float32)


@dataclass(frozen=True, eq=False, slots=True)
class _TermScorer(Scorer):
    """Both ways add a user's terms in ascending order, so they agree to the last bit."""

    weighting: Weighting
    by_item: Csr
    by_term: Csr

    def score_all(self, requests: Requests, first: int, out: Float64Array) -> None:
        for request, line in enumerate(out, first):
            terms, weights = self._profile(requests, request)
            order = np.argsort(terms)
            sum_as_row(terms[order], weights[order], as_rows(self.by_term), line)

    def score(self, requests: Requests, request: int, items: Indices) -> Float64Array:
        return _dot(*self._profile(requests, request), self._places, self.by_item, items)

    def work(self, requests: Requests) -> Float64Array:
        items_with = np.diff(self.by_term[0])
        profiles = (self._profile(requests, request)[0] for request in range(requests.count))
        entries = np.array([items_with[terms].sum() for terms in profiles])
        ranking = Scorer.work(self, requests)  # a class with slots has no plain `super()`
        return np.asarray(ranking + weighing_work(requests) + SCATTERED * entries)

    @property
    def _places(self) -> Indices:
        return scratch_places(len(self.by_term[0]))

    def _profile(self, requests: Requests, request: int) -> tuple[Indices, Float64Array]:
        return _profile(*requests.rows_of(request), self.weighting, self.by_item, self._places)


@kernel
def _profile(
    own: Indices, values: Float64Array, weighting: Weighting, by_item: Csr, places: Indices
) -> tuple[Indices, Float64Array]:
    sources, weights = weigh(own, values, weighting)
    rows = as_rows(by_item)
    terms, sums, count = sum_as_set(sources, weights, rows, places, count_entries(sources, rows))
    return terms[:count], sums[:count]


@kernel
def _dot(
    terms: Indices, weights: Float64Array, places: Indices, by_item: Csr, items: Indices
) -> Float64Array:
    indptr, own_terms, own_weights = by_item
    scores = np.zeros(len(items))
    for at, item in enumerate(items):
        for entry in range(indptr[item], indptr[item + 1]):
            place = places[own_terms[entry]]
            if place < len(terms) and terms[place] == own_terms[entry]:
                scores[at] += weights[place] * own_weights[entry]
    return scores
