"""Problems whose optimum is known. Their gradients are in cpp/tailsgd/oracles/oracles.hpp."""

from dataclasses import dataclass, field
from typing import ClassVar

import numpy as np

from .._core import oracles as core
from ..domains import Ball, Box, Domain, Unconstrained
from ..utils.validation import Floats, check_choice, check_integer, check_number
from .base import MAX_DIMENSION, NOISE_VARIANCES, Generators, NativeOracle, Oracle

_MAX_NOISE_SCALE = 1e30  # the engine draws noise in single precision
_MAX_SLOPE = 2.0  # along a noisy coordinate


def _compute_half_squares(points: Floats) -> Floats:
    return np.einsum("ij,ij->i", points, points) / 2


@dataclass(frozen=True)
class _Noisy(Oracle):
    """ĝ is a subgradient plus `scale` times independent noise, with the distribution `noise`."""

    dimension: int = 1
    noise: str = field(default="uniform", kw_only=True)
    scale: float = field(default=2.0, kw_only=True)

    _has_scalar_noise: ClassVar[bool] = False  # only coordinate 0 has noise and a kink
    domain: ClassVar[Domain] = Box(-1, 1)
    strong_convexity = 1.0

    def __post_init__(self) -> None:
        check_integer("the dimension", self.dimension, maximum=MAX_DIMENSION)
        check_choice("noise", self.noise, NOISE_VARIANCES)
        if check_number("scale", self.scale, minimum=0) > _MAX_NOISE_SCALE:
            raise ValueError(f"scale must be at most {_MAX_NOISE_SCALE}, not {self.scale!r}")

    @property
    def start(self) -> Floats:
        return np.full(self.dimension, 0.5)

    @property
    def second_moment(self) -> float | None:
        return self.dimension + self._draw_count * (_MAX_SLOPE**2 + self._variance - 1)

    @property
    def _variance(self) -> float:
        return self.scale**2 * NOISE_VARIANCES[self.noise]

    @property
    def _draw_count(self) -> int:
        return 1 if self._has_scalar_noise else self.dimension

    def _make_native(self) -> core.Oracle:
        raise NotImplementedError

    def native(self, generators: Generators) -> NativeOracle:
        return self._make_native(), core.Noise(self.noise, abs(self.scale), self._draw_count)


@dataclass(frozen=True)
class NoisyQuadratic(_Noisy):
    """F = ½‖w‖², with no constraint. With steps 1/t, the iterate is minus the mean of the noise.

    >>> NoisyQuadratic(2).value([3, 4])
    12.5
    """

    noise: str = field(default="sign", kw_only=True)
    scale: float = field(default=1.0, kw_only=True)
    domain = Unconstrained()
    second_moment = None
    _make_native = staticmethod(core.noisy_quadratic)

    def values(self, points: Floats) -> Floats:
        return _compute_half_squares(points)


@dataclass(frozen=True)
class AbsQuadratic(_Noisy):
    """F = ½‖w‖² + Σ |wⱼ| on [−1, 1]ᵈ: not differentiable at its optimum."""

    _make_native = staticmethod(core.abs_quadratic)

    def values(self, points: Floats) -> Floats:
        return _compute_half_squares(points) + np.abs(points).sum(axis=1)


@dataclass(frozen=True)
class OneSidedQuadratic(_Noisy):
    """F = ½‖w‖² + Σ max(wⱼ, 0) on [−1, 1]ᵈ: its optimum has slope 0 on one side only."""

    _make_native = staticmethod(core.one_sided_quadratic)

    def values(self, points: Floats) -> Floats:
        return _compute_half_squares(points) + np.maximum(points, 0).sum(axis=1)


@dataclass(frozen=True)
class Absolute(_Noisy):
    """F = slope·Σ |wⱼ| on [−1, 1]ᵈ, which is convex but not strongly."""

    slope: float = field(default=1.0, kw_only=True)
    strong_convexity = 0.0

    def __post_init__(self) -> None:
        super().__post_init__()
        check_number("slope", self.slope, minimum=0)

    @property
    def second_moment(self) -> float:
        return self.dimension * (self.slope * self.slope + self._variance)

    def values(self, points: Floats) -> Floats:
        return self.slope * np.abs(points).sum(axis=1)

    def _make_native(self) -> core.Oracle:
        return core.absolute(self.slope)


@dataclass(frozen=True)
class RakhlinCorner(_Noisy):
    """F = ½‖w‖² + w₀ on [0, 1]ᵈ, with ĝ = w + Z·e₀. By default Z is uniform on [−1, 3]."""

    _has_scalar_noise = True
    _make_native = staticmethod(core.rakhlin_corner)
    domain = Box(0, 1)

    def values(self, points: Floats) -> Floats:
        return _compute_half_squares(points) + points[:, 0]


