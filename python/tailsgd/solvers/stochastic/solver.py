"""SGD in rounds of doubling length, each of which ends with an objective and a lower bound."""

import warnings
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from ... import _core
from ...averages import AnytimeSuffix, Last, Readings, Window
from ...data.arrays import Rows
from ...data.coordinates import DENSE_ROW_RATIO
from ...data.labels import LabelEncoding
from ...data.memory import MemorySource
from ...data.statistics import DataStatistics
from ...domains import Unconstrained
from ...objectives.objective import Objective
from ...schedules import LinearDecay
from ...utils.limits import check_model_memory
from ...utils.state import State
from ...utils.validation import Floats
from ..base import FitOptions, Iterate, Solver, Start, Status
from .certificate import Certifier
from .epochs import BlockEpochs, MemoryEpochs, count_epoch_entries, plan_round_ends
from .runs import Runs, StepSchedule, count_groups
from .step_sizes import Covariance, StepPlanner

_LONG_ROUND_EPOCHS, _LONG_ROUND_SAMPLE_SIZE = 32, 8192  # such a round repays whitening
_ENTRIES_PER_SLICE = 10**8  # about a tenth of a second between reports of progress
_MAX_START_RATIO = 2  # automatic steps are sized for the distance from the baseline
_LOCAL_EPOCH_COUNT = 2


