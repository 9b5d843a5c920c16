"""Upper bounds on the expected gap of strongly convex problems. docs/averages.md lists them."""

import math

from ..averages import Average, Last, Window
from ..schedules import Halving, InverseTime, Schedule
from ..utils.validation import check_integer, check_number


def expected_gap_bound(
    schedule: Schedule,
    average: Average,
    steps: int,
    second_moment: float = 1.0,
    strong_convexity: float = 1.0,
) -> float:
    """The least known bound on E F(output) − F* for independent samples, or NaN if there is none.

    >>> import tailsgd as ts
    >>> expected_gap_bound(ts.Halving(), ts.Last(), 1000)
    0.13
    """
    unit = check_number("second_moment", second_moment, minimum=0) / (
        check_number("strong_convexity", strong_convexity, greater_than=0)
        * check_integer("steps", steps)
    )
    return unit * min(_list_bound_factors(schedule, average, steps), default=math.nan)


def _list_bound_factors(schedule: Schedule, average: Average, steps: int) -> list[float]:
    """Each c for which the gap is at most c·G²/(λT)."""
    window = average.window(steps)
    if isinstance(window, Last):
        window = Window(steps)
    if not isinstance(window, Window) or window.last not in (None, steps):
        return []
    if schedule == InverseTime(scale=2, offset=1) and window.first == window.power == 1:
        return [2]
    length = steps - window.first + 1
    if schedule == Halving() and length == 1:
        return [130]
    if schedule != InverseTime() or window.power:
        return []
    if length == steps:  # the regret bound of the first T + 1 points, which hold these T
        return [(1 + math.log(steps + 1)) / 2]
    fraction = length / steps
    suffix = (2 - 2.5 * math.log1p(-fraction)) / fraction
    return [suffix, 17 * (1 - math.log(fraction))] if fraction <= 0.5 else [suffix]
