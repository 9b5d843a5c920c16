"""Users' arrays as the engine's views: in place where their layout allows, else copied once."""

import copyreg
import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .. import _core
from ..utils.limits import check_copy_memory
from ..utils.validation import Floats, as_contiguous, as_real_array, check_finite, check_vector

MAX_FEATURE_COUNT = 2**32
MAX_SAMPLE_WEIGHT = 1e100  # so that sums of squared weights stay finite

_LABEL_TYPES = frozenset(map(np.dtype, ["f8", "f4", "i8", "i4", "i1", "u1"]))


def as_matrix(X: Any, thread_count: int = 1) -> _core.Matrix:
    """A view of dense or sparse X that is safe to read. Its values may still be NaN or infinite.

    Sparse means a SciPy matrix or array, or anything with `format == "csr"` and the attributes
    `data`, `indices`, `indptr` and `shape`, so that reading a file need not import SciPy.
    """
    matrix = as_unchecked_matrix(X)
    if matrix.sparse:
        matrix.check_structure(thread_count)
    return matrix


def as_unchecked_matrix(X: Any) -> _core.Matrix:
    """A view for the engine's scores and total losses alone, which check CSR arrays as they go."""
    if isinstance(X, _core.Matrix):
        return X
    if is_sparse(X := _convert_sparse_frame(X)):
        return _view_sparse(X)
    array = as_array(X)
    if not is_readable(array):
        check_copy_memory(array.size * np.dtype(get_engine_dtype(array)).itemsize)
        array = np.array(array, get_engine_dtype(array), order="C")
    return _core.Matrix.dense(array)


def is_readable(array: NDArray[Any]) -> bool:
    """Whether the engine can read this dense array's rows in place."""
    native = array.dtype == get_engine_dtype(array) and array.flags.aligned
    return native and array.strides[1] == array.itemsize


def transpose_csc(X: Any) -> _core.Matrix:
    """The unchecked matrix whose rows are the columns of X."""
    return make_csr_view(X.data, X.indices, X.indptr, X.shape[::-1])


def is_sparse(X: Any) -> bool:
    return hasattr(type(X), "tocsr") or getattr(type(X), "format", None) == "csr"


def _convert_sparse_frame(X: Any) -> Any:
    """A DataFrame with sparse columns as a CSC matrix, and anything else unchanged."""
    if not hasattr(X, "iloc") or X.ndim != 2 or not any(hasattr(t, "fill_value") for t in X.dtypes):
        return X
    import scipy.sparse as sp

    values, indices = [], []
    for name, column in X.items():
        fill_value = getattr(column.dtype, "fill_value", None)
        if repr(fill_value) != "<NA>" and fill_value == 0:
            stored, rows = column.sparse.sp_values, column.array.sp_index.to_int_index().indices
        else:
            rows = np.flatnonzero(stored := as_real_array(f"X's column {name!r}", column))
            stored = stored[rows]
        values.append(as_real_array("X", stored))
        indices.append(rows)
    indptr = np.cumsum([0, *map(len, indices)])
    return sp.csc_array((np.concatenate(values), np.concatenate(indices), indptr), X.shape)


def get_feature_names(X: Any) -> list[str] | None:
    """The column names of a table, if they are strings."""
    if not hasattr(X, "columns") or isinstance(X, _core.Matrix):
        return None
    names = list(X.column_names if hasattr(type(X), "column_names") else X.columns)
    if 0 < sum(isinstance(name, str) for name in names) < len(names):
        raise TypeError("X's column names must be all strings or none: use X.columns.astype(str)")
    return names if names and isinstance(names[0], str) else None


@contextmanager
def name_columns(names: Any) -> Iterator[None]:
    """Adds the name to an error of the engine that ends in the index of a column."""
    try:
        yield
    except ValueError as error:
        match = re.fullmatch(r"X contains .*, column (\d+)", str(error))
        if match and names is not None:
            raise ValueError(f"{error} ({names[int(match[1])]!r})") from None
        raise


def as_array(X: Any) -> NDArray[Any]:
    """Dense X as a 2D array of real numbers, in any layout."""
    array = as_real_array("X", X)
    _check_shape(array.shape)
    return array


def as_table(X: Any) -> Any:
    """X as an engine's matrix, a sparse matrix or a dense array, with no change of layout."""
    if isinstance(X, _core.Matrix):
        return X
    if not is_sparse(X := _convert_sparse_frame(X)):
        return as_array(X)
    _check_shape(X.shape)
    return X


def get_feature_count(table: Any) -> int:
    return table.columns if isinstance(table, _core.Matrix) else int(table.shape[1])


def get_engine_dtype(array: NDArray[Any]) -> type:
    return np.float32 if array.dtype.kind == "f" and array.itemsize <= 4 else np.float64


