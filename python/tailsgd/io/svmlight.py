"""svmlight (LIBSVM) text: on each line a label, and then `index:value` pairs."""

import re
import warnings
from collections.abc import Iterator
from typing import Any, Literal

import numpy as np
from numpy.typing import DTypeLike, NDArray
lazy from scipy.sparse import csr_matrix

from .. import _core
from ..data.arrays import Rows
from ..data.batches import Batch, Csr
from ..utils.validation import check_flag, check_integer, resolve_thread_count
from .atomic import PathLike
from .compression import Progress, Source, get_source_name, open_input, open_output
from .text import iter_line_blocks, resolve_input, resolve_output

BLOCK_BYTES = 2**22  # a few milliseconds of parsing, against 0.1 ms to start its threads
_WRITE_BLOCK_ENTRIES = 2**18


def check_value_dtype(dtype: DTypeLike) -> np.dtype[Any]:
    if np.dtype(dtype) not in (np.float32, np.float64):
        raise ValueError(f"dtype must be float32 or float64, not {np.dtype(dtype)}")
    return np.dtype(dtype)


def resolve_index_base(zero_based: Any) -> int | None:
    if isinstance(zero_based, str) and zero_based == "auto":
        return None
    return 0 if check_flag("zero_based, unless it is 'auto',", zero_based) else 1


