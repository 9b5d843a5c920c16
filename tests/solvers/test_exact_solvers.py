"""The exact solvers, against independent optima and on data that is hard to condition."""

import numpy as np
import pytest
import scipy.sparse as sp
from scipy.optimize import minimize
from sklearn import datasets

import tailsgd as ts
from reference import EPSILON, LOSSES, objective
from samples import STORAGES, make_data

pytestmark = pytest.mark.kernels

METHODS = ["auto", "dual", "lagrangian"]


def compute_independent_optimum(X, y, loss, alpha, fit_intercept, weights=None, radius=None):
    """F* by SciPy's SLSQP. A kinked loss becomes slack variables under linear constraints."""
    rows, columns = X.shape
    shares = np.full(rows, 1 / rows) if weights is None else weights / weights.sum()
    design = np.c_[X, np.full(rows, float(fit_intercept))]
    pieces = {  # each loss is the largest of 0 and these lines in the score
        "hinge": [(-y, 1)],
        "epsilon_insensitive": [(np.ones(rows), -y - EPSILON), (-np.ones(rows), y - EPSILON)],
    }.get(loss, [])
    size = columns + 1

    def value_and_gradient(v):
        w, (value, slope) = np.r_[v[:columns], 0], LOSSES[loss]
        if pieces:
            return alpha / 2 * w @ w + shares @ v[size:], np.r_[alpha * w, shares]
        z = design @ v
        return alpha / 2 * w @ w + shares @ value(z, y), alpha * w + shares * slope(z, y) @ design

    def make_constraint(slopes, offsets):
        matrix = np.c_[-slopes[:, None] * design, np.eye(rows)]
        return {"type": "ineq", "fun": lambda v: matrix @ v - offsets, "jac": lambda v: matrix}

    constraints = [make_constraint(*piece) for piece in pieces]
    if radius:
        constraints.append({"type": "ineq", "fun": lambda v: radius**2 - v[:columns] @ v[:columns]})
    bounds = [(None, None)] * size + [(0, None)] * (rows if pieces else 0)
    return minimize(
        value_and_gradient,
        np.zeros(len(bounds)),
        jac=True,
        method="SLSQP",
        bounds=bounds,
        constraints=constraints,
        options={"ftol": 1e-14, "maxiter": 1000},
    ).fun


def solve_and_verify(X, y, method="auto", tol=1e-8, **settings):
    """The solution, once NumPy has confirmed its value."""
    problem = ts.LinearProblem(X, y, **settings)
    solution = ts.solve(problem, method, tol=tol)
    same = {key: settings[key] for key in ("loss", "alpha", "sample_weight") if key in settings}
    value = objective(X.astype(float), y, *problem.split(solution.w), **same)
    assert solution.value == pytest.approx(value, rel=1e-9)
    assert solution.converged and 0 <= solution.gap <= tol * solution.value
    return solution


@pytest.mark.parametrize("fit_intercept", [False, True])
@pytest.mark.parametrize("loss", LOSSES)
def test_the_interval_holds_an_independent_optimum_at_every_accuracy(loss, fit_intercept):
    X, y = make_data(40, 6, loss=loss)
    weights = np.random.default_rng(0).integers(4, size=40).astype(float)
    optimum = compute_independent_optimum(X, y, loss, 0.01, fit_intercept, weights)
    settings = {"loss": loss, "alpha": 0.01, "fit_intercept": fit_intercept}
    for method in METHODS:
        for tol in 0.5, 1e-1, 1e-2, 1e-4, 1e-9:
            solution = solve_and_verify(X, y, method, tol, sample_weight=weights, **settings)
            assert solution.lower_bound - 1e-11 <= optimum <= solution.value + 1e-11


@pytest.mark.parametrize("shape", [(90, 21), (20, 150)])
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("storage", STORAGES)
def test_storage_does_not_change_the_optimum(storage, dtype, shape):
    X, y = make_data(*shape)
    X = X.astype(np.float32).astype(float)
    expected = solve_and_verify(X, y, alpha=0.01, fit_intercept=True)
    for method in METHODS:
        found = solve_and_verify(
            STORAGES[storage](X.astype(dtype)), y, method, alpha=0.01, fit_intercept=True
        )
        assert found.value == pytest.approx(expected.value, rel=2e-8)


