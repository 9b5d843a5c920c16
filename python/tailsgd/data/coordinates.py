"""The coordinates in which solvers work: without empty columns, and without large offsets.

Hashed features have millions of empty columns, over which each O(d) step would cost more than an
epoch. An offset of 1e12 leaves a score four digits, so it is subtracted before any product. That
changes only the intercept.
"""

import math
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .. import _core
from ..utils.validation import Floats
from .arrays import Rows

type Indices = NDArray[np.int64]

DENSE_ROW_RATIO = 32  # rows count as dense if at least one entry in this many is non-zero
_MIN_OFFSET = 1e4  # both as a magnitude and in standard deviations
_MAX_ENTRIES_PER_COLUMN = 2  # so that the copy of the indices takes O(d) memory
_TARGET_SAMPLE_SIZE = 31


def is_offset(mean: Any, variance: Any) -> Any:
    return abs(mean) > _MIN_OFFSET * np.sqrt(np.maximum(variance, 1))


@dataclass(frozen=True, eq=False)
class Origin:
    """`centers` are subtracted from the increasing `columns`, and `target` from the targets."""

    columns: Indices = field(default_factory=lambda: np.empty(0, np.int64))
    centers: Floats = field(default_factory=lambda: np.empty(0))
    target: float = 0.0

    def __bool__(self) -> bool:
        return bool(self.columns.size or self.target)

    @classmethod
    def estimate(cls, rows: Rows, is_regression: bool) -> Origin:
        """From a sample, with estimates that outliers do not move."""
        columns, means, variances = rows.native.estimate_robust_moments(_MIN_OFFSET)
        if columns.size:
            selected = is_offset(means, variances)
            columns, means = columns[selected], means[selected]
        target = 0.0
        if is_regression:
            sample = np.sort(rows.labels[:: len(rows.labels) // _TARGET_SAMPLE_SIZE + 1])
            lower, median, upper = (float(sample[len(sample) * k // 4]) for k in (1, 2, 3))
            target = median if is_offset(median, (upper - lower) * (upper - lower)) else 0.0
        return cls(columns, means, target)

    def center_rows(self, rows: Rows, indices: Any = None) -> Rows:
        """A centered copy of the rows, or of those at `indices`."""
        matrix, labels, weights = rows.matrix, rows.labels, rows.weights
        if indices is not None:
            labels, weights = labels[indices], None if weights is None else weights[indices]
        elif self.columns.size:
            indices = np.arange(matrix.rows)
        if indices is not None:
            matrix = matrix.copy_centered(indices, self.columns, self.centers)
        labels = np.subtract(labels, self.target, dtype=float) if self.target else labels
        return Rows(matrix, labels, weights)

    def shift_intercepts(self, coef: Floats, intercept: Floats, sign: int) -> Floats:
        """The centered model's intercepts for sign 1, and back for −1, rounded only once."""
        if not self:
            return intercept
        factors = [*(sign * self.centers).tolist(), -sign * self.target, 1.0]
        terms = np.c_[coef[:, self.columns], np.ones(len(coef)), intercept]
        return np.array([math.sumprod(factors, row) for row in terms.tolist()])


@dataclass(frozen=True, eq=False)
class Coordinates:
    """Solvers' vectors have a row for each model, with the intercept last."""

    origin: Origin = field(default_factory=Origin)
    kept_columns: Indices | None = None  # None keeps all
    feature_count: int = 0  # the user's, if columns were dropped

    def to_model(self, vectors: Floats) -> tuple[Floats, Floats]:
        """New arrays of the user's coefficients and intercepts."""
        intercept = self.origin.shift_intercepts(vectors, vectors[:, -1].copy(), -1)
        if self.kept_columns is None:
            return vectors[:, :-1].copy(), intercept
        coef = np.zeros((len(vectors), self.feature_count))
        coef[:, self.kept_columns] = vectors[:, : self.kept_columns.size]
        return coef, intercept

    def round_intercepts(self, vectors: Floats) -> Floats:
        """The vectors of the models that `to_model` returns, whose intercepts it rounded."""
        intercept = self.origin.shift_intercepts(vectors, vectors[:, -1], -1)
        return np.c_[vectors[:, :-1], self.origin.shift_intercepts(vectors, intercept, 1)]


def drop_empty_columns(rows: Rows) -> tuple[Rows, Indices | None]:
    """The rows and their remaining columns, or None if dropping them would gain little."""
    matrix = rows.matrix
    if not matrix.sparse or matrix.entries > _MAX_ENTRIES_PER_COLUMN * matrix.columns:
        return rows, None
    values, indices, indptr = matrix.arrays
    stored = slice(indptr[0], indptr[-1])
    used_indices, is_used = indices[stored].astype(np.intp), np.zeros(matrix.columns, bool)
    is_used[used_indices] = True
    columns = np.flatnonzero(is_used)
    # Sparse rows must stay sparse, so that they get the same preconditioner.
    width = max(columns.size, DENSE_ROW_RATIO * (matrix.entries // matrix.rows + 1) + 1)
    if 2 * width > matrix.columns:
        return rows, None
    new_indices = np.empty(matrix.columns, indices.dtype)
    new_indices[columns] = np.arange(columns.size)
    indices = new_indices.take(used_indices)
    matrix = _core.Matrix.csr(values[stored], indices, indptr - indptr[0], width)
    return replace(rows, matrix=matrix), columns
