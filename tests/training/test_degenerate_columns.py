"""Columns that are constant, far larger than the rest, or that change scale within a stream."""

import numpy as np
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose
from sklearn.datasets import load_breast_cancer, load_diabetes
from sklearn.linear_model import LinearRegression

import tailsgd as ts
from routes import DASK, SOURCES
from samples import make_data


@pytest.mark.parametrize("route", SOURCES)
@pytest.mark.parametrize("value", [1, 7.1])
def test_a_constant_column_without_a_penalty_gives_least_squares(value, fit_route):
    X, y = load_diabetes(return_X_y=True, scaled=False)
    expected = LinearRegression().fit(X, y).predict(X)
    X = np.c_[X, np.full(len(y), value)]
    regressor = fit_route(ts.SGDRegressor(alpha=0), X, y)
    assert_allclose(regressor.predict(X), expected, rtol=1e-4)
    assert regressor.objective_ == pytest.approx(np.mean((expected - y) ** 2) / 2)


@pytest.mark.no_sanitizer
def test_wide_counts_beside_a_timestamp_are_proven_in_memory_and_on_disk():
    rng, row_count = np.random.default_rng(0), 2400
    counts = sp.random_array((row_count, 2100), density=0.005, rng=rng).ceil()
    y = counts @ rng.normal(size=2100) + 2 * rng.normal(size=row_count) > 0
    X = sp.hstack([counts, 1.7e9 + rng.uniform(0, 3e7, (row_count, 1))], format="csr")
    in_memory = ts.SGDClassifier(alpha=1e-3, max_iter=200).fit(X, y)
    on_disk = ts.fit_stream(ts.SGDClassifier(alpha=1e-3), [(X, y)], buffer_size="256K")
    assert (in_memory.status_, on_disk.status_, on_disk.solver_) == ("converged",) * 2 + ("lbfgs",)
    assert on_disk.objective_ - on_disk.gap_ <= in_memory.objective_
    assert in_memory.objective_ - in_memory.gap_ <= on_disk.objective_


@pytest.mark.parametrize("batch_size", [20, 500])
@pytest.mark.parametrize("code", [-9999, 1e9])
def test_a_missing_value_code_that_starts_late_does_not_freeze_a_stream(code, batch_size):
    X = np.random.default_rng(0).normal(size=(8000, 11))
    y, clf = X[:, :10].sum(1) > 0, ts.SGDClassifier()
    X[2000:, 10] = code
    for start in range(0, len(y), batch_size):
        clf.partial_fit(X[start : start + batch_size], y[start : start + batch_size], [False, True])
    assert clf.score(X, y) > 0.97


def test_sgd_returns_its_best_round():
    X, y = load_breast_cancer(return_X_y=True)
    X = (X - X.mean(0)) / X.std(0)
    X[0] = -9999  # so that the objective depends on the steps since this row's last visit
    clf = ts.SGDClassifier(alpha=0.01, solver="sgd", max_iter=1024, tol=1e-6)
    with pytest.warns(ts.ConvergenceWarning):
        clf.fit(X, y)
    assert clf.objective_ == min(record.objective for record in clf.history_)


def test_each_model_of_a_path_has_its_own_status():
    path = ts.sgd_path(*make_data(), [0, 0.1], loss="log_loss")
    assert [model.status_ for model in path] == ["completed", "converged"]


def test_a_start_in_a_ball_saves_iterations():
    problem = ts.LinearProblem(*make_data(), loss="log_loss", domain=ts.Ball(0.5))
    cold = ts.solve(problem, tol=1e-4)
    assert ts.solve(problem, tol=1e-4, start=cold.w).iterations < cold.iterations


@pytest.mark.parametrize("route", [DASK])
def test_a_shard_may_be_shorter_than_the_average(fit_route):
    clf = fit_route(ts.SGDClassifier(alpha=0.1, average=ts.LastK(100)), *make_data(40))
    assert clf.status_ == "converged"


def test_a_single_pass_warns_of_a_tolerance_that_it_cannot_prove():
    with pytest.warns(ts.ConvergenceWarning, match="needs the cache"):
        ts.fit_stream(ts.SGDClassifier(tol=1e-6), [make_data()], cache=False)
