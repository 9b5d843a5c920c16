"""Data in NumPy's files. Nothing is unpickled."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
lazy from scipy.sparse import load_npz

from ..data.arrays import as_matrix
from ..data.batches import Batch, Csr
from ..utils.validation import check_choice
from .atomic import PathLike
from .model_file import CORRUPTION_ERRORS

_SLICE_ENTRIES = 2**19
_SPARSE_FORMATS = ("csr", "csc", "coo")  # SciPy would trust the indices of the others


def is_array_file(path: PathLike) -> bool:
    return Path(path).suffix.lower() in (".npy", ".npz")


def read_arrays(path: PathLike, labels: PathLike | None = None) -> Batch:
    """Read a batch from NumPy files. Its y is None if they contain no labels.

    Parameters
    ----------
    path : path-like
        A .npy file with X, which is memory-mapped, or a .npz file with `X` or the output of
        `scipy.sparse.save_npz`, and optionally `y` and `sample_weight`.
    labels : path-like, optional
        A .npy file with y.
    """
    arrays = _load_arrays(path)
    y = arrays.get("y") if labels is None else _load_arrays(labels).get("X")
    return Batch(_extract_matrix(path, arrays), y, arrays.get("sample_weight"))


def _load_arrays(path: PathLike) -> dict[str, Any]:
    with Path(path).open("rb") as file:
        try:
            if Path(path).suffix.lower() != ".npz":
                return {"X": np.lib.format.open_memmap(path, "r")}
            with np.lib.npyio.NpzFile(file) as archive:
                return {name: np.asarray(array) for name, array in archive.items()}
        except CORRUPTION_ERRORS as error:
            raise ValueError(f"{path} is not a NumPy file of plain arrays: {error}") from None
        except MemoryError as error:
            raise ValueError(f"{path} is damaged, or too large for memory: {error}") from None


def _extract_matrix(path: PathLike, arrays: dict[str, Any]) -> Any:
    if "X" in arrays:
        return arrays["X"]
    if "shape" not in arrays or not {"data", "format"} <= set(arrays):
        raise ValueError(f"{path} needs an array X or a sparse matrix, but holds {list(arrays)}")
    try:
        sparse_format = arrays["format"].astype(str).item()
        if check_choice("its format", sparse_format, _SPARSE_FORMATS) == "csr":
            height, width = map(int, arrays["shape"])
            return Csr(arrays["data"], arrays["indices"], arrays["indptr"], (height, width))
        return load_npz(path)
    except CORRUPTION_ERRORS as error:
        raise ValueError(f"{path} has no usable sparse matrix: {error}") from None


def iter_row_slices(batch: Batch, max_row_count: int = 2**16) -> Iterator[Batch]:
    """Yield consecutive rows of `batch`, a few megabytes at a time, as views."""
    X, y, weights = batch
    if not isinstance(X, np.ndarray):
        matrix = as_matrix(X)
        data, indices, indptr = matrix.arrays
        X = Csr(data, indices, indptr, (matrix.rows, matrix.columns))
    elif X.ndim != 2 or X.size == 0:
        as_matrix(X)  # raises the shape error
    row_count = X.shape[0]
    for name, vector in ("y", y), ("sample_weight", weights):
        if vector is not None and vector.shape != (row_count,):
            raise ValueError(f"X has {row_count} rows, but {name} has shape {vector.shape}")
    size = X.size if isinstance(X, np.ndarray) else X.data.size
    step = min(_SLICE_ENTRIES * row_count // (size + 1) + 1, max_row_count)
    for begin in range(0, row_count, step):
        rows = slice(begin, min(begin + step, row_count))
        yield Batch(X[rows], *(None if vector is None else vector[rows] for vector in (y, weights)))
