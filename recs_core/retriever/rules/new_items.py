"""The items that have just become available, in the best order for a request.

Those most like what it knows come first, by their attributes. Early sales order the others.
"""

from operator import itemgetter
from typing import TypeAlias

import numpy as np
import polars as pl
from scipy.sparse import csr_array

from recs_core.data.attributes import AVAILABLE, ID
from recs_core.data.durations import NEVER, nanoseconds
from recs_core.data.interactions import Interactions
from recs_core.data.rules import NewItems
from recs_core.numerics.arrays import (
    NO_INDICES,
    Arrays,
    Float32Array,
    Indices,
    Int64Array,
    descending,
)
from recs_core.numerics.kernels import kernel
from recs_core.retrieval.generators.content import BY_TERM, Content
from recs_core.retrieval.generators.item_to_item import MATRIX
from recs_core.retrieval.scorers.dense import sum_rows
from recs_core.retrieval.scorers.sparse_rows import (
    Csr,
    as_rows,
    count_entries,
    csr_parts,
    sum_as_set,
)
from recs_core.retrieval.top_k import top_k_of_candidates

Likeness: TypeAlias = tuple[Csr, Csr, Float32Array]
"""Items × terms, and terms × new items; or else every item's embedding."""

_LATEST_ROWS = 50
_NO_MATRIX: Csr = (NO_INDICES, NO_INDICES, np.empty(0))
_NO_VECTORS = np.empty((0, 0), np.float32)


def fit_new_items(rule: NewItems, train: Interactions, ineligible: Indices) -> Arrays:
    now = train.end if train.now is None else train.now
    since = _available_since(train)
    is_new = (since >= now - round(rule.days * nanoseconds("1d"))) & (since <= now)
    is_new[ineligible] = False
    new = np.flatnonzero(is_new)
    new = new[descending(train.popularity[new])].astype(np.int32)
    arrays: Arrays = {"items": new, "slots": np.array(rule.slots)}
    if train.item_attributes.width == 1 or not len(new):
        return arrays
    content = Content().fit(train)
    if "vectors" in content:
        return arrays | content
    indptr, terms, weights = itemgetter(*MATRIX)(content)
    by_item = csr_array((weights, terms, indptr), (train.n_items, terms.max(initial=0) + 1))
    by_term = csr_parts(by_item[new].T.tocsr())
    return arrays | dict(zip((*MATRIX, *BY_TERM), (indptr, terms, weights, *by_term), strict=True))


def _available_since(train: Interactions) -> Int64Array:
    """From the item table, or else an item's first row."""
    assert train.times is not None
    since = np.full(train.n_items, NEVER)
    np.minimum.at(since, train.items, train.times)
    table = train.attributes.items if train.attributes else None
    if table is None or AVAILABLE not in table:
        return since
    stated = train.item_ids.to_frame(ID).join(
        table[ID, AVAILABLE], ID, "left", maintain_order="left"
    )
    return stated[AVAILABLE].fill_null(pl.Series(since)).to_numpy()


def likeness_of(arrays: Arrays) -> Likeness:
    if BY_TERM[0] not in arrays:
        return _NO_MATRIX, _NO_MATRIX, arrays.get("vectors", _NO_VECTORS)
    return itemgetter(*MATRIX)(arrays), itemgetter(*BY_TERM)(arrays), _NO_VECTORS


@kernel
def most_alike(own: Indices, new: Indices, likeness: Likeness, places: Indices) -> Indices:
    """Those of the `new` items that are at all like the latest of these, as places in `new`."""
    by_item, by_term, vectors = likeness
    own = own[-_LATEST_ROWS:]
    ones = np.ones(len(own))
    if len(vectors):
        profile = np.empty(vectors.shape[1])
        sum_rows(own, ones, vectors, profile)
        alike, count = np.arange(len(new)).astype(np.int32), len(new)
        scores = np.zeros(count)
        for at in range(count):
            for factor in range(len(profile)):
                scores[at] += profile[factor] * vectors[new[at], factor]
    elif len(by_item[0]):
        item_rows, term_rows = as_rows(by_item), as_rows(by_term)
        terms, weights, count = sum_as_set(
            own, ones, item_rows, places, count_entries(own, item_rows)
        )
        room = min(count_entries(terms[:count], term_rows), len(new))
        alike, scores, count = sum_as_set(terms[:count], weights, term_rows, places, room)
    else:
        return new[:0]
    best = np.empty(count, np.int32)
    found = top_k_of_candidates(alike, scores[:count], 1e-12, best, np.empty(count)) if count else 0
    return best[:found]
