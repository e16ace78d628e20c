"""What is advised is what was judged: in the benchmark, a batch, one request and over HTTP."""

import numpy as np
import polars as pl
import pytest

import recs_core
from recs_core.experiment.stages.reranking import TOP
from recs_core.reading.demo import Demo
from tests.inside import split_of
from tests.workplace import serving

BUDGETS = [4, 12]
PERSONAL = ["EASE", "ItemKNN", "BM25", "RP3Beta", "NextItem", "CoVisitation"]
SEEDS = [0, *(pytest.param(seed, marks=pytest.mark.slow) for seed in range(1, 8))]


def drawn(seed, **more):
    """A log with cold users, and a suite whose personal generators have nothing for them."""
    random = np.random.default_rng(seed)
    members = random.choice(PERSONAL, 2, replace=False).tolist()
    method = random.choice(["round-robin", "rrf", "score-sum", "quota", "learned"]).item()
    return recs_core.benchmark(
        Demo(users=300, items=150, rows=6000, seed=seed).log(),
        split={"kind": "cold-start", "cold_share": 0.2},
        allow_repeats=bool(random.integers(2)),
        suite="none",
        budgets=BUDGETS,
        generators={name: {} for name in [*members, "MostPopular", "Trending"]},
        merges=[{"method": method, "members": members}],
        **more,
    )


def by_user(rows):
    return dict(rows.sort("rank").group_by("user_id").agg("item_id").rows())


def served_lists(retriever, users, folder):
    """By budget and user, once the three ways to serve an export are seen to agree."""
    recs_core.save(retriever, folder)
    loaded, lists = recs_core.load(folder), {}
    with serving(recs_core.http_app(folder, wait=True)) as client:
        for n in BUDGETS:
            lists[n] = {user: loaded.retrieve(user, n).item_ids for user in users}
            assert by_user(loaded.retrieve_many(users, n)) == lists[n]
            for user in [*users[:6], *users[-6:]]:
                assert client.retrieve(user_id=user, n=n).json()["item_ids"] == lists[n][user]
    return lists


@pytest.mark.parametrize("seed", SEEDS)
def test_the_advice_with_its_fallback_finds_in_service_just_what_it_found_when_judged(
    seed, tmp_path
):
    results = drawn(seed)
    users = split_of(results).held_out.user_ids.to_list()
    lists = served_lists(results.retriever("advice"), users, tmp_path)
    outcomes = results.benchmarked.value_of("metrics").outcomes.load()
    wanted = outcomes.rows["user_id", "item_id"].rows()
    bits = outcomes.rows["with_fallback"].to_numpy().reshape(len(wanted), len(BUDGETS), -1)
    judged = np.unpackbits(bits, axis=2).astype(bool)
    is_cold = (outcomes.rows["history"] == "cold").to_numpy()

    assert results.advice["budget"].to_list() == BUDGETS
    assert results.advice["fallback"].is_not_null().any()
    for at, row in enumerate(results.advice.to_dicts()):
        found = np.array([item in lists[row["budget"]][user] for user, item in wanted])
        assert np.array_equal(found, judged[:, at, outcomes.retrievers.index(row["retriever"])])
        assert found[is_cold].any() and found[~is_cold].any()
        recalls = outcomes.rows.select("user_id", found=found).group_by("user_id").mean()
        assert recalls["found"].mean() == pytest.approx(row["recall_everyone"])


@pytest.mark.parametrize("seed", SEEDS)
def test_the_advice_with_a_ranker_serves_the_top_lists_that_were_judged(seed, tmp_path):
    results = drawn(seed, ranker={"top": 3, "params": {"num_iterations": 5}})
    users = split_of(results).held_out.user_ids.to_list()
    lists = served_lists(results.retriever("advice", with_ranker=True), users, tmp_path)
    judged = results.benchmarked.value_of("ranker/lists").block(0)[TOP]

    assert results.advice["budget"].to_list() == BUDGETS
    for n, name in results.advice["budget", "retriever"].rows():
        top = by_user(judged.filter(pl.col("budget") == n, retriever=name))
        assert top == {user: items[:3] for user, items in lists[n].items()}


def test_every_retriever_is_judged_with_one_fallback_and_exported_by_name_without_it(full):
    retrievers = full.benchmarked.resolved.retrievers
    cold = full.comparisons.filter(variant="with_fallback", segment="cold", metric="recall")
    concealing = [name for name, plan in retrievers.plain.items() if plan[5].merge.conceal_top]
    figures = cold.filter(~pl.col("retriever").is_in(concealing)).group_by("budget").agg("value")
    for values in figures["value"]:
        assert len(values) > 20 and values.min() == values.max() > 0
    for name in ("EASE", "BM25+EASE", "BM25+EASE RRF"):
        assert full.retriever(name).retrieve("nobody", 5).item_ids == []
    assert len(full.retriever("advice").retrieve("nobody", 5).item_ids) == 5
