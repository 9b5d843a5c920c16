"""`solve`: one problem, by the training path or by a textbook method."""

import math
import warnings
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from ..data.labels import LabelEncoding
from ..data.memory import MemorySource
from ..domains import Ball, Box, Unconstrained
from ..objectives.objective import L2Penalty, Objective
from ..objectives.problem import LinearProblem
from ..solvers.base import FitOptions, Start
from ..solvers.functions import Function
from ..solvers.solution import ConvergenceWarning, Solution, make_trace
from ..solvers.textbook import descent, scipy_methods
from ..solvers.textbook.search import Search
from ..utils.validation import Floats, check_choice, check_integer, check_number, check_vector
from .fit import fit_linear_model

_EXACT_METHODS = "auto", "dual", "lagrangian"
# Each textbook method, with the domains that it can keep to.
_TEXTBOOK_METHODS: dict[str, tuple[Any, Any]] = {
    "gd": (descent.run_fixed_step, object),
    "backtracking": (descent.run_backtracking, object),
    "newton": (descent.run_newton, Unconstrained),
    "lbfgs": (scipy_methods.run_lbfgs, Unconstrained | Box),
    "tron": (scipy_methods.run_tron, Unconstrained),
}


def solve(
    problem: LinearProblem | Function,
    method: str = "auto",
    *,
    tol: float = 1e-6,
    max_iter: int = 10_000,
    step: float | None = None,
    start: ArrayLike | None = None,
) -> Solution:
    """Minimise a problem within its domain, until value − lower_bound ≤ tol·lower_bound.

    Parameters
    ----------
    problem : LinearProblem or Function
    method : str
        "auto" takes any loss and domain. "dual" is coordinate ascent, and "lagrangian" is Newton's
        method on the augmented Lagrangian. The textbook methods need a smooth objective: "gd",
        "backtracking", "newton", "lbfgs" and "tron".
    tol : float
        A run that ends short of it warns. Where no lower bound exists, a gradient test replaces the
        proof. 0 runs `max_iter` iterations, or as many as rounding allows, and does not warn.
    max_iter : int
    step : float, optional
        The step of "gd", which is 1/L by default, or the first step of a line search.
    start : array, optional

    Examples
    --------
    >>> import tailsgd as ts
    >>> problem = ts.LinearProblem([[1.0], [-2.0]], [1, -1], loss="hinge", alpha=0.5)
    >>> best = ts.solve(problem, tol=1e-9)
    >>> round(best.value, 6), best.gap <= 1e-9 * best.value
    (0.25, True)
    """
    if not isinstance(problem, LinearProblem | Function):
        raise TypeError(f"problem must be a LinearProblem or a Function, not {problem!r}")
    check_choice("method", method, [*_EXACT_METHODS, *_TEXTBOOK_METHODS])
    tol, max_iter = check_number("tol", tol, minimum=0), check_integer("max_iter", max_iter)
    if step is not None:
        step = check_number("step", step, greater_than=0)
        if method in (*_EXACT_METHODS, "lbfgs"):
            raise ValueError(f"method={method!r} takes no step; 'gd' does")
    first = None if start is None else check_vector("start", start, problem.start.size)

    if isinstance(problem, Function) and method == "auto":
        method = "lbfgs" if isinstance(problem.domain, Unconstrained | Box) else "backtracking"
    if method not in _EXACT_METHODS:
        solution = _descend(problem, method, tol, max_iter, step, first)
    elif isinstance(problem, LinearProblem):
        solution = _solve_exactly(problem, method, tol, max_iter, first)
    else:
        raise ValueError(f"method={method!r} needs a LinearProblem: use method='auto'")
    if tol > 0 and not solution.converged:
        cause = "max_iter" if solution.iterations >= max_iter else "the limit of rounding"
        warnings.warn(
            f"solve stopped at {cause} after {solution.iterations} iterations, short of "
            f"tol={tol:g}: the value is {solution.value:.6g} and the gap {solution.gap:.2g}",
            ConvergenceWarning,
            stacklevel=2,
        )
    return solution


def _solve_exactly(
    problem: LinearProblem, method: str, tol: float, max_iter: int, start: Floats | None
) -> Solution:
    domain = problem.domain
    if method != "auto" and not isinstance(domain, Ball):
        if problem.alpha == 0:
            raise ValueError("the exact solvers need alpha > 0, or a Ball: use method='auto'")
        domain = Unconstrained()
    penalties, epsilon = (L2Penalty(problem.alpha),), problem.epsilon
    objective = Objective(problem.loss.name, penalties, domain, epsilon, problem.fit_intercept)
    source = MemorySource(problem.checked_data(), LabelEncoding(), problem.threads)
    solver = "exact" if method == "auto" else method
    options = FitOptions(solver, tol, min(max_iter, 2**40), thread_count=problem.threads)
    vectors = None if start is None else np.append(*problem.split(start))[None]
    result = fit_linear_model(objective, source, options, start=Start(vectors))

    model = result.model
    if domain != problem.domain and (problem.domain.project(model.coef[0]) != model.coef[0]).any():
        raise ValueError(
            f"method={method!r} needs a Ball, or a domain that holds the unconstrained "
            "optimum: use method='auto'"
        )
    table = np.array([(r.epoch, r.seconds, r.objective[0]) for r in model.history])
    if result.trace is not None:
        table[:, 0] = result.trace[0, :, 0]
    value = float(model.objective[0])
    bound = max(value - float(model.gap[0]), 0.0)
    w = model.vectors[0, : problem.start.size]
    return Solution(w, value, bound, result.warning is None, make_trace(table))


def _descend(
    problem: LinearProblem | Function,
    method: str,
    tol: float,
    max_iter: int,
    step: float | None,
    start: Floats | None,
) -> Solution:
    run, domains = _TEXTBOOK_METHODS[method]
    if isinstance(problem, LinearProblem) and problem.loss.smoothness == math.inf:
        raise ValueError(
            f"method={method!r} needs a smooth loss, and this one has a kink: use method='auto', "
            "or a smooth loss such as 'squared_hinge' or 'huber'"
        )
    if not isinstance(problem.domain, domains):
        raise ValueError(f"method={method!r} cannot keep to this domain: use method='auto'")
    with np.errstate(over="ignore", invalid="ignore"):  # a trial point may overflow
        search = Search(problem, problem.start if start is None else start, tol, max_iter)
        run(search, step)
        return search.make_solution()
