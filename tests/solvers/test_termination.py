"""The exact solvers end on degenerate problems, and converge at any scale of the targets."""

import warnings

import numpy as np
import pytest

import reference
import tailsgd as ts


@pytest.mark.parametrize("seed", range(20))
def test_the_dual_solver_ends_on_three_weighted_rows(seed):
    rng = np.random.default_rng(seed)
    X = np.round(rng.normal(size=(3, 2)) * np.tri(3, 2, -1) / 2, 2)  # the first row is empty
    problem = ts.LinearProblem(
        X, [-1, -1, 1], alpha=0.05, fit_intercept=True, sample_weight=rng.uniform(0.2, 1, 3)
    )
    expected = ts.solve(problem, "lagrangian", tol=1e-8).value
    assert ts.solve(problem, "dual").value == pytest.approx(expected, rel=1e-4)
    with warnings.catch_warnings(action="ignore", category=ts.ConvergenceWarning):
        assert ts.solve(problem, "dual", tol=0, max_iter=5).trace.steps[-1] <= 5


@pytest.mark.parametrize("route", ["memory", "stream"])
@pytest.mark.parametrize("loss", ["huber", "epsilon_insensitive"])
@pytest.mark.parametrize("outlier", [1e4, 1e7, -1e12])
def test_a_few_huge_targets(outlier, loss, fit_route):
    rng = np.random.default_rng(3)
    X, w = rng.normal(size=(2000, 4)), np.array([1.0, -2, 0, 0.5])
    y = X @ w + 0.2 * rng.normal(size=2000)
    y[::400] = outlier
    model = fit_route(ts.LinearSVR(loss, alpha=1e-3), X, y)
    assert model.status_ == "converged"
    assert model.objective_ - model.gap_ <= reference.objective(X, y, w, loss=loss, alpha=1e-3)


@pytest.mark.parametrize("route", ["memory", "stream"])
@pytest.mark.parametrize("loss", ["huber", "epsilon_insensitive", "squared_error"])
@pytest.mark.parametrize("scale", [1e-8, 1e4, 1e12])
def test_targets_of_any_scale(scale, loss, fit_route):
    rng = np.random.default_rng(3)
    X = rng.normal(size=(300, 4))
    y = scale * (X[:, 0] + rng.normal(size=300))
    model = fit_route(ts.LinearSVR(loss), X, y)
    constant = reference.objective(X, y, np.zeros(4), np.median(y), loss=loss, alpha=0)
    assert model.status_ == "converged"
    assert model.objective_ <= (1 + model.tol) * constant
