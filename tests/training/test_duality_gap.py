"""On random problems, `objective_` is exact and `gap_` bounds the distance to SciPy's optimum."""

import itertools
import warnings
from dataclasses import dataclass
from fractions import Fraction

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.optimize import LinearConstraint, NonlinearConstraint, minimize

import reference
import tailsgd as ts
from reference import CLASSIFYING, EPSILON, LOSSES

DOMAINS = [None, None, None, ts.Ball(0.8), ts.Box(0), ts.Box(-0.3, 1), ts.L1Ball(1), ts.Simplex()]
FEATURE_COUNT = 3
to_fractions = np.vectorize(Fraction, otypes=[object])


@dataclass
class Problem:
    X: np.ndarray
    y: np.ndarray
    weights: np.ndarray | None
    loss: str
    alpha: float
    fit_intercept: bool
    domain: object
    max_offset: float

    def compute_objective(self, w, b):
        """Scores and residuals are rational numbers, so that no offset cancels in rounding."""
        scores, y = to_fractions(self.X) @ to_fractions(w) + Fraction(b), self.y
        if self.loss not in CLASSIFYING:
            scores, y = scores - to_fractions(y), 0
        losses = LOSSES[self.loss][0](scores.astype(float), y)
        return self.alpha / 2 * w @ w + np.average(losses, weights=self.weights)

    def make_estimator(self, **params):
        estimator_class = ts.SGDClassifier if self.loss in CLASSIFYING else ts.SGDRegressor
        params |= {"alpha": self.alpha, "fit_intercept": self.fit_intercept, "domain": self.domain}
        return estimator_class(self.loss, **params)


def make_problem(seed):
    rng, loss = np.random.default_rng(seed), list(LOSSES)[seed % len(LOSSES)]
    row_count = int(rng.integers(30, 70))
    X = rng.normal(size=(row_count, FEATURE_COUNT)) * (rng.random((row_count, FEATURE_COUNT)) < 0.8)
    y = X @ rng.normal(size=FEATURE_COUNT) + 0.5 * rng.normal(size=row_count)
    is_scaled, has_outlier, is_weighted, has_offset, has_target_offset = rng.random(5) < 0.5
    if has_outlier:
        X[0, 0] = rng.choice([-9999, 1e6])
    if is_scaled:
        X *= 10.0 ** rng.integers(-3, 5, FEATURE_COUNT)
    offsets = has_offset * rng.choice([0, 1e3, -1e6, 1e9, 1e12], FEATURE_COUNT)
    target_offset = 0
    if loss in CLASSIFYING:
        y = np.where(y > np.quantile(y, rng.uniform(0.2, 0.8)), 1.0, -1.0)
    else:
        y[1] += 1e5 * (rng.random() < 0.2)
        target_offset = has_target_offset * rng.choice([1e3, -1e8, 1e12])
    weights = rng.integers(0, 4, row_count) * 10 ** rng.uniform(-2, 2) if is_weighted else None
    return Problem(
        *(X + offsets, y + target_offset, weights, loss),
        alpha=10 ** rng.uniform(-4, 0),
        fit_intercept=bool(rng.random() < 0.8),
        domain=DOMAINS[rng.integers(len(DOMAINS))],
        max_offset=max(*abs(offsets), abs(target_offset)),
    )


def make_domain_constraints(domain, to_coef):
    match domain:
        case None:
            return []
        case ts.Ball(radius):
            gram = to_coef.T @ to_coef
            return [
                NonlinearConstraint(lambda u: u @ gram @ u, -1, radius**2, lambda u: 2 * gram @ u)
            ]
        case ts.Box(lower, upper):
            return [LinearConstraint(to_coef, lower, upper)]
        case ts.L1Ball(radius):
            signs = np.array(list(itertools.product([-1, 1], repeat=FEATURE_COUNT)))
            return [LinearConstraint(signs @ to_coef, ub=radius)]
    total = LinearConstraint(to_coef.sum(0), domain.total, domain.total)
    return [LinearConstraint(to_coef, 0), total]


