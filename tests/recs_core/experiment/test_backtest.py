from datetime import datetime

import numpy as np
import polars as pl
import pytest

import recs_core
from recs_core import InputError
from recs_core.retrieval.generators.item_knn import ItemKNN
from recs_core.splits import TimeCut
from recs_core.splits.splitter import Splitter
from tests.inside import models_of, plans_of, split_of

SUITE = {
    "suite": "none",
    "budgets": [4, 10],
    "generators": {
        "MostPopular": {},
        "Trending": {"tune": True},
        "BuyAgain": {"tune": True},
        "ItemKNN": {"tune": {"k": [5, 50]}},
    },
    "merges": [{"method": "learned", "depth": 20}, {"method": "quota"}, {"method": "auto"}],
}
SHOP = {"allow_repeats": True, "binarize": True, "min_item_rows": 2, "horizon": "7d"}
CUT = datetime(2024, 3, 11)


def backtest(orders, **settings):
    return recs_core.benchmark(orders, **SHOP | SUITE | {"until": "2024-03-18"} | settings)


@pytest.fixture(scope="module")
def results(orders):
    return backtest(orders, folds=2, weight="price * units", segments=["country"])


def test_rows_from_the_cut_on_change_no_model_choice_or_list(orders, results):
    """One new id is no number, which would change the order of all ids, and so every tie."""
    before, after = orders.filter(pl.col("time") < CUT), orders.filter(pl.col("time") >= CUT)
    after = after.with_columns(pl.col("item", "user").shuffle(0))[::2]
    after = after.with_columns(
        pl.col("item").replace("166", "new"), pl.col("user").replace("7", "x")
    )
    changed = backtest(pl.concat([after, before]), folds=1)
    assert not changed.fold_recall.equals(results.fold_recall.filter(fold=1))
    for name, model in models_of(results).items():
        assert model.generator == models_of(changed)[name].generator
        np.testing.assert_equal(model.arrays, models_of(changed)[name].arrays)
    for name, plan in plans_of(results).items():
        assert plan == plans_of(changed)[name]
        ours, theirs = results.retriever(name), changed.retriever(name)
        for user in [*map(str, range(0, 300, 7)), "unknown"]:
            assert ours.retrieve(user, 10).item_ids == theirs.retrieve(user, 10).item_ids


def test_each_fold_is_the_single_run_at_its_cut_and_the_pool_their_mean(orders, results):
    alone = backtest(orders, folds=1, until="2024-03-11")
    second = results.fold_recall.filter(fold=2).drop("fold")
    assert second.equals(alone.recall.select(second.columns))
    weighted = results.fold_recall.join(results.folds, "fold").group_by("retriever", "budget")
    mean = (pl.col("recall") * pl.col("judged_users")).sum() / pl.sum("judged_users")
    both = results.recall.join(weighted.agg(expected=mean), ["retriever", "budget"])
    assert both["recall"].to_list() == pytest.approx(both["expected"].to_list())


def test_segments_and_weights_against_a_plain_count(orders):
    settings = {"generators": {"MostPopular": {}, "BuyAgain": {}}, "merges": [], "folds": 1}
    results = backtest(orders, weight="price * units", segments=["Country"], **settings)
    week = orders.filter(pl.col("time").is_between(CUT, datetime(2024, 3, 18), "left"))
    pairs = week.group_by("user", "item", "country").agg(
        weight=(pl.col("price") * pl.col("units")).sum()
    )
    known = orders.filter(pl.col("time") < CUT)["user"].implode()
    retriever = results.retriever("BuyAgain")
    hit = [
        item in retriever.retrieve(user, 4).item_ids for user, item in pairs["user", "item"].rows()
    ]
    pairs = pairs.with_columns(hit=pl.Series(hit))
    ours = results.metrics.filter(retriever="BuyAgain", budget=4)
    for segment, rows in {
        "everyone": pairs,
        "all": pairs.filter(pl.col("user").is_in(known)),
        "country=France": pairs.filter(country="France"),
    }.items():
        values = dict(ours.filter(segment=segment)["metric", "value"].rows())
        assert values["recall"] == pytest.approx(
            rows.group_by("user").agg(pl.mean("hit"))["hit"].mean()
        )
        assert values["recall_weighted"] == pytest.approx(
            rows.filter("hit")["weight"].sum() / rows["weight"].sum()
        )
        versus = results.versus_baseline.filter(retriever="BuyAgain", budget=4, segment=segment)
        assert versus["recall"].item() == pytest.approx(values["recall"])


