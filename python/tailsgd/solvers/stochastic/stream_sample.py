"""What a stream learns from samples of its rows: outliers, offsets and nearly equal columns.

Only sums are kept, since a saved model must hold no rows.
"""

from collections.abc import Callable

import numpy as np

from ... import _core
from ...data.arrays import Rows
from ...data.coordinates import Indices
from ...utils.state import State
from ...utils.validation import Floats
from .step_sizes import Covariance, StepPlanner

MIN_SAMPLE_SIZE = 16
_SAMPLE_SPACING = 4  # each covariance sample starts after this many times the rows of the last


class StreamSample:
    def __init__(self) -> None:
        self._pooled = np.zeros((4, 0))  # by column: its index, a count, Σ mean and Σ mean square
        self._clipping = np.zeros((3, 0))  # of the open sample: columns, centers and limits
        self._products, self._covariance = np.zeros((0, 0)), np.zeros((1, 0))  # below its columns
        self._counts = np.array([0, MIN_SAMPLE_SIZE])  # rows that it lacks; the next one's start

    def add(
        self, rows: Rows, row_count: int, is_planning: bool, make_planner: Callable[[], StepPlanner]
    ) -> bool:
        """`row_count` includes these rows. Returns whether the steps must be planned again."""
        is_large = rows.matrix.rows >= MIN_SAMPLE_SIZE
        if is_planning and is_large:
            self._pool(*rows.native.estimate_robust_moments(0))
        if not self._counts[0] and row_count >= self._counts[1]:
            planner = make_planner()
            self._counts[1] = _SAMPLE_SPACING * row_count
            is_needed = not is_large or planner.can_freeze(2 * row_count)
            order = planner.whitened_columns.size if is_needed else 0
            if order and row_count >= order**2 / 2:  # else it would cost more than the steps
                self._clipping = np.array([planner.whitened_columns, *planner.get_clipping()])
                self._products = np.zeros((order + 1, order + 1))
                self._counts[0] = min(row_count, 256) + 4 * order
        if not self._counts[0]:
            return False
        (columns, centers, limits), count = self._clipping, int(self._counts[0])
        self._products += _core.sgd.sum_sample_products(
            rows.native, columns, centers, limits, count
        )
        self._counts[0] = max(count - rows.matrix.rows, 0)
        if self._counts[0]:
            return False
        covariance = Covariance.from_products(columns.astype(np.int64), self._products)
        if not is_large:  # a sample usually has no outlier, and clips the ones that it knows of
            means = centers + self._products[-1, :-1] / (self._products[-1, -1] or 1)
            self._pool(covariance.columns, means, covariance.matrix.diagonal())
        self._products, self._covariance = np.zeros((0, 0)), np.r_[[columns], covariance.matrix]
        return True

    def _pool(self, columns: Indices, means: Floats, variances: Floats) -> None:
        """Pooling adds the variance between batches, so a drifting column has no outliers."""
        added = np.array([columns, np.ones(columns.size), means, means * means + variances])
        if not self._pooled.size:
            self._pooled = added
        elif np.array_equal(self._pooled[0], columns):
            self._pooled[1:] += added[1:]
        else:
            both = np.hstack([self._pooled, added])
            merged, indices = np.unique(both[0], return_inverse=True)
            self._pooled = np.array([merged, *(np.bincount(indices, sums) for sums in both[1:])])

    def get_robust_moments(self) -> tuple[Indices, Floats, Floats]:
        means, squares = self._pooled[2:] / self._pooled[1]
        return self._pooled[0].astype(np.int64), means, squares - means * means

    def get_covariance(self) -> Covariance | None:
        columns = self._covariance[0].astype(np.int64)
        return Covariance(columns, self._covariance[1:]) if columns.size else None

    def get_state(self) -> State:
        return {name.removeprefix("_"): array for name, array in vars(self).items()}

    def restore(self, state: State) -> None:
        for name, default in self.get_state().items():
            setattr(self, f"_{name}", np.array(state.get(name, default)))
