"""The regularised risk of a linear model on a data set."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from .. import _core
from ..data.arrays import Rows, make_csr_view
from ..data.labels import Target
from ..domains import Domain, DomainLike, as_domain, get_domain_argument
from ..utils.limits import check_model_memory
from ..utils.validation import (
    Floats,
    check_flag,
    check_number,
    check_vector,
    public,
    resolve_thread_count,
)
from .hessian import Hessian
from .objective import make_loss

_BYTES_PER_WEIGHT = 24  # the minimum of any run or solver


class RunSettings(NamedTuple):
    """The engine's settings for a group of `size` runs of projected SGD, with consecutive seeds."""

    schedule: _core.Schedule
    averages: list[_core._Average]
    domain: Domain
    start: Floats
    sampling: str
    batch_size: int
    seed: int
    size: int = 1


@public
class LinearProblem:
    """F(w, b) = (alpha/2)·‖w‖² + Σ sᵢ·loss(⟨w, xᵢ⟩ + b, yᵢ) / Σ sᵢ, with w in the domain.

    Dense and CSR data in float32 or float64 are read in place. Classifying losses take labels −1
    and +1. With `fit_intercept`, b is the last entry of every vector; it is never penalised or
    projected. `n_jobs` threads share each pass that computes a value or a gradient.
    """

    def __init__(
        self,
        X: Any,
        y: ArrayLike,
        *,
        loss: str = "hinge",
        alpha: float = 1e-4,
        fit_intercept: bool = False,
        sample_weight: ArrayLike | None = None,
        epsilon: float = 0.1,
        domain: DomainLike = None,
        n_jobs: int | None = None,
    ) -> None:
        self.loss = make_loss(loss, epsilon)
        self.epsilon = float(epsilon)
        self.alpha = check_number("alpha", alpha, minimum=0)
        self.fit_intercept = check_flag("fit_intercept", fit_intercept)
        self.domain = as_domain(domain)
        self.threads = resolve_thread_count(n_jobs)
        self._data = Rows.from_arrays(X, y, sample_weight, self.threads)
        self._data.matrix.check_finite(self.threads)
        self.rows, self.features = self._data.matrix.rows, self._data.matrix.columns
        self.total_weight = self._data.total_weight
        if self.total_weight == 0:
            raise ValueError("sample_weight is all zero")
        check_model_memory(self.features, 1, _BYTES_PER_WEIGHT)
        if self.loss.classifies:
            labels = _core.distinct_labels(self._data.labels, 2)
            if labels is None or not set(labels) <= {-1, 1}:
                found = "more than two values" if labels is None else labels
                raise ValueError(f"the {loss} loss needs labels -1 and +1, but y has {found}")

    def __getstate__(self) -> dict[str, Any]:
        data, domain = self._data, get_domain_argument(self.domain)
        arrays = data.matrix.arrays, data.labels, data.weights
        return vars(self) | {"loss": self.loss.name, "domain": domain, "_data": arrays}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state, loss=make_loss(state["loss"], state["epsilon"]))
        data, self.domain = state["_data"], as_domain(self.domain)
        X, *vectors = vars(data).values() if isinstance(data, Rows) else data  # format 1 has Rows
        X = (
            make_csr_view(X[0], X[1], X[2], (self.rows, self.features))
            if isinstance(X, tuple)
            else X
        )
        self._data = Rows.from_arrays(X, *vectors)

    def __repr__(self) -> str:
        return (
            f"<LinearProblem: {self.loss.name} loss on {self.rows:,} × {self.features:,}, "
            f"alpha={self.alpha:g}, fit_intercept={self.fit_intercept}>"
        )

    @property
    def strong_convexity(self) -> float:
        return self.alpha

    @property
    def start(self) -> Floats:
        return np.zeros(self.features + self.fit_intercept)

    def checked_data(self) -> Rows:
        """The rows, safe to read. CSR indices are checked again: their owner may change them."""
        self._data.matrix.check_structure(self.threads)
        return self._data

    def split(self, w: ArrayLike) -> tuple[Floats, float]:
        """A vector's weights and its intercept, which is 0 where there is none."""
        vector = check_vector("w", w, self.features + self.fit_intercept)
        return vector[: self.features], float(vector[-1]) if self.fit_intercept else 0.0

    def value(self, w: ArrayLike) -> float:
        """F at w, whether or not w is in the domain."""
        return self._evaluate(w, with_gradient=False)[0]

    def values(self, points: Floats) -> Floats:
        """F at each row of `points`."""
        return np.array([self.value(w) for w in points])

    def gradient(self, w: ArrayLike) -> Floats:
        """A subgradient of F at w."""
        return self.value_and_gradient(w)[1]

    def value_and_gradient(self, w: ArrayLike) -> tuple[float, Floats]:
        """Both, from one pass over the data."""
        return self._evaluate(w, with_gradient=True)

    @property
    def smoothness(self) -> float:
        """L, a Lipschitz constant of the gradient, from the data. Kinks make it infinite."""
        if self.loss.smoothness == np.inf:
            return np.inf
        return self._make_hessian(np.full(self.rows, self.loss.smoothness)).norm()

    def hessian(self, w: ArrayLike) -> Hessian:
        """F's Hessian at w, as an operator. A kink adds no curvature."""
        curvatures = _core.solvers.curvature(self.loss, self._compute_scores(w), self._data.labels)
        return self._make_hessian(curvatures)

    def hessian_vector(self, w: ArrayLike, v: ArrayLike) -> Floats:
        """The Hessian at w, times v. For several products at one point, keep `hessian(w)`."""
        return self.hessian(w) @ v

    def directional_derivative(self, w: ArrayLike, v: ArrayLike) -> float:
        """F′(w; v), the limit of (F(w + h·v) − F(w))/h as h falls to 0. It is exact at kinks."""
        v = check_vector("v", v, self.features + self.fit_intercept)
        scores, changes = map(self._compute_scores, (w, v))
        rates = _core.solvers.one_sided_rate(self.loss, scores, self._data.labels, changes)
        penalty = self.alpha * np.einsum("i,i", self.split(w)[0], v[: self.features])
        return float(penalty + self._apply_weights(rates).sum())

    def is_descent_direction(self, w: ArrayLike, v: ArrayLike) -> bool:
        """Whether F′(w; v) < 0. At a kink, minus a subgradient need not be one."""
        return self.directional_derivative(w, v) < 0

    def _compute_scores(self, w: ArrayLike) -> Floats:
        weights, intercept = self.split(w)
        return _core.scores(self._data.matrix, weights, np.array([intercept]), self.threads)[:, 0]

    def _apply_weights(self, terms: Floats) -> Floats:
        """Each row's term times sᵢ/Σ sᵢ, and zero for a row with no weight whatever its term."""
        weights = self._data.weights
        weighted = terms if weights is None else np.where(weights > 0, terms, 0) * weights
        return weighted / self.total_weight

    def _make_hessian(self, curvatures: Floats) -> Hessian:
        factors = self._apply_weights(curvatures)
        return Hessian(self._data.matrix, factors, self.alpha, self.fit_intercept, self.threads)

    def start_runs(self, settings: RunSettings) -> _RowRun:
        return _RowRun(self, settings)

    def _evaluate(self, w: ArrayLike, with_gradient: bool) -> tuple[float, Floats]:
        weights, intercept = self.split(w)
        data = self._data.native
        losses, gradients = _core.total_losses(
            data, self.loss, [Target()], weights, np.array([intercept]), with_gradient, self.threads
        )
        penalty = self.alpha and self.alpha / 2 * float(np.einsum("i,i", weights, weights))
        gradient = gradients.ravel()[: self.features + self.fit_intercept] / self.total_weight
        if with_gradient:
            gradient[: self.features] += self.alpha * weights
        return penalty + float(losses[0]) / self.total_weight, gradient


