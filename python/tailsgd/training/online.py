"""SGD on batches that keep coming: no horizon, and no O(d) cost for a batch."""

import math
import threading
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from .. import _core
from ..averages import AnytimeSuffix, Readings, Window
from ..data.arrays import Rows
from ..data.coordinates import Coordinates, Origin, is_offset
from ..data.statistics import DataStatistics
from ..models.linear import LinearModel
from ..objectives.objective import Objective
from ..solvers.base import FitOptions
from ..solvers.stochastic.runs import Runs, StepSchedule
from ..solvers.stochastic.step_sizes import StepPlanner
from ..solvers.stochastic.stream_sample import MIN_SAMPLE_SIZE, StreamSample
from ..utils.limits import check_model_memory
from ..utils.state import State, prefix_state, select_state
from ..utils.validation import Floats

_MIN_BATCHED_ROWS = 256
_COLUMNS_PER_ENTRY = 32  # a batch may pay for a check of this many columns for each of its entries
_MAX_SCORE = 30  # in units of the targets' scale
_MAX_COLUMN_GROWTH = 16  # in mean square, after which a column's step is too large to keep


class OnlineLearner:
    """Takes one pass over each batch, and keeps an exact average throughout.

    Automatic steps are planned again from all rows so far whenever their weight has doubled, or
    their values have outgrown the steps. `start` and `visit_offset` are as in `Start`.
    """

    def __init__(
        self,
        objective: Objective,
        options: FitOptions,
        positive_classes: Sequence[float | None],
        feature_count: int,
        start: Floats | None = None,
        visit_offset: float = 0,
    ) -> None:
        self.objective, self.options = objective, options
        self.positive_classes = list(positive_classes)
        check_model_memory(feature_count, len(positive_classes))
        self._alpha = objective.penalties[0].alpha
        self._is_regression = not objective.loss.classifies
        self._window = (options.average or AnytimeSuffix()).window(None)
        if options.schedule is not None:
            options.schedule.native(self._alpha, None)  # rejects one that needs a horizon
        self._lock = threading.RLock()  # threads take turns to update and to read
        self._model: LinearModel | None = None
        self._exposed: Floats | None = None  # the model's vectors, before a user could edit them
        self._restart(feature_count, Origin(), start, visit_offset)

    def _restart(
        self, feature_count: int, origin: Origin, start: Floats | None, visit_offset: float
    ) -> None:
        self._origin, self._start, self._visit_offset = origin, start, visit_offset
        self.statistics = self._planned_on = DataStatistics(np.zeros((feature_count, 2)))
        self._sample = StreamSample()
        self._planner: StepPlanner | None = None  # of the current automatic steps
        self._runs: Runs | None = None  # made at the first rows that have weight

    def update(self, rows: Rows) -> None:
        """Bad rows are rejected before anything changes. Wider rows widen the model."""
        with self._lock:
            scratch = DataStatistics(*vars(self.statistics).values())
            scratch.add(rows, self._is_regression, self.options.thread_count, by_column=False)
            if rows.matrix.columns < self.statistics.feature_count:
                raise ValueError(f"X has {rows.matrix.columns} features, but the model has more")
            if rows.total_weight > 0:
                self._model = self._exposed = None
                self._learn(rows)

    def _learn(self, given: Rows, may_center: bool = True) -> None:
        statistics, options = self.statistics, self.options
        rows = self._origin.center_rows(given) if self._origin else given
        is_wider = rows.matrix.columns > statistics.feature_count
        earlier_count, sample = statistics.nonzero_count, self._sample
        if is_wider:
            check_model_memory(rows.matrix.columns, len(self.positive_classes))
        statistics.add(rows, self._is_regression, options.thread_count)
        for run in self._runs.native if self._runs and is_wider else ():
            run.widen(statistics.feature_count)
        entry_count = statistics.nonzero_count - earlier_count
        must_plan = not self._runs or is_wider or self._has_outgrown_steps(entry_count)
        if options.schedule is None:
            must_plan |= sample.add(rows, statistics.row_count, must_plan, self._make_planner)
        if must_plan and may_center and (origin := self._find_new_origin()):
            vectors = np.c_[Coordinates(self._origin).to_model(self._read(None))]
            vectors[:, -1] = origin.shift_intercepts(vectors, vectors[:, -1], 1)
            start = vectors if self._visit_offset else None
            self._restart(statistics.feature_count, origin, start, self._visit_offset)
            return self._learn(given, may_center=False)
        if self._runs is None:
            iterates, batch_size = self._read(None), options.batch_size or 1
            if rows.matrix.rows >= _MIN_BATCHED_ROWS:
                batch_size = self._make_planner().choose_batch_size()
            self._make_runs(batch_size, options.thread_count).assign(iterates)
        assert self._runs is not None
        if must_plan:
            self._planned_on = replace(statistics, column_sums=statistics.column_sums.copy())
            old = self._planner
            self._set_step_schedules()
            if old and self._shrink_outgrown_weights(old):
                self._set_step_schedules()
        runs = self._runs.native
        order = options.sampling, (options.seed + runs[0].steps) % 2**64
        visits = _core.sgd.Visits(0, rows.matrix.rows, *order, statistics.mean_weight)
        _core.sgd.advance(runs, rows.native, [visits] * len(runs), 1, options.thread_count)

    def _has_outgrown_steps(self, new_entry_count: int) -> bool:
        now, then = self.statistics, self._planned_on
        growth = now.total_weight / then.total_weight
        if growth >= 2 or now.squared_norm_sum > 4 * growth * then.squared_norm_sum:
            return True
        if now.feature_count > _COLUMNS_PER_ENTRY * new_entry_count:
            return False
        return bool((now.column_sums[:, 1] > now.total_weight * self._column_limits).any())

    def _shrink_outgrown_weights(self, old: StepPlanner) -> bool:
        """A weight from before its column grew gives scores that the new steps could not undo."""
        assert self._planner is not None
        columns = self._sample.get_robust_moments()[0]
        columns = columns[columns < old.statistics.feature_count]
        means, old_variances = old.statistics.compute_column_moments(columns)
        variances = self._planner.statistics.compute_column_moments(columns)[1]
        if not (has_grown := variances > _MAX_COLUMN_GROWTH**2 * abs(old_variances)).any():
            return False
        vectors, deviations = self._read(None), np.sqrt(np.where(has_grown, variances, 1))
        is_large = has_grown & (
            abs(vectors[:, columns]) * deviations > _MAX_SCORE * old.target_scale
        )
        if is_large.any():
            changes = (
                is_large * vectors[:, columns] * (np.sqrt(abs(old_variances)) / deviations - 1)
            )
            vectors[:, columns] += changes
            vectors[:, -1] -= changes @ means * self.objective.fit_intercept
            self._make_runs(self._batch_size, self.options.thread_count).assign(vectors)
        return bool(is_large.any())

    def _find_new_origin(self) -> Origin | None:
        """An origin without the offsets that the rows still have, if they have any."""
        statistics, old = self.statistics, self._origin
        may_center = self.objective.fit_intercept and self.options.schedule is None
        if not may_center or statistics.row_count < MIN_SAMPLE_SIZE:
            return None
        columns, means, variances = self._sample.get_robust_moments()
        selected, (target, target_variance) = is_offset(means, variances), statistics.target_moments
        target *= bool(is_offset(target, target_variance))
        if not selected.any() and not target:
            return None
        columns, indices = np.unique(np.r_[old.columns, columns[selected]], return_inverse=True)
        centers = np.bincount(indices, np.r_[old.centers, means[selected]])
        return Origin(columns, centers, old.target + target)

    def _make_planner(self, statistics: DataStatistics | None = None) -> StepPlanner:
        settings = self.objective, self.options, self._alpha
        planner = StepPlanner(statistics or self.statistics, *settings, is_stream=True)
        return planner.remove_outliers(*self._sample.get_robust_moments())

    def _make_runs(self, batch_size: int, group_count: int) -> Runs:
        window = self._window
        if isinstance(window, Window):  # from rows to the steps that visit them
            first, last = (x and math.ceil(x / batch_size) for x in (window.first, window.last))
            window = Window(first or 1, last, window.power)
        self._batch_size, self._readings = batch_size, Readings()
        self._average = self._readings.add(window, None)
        models = [(self._alpha, positive_class) for positive_class in self.positive_classes]
        layout = self.statistics.feature_count, batch_size, group_count
        self._runs = Runs(self.objective, models, self._readings, *layout)
        return self._runs

    def _set_step_schedules(self) -> None:
        assert self._runs is not None
        statistics, ridge = self._planned_on, math.inf
        if self.options.schedule is not None:
            schedule = StepSchedule(self.options.schedule.native(self._alpha, None))
        else:
            visit_count = 2 * statistics.row_count + self._visit_offset
            self._planner = planner = self._make_planner(statistics)
            covariance = self._sample.get_covariance()
            steps = planner.plan(self._alpha, visit_count, self._batch_size, covariance=covariance)
            rate = steps.make_schedule(self._visit_offset / self._batch_size)
            schedule, ridge = StepSchedule(rate.native(1.0, None), steps.metric), steps.ridge
        self._runs.set_step_schedules([schedule] * len(self.positive_classes))
        mean_squares = statistics.column_sums[:, 1] / statistics.total_weight
        self._column_limits = _MAX_COLUMN_GROWTH * (mean_squares + ridge)

    def _read(self, average: int | None) -> Floats:
        """The average once its window has opened, and otherwise the iterates."""
        if self._runs is not None:
            is_open = self._readings.has_opened(average, self._runs.native[0].steps)
            return self._runs.read(average if is_open else None)
        vectors = np.zeros((len(self.positive_classes), self.statistics.feature_count + 1))
        if self._start is not None:
            vectors[:, : self._start.shape[1] - 1] = self._start[:, :-1]
            vectors[:, -1] = self._start[:, -1]
        elif self.statistics.total_weight:
            vectors[:, -1] = self._make_planner().start_intercept
        return vectors

    def get_model(self) -> LinearModel:
        """This costs O(d) once after each update."""
        with self._lock:
            if self._model is None:
                vectors = self._read(self._average if self._runs else None)
                if not np.isfinite(vectors).all():
                    raise _core.DivergenceError("the stream diverged: use smaller step sizes")
                coef, intercept = Coordinates(self._origin).to_model(vectors)
                model = LinearModel(coef, intercept, self.objective.loss_name, n_iter=1)
                self._model = replace(model.replace_weights(), solver="sgd")
            return self._model

    def expose_model(self) -> None:
        """Call this before a user gets the model's arrays, so that `was_edited` can tell."""
        with self._lock:
            if self._exposed is None:
                self._exposed = self.get_model().vectors

    def was_edited(self) -> bool:
        with self._lock:
            vectors = self._exposed
            return vectors is not None and not np.array_equal(vectors, self.get_model().vectors)

    def get_state(self) -> State:
        """The keys are those of the model format."""
        with self._lock:
            state: State = {"summary": self.statistics.to_array()}
            state["head_start"] = np.array(self._visit_offset, float)
            state["origin"] = np.r_[self._origin.columns, self._origin.centers, self._origin.target]
            if self._runs is None:
                return state | {"start": self._read(None)}
            state["paced_on"] = self._planned_on.to_array()
            state["layout"] = np.array([self._batch_size, len(self._runs.native)])
            state |= prefix_state(self._sample.get_state(), "sample.")
            return state | self._runs.get_state()

    @classmethod
    def from_state(
        cls,
        objective: Objective,
        options: FitOptions,
        positive_classes: Sequence[float | None],
        state: State,
    ) -> OnlineLearner:
        start, visit_offset = state.get("start"), float(state["head_start"])
        learner = cls(objective, options, positive_classes, 0, start, visit_offset)
        learner.statistics = DataStatistics.from_array(state["summary"])
        origin = state.get("origin", np.zeros(1))
        columns, centers = np.split(origin[:-1], 2)
        learner._origin = Origin(columns.astype(np.int64), centers, float(origin[-1]))
        learner._sample.restore(select_state(state, "sample."))
        if "layout" in state:
            batch_size, group_count = state["layout"].tolist()
            replace(options, batch_size=batch_size)  # rejects a size that is out of range
            runs = learner._make_runs(batch_size, group_count)
            learner._planned_on = DataStatistics.from_array(state["paced_on"])
            learner._set_step_schedules()
            runs.restore(state)
        learner.get_model()  # rejects arrays that do not fit together
        return learner