@dataclass(frozen=True)
class RakhlinInterior(_Noisy):
    """F = ½‖w‖² + max(w₀, −7·w₀) on [−1, 1]ᵈ. ĝ is w − 7·e₀ where w₀ < 0, and else w + Z·e₀."""

    _has_scalar_noise = True
    _make_native = staticmethod(core.rakhlin_interior)

    @property
    def second_moment(self) -> float:
        return max(8.0**2, _MAX_SLOPE**2 + self._variance) + self.dimension - 1

    def values(self, points: Floats) -> Floats:
        return _compute_half_squares(points) + np.maximum(points[:, 0], -7 * points[:, 0])


@dataclass(frozen=True)
class HarveyStaircase(_Noisy):
    """A function on the unit ball of Rᵀ, on which T steps of size 1/t leave a gap of log T / T.

    F = max ⟨hᵢ, w⟩ + ½‖w‖² over i = 1..T + 1, where hᵢ holds 1/(2(T + 1 − j)) at j < i, −1 at
    j = i, and 0 beyond. The oracle uses the smallest i that attains the maximum. The pieces tie
    along the run, so any noise (a `scale` above 0) removes the effect. A step costs O(T).
    """

    dimension: int = 256
    scale: float = field(default=0.0, kw_only=True)
    domain = Ball(1.0)

    @property
    def start(self) -> Floats:
        return np.zeros(self.dimension)

    @property
    def second_moment(self) -> float:
        max_piece_norm = np.sqrt(1 + np.sum(self._slopes**2))
        return float(max_piece_norm + 1) ** 2 + self.dimension * self._variance

    @property
    def _slopes(self) -> Floats:
        return 0.5 / np.arange(self.dimension, 0, -1)

    @property
    def _draw_count(self) -> int:
        return self.dimension if self.scale else 0

    def values(self, points: Floats) -> Floats:
        prefixes = np.cumsum(np.pad(points * self._slopes, ((0, 0), (1, 0))), axis=1)
        pieces = prefixes - np.pad(points, ((0, 0), (0, 1)))
        return pieces.max(axis=1) + _compute_half_squares(points)

    def _make_native(self) -> core.Oracle:
        return core.staircase(self._slopes)


@dataclass(frozen=True)
class GaussianLinear(Oracle):
    """Ridge regression on a fresh row at every call, so that SGD minimises the risk itself.

    The features are independent normals whose variances fall geometrically from 1 to 1/condition,
    and y = ⟨truth, x⟩ + label_noise·N(0, 1). F = E ½(⟨w, x⟩ − y)² + (alpha/2)·‖w‖² is known.
    """

    dimension: int = 10
    condition: float = 1.0
    label_noise: float = 1.0
    alpha: float = 0.0

    def __post_init__(self) -> None:
        check_integer("the dimension", self.dimension, maximum=MAX_DIMENSION)
        check_number("condition", self.condition, minimum=1)
        check_number("label_noise", self.label_noise, minimum=0)
        check_number("alpha", self.alpha, minimum=0)

    @property
    def truth(self) -> Floats:
        return np.full(self.dimension, self.dimension**-0.5)

    @property
    def variances(self) -> Floats:
        return np.geomspace(1, 1 / self.condition, self.dimension)

    @property
    def start(self) -> Floats:
        return np.zeros(self.dimension)

    @property
    def strong_convexity(self) -> float:
        return float(self.variances[-1]) + self.alpha

    @property
    def optimum(self) -> float:
        return self.value(self.truth * self.variances / (self.variances + self.alpha))

    def values(self, points: Floats) -> Floats:
        excess = _compute_half_squares((points - self.truth) * np.sqrt(self.variances))
        return excess + self.label_noise**2 / 2 + self.alpha * _compute_half_squares(points)

    def sample(self, rng: np.random.Generator, rows: int = 1) -> tuple[Floats, Floats]:
        """A data set (X, y) from the same distribution."""
        shape = check_integer("rows", rows), self.dimension
        X = rng.standard_normal(shape) * np.sqrt(self.variances)
        return X, X @ self.truth + self.label_noise * rng.standard_normal(rows)

    def native(self, generators: Generators) -> NativeOracle:
        deviations = np.sqrt(self.variances)
        oracle = core.random_regression(deviations, self.truth, self.label_noise, self.alpha)
        return oracle, core.Noise("gaussian", 1.0, self.dimension + 1)