class _RowRun(_core.sgd.LinearRun):
    """One run of projected SGD on a LinearProblem's rows, with the interface of `Repeats`."""

    def __init__(self, problem: LinearProblem, settings: RunSettings) -> None:
        super().__init__(
            problem.features,
            False,  # float32 weights would lose the late steps of a long run
            problem.loss,
            [(problem.alpha, None)],
            problem.fit_intercept,
            settings.domain.native(),
            settings.averages,
            settings.batch_size,
        )
        self._data, self._settings = problem.checked_data().native, settings
        self._mean_weight = problem.total_weight / problem.rows
        self.set_schedules([settings.schedule])
        self.assign(np.append(*problem.split(settings.start)))

    def advance(self, step_count: int) -> None:
        settings = self._settings
        first, count = self.steps * settings.batch_size, step_count * settings.batch_size
        visits = _core.sgd.Visits(first, count, settings.sampling, settings.seed, self._mean_weight)
        _core.sgd.advance([self], self._data, [visits], 1, 1)

    def read(self, average: int | None) -> Floats:
        points = super().read(average)[:, : self._settings.start.size]
        if not np.isfinite(points).all():
            raise _core.DivergenceError(
                f"the run diverged: its iterate overflowed by step {self.steps}; "
                "use smaller step sizes, or scale the data"
            )
        return points