class SvmlightFile:
    """One pass over a file, as a single batch or as many.

    Parameters
    ----------
    source, dtype
        As in `load_svmlight`.
    index_base : {0, 1, None}
        The index of column 0. With None, `read_all` infers it and `iter_batches` uses 0.
    feature_count : int, optional
        Features outside these columns are dropped, with a warning.
    has_labels : bool or None
        None infers from the first lines whether they start with labels.
    allow_empty : bool
        Whether a file with no rows is valid.
    """

    def __init__(
        self,
        source: Source,
        *,
        index_base: int | None = None,
        feature_count: int | None = None,
        has_labels: bool | None = True,
        dtype: DTypeLike = np.float64,
        thread_count: int = 1,
        progress: Progress | None = None,
        allow_empty: bool = False,
    ) -> None:
        self._source, self._progress = resolve_input(source), progress
        self.name = get_source_name(self._source)
        self.index_base, self.has_labels = index_base, has_labels
        self._parser_base = 1 if index_base is None else index_base
        self._feature_count, self._thread_count = feature_count, thread_count
        self._allow_empty, self._dtype = allow_empty, check_value_dtype(dtype)

    @property
    def has_index_zero(self) -> bool:
        return self._reader.statistics.first_zero_index_line > 0

    def read_all(self) -> Batch:
        """Return all rows."""
        for _ in self._parse_blocks(BLOCK_BYTES * max(self._thread_count // 4, 1)):
            pass
        if self.index_base is None:
            self.index_base = 0 if self.has_index_zero else 1
        batch = self._take_batch(self.index_base)
        self._check_totals(len(batch.y))
        return batch

    def iter_batches(self, block_bytes: int = BLOCK_BYTES) -> Iterator[Batch]:
        """Yield the rows of about `block_bytes` of text at a time."""
        row_count = 0
        for _ in self._parse_blocks(block_bytes):
            if len((batch := self._take_batch(self.index_base or 0)).y):
                row_count += len(batch.y)
                yield batch
        self._check_totals(row_count)

    def _parse_blocks(self, block_bytes: int) -> Iterator[None]:
        with open_input(self._source, self._progress) as file:
            for block_index, lines in enumerate(iter_line_blocks(file, block_bytes)):
                if block_index == 0:
                    self._create_reader(lines)
                try:
                    self._reader.parse_lines(lines, self._thread_count)
                    line = self._reader.statistics.first_zero_index_line
                    if line and self.index_base == 1 and self._feature_count is None:
                        raise ValueError(f"line {line}: '0:': indices were declared one-based")
                except ValueError as error:
                    raise ValueError(f"{self.name}: {error}") from None
                yield

    def _create_reader(self, lines: memoryview) -> None:
        self.seems_unlabelled = _lacks_labels(lines, self._parser_base)
        if self.has_labels is None:
            self.has_labels = not self.seems_unlabelled
        is_float32 = self._dtype == np.float32
        reader_type = _core.svmlight.Float32Reader if is_float32 else _core.svmlight.Float64Reader
        feature_count = None if self.index_base is None else self._feature_count
        self._reader = reader_type(self.has_labels, self._parser_base, feature_count)

    def _take_batch(self, index_base: int) -> Batch:
        data, indices, indptr, labels, weights, large_labels = self._reader.take_rows()
        if len(large_labels):
            rows, lines, values = large_labels.T
            labels[rows] = 0
            if not (is_int64 := (labels % 1 == 0) & (labels >= -(2**63)) & (labels < 2**63)).all():
                raise ValueError(
                    f"{self.name}: line {lines[0]}: '{values[0]}': float64 would round this "
                    f"integer label, and int64 cannot represent the label {labels[~is_int64][0]}; "
                    "write a regression target with an exponent"
                )
            labels = labels.astype(np.int64)
            labels[rows] = values
        if index_base != self._parser_base:
            indices += 1
        column_count = max(self._reader.statistics.max_index + 1 - index_base, 1)
        self._dropped_count = self._reader.statistics.dropped_count
        if self._feature_count and column_count > self._feature_count:  # index_base was inferred
            mask = indices < self._feature_count
            self._dropped_count = data.size - int(mask.sum())
            data, indices, indptr = data[mask], indices[mask], np.r_[0, mask.cumsum()][indptr]
        X = Csr.from_arrays(data, indices, indptr, self._feature_count or column_count)
        return Batch(X, labels, weights)

    def _check_totals(self, row_count: int) -> None:
        if row_count == 0 and not self._allow_empty:
            raise ValueError(f"{self.name}: the file is empty: it has no line with data")
        if self._dropped_count and self._feature_count:
            first = self.index_base or 0
            warnings.warn(
                f"{self.name}: dropped {self._dropped_count:,} value(s) of features outside the "
                f"expected indices, {first} to {first + self._feature_count - 1}",
                stacklevel=4,
            )


def _lacks_labels(lines: memoryview, index_base: int) -> bool:
    """Return whether each of the first lines starts with a feature, not `label[:weight]`."""
    head = bytes(lines[: 2**16]).removeprefix(b"\xef\xbb\xbf").splitlines()
    row_count = 0
    for line in head[:-1] if len(lines) > 2**16 and len(head) > 1 else head:
        if row := line.partition(b"#")[0].strip():
            start = re.match(rb"(\d{1,19}):\S*(?:\s+(\d{1,19}):)?", row)
            if not start or not index_base <= int(start[1]) < int(start[2] or 10**19):
                return False
            row_count += 1
    return row_count > 0


def load_svmlight(
    source: Source,
    *,
    n_features: int | None = None,
    zero_based: bool | Literal["auto"] = "auto",
    dtype: DTypeLike = np.float64,
    return_weights: bool = False,
    n_jobs: int | None = -1,
) -> tuple[Any, ...]:
    """Read an svmlight (LIBSVM) file.

    Parameters
    ----------
    source : path-like or binary file
        Plain text, or compressed with gzip, bzip2, xz or zstd. "-" is standard input.
    n_features : int, optional
        The column count of X. Features beyond it are dropped, with a warning.
    zero_based : bool or "auto", default="auto"
        Whether indices start at 0. "auto" is true if index 0 occurs, so give a test file the
        value that applied to its training file.
    dtype : {numpy.float64, numpy.float32}
        The type of X.
    return_weights : bool, default=False
        Whether to return `sample_weight`.
    n_jobs : int, default=-1
        The thread count; -1 is one per core.

    Returns
    -------
    X : scipy.sparse.csr_matrix
    y : ndarray
        float64, or int64 if float64 would round an integer label.
    sample_weight : ndarray
        From `label:weight` or `cost:weight`, and otherwise 1. Only with `return_weights`.

    Examples
    --------
    >>> import io
    >>> X, y = load_svmlight(io.BytesIO(b"+1 1:0.5 3:2\\n-1 2:1 # a comment\\n"))
    >>> X.toarray().tolist(), y.tolist()
    ([[0.5, 0.0, 2.0], [0.0, 1.0, 0.0]], [1.0, -1.0])
    """
    file = SvmlightFile(
        source,
        index_base=resolve_index_base(zero_based),
        feature_count=None if n_features is None else check_integer("n_features", n_features),
        dtype=dtype,
        thread_count=resolve_thread_count(n_jobs),
    )
    return _convert_batch(file.read_all(), file.name, return_weights)


def iter_svmlight(
    source: Source,
    *,
    n_features: int,
    zero_based: bool = False,
    dtype: DTypeLike = np.float64,
    return_weights: bool = False,
    n_jobs: int | None = -1,
) -> Iterator[tuple[Any, ...]]:
    """Read an svmlight file of any size in batches, each from a few megabytes of text.

    Parameters
    ----------
    source, n_features, zero_based, dtype, return_weights, n_jobs
        As in `load_svmlight`, but `n_features` and `zero_based` cannot be inferred.

    Yields
    ------
    tuple
        What `load_svmlight` returns for the batch's lines, so the dtype of y may vary.

    Examples
    --------
    >>> import io
    >>> [X.shape for X, y in iter_svmlight(io.BytesIO(b"1 2:0.5"), n_features=3)]
    [(1, 3)]
    """
    file = SvmlightFile(
        source,
        index_base=0 if check_flag("zero_based", zero_based) else 1,
        feature_count=check_integer("n_features", n_features),
        dtype=dtype,
        thread_count=resolve_thread_count(n_jobs),
    )
    return (_convert_batch(batch, file.name, return_weights) for batch in file.iter_batches())


def _convert_batch(batch: Batch, name: str, return_weights: bool) -> tuple[Any, ...]:
    rows, y, weights = batch
    X = csr_matrix((rows.data, rows.indices, rows.indptr), rows.shape)
    X.has_canonical_format = True
    if return_weights:
        return X, y, np.ones(len(y)) if weights is None else weights
    if weights is not None:
        message = f"{name}: its rows have weights, which return_weights=True would return"
        warnings.warn(message, stacklevel=3)
    return X, y


def save_svmlight(
    path: PathLike, X: Any, y: Any, sample_weight: Any = None, *, n_jobs: int | None = -1
) -> None:
    """Write an svmlight file atomically, with sorted one-based indices and round-trip digits.

    Parameters
    ----------
    path : path-like
        Compressed if it ends in .gz, .bz2, .xz or .zst. "-" is standard output.
    X : array-like or sparse matrix of shape (n_samples, n_features)
    y : array-like of shape (n_samples,)
        Numbers that either float64 or int64 represents exactly.
    sample_weight : array-like of shape (n_samples,), optional
        Written as `label:weight`.
    n_jobs : int, default=-1
        The thread count; -1 is one per core.
    """
    thread_count = resolve_thread_count(n_jobs)
    rows = Rows.from_arrays(X, y, sample_weight, thread_count)
    matrix, labels, weights = rows.matrix, _convert_labels(y, rows.labels), rows.weights
    matrix.check_finite(thread_count)
    step = max(_WRITE_BLOCK_ENTRIES * matrix.rows // (matrix.entries + matrix.rows), 1)
    with open_output(resolve_output(path)) as write:
        for begin in range(0, matrix.rows, step):
            bounds = begin, min(begin + step, matrix.rows)
            for part in _core.svmlight.format_rows(matrix, labels, weights, *bounds, thread_count):
                write(part)


def _convert_labels(y: Any, labels: NDArray[Any]) -> NDArray[Any]:
    """Return y as int64 or float64. `labels` is its validated form, which may be rounded."""
    if labels.dtype.kind != "f":
        return labels.astype(np.int64)
    if np.abs(labels).max() >= 2**53:
        integers = [int(label) for label in np.asarray(y, object)]
        if integers != [int(label) for label in labels]:
            if (labels % 1).any() or min(integers) < -(2**63) or max(integers) >= 2**63:
                raise ValueError("y has integers that float64 would round, and does not fit int64")
            return np.array(integers, np.int64)
    return labels.astype(np.float64)
