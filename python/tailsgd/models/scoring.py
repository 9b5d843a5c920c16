"""⟨w, x⟩ + b on data in any layout. A single pass seldom repays a copy of X."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from .. import _core
from ..data.arrays import as_unchecked_matrix, get_engine_dtype, is_readable, transpose_csc
from ..utils.limits import check_copy_memory
from ..utils.validation import Floats

_MIN_COLUMN_MAJOR_ROWS = 32  # fewer leave the column-major kernel's lanes idle
_MAX_CSC_MODELS = 4  # the scores of more miss the cache too often, and converting X is quicker
_CONVERTED_ENTRIES = 2**17  # at a time, so that they stay in cache
_MAX_TILE_SIDE = 2**12


def compute_linear_scores(table: Any, coef: Floats, intercept: Floats, thread_count: int) -> Floats:
    """A column for each model. `table` is what `as_table` returns."""
    if getattr(table, "format", None) == "csc" and len(intercept) <= _MAX_CSC_MODELS:
        return _core.column_scores(transpose_csc(table), coef, intercept, thread_count)
    if not isinstance(table, np.ndarray) or is_readable(table):
        return _core.scores(as_unchecked_matrix(table), coef, intercept, thread_count)
    if len(table) >= _MIN_COLUMN_MAJOR_ROWS and is_readable(table.T):
        return _core.column_scores(as_unchecked_matrix(table.T), coef, intercept, thread_count)
    return _score_by_tiles(table, coef, intercept)


def _score_by_tiles(array: NDArray[Any], coef: Floats, intercept: Floats) -> Floats:
    """Converts a tile at a time, in the order in which the array lies in memory."""
    check_copy_memory(8 * len(array) * len(intercept))  # a broadcast array can claim any length
    is_column_major = abs(array.strides[0]) < abs(array.strides[1])
    by_columns = is_column_major and len(array) >= _MIN_COLUMN_MAJOR_ROWS
    along = min(array.shape[not by_columns], _MAX_TILE_SIDE)
    across = _CONVERTED_ENTRIES // along
    height, width = (along, across) if by_columns else (across, along)
    score = _core.column_scores if by_columns else _core.scores

    scores, zeros = np.tile(intercept, (len(array), 1)), np.zeros_like(intercept)
    for left in range(0, array.shape[1], width):
        weights = np.ascontiguousarray(coef[:, left : left + width])
        for top in range(0, len(array), height):
            tile = array[top : top + height, left : left + width]
            tile = np.array(tile.T if by_columns else tile, get_engine_dtype(array), order="C")
            with np.errstate(all="ignore"):  # the caller names an overflow
                scores[top : top + height] += score(_core.Matrix.dense(tile), weights, zeros, 1)
    return scores
