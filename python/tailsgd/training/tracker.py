"""The one stopping rule, with the history and the observers of a fit."""

import math
import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from ..data.source import DataSource
from ..models.linear import Record, history_from_array, history_to_array
from ..objectives.objective import Objective
from ..solvers.base import FitOptions, Iterate, Solver, Status, is_proven
from ..utils.state import State
from ..utils.validation import Floats

_MIN_PLATEAU_ITERATIONS = 128  # by then SGD has been whitened and its bound refined
_MIN_GAP_DROP = 0.15  # over three doublings of the work; slow SGD gives 0.65


@dataclass(frozen=True, eq=False)
class Progress:
    """What a callback receives. Each array has an entry, or a row, for each model."""

    epoch: int
    seconds: float
    objective: Floats
    gap: Floats
    coef: Floats
    intercept: Floats


type Callback = Callable[[Progress], Any]


@dataclass
class EarlyStopping:
    """Stops once `score(coef, intercept)` has not risen by `min_gain` for `max_idle_epochs`."""

    score: Callable[[Floats, Floats], float]
    max_idle_epochs: int
    min_gain: float = 1e-3  # scikit-learn's default
    _best: tuple[float, int] = -math.inf, 0

    def should_stop(self, epoch: int, coef: Floats, intercept: Floats) -> bool:
        if (score := self.score(coef, intercept)) > self._best[0] + self.min_gain:
            self._best = score, epoch
        return epoch - self._best[1] >= self.max_idle_epochs


