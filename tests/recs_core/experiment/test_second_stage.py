import pickle
from datetime import datetime, timedelta

import numpy as np
import polars as pl
import pytest
from scipy.stats import ttest_rel

import recs_core
from recs_core import InputError
from recs_core.evaluation.outcomes import Outcomes
from recs_core.evaluation.top_lists import TopLists

pytestmark = pytest.mark.slow

CUT = datetime(2024, 3, 11)
SETTINGS = {
    "suite": "none",
    "budgets": [8, 30],
    "generators": {"ItemKNN": {}, "Trending": {"days": 3}},
    "merges": [{"method": "rrf", "members": ["ItemKNN", "Trending"], "name": "Fused"}],
    "split": {"kind": "time-cut", "date": CUT, "horizon": "14d"},
    "allow_repeats": True,
    "ranker": {"top": 5, "retrievers": ["ItemKNN", "Fused"], "params": {"num_iterations": 40}},
}
OWN = """
import numpy as np


class Backwards:
    def fit(self, features, labels, lengths):
        assert len(features) == len(labels) == lengths.sum()
        return {"sign": np.ones(1)}

    def score(self, model, features):
        return %s
"""


@pytest.fixture(scope="module")
def results(orders, products, customers):
    return recs_core.benchmark(orders, items=products, users=customers, **SETTINGS)


@pytest.fixture(scope="module")
def by_hand(results, orders):
    """Each held-out user's metrics, from the lists that are served."""
    held = orders.filter(pl.col("time") >= CUT).group_by("user").agg(pl.col("item").unique())
    known, rows = set(orders.filter(pl.col("time") < CUT)["user"]), []
    for name, n in results.ranked["retriever", "budget"].unique().rows():
        retriever = results.retriever(name, with_ranker=True)
        for user, answers in held.sort("user").rows():
            items = retriever.retrieve(user, n).item_ids
            gains = [
                1 / np.log2(rank + 2) for rank, item in enumerate(items[:5]) if item in answers
            ]
            ideal = sum(1 / np.log2(rank + 2) for rank in range(min(5, len(answers))))
            ceiling = len(set(items) & set(answers)) / len(answers)
            figures = (len(gains) / len(answers), sum(gains) / ideal, ceiling)
            rows.append((name, n, "all" if user in known else "cold", *figures))
    columns = ["retriever", "budget", "segment", "recall", "ndcg", "ceiling"]
    return pl.DataFrame(rows, columns, orient="row")


def test_the_table_has_the_metrics_of_the_served_lists(results, by_hand):
    means = by_hand.group_by("retriever", "budget", "segment").mean().rows(named=True)
    assert {row["retriever"] for row in means} >= {"ItemKNN", "Fused", "MostPopular"}
    for row in means:
        cell = results.ranked.filter(
            **{key: row[key] for key in ("retriever", "budget", "segment")}
        )
        recall, ndcg = (cell.filter(metric=name).row(0, named=True) for name in ("recall", "ndcg"))
        found = (recall["ranked"], ndcg["ranked"], recall["ceiling"])
        assert found == pytest.approx((row["recall"], row["ndcg"], row["ceiling"]))


def test_unranked_is_the_first_stages_own_top(results, orders, products, customers):
    first = recs_core.benchmark(orders, **SETTINGS | {"ranker": False, "budgets": [5]}).metrics
    for metric in ("recall", "ndcg", "precision", "hit_rate"):
        where = {"retriever": "ItemKNN", "segment": "all", "metric": metric}
        unranked = results.ranked.filter(budget=30, **where)["unranked"].item()
        assert unranked == pytest.approx(first.filter(**where)["value"].item())


def test_the_deltas_are_paired_t_tests_on_the_judged_users(results, by_hand):
    def recalls(name):
        return by_hand.filter(retriever=name, budget=30, segment="all")

    row = results.ranked_deltas.filter(retriever="Fused", budget=30, metric="recall").row(
        0, named=True
    )
    for rival, suffix in ((row["baseline"], ""), (row["best_single"], "_vs_best_single")):
        ours, theirs = recalls("Fused"), recalls(rival)
        interval = ttest_rel(ours["recall"], theirs["recall"]).confidence_interval()
        assert (row[f"ci_low{suffix}"], row[f"ci_high{suffix}"]) == pytest.approx(tuple(interval))
        ceiling = ours["ceiling"].mean() - theirs["ceiling"].mean()
        assert row[f"ceiling_delta{suffix}"] == pytest.approx(ceiling)
    assert row["verdict"] == "pays"
    assert row["share"] == pytest.approx(row["delta"] / row["ceiling_delta"])


def test_the_ranker_finds_the_favourites_and_says_so(results):
    cell = results.ranked.filter(retriever="MostPopular", budget=30, segment="all", metric="recall")
    assert cell["ranked"].item() > 1.2 * cell["unranked"].item()
    features = results.ranker_features.filter(retriever="ItemKNN").sort("importance")
    assert features["importance"].sum() == pytest.approx(1)
    assert any(name.startswith("own_") for name in features["feature"].tail(3))
    assert {"item.list_price", "item.tags=craze", "user.age", "Content_rank"} < set(
        features["feature"]
    )
    assert dict(results.ranked_budgets["retriever", "budget"].rows())["MostPopular"] == 30


