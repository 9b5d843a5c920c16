"""Step sizes chosen from the data.

A step is w ← w − η_t·P·ĝ, with η_t = c/(t + t₀) and a preconditioner P in which h stands for the
loss's curvature. That is a stochastic Newton step, whose result does not depend on the units of the
columns. The true curvature is unknown, and steps that are too small cost far more than steps that
are too large. So h falls as 1/√(the rows to be visited). The constants were chosen by measurement.
"""

import math
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from ... import _core
from ...data.arrays import Rows
from ...data.coordinates import DENSE_ROW_RATIO, Indices
from ...data.statistics import DataStatistics
from ...domains import Ball, Box, L1Ball, Simplex, Unconstrained
from ...objectives.objective import Objective
from ...schedules import InverseTime
from ...utils.validation import Floats
from ..base import FitOptions
from .preconditioner import (
    Block,
    compute_slowest_rate,
    make_block,
    make_refined_diagonal,
    make_scaled_diagonal,
)

FROZEN_RATE = 1e-3  # a direction that learns at this fraction of the usual rate hardly moves
_SLOW_RATE = 0.02  # at which a long run gains from whitening a subset of the columns
_MAX_WHITENED_DENSE, _MAX_WHITENED_SPARSE = 256, 24  # columns
_OFFSET_DEVIATIONS = 3  # sparse rows' columns are coupled if their mean is this far from zero
_MAX_SHARED_STEP_RATIO = 100  # of mean squares
_OUTLIER_VARIANCE_RATIO = 16  # to the robust variance, above which outliers dominate a column
_CLIPPED_DEVIATIONS = 30
_STABLE_FRACTION, _USUAL_EPOCH_COUNT = 0.5, 16  # the plain step must be stable this early
_MAX_FIRST_MOVE = 3  # of the first step's own scores, in units of the targets' scale
_MAX_FIRST_COMMON_MOVE = 20  # and of all rows' scores together
_EVEN_STIFFNESS = 0.15  # the fraction of a run before stability at which c is 1.5
_OFFSET_FRACTION = 0.02  # of the run, added to t₀: an early overshoot is slow to undo
_OBJECTIVE_POWER = 0.7  # h falls with this power of the objective reached
_REFINED_CURVATURE = 4  # times h, where P only refines the plain step
_MIN_INTERCEPT_STEP = 0.5  # over the weights' step along the mean row
_MIN_SLOPE = 1e-290  # steps the size of its inverse would overflow
NO_COLUMNS = np.empty(0, np.int64)


class StepSizes(NamedTuple):
    metric: _core.sgd.Metric
    offset: float  # t₀
    # From 0, where the penalty gives all the curvature and c = 1 is exact, to 1, where c = 2.
    loss_curvature_fraction: float
    ridge: float  # alpha/h: a column whose mean square is below this takes the plain step

    def make_schedule(self, step_offset: float) -> InverseTime:
        """η_t, for a schedule's `alpha` of 1."""
        return InverseTime(1 + self.loss_curvature_fraction, self.offset + step_offset)


class Covariance(NamedTuple):
    """Of some columns. With `is_for_long_run`, milder correlations are worth undoing too."""

    columns: Indices
    matrix: Floats
    is_for_long_run: bool = False

    @classmethod
    def from_products(cls, columns: Indices, products: Floats) -> Covariance:
        """`products` comes from the engine's sum_sample_products."""
        moments = products / (products[-1, -1] or 1)
        return cls(columns, moments[:-1, :-1] - np.outer(moments[-1, :-1], moments[-1, :-1]))


