"""The textbook methods, the theorems about them, and the derivatives that they use."""

import numpy as np
import pytest
from scipy.optimize import nnls

import tailsgd as ts
from reference import LOSSES
from samples import STORAGES, make_data

METHODS = ["gd", "backtracking", "newton", "lbfgs", "tron"]
SMOOTH_LOSSES = sorted(set(LOSSES) - {"hinge", "epsilon_insensitive"})


def make_ridge_problem(alpha, columns=13):
    """The problem, its Hessian, and its optimum in closed form."""
    X, y = make_data(200, columns, loss="squared_error")
    hessian = X.T @ X / len(y) + alpha * np.eye(columns)
    problem = ts.LinearProblem(X, y, loss="squared_error", alpha=alpha)
    return problem, hessian, np.linalg.solve(hessian, X.T @ y / len(y))


@pytest.mark.parametrize("columns", [13, 90])
def test_smoothness_is_the_largest_eigenvalue_rounded_up(columns):
    problem, hessian, _ = make_ridge_problem(0.01, columns)
    assert 1 <= problem.smoothness / np.linalg.eigvalsh(hessian)[-1] <= 1 + 1e-7


@pytest.mark.parametrize("loss", SMOOTH_LOSSES)
@pytest.mark.parametrize("share", [1, 0.3])
def test_a_fixed_step_is_within_its_bound_at_every_iteration(loss, share):
    X, y = make_data(loss=loss)
    problem = ts.LinearProblem(X, y, loss=loss, alpha=1e-4, fit_intercept=True)
    best, step = ts.solve(problem, tol=1e-12), share / problem.smoothness
    trace = ts.solve(problem, "gd", step=None if share == 1 else step, tol=0, max_iter=200).trace
    k = trace.steps[1:]
    np.testing.assert_array_equal(trace.passes, np.arange(201))
    assert np.all(trace["last"][1:] - best.lower_bound <= best.w @ best.w / (2 * step * k))


def test_gradient_descent_on_ridge_follows_its_closed_form_and_falls_linearly():
    problem, hessian, optimum = make_ridge_problem(0.01)
    curvatures, axes = np.linalg.eigh(hessian)
    gaps = ts.solve(problem, "gd", tol=0, max_iter=15).trace["last"] - problem.value(optimum)
    k = np.arange(16)
    errors = (1 - curvatures / curvatures[-1]) ** k[:, None] * (optimum @ axes)
    np.testing.assert_allclose(gaps, errors**2 @ curvatures / 2, rtol=1e-5, atol=1e-15)
    rate = 1 - curvatures[0] / curvatures[-1]
    assert np.all(gaps <= rate**k * curvatures[-1] / 2 * (optimum @ optimum))


@pytest.mark.parametrize("domain", [None, ts.Ball(1.0), ts.Simplex()])
@pytest.mark.parametrize("step", [1e-3, 1e200])
def test_every_backtracking_step_descends(domain, step):
    problem = ts.LinearProblem(*make_data(), loss="log_loss", alpha=1e-3, domain=domain)
    values = ts.solve(problem, "backtracking", step=step, tol=0, max_iter=300).trace["last"]
    assert np.all(np.diff(values) < 0)
    assert values[-1] == pytest.approx(ts.solve(problem, "gd", tol=1e-10).value, rel=1e-9)


def test_newton_solves_ridge_in_one_step():
    problem, _, optimum = make_ridge_problem(0.01)
    solution = ts.solve(problem, "newton", tol=1e-12)
    assert solution.iterations == 1
    np.testing.assert_allclose(solution.w, optimum, atol=1e-10)


@pytest.mark.parametrize("fit_intercept", [False, True])
@pytest.mark.parametrize("loss", SMOOTH_LOSSES)
@pytest.mark.parametrize("method", METHODS)
def test_each_method_proves_the_optimum(method, loss, fit_intercept):
    X, y = make_data(loss=loss)
    settings = {"loss": loss, "alpha": 0.05, "fit_intercept": fit_intercept}
    problem = ts.LinearProblem(X, y, sample_weight=np.arange(60) % 3, **settings)
    best = ts.solve(problem, tol=1e-12)
    for budget in {"tol": 0, "max_iter": 2}, {"tol": 1e-7}:
        found = ts.solve(problem, method, **budget)
        assert found.lower_bound - 1e-14 <= best.value <= found.value + 1e-12
        assert found.value == problem.value(found.w) == found.trace["last"][-1]
    assert found.gap <= 1e-7 * found.value


@pytest.mark.parametrize("method", ["auto", "gd", "backtracking", "lbfgs"])
def test_a_box_gives_non_negative_least_squares(method):
    X, y = make_data(loss="squared_error")
    problem = ts.LinearProblem(X, y, loss="squared_error", alpha=0.05, domain=ts.Box(lower=0))
    expected = nnls(np.r_[X, np.sqrt(0.05 * 60) * np.eye(13)], np.r_[y, np.zeros(13)])[0]
    found = ts.solve(problem, method, tol=1e-10)
    assert found.w.min() == 0 and found.lower_bound <= problem.value(expected) + 1e-15
    np.testing.assert_allclose(found.w, expected, atol=1e-4)


