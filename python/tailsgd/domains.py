"""Convex sets onto which the weights are projected. An intercept is never projected."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from . import _core
from .utils.validation import Floats, as_real_array, check_number, check_vector, public


@dataclass(frozen=True)
class Domain:
    def native(self) -> _core._Domain:
        raise NotImplementedError

    @property
    def keeps_zeros(self) -> bool:
        """Whether it treats all columns alike, and leaves the weight of an empty one at zero."""
        if isinstance(self, Box):
            bounds: Any = self.lower, self.upper
            return all(isinstance(bound, float) for bound in bounds) and bounds[0] <= 0 <= bounds[1]
        return isinstance(self, Unconstrained | Ball | L1Ball)

    def project(self, w: ArrayLike) -> Floats:
        """The nearest point of the set."""
        return _core.project(self.native(), check_vector("w", w, np.size(w)))


@dataclass(frozen=True)
class Unconstrained(Domain):
    """The whole space."""

    def native(self) -> _core.Unconstrained:
        return _core.Unconstrained()


@public
@dataclass(frozen=True)
class Ball(Domain):
    """‖w‖₂ ≤ radius. A step costs O(the row's entries)."""

    radius: float

    def __post_init__(self) -> None:
        check_number("radius", self.radius, greater_than=0)

    def native(self) -> _core.Ball:
        return _core.Ball(self.radius)


@public
@dataclass(frozen=True)
class Box(Domain):
    """lower ≤ w ≤ upper, each a number or one number a feature.

    A step costs O(the row's entries) if the box contains zero, and O(d) otherwise.
    """

    lower: ArrayLike = -math.inf
    upper: ArrayLike = math.inf

    def __post_init__(self) -> None:
        lower, upper = (as_real_array("a Box bound", b) for b in (self.lower, self.upper))
        sizes = {bound.size for bound in (lower, upper) if bound.ndim}
        if lower.ndim > 1 or upper.ndim > 1 or len(sizes) > 1 or 0 in sizes:
            raise ValueError("a Box's bounds must be numbers, or vectors of one length")
        if not np.all((lower <= upper) & (lower < math.inf) & (upper > -math.inf)):
            raise ValueError("the Box is empty: each lower bound must be at most its upper bound")
        for name, bound in ("lower", lower), ("upper", upper):  # tuples compare and hash
            value = tuple(bound.astype(float).tolist()) if bound.ndim else float(bound)
            object.__setattr__(self, name, value)

    def native(self) -> _core.Box:
        return _core.Box(np.array(self.lower), np.array(self.upper))


@public
@dataclass(frozen=True)
class L1Ball(Domain):
    """‖w‖₁ ≤ radius. A step costs O(d)."""

    radius: float

    def __post_init__(self) -> None:
        check_number("radius", self.radius, greater_than=0)

    def native(self) -> _core.L1Ball:
        return _core.L1Ball(self.radius)


@public
@dataclass(frozen=True)
class Simplex(Domain):
    """w ≥ 0 and Σ w = total. A step costs O(d)."""

    total: float = 1.0

    def __post_init__(self) -> None:
        check_number("total", self.total, greater_than=0)

    def native(self) -> _core.Simplex:
        return _core.Simplex(self.total)


@dataclass(frozen=True)
class _Function(Domain):
    function: Callable[[Floats], ArrayLike]

    def native(self) -> _core.CustomDomain:
        return _core.CustomDomain(
            lambda w: check_vector("the projection's result", self.function(w), w.size)
        )


type DomainLike = Domain | Callable[[Floats], ArrayLike] | None


def as_domain(domain: Any) -> Domain:
    if domain is None:
        return Unconstrained()
    if isinstance(domain, Domain):
        return domain
    if callable(domain) and not isinstance(domain, type):
        return _Function(domain)
    raise TypeError(f"expected a domain such as Ball(1.0), or a projection, not {domain!r}")


def get_domain_argument(domain: Domain) -> DomainLike:
    """The inverse of `as_domain`, so that a pickle names only public classes."""
    return None if domain == Unconstrained() else getattr(domain, "function", domain)