class ConvergenceTracker:
    """Holds the latest models, and the best lower bound that any solver has found for each."""

    def __init__(
        self,
        objective: Objective,
        source: DataSource,
        options: FitOptions,
        callback: Callback | None,
        early_stopping: EarlyStopping | None,
    ) -> None:
        self._objective, self._source, self._options = objective, source, options
        self._callback, self._early_stopping = callback, early_stopping
        self._start_time = self._solver_start_time = time.perf_counter()
        self.models = objective.list_models(source)
        # Where no bound exists, solvers estimate one, and it ends the fit without proving anything.
        self._has_bound = np.array([objective.has_lower_bound(model) for model in self.models])
        # Rounding moves both the objective and the bound. A tight tol can spare less for that.
        self._rounding = min(max(1e-4 * (1 if options.tol is None else options.tol), 2**-48), 1e-9)
        self._score_rounding = 0.0  # without an intercept, an offset of the targets stays in scores
        if not (objective.fit_intercept or objective.loss.classifies):
            self._score_rounding = 2**-53 * abs(source.compute_target_moments()[0])
        self.latest: Iterate | None = None
        self._best: Iterate | None = None  # a round of SGD can end above an earlier one
        self._keeps_best = options.tol is not None and not (options.average or options.schedule)
        self.iteration_count = 0
        self.history: list[Record] = []
        self._doublings: list[Floats] = []  # the iteration count, and each gap, at each doubling
        self._negligible_value: float | None = None

    def start_solver(self) -> None:
        self._solver_start_time, self._doublings = time.perf_counter(), []

    def update(self, iterate: Iterate) -> Status | None:
        """Records the iterate, and returns the reason to stop if there is one."""
        bound = iterate.lower_bound - self._rounding * iterate.objective
        if self._score_rounding:  # times a bound on the loss's mean slope
            is_kinked = self._objective.loss.smoothness == math.inf
            bound -= self._score_rounding * (1 if is_kinked else np.sqrt(2 * iterate.objective))
        bound = np.maximum(bound, 0 if self.latest is None else self.latest.lower_bound)
        self.latest = iterate._replace(lower_bound=bound)
        if self._keeps_best and not iterate.is_provisional:
            self._best = self.latest = _select_better(self.latest, self._best)
        self.iteration_count += iterate.iteration_count
        if iterate.trace is not None:  # the earlier iterations since the last iterate
            first = bool(self.history and iterate.trace.shape[1] > iterate.iteration_count)
            _, seconds, values, bounds = iterate.trace[:, first:-1]
            counts = range(self.iteration_count - len(values), self.iteration_count)
            times = (self._solver_start_time - self._start_time + seconds.sum(1)).tolist()
            self.history += map(Record, counts, times, values, values - bounds, strict=False)
        self.history.append(self._make_record())

        status = None if iterate.is_provisional else self._check_convergence()
        if self._callback:
            should_stop = self._callback(Progress(*self.history[-1], *self.get_model()))
            self._source.check_structure()
            status = status or (Status.CALLBACK if should_stop else None)
        return status

    def _make_record(self) -> Record:
        assert self.latest is not None
        gap = np.maximum(self.latest.objective - self.latest.lower_bound, 0)
        gap[~self._has_bound] = np.inf
        seconds = time.perf_counter() - self._start_time
        return Record(self.iteration_count, seconds, self.latest.objective, gap)

    def get_model(self) -> tuple[Floats, Floats]:
        assert self.latest is not None
        return self._source.coordinates.to_model(self.latest.vectors)

    def find_unproven(self) -> np.ndarray:
        """For each model, whether its gap exceeds tol and its objective is not negligible."""
        assert self.latest is not None
        tol = self._options.tol or 0
        is_unproven = ~is_proven(self.latest.objective, self.latest.lower_bound, tol)
        if is_unproven.any():
            if self._negligible_value is None:
                self._negligible_value = self._objective.compute_negligible_value(self._source)
            is_unproven &= self.latest.objective > self._negligible_value
        return is_unproven

    def _check_convergence(self) -> Status | None:
        options = self._options
        if options.tol is not None and not self.find_unproven().any():
            return Status.CONVERGED if self._has_bound.all() else Status.COMPLETED
        stopping = self._early_stopping
        if stopping and stopping.should_stop(self.iteration_count, *self.get_model()):
            return Status.EARLY_STOPPING
        return Status.MAX_ITER if self.iteration_count >= (options.max_iter or math.inf) else None

    def has_plateaued(self, solver: Solver) -> bool:
        """Whether three doublings of the work have hardly reduced any unproven model's gap.

        A second-order solver can take long to its first bound, and detects its own stalls.
        """
        latest, count, tol = self.latest, self.iteration_count, self._options.tol
        assert latest is not None
        if not tol or latest.is_provisional or (self._has_bound.all() and not solver.has_rounds):
            return False
        if self._doublings and count < 2 * self._doublings[-1][0]:
            return False
        self._doublings.append(np.append(count, latest.objective - latest.lower_bound))
        if count < _MIN_PLATEAU_ITERATIONS or len(self._doublings) < 4:
            return False
        earlier, _, *recent = np.array(self._doublings)[-4:, 1:]
        min_reduction = np.where(self._has_bound, _MIN_GAP_DROP * earlier, tol * latest.objective)
        return bool((earlier - np.min(recent, axis=0) <= min_reduction)[self.find_unproven()].all())

    def finish(self, status: Status) -> Status:
        """The final status, for the models as the user will get them."""
        assert self.latest is not None
        source, vectors = self._source, self.latest.vectors
        if not self._objective.fit_intercept or self._options.schedule:  # the fit was not centered
            source = source.transform(centers=True, drops_columns=False)
        if origin := source.coordinates.origin:
            if source is self._source:
                vectors = source.coordinates.round_intercepts(vectors)
            else:
                vectors = np.c_[
                    vectors[:, :-1], origin.shift_intercepts(vectors, vectors[:, -1], 1)
                ]
            objective = self._objective.evaluate(source, self.models, vectors)
            self.latest = self.latest._replace(objective=objective)
            self.history[-1] = self._make_record()
            if status == Status.CONVERGED and self.find_unproven().any():
                return Status.PRECISION_LIMIT
        if status in (Status.MAX_ITER, Status.PLATEAU, Status.PRECISION_LIMIT):
            if self._options.tol is None:
                return Status.COMPLETED
            # A kinked loss has no gradient test, so without a bound a plateau is its end.
            is_kinked = self._objective.loss.smoothness == math.inf
            could_be_proven = (self._has_bound & self.find_unproven()).any()
            if status != Status.MAX_ITER and is_kinked and not could_be_proven:
                return Status.COMPLETED
        return status

    def get_state(self) -> State:
        state = {"history": history_to_array(self.history), "doublings": np.array(self._doublings)}
        for key, iterate in ("latest", self.latest), ("best", self._best):
            if iterate is not None:
                state[key] = np.c_[iterate.objective, iterate.lower_bound, iterate.vectors]
        return state

    def restore(self, state: State) -> None:
        self.history = history_from_array(state["history"])
        self._doublings = list(state.get("doublings", ()))
        self.iteration_count = self.history[-1].epoch if self.history else 0
        self.latest, self._best = (
            None if table is None else Iterate("sgd", 0, table[:, 2:], table[:, 0], table[:, 1])
            for table in map(state.get, ("latest", "best"))
        )


def _select_better(new: Iterate, old: Iterate | None) -> Iterate:
    if old is None or not (is_worse := new.objective > old.objective).any():
        return new
    vectors = np.where(is_worse[:, None], old.vectors, new.vectors)
    return new._replace(vectors=vectors, objective=np.minimum(new.objective, old.objective))
