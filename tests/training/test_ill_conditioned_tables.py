"""Ordinary tables whose outliers, offsets or nearly equal columns can freeze SGD."""

import functools
import warnings

import numpy as np
import pytest
from sklearn.base import clone, is_classifier
from sklearn.datasets import load_iris
from sklearn.linear_model import LinearRegression, LogisticRegression

import tailsgd as ts
from routes import SOURCES, fit_partially

ROW_COUNT = 6000
TABLES = [
    "outlier", "missing_value_code", "offset_column", "two_timestamps", "large_ids", "heavy_tails",
    "outlier_in_regression", "offset_targets",
]  # fmt: skip


@functools.cache
def make_table(name):
    """An estimator, X, y, and the score of scikit-learn's model on well-conditioned columns."""
    rng = np.random.default_rng(7)
    clean = rng.normal(size=(ROW_COUNT, 5))
    if name == "heavy_tails":
        clean = rng.standard_t(1, size=clean.shape)
    elif name == "large_ids":
        clean[:, 0] = np.arange(ROW_COUNT) / 2048
    scores = clean @ [1.5, -1, 1, 0.5, -0.5] + 0.5 * rng.normal(size=ROW_COUNT)
    X, y, estimator = clean.copy(), (scores > 0).astype(int), ts.SGDClassifier()
    match name:
        case "outlier":
            X[17, 0], y[17] = 3e6, 1
        case "missing_value_code":
            X[rng.choice(ROW_COUNT, 15), np.arange(15) % 5] = -9999
        case "offset_column":
            X[:, 0] += 1e12
            estimator = ts.SGDClassifier("log_loss")
        case "two_timestamps":  # the signal is in their difference
            created = rng.integers(1_600_000_000, 1_640_000_000, ROW_COUNT)
            X = np.c_[created, created + np.round(2000 + 400 * clean[:, 0]), clean[:, 1:]]
        case "large_ids":
            X[:, 0], y, estimator = 4e15 + np.arange(ROW_COUNT), scores, ts.SGDRegressor()
        case "offset_targets":
            y, estimator = scores + 1e12, ts.SGDRegressor()
        case "outlier_in_regression":  # in a column with no signal
            X, y, estimator = np.c_[X, rng.normal(size=ROW_COUNT)], scores, ts.SGDRegressor()
            X[17, -1] = 3e6
    if name == "missing_value_code":  # these rows pull the optimum away from the clean model
        optimum = ts.LinearSVM(alpha=estimator.alpha).fit(X, y)
        return estimator, X, y, optimum.score(X, y)
    baseline = LogisticRegression(alpha=0.01) if is_classifier(estimator) else LinearRegression()
    return estimator, X, y, baseline.fit(clean, y).score(clean, y)


@pytest.mark.parametrize("route", SOURCES)
@pytest.mark.parametrize("name", TABLES)
def test_a_default_fit_is_proven(name, fit_route):
    template, X, y, expected_score = make_table(name)
    estimator = fit_route(clone(template), X, y)
    assert estimator.status_ == "converged"
    assert estimator.gap_ <= estimator.tol * (estimator.objective_ - estimator.gap_)
    assert estimator.score(X, y) >= expected_score - 0.02


@pytest.mark.parametrize("route", SOURCES)
def test_the_default_limits_of_scikit_learn_suffice(fit_route):
    estimator = fit_route(ts.SGDClassifier(max_iter=1000, tol=1e-3), *load_iris(return_X_y=True))
    assert estimator.status_ == "converged"
    assert np.all(estimator.gap_ <= 1e-3 * (estimator.objective_ - estimator.gap_))


@pytest.mark.parametrize("route", ["memory", "csr", "stream"])
@pytest.mark.parametrize("name", TABLES)
def test_sgd_reaches_the_score_of_the_optimum(name, fit_route):
    template, X, y, expected_score = make_table(name)
    with warnings.catch_warnings(action="ignore", category=ts.ConvergenceWarning):
        estimator = fit_route(clone(template).set_params(solver="sgd", max_iter=512), X, y)
    assert estimator.solver_ == "sgd"
    assert estimator.score(X, y) >= expected_score - 0.02


@pytest.mark.parametrize("name", TABLES)
def test_20_passes_of_partial_fit_reach_the_score_of_the_optimum(name):
    template, X, y, expected_score = make_table(name)
    estimator = clone(template)
    for _ in range(20):
        fit_partially(estimator, X, y)
    assert estimator.score(X, y) >= expected_score - 0.02