@pytest.mark.parametrize("method", ["auto", *METHODS])
def test_no_penalty_gives_least_squares_and_claims_no_proof(method):
    problem, _, optimum = make_ridge_problem(0)
    found = ts.solve(problem, method)
    np.testing.assert_allclose(found.w, optimum, atol=1e-4)
    assert found.converged and found.lower_bound == 0


@pytest.mark.parametrize("method", ["auto", *METHODS])
@pytest.mark.parametrize("known", [False, True])
def test_a_users_function(method, known):
    centre = np.array([1.0, -2.0, 0.5])
    function = ts.Function(
        lambda w: np.cosh(w - centre).sum() - 3,
        lambda w: np.sinh(w - centre),
        np.zeros(3),
        smoothness=4,
        **{"hessian": lambda w: np.diag(np.cosh(w - centre)), "strong_convexity": 1}
        if known
        else {},
    )
    found = ts.solve(function, method)
    np.testing.assert_allclose(found.w, centre, atol=1e-5)
    assert -1e-12 < found.lower_bound < 1e-15 if known else found.lower_bound == -np.inf


@pytest.mark.parametrize("method", METHODS)
def test_a_kink_is_rejected_with_a_method_that_works(method):
    with pytest.raises(ValueError, match=r"needs a smooth loss.*method='auto'"):
        ts.solve(ts.LinearProblem(*make_data()), method)


@pytest.mark.parametrize(
    ("problem", "arguments", "message"),
    [
        ({}, {"method": "bfgs"}, "method must be one of"),
        ({}, {"step": 1.0}, "takes no step"),
        ({}, {"method": "gd", "step": 1e3}, "diverged"),
        ({}, {"method": "gd", "start": [0.0]}, "start must have shape"),
        ({"alpha": 0}, {"method": "dual"}, "need alpha > 0"),
        ({"domain": ts.Ball(1)}, {"method": "tron"}, "cannot keep to this domain"),
    ],
)
def test_invalid_arguments(problem, arguments, message):
    with pytest.raises(ValueError, match=message):
        ts.solve(ts.LinearProblem(*make_data(), loss="squared_error", **problem), **arguments)


def test_stopping_short_warns():
    with pytest.warns(ts.ConvergenceWarning, match="max_iter after 2 iterations"):
        assert not ts.solve(make_ridge_problem(0.01)[0], "gd", max_iter=2).converged


@pytest.mark.parametrize("loss", SMOOTH_LOSSES)
@pytest.mark.parametrize("storage", STORAGES)
def test_the_hessian_is_the_derivative_of_the_gradient(storage, loss):
    X, y = make_data(150, 37, loss=loss)
    settings = {"loss": loss, "alpha": 0.1, "sample_weight": np.arange(150) % 3}
    problem = ts.LinearProblem(STORAGES[storage](X), y, fit_intercept=True, **settings)
    w, v = np.random.default_rng(0).normal(size=(2, 38))
    expected = (problem.gradient(w + 1e-6 * v) - problem.gradient(w - 1e-6 * v)) / 2e-6
    np.testing.assert_allclose(problem.hessian_vector(w, v), expected, atol=1e-8)
    np.testing.assert_allclose(np.asarray(problem.hessian(w)) @ v, expected, atol=1e-8)


@pytest.mark.parametrize("epsilon", [0, 1])
@pytest.mark.parametrize("loss", LOSSES)
def test_the_directional_derivative_is_exact_at_kinks(loss, epsilon):
    rng = np.random.default_rng(0)
    X, y = rng.integers(-1, 2, (80, 3)), rng.choice([-1, 1], 80)  # integers land on the kinks
    settings = {"loss": loss, "epsilon": epsilon, "sample_weight": np.arange(80) % 3}
    problem = ts.LinearProblem(X, y, alpha=0.1, fit_intercept=True, **settings)
    for w, v in zip(rng.integers(-1, 2, (10, 4)), rng.normal(size=(10, 4)), strict=True):
        expected = (problem.value(w + 1e-7 * v) - problem.value(w)) / 1e-7
        assert problem.directional_derivative(w, v) == pytest.approx(expected, abs=1e-5)


def test_minus_a_subgradient_need_not_descend():
    problem = ts.LinearProblem([[1.0]], [1], alpha=0.5)  # the optimum is the kink, w = 1
    assert problem.gradient([1.0]) != 0
    assert not problem.is_descent_direction([1.0], -problem.gradient([1.0]))
    assert problem.is_descent_direction([0.0], [1.0])


def test_the_logistic_loss_is_accurate_at_every_margin():
    z = np.r_[
        np.linspace(-40, 40, 20_001), np.geomspace(1e-300, 700, 999), -np.geomspace(1, 1e300, 99)
    ]
    loss, (value, slope) = ts.LinearProblem([[1.0]], [1], loss="log_loss").loss, LOSSES["log_loss"]
    np.testing.assert_allclose(loss.value(z, 1), value(z, 1), rtol=2e-15)
    np.testing.assert_allclose(loss.slope(z, 1), slope(z, 1), rtol=1e-14)
    assert loss.value(1e300, 1) == loss.slope(np.inf, 1) == 0 and np.isnan(loss.value(np.nan, 1))
