"""The objective along a run, in one form for SGD and for the batch solvers."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from ..utils.validation import Floats, public


@public
@dataclass(frozen=True, eq=False)
class Trace:
    """Arrays with one entry for each point at which the objective was recorded.

    `objective` maps "last", and the name of each average, to F at that output. `passes` counts
    passes over the data, and `seconds` the solver's time without the cost of tracing.
    """

    steps: NDArray[np.int64]
    passes: Floats
    seconds: Floats
    objective: dict[str, Floats]

    def __len__(self) -> int:
        return len(self.steps)

    def __getitem__(self, output: str) -> Floats:
        return self.objective[output]