@dataclass(frozen=True, eq=False)
class StepPlanner:
    statistics: DataStatistics
    objective: Objective
    options: FitOptions
    min_alpha: float
    is_stream: bool = False  # it will meet rows that the statistics lack
    outlier_columns: Indices | None = None

    def remove_outliers(self, columns: Indices, means: Floats, variances: Floats) -> StepPlanner:
        """Uses these robust moments where outliers dominate the variance and would freeze a weight.

        Under the squared error an outlier keeps its curvature, so its optimal weight is small too.
        """
        weight, (_, plain) = (
            self.statistics.total_weight,
            self.statistics.compute_column_moments(columns),
        )
        is_outlying = plain > _OUTLIER_VARIANCE_RATIO * variances
        is_outlying &= variances > 0
        if not is_outlying.any() or self.objective.loss_name == "squared_error":
            return self
        column_sums = self.statistics.column_sums.copy()
        moments = np.c_[means, means * means + variances]
        column_sums[columns[is_outlying]] = weight * moments[is_outlying]
        statistics = replace(self.statistics, column_sums=column_sums)
        statistics.squared_norm_sum = column_sums[:, 1].sum()
        return replace(self, statistics=statistics, outlier_columns=columns[is_outlying])

    @cached_property
    def is_dense(self) -> bool:
        return self.statistics.feature_count <= DENSE_ROW_RATIO * self.statistics.row_nonzero_count

    @cached_property
    def couples_all(self) -> bool:
        """In a domain, coupling needs a costlier projection, so only unscaled columns get it."""
        if self.options.schedule is not None or not self.is_dense:
            return False
        if isinstance(self.objective.domain, Ball | Box | L1Ball | Simplex):
            squares = self.statistics.column_sums[:, 1]
            max_shared = _MAX_SHARED_STEP_RATIO * squares.min(where=squares > 0, initial=np.inf)
            return bool(squares.max() > max_shared or self._offset_columns.size)
        return isinstance(self.objective.domain, Unconstrained)

    @cached_property
    def uses_plain_step(self) -> bool:
        """Whether sparse rows would do well with P = I/alpha, so that P only needs refining."""
        epoch_count = min(self.options.max_iter or _USUAL_EPOCH_COUNT, _USUAL_EPOCH_COUNT)
        max_stiffness = _STABLE_FRACTION * self.min_alpha * self.statistics.row_count * epoch_count
        return not self.is_dense and not self.is_stream and self._stiffness < max_stiffness

    @cached_property
    def _offset_columns(self) -> Indices:
        sums, squares = self.statistics.column_sums.T
        # mean² > k²·variance, written without the subtraction.
        fraction = _OFFSET_DEVIATIONS**2 / (1 + _OFFSET_DEVIATIONS**2)
        return np.flatnonzero(sums * sums > squares * (self.statistics.total_weight * fraction))

    @cached_property
    def whitened_columns(self) -> Indices:
        """The columns whose correlations P can undo: the most variable ones, and offset ones."""
        is_automatic = self.options.schedule is None and not self.uses_plain_step
        if not is_automatic or not isinstance(self.objective.domain, Unconstrained):
            return NO_COLUMNS
        max_count = _MAX_WHITENED_DENSE if self.is_dense else _MAX_WHITENED_SPARSE
        if self.statistics.feature_count <= max_count:
            return np.arange(self.statistics.feature_count)
        columns = np.sort(np.argpartition(-self._variances, max_count)[:max_count])
        if self._offset_columns.size > _MAX_WHITENED_DENSE:
            return NO_COLUMNS
        return np.union1d(columns, self._offset_columns) if self._offset_columns.size else columns

    @cached_property
    def _variances(self) -> Floats:
        return self.statistics.compute_column_moments()[1]

    def can_freeze(self, visit_count: float) -> bool:
        """Whether correlations could bring a direction below FROZEN_RATE, despite the penalty."""
        max_curvature = self._compute_curvature(visit_count) * float(self._variances.max())
        return FROZEN_RATE * max_curvature > self.min_alpha

    def get_clipping(self) -> tuple[Floats, Floats]:
        """The centers of the whitened columns, and the distances at which outliers are clipped."""
        columns = self.whitened_columns
        limits = np.full(columns.size, np.inf)
        if self.outlier_columns is not None:
            is_outlying = np.isin(columns, self.outlier_columns)
            variances = abs(self._variances[columns[is_outlying]])
            limits[is_outlying] = _CLIPPED_DEVIATIONS * np.sqrt(variances)
        return self.statistics.column_sums[columns, 0] / self.statistics.total_weight, limits

    def estimate_covariance(self, rows: Rows, row_count: int) -> Covariance:
        columns, clipping = self.whitened_columns, self.get_clipping()
        products = _core.sgd.sum_sample_products(rows.native, columns, *clipping, row_count)
        return Covariance.from_products(columns, products)

    def choose_batch_size(self) -> int:
        """Batches share the O(d) part of a step, and are small beside the data."""
        if self.options.batch_size is not None or self.options.schedule is not None:
            return self.options.batch_size or 1
        row_count = self.statistics.row_count
        size = max(min(row_count // 32, 32), min(row_count // 2048, 64), 1)
        if not self.is_dense and not isinstance(self.objective.domain, Unconstrained | Ball | Box):
            size = max(size, min(row_count // 64, 128))  # the projection costs more than the rows
        return 1 << size.bit_length() - 1

    @property
    def start_intercept(self) -> float:
        """The mean target, which a loss with a bounded slope would take long to reach."""
        is_automatic = self.objective.fit_intercept and self.options.schedule is None
        return self.statistics.target_sum / self.statistics.total_weight if is_automatic else 0.0

    @property
    def target_scale(self) -> float:
        if (loss := self.objective.loss).classifies:
            return 1.0
        square = self.statistics.squared_target_sum / self.statistics.total_weight
        scale = math.sqrt(max(square - self.start_intercept**2, 1e-14 * square)) or 1.0
        return scale + (self.objective.epsilon if loss.smoothness == math.inf else 0)

    @cached_property
    def _slopes(self) -> tuple[float, float]:
        """The loss's usual slope and its steepest, per unit of the targets' scale."""
        loss, scale = self.objective.loss, self.target_scale
        near, far = (abs(loss.slope(-k * scale, float(loss.classifies))) for k in (1, 1e3))
        slope = min(near, loss.smoothness) if loss.classifies else near / scale
        return slope if slope > _MIN_SLOPE else 1.0, math.inf if far > 100 * near else far / scale

    @property
    def _stiffness(self) -> float:
        """The step 1/(alpha·t) stops overshooting a row's margin at about t = stiffness/alpha."""
        statistics = self.statistics
        slope = self._slopes[0] * statistics.weight_dispersion
        return slope * statistics.squared_norm_sum / statistics.total_weight

    def _compute_curvature(self, visit_count: float) -> float:
        statistics = self.statistics
        entry_count = statistics.weight_dispersion * statistics.row_nonzero_count
        return self._slopes[0] * math.sqrt(entry_count / visit_count)

    def _select_coupled(
        self, covariance: Covariance | None, ridge: float
    ) -> tuple[Indices, Floats | None]:
        """The coupled columns, and their covariance if it is worth whitening them."""
        if covariance is not None:
            is_whole = self.couples_all and covariance.columns.size == self.statistics.feature_count
            max_rate = _SLOW_RATE if covariance.is_for_long_run else FROZEN_RATE
            always_whitens = is_whole and covariance.is_for_long_run
            if always_whitens or compute_slowest_rate(covariance.matrix, ridge) < max_rate:
                return covariance.columns, covariance.matrix
        if self.couples_all:
            return np.arange(self.statistics.feature_count), None
        is_free = isinstance(self.objective.domain, Unconstrained)
        return self._offset_columns if is_free else NO_COLUMNS, None

    def plan(
        self,
        alpha: float,
        visit_count: float,
        batch_size: int,
        is_float32: bool = False,
        covariance: Covariance | None = None,
        reached_objective: float | None = None,
    ) -> StepSizes:
        """The steps for a run of `visit_count` rows in all."""
        statistics, loss = self.statistics, self.objective.loss
        fit_intercept, stiffness = self.objective.fit_intercept, self._stiffness
        (slope, max_slope), h = self._slopes, self._compute_curvature(visit_count)
        # Only a box commutes with steps that differ by column.
        varies_by_column = isinstance(self.objective.domain, Unconstrained | Box)
        coupled, matrix = NO_COLUMNS, None
        if self.uses_plain_step:
            h *= _REFINED_CURVATURE
            diagonal = make_refined_diagonal(statistics, h, alpha, varies_by_column, batch_size)
        else:
            if reached_objective is not None and loss.classifies:
                # Near separation, few rows have a slope and the scores must grow large.
                h *= min(max(reached_objective / loss.value(0, 1), 1e-4), 1) ** _OBJECTIVE_POWER
            coupled, matrix = self._select_coupled(covariance, alpha / h)
            diagonal = make_scaled_diagonal(
                statistics, coupled, h, alpha, varies_by_column, batch_size
            )

        # The weights can imitate an intercept by moving along the mean row. An intercept whose own
        # step was far smaller than that would never take over from them.
        is_whole = coupled.size == statistics.feature_count
        mean_leverage = 0.0 if is_whole else diagonal.compute_mean_leverage(statistics, coupled, h)
        intercept_step = max(1 / h, _MIN_INTERCEPT_STEP * mean_leverage * fit_intercept)
        block = Block()
        if coupled.size:
            moments = statistics.column_sums[coupled] / statistics.total_weight
            block = make_block(
                moments, h, 1 / intercept_step, alpha, fit_intercept, is_float32, matrix
            )
        is_guarded = max_slope == math.inf or self.is_stream or self.outlier_columns is not None
        heavy = diagonal.heavy_columns, 1 / (h * diagonal.heavy_squares), diagonal.refund_period
        factor: Any = block.scales, block.direction, block.damping, block.full, slope * is_guarded
        metric = _core.sgd.Metric(1 / diagonal.ordinary, intercept_step, *heavy, coupled, *factor)

        fraction = stiffness / (stiffness + _EVEN_STIFFNESS * alpha * visit_count) if alpha else 1.0
        leverage = block.leverage + diagonal.leverage
        leverage += (fit_intercept and not coupled.size) * intercept_step
        move = slope * statistics.weight_dispersion * leverage
        offset = (1 + fraction) * (1 + move / (_MAX_FIRST_MOVE * batch_size))
        # A batch averages out its noise, but not the direction that its rows share. This is about
        # the largest eigenvalue of P·E[x·xᵀ].
        common = 1 / h
        if not is_whole:
            max_square = statistics.column_sums[:, 1].max() / statistics.total_weight
            common = mean_leverage + min(max_square / diagonal.ordinary, 1 / h)
            common += fit_intercept * intercept_step
        if max_slope < math.inf:
            # On sparse rows that the penalty governs, a late start costs more than an overshoot.
            caution = 1 if is_whole else fraction
            common_move = caution * (1 + fraction) * max_slope * common
            offset = max(offset, common_move / _MAX_FIRST_COMMON_MOVE)
        elif not is_whole:  # the guard sees such rows one at a time
            offset += (1 + fraction) * slope * common
        offset += _OFFSET_FRACTION * fraction**2 * visit_count / batch_size
        return StepSizes(metric, float(offset), fraction, alpha / h)