def compute_upper_bound(problem):
    """F at the feasible point that SLSQP finds on the centered and whitened problem.

    A piecewise linear loss becomes a slack variable for each row, above each of its pieces.
    """
    row_count, has_intercept = len(problem.y), problem.fit_intercept
    center = np.median(problem.X, axis=0) * has_intercept
    target_center = np.median(problem.y) * (has_intercept and problem.loss not in CLASSIFYING)
    design, y = (
        np.c_[problem.X - center, np.full(row_count, has_intercept)],
        problem.y - target_center,
    )
    shares = np.ones(row_count) if problem.weights is None else problem.weights
    shares = shares / shares.sum()
    pieces = {
        "hinge": [(-y, 1), (0 * y, 0)],
        "epsilon_insensitive": [(1 + 0 * y, -y - EPSILON), (0 * y - 1, y - EPSILON), (0 * y, 0)],
    }.get(problem.loss, [])
    slack_count, size = row_count * bool(pieces), FEATURE_COUNT + 1
    stacked = np.r_[design * np.sqrt(shares)[:, None], np.sqrt(problem.alpha) * np.eye(size)]
    to_vector = np.linalg.inv(np.linalg.qr(stacked, mode="r")) @ np.eye(size, size + slack_count)
    to_coef, to_scores = to_vector[:-1], design @ to_vector
    to_slacks = np.eye(slack_count, size + slack_count, size)

    def compute_value_and_gradient(u):
        w, scores = to_coef @ u, to_scores @ u
        if pieces:
            value, gradient = shares @ u[size:], shares @ to_slacks
        else:
            losses, slopes = (function(scores, y) for function in LOSSES[problem.loss])
            value, gradient = shares @ losses, (shares * slopes) @ to_scores
        return value + problem.alpha / 2 * w @ w, gradient + problem.alpha * w @ to_coef

    constraints = make_domain_constraints(problem.domain, to_coef) + [
        LinearConstraint(to_slacks - slopes[:, None] * to_scores, offsets)
        for slopes, offsets in pieces
    ]
    u = minimize(
        compute_value_and_gradient,
        np.zeros(size + slack_count),
        method="SLSQP",
        jac=True,
        constraints=constraints,
        options={"ftol": 1e-13, "maxiter": 150},
    ).x
    w = reference.project(problem.domain, to_coef @ u)
    b = (
        Fraction(to_vector[-1] @ u)
        + Fraction(target_center)
        - to_fractions(center) @ to_fractions(w)
    )
    return problem.compute_objective(w, b * has_intercept)


def check_fit(problem, estimator, fit_route):
    with warnings.catch_warnings(record=True, action="error") as caught:
        warnings.simplefilter("always", ts.ConvergenceWarning)
        fit_route(estimator, problem.X, problem.y, problem.weights)
    w, objective, gap = estimator.coef_.ravel(), estimator.objective_, estimator.gap_
    assert_allclose(w, reference.project(problem.domain, w), rtol=1e-9, atol=1e-9)
    true_objective = problem.compute_objective(w, estimator.intercept_[0])
    assert objective == pytest.approx(true_objective, rel=1e-7)
    assert gap >= true_objective - compute_upper_bound(problem) - 1e-12 * true_objective
    assert bool(caught) == (estimator.status_ != "converged")
    if estimator.status_ == "converged":  # the noise keeps each objective above the floor
        assert gap <= estimator.tol * abs(objective - gap)
    elif estimator.get_params().get("solver") != "sgd":
        assert problem.max_offset >= 1e9, caught[0].message  # rounding is the only valid cause


@pytest.mark.parametrize("route", ["memory", "csr", "stream"])
@pytest.mark.parametrize("solver", ["auto", "sgd"])
@pytest.mark.parametrize("seed", range(42))
def test_sgd_estimators_report_a_true_objective_and_gap(seed, solver, route, fit_route):
    problem = make_problem(seed + 42 * ["memory", "csr", "stream"].index(route))
    max_iter = 64 if solver == "sgd" else None
    check_fit(problem, problem.make_estimator(solver=solver, max_iter=max_iter), fit_route)


@pytest.mark.parametrize(
    ("seed", "route"),
    [
        pytest.param(2643, "memory", id="target_offset_without_intercept"),
        pytest.param(2392, "csr", id="huber_target_offset_without_intercept"),
        pytest.param(2103, "memory", id="column_offset_without_intercept"),
        pytest.param(2114, "stream", id="hinge_in_a_ball"),
    ],
)
def test_rare_problems_from_a_longer_search(seed, fit_route):
    problem = make_problem(seed)
    check_fit(problem, problem.make_estimator(), fit_route)


@pytest.mark.parametrize("route", ["memory", "stream"])
@pytest.mark.parametrize("seed", range(200, 221))
def test_exact_estimators_report_a_true_objective_and_gap(seed, route, fit_route):
    problem = make_problem(seed)
    problem.domain = None
    estimator_class = ts.LinearSVM if problem.loss in CLASSIFYING else ts.LinearSVR
    params = {"alpha": problem.alpha, "fit_intercept": problem.fit_intercept}
    check_fit(problem, estimator_class(problem.loss, **params), fit_route)


@pytest.mark.no_sanitizer
@pytest.mark.parametrize("route", ["dask"])
@pytest.mark.parametrize("seed", range(301, 305))
def test_dask_reports_a_true_objective_and_gap(seed, fit_route):
    problem = make_problem(seed)
    check_fit(problem, problem.make_estimator(max_iter=200), fit_route)


@pytest.mark.parametrize("route", ["memory", "stream"])
@pytest.mark.parametrize("solver", ["auto", "sgd"])
def test_the_floor_does_not_grow_with_the_target_offset(solver, fit_route):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(60, FEATURE_COUNT))
    y = 1e12 + X @ [0.1, -0.2, 0.3] + 0.02 * rng.normal(size=60)
    problem = Problem(X, y, None, "squared_error", 1e-3, True, None, max_offset=0)
    estimator = problem.make_estimator(solver=solver)
    check_fit(problem, estimator, fit_route)
    assert estimator.status_ == "converged"
