"""Each generator's scores against its formula, written out densely."""

import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose

from recs_core import Interactions
from recs_core.retrieval.generators import GENERATORS, Model


@pytest.fixture(scope="module")
def train(random_log):
    return random_log(70, 30, 900)


def fit(train, kind, **settings):
    return Model.fit(GENERATORS.parse({"kind": kind, **settings}), train)


def scores(train, kind, **settings):
    out = np.full((train.n_users, train.n_items), np.nan)
    fit(train, kind, **settings).scorer(train).score_all(train, 0, out)
    return out


def sequences(train):
    return np.split(train.items, train.indptr[1:-1])


def dense(train, values=None):
    r = np.zeros((train.n_users, train.n_items))
    np.add.at(r, (train.groups(), train.items), train.values if values is None else values)
    return r


def fading(train, half_life, window=np.inf):
    ages = np.concatenate([np.arange(len(items))[::-1] for items in sequences(train)])
    return 0.5 ** (ages / half_life) * (ages < window)


def largest(matrix, k):
    """Each row's k largest, the lower index first."""
    places = np.argsort(np.argsort(-matrix, axis=1, kind="stable"), axis=1)
    return matrix * (places < k)


def ease(r, l2):
    p = np.linalg.inv(r.T @ r + l2 * np.eye(r.shape[1]))
    return np.eye(len(p)) - p / p.diagonal()


def item_knn(r, k, shrink=0):
    g = r.T @ r
    s = g / (np.outer(np.sqrt(g.diagonal()), np.sqrt(g.diagonal())) + shrink)
    np.fill_diagonal(s, 0)
    return largest(s, k).T


def bm25(r, k, k1=1.2, b=0.75):
    idf = np.log(r.shape[1]) - np.log(1 + (r > 0).sum(axis=1, keepdims=True))
    length = 1 - b + b * r.sum(axis=0) / r.sum(axis=0).mean()
    w = idf * r * (k1 + 1) / (k1 * length + r)
    return largest(w.T @ w, k)


def rp3beta(r, k, alpha=1, beta=0.6):
    pop = (r > 0).sum(axis=0)
    w = ((r > 0) / pop).T ** alpha @ (r / r.sum(axis=1, keepdims=True)) ** alpha / pop**beta
    np.fill_diagonal(w, 0)
    w = largest(w, k)
    return largest((w / w.sum(axis=1, keepdims=True)).T, k).T


def graph_filter(r, k, source=0.6, target=0.3, user=1):
    items, users = r.sum(axis=0), r.sum(axis=1)
    w = np.diag(items**-source) @ r.T @ np.diag(users**-user) @ r @ np.diag(items**-target)
    np.fill_diagonal(w, 0)
    return largest(w, k)


WEIGHTS = {
    "GraphFilter": graph_filter,
    "EASE": ease,
    "ItemKNN": item_knn,
    "BM25": bm25,
    "RP3Beta": rp3beta,
}


@pytest.mark.parametrize(
    ("kind", "settings"),
    [
        ("EASE", {"l2": 40}),
        ("ItemKNN", {"k": 5, "shrink": 20}),
        ("ItemKNN", {"k": 99}),
        ("BM25", {"k": 5}),
        ("BM25", {"k": 99, "k1": 9, "b": 0.3}),
        ("GraphFilter", {"k": 5}),
        ("GraphFilter", {"k": 99, "source": 0.2, "target": 0.7, "user": 0.5}),
        ("RP3Beta", {"k": 5}),
        ("RP3Beta", {"k": 99, "alpha": 0.5, "beta": 0.2}),
    ],
)
def test_a_history_is_multiplied_by_the_published_weights(train, kind, settings):
    r, close = dense(train), 1e-5 if kind == "EASE" else 1e-10
    weights = WEIGHTS[kind](r, **settings)
    assert_allclose(scores(train, kind, **settings), r @ weights, atol=close)
    faded = dense(train, train.values * fading(train, 3))
    assert_allclose(scores(train, kind, half_life=3, **settings), faded @ weights, atol=close)


def test_binary_counts_every_pair_as_one(train):
    r = np.sign(dense(train))
    assert_allclose(scores(train, "EASE", binary=True), r @ ease(r, 500), atol=1e-6)


@pytest.mark.parametrize("kind", ["ItemKNN", "BM25", "RP3Beta"])
def test_a_tie_for_the_last_neighbour_goes_to_the_lower_index(log, kind):
    train = log(u1="a b c d e", u2="a", u3="b", u4="c", u5="d", u6="e", u7="x y")
    r = dense(train)
    assert_allclose(scores(train, kind, k=2), r @ WEIGHTS[kind](r, k=2))


def test_neighbours_are_the_same_when_found_in_blocks(train, monkeypatch):
    monkeypatch.setattr("recs_core.retrieval.generators.neighbours._BLOCK_ITEMS", 7)
    assert_allclose(scores(train, "ItemKNN", k=5), dense(train) @ item_knn(dense(train), 5))


def test_ease_models_only_the_most_popular_of_many_items(random_log):
    train = random_log(80, 700, 5000)
    r = dense(train)
    kept = np.argsort(-(r > 0).sum(axis=0), kind="stable")[:600]
    expected = np.zeros_like(r)
    expected[:, kept] = r[:, kept] @ ease(r[:, kept], 50)
    assert_allclose(scores(train, "EASE", l2=50, max_items=600), expected, atol=1e-5)


