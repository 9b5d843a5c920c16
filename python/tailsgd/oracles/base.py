"""What all oracles share, and how one run or many repeats of a problem start in the engine."""

from collections.abc import Sequence
from typing import Any, ClassVar

import numpy as np
from numpy.typing import ArrayLike, NDArray

from .._core import oracles as core
from ..domains import Domain, Unconstrained
from ..objectives.problem import LinearProblem, RunSettings
from ..utils.validation import Floats, check_integer, check_vector

type Problem = LinearProblem | Oracle
type Generators = Sequence[np.random.Generator]
type NativeOracle = tuple[core.Oracle, core.Noise]

NOISE_VARIANCES = {"uniform": 1 / 3, "sign": 1.0, "gaussian": 1.0}
MAX_DIMENSION = 2**28

# An experiment with seed s gives repeat r the seed s·2³² + r.
MAX_REPEAT_COUNT = 2**32

# Enough to amortize a call from Python, and few enough for the L2 cache.
_GROUP_COORDINATES = 2**13


class Oracle:
    """A convex function F with a stochastic subgradient oracle.

    `optimum` is F*, and `second_moment` is a G² with E‖ĝ‖² ≤ G² on the whole domain. Either is None
    where it is unknown or does not exist.
    """

    rows: ClassVar[None] = None
    calls_python: ClassVar[bool] = False
    domain: ClassVar[Domain] = Unconstrained()

    @property
    def start(self) -> Floats:
        raise NotImplementedError

    @property
    def strong_convexity(self) -> float:
        raise NotImplementedError

    @property
    def optimum(self) -> float | None:
        return 0.0

    @property
    def second_moment(self) -> float | None:
        return None

    def value(self, w: ArrayLike) -> float:
        """F at w, whether or not w is in the domain."""
        return float(self.values(check_vector("w", np.atleast_1d(w), self.start.size)[None])[0])

    def values(self, points: Floats) -> Floats:
        """F at each row of `points`."""
        raise NotImplementedError

    def start_runs(self, settings: RunSettings) -> Repeats:
        return Repeats(self, settings)

    def native(self, generators: Generators) -> NativeOracle:
        """The engine's oracle. One that calls Python gets a generator for each repeat."""
        raise NotImplementedError


class Repeats(core.Repeats):
    """Runs on one oracle, with their NumPy generators. `read` returns one row per run."""

    def __init__(self, oracle: Oracle, settings: RunSettings) -> None:
        schedule, averages, domain, start, _, batch_size, seed, size = settings
        seeds = range(seed, seed + size) if oracle.calls_python else ()
        self._bit_generators = list(map(np.random.SFC64, seeds))
        native = oracle.native([np.random.Generator(bits) for bits in self._bit_generators])
        super().__init__(
            *native, domain.native(), batch_size, schedule, averages, start, seed, size
        )

    def state(self) -> dict[str, NDArray[Any]]:
        state = super().state()
        for repeat, bits in enumerate(self._bit_generators):
            fields: Any = bits.state
            words = [*fields["state"]["state"].tolist(), fields["has_uint32"], fields["uinteger"]]
            state[f"generator{repeat}"] = np.array(words, np.uint64)
        return state

    def restore(self, state: dict[str, NDArray[Any]]) -> None:
        super().restore(state)
        for repeat, bits in enumerate(self._bit_generators):
            if (words := state.get(f"generator{repeat}")) is None:
                raise ValueError("the run was started on another kind of oracle")
            fields: Any = {"has_uint32": int(words[-2]), "uinteger": int(words[-1])}
            bits.state = fields | {"bit_generator": "SFC64", "state": {"state": words[:-2]}}


def split_repeats(problem: Problem, repeat_count: int, thread_count: int = 1) -> list[range]:
    """Groups of repeats to advance together, which changes no result. Only oracles can group."""
    limit = max(_GROUP_COORDINATES // problem.start.size, 1) if isinstance(problem, Oracle) else 1
    round_count = -(-repeat_count // (limit * thread_count))
    size = -(-repeat_count // (round_count * thread_count))
    return [range(i, min(i + size, repeat_count)) for i in range(0, repeat_count, size)]


def compute_first_seed(seed: Any) -> int:
    """The seed of repeat 0."""
    return check_integer("seed", seed, minimum=0, maximum=2**31 - 1) * MAX_REPEAT_COUNT


def check_problem(problem: Any) -> Problem:
    if not isinstance(problem, LinearProblem | Oracle):
        raise TypeError(
            f"expected an oracle such as AbsQuadratic(), or a LinearProblem: {problem!r}"
        )
    return problem
