"""Sources of rows in memory."""

import functools
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ..utils.validation import Floats
from .arrays import Rows, as_labels, as_matrix, as_weights, get_feature_names
from .blocks import BlockSource
from .coordinates import Coordinates, Origin, drop_empty_columns
from .labels import LabelEncoding, LabelOptions, find_classes
from .source import DataSource, Kernel
from .statistics import DataStatistics

_MAX_COPIED_ENTRIES = 2**22  # of a centered copy; more are centered a block at a time
_BLOCK_ENTRIES = 2**18
_SEGMENT_ROW_COUNT = 16


class MemorySource(DataSource):
    """Reads the user's arrays in place. The first pass over X checks its values."""

    rows: Rows

    def __init__(
        self,
        rows: Rows,
        encoding: LabelEncoding,
        thread_count: int = 1,
        feature_names: list[str] | None = None,
    ) -> None:
        self.rows, self.encoding = rows, encoding
        self.thread_count, self.feature_names = thread_count, feature_names
        self.row_count, self.feature_count = rows.matrix.rows, rows.matrix.columns
        self.total_weight = rows.total_weight
        if self.total_weight == 0:
            raise ValueError("the weights are all zero")

    @classmethod
    def from_arrays(
        cls, X: Any, y: Any, sample_weight: Any, options: LabelOptions, thread_count: int = 1
    ) -> MemorySource:
        matrix, names = as_matrix(X, thread_count), get_feature_names(X)
        weights = as_weights(sample_weight, matrix.rows)
        if not options.classifies:
            rows = Rows(matrix, as_labels(y, matrix.rows), weights)
            return cls(rows, LabelEncoding(), thread_count, names)
        classes, codes = find_classes(y, matrix.rows)
        totals = None
        if options.class_weight is not None or (weights is not None and weights.min() == 0):
            totals = np.bincount(classes.get_indices(codes), weights).astype(float)
        encoding = options.plan_encoding(classes, totals)
        rows = encoding.apply_class_weights(Rows(matrix, codes, weights))
        return cls(rows, encoding, thread_count, names)

    def map_reduce(self, kernel: Kernel, *arguments: Any) -> list[Floats]:
        return kernel(self.rows, *arguments)

    def get_sample(self) -> Rows:
        return self.rows

    @functools.cached_property
    def statistics(self) -> DataStatistics:
        return DataStatistics.from_rows(self.rows, self.is_regression, self.thread_count)

    def check_structure(self) -> None:
        self.rows.matrix.check_structure(self.thread_count)

    def transform(self, *, centers: bool, drops_columns: bool) -> DataSource:
        rows, kept_columns = drop_empty_columns(self.rows) if drops_columns else (self.rows, None)
        origin = Origin.estimate(rows, self.is_regression) if centers else None
        if kept_columns is None and not origin:
            return self
        self.rows.matrix.check_finite(self.thread_count)  # while the indices are the user's
        source: DataSource
        if origin and rows.matrix.entries + rows.matrix.rows > _MAX_COPIED_ENTRIES:
            source = _CenteredSource(rows, self)
        else:
            source = MemorySource(
                (origin or Origin()).center_rows(rows), self.encoding, self.thread_count
            )
        source.coordinates = Coordinates(origin or Origin(), kept_columns, self.feature_count)
        return source


class _CenteredSource(BlockSource):
    def __init__(self, rows: Rows, original: MemorySource) -> None:
        self._uncentered = rows
        self.row_count, self.feature_count = rows.matrix.rows, rows.matrix.columns
        self.total_weight, self.encoding = original.total_weight, original.encoding
        self.thread_count = original.thread_count
        self.segment_starts = np.arange(0, self.row_count, _SEGMENT_ROW_COUNT)
        block_size = max(_BLOCK_ENTRIES, 16 * self.feature_count)
        self.block_count = (rows.matrix.entries + self.row_count) // block_size + 1

    def read_block(self, spans: NDArray[np.int64], buffer_index: int) -> Rows:
        sizes = spans[:, 1] - spans[:, 0]
        indices = np.arange(sizes.sum()) + (spans[:, 1] - sizes.cumsum()).repeat(sizes)
        return self.coordinates.origin.center_rows(self._uncentered, indices)

    def check_structure(self) -> None:
        self._uncentered.matrix.check_structure(self.thread_count)
