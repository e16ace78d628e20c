"""Which retriever a shop has in service, night after night."""

from itertools import groupby, pairwise

import numpy as np
import pytest

import recs_core
from recs_core.retriever import timing
from tests import shop

WEEKLY = {"kind": "time-cut", "horizon": "7d"}
pytestmark = [pytest.mark.slow, pytest.mark.in_memory]


@pytest.fixture
def night(empty, monkeypatch):
    """Runs the reference suite on a machine so busy that timings vary tenfold, and gives what is
    then in service."""
    random = np.random.default_rng(0)
    monkeypatch.setattr(timing, "_seconds", lambda *_: [1e-4 * 10 ** random.random()])

    def run(rows, budgets=(20,)):
        empty.configure(
            suite="reference",
            budgets=list(budgets),
            generators={},
            merges=[],
            datasets={"shop": {"path": "log.csv", "split": WEEKLY, "allow_repeats": False}},
            release={"to": "served"},
        )
        rows.write_csv(empty.path / "log.csv")
        assert empty.run(timed=True).problems == []
        served = recs_core.load(empty.path / "served")
        assert served.data_until.date() == rows["timestamp"].max().date()
        return served.name

    return run


@pytest.mark.long
def test_a_sale_week_does_not_swap_a_good_retriever_for_best_sellers(night, empty):
    before = night(shop.log())
    after = night(shop.with_sale(shop.log(92), week=12))
    recall = dict(empty.query("SELECT retriever, recall FROM recall"))
    assert recall[after] >= recall["EASE"] > 1.4 * recall["MostPopular"]
    assert empty.query("SELECT incumbent FROM advice") == [(before,)]


@pytest.mark.long
def test_a_retriever_that_trails_on_best_sellers_is_released_and_timings_change_nothing(
    night, empty
):
    advice, latencies = set(), set()
    for day in range(85, 89):
        assert night(shop.log(day), budgets=[20, 50]) != "MostPopular"
        advice.add(tuple(empty.query("SELECT budget, retriever, cost FROM advice ORDER BY ALL")))
        latencies.add(tuple(empty.query("SELECT median_us FROM machine.advice")))
    assert (len(advice), len(latencies)) == (1, 4)
    head = "FROM with_fallback SEMI JOIN advice USING (retriever, budget) WHERE segment = 'head'"
    assert empty.query(f"{head} AND verdict = 'loses'")


@pytest.mark.long
@pytest.mark.parametrize("seed", [0, 1])
def test_sixty_nights_with_sales_keep_a_good_retriever_and_seldom_change_it(night, empty, seed):
    rows = shop.log(150, seed)
    for week in (12, 15, 16, 19):
        rows = shop.with_sale(rows, week)
    clearly_worse = """
        SELECT retriever, other FROM advice_comparisons SEMI JOIN advice USING (retriever)
        WHERE segment = 'everyone' AND fails_gate
    """
    served = []
    for day in range(87, 147):
        served.append(night(shop.until(rows, day)))
        assert empty.query(clearly_worse) == []
    in_turn = [name for name, _ in groupby(served)]
    assert len(in_turn) - 1 <= 2

    # With hindsight, over all the weeks that were served, with their sales and without them.
    for truth in (rows, shop.log(150, seed)):
        hindsight = recs_core.benchmark(
            truth, suite="reference", split=WEEKLY, folds=9, budgets=[20], allow_repeats=False
        )
        overall = hindsight.comparisons.filter(variant="with_fallback", segment="everyone")
        for before, after in pairwise(["MostPopular", *in_turn]):
            assert overall.filter(retriever=after, other="MostPopular")["verdict"].item() == "pays"
            assert not overall.filter(retriever=after, other=before)["fails_gate"].item()
