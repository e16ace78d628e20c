"""Worked cases of the advice. A number is a retriever's chance to find a wanted item."""

import numpy as np
import pytest

from recs_core.comparison.paired import Sample
from recs_core.comparison.table import lower_bound


@pytest.fixture(scope="module")
def case(simulate):
    def drawn(chances, **how):
        return simulate(np.random.default_rng(0), chances, **how)

    return drawn


@pytest.fixture(scope="module")
def twins(case):
    """A and B find the same items."""
    return case({"Base": 0.1, "A": 0.4, "B": 0.4}, overlap=1)


@pytest.fixture(scope="module")
def ladder(case):
    return case({"Base": 0.1, "A": 0.3, "B": 0.2, "A+B": 0.4})


def notes(scenario):
    return " ".join(map(str, scenario.decided.notes))


def test_an_equal_retriever_takes_over_only_at_under_half_the_cost(twins):
    serving = twins.given(in_service="A")
    assert serving.given(cost={"B": 5.1}).advice.retriever == "A"
    advice = serving.given(cost={"B": 4.9}).advice
    assert advice.retriever == "B"
    assert advice.reasons["B"] == "is shown to be within 2% of A, at under half its cost"


def test_too_little_data_is_no_tie(case):
    few = case({"Base": 0.1, "A": 0.4, "B": 0.4}, overlap=1, users=200)
    assert few.given(in_service="A", cost={"B": 1}).advice.retriever == "A"


def test_the_bound_of_a_gap_is_that_of_a_one_sided_t_test():
    """20 of 200 users differ, so the error is √(0.1 · 0.9 / 199), and t is 1.6525."""
    hits = np.column_stack([np.ones(200), np.arange(200) >= 20])
    differences = Sample(hits, np.ones(200), np.arange(200), np.ones(200, int)).differences()
    assert lower_bound(differences, differences.error)[1, 0] == pytest.approx(-0.1351, abs=1e-4)


def test_a_merge_must_clearly_beat_a_cheaper_generator(case, ladder):
    assert ladder.advice.retriever == "A+B"
    close = case({"Base": 0.1, "A": 0.4, "B": 0.2, "A+B": 0.41}, users=400)
    close = close.given(basis={"A+B": 0.9}, cost={"A+B": 15})
    assert close.advice.retriever == "A"
    assert close.advice.reasons["A+B"] == "does not clearly beat A, which costs less"
    assert close.given(cost={"A": 16}).advice.retriever == "A+B"


def test_a_baseline_that_nothing_clearly_beats_is_kept_and_its_challenger_is_named(case):
    close = case({"Base": 0.3, "A": 0.315}, users=300)
    (row,) = close.decided.advice.to_dicts()
    assert (row["retriever"], row["keep_baseline"]) == ("Base", True)
    assert row["passed_over"].startswith("A leads Base by +0.9 points (")
    assert row["passed_over"].endswith("but not clearly.")
    capped = close.given(latencies={"Base": 51, "A": 1}, max_latency_us=50)
    assert capped.advice.retriever == "A"
    assert capped.given(latencies={"A": 1}).advice.retriever == "Base"


def test_caps_and_the_floor_on_coverage(ladder):
    timed = ladder.given(latencies={"Base": 10, "A": 10, "B": 10, "A+B": 51})
    assert timed.given(max_latency_us=50).advice.retriever == "A"
    assert "no retriever is within 5 µs" in notes(timed.given(max_latency_us=5))
    assert "needs timings" in notes(ladder.given(max_latency_us=50))
    assert ladder.given(megabytes={"A": 9, "A+B": 9}, max_megabytes=8).advice.retriever == "B"
    assert ladder.given(coverage={"A+B": 0.2}, min_coverage=0.3).advice.retriever == "A"
    assert "no retriever reaches `min_coverage`" in notes(ladder.given(min_coverage=0.6))


def test_a_leader_that_neglects_a_group_of_users_is_passed_over(case):
    neglectful = np.array([[0.1], [0.6], [0.6], [0.6]])
    (row,) = case({"Base": 0.2, "A": neglectful, "B": 0.3}).decided.advice.to_dicts()
    assert row["retriever"] == "B"
    assert row["passed_over"] == (
        "A fails the gate, since it is clearly worse for short_history, against Base."
    )


def test_the_gate_compares_with_what_is_in_service_too(case):
    better_but_for_one_group = np.array([[0.25], [0.5], [0.5], [0.5]])
    scenario = case({"Base": 0.1, "A": 0.35, "B": better_but_for_one_group})
    assert scenario.advice.retriever == "B"
    assert scenario.given(in_service="A").advice.retriever == "A"


def test_a_lead_that_is_clear_in_every_fold_is_clear_however_it_varies(case):
    """In the week of a sale, best-sellers nearly catch up."""
    by_fold = np.array([0.5, 0.1, 0.1, 0.1])[:, None, None]
    scenario = case({"Base": by_fold, "A": np.array([0.55, 0.6, 0.3, 0.7])[:, None, None]}, folds=4)
    assert scenario.evidence.overall("A", "Base").verdict == "pays"
    assert scenario.advice.retriever == "A"


def test_the_weighted_metric_goes_by_the_dear_items(case):
    scenario = case({"Base": 0.1, "A": np.tile([0.7, 0.2], 4), "B": np.tile([0.2, 0.4], 4)})
    assert scenario.advice.retriever == "A"
    assert scenario.given(metric="recall_weighted").advice.retriever == "B"


def test_filler_and_cold_users_with_nothing_are_warned_of(case, ladder):
    assert "at N = 10, up to 50% of the advised candidates are filler" in notes(
        ladder.given(filler_share={"A+B": 0.5})
    )
    assert notes(ladder) == ""
    warm_only = np.array([[0.3], [0.3], [0.3], [0]])
    assert "finds nothing for the cold users, who have no history and are 25% of all" in notes(
        case({"Base": warm_only, "A": 0}, users=20_000)
    )


def test_a_retriever_in_service_that_was_not_judged_is_warned_of(ladder):
    scenario = ladder.given(in_service="Gone")
    assert scenario.advice.incumbent == "Base"
    assert "Gone is in service at N = 10, but this run did not judge it" in notes(scenario)


@pytest.mark.parametrize("backtests", [60, pytest.param(1000, marks=pytest.mark.long)])
def test_the_folds_luck_seldom_replaces_an_incumbent_with_its_equal(simulate, backtests):
    random, names, replaced = np.random.default_rng(0), ["Base", *"ABCDEF"], []
    for _ in range(backtests):
        chances = {name: 0.3 + random.normal(0, 0.05, (4, 1, 1)) for name in names}
        advice = simulate(random, chances, folds=4, users=600).advice
        replaced.append(advice.retriever != "Base")
    assert np.mean(replaced) <= 0.1