def _check_shape(shape: tuple[int, ...]) -> None:
    if len(shape) != 2:
        raise ValueError(
            f"X must be a 2D array of rows, but its shape is {shape}. Reshape your data with "
            "X.reshape(-1, 1) for a single feature or X.reshape(1, -1) for a single row"
        )
    for size, what in zip(shape, ("sample", "feature"), strict=True):
        if size == 0:
            raise ValueError(f"X has 0 {what}(s) (shape={shape}) while a minimum of 1 is required.")
    if shape[1] > MAX_FEATURE_COUNT:
        raise ValueError(f"X has {shape[1]:,} features, and the limit is {MAX_FEATURE_COUNT:,}")


def _view_sparse(X: Any) -> _core.Matrix:
    _check_shape(X.shape)
    rows = X if X.format == "csr" else _validate_before_conversion(X).tocsr()
    return make_csr_view(rows.data, rows.indices, rows.indptr, X.shape)


def _validate_before_conversion(X: Any) -> Any:
    """SciPy's conversions trust arrays that may have been changed since its constructor ran."""
    import scipy.sparse as sp

    check_copy_memory(8 * int(X.shape[0]))  # for the start of each row

    match X.format if sp.issparse(X) else None:
        case "csc":
            columns = transpose_csc(X)
            columns.check_structure(1)
            return sp.csc_array(columns.arrays, X.shape)
        case "bsr":
            X = sp.bsr_array((X.data, X.indices, X.indptr), X.shape)
            blocks = tuple(np.floor_divide(X.shape, X.blocksize))
            make_csr_view(X.data[:, 0, 0], X.indices, X.indptr, blocks).check_structure(1)
        case "coo":
            return sp.coo_array((X.data, (X.row, X.col)), X.shape)
        case "dia":
            return sp.dia_array((X.data, X.offsets), X.shape)
        case "lil":
            if len(X.rows) != X.shape[0] or list(map(len, X.rows)) != list(map(len, X.data)):
                raise ValueError("X is not a valid LIL matrix: its rows and data differ in length")
    return X


def make_csr_view(data: Any, indices: Any, indptr: Any, shape: tuple[int, ...]) -> _core.Matrix:
    data, indices, indptr = as_real_array("X", data), np.asarray(indices), np.asarray(indptr)
    if {indices.dtype.kind, indptr.dtype.kind} - {"i", "u"} or indptr.shape != (shape[0] + 1,):
        raise ValueError("X is not a valid CSR matrix: its indices or indptr do not fit its shape")
    index_type = np.int32 if indices.dtype == indptr.dtype == np.int32 else np.int64
    indices, indptr = as_contiguous(indices, index_type), as_contiguous(indptr, index_type)
    return _core.Matrix.csr(as_contiguous(data, get_engine_dtype(data)), indices, indptr, shape[1])


def get_arrays(matrix: _core.Matrix) -> tuple[NDArray[Any], ...]:
    """The array of a dense matrix, or the data, indices and indptr of a sparse one."""
    return matrix.arrays if matrix.sparse else (matrix.arrays,)


def _reduce_matrix(matrix: _core.Matrix) -> tuple[Any, ...]:
    if matrix.sparse:
        return make_csr_view, (*matrix.arrays, (matrix.rows, matrix.columns))
    return as_matrix, (matrix.arrays,)


copyreg.pickle(_core.Matrix, _reduce_matrix)


def as_labels(y: Any, rows: int) -> NDArray[Any]:
    """Finite numeric labels, one a row, in a type that the engine reads."""
    labels = as_real_array("y", y)
    if labels.shape != (rows,):
        raise ValueError(f"X has {rows} rows, so y must have shape ({rows},), not {labels.shape}")
    if labels.dtype == np.bool_:
        labels = labels.view(np.uint8)
    labels = as_contiguous(labels, labels.dtype if labels.dtype in _LABEL_TYPES else np.float64)
    check_finite("y", labels)
    return labels


def as_weights(sample_weight: Any, rows: int) -> Floats | None:
    if sample_weight is None:
        return None
    if np.isscalar(sample_weight):
        sample_weight = np.full(rows, sample_weight)
    weights = check_vector("sample_weight", sample_weight, rows)
    if weights.min() < 0:
        raise ValueError(f"sample_weight is negative at position {weights.argmin()}")
    if (top := weights.max()) > MAX_SAMPLE_WEIGHT or 0 < top < 1 / MAX_SAMPLE_WEIGHT:
        raise ValueError(f"the largest sample_weight is {top:g}: scale it into 1e-100 to 1e100")
    return weights


@dataclass(frozen=True)
class Rows:
    """A matrix with its labels and sample weights."""

    matrix: _core.Matrix
    labels: NDArray[Any]
    weights: Floats | None = None

    @classmethod
    def from_arrays(cls, X: Any, y: Any, sample_weight: Any = None, thread_count: int = 1) -> Rows:
        matrix = as_matrix(X, thread_count)
        return cls(matrix, as_labels(y, matrix.rows), as_weights(sample_weight, matrix.rows))

    @property
    def native(self) -> _core.Dataset:
        return _core.Dataset(self.matrix, self.labels, self.weights)

    @property
    def total_weight(self) -> float:
        return float(self.matrix.rows if self.weights is None else self.weights.sum())
