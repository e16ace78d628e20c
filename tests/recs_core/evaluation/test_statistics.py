import numpy as np
from pytest import approx
from scipy import stats

from recs_core.evaluation.statistics import detectable, holm, p_values, standard_error, verdicts


def p_of(gaps):
    mean, users = np.array([np.mean(gaps)]), len(gaps)
    return p_values(mean, standard_error(mean, np.square(gaps).sum(keepdims=True), users), users)[0]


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
