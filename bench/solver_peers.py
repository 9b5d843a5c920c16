"""Other libraries' solvers for our objective, each with the least budget that is accurate enough.

The budget is found beforehand from the known optimum, and a peer's data is already in its format.
"""

import functools
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse as sp
from liblinear import liblinearutil
from scipy.optimize import minimize
from scipy.special import expit
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.svm import LinearSVC, LinearSVR

import harness
import tailsgd as ts
from external_peers import start_snapml

EPSILON = 0.1
ACCURACY = dict.fromkeys(["hinge", "epsilon_insensitive"], 1e-4) | dict.fromkeys(
    ["log_loss", "squared_hinge", "modified_huber", "squared_error", "huber"], 1e-6
)
TOLERANCES = [10 ** (1 - k / 4) for k in range(40)]
ITERATIONS = sorted({round(1.1**k) for k in range(100)})
MAX_FACTORED_ORDER = 5000  # columns, for the solvers that form a Hessian
LIBLINEAR_SOLVERS = {
    "hinge": {"LIBLINEAR": 3},
    "squared_hinge": {"LIBLINEAR": 1, "LIBLINEAR TRON": 2},
    "log_loss": {"LIBLINEAR TRON": 0, "LIBLINEAR": 7},
    "epsilon_insensitive": {"LIBLINEAR": 13},
}


class Case(NamedTuple):
    X: Any
    y: Any
    alpha: float

    def problem(self, loss: str) -> ts.LinearProblem:
        return ts.LinearProblem(self.X, self.y, loss=loss, alpha=self.alpha)


class Peer(NamedTuple):
    budgets: Sequence[float]  # from the cheapest up
    fit: Callable[[Any], Any]  # from a budget to the weights, or to a Timing of them


def make_numpy_objective(case: Case, loss: str) -> Callable[[Any], tuple[float, Any]]:
    """The value and gradient, in NumPy, for log_loss and the two Huber losses."""
    X, y, alpha = case

    def evaluate(w: Any) -> tuple[float, Any]:
        scores = X @ w
        if loss == "log_loss":
            probabilities = expit(y * scores)
            values, slopes = -np.log(probabilities), y * (probabilities - 1)
        else:  # both Huber losses are quadratic in a residual, up to a largest slope
            residuals = scores - y
            scale = 1 if loss == "huber" else 2
            slopes = (
                residuals.clip(-EPSILON, EPSILON) if scale == 1 else y * (y * residuals).clip(-2, 0)
            )
            values, slopes = scale * slopes * (residuals - slopes / 2), scale * slopes
        return values.mean() + alpha / 2 * w @ w, X.T @ slopes / len(y) + alpha * w

    return evaluate


def make_peers(case: Case, loss: str, peer_python: str | None) -> dict[str, Peer]:
    X, y, C = case.X, case.y, 1 / (case.alpha * len(case.y))
    nodes = liblinearutil.problem(y, sp.csr_matrix(X)) if loss in LIBLINEAR_SOLVERS else None

    def fit_liblinear(solver: int, tol: float) -> Any:
        model = liblinearutil.train(nodes, f"-q -s {solver} -c {C} -e {tol} -p {EPSILON}")
        return np.ctypeslib.as_array(model.w, X.shape[1:]) * (model.get_labels() or [1])[0]

    def make_estimator_peer(
        budgets: Sequence[float], name: str, kind: Any, **settings: Any
    ) -> Peer:
        make_estimator = functools.partial(kind, fit_intercept=False, random_state=0, **settings)
        return Peer(budgets, lambda budget: make_estimator(**{name: budget}).fit(X, y).coef_)

    def fit_lbfgs(steps: int) -> Any:
        stops = {"maxiter": steps, "ftol": 0, "gtol": 0}
        start, objective = np.zeros(X.shape[1]), make_numpy_objective(case, loss)
        return minimize(objective, start, jac=True, method="L-BFGS-B", options=stops).x

    found = {
        name: Peer(TOLERANCES, functools.partial(fit_liblinear, solver))
        for name, solver in LIBLINEAR_SOLVERS.get(loss, {}).items()
    }
    if loss in ("hinge", "squared_hinge", "epsilon_insensitive"):
        kind, settings = (LinearSVC, {}) if "hinge" in loss else (LinearSVR, {"epsilon": EPSILON})
        settings |= {"loss": loss, "C": C}
        found[f"{kind.__name__} by tol"] = make_estimator_peer(
            TOLERANCES, "tol", kind, max_iter=10**5, **settings
        )
        found[f"{kind.__name__} by epochs"] = make_estimator_peer(
            ITERATIONS, "max_iter", kind, **settings
        )
    if loss == "hinge" and peer_python:
        found["Snap ML"] = Peer(ITERATIONS, start_snapml(peer_python, X, y, regularizer=1 / C))
    can_factor = X.shape[1] <= MAX_FACTORED_ORDER
    if loss == "log_loss":
        for solver in ["lbfgs", "newton-cholesky"][: 1 + can_factor]:
            found[solver] = make_estimator_peer(
                ITERATIONS, "max_iter", LogisticRegression, C=C, solver=solver, tol=0
            )
    if loss == "squared_error":
        for solver in ["sparse_cg", "lsqr", "cholesky"][: 2 + (min(X.shape) <= MAX_FACTORED_ORDER)]:
            found[f"Ridge, {solver}"] = make_estimator_peer(
                TOLERANCES, "tol", Ridge, alpha=1 / C, solver=solver, copy_X=False
            )
    if "huber" in loss:
        found["SciPy's L-BFGS"] = Peer(ITERATIONS, fit_lbfgs)
    return found


def find_smallest_budget(peer: Peer, is_accurate: Callable[[Any], bool], timeout: float) -> Any:
    """The budget and its seconds; or None, once a run has taken `timeout` and is not accurate."""
    failed, found, index = -1, None, 0
    while found is None or found[0] > failed + 1:
        seconds, w = harness.time_call(functools.partial(peer.fit, peer.budgets[index]))
        if is_accurate(np.ravel(w)):
            found = index, seconds
        elif seconds > timeout or index == len(peer.budgets) - 1:
            return None
        else:
            failed = index
        index = (failed + found[0]) // 2 if found else min(index + 4, len(peer.budgets) - 1)
    return peer.budgets[found[0]], found[1]


def calibrate_peers(
    case: Case, loss: str, peers: dict[str, Peer], timeout: float
) -> dict[str, Callable[[], Any]]:
    """The fits that reach the loss's ACCURACY, from the peers that could be the fastest."""
    problem = case.problem(loss)
    target_objective = ts.solve(problem, tol=ACCURACY[loss] / 100).value * (1 + ACCURACY[loss])
    fits = {}
    for name, peer in peers.items():
        if found := find_smallest_budget(
            peer, lambda w: problem.value(w) <= target_objective, timeout
        ):
            fits[name] = functools.partial(peer.fit, found[0])
            timeout = min(timeout, 1.5 * found[1] + 0.01)
    return fits
