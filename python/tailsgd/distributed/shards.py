"""What runs on the workers. A shard is a Batch of plain arrays, which Dask can move and spill."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse as sp
from numpy.typing import DTypeLike

from .. import _core
from ..data.arrays import Rows, as_matrix, as_weights, get_feature_names, name_columns
from ..data.batches import Batch
from ..data.coordinates import Origin
from ..data.labels import LabelCounter, LabelEncoding
from ..data.source import Kernel
from ..io.svmlight import SvmlightFile
from ..utils.validation import Floats

_SAMPLE_ROW_COUNT = 256  # over all shards


@dataclass
class Call:
    """Dask would search a tuple of arguments for tasks and keys, and leaves this alone."""

    function: Callable[..., Any]
    arguments: tuple[Any, ...]

    def get_self(self) -> Call:
        return self

    def run(self, shard: Batch) -> Any:
        return self.function(shard, *self.arguments)


class ShardStatistics(NamedTuple):
    row_count: int
    feature_count: int
    uses_column_zero: bool
    labels: Any  # the distinct ones
    label_weights: Floats
    feature_names: list[str] | None


def read_shard(path: str, index_base: int | None, dtype: DTypeLike) -> Batch:
    """With no `index_base`, an index is its own column until all shards are read."""
    file = SvmlightFile(path, index_base=index_base or 0, dtype=dtype, allow_empty=True)
    X, y, weights = file.read_all()
    return Batch(sp.csr_array((X.data, X.indices, X.indptr), X.shape), y, weights)


def compute_shard_statistics(shard: Batch, classifies: bool) -> ShardStatistics | None:
    """None for a shard with no rows."""
    if shard.X.shape[0] == len(shard.y) == 0:
        return None
    matrix, counter = as_matrix(shard.X), LabelCounter()
    with name_columns(names := get_feature_names(shard.X)):
        matrix.check_finite(1)
    if classifies:
        counter.add(shard.y, matrix.rows, as_weights(shard.sample_weight, matrix.rows))
    uses_zero = not matrix.sparse or bool(matrix.arrays[1].min(initial=1) == 0)
    labels = counter.get_labels() if classifies else None
    return ShardStatistics(matrix.rows, matrix.columns, uses_zero, labels, counter.weights, names)


def encode_shard(
    shard: Batch, encoding: LabelEncoding, feature_count: int, skipped_column_count: int
) -> Batch:
    """The shard in the form that the engine reads in place."""
    matrix = as_matrix(shard.X)
    if matrix.sparse:
        data, indices, indptr = matrix.arrays
        indices = indices - 1 if skipped_column_count else indices
        matrix = _core.Matrix.csr(data, indices, indptr, feature_count)
    weights = as_weights(shard.sample_weight, matrix.rows)
    return _to_shard(encoding.make_rows(matrix, shard.y, weights))


def center_shard(shard: Batch, origin: Origin) -> Batch:
    return _to_shard(origin.center_rows(_to_rows(shard)))


def sample_shard(shard: Batch, total_row_count: int) -> Batch:
    step = total_row_count // _SAMPLE_ROW_COUNT + 1
    return Batch(*(array if array is None else array[::step] for array in shard))


def concatenate_shards(shards: list[Batch]) -> Rows:
    X, y, _ = zip(*shards, strict=True)
    weights = [np.ones(len(s.y)) if s.sample_weight is None else s.sample_weight for s in shards]
    stacked = sp.vstack([*map(sp.csr_array, X)])
    return Rows.from_arrays(stacked, np.concatenate(y), np.concatenate(weights))


def run_kernel(shard: Batch, kernel: Kernel, arguments: tuple[Any, ...]) -> list[Floats]:
    return kernel(_to_rows(shard), *arguments)


def _to_rows(shard: Batch) -> Rows:
    return Rows(as_matrix(shard.X), shard.y, shard.sample_weight)


def _to_shard(rows: Rows) -> Batch:
    X, shape = rows.matrix.arrays, (rows.matrix.rows, rows.matrix.columns)
    return Batch(sp.csr_array(X, shape) if rows.matrix.sparse else X, rows.labels, rows.weights)