def test_a_sample_keeps_cold_users_at_their_share(orders):
    def everyone(most):
        split = Splitter(TimeCut(date=CUT, horizon="7d"), True, sample_users=most).split(rows)
        cold = (split.held_out.count - split.counts.judged_users) * split.cold_weight
        return cold / (cold + split.counts.judged_users)

    time = pl.col("time").dt.epoch("ns")
    rows = recs_core.Interactions.from_rows(orders.select("user", "item", time, value=1.0))
    assert everyone(10) == pytest.approx(everyone(None))


def test_the_fallback_is_the_best_for_cold_users(results):
    assert {merge.fallback for merge in plans_of(results)["Auto"].values()} == {"Trending"}
    cold = results.versus_baseline.filter(budget=10, segment="cold")
    verdicts = dict(cold["retriever", "fails_gate"].rows())
    assert (verdicts["Auto"], verdicts["BuyAgain"]) == (False, True)


def test_the_learned_merge_takes_the_present_from_the_cut_or_the_request(results):
    retriever, cut = results.retriever("Learned"), split_of(results).train.now / 1e9
    usual = retriever.retrieve("3", 10).scores.tolist()
    assert retriever.retrieve("3", 10, now=cut).scores.tolist() == usual
    assert retriever.retrieve("3", 10, now=cut + 30 * 86_400).scores.tolist() != usual
    with pytest.raises(InputError, match="Unix time"):
        retriever.retrieve("3", 10, now="today")


def test_one_long_cut_suggests_a_backtest(orders):
    settings = {"suite": "none", "budgets": [5], "generators": {"MostPopular": {}}}
    one_cut = recs_core.benchmark(orders, split="time-cut", **settings)
    assert "--horizon 1d --folds 4" in " ".join(one_cut.notes)
    assert "--horizon" not in " ".join(recs_core.benchmark(orders, horizon="7d", **settings).notes)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"weight": "price * unit"}, "Did you mean 'units'"),
        ({"weight": "price - 3"}, "row .* is no weight"),
        ({"weight": "country"}, "'France' in column 'country' is not a finite number|'Spain'"),
        ({"weight": "price *"}, "cannot be used"),
        ({"segments": ["county"]}, "segments: .*Did you mean 'country'"),
        ({"baseline": "Prod"}, "unknown baseline 'Prod'"),
        ({"time": "none"}, "needs a time column"),
    ],
)
def test_bad_settings_say_what_is_wrong(orders, settings, message):
    with pytest.raises(InputError, match=message):
        backtest(orders, **settings)


def test_an_until_far_past_the_last_row_warns(orders):
    settings = {"generators": {"MostPopular": {}}, "merges": [], "folds": 1}
    for until, warns in [("2024-03-25", False), ("2024-03-30", True), ("2024-04-20", True)]:
        assert (
            "well before `until`" in str(backtest(orders, until=until, **settings).notes)
        ) == warns


def test_folds_share_the_fits_on_their_earlier_splits(orders, monkeypatch):
    cuts, fit = [], ItemKNN.fit
    monkeypatch.setattr(ItemKNN, "fit", lambda g, train: cuts.append(train.now) or fit(g, train))
    recs_core.benchmark(
        orders,
        suite="none",
        budgets=[5],
        generators={"ItemKNN": {}},
        merges=[{"method": "learned", "horizons": 3, "steps": 2}],
        split={"kind": "time-cut", "horizon": "7d", "folds": 3},
    ).recall.describe()
    assert len(cuts) == 3 + 5 and len(set(cuts)) == 6  # to judge, and to learn from
