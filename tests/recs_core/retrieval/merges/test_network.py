import numpy as np
from numpy.testing import assert_allclose
from scipy.special import log_softmax

from recs_core.retrieval.merges.network import gradient, predict
from recs_core.retrieval.merges.training_lists import TrainingLists


def forward(weights, x):
    linear, *hidden = (x @ weights[:, :-2].T + weights[:, -2]).T
    return weights[:, -1] @ [linear, *np.maximum(hidden, 0)]


def test_a_score_is_a_linear_term_plus_rectified_units():
    random = np.random.default_rng(0)
    weights, x = random.standard_normal((5, 8), np.float32), random.random((6, 37), np.float32)
    assert_allclose(predict(weights, x), forward(weights, x.T), atol=1e-5)


def test_the_gradient_matches_finite_differences():
    random = np.random.default_rng(0)
    weights = random.standard_normal((4, 5), np.float32)
    features, (shifts, targets) = (
        random.standard_normal((16, 3), np.float32),
        random.random((2, 16), np.float32),
    )
    lists = TrainingLists(np.array([0, 2, 9, 12, 16]), features, shifts, targets)
    batch = [slice(0, 2), slice(2, 9), slice(12, 16)]

    def loss(weights):
        each = [targets[q] @ log_softmax(forward(weights, features[q]) + shifts[q]) for q in batch]
        return -sum(each) / sum(targets[q].sum() for q in batch)

    nudges = 1e-6 * np.eye(20).reshape(20, 4, 5)
    slopes = [(loss(weights + nudge) - loss(weights - nudge)) / 2e-6 for nudge in nudges]
    assert_allclose(gradient(weights, *lists, np.array([0, 1, 3])).ravel(), slopes, atol=1e-5)
