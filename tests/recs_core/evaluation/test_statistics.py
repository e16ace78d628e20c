import numpy as np
from pytest import approx
from scipy import stats

from recs_core.evaluation.paired import Units
from recs_core.evaluation.statistics import detectable, holm, p_values, verdicts


def p_of(gaps):
    users = len(gaps)
    gap = Units(np.arange(users), np.ones(users), np.ones(users)).estimate(np.array([gaps]))
    return p_values(gap.mean, gap.error, users)[0]


def test_holm_multiplies_by_the_tests_left_and_never_falls():
    assert holm(np.array([0.04, 0.01, 0.03, 0.6, 0.005])) == approx([0.09, 0.04, 0.09, 0.6, 0.025])
    assert holm(np.array([0.7, 0.6])).tolist() == [1, 1]


def test_p_is_that_of_the_paired_t_test():
    gaps = np.random.default_rng(0).normal(0.1, 0.3, 25)
    assert p_of(gaps) == approx(stats.ttest_1samp(gaps, 0).pvalue)


def test_equal_differences_get_the_sign_test_whatever_their_rounding():
    assert {p_of([1 / t] * 3) for t in range(1, 40)} == {0.25}


def test_one_user_or_no_difference_shows_nothing():
    assert p_of([0.5]) == p_of([0.0] * 9) == 1


def test_a_loss_against_the_best_of_many_must_be_clearer():
    delta, p = np.array([1, 1, -1, -1, -1]), np.array([0.04, 0.06, 0.04, 0.04, 0.01])
    assert verdicts(delta, p, [5, 2, 2, 5, 5]) == ["pays", "unclear", "loses", "unclear", "loses"]


def test_the_detectable_difference_is_2_8_standard_errors():
    assert detectable(0.01, 100_000) == approx(0.028, abs=1e-4)


def test_a_user_who_recurs_unchanged_adds_no_certainty():
    gaps = np.random.default_rng(0).normal(0.1, 0.3, 25)
    units = Units(np.tile(np.arange(25), 4), np.repeat([1, 2, 3, 4], 25), np.ones(100))
    gap = units.estimate(np.tile(gaps, (1, 4)))
    assert (gap.mean[0], gap.error[0]) == approx((gaps.mean(), stats.sem(gaps)))
    assert (gap.folds_won[0], gap.folds_lost[0]) == (4, 0)


def test_the_clustered_error_by_hand():
    """Ann has 1 and 0, Bob 1 and Cy 0. Less the mean of a half, their sums are 0, ½ and −½."""
    units = Units(np.array([0, 1, 0, 2]), np.array([1, 1, 2, 2]), np.ones(4))
    assert units.estimate(np.array([[1.0, 1, 0, 0]])).error == approx((0.5 * 3 / 2) ** 0.5 / 4)
