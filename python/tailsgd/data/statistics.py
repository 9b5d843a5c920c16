"""Sums over the rows, from which step sizes and solvers are chosen."""

import math
from dataclasses import dataclass, fields
from typing import Any

import numpy as np

from .. import _core
from ..utils.validation import Floats
from .arrays import Rows

_SAMPLE_ROW_COUNT = 2048


@dataclass(eq=False)
class DataStatistics:
    """With sample weights s. The statistics of several blocks add up."""

    column_sums: Floats  # Σ s·x and Σ s·x², one row for each column
    row_count: int = 0
    nonzero_count: int = 0
    squared_norm_sum: float = 0.0  # Σ s·‖x‖²
    total_weight: float = 0.0
    squared_weight_sum: float = 0.0
    target_sum: float = 0.0  # Σ s·y and Σ s·y², for regression
    squared_target_sum: float = 0.0

    @classmethod
    def from_rows(cls, rows: Rows, is_regression: bool, thread_count: int = 1) -> DataStatistics:
        statistics = cls(np.zeros((rows.matrix.columns, 2)))
        statistics.add(rows, is_regression, thread_count)
        return statistics

    @property
    def feature_count(self) -> int:
        return len(self.column_sums)

    @property
    def mean_weight(self) -> float:
        return self.total_weight / self.row_count

    @property
    def target_moments(self) -> tuple[float, float]:
        """The mean and the variance."""
        mean = self.target_sum / self.total_weight
        return mean, self.squared_target_sum / self.total_weight - mean * mean

    @property
    def weight_dispersion(self) -> float:
        """E[s²]/E[s]², by which unequal weights multiply the variance of a step."""
        return self.squared_weight_sum / self.total_weight / self.mean_weight

    @property
    def row_nonzero_count(self) -> float:
        """The mean over the rows, and at least 1."""
        return max(self.nonzero_count / self.row_count, 1)

    def add(
        self, rows: Rows, is_regression: bool, thread_count: int = 1, by_column: bool = True
    ) -> None:
        """Adds rows in O(their entries). Leaving `column_sums` out is far faster on wide rows."""
        if by_column and (missing := rows.matrix.columns - self.feature_count) > 0:
            self.column_sums = np.pad(self.column_sums, ((0, missing), (0, 0)))
        table = self.column_sums if by_column else None
        nonzero_count, squares = _core.sgd.add_moments(rows.native, table, thread_count)
        self.row_count += rows.matrix.rows
        self.nonzero_count += nonzero_count
        self.squared_norm_sum += squares
        self.total_weight += rows.total_weight
        s = () if rows.weights is None else (rows.weights,)
        self.squared_weight_sum += sum_products(*s, *s) if s else rows.matrix.rows
        if is_regression:
            self.target_sum += sum_products(*s, rows.labels)
            self.squared_target_sum += sum_products(*s, rows.labels, rows.labels)
        if not math.isfinite(self.squared_norm_sum + self.squared_target_sum):
            rows.matrix.check_finite(thread_count)
            name = "y" if math.isfinite(self.squared_norm_sum) else "X"
            raise ValueError(
                f"{name} has values so large that their squares overflow: scale it down"
            )

    def compute_column_moments(self, columns: Any = slice(None)) -> tuple[Floats, Floats]:
        """The means and the variances."""
        means, squares = self.column_sums[columns].T / self.total_weight
        return means, squares - means * means

    def estimate_column_sums(self, rows: Rows) -> None:
        """Sets `column_sums` from a sample, which finds frequent columns and misses rare ones."""
        self.column_sums = np.zeros(self.column_sums.shape)
        period = self.row_count // _SAMPLE_ROW_COUNT | 1
        _core.sgd.add_sample_moments(rows.native, self.column_sums, period)

    def to_array(self) -> Floats:
        return np.append(self.column_sums, [getattr(self, x.name) for x in fields(self)[1:]])

    @classmethod
    def from_array(cls, array: Floats) -> DataStatistics:
        column_sums, totals = np.split(array.astype(np.float64), [1 - len(fields(cls))])
        row_count, nonzero_count, *sums = totals.tolist()
        return cls(column_sums.reshape(-1, 2), int(row_count), int(nonzero_count), *sums)


def sum_products(*vectors: np.ndarray) -> float:
    """In double precision, with no temporary vector and no BLAS threads."""
    return float(np.einsum(",".join("i" * len(vectors)) + "->", *vectors, dtype=np.float64))
