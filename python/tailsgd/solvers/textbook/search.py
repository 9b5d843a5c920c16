"""What the smooth methods share: counted evaluations, the trace, the lower bound and stopping."""

import math
import time
from typing import Any, NamedTuple

import numpy as np

from ... import _core
from ...domains import Unconstrained
from ...objectives.problem import LinearProblem
from ...utils.validation import Floats
from ..base import is_proven
from ..functions import Function
from ..solution import Solution, make_trace

_EPSILON = float(np.finfo(float).eps)


class Point(NamedTuple):
    w: Floats
    value: float
    gradient: Floats


class Search:
    """One run of a smooth method, which calls `accept` with each iterate until it is `finished`.

    With strong convexity it converges once the proven gap is at most tol·|value|. Without, nothing
    can be proven, and it converges once the projected gradient has shrunk by a factor of tol.
    """

    def __init__(
        self, problem: LinearProblem | Function, start: Floats, tol: float, max_iter: int
    ) -> None:
        self.problem, self._tol, self._max_iter = problem, tol, max_iter
        self._start_time = time.perf_counter()
        self._pass_count = 0
        self._latest: Point | None = None
        self._table: list[tuple[int, float, float]] = []
        self._lower_bound = 0.0 if isinstance(problem, LinearProblem) else -math.inf
        self._converged = False
        self.point = self._first = self.evaluate(self.project(start))
        if not math.isfinite(self.point.value):
            raise ValueError(f"the objective at the start is {self.point.value}")
        self._first_stationarity = self._compute_stationarity()
        self.accept(self.point)

    @property
    def finished(self) -> bool:
        return self._converged or len(self._table) > self._max_iter

    def project(self, w: Floats) -> Floats:
        """The nearest point of the domain. An intercept is left as it is."""
        features = self.problem.features
        return np.append(_core.project(self.problem.domain.native(), w[:features]), w[features:])

    def evaluate(self, w: Floats) -> Point:
        """One pass, unless this is the point last asked for. Overflow gives an infinite value."""
        if self._latest is None or not np.array_equal(w, self._latest.w):
            self._pass_count += 1
            value, gradient = math.inf, np.zeros_like(w)
            if np.isfinite(w).all():
                value, gradient = self.problem.value_and_gradient(w)
            self._latest = Point(w.copy(), math.inf if math.isnan(value) else value, gradient)
        return self._latest

    def compute_hessian(self, w: Floats) -> Any:
        self._pass_count += 1
        return self.problem.hessian(w)

    def multiply(self, hessian: Any, v: Floats) -> Floats:
        self._pass_count += 1
        return hessian @ v

    def accept(self, point: Point) -> None:
        self.point = point
        # An iterate's own evaluation belongs to the next step, so the start costs nothing.
        seconds = time.perf_counter() - self._start_time
        self._table.append((self._pass_count - 1, seconds, point.value))
        if self._tol == 0:
            return
        if self.problem.strong_convexity == 0:
            self._converged = self._compute_stationarity() <= self._tol * self._first_stationarity
        elif self._is_within_tol(self._compute_gradient_bound()):
            self._update_lower_bound()
            self._converged = self._is_within_tol(self._lower_bound)

    def make_solution(self) -> Solution:
        if not self._converged and self.problem.strong_convexity > 0:
            self._update_lower_bound()
        w, value, _ = self.point
        bound = min(self._lower_bound, value)
        return Solution(w, value, bound, self._converged, make_trace(self._table))

    def _is_within_tol(self, bound: float) -> bool:
        """An optimum of zero has no relative gap, so rounding in the whole descent also counts."""
        value = self.point.value
        is_rounding_error = value - bound <= _EPSILON * (self._first.value - value)
        return is_rounding_error or (is_proven(value, bound, self._tol) and bound > -math.inf)

    def _compute_stationarity(self) -> float:
        w, _, gradient = self.point
        return float(np.linalg.norm(w - self.project(w - gradient)))

    def _compute_gradient_bound(self) -> float:
        """The minimum of F(w) + ⟨g, u − w⟩ + (μ/2)·‖u − w‖², with any intercept fixed."""
        w, value, gradient = self.point
        w, gradient = w[: self.problem.features], gradient[: self.problem.features]
        if isinstance(self.problem.domain, Unconstrained):  # this form has no cancellation
            return self._minimize_minorant(value, gradient)
        mu = self.problem.strong_convexity
        return self._minimize_minorant(value + (mu / 2 * w - gradient) @ w, gradient - mu * w)

    def _minimize_minorant(self, offset: float, slope: Floats) -> float:
        mu, domain = self.problem.strong_convexity, self.problem.domain.native()
        return _core.solvers.compute_lower_bound(offset, slope, mu, domain)

    def _update_lower_bound(self) -> None:
        problem = self.problem
        if isinstance(problem, LinearProblem) and problem.fit_intercept:
            self._pass_count += 2
            data, w = problem.checked_data().native, self.point.w
            offset, slope = _core.solvers.minorant(data, problem.loss, True, w, problem.threads)
            bound = self._minimize_minorant(offset, slope)
        else:
            bound = self._compute_gradient_bound()
        self._lower_bound = max(self._lower_bound, bound)
