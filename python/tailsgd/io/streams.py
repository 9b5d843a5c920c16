"""Files, or a user's batches, as one stream of checked batches."""

from collections.abc import Iterable, Iterator
from itertools import chain
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from .. import _core
from ..data.arrays import as_matrix, as_weights, get_feature_names, name_columns
from ..data.batches import Batch
from ..data.labels import as_label_array
from ..utils.limits import check_model_memory
from .compression import is_path
from .svmlight import SvmlightFile, check_value_dtype
from .text import track_read_progress


class BatchStream:
    """Can be read once. Each batch's X is a `_core.Matrix`, no narrower than those before it.

    Unless `index_base` is given, a file's indices are their own columns, since only the end of the
    last file can show that index 0 is unused. `unused_column_count` is then 1.
    """

    def __init__(
        self,
        source: Any,
        index_base: int | None = None,
        dtype: DTypeLike = np.float64,
        thread_count: int = 1,
    ) -> None:
        is_one_file = is_path(source) or hasattr(source, "readinto")
        if not is_one_file and not isinstance(source, Iterable):
            raise TypeError(f"expected a file, files or batches (X, y), not {source!r:.80}")
        items = iter([source] if is_one_file else source)
        if (first := next(items, None)) is None:
            raise ValueError("the stream is empty")
        self._items = chain([first], items)
        self.is_text = is_path(first) or hasattr(first, "readinto")
        self._dtype, self._thread_count = check_value_dtype(dtype), thread_count
        self.infers_index_base = self.is_text and index_base is None
        self.index_base = 1 if self.infers_index_base else index_base
        self.feature_names: list[str] | None = None
        self._column_count = 0

    @property
    def unused_column_count(self) -> int:
        return int(self.infers_index_base and self.index_base == 1 and self._column_count > 1)

    def __iter__(self) -> Iterator[Batch]:
        batches = self._parse_files() if self.is_text else self._iter_given()
        yield from map(self._check_batch, batches)
        if self._column_count == 0:
            raise ValueError("the stream has no rows")

    def _iter_given(self) -> Iterator[Batch]:
        for item in self._items:
            if not isinstance(item, tuple | list) or len(item) not in (2, 3):
                raise TypeError(f"a batch must be (X, y) or (X, y, weights), not {item!r:.80}")
            if len(item[1]) or np.shape(item[0])[0]:
                yield Batch(*item)

    def _parse_files(self) -> Iterator[Batch]:
        sources, index_base = list(self._items), None if self.infers_index_base else self.index_base
        options: dict[str, Any] = {"index_base": index_base, "allow_empty": len(sources) > 1}
        options |= {"dtype": self._dtype, "thread_count": self._thread_count}
        with track_read_progress(sources) as progress:
            for source in sources:
                file = SvmlightFile(source, progress=progress, **options)
                for batch in file.iter_batches():
                    check_model_memory(batch.X.shape[1], 1)
                    if self.infers_index_base and file.has_index_zero:
                        self.index_base = 0
                    yield batch

    def _check_batch(self, batch: Batch) -> Batch:
        matrix, names = as_matrix(batch.X), get_feature_names(batch.X)
        if names and self.feature_names not in (None, names):
            raise ValueError(
                f"a batch has the columns {names!s:.200}, after one with "
                f"{self.feature_names!s:.200}: feature names must be equal, and in the same order"
            )
        if not self.is_text:
            with name_columns(names):
                matrix.check_finite(self._thread_count)
        if self._column_count == 0:
            self._storage = matrix.sparse, matrix.float32
        if self._storage != (matrix.sparse, matrix.float32):
            raise ValueError("the batches must be all dense or all sparse, and of one precision")
        self.feature_names = names or self.feature_names
        dense_count = 0 if matrix.sparse else self._column_count
        expected_count = len(self.feature_names or ()) or dense_count
        if expected_count not in (0, max(matrix.columns, self._column_count * matrix.sparse)):
            raise ValueError(
                f"a batch has {matrix.columns} features, after one with {self._column_count}"
            )
        if matrix.columns < self._column_count:
            data, indices, indptr = matrix.arrays
            matrix = _core.Matrix.csr(data, indices, indptr, self._column_count)
        self._column_count = matrix.columns
        return Batch(matrix, as_label_array(batch.y), as_weights(batch.sample_weight, matrix.rows))
