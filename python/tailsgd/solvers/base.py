"""What all solvers share: the options of a fit, and the iterates that they yield."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from enum import StrEnum, auto
from typing import Any, NamedTuple

import numpy as np

from ..averages import Average
from ..data.source import DataSource
from ..objectives.objective import Objective
from ..schedules import Schedule
from ..utils.state import State
from ..utils.validation import MAX_BATCH_SIZE, Floats, check_flag, check_integer, check_number

DEFAULT_SGD_TOL, DEFAULT_EXACT_TOL = 1e-2, 1e-4
DEFAULT_MAX_ITER = 10_000  # of the solvers other than SGD
_TOL_MARGIN = 0.999  # leaves the tracker its allowance for rounding


class Status(StrEnum):
    CONVERGED = auto()  # the duality gap proves tol
    COMPLETED = auto()  # no proof was requested, or none can exist
    MAX_ITER = auto()
    PLATEAU = auto()
    PRECISION_LIMIT = auto()
    EARLY_STOPPING = auto()
    CALLBACK = auto()


@dataclass(frozen=True)
class FitOptions:
    """None leaves a choice to the fit, except that `tol=None` runs exactly `max_iter` epochs.

    `solver` is "sgd", "auto", "exact" for any but SGD, or its methods "dual" and "lagrangian".
    """

    solver: str = "auto"
    tol: float | None = DEFAULT_SGD_TOL
    max_iter: int | None = None
    average: Average | None = None
    schedule: Schedule | None = None
    batch_size: int | None = None
    shuffle: bool = True
    seed: int = 0
    thread_count: int = 1
    keeps_duals: bool = False  # for a later warm start

    def __post_init__(self) -> None:
        check_flag("shuffle", self.shuffle)
        check_integer("random_state", self.seed, minimum=0, maximum=2**64 - 1)
        if self.batch_size is not None:
            check_integer("batch_size", self.batch_size, maximum=MAX_BATCH_SIZE)
        if self.max_iter is not None:
            check_integer("max_iter", self.max_iter, maximum=2**40)
        if self.tol is not None:
            check_number("tol", self.tol, minimum=0)

    @property
    def sampling(self) -> str:
        """An explicit schedule gets independent shuffles, as in `sgd`."""
        return "cyclic" if not self.shuffle else "shuffle" if self.schedule else "mirrored"


def is_proven(objective: Any, lower_bound: Any, tol: float) -> Any:
    """The one meaning of `tol`: F − F* ≤ tol·|F*|."""
    return objective - lower_bound <= tol * abs(lower_bound)


class Start(NamedTuple):
    """`vectors` has a row for each model, with the intercept last, and `duals` one entry a row.

    `visit_count` is the number of SGD row visits that the start is worth. It keeps the first steps
    from undoing it.
    """

    vectors: Floats | None = None
    duals: list[Floats] | None = None
    visit_count: float = 0


class Iterate(NamedTuple):
    """The models after `iteration_count` more epochs or iterations."""

    solver_name: str
    iteration_count: int
    vectors: Floats
    objective: Floats
    lower_bound: Floats
    is_provisional: bool = False  # within a round of SGD, so only for observers
    trace: Floats | None = None  # passes, seconds, objective and bound × iterations × models
    duals: list[Floats] | None = None


class Solver:
    """`is_observed` asks for an iterate after every epoch or iteration, without changing them.

    `report_progress(count)` is called during long work, and `save_state()` wherever `get_state`
    can be taken.
    """

    end_status = Status.PRECISION_LIMIT  # if its iterates end before a proof
    has_rounds = False  # whether each iterate takes as long as all before it

    def __init__(
        self,
        objective: Objective,
        source: DataSource,
        options: FitOptions,
        max_iter: int | None = None,
    ) -> None:
        self.objective, self.source, self.options = objective, source, options
        self.models = objective.list_models(source)
        self.max_iter = max_iter  # after which it gives way to the next solver
        self.is_observed = False
        self.report_progress: Callable[[int], None] = lambda count: None
        self.save_state: Callable[[], None] | None = None

    def iterate(self, start: Start, previous: Iterate | None, state: State) -> Iterator[Iterate]:
        """Resumes from `state` unless it is empty. It may skip models that `previous` proves."""
        raise NotImplementedError

    def get_state(self) -> State:
        raise NotImplementedError

    def find_unproven(self, previous: Iterate | None) -> list[int]:
        if previous is None or self.options.tol is None:
            return list(range(len(self.models)))
        tol = _TOL_MARGIN * self.options.tol
        return np.flatnonzero(~is_proven(previous.objective, previous.lower_bound, tol)).tolist()

    @property
    def relative_tolerance(self) -> float:
        """The gap over the objective that proves `tol`, with a margin for rounding."""
        tol = self.options.tol or 0.0
        is_uncentered = not (self.objective.fit_intercept or self.objective.loss.classifies)
        margin = 0.5 if self.source.coordinates.origin or is_uncentered else _TOL_MARGIN
        return margin * tol / (1 + tol)

    def make_baseline(self) -> Floats:
        """Constant models at the mean target, which a bounded slope would take long to reach."""
        vectors = np.zeros((len(self.models), self.source.feature_count + 1))
        vectors[:, -1] = self.objective.compute_target_scale(self.source)[0]
        return vectors

    def drop_poor_starts(self, vectors: Floats, max_ratio: float) -> Floats:
        """Replaces each start whose objective exceeds `max_ratio` times the baseline's."""
        baseline = self.make_baseline()
        both = self.objective.evaluate(self.source, 2 * self.models, np.r_[vectors, baseline])
        is_useful = both[: len(vectors)] <= max_ratio * both[len(vectors) :]
        return vectors if is_useful.all() else np.where(is_useful[:, None], vectors, baseline)