class SGDSolver(Solver):
    end_status, has_rounds = Status.MAX_ITER, True
    starts_short = False  # whether the first round is a single epoch, for early stopping
    _epoch: int
    _tangent_epoch_count: float
    _bounds: Floats

    def iterate(self, start: Start, previous: Iterate | None, state: State) -> Iterator[Iterate]:
        self._prepare(start, state)
        options, yielded_epoch = self.options, self._epoch
        entry_count = count_epoch_entries(self._planner.statistics) * len(self.models)
        is_stepwise = self.is_observed or self.save_state
        max_slice = 1 if is_stepwise else max(int(_ENTRIES_PER_SLICE / entry_count), 1)
        collects = any(map(self.objective.has_lower_bound, self.models))
        for begin, end in zip([0, *self._averages], self._averages, strict=False):
            if self._epoch >= end:
                continue
            if self.max_iter and begin >= self.max_iter:
                return
            if self._epoch == begin:
                self._set_step_schedules(begin, end)
            # Tangents are good only near the optimum. A fit with no tol spends little on them.
            late_start = end - max((end - begin) // 8, 1)
            collect_from = late_start if options.tol is None else begin or end // 2
            while self._epoch < end:
                is_collecting = self._epoch >= collect_from
                stop = min(self._epoch + max_slice, end if is_collecting else collect_from)
                for run in self._native_runs:
                    run.collect_tangents(float(is_collecting and collects))
                self._epochs.advance(self._native_runs, epochs := range(self._epoch, stop))
                self._epoch = stop
                self._tangent_epoch_count += len(epochs) * (is_collecting and collects)
                self.report_progress(len(epochs))
                if self._epoch == end or self.is_observed:
                    vectors, objective = self._evaluate(end)
                    if self._epoch == end:
                        self._end_round(vectors, objective)
                    count, bounds = stop - yielded_epoch, self._bounds.copy()
                    yield Iterate("sgd", count, vectors, objective, bounds, stop < end)
                    yielded_epoch = self._epoch
                if self.save_state:
                    self.save_state()

    def _prepare(self, start: Start, state: State) -> None:
        source, options = self.source, self.options
        check_model_memory(source.feature_count, len(self.models))
        matrix = source.get_sample().matrix
        self._planner = planner = self._make_planner()
        batch_size = planner.choose_batch_size()
        kind = MemoryEpochs if isinstance(source, MemorySource) else BlockEpochs
        self._epochs = kind(source, planner.statistics, options, batch_size, len(self.models))
        self._readings = Readings()
        self._averages = self._plan_averages()
        self._is_float32 = matrix.float32 and options.schedule is None and self._fits_float32()
        models = [(model.alpha, model.target.positive_class) for model in self.models]
        layout = source.feature_count, batch_size, count_groups(state) or options.thread_count
        flags = self._is_float32, matrix.sparse and not planner.couples_all
        self._replicas = [
            Runs(self.objective, models, self._readings, *layout, *flags)
            for _ in range(self._epochs.replica_count)
        ]
        self._native_runs = [run for replica in self._replicas for run in replica.native]
        self._certifier = Certifier(self) if options.tol else None
        self._epoch, self._tangent_epoch_count, self._visit_offset = 0, 0.0, start.visit_count
        self._bounds, self._round_objectives = np.zeros(len(models)), list[Floats]()

        vectors = start.vectors
        if vectors is not None and options.tol is not None and options.schedule is None:
            vectors = self.drop_poor_starts(vectors, _MAX_START_RATIO)
            self._visit_offset *= bool(vectors[:, :-1].any())
        elif vectors is None and planner.start_intercept:
            vectors = np.zeros((len(models), source.feature_count + 1))
            vectors[:, -1] = planner.start_intercept
        if vectors is not None:
            for replica in self._replicas:
                replica.assign(vectors)
        if state:
            self._restore(state)

    def _make_planner(self) -> StepPlanner:
        """On wide sparse rows, exact column sums cost a whole epoch, and often are not needed."""
        source, sample = self.source, self.source.get_sample()
        settings = self.objective, self.options, min(model.alpha for model in self.models)
        matrix, is_automatic = sample.matrix, self.options.schedule is None
        is_sparse = matrix.columns * matrix.rows > DENSE_ROW_RATIO * matrix.entries
        if is_sparse and isinstance(source, MemorySource):
            totals = DataStatistics(np.zeros((matrix.columns, 2)))
            totals.add(sample, source.is_regression, source.thread_count, by_column=False)
            planner = StepPlanner(totals, *settings)
        else:
            planner = StepPlanner(source.statistics, *settings)
        if is_automatic and planner.uses_plain_step and isinstance(source, MemorySource):
            planner.statistics.estimate_column_sums(sample)
        elif is_automatic and not planner.uses_plain_step:
            planner = StepPlanner(source.statistics, *settings)
            return planner.remove_outliers(*sample.native.estimate_robust_moments(0))
        return planner

    def _fits_float32(self) -> bool:
        """Whether products of values, weights and step sizes stay well inside float32's range."""
        owner = self._planner if self._planner.outlier_columns is None else self.source
        statistics = owner.statistics
        sums = statistics.squared_norm_sum, statistics.squared_target_sum
        sizes = [value / statistics.total_weight for value in sums]
        sizes += [statistics.mean_weight, *(model.alpha for model in self.models)]
        return all(size == 0 or 1e-12 < size < 1e12 for size in sizes)

    def _plan_averages(self) -> dict[int, int | None]:
        """Each round's last epoch, with the index of the average to read there."""
        average = self.options.average or Last()
        if isinstance(average, Window) and average.last and self.options.tol is not None:
            raise ValueError(
                f"{average} stops improving at its last step: give max_iter and tol=None"
            )
        ends = plan_round_ends(self._planner.statistics, self.options, self.starts_short)
        row_count, step_count, averages = self.source.row_count, self._epochs.steps_per_epoch, {}
        for end in ends:
            try:
                window = average.window(end * row_count)
            except ValueError:  # a later round may be long enough for the window
                if end == ends[-1]:
                    raise
                continue
            if not isinstance(window, Last | AnytimeSuffix):
                rows = window.first, window.last  # converted to the steps that visit them
                first, last = (x and (x - 1) * step_count // row_count + 1 for x in rows)
                window = Window(first or 1, last, window.power)
            averages[end] = self._readings.add(window, end * step_count)
        return averages

    def _set_step_schedules(self, begin: int, end: int) -> None:
        step_count, row_count = self._epochs.steps_per_epoch, self.source.row_count
        first, last = begin * step_count + 1, end * step_count
        visit_count = end * row_count + self._visit_offset
        target_count, plan = len(self.source.encoding.targets), self._planner.plan
        covariance, schedules = self._estimate_covariance(end - begin, visit_count), []
        for k in range(0, len(self.models), target_count):
            alpha = self.models[k].alpha
            if self.options.schedule is not None:
                schedule = StepSchedule(self.options.schedule.native(alpha, last, first))
            else:
                reached = None
                if begin:
                    objective = self._round_objectives[list(self._averages).index(begin)]
                    reached = objective[k : k + target_count].mean()
                batch_size = round(row_count / step_count)  # of all replicas together
                steps = plan(alpha, visit_count, batch_size, self._is_float32, covariance, reached)
                # An average removes noise itself, so steps of a known size fall only to a half.
                extra_count = int((1 - steps.loss_curvature_fraction) * (last - first))
                horizon = last if self._averages[end] is None else last + extra_count
                base = steps.make_schedule(self._visit_offset * step_count / row_count)
                schedule = StepSchedule(LinearDecay(base).native(1.0, horizon, first), steps.metric)
            schedules += [schedule] * target_count
        for replica in self._replicas:
            replica.set_step_schedules(schedules)

    def _estimate_covariance(self, epoch_count: int, visit_count: float) -> Covariance | None:
        """A short round looks for nearly equal columns only where that costs little."""
        planner, is_long = self._planner, epoch_count >= _LONG_ROUND_EPOCHS
        if not (order := planner.whitened_columns.size):
            return None
        is_cheap = order <= 32 or 50 * order**3 < epoch_count * count_epoch_entries(
            planner.statistics
        )
        if not (is_long or (is_cheap and planner.can_freeze(visit_count))):
            return None
        sample_size = _LONG_ROUND_SAMPLE_SIZE if is_long else 256 + 4 * order
        covariance = planner.estimate_covariance(self.source.get_sample(), sample_size)
        return covariance._replace(is_for_long_run=is_long)

    def _evaluate(self, end: int) -> tuple[Floats, Floats]:
        """The models that the fit would return now: the round's average, if it has begun."""
        average = self._averages[end]
        if not self._readings.has_opened(average, self._epoch * self._epochs.steps_per_epoch):
            average = None
        first, *others = (replica.read(average) for replica in self._replicas)
        vectors = sum(others, first) / len(self._replicas) if others else first
        objective = self.objective.evaluate(self.source, self.models, vectors)
        if not np.isfinite(objective).all():
            raise _core.DivergenceError(
                f"the fit diverged: its objective overflowed by epoch {self._epoch}; "
                "use smaller step sizes, or learning_rate='auto'"
            )
        return vectors, objective

    def _end_round(self, vectors: Floats, objective: Floats) -> None:
        self._round_objectives.append(objective)
        if self._tangent_epoch_count:
            first, *others = (replica.take_tangents() for replica in self._replicas)
            rounding = 1e-6 if self._is_float32 else 1e-12
            for k, (model, sums) in enumerate(zip(self.models, sum(others, first), strict=True)):
                if self.objective.has_lower_bound(model):
                    bound = self.objective.compute_lower_bound(
                        model, sums, self._tangent_epoch_count, rounding
                    )
                    self._bounds[k] = max(self._bounds[k], bound)
            self._tangent_epoch_count = 0
        for average in self._readings.finished_at(self._epoch * self._epochs.steps_per_epoch):
            for run in self._native_runs:
                run.release(average)
        is_last = self._epoch == max(self._averages)
        is_final = is_last and not self.max_iter
        if self._certifier and (self._epoch >= self._certifier.min_epoch_count or is_final):
            self._certifier.tighten(vectors, objective, self._bounds, self._epoch)
        if is_last and self.options.schedule and isinstance(self.objective.domain, Unconstrained):
            zero_objective = self.objective.evaluate(self.source, self.models, 0 * vectors)
            if (ratio := (objective / np.maximum(zero_objective, 1e-300)).max()) > 2:
                warnings.warn(
                    f"the fit's objective is {ratio:.3g} times that of all-zero weights, so the "
                    "steps are too large for this data: use learning_rate='auto'",
                    RuntimeWarning,
                    stacklevel=2,
                )

    def get_state(self) -> State:
        return self._replicas[0].get_state() | {
            "counters": np.array([self._epoch, self._tangent_epoch_count]),
            "lower": self._bounds,
            "round_objectives": np.array(self._round_objectives),
            "is_tight": self._certifier.is_tight if self._certifier else np.zeros(0, bool),
        }

    def _restore(self, state: State) -> None:
        epoch, self._tangent_epoch_count = state["counters"][:2].tolist()
        self._epoch, self._round_objectives = int(epoch), list(state["round_objectives"])
        self._bounds = np.maximum(state["lower"], 0)
        if self._certifier:
            self._certifier.is_tight |= state.get("is_tight", False)
        # At the end of a round, the runs still had that round's steps.
        end = min(end for end in self._averages if end >= epoch)
        begin = max((end for end in self._averages if end < epoch), default=0)
        self._set_step_schedules(begin, end)
        self._replicas[0].restore(state)


def fit_block(
    rows: Rows, objective: Objective, encoding: LabelEncoding, options: FitOptions
) -> list[Floats]:
    """A kernel: the models from a few epochs on this block alone, times its weight."""
    if rows.total_weight == 0:
        return [np.zeros((len(encoding.targets), rows.matrix.columns + 1))]
    options = replace(options, tol=None, max_iter=_LOCAL_EPOCH_COUNT, thread_count=1)
    try:
        (options.average or Last()).window(_LOCAL_EPOCH_COUNT * rows.matrix.rows)
    except ValueError:  # this block is shorter than the average's window
        options = replace(options, average=None)
    solver = SGDSolver(objective, MemorySource(rows, encoding), options)
    *_, last = solver.iterate(Start(), None, {})
    return [last.vectors * rows.total_weight]
