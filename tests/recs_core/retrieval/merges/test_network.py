import numpy as np
from numpy.testing import assert_allclose
from scipy.special import log_softmax

from recs_core.retrieval.merges.network import TrainingList, gradient, predict


def forward(weights, x):
    linear, *hidden = (x @ weights[:, :-2].T + weights[:, -2]).T
    return weights[:, -1] @ [linear, *np.maximum(hidden, 0)]


def test_a_score_is_a_linear_term_plus_rectified_units():
    random = np.random.default_rng(0)
    weights, x = random.standard_normal((5, 8), np.float32), random.random((6, 37), np.float32)
    assert_allclose(predict(weights, x), forward(weights, x.T), atol=1e-5)


def test_the_gradient_matches_finite_differences():
    random = np.random.default_rng(0)
    weights = random.standard_normal((4, 5))
    batch = [
        TrainingList(random.standard_normal((n, 3)), *random.random((2, n))) for n in (2, 7, 4)
    ]

    def loss(weights):
        each = [q.targets @ log_softmax(forward(weights, q.features) + q.offsets) for q in batch]
        return -sum(each) / sum(query.targets.sum() for query in batch)

    nudges = 1e-6 * np.eye(20).reshape(20, 4, 5)
    slopes = [(loss(weights + nudge) - loss(weights - nudge)) / 2e-6 for nudge in nudges]
    assert_allclose(gradient(weights, batch).ravel(), slopes, atol=1e-7)
