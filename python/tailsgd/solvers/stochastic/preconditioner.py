"""The matrix P of a step w ← w − η·P·ĝ, which approximates (h·E[x·xᵀ] + alpha·I)⁻¹.

Coupled columns share the block (A + h_mean·μ·μᵀ)⁻¹, where μ holds their means and A is
h·covariance + alpha·I, or only its diagonal. With root·rootᵀ = A⁻¹ and u = √h_mean·rootᵀ·μ, a
factor of the block is root·(I + u·uᵀ)^(−1/2). An intercept is a column of ones with a tiny
variance, which amounts to centering the others. Every other column has a single number.

The leverage E[xᵀ·P·x] is how far a unit step moves its own row's score.
"""

import math
from typing import NamedTuple

import numpy as np

from ... import _core
from ...data.coordinates import Indices
from ...data.statistics import DataStatistics
from ...utils.validation import Floats

_MIN_STEP_RATIO = 2  # columns whose steps would differ by less than this factor share one
_ENTRIES_PER_REFUND = 16  # entries read, for each heavy column, between refunds
_ENTRIES_PER_PULLBACK = 32  # entries in a batch, for each column that is pulled back after it
_WELL_CONDITIONED = 0.2  # the fraction of each column's variance that the others leave unexplained
_ZERO_VARIANCE = 1e-14  # exactly dependent columns leave nothing to learn


class Diagonal(NamedTuple):
    """P⁻¹ is h·E[x²] on the heavy columns and `ordinary` elsewhere."""

    ordinary: float
    leverage: float
    heavy_columns: Indices
    heavy_squares: Floats
    refund_period: int

    def compute_mean_leverage(
        self, statistics: DataStatistics, coupled: Indices, h: float
    ) -> float:
        """μᵀ·P·μ, for the mean row μ."""
        means = statistics.column_sums[:, 0] / statistics.total_weight
        means[coupled] = 0
        means[self.heavy_columns] *= np.sqrt(self.ordinary / (h * self.heavy_squares))
        return float(np.einsum("i,i", means, means) / self.ordinary)


def make_refined_diagonal(
    statistics: DataStatistics, h: float, alpha: float, varies_by_column: bool, batch_size: int
) -> Diagonal:
    """The plain step 1/alpha, made smaller for the few heaviest columns."""
    batch_entry_count = statistics.row_nonzero_count * batch_size
    max_count = int(batch_entry_count / _ENTRIES_PER_PULLBACK) * varies_by_column
    sums, weight = statistics.column_sums[:, 1], statistics.total_weight
    heavy = np.flatnonzero(sums > alpha / h * weight)
    if heavy.size > max_count:  # ties at the limit are left out, since rounding could split them
        heavy = heavy[sums[heavy] > (1 + 1e-9) * np.sort(sums[heavy])[-max_count - 1]]
    leverage = statistics.squared_norm_sum / weight / alpha
    return Diagonal(alpha, leverage, heavy, sums[heavy] / weight, 0)


def make_scaled_diagonal(
    statistics: DataStatistics,
    coupled: Indices,
    h: float,
    alpha: float,
    varies_by_column: bool,
    batch_size: int,
) -> Diagonal:
    """The step 1/max(h·E[x²], alpha) for each column, or that of the mean column for all."""
    is_used = statistics.column_sums[:, 1] > 0
    is_used[coupled] = False
    used = np.flatnonzero(is_used)
    squares = statistics.column_sums[used, 1] / statistics.total_weight
    if used.size and varies_by_column:
        ordinary = max(h * squares.min(), alpha) or h
    else:
        ordinary = max(h * squares.sum() / max(used.size, 1), alpha) or 1.0
    is_heavy = squares > (_MIN_STEP_RATIO * ordinary / h if varies_by_column else np.inf)
    heavy = used[is_heavy]
    leverage = heavy.size / h + squares[~is_heavy].sum() / ordinary
    batch_entry_count = statistics.row_nonzero_count * batch_size
    period = math.ceil(_ENTRIES_PER_REFUND * heavy.size / batch_entry_count)
    return Diagonal(ordinary, leverage, heavy, squares[is_heavy], period)


class Block(NamedTuple):
    """The block's leverage, and its factor as the engine's Coupling has it."""

    leverage: float = 0.0
    damping: float = 0.0
    scales: Floats = np.empty(0)
    direction: Floats = np.empty(0)
    full: Floats = np.empty(0)


def make_block(
    moments: Floats,
    h: float,
    h_mean: float,
    alpha: float,
    fit_intercept: bool,
    is_float32: bool,
    covariance: Floats | None,
) -> Block:
    """`moments` has each coupled column's mean and mean square."""
    means, squares = moments.T
    # A variance far below the mean square is lost in the rounding of the scores.
    variances = np.maximum(squares - means * means, (1e-9 if is_float32 else 1e-14) * squares)
    diagonal = h * variances + alpha
    diagonal[diagonal == 0] = h  # an empty column with no penalty
    leverage = float((variances / diagonal).sum())
    if fit_intercept:
        intercept_entry = 0.1 * h_mean / (1 + h_mean * (means * means / diagonal).sum())
        diagonal, means = np.append(diagonal, intercept_entry), np.append(means, 1)

    scales, root = diagonal**-0.5, None
    if covariance is not None:
        # The ridge bounds the steps along directions in which only rounding varies.
        root = _compute_inverse_root(h * covariance, diagonal, alpha, 1e-7 if is_float32 else 1e-12)
    u = math.sqrt(h_mean) * (scales * means if root is None else np.einsum("ij,i", root, means))
    norm = math.sqrt((u * u).sum())
    direction, damping = u / (norm or 1), 1 - 1 / math.hypot(1, norm)
    leverage += (1 - 1 / (1 + norm**2)) / h_mean  # of the mean row
    if root is None:
        return Block(leverage, damping, scales, direction)
    factor = root - damping * np.outer(np.einsum("ij,j", root, direction), direction)
    return Block(leverage, full=factor)


def _compute_inverse_root(
    covariance: Floats, diagonal: Floats, alpha: float, ridge: float
) -> Floats | None:
    """A's inverse root, or None if its diagonal does nearly as well.

    A sample can miss a rare column, so one whose sampled variance is far too low gets the exact
    one. Raising every low entry would hide the correlation of nearly equal columns.
    """
    size = len(covariance)
    matrix = np.diag(diagonal)
    matrix[:size, :size] = covariance + alpha * np.eye(size)
    is_missed = 2 * matrix.diagonal() < diagonal
    np.fill_diagonal(matrix, (1 + ridge) * np.where(is_missed, diagonal, matrix.diagonal()))
    root = _core.sgd.inverse_root(matrix)
    unexplained = 1 / ((root * root).sum(1) * matrix.diagonal())
    return None if unexplained.min() > _WELL_CONDITIONED else root


def compute_slowest_rate(covariance: Floats, ridge: float) -> float:
    """How fast a diagonal P learns the slowest combination of columns; 1 is the usual rate."""
    varies = covariance.diagonal() > 0
    scales = (covariance.diagonal()[varies] + ridge) ** -0.5
    variances, vectors = np.linalg.eigh(covariance[varies][:, varies] * scales * scales[:, None])
    rates = variances + ridge * scales**2 @ vectors**2
    return float(rates.min(where=variances > _ZERO_VARIANCE, initial=1))
