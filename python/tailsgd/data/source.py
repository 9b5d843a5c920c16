"""Rows to train on, wherever they are stored."""

import functools
from collections.abc import Callable
from typing import Any

import numpy as np

from ..utils.validation import Floats
from .arrays import Rows
from .coordinates import Coordinates
from .labels import LabelEncoding
from .statistics import DataStatistics, sum_products

# kernel(rows, *arguments) gives arrays that are sums over the rows.
type Kernel = Callable[..., list[Floats]]


class DataSource:
    """Rows in the solvers' coordinates, with their labels encoded and class weights applied."""

    row_count: int
    feature_count: int
    total_weight: float
    encoding: LabelEncoding
    thread_count = 1
    rows: Rows | None = None  # all of them, if they are in this process's memory at once
    coordinates = Coordinates()
    feature_names: list[str] | None = None
    index_base: int | None = None  # of the svmlight files that they came from
    is_local = True  # whether this process can visit the rows one after another, as SGD does

    @property
    def is_regression(self) -> bool:
        return self.encoding.classes is None

    def map_reduce(self, kernel: Kernel, *arguments: Any) -> list[Floats]:
        """One pass: the sum of the kernel's results over all blocks of rows."""
        raise NotImplementedError

    def get_sample(self) -> Rows:
        """A block of rows from all parts of local data."""
        raise NotImplementedError

    def transform(self, *, centers: bool, drops_columns: bool) -> DataSource:
        """The source in the `Coordinates` that the flags allow and its rows need."""
        raise NotImplementedError

    def check_structure(self) -> None:
        """Checks CSR arrays again after user code has run, which can reach them."""

    @functools.cached_property
    def statistics(self) -> DataStatistics:
        (sums,) = self.map_reduce(_compute_statistics, self.is_regression, self.thread_count)
        return DataStatistics.from_array(sums)

    def compute_target_moments(self) -> tuple[float, float]:
        """The mean and the variance of regression targets."""
        if self.rows is None:
            sums = np.array([self.statistics.target_sum, self.statistics.squared_target_sum])
        else:  # this spares a pass over X
            factors = [x for x in (self.rows.weights, self.rows.labels) if x is not None]
            sums = np.array([sum_products(*factors), sum_products(*factors, self.rows.labels)])
        mean, mean_square = (sums / self.total_weight).tolist()
        if mean_square == np.inf:
            raise ValueError("y has values so large that their squares overflow: scale it down")
        return mean, max(mean_square - mean * mean, 0)


def _compute_statistics(rows: Rows, is_regression: bool, thread_count: int) -> list[Floats]:
    return [DataStatistics.from_rows(rows, is_regression, thread_count).to_array()]


def add_results(*results: list[Floats]) -> list[Floats]:
    return [functools.reduce(np.add, arrays) for arrays in zip(*results, strict=True)]