def test_replacing_the_held_out_rows_changes_no_ranker(results, orders, products, customers):
    is_held = pl.col("time") >= CUT
    other = orders.with_columns(
        pl.when(is_held).then(pl.col(name).reverse()).otherwise(name) for name in ("user", "item")
    )
    changed = recs_core.benchmark(other, items=products, users=customers, **SETTINGS)
    assert not changed.ranked.equals(results.ranked)
    before, after = (
        {
            name: (r.describe(), pickle.dumps(r.arrays))
            for name, r in each.benchmarked.value_of("ranker/models").rankers.items()
        }
        for each in (results, changed)
    )
    assert before == after


def test_on_noise_the_ranker_stays_at_chance():
    random, users, items = np.random.default_rng(0), 1500, 100
    log = pl.DataFrame(
        {
            "user": np.arange(users).repeat(8),
            "item": np.concatenate([random.choice(items, 8, replace=False) for _ in range(users)]),
            "time": [
                CUT + timedelta(hours=int(hour))
                for hour in random.integers(900, size=users).repeat(8)
            ],
        }
    )
    settings = SETTINGS | {"split": "leave-one-out", "allow_repeats": False, "budgets": [40]}
    results = recs_core.benchmark(log, **settings)
    chance = 5 / (items - 7)
    found = results.ranked.filter(segment="all", metric="recall")["ranked"].to_numpy()
    assert found == pytest.approx(chance, abs=3 * np.sqrt(chance / users))
    assert set(results.ranked_deltas["verdict"]) == {"unclear"}


def test_a_learned_merge_is_not_flattered_on_the_rankers_validation_rows(orders):
    ranker = {"top": 5, "horizons": 1, "retrievers": ["Learned"], "params": {"num_iterations": 2}}
    changes = {"merges": [{"method": "learned"}], "ranker": ranker}
    value_of = recs_core.benchmark(orders, **SETTINGS | changes).benchmarked.value_of
    lists = TopLists(Outcomes.pooled([value_of("ranker/models").validation]), 5)
    second = lists.table().filter(segment="everyone", metric="recall", retriever="Learned")
    first = value_of("options").filter(retriever="Learned")
    assert second["ceiling"].to_list() == pytest.approx(first["basis_recall"].to_list())


def own_ranker(orders, folder, scores):
    (folder / "mine.py").write_text(OWN % scores)
    ranker = {"top": 5, "source": f"{folder / 'mine.py'}:Backwards"}
    return recs_core.benchmark(orders, **SETTINGS | {"ranker": ranker})


def test_a_ranker_of_the_users_is_fitted_served_and_exported(orders, tmp_path):
    results = own_ranker(orders, tmp_path, 'model["sign"] * features["rank"].to_numpy()')
    recs_core.save(results.retriever("Fused", with_ranker=True), tmp_path / "export")
    (tmp_path / "mine.py").unlink()
    first = results.retriever("Fused").retrieve("5", 8)
    both = recs_core.load(tmp_path / "export").retrieve("5", 8)
    assert both.item_ids == first.item_ids[::-1]
    assert both.member_scores["ItemKNN"].tolist() == first.member_scores["ItemKNN"][::-1].tolist()


@pytest.mark.parametrize(
    ("scores", "message"),
    [
        ("[1.0]", "one number for each"),
        ("features['rank'] * np.nan", "no NaN"),
        ("1 / 0", "line 11"),
    ],
)
def test_a_faulty_ranker_is_named(orders, tmp_path, scores, message):
    with pytest.raises(InputError, match=message):
        own_ranker(orders, tmp_path, scores)


@pytest.mark.parametrize(
    ("ranker", "message"),
    [
        ({"retrievers": ["ItemKN"]}, "ranker.retrievers.*ItemKNN"),
        ({"features": ["Fused"]}, "ranker.features"),
        ({"top": 0}, "ranker.top"),
        ({"params": {"num_leaves": 1}}, "LightGBM refuses"),
        ({"params": {"n_estimators": 5, "num_iterations": 2}}, "not an alias"),
        ({"params": {"lerning_rate": 1, "num_iterations": 2}}, "Did you mean 'learning_rate'"),
    ],
)
def test_bad_settings_are_refused(orders, ranker, message):
    with pytest.raises(InputError, match=message):
        recs_core.benchmark(orders, **SETTINGS | {"ranker": ranker})


def test_with_too_few_users_the_lists_keep_their_order_and_a_warning_says_so(orders):
    results = recs_core.benchmark(orders.filter(pl.col("user").cast(int) < 5), **SETTINGS)
    assert results.ranked["ranked"].equals(results.ranked["unranked"])
    assert any("too few validation users" in note for note in results.notes)


def test_auto_can_be_ranked_and_is_as_good_as_its_choice(orders):
    changes = {"merges": [{"method": "auto"}], "baseline": "Auto", "budgets": [30]}
    ranked = recs_core.benchmark(orders, **SETTINGS | changes | {"ranker": {"top": 5}}).ranked
    ceilings = dict(ranked.filter(segment="all", metric="recall")["retriever", "ceiling"].rows())
    assert ceilings.pop("Auto") in ceilings.values()
