"""The textbook descent methods: w ← Π(w + t·v), for a direction v and a step size t."""

import math

import numpy as np

from ... import _core
from ...utils.validation import Floats
from .search import Point, Search


def run_fixed_step(search: Search, step: float | None) -> None:
    """Projected gradient descent. The default step is 1/L."""
    if step is None:
        smoothness = search.problem.smoothness
        if smoothness is None:
            raise ValueError(
                "method='gd' needs a step, or a Function with its smoothness; "
                "method='backtracking' needs neither"
            )
        step = 1 / (smoothness or 1)
    while not search.finished:
        point = search.evaluate(search.project(search.point.w - step * search.point.gradient))
        if point.value == math.inf:
            raise _core.DivergenceError(f"gradient descent diverged: use a step below {step:g}")
        search.accept(point)


def run_backtracking(search: Search, step: float | None) -> None:
    """Projected gradient descent, whose search starts from twice the step that last worked.

    Sufficient decrease of one half accepts every t ≤ 1/L, so the rate is that of the step 1/(2L).
    """
    step = step or 1.0
    while not search.finished:
        point, step = _backtrack(search, -search.point.gradient, step, armijo=0.5)
        if point is None:
            return
        search.accept(point)
        step *= 2


def run_newton(search: Search, step: float | None) -> None:
    """Newton's method, v = −H⁻¹·g, damped by backtracking from a step of one."""
    while not search.finished:
        hessian = np.asarray(search.compute_hessian(search.point.w))
        direction = _compute_newton_direction(hessian, search.point.gradient)
        point, _ = _backtrack(search, direction, step or 1.0, armijo=1e-4)
        if point is None:
            return
        search.accept(point)


def _compute_newton_direction(hessian: Floats, gradient: Floats) -> Floats:
    """H is scaled to a unit diagonal, with a tiny ridge in case it is singular."""
    ridge = 1e-13
    diagonal = hessian.diagonal()
    scales = np.where(diagonal > 0, diagonal, 1) ** -0.5
    scaled = hessian * scales * scales[:, None] + ridge * np.eye(len(scales))
    direction = -scales * np.linalg.solve(scaled, scales * gradient)
    return direction if direction @ gradient < 0 else -gradient


def _backtrack(
    search: Search, direction: Floats, step: float, armijo: float
) -> tuple[Point | None, float]:
    """Halves the step until F falls by the fraction `armijo` of the predicted decrease.

    The point is None if the predicted decrease drops below rounding error first.
    """
    start = search.point
    rate = float(np.einsum("i,i", start.gradient, direction))
    while start.value + step * rate < start.value:
        w = search.project(start.w + step * direction)
        threshold = start.value + armijo * float(np.einsum("i,i", start.gradient, w - start.w))
        if (point := search.evaluate(w)).value <= threshold and point.value < start.value:
            return point, step
        step /= 2
    return None, step
