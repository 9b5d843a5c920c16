"""What `solve` returns."""

from dataclasses import dataclass, field

import numpy as np
from numpy.typing import ArrayLike

from ..utils.validation import Floats, public
from .trace import Trace


@public
class ConvergenceWarning(UserWarning):
    """A solver stopped before it reached its tolerance."""


@public
@dataclass(frozen=True, eq=False)
class Solution:
    """A point `w`, its objective `value`, and a proof that lower_bound ≤ F* ≤ value.

    The trace has the start and then each iteration, with the objective under "last".
    """

    w: Floats
    value: float
    lower_bound: float
    converged: bool
    trace: Trace = field(repr=False)

    @property
    def gap(self) -> float:
        return self.value - self.lower_bound

    @property
    def iterations(self) -> int:
        return len(self.trace) - 1


def make_trace(table: ArrayLike) -> Trace:
    """A trace from rows that begin with passes, seconds and the objective."""
    passes, seconds, values = np.array(table, float).T[:3].copy()
    return Trace(np.arange(len(values)), passes, seconds, {"last": values})
