import numpy as np
import polars as pl
import pytest

from recs_core.comparison.sequential import Estimate
from recs_core.live.trial_results import judge_trial
from recs_core.live.trials import Trial

SPLIT = Trial(trial="t", method="split", incumbent="A", challenger="B", share=0.5)


def test_the_interval_is_that_of_gbstats():
    """Its SequentialTwoSidedTTest, with the same tuning parameter, gave these figures."""
    outcome = np.arange(1000) % 7 + np.arange(1000) % 2 / 4
    estimate = Estimate.between(outcome, np.zeros(1000), np.arange(1000) % 2 == 1)
    assert estimate.interval() == pytest.approx((-0.1341896714346132, 0.6461896714346127), rel=1e-6)


@pytest.mark.slow
@pytest.mark.parametrize("method", ["split", "interleave"])
def test_equal_retrievers_seldom_get_a_verdict_however_often_one_looks(method):
    """A few users come daily and most seldom. Each trial is looked at on each of 30 days."""
    random, verdicts = np.random.default_rng(0), 0
    for _ in range(1000):
        keenness = random.gamma(0.5, 0.3, 1500)
        visits = random.poisson(keenness, (30, 1500))
        own, other = random.poisson(0.5 * visits, (2, 30, 1500)).cumsum(axis=1)
        before, is_treated = random.poisson(20 * keenness), random.random(1500) < 0.5
        for day, seen in enumerate(visits.cumsum(axis=0) > 0):
            if method == "split":
                estimate = Estimate.between(own[day, seen], before[seen], is_treated[seen])
            else:
                estimate = Estimate.paired(own[day, seen], other[day, seen])
            if abs(estimate.delta) > estimate.half_width():
                verdicts += 1
                break
    print(f"{method}: {verdicts} of 1,000")
    assert 0 < verdicts <= 50


def users(count, gain, share=0.5):
    random = np.random.default_rng(0)
    before, is_treated = random.gamma(2, 5, count), random.random(count) < share
    hits = random.poisson(before / 5 + gain * is_treated)
    columns = {"is_treated": is_treated, "hits": hits, "rows": hits + 1, "rows_before": before}
    return pl.DataFrame(columns)


def test_what_users_did_before_narrows_the_interval():
    found = judge_trial(SPLIT, users(10_000, 0.2), 7)
    unadjusted = judge_trial(SPLIT, users(10_000, 0.2).with_columns(rows_before=0), 7)
    assert found["verdict"] == "pays" and found["ci_low"] < 0.2 < found["ci_high"]
    assert found["rows_delta"] == pytest.approx(found["estimate"])
    widths = [each["ci_high"] - each["ci_low"] for each in (found, unadjusted)]
    assert widths[0] < 0.8 * widths[1]


def test_arms_that_do_not_fit_their_share_get_no_verdict():
    found = judge_trial(SPLIT, users(4000, 1, share=0.44), 7)
    assert found["ci_low"] > 0 and (found["verdict"], found["arms_fit"]) == ("unclear", False)


def test_the_days_that_are_said_to_be_needed_are_just_enough():
    week = users(400, 0.2)
    weeks = 1 + judge_trial(SPLIT, week, 7)["days_needed"] / 7
    copies = (int(weeks - 0.2), int(weeks + 1))
    verdicts = [judge_trial(SPLIT, pl.concat([week] * k), 7 * k)["verdict"] for k in copies]
    assert verdicts == ["unclear", "pays"]
