"""Which iterates to average. Step t = 1..T produces iterate t; the start point is never counted."""

import math
from dataclasses import dataclass

from . import _core
from .utils.validation import check_integer, check_number, public

MAX_POWER = 10**6  # each of about the first power/14 steps costs O(d)


@dataclass(frozen=True)
class Average:
    def window(self, horizon: int | None) -> Window | AnytimeSuffix | Last:
        """The average in terms that the engine tracks, for a run of `horizon` steps."""
        raise NotImplementedError

    def _require_horizon(self, horizon: int | None) -> int:
        if horizon is None:
            raise ValueError(
                f"{self} is exact in O(d) memory only when the number of steps is known. "
                "Use AnytimeSuffix(), which needs no horizon"
            )
        return horizon


@public
@dataclass(frozen=True)
class Last(Average):
    """The last iterate: no averaging."""

    def window(self, horizon: int | None) -> Last:
        return self


@public
@dataclass(frozen=True)
class Window(Average):
    """The iterates of steps `first` to `last`, or to the end if `last` is None.

    Step t has weight Γ(t + power)/Γ(t), so the default weights are equal.
    """

    first: int
    last: int | None = None
    power: float = 0.0

    def __post_init__(self) -> None:
        check_integer("first", self.first)
        if check_number("power", self.power, minimum=0) > MAX_POWER:
            raise ValueError(f"power must be at most {MAX_POWER:,}, not {self.power!r}")
        if self.last is not None:
            check_integer("last", self.last, minimum=self.first)

    def window(self, horizon: int | None) -> Window:
        if horizon is not None and (self.last or self.first) > horizon:
            raise ValueError(f"{self} does not fit in a run of {horizon} steps")
        return self

    def native(self) -> _core.Window:
        return _core.Window(self.first, self.last or _core.NEVER, self.power)


@public
@dataclass(frozen=True)
class Uniform(Average):
    """The mean of all iterates."""

    def window(self, horizon: int | None) -> Window:
        return Window(1)


@public
@dataclass(frozen=True)
class Suffix(Average):
    """The mean of the last ⌈fraction·T⌉ of T iterates."""

    fraction: float = 0.5

    def __post_init__(self) -> None:
        if check_number("fraction", self.fraction, greater_than=0) > 1:
            raise ValueError(f"fraction must be at most 1, not {self.fraction!r}")

    def window(self, horizon: int | None) -> Window:
        steps = self._require_horizon(horizon)
        # 0.07 * 100 rounds to just above 7, and must still mean 7 iterates.
        length = math.ceil(float(self.fraction) * steps * (1 - 2**-51))
        return Window(steps - min(max(length, 1), steps) + 1)


@public
@dataclass(frozen=True)
class LastK(Average):
    """The mean of the last k iterates."""

    k: int

    def __post_init__(self) -> None:
        check_integer("k", self.k)

    def window(self, horizon: int | None) -> Window | Last:
        if self.k == 1:
            return Last()
        steps = self._require_horizon(horizon)
        if self.k > steps:
            raise ValueError(f"{self} needs {self.k} iterates, but the run has only {steps} steps")
        return Window(steps - self.k + 1)


@public
@dataclass(frozen=True)
class PolynomialDecay(Average):
    """w̄ ← w̄ + (power + 1)/(t + power)·(w − w̄). Power 0 is uniform, and 1 weights step t by t."""

    power: float = 3.0

    def __post_init__(self) -> None:
        self.window(None)  # checks the power

    def window(self, horizon: int | None) -> Window:
        return Window(1, power=self.power)


@public
@dataclass(frozen=True)
class AnytimeSuffix(Average):
    """An exact suffix average that needs no horizon.

    After t steps, with 2ᵏ ≤ t < 2ᵏ⁺¹, it is the mean of the iterates after step 2ᵏ⁻¹: between a
    half and three quarters of them.
    """

    def window(self, horizon: int | None) -> AnytimeSuffix:
        return self

    def native(self) -> _core.AnytimeSuffix:
        return _core.AnytimeSuffix()


class Readings:
    """Plans which windows the engine must track, to read averages at given horizons.

    Readings whose windows open at the same step share one, so reading `Uniform` at a thousand
    horizons costs one vector. A window holds memory only from its first step to its last reading.
    """

    def __init__(self) -> None:
        self._windows: dict[Window | AnytimeSuffix, int] = {}
        self._last_horizons: dict[int, int] = {}

    def add(self, average: Average, horizon: int | None) -> int | None:
        """The engine's index for this reading, or None where it is the last iterate."""
        if not isinstance(average, Average):
            raise TypeError(f"expected an average such as Suffix(0.5), not {average!r}")
        window = average.window(horizon)
        if isinstance(window, Last):
            return None
        index = self._windows.setdefault(window, len(self._windows))
        self._last_horizons[index] = max(self._last_horizons.get(index, 0), horizon or _core.NEVER)
        return index

    def native(self) -> list[_core.Window | _core.AnytimeSuffix]:
        return [window.native() for window in self._windows]

    def has_opened(self, index: int | None, step: int) -> bool:
        window = Last() if index is None else list(self._windows)[index]
        return not isinstance(window, Window) or window.first <= step

    def finished_at(self, step: int) -> list[int]:
        """The windows that have their last reading at this step, and can then be released."""
        return [index for index, horizon in self._last_horizons.items() if horizon == step]
