"""Rows on disk in binary, to be read back in any order of segments."""

import array
import os
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
from numpy.typing import DTypeLike, NDArray

from .. import _core
from ..utils.validation import Floats
from .arrays import get_arrays
from .batches import Csr

_FILE_COUNT = 5
_ROW_BYTES = 48  # in a buffer: where the row starts, its label and its weight, each with a copy
_ROWS_PER_WRITE = 2**16  # at a time, which bounds the temporary arrays of a large batch


class ArrayPool:
    """Memory that is filled again and again, so that its pages are cleared only once."""

    def __init__(self) -> None:
        self._arrays: dict[object, NDArray[Any]] = {}

    def get_array(self, name: object, size: int, dtype: DTypeLike) -> NDArray[Any]:
        if name not in self._arrays or self._arrays[name].size < size:
            self._arrays.pop(name, None)
            self._arrays[name] = np.empty(size + size // 8, dtype)  # untouched pages cost nothing
        return self._arrays[name][:size]


class _Column:
    """A file of numbers of one type. It has no name, so it cannot be mistaken for another's, and
    the system removes it however the process ends."""

    def __init__(self, file: BinaryIO) -> None:
        self._file = file
        self.size = 0

    def append(self, numbers: NDArray[Any], dtype: DTypeLike) -> None:
        self.dtype = np.dtype(dtype)
        self._file.write(np.ascontiguousarray(numbers, dtype).data)
        self._file.flush()
        self.size += numbers.size

    def gather(self, spans: NDArray[np.int64], pool: ArrayPool) -> NDArray[Any]:
        """The numbers in each (first, end) row of `spans`, one span after another."""
        out = pool.get_array(self, int(np.diff(spans).sum()), self.dtype)
        _core.svmlight.gather(self._file.fileno(), spans * out.itemsize, out.view(np.uint8))
        return out


class RowCache:
    """Notes where each segment of about `segment_bytes` begins, which takes 8 bytes a segment."""

    def __init__(self, files: list[BinaryIO], directory: Path, segment_bytes: int) -> None:
        self._values, self._indices, self._starts, self._labels, self._weights = map(_Column, files)
        self._directory, self.segment_bytes = directory, segment_bytes
        self.byte_count = 0
        self.segment_starts = array.array("q", [0])
        self.row_count = self.column_count = 0

    @classmethod
    @contextmanager
    def open(
        cls, directory: str | os.PathLike[str] | None, segment_bytes: int
    ) -> Iterator[RowCache]:
        path = Path(tempfile.gettempdir() if directory is None else directory)
        with ExitStack() as stack:
            with _report_write_errors(path):
                files: list[Any] = [
                    stack.enter_context(tempfile.TemporaryFile(dir=path))
                    for _ in range(_FILE_COUNT)
                ]
            for file in files:  # closed first, so that a failed write is not tried again
                stack.callback(file.raw.close)
            yield cls(files, path, segment_bytes)

    def append(self, matrix: _core.Matrix, labels: NDArray[Any], weights: Floats | None) -> None:
        self._is_sparse, self.column_count = matrix.sparse, matrix.columns
        with _report_write_errors(self._directory):
            for first in range(0, matrix.rows, _ROWS_PER_WRITE):
                rows = slice(first, min(first + _ROWS_PER_WRITE, matrix.rows))
                self._mark_segments(self._append_features(matrix, rows))
                self._labels.append(labels[rows], labels.dtype)
                if weights is not None or self._weights.size:
                    self._append_weights(None if weights is None else weights[rows])
                self.row_count = self._labels.size

    def _append_features(self, matrix: _core.Matrix, rows: slice) -> NDArray[np.int64]:
        """Returns the bytes that the features take, up to the end of each row."""
        values, starts = self._values, self._starts
        if not matrix.sparse:
            dense = get_arrays(matrix)[0][rows]
            values.append(dense, dense.dtype)
            return np.arange(1, len(dense) + 1) * dense[0].nbytes
        data, indices, indptr = get_arrays(matrix)
        entries = slice(indptr[rows.start], indptr[rows.stop])
        ends = indptr[rows.start : rows.stop + 1].astype(np.int64) - entries.start
        starts.append(ends[starts.size > 0 :] + values.size, np.int64)
        values.append(data[entries], data.dtype)
        self._indices.append(indices[entries], np.uint32)  # MAX_FEATURE_COUNT is 2³²
        return ends[1:] * (data.itemsize + 4)

    def _mark_segments(self, feature_bytes: NDArray[np.int64]) -> None:
        ends = self.byte_count + feature_bytes + _ROW_BYTES * np.arange(1, len(feature_bytes) + 1)
        size = self.segment_bytes
        crossings = np.diff(ends // size, prepend=self.byte_count // size)
        self.segment_starts.extend((self.row_count + 1 + np.flatnonzero(crossings)).tolist())
        self.byte_count = int(ends[-1])

    def _append_weights(self, weights: Floats | None) -> None:
        """Rows that came with no weight get a weight of one."""
        column = self._weights
        end = self._labels.size if weights is None else self.row_count
        while column.size < end:
            column.append(np.ones(min(end - column.size, _ROWS_PER_WRITE)), np.float64)
        if weights is not None:
            column.append(weights, np.float64)

    def read(
        self, row_spans: NDArray[np.int64], pool: ArrayPool, skipped_column_count: int
    ) -> tuple[Any, NDArray[Any], Floats | None]:
        """X, labels and weights of these (first, end) rows, valid until the pool is used again."""
        labels = self._labels.gather(row_spans, pool)
        weights = self._weights.gather(row_spans, pool) if self._weights.size else None
        if not self._is_sparse:
            X = self._values.gather(row_spans * self.column_count, pool)
            return X.reshape(-1, self.column_count), labels, weights

        # Each span gives the start of each of its rows, and then its own end.
        starts = self._starts.gather(row_spans + np.array([0, 1]), pool)
        row_counts = np.diff(row_spans)[:, 0]
        ends = np.cumsum(row_counts + 1) - 1
        spans = np.stack([starts[ends - row_counts], starts[ends]], axis=1)
        indptr = pool.get_array("indptr", len(labels) + 1, np.int64)
        indptr[0] = 0
        np.cumsum(np.delete(np.diff(starts), ends[:-1]), out=indptr[1:])

        indices, width = self._indices.gather(spans, pool), self.column_count - skipped_column_count
        if skipped_column_count:
            indices -= skipped_column_count
        indices = indices.view(np.int32) if width < 2**31 else indices
        values = self._values.gather(spans, pool)
        return Csr.from_arrays(values, indices, indptr, width), labels, weights


@contextmanager
def _report_write_errors(directory: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise OSError(error.errno, f"cannot write the cache: {error.strerror}", directory) from None
