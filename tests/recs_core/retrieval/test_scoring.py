"""Every short cut gives the lists and scores of a score for every item, which is the oracle."""

import numpy as np
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.sparse import csr_array

from recs_core import Interactions
from recs_core.data.item_filter import ItemFilter
from recs_core.data.requests import Requests
from recs_core.numerics.arrays import offsets
from recs_core.retrieval.candidates import CandidateLists
from recs_core.retrieval.generators import GENERATORS, Model, neighbours
from recs_core.retrieval.generators.windows import window_sums
from recs_core.retrieval.scorers.base import Scorer
from recs_core.retrieval.scorers.long_rows import LongRowScorer, find_heads
from recs_core.retrieval.scorers.sparse import SparseScorer
from recs_core.retrieval.scorers.sparse_rows import SparseProduct, csr_parts
from recs_core.retrieval.scorers.weighting import weigh

NO_MASK = np.empty(0, bool)


def assert_as_dense(scorer, histories, n, repeats, is_blocked):
    found = []
    for top_k in (type(scorer).top_k, Scorer.top_k):
        lists = CandidateLists.blank(histories.n_users, min(n, histories.n_items))
        seen = ItemFilter(allow_repeats=repeats).seen(Requests.of_train_users(histories))
        top_k(scorer, histories, 0, seen, is_blocked, *lists)
        filled = lists.filled()
        found.append(
            [a.tolist() for a in (lists.lengths, lists.items[filled], lists.scores[filled])]
        )
    assert found[0] == found[1]
    some = np.arange(histories.n_items, dtype=np.int32)[::-3].copy()
    assert (
        scorer.score(histories, 1, some).tolist()
        == Scorer.score(scorer, histories, 1, some).tolist()
    )


@given(
    seed=st.integers(0, 10**6),
    n=st.sampled_from([1, 5, 60, 3000]),
    neighbours=st.sampled_from([2, 30, 400]),
    lowest=st.sampled_from([-3, -1, 1]),
    repeats=st.booleans(),
    blocks=st.booleans(),
)
def test_ties_filler_negative_scores_and_sums_that_cancel(
    seed, n, neighbours, lowest, repeats, blocks
):
    random, size = np.random.default_rng(seed), 2000
    lengths = [1, 4, 12, 0]
    items = random.integers(20, size=sum(lengths), dtype=np.int32)
    ids = [pl.Series(range(count)).cast(str) for count in (len(lengths), size)]
    histories = Interactions(*ids, offsets(lengths), items, np.ones(len(items)))
    pairs = random.integers(
        [[20], [8 * neighbours if neighbours < 99 else size]], size=(2, 20 * neighbours)
    )
    values = random.integers(lowest, 3, pairs.shape[1]).astype(float)
    scorer = SparseScorer(
        (False, 0.0, 0), csr_parts(csr_array((values, tuple(pairs)), (size, size)))
    )
    assert_as_dense(scorer, histories, n, repeats, random.random(size) < 0.2 if blocks else NO_MASK)


@given(
    seed=st.integers(0, 10**6),
    n=st.sampled_from([1, 20, 100, 600]),
    hubs_weigh=st.sampled_from([0.001, 0.1, 1]),
    repeats=st.booleans(),
    blocks=st.booleans(),
)
def test_rows_as_long_as_the_catalogue(seed, n, hubs_weigh, repeats, blocks):
    random, size, lengths = np.random.default_rng(seed), 12_000, [1, 3, 8, 20, 0]
    weights = np.zeros((20, size))
    for row, entries in enumerate([size, 9000, 600, *[40] * 17]):
        steps = random.integers(1, random.choice([4, 10**6]), entries)  # few steps make ties
        scale = hubs_weigh if entries > 40 else 1
        weights[row, random.choice(size, entries, replace=False)] = scale * steps / steps.max()
    (matrix := csr_array(weights)).resize(size, size)
    heads = tuple(find_heads(csr_parts(matrix)).values())
    assert heads[0].tolist() == [0, 1, 2]
    items = (20 * random.random(sum(lengths)) ** 2).astype(np.int32)
    ids = [pl.Series(range(count)).cast(str) for count in (len(lengths), size)]
    histories = Interactions(*ids, offsets(lengths), items, random.random(len(items)) + 0.5)
    scorer = LongRowScorer((False, 0.0, 0), csr_parts(matrix), heads)
    assert_as_dense(scorer, histories, n, repeats, random.random(size) < 0.2 if blocks else NO_MASK)


@pytest.fixture(scope="module")
def sparse_log(random_log):
    return random_log(users=500, items=900, rows=2500)


@pytest.mark.parametrize("repeats", [False, True])
@pytest.mark.parametrize(
    "settings",
    [
        *({"kind": k} for k in GENERATORS.kinds if k not in ("Custom", "Imported", "Sequence")),
        pytest.param({"kind": "Sequence", "epochs": 1}, marks=pytest.mark.slow),
        {"kind": "ALS", "l2": 0.1, "factors": 7},
        {"kind": "EASE", "max_items": 60, "l2": 2},
        {"kind": "ItemKNN", "half_life": 2},
    ],
    ids=str,
)
def test_every_generator_ranks_as_if_it_scored_every_item(sparse_log, settings, repeats):
    scorer = Model.fit(GENERATORS.parse(settings), sparse_log).scorer(sparse_log)
    for n, is_blocked in [(20, NO_MASK), (700, np.arange(sparse_log.n_items) % 7 == 0)]:
        assert_as_dense(scorer, sparse_log.span(slice(0, 70)), n, repeats, is_blocked)


@pytest.mark.parametrize("keep_diagonal", [False, True])
@pytest.mark.parametrize("windows", [False, True])
def test_neighbours_are_the_largest_of_each_dense_row(
    sparse_log, monkeypatch, windows, keep_diagonal
):
    monkeypatch.setattr(neighbours, "_BLOCK_ITEMS", 300)
    product = SparseProduct.of(sparse_log.by_item(), sparse_log.matrix)
    product = window_sums(sparse_log, np.array([[0.5, 1, 0, 2, 1]])) if windows else product
    norms = np.sqrt(sparse_log.popularity)
    dense = product.dense(slice(0, product.size)) / (np.outer(norms, norms) + 3)
    np.fill_diagonal(dense, dense.diagonal() * keep_diagonal)
    np.put_along_axis(dense, np.argsort(-dense, kind="stable")[:, 5:], 0, axis=1)
    nearest = neighbours.Similarities(product, norms, 3.0, keep_diagonal).nearest(5)
    assert np.array_equal(nearest.toarray(), dense)


@given(st.lists(st.integers(0, 9) | st.integers(0, 2**31 - 1), max_size=40))
def test_a_history_is_sorted_with_its_repeats_summed(items):
    values = np.arange(1.0, len(items) + 1)
    distinct, sums = weigh(np.array(items, np.int32), values, (False, 0.0, 0))
    assert distinct.tolist() == sorted(set(items))
    assert sums.tolist() == [values[np.equal(items, item)].sum() for item in distinct]
