"""The published figures, on the real MovieLens 100K."""

import json

import polars as pl
import pytest
import pytrec_eval
from pytest import approx

from recs_core import benchmark
from tests.inside import split_of


@pytest.fixture(scope="module")
def results(ml_100k):
    columns = ["user", "item", "rating", "timestamp"]
    rows = pl.read_csv(ml_100k, separator="\t", has_header=False, new_columns=columns)
    return benchmark(rows, suite="reference", split="cold-start", ties="item")


def test_the_split_has_the_published_sizes(results):
    train, counts = split_of(results).train, split_of(results).counts
    assert (counts.train_rows, counts.held_out_rows, train.n_items) == (72_979, 27_021, 1597)
    assert (counts.judged_users, counts.held_out_rows - counts.unjudged_rows) == (849, 17_832)


def test_a_delta_has_the_published_interval_and_parts(results):
    row = results.deltas.filter(retriever="BM25+EASE", budget=200)
    figures = row["delta", "ci_low", "ci_high", "gained", "displaced", "union_recall"].row(0)
    assert figures == approx((0.0222, 0.0137, 0.0307, 0.0779, 0.0557, 0.7092), abs=5e-5)
    assert row["best_member"].item() == "EASE"


def test_three_gains_and_eleven_losses_survive_the_correction(results):
    ahead, pays = results.deltas.filter(pl.col("delta") > 0), results.deltas.filter(verdict="pays")
    assert (len(results.deltas), len(ahead), (ahead["p_value"] < 0.05).sum()) == (50, 25, 10)
    assert len(results.deltas.filter(verdict="loses")) == 11
    names = ["BM25+EASE", "BM25+EASE RRF", "EASE+RP3Beta RRF"]
    assert pays["retriever", "budget", "best_single"].rows() == [(n, 200, "ItemKNN") for n in names]
    trail = -pays["delta_vs_best_single"]
    assert (trail.min(), trail.max()) == approx((0.044, 0.057), abs=5e-4)


def test_a_third_of_bm25_is_filler(results):
    cell = results.metrics.filter(
        retriever="BM25", budget=200, segment="all", metric="filler_share"
    )
    assert cell["value"].item() == approx(0.31, abs=0.005)


def test_the_published_findings_are_derived(results):
    table = results.benchmarked.value_of("deltas").tables["findings"]
    figures = {topic: json.loads(text) for topic, text in table["topic", "figures"].rows()}
    assert figures["rrf_or_round_robin"] == {"wins": 15, "ties": 7, "losses": 3}
    assert figures["best_single"]["unbeaten"]["ItemKNN"] == [100, 200]
    assert figures["weak_partner"]["weakest"] == "MostPopular"
    assert round(figures["third_member"]["most"], 3) <= 0.001
    assert "ItemKNN is unbeaten at N = 100 and 200." in table["answer"][3]


@pytest.mark.parametrize(("name", "n"), [("EASE", 10), ("BM25+EASE RRF", 100)])
def test_metrics_agree_with_trec_eval(results, name, n):
    split, retriever = split_of(results), results.retriever(name)
    judged = split.judged().held_out
    qrels = {user: {} for user in judged.user_ids}
    for user, item, value, _ in judged.to_rows().rows():
        qrels[user][item] = int(value)
    lists = {user: retriever.retrieve(user, n).item_ids for user in qrels}
    run = {user: {item: -rank for rank, item in enumerate(own)} for user, own in lists.items()}
    ours = results.metrics.filter(retriever=name, budget=n, segment="all")

    def check(gain, **names):
        gains = {user: {i: gain(v) for i, v in own.items()} for user, own in qrels.items()}
        theirs = pytrec_eval.RelevanceEvaluator(gains, set(names.values())).evaluate(run).values()
        for metric, trec in names.items():
            mean = sum(values[trec] for values in theirs) / len(qrels)
            assert ours.filter(metric=metric)["value"].item() == approx(mean, abs=1e-9), metric

    check(bool, recall=f"recall_{n}", precision=f"P_{n}", hit_rate=f"success_{n}", f1="set_F")
    check(bool, mrr="recip_rank", map_trec="map", ndcg=f"ndcg_cut_{n}")
    check(int, ndcg_graded=f"ndcg_cut_{n}")
    check(lambda value: 2**value - 1, ndcg_exponential=f"ndcg_cut_{n}")
