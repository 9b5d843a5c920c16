"""F(w, b) = penalty(w) + Σ sᵢ·loss(⟨w, xᵢ⟩ + b, yᵢ) / Σ sᵢ, with w in a domain."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from .. import _core
from ..data.arrays import Rows
from ..data.labels import Target
from ..data.source import DataSource
from ..domains import Domain, Unconstrained
from ..utils.validation import Floats, check_flag, check_number

_NEGLIGIBLE_RESIDUAL = 1e-7  # in standard deviations of the targets


def make_loss(name: Any, epsilon: Any = 0.1) -> _core.Loss:
    if not isinstance(name, str):
        raise TypeError(f"loss must be a name such as 'hinge', not {name!r}")
    return _core.Loss(name, check_number("epsilon", epsilon, minimum=0))


@dataclass(frozen=True)
class L2Penalty:
    """(alpha/2)·‖w‖². If `C` is given, alpha is 1/(C·Σ sᵢ)."""

    alpha: float = 0.0
    C: float | None = None

    def __post_init__(self) -> None:
        check_number("alpha", self.alpha, minimum=0)
        if self.C is not None:
            check_number("C", self.C, greater_than=0)

    def compute_alpha(self, total_weight: float) -> float:
        if self.C is None:
            return float(self.alpha)
        alpha = 1 / self.C / total_weight
        return check_number("alpha = 1/(C·the total sample weight)", alpha, greater_than=0)


class ModelSpec(NamedTuple):
    """What distinguishes one of the models that a fit trains together."""

    alpha: float
    target: Target
    total_weight: float


@dataclass(frozen=True)
class Objective:
    """A model is fitted for each penalty and each of the source's targets, which vary fastest."""

    loss_name: str = "hinge"
    penalties: tuple[L2Penalty, ...] = (L2Penalty(1e-4),)
    domain: Domain = Unconstrained()  # noqa: RUF009 (it is frozen)
    epsilon: float = 0.1
    fit_intercept: bool = True

    def __post_init__(self) -> None:
        make_loss(self.loss_name, self.epsilon)
        check_flag("fit_intercept", self.fit_intercept)
        if not self.penalties:
            raise ValueError("alphas is empty")

    @property
    def loss(self) -> _core.Loss:
        return _core.Loss(self.loss_name, self.epsilon)

    def list_models(self, source: DataSource) -> list[ModelSpec]:
        targets = source.encoding.targets
        weights = [source.total_weight + added for added in source.encoding.added_weights]
        return [
            ModelSpec(penalty.compute_alpha(weight), target, weight)
            for penalty in self.penalties
            for target, weight in zip(targets, weights, strict=True)
        ]

    def evaluate(self, source: DataSource, models: Sequence[ModelSpec], vectors: Floats) -> Floats:
        """F at each row of `vectors`, from one pass."""
        alphas, targets, weights = zip(*models, strict=True)
        (losses,) = source.map_reduce(_sum_losses, self, targets, vectors, source.thread_count)
        with np.errstate(all="ignore"):  # the caller reports an overflow
            coef = vectors[:, :-1]
            return np.einsum("k,kj,kj->k", alphas, coef, coef) / 2 + losses / weights

    def compute_lower_bound(
        self, model: ModelSpec, tangent_sums: Floats, pass_count: float, rounding: float
    ) -> float:
        """The Fenchel bound on F* from tangents summed over whole passes, with this rounding."""
        weight = pass_count * model.total_weight
        offset, slope = _core.solvers.combine_tangents(tangent_sums, weight)
        bound = _core.solvers.compute_lower_bound(offset, slope, model.alpha, self.domain.native())
        return max(0.0, bound - rounding * (abs(offset) + abs(bound - offset)))

    def has_lower_bound(self, model: ModelSpec) -> bool:
        return model.alpha > 0 or _core.solvers.has_lower_bound(0, self.domain.native())

    def compute_target_scale(self, source: DataSource) -> tuple[float, float]:
        """The best constant score for the squared error, and its root mean square residual."""
        if self.loss.classifies:
            return 0.0, 1.0
        mean, variance = source.compute_target_moments()
        center = mean if self.fit_intercept else 0.0
        return center, math.hypot(mean - center, math.sqrt(variance))

    def compute_negligible_value(self, source: DataSource) -> float:
        """An objective that counts as zero: near a perfect fit, no relative gap can be proven."""
        if self.loss.classifies:
            return _NEGLIGIBLE_RESIDUAL**2
        mean, variance = source.compute_target_moments()
        residual = _NEGLIGIBLE_RESIDUAL * math.sqrt(variance) + 2**-50 * abs(mean)  # and rounding
        return residual * (1 if self.loss.smoothness == math.inf else self.loss.slope(residual, 0))


def _sum_losses(
    rows: Rows, objective: Objective, targets: Sequence[Target], vectors: Floats, thread_count: int
) -> list[Floats]:
    arguments = rows.native, objective.loss, targets, vectors[:, :-1], vectors[:, -1]
    return [_core.total_losses(*arguments, threads=thread_count)[0]]
