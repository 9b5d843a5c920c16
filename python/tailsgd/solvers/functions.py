"""A user's own smooth function, in the form that the batch methods take."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from ..domains import DomainLike, as_domain
from ..utils import validation
from ..utils.validation import Floats, check_number, check_vector, public


@public
class Function:
    """A differentiable convex function of a vector, to minimise from `start` within `domain`.

    `hessian(w)` returns the matrix; without it, second-order methods take differences of gradients.
    `smoothness` is a Lipschitz constant of the gradient, from which "gd" takes its step. Given
    `strong_convexity`, a solution has a lower bound, which is valid if that constant is.

    >>> import tailsgd as ts
    >>> f = ts.Function(lambda w: (w - 2) @ (w - 2), lambda w: 2 * (w - 2), start=[0.0, 0.0])
    >>> ts.solve(f, method="newton").w.round(6)
    array([2., 2.])
    """

    def __init__(
        self,
        value: Callable[[Floats], float],
        gradient: Callable[[Floats], ArrayLike],
        start: ArrayLike,
        *,
        hessian: Callable[[Floats], ArrayLike] | None = None,
        smoothness: float | None = None,
        strong_convexity: float = 0.0,
        domain: DomainLike = None,
    ) -> None:
        if not (callable(value) and callable(gradient) and (hessian is None or callable(hessian))):
            raise TypeError("value, gradient and hessian must be functions of a vector")
        self._value, self._gradient, self._hessian = value, gradient, hessian
        self.start = check_vector("start", start, max(np.size(start), 1)).copy()
        if smoothness is not None:
            smoothness = check_number("smoothness", smoothness, greater_than=0)
        self.smoothness = smoothness
        self.strong_convexity = check_number("strong_convexity", strong_convexity, minimum=0)
        self.domain = as_domain(domain)
        self.features = self.start.size

    def value(self, w: ArrayLike) -> float:
        return float(self._value(self._copy_vector(w)))

    def gradient(self, w: ArrayLike) -> Floats:
        return self._copy_vector(self._gradient(self._copy_vector(w)), "the gradient")

    def value_and_gradient(self, w: ArrayLike) -> tuple[float, Floats]:
        """A line search may try a point where the value is not finite; it has no gradient."""
        value = self.value(w)
        return value, self.gradient(w) if math.isfinite(value) else np.zeros(self.features)

    def hessian(self, w: ArrayLike) -> Any:
        """The Hessian at w, as something that `@` and `np.asarray` accept."""
        if self._hessian is None:
            return _FiniteDifferenceHessian(self, self._copy_vector(w))
        matrix = validation.as_real_array("the Hessian", self._hessian(self._copy_vector(w)))
        if matrix.shape != (shape := (self.features, self.features)):
            raise ValueError(f"the Hessian must have shape {shape}, not {matrix.shape}")
        validation.check_finite("the Hessian", matrix)
        return matrix

    def directional_derivative(self, w: ArrayLike, v: ArrayLike) -> float:
        """f′(w; v) = ⟨∇f(w), v⟩."""
        return float(self.gradient(w) @ check_vector("v", v, self.features))

    def is_descent_direction(self, w: ArrayLike, v: ArrayLike) -> bool:
        return self.directional_derivative(w, v) < 0

    def _copy_vector(self, w: ArrayLike, name: str = "w") -> Floats:
        """A copy, which the user's function is free to change."""
        return check_vector(name, w, self.features).copy()


class _FiniteDifferenceHessian:
    """H·v ≈ (∇f(w + h·v) − ∇f(w))/h, with the h that balances truncation against rounding."""

    def __init__(self, function: Function, w: Floats) -> None:
        self._function, self._w, self._gradient = function, w, function.gradient(w)

    def __matmul__(self, v: Floats) -> Floats:
        length = math.sqrt(np.finfo(float).eps) * (1 + np.linalg.norm(self._w))
        h = length / (np.linalg.norm(v) or 1.0)
        return (self._function.gradient(self._w + h * v) - self._gradient) / h

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Floats:
        columns = np.array([self @ unit for unit in np.eye(self._w.size)], dtype)
        return (columns + columns.T) / 2
