"""The source of rows that were read once and cached on disk."""

import copy
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ..utils.limits import check_model_memory
from .arrays import Rows, as_labels, as_matrix
from .batches import Batch
from .blocks import SEGMENTS_PER_BLOCK, BlockSource
from .cache import ArrayPool, RowCache
from .coordinates import Coordinates, Origin
from .labels import LabelCounter, LabelEncoding, LabelOptions
from .statistics import DataStatistics


class DiskSource(BlockSource):
    """Takes each batch through `append`, and is ready after `finish`."""

    def __init__(self, cache: RowCache, options: LabelOptions, thread_count: int = 1) -> None:
        self._cache, self._options, self.thread_count = cache, options, thread_count
        self._counter, self._pools = LabelCounter(), (ArrayPool(), ArrayPool())
        self._codes: NDArray[Any] | None = None  # by the number that the cache stores for a label
        self.encoding, self.statistics = LabelEncoding(), DataStatistics(np.zeros((0, 2)))

    def append(self, batch: Batch) -> None:
        matrix, y, weights = batch
        labels: NDArray[Any]
        if self._options.classifies:
            labels = self._counter.add(y, matrix.rows, weights)
        else:
            labels = as_labels(y, matrix.rows).astype(np.float64)
        self.statistics.add(Rows(matrix, labels, weights), not self._options.classifies)
        self._cache.append(matrix, labels, weights)

    def finish(self, skipped_column_count: int = 0) -> None:
        cache, self._skipped_column_count = self._cache, skipped_column_count
        self.row_count = cache.row_count
        self.feature_count = cache.column_count - skipped_column_count
        self.segment_starts = np.asarray(cache.segment_starts)
        self.block_count = -(-cache.byte_count // (SEGMENTS_PER_BLOCK * cache.segment_bytes))
        if self._options.classifies:
            self.encoding, codes = self._counter.plan_encoding(self._options)
            self._codes = codes.astype(np.float64)
        check_model_memory(self.feature_count, len(self.encoding.targets))
        self.statistics.column_sums = self.statistics.column_sums[skipped_column_count:]
        if self.block_count == 1:
            self.rows = self.get_sample()
        if self.encoding.class_factors is not None:  # the statistics lack them
            del self.statistics
        self.total_weight = self.statistics.total_weight
        if not 0 < self.total_weight < np.inf:
            raise ValueError("the weights are all zero, or their sum overflows")

    def read_block(self, spans: NDArray[np.int64], buffer_index: int) -> Rows:
        pool = self._pools[buffer_index]
        X, labels, weights = self._cache.read(spans, pool, self._skipped_column_count)
        rows = Rows(as_matrix(X), labels if self._codes is None else self._codes[labels], weights)
        return self.coordinates.origin.center_rows(self.encoding.apply_class_weights(rows))

    def transform(self, *, centers: bool, drops_columns: bool) -> DiskSource:
        if centers and (origin := Origin.estimate(self.get_sample(), self.is_regression)):
            source = copy.copy(self)
            source.coordinates, source.rows = (
                Coordinates(origin),
                self.rows and origin.center_rows(self.rows),
            )
            del source.statistics
            return source
        return self
