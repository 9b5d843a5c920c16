"""Rows as plain arrays, which need neither SciPy nor scikit-learn."""

from dataclasses import dataclass
from typing import Any, ClassVar, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ..utils.validation import Floats


@dataclass(frozen=True)
class Csr:
    """A sparse matrix, with SciPy's names for its attributes."""

    format: ClassVar[str] = "csr"
    data: NDArray[Any]
    indices: NDArray[Any]
    indptr: NDArray[Any]
    shape: tuple[int, int]

    @classmethod
    def from_arrays(
        cls, data: NDArray[Any], indices: NDArray[Any], indptr: NDArray[Any], column_count: int
    ) -> Csr:
        """Return the matrix with the smallest index dtype that fits both index arrays."""
        dtype = np.int32 if max(column_count, data.size) < 2**31 else np.int64
        indices, indptr = indices.astype(dtype, copy=False), indptr.astype(dtype, copy=False)
        return cls(data, indices, indptr, (indptr.size - 1, column_count))

    def __getitem__(self, rows: slice) -> Csr:
        indptr = self.indptr[rows.start : rows.stop + 1]
        entries = slice(indptr[0], indptr[-1])
        return Csr.from_arrays(
            self.data[entries], self.indices[entries], indptr - indptr[0], self.shape[1]
        )


class Batch(NamedTuple):
    X: Any
    y: Any
    sample_weight: Floats | None = None
