import numpy as np
from pytest import approx
from scipy import stats

from recs_core.comparison.fold_effect import FoldDifferences
from recs_core.comparison.paired import Sample
from recs_core.comparison.statistics import detectable, holm
from recs_core.comparison.verdicts import are_clear


def sample(gaps, users=None, folds=None):
    """Of one retriever that finds these gaps, and another that finds nothing."""
    count = len(gaps)
    users = np.arange(count) if users is None else np.array(users)
    folds = np.ones(count) if folds is None else np.array(folds)
    return Sample(np.column_stack([gaps, np.zeros(count)]), np.ones(count), users, folds)


def p_of(gaps):
    return sample(gaps).differences().p_value[0, 1]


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
    assert are_clear(delta, p, [5, 2, 2, 5, 5]).tolist() == [True, False, True, False, True]


def test_the_detectable_difference_is_2_8_standard_errors():
    assert detectable(0.01, 100_000) == approx(0.028, abs=1e-4)


def test_a_user_who_recurs_unchanged_adds_no_certainty():
    gaps = np.random.default_rng(0).normal(0.1, 0.3, 25)
    again = sample(np.tile(gaps, 4), np.tile(np.arange(25), 4), np.repeat([1, 2, 3, 4], 25))
    gap = FoldDifferences.of(again)
    assert (gap.pooled.delta[0, 1], gap.pooled.error[0, 1]) == approx(
        (gaps.mean(), stats.sem(gaps))
    )
    assert (gap.folds_won[0, 1], gap.folds_won[1, 0]) == (4, 0)


def test_the_clustered_error_by_hand():
    """Ann has 1 and 0, Bob 1 and Cy 0. Less the mean of a half, their sums are 0, ½ and −½."""
    error = sample([1.0, 1, 0, 0], [0, 1, 0, 2], [1, 1, 2, 2]).differences().error[0, 1]
    assert error == approx((0.5 * 3 / 2) ** 0.5 / 4)
