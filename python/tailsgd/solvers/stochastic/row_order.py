"""Whether rows are stored in no order, so that a fit need not spend bandwidth on mixing them.

The test compares the variance of the sums of runs of neighbours with what independent rows would
give. Their ratio is 1 + (a run's length − 1)·(the correlation within a run).
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from ... import _core
from ...data.arrays import Rows
from ...utils.validation import Floats

_LABEL_RUNS = 256, 256  # how many at most, and their length
_FEATURE_RUNS = 64, 128  # these cost far more to read
_MIN_ROW_COUNT = 64 * 256
_MAX_VARIANCE_RATIO = 1.5  # chance gives 1, with a deviation of √(2/runs)
_DIRECTION_PERIOD = 4099  # a prime, so that no regular layout of columns lines up with it


def is_shuffled(rows: Rows) -> bool:
    """Whether neighbours' labels, weights, features and gradients are no more alike than chance."""
    if rows.matrix.rows < _MIN_ROW_COUNT:
        return False
    labels = _sample_runs(rows.labels)
    if labels.min() == labels.max() or _is_clustered(labels):  # a rare class may be in one range
        return False
    if rows.weights is not None and _is_clustered(_sample_runs(rows.weights)):
        return False
    count, length = _FEATURE_RUNS
    firsts = np.arange(count) * (rows.matrix.rows // count)
    scores = _standardize(_project_runs(rows.matrix, firsts, length))
    # A gradient is about a row times its label, and can be shared where neither of those is.
    products = scores * _standardize(rows.labels[firsts[:, None] + np.arange(length)])
    return not (_is_clustered(scores) or _is_clustered(products))


def _sample_runs(values: NDArray[Any]) -> NDArray[Any]:
    max_count, length = _LABEL_RUNS
    count = len(values) // length
    return values[: count * length].reshape(count, length)[:: -(-count // max_count)]


def _project_runs(matrix: _core.Matrix, firsts: NDArray[Any], length: int) -> Floats:
    """Runs of rows' scores along a fixed random direction."""
    direction = np.resize(np.random.default_rng(0).normal(size=_DIRECTION_PERIOD), matrix.columns)
    runs, arrays = np.empty((len(firsts), length)), matrix.arrays
    for run, first in zip(runs, firsts.tolist(), strict=True):
        if matrix.sparse:
            starts = arrays[2][first : first + length + 1]
            part = _core.Matrix.csr(arrays[0], arrays[1], starts, matrix.columns)
        else:
            part = _core.Matrix.dense(arrays[first : first + length])
        run[:] = _core.scores(part, direction, np.zeros(1), 1)[:, 0]
    return runs


def _standardize(values: NDArray[Any]) -> Floats:
    """Centered, and scaled so that no square overflows."""
    shifted = np.subtract(values, values.flat[0], dtype=np.float64)
    shifted /= np.abs(shifted).max() or 1
    return shifted - shifted.mean()


def _is_clustered(runs: NDArray[Any]) -> bool:
    centered = _standardize(runs)
    return bool(np.square(centered.sum(1)).sum() > _MAX_VARIANCE_RATIO * np.square(centered).sum())
