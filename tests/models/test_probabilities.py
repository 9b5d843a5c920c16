"""The engine's probabilities at every scale of the scores, against SciPy."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import log_expit, log_softmax

from tailsgd import _core

pytestmark = [
    pytest.mark.parametrize("class_count", [2, 3, 7, 600]),
    pytest.mark.parametrize(
        ("offset", "scale"),
        [
            (0, 1),
            (0, 1e-20),
            (0, 1e3),
            (30, 3),
            (-40, 3),
            (-720, 9),
            (5000, 1),
            (-5000, 1),
            (0, 1e300),
        ],
    ),
]


def make_scores(class_count, offset, scale):
    """Return the scores that the engine takes, and the score of each class."""
    scores = offset + scale * np.random.default_rng(0).normal(size=(301, class_count))
    return (scores[:, 0], scores[:, :1] * [-1, 1]) if class_count == 2 else (scores, scores)


def check_probabilities(loss, scores, class_scores, expected_logarithms):
    for logarithmic in False, True:
        actual = _core.probabilities(_core.Loss(loss, 0), scores.copy(), logarithmic)
        expected = expected_logarithms if logarithmic else np.exp(expected_logarithms)
        assert_allclose(actual, expected, rtol=1e-11, atol=1e-13 if logarithmic else 1e-290)
        assert_array_equal(actual.argmax(axis=1), class_scores.argmax(axis=1))


def test_log_loss_probabilities_are_accurate_and_agree_with_predict(class_count, offset, scale):
    scores, class_scores = make_scores(class_count, offset, scale)
    expected = log_softmax(log_expit(class_scores), axis=1)
    check_probabilities("log_loss", scores, class_scores, expected)


def test_modified_huber_probabilities_agree_with_predict(class_count, offset, scale):
    scores, class_scores = make_scores(class_count, offset, scale)
    weights = class_scores.clip(-1, 1) + 1
    weights[~weights.any(axis=1)] = 1
    with np.errstate(divide="ignore"):
        expected = np.log(weights / weights.sum(axis=1, keepdims=True))
    check_probabilities("modified_huber", scores, class_scores, expected)