def test_co_visitation_sums_nearby_pairs_by_direction(train):
    pairs = np.zeros((30, 30))
    for items in sequences(train):
        for at, item in enumerate(items):
            for gap, later in enumerate(items[at + 1 : at + 5]):
                pairs[item, later] += 0.5 ** (gap / 2)
    pop = (dense(train) > 0).sum(axis=0)
    weights = (pairs + 0.3 * pairs.T) / np.outer(pop, pop) ** 0.4 * (1 - np.eye(30))
    got = scores(train, "CoVisitation", window=4, pair_half_life=2, backward=0.3, damping=0.4, k=9)
    assert_allclose(got, dense(train, fading(train, 5)) @ largest(weights, 9))


@pytest.mark.parametrize("horizon", [0, 2])
def test_next_item_is_a_ridge_regression_on_explicit_windows(train, horizon):
    ahead = 0.5 ** (np.arange(4) / horizon) if horizon else np.ones(1)
    marks, x, y = np.eye(30), [], []
    for items in sequences(train):
        for at in range(1, len(items)):
            before, after = items[:at][::-1][:4], items[at : at + len(ahead)]
            x.append(0.5 ** (np.arange(len(before)) / 3) @ marks[before])
            y.append(ahead[: len(after)] / ahead.sum() @ marks[after])
    x, y = np.array(x), np.array(y)
    weights = np.linalg.solve(x.T @ x + 7 * marks, x.T @ y)
    got = scores(train, "NextItem", window=4, half_life=3, l2=7, horizon=horizon)
    assert_allclose(got, dense(train, fading(train, 3, window=4)) @ weights, atol=1e-6)


def test_als_converges_to_the_exact_solves_on_both_sides(train):
    def solve(r, y):
        rows = [(1 + 2 * row, row > 0) for row in r]
        return np.array(
            [np.linalg.solve(y.T * c @ y + 9 * np.eye(5), y.T * c @ p) for c, p in rows]
        )

    settings = {"factors": 5, "l2": 9, "alpha": 2, "binary": False, "iterations": 300}
    items = fit(train, "ALS", **settings).arrays["items"].astype(float)
    users = solve(dense(train), items)
    assert np.linalg.matrix_rank(items, tol=0.1) == 5
    assert_allclose(scores(train, "ALS", **settings), users @ items.T, atol=1e-4)
    assert_allclose(items, solve(dense(train).T, users), atol=5e-3)


def test_most_popular_counts_distinct_users(log):
    assert scores(log(u1="a:9 a b", u2="b"), "MostPopular").tolist() == [[1, 2], [1, 2]]


def test_trending_halves_a_row_for_each_period_before_the_last(log):
    got = scores(log(u1="a b c", u2="b:9"), "Trending", days=1 / 86_400)
    assert_allclose(got, [[0.25, 0.75, 1]] * 2)


def test_buy_again_weighs_own_items_by_recency_and_popularity(log):
    got = scores(log(u1="a b a", u2="b c"), "BuyAgain", half_life=1, popularity=2)
    assert_allclose(got, [[1.25, 0.5 * 4, 0], [0, 0.5 * 4, 1]])


def recency(train, days):
    last = train.times[train.indptr[1:] - 1]
    return 0.5 ** ((train.times.max() - last) / (days * 86_400e9))


def test_co_occurrence_is_the_share_of_an_items_recent_groups_that_hold_the_other(train):
    r = (dense(train) > 0) * 1.0
    weighted = r * (recency(train, 4) / r.sum(axis=1) ** 0.7)[:, None]
    totals = weighted.sum(axis=0)
    shares = weighted.T @ r / totals[:, None] / totals**0.2
    found = scores(train, "CoOccurrence", days=4, length_damping=0.7, damping=0.2, k=9)
    assert_allclose(found, r @ largest(shares, 9))


@pytest.mark.parametrize("shape", [(70, 30, 900), (40, 300, 900)], ids=["many users", "few users"])
def test_ease_counts_recent_groups_more(random_log, shape):
    train = random_log(*shape)
    r = dense(train)
    weights = ease(r * np.sqrt(recency(train, 4))[:, None], 20)
    assert_allclose(scores(train, "EASE", days=4, l2=20), r @ weights, atol=1e-4)


def test_a_walk_is_a_power_of_the_steps_between_nearby_rows(train):
    pairs, rows = np.zeros((train.n_items,) * 2), np.zeros(train.n_items)
    for items, weight in zip(sequences(train), recency(train, 4), strict=True):
        np.add.at(rows, items, weight)
        for at, source in enumerate(items):
            for distance, target in enumerate(items[at + 1 : at + 21]):
                pairs[source, target] += weight * 0.5**distance
                pairs[target, source] += weight * 0.5**distance * 0.7
    np.fill_diagonal(pairs, 0)
    moves = pairs / rows**0.3
    step = 0.4 * np.eye(len(rows)) + 0.6 * moves / moves.sum(axis=1, keepdims=True)
    expected = dense(train, fading(train, 1.5)) @ np.linalg.matrix_power(step, 3)
    assert_allclose(scores(train, "Walk", days=4), expected)


@pytest.mark.parametrize("kind", ["EASE", "ItemKNN", "ALS", "NextItem", "MostPopular"])
def test_a_fit_on_sessions_is_the_fit_on_a_log_whose_users_they_are(train, kind):
    rows = train.to_rows().with_columns(session=pl.col("time") // (25 * 86_400 * 10**9))
    as_users = rows.select(
        "item", "value", "time", user=pl.format("{} {}", pl.col("user").str.zfill(3), "session")
    )
    on_sessions = fit(Interactions.from_rows(rows), kind, rows="sessions").arrays
    for name, array in fit(Interactions.from_rows(as_users), kind).arrays.items():
        assert_allclose(on_sessions[name], array)
