"""Step sizes η_t for the steps t = 1..T. `alpha` is the problem's strong convexity."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, ClassVar

import numpy as np
from numpy.typing import ArrayLike, NDArray

from . import _core
from .utils.validation import Floats, check_integer, check_number, public


@dataclass(frozen=True)
class Schedule:
    needs_horizon: ClassVar[bool] = False

    def _make_rate(self, alpha: float) -> _core._Rate:
        raise NotImplementedError

    def native(self, alpha: float, horizon: int | None, first: int = 1) -> _core.Schedule:
        """The engine's schedule. One that needs a horizon falls over steps `first` to `horizon`."""
        return _core.Schedule(self._make_rate(alpha), _core.NoTaper(), 1, 1)

    def sizes(self, steps: int, alpha: float = 1.0) -> Floats:
        """Every step size of a run of this length."""
        return self.native(alpha, steps).sizes(1, check_integer("steps", steps, maximum=2**31 - 1))


@public
@dataclass(frozen=True)
class Constant(Schedule):
    """η_t = eta."""

    eta: float

    def __post_init__(self) -> None:
        check_number("eta", self.eta, greater_than=0)

    def _make_rate(self, alpha: float) -> _core.Constant:
        return _core.Constant(self.eta)


@public
@dataclass(frozen=True)
class InverseTime(Schedule):
    """η_t = scale/(alpha·(t + offset))."""

    scale: float = 1.0
    offset: float = 0.0

    def __post_init__(self) -> None:
        check_number("scale", self.scale, greater_than=0)
        check_number("offset", self.offset, greater_than=-1)

    def _make_rate(self, alpha: float) -> _core.InverseTime:
        if alpha <= 0:
            raise ValueError(
                f"{self} divides by alpha, which is 0. Use a schedule such as InverseSqrt(eta)"
            )
        return _core.InverseTime(self.scale, alpha, self.offset)


@public
@dataclass(frozen=True)
class InversePower(Schedule):
    """η_t = eta/(t + offset)^power."""

    eta: float
    power: float
    offset: float = 0.0

    def __post_init__(self) -> None:
        check_number("eta", self.eta, greater_than=0)
        check_number("power", self.power, minimum=0)
        check_number("offset", self.offset, greater_than=-1)

    def _make_rate(self, alpha: float) -> _core.InversePower:
        return _core.InversePower(self.eta, self.power, self.offset)


@public
@dataclass(frozen=True)
class InverseSqrt(InversePower):
    """η_t = eta/√(t + offset), for problems that are convex but not strongly."""

    eta: float = 1.0
    power: float = field(default=0.5, init=False, repr=False)


@dataclass(frozen=True)
class _Function(Schedule):
    function: Callable[[NDArray[np.int64]], ArrayLike]

    def _make_rate(self, alpha: float) -> _core.CustomRate:
        return _core.CustomRate(self._compute_sizes)

    def _compute_sizes(self, first: int, count: int) -> Floats:
        sizes = np.asarray(self.function(np.arange(first, first + count)), np.float64)
        if sizes.shape not in ((), (count,)):
            raise ValueError(f"the schedule returned shape {sizes.shape} for {count} steps")
        sizes = np.broadcast_to(sizes, count)
        for index in np.flatnonzero(~np.isfinite(sizes) | (sizes < 0))[:1]:
            raise ValueError(f"the schedule gave step {first + index} the size {sizes[index]}")
        return sizes


type ScheduleLike = Schedule | Callable[[NDArray[np.int64]], ArrayLike]


@dataclass(frozen=True)
class _Tapered(Schedule):
    """A base schedule times a factor that falls towards the horizon. A number is a constant."""

    base: ScheduleLike | float = InverseTime()
    needs_horizon: ClassVar[bool] = True
    _taper: ClassVar[Any]

    def __post_init__(self) -> None:
        if self._resolve_base().needs_horizon:
            raise ValueError(f"the base of {self} must not depend on the horizon itself")

    def _resolve_base(self) -> Schedule:
        if isinstance(self.base, Schedule) or callable(self.base):
            return as_schedule(self.base)
        return Constant(self.base)

    def native(self, alpha: float, horizon: int | None, first: int = 1) -> _core.Schedule:
        if horizon is None:
            raise ValueError(f"{self} needs the number of steps, which a stream does not have")
        return _core.Schedule(self._resolve_base()._make_rate(alpha), self._taper, first, horizon)


@public
@dataclass(frozen=True)
class LinearDecay(_Tapered):
    """η_t = (1 − (t − 1)/T)·base_t."""

    _taper = _core.LinearDecay()


@public
@dataclass(frozen=True)
class Halving(_Tapered):
    """η_t = 2⁻ⁱ·base_t after step T − ⌈T/2ⁱ⌉, which gives the last iterate a rate of 1/T."""

    _taper = _core.Halving()


def as_schedule(schedule: Any) -> Schedule:
    if isinstance(schedule, Schedule):
        return schedule
    if callable(schedule) and not isinstance(schedule, type):
        return _Function(schedule)
    raise TypeError(
        "expected a schedule such as InverseTime() or Constant(0.01), or a function of the step "
        f"numbers, not {schedule!r}"
    )