def make_raw_table(name):
    if hasattr(datasets, f"load_{name}"):
        X, y = getattr(datasets, f"load_{name}")(return_X_y=True)
        return X, np.where(y == 1, 1.0, -1.0)
    rng = np.random.default_rng(0)
    rows, columns = {"tall": (6000, 8), "wide": (40, 900)}.get(name, (500, 12))
    X, y = make_data(rows, columns, density=1)
    scales = 10 ** rng.uniform(-4, 5, columns)
    return {
        "scales": (X * scales**1.2, y),
        "offsets": (X + scales, y),
        "timestamps": (np.c_[X, 1.7e9 + 3e7 * rng.random(rows)], y),
        "collinear": (1e3 * np.c_[X, X, np.ones(rows), np.zeros(rows)], y),
        "duplicates": (X[:10].repeat(rows // 10, 0), y),
        "separable": (100 * X, np.where(X.sum(1) > 0.1, 1.0, -1.0)),
        "float32": ((X * scales + 100).astype(np.float32), y),
        "tall": (
            sp.csr_array(X * scales * (rng.random(X.shape) < [0.001, *[1] * (columns - 1)])),
            y,
        ),
        "wide": ((X + 0.1) * scales**0.6, y),
    }[name]


@pytest.mark.parametrize("fit_intercept", [False, True])
@pytest.mark.parametrize("loss", ["hinge", "squared_hinge", "log_loss"])
@pytest.mark.parametrize(
    "name",
    [
        *["breast_cancer", "wine", "digits", "iris", "scales", "offsets", "timestamps"],
        *["collinear", "duplicates", "separable", "float32", "tall", "wide"],
    ],
)
def test_raw_tables_are_proven(name, loss, fit_intercept):
    solution = solve_and_verify(
        *make_raw_table(name), tol=1e-7, loss=loss, alpha=1e-3, fit_intercept=fit_intercept
    )
    assert solution.iterations < 300


@pytest.mark.parametrize("loss", ["epsilon_insensitive", "huber", "squared_error"])
@pytest.mark.parametrize("scale", [1, 1e4])
def test_raw_regression_is_proven(loss, scale):
    X, y = datasets.load_diabetes(return_X_y=True, scaled=False)
    solve_and_verify(X, scale * (y + 1000), loss=loss, alpha=1e-4, fit_intercept=True)


@pytest.mark.parametrize("seed", range(30))
def test_a_hard_margin_with_a_tiny_objective_is_proven(seed):
    rng = np.random.default_rng(seed)
    X = (rng.normal(size=(12, 120)) + 10 ** rng.uniform(0, 3, 120)) * 10 ** rng.uniform(-2, 2, 120)
    problem = ts.LinearProblem(X, [1, -1] * 6, alpha=1e-5, fit_intercept=seed % 2 == 0)
    solution = ts.solve(problem, tol=1e-7)
    assert problem.value(solution.w) - solution.lower_bound <= 1e-7 * solution.value < 1e-14


@pytest.mark.parametrize("loss", ["epsilon_insensitive", "huber", "squared_error"])
def test_a_constant_target_is_fitted_exactly(loss):
    solution = solve_and_verify(
        make_data()[0], np.full(60, 0.3), loss=loss, alpha=1.0, fit_intercept=True
    )
    assert (solution.value, solution.w[-1]) == (0, 0.3)


@pytest.mark.parametrize("fit_intercept", [False, True])
def test_both_methods_agree_where_nothing_can_be_factored(fit_intercept):
    rng = np.random.default_rng(0)
    X = sp.random_array((4200, 4300), density=0.002, format="csr", random_state=rng)
    y = rng.choice([-1.0, 1.0], 4200)
    one, other = (
        solve_and_verify(X, y, method, 1e-6, alpha=1e-3, fit_intercept=fit_intercept)
        for method in ("dual", "lagrangian")
    )
    assert max(one.lower_bound, other.lower_bound) <= min(one.value, other.value)


@pytest.mark.parametrize("shape", [(60, 13), (20, 150)])
@pytest.mark.parametrize("method", METHODS)
def test_a_row_with_no_weight_is_absent_whatever_it_holds(method, shape):
    X, y = make_data(*shape)
    expected = solve_and_verify(X[1:], y[1:], method, alpha=0.01)
    X[0] = 1e300
    problem = ts.LinearProblem(X, y, alpha=0.01, sample_weight=np.arange(len(y)) > 0)
    assert ts.solve(problem, method, tol=1e-8).value == pytest.approx(expected.value, rel=2e-8)


@pytest.mark.parametrize("method", METHODS)
def test_rows_that_are_all_zero_leave_only_the_intercept(method):
    X, y = np.zeros((5, 2)), np.array([1.0, 1, 1, 1, -1])
    assert solve_and_verify(X, y, method, alpha=1.0).value == pytest.approx(1)
    assert solve_and_verify(X, y, method, alpha=1.0, fit_intercept=True).value == pytest.approx(0.4)


@pytest.mark.parametrize("storage", [np.array, sp.csr_array])
def test_threads_agree_and_a_run_repeats(storage):
    X, y = make_data(12_000, 40, density=1)
    settings = {"loss": "squared_hinge", "alpha": 1e-4, "fit_intercept": True}
    one, two, again = (
        solve_and_verify(storage(X), y, "lagrangian", n_jobs=n, **settings) for n in (1, 2, 2)
    )
    assert two.value == pytest.approx(one.value, rel=2e-8)
    np.testing.assert_array_equal(two.w, again.w)


@pytest.mark.parametrize("alpha", [0, 0.01])
@pytest.mark.parametrize("radius", [0.7, 100])
@pytest.mark.parametrize("loss", ["hinge", "log_loss"])
def test_a_ball_is_honoured(loss, radius, alpha):
    X, y = make_data(40, 3, density=1)
    optimum = compute_independent_optimum(X, y, loss, alpha, True, radius=radius)
    found = solve_and_verify(
        X, y, tol=1e-6, loss=loss, alpha=alpha, fit_intercept=True, domain=ts.Ball(radius)
    )
    assert np.linalg.norm(found.w[:-1]) <= radius * (1 + 1e-12)
    assert found.lower_bound - 1e-9 <= optimum <= found.value + 1e-9


@pytest.mark.parametrize("radius", [1e-200, 1e200])
def test_a_ball_of_extreme_size(radius):
    X, y = make_data()
    expected = solve_and_verify(X, y, alpha=0.01).value if radius > 1 else 1
    assert solve_and_verify(X, y, alpha=0.01, domain=ts.Ball(radius)).value == pytest.approx(
        expected
    )


def test_the_dual_method_accepts_a_domain_only_if_it_holds_the_optimum():
    X, y = make_data()
    free = solve_and_verify(X, y, alpha=0.01)
    assert solve_and_verify(X, y, alpha=0.01, domain=ts.Box(-100, 100)).value == pytest.approx(
        free.value
    )
    with pytest.raises(ValueError, match=r"holds the unconstrained optimum"):
        ts.solve(ts.LinearProblem(X, y, domain=ts.L1Ball(0.1)), "dual")


def test_a_tolerance_below_rounding_ends_promptly():
    X, y = make_raw_table("timestamps")
    solution = ts.solve(ts.LinearProblem(X, y, fit_intercept=True), tol=0)
    assert solution.iterations < 300 and solution.gap < 1e-10


def test_the_trace_ends_at_the_solution_and_never_rises():
    solution = solve_and_verify(*make_raw_table("wine"), alpha=1e-3)
    trace = solution.trace
    assert (trace["last"][0], trace["last"][-1]) == (pytest.approx(1), solution.value)
    assert np.all(np.diff(trace["last"]) <= 1e-14) and np.all(np.diff(trace.passes) > 0)


def test_values_whose_squares_overflow_are_rejected():
    X, y = make_data()
    with pytest.raises(ValueError, match="too large"):
        ts.solve(ts.LinearProblem(X * 1e200, y))
