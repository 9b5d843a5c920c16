"""Small seeded data sets, and the ways to store them."""

import numpy as np
import scipy.sparse as sp

from reference import CLASSIFYING


def make_data(rows=60, columns=13, *, loss="hinge", density=0.5, seed=0):
    """Dense X with zeros and an empty row, and noisy targets that suit the loss."""
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(rows, columns)) * (rng.random((rows, columns)) < density)
    X[rows // 2] = 0
    X /= np.sqrt(columns * density)
    y = X @ rng.normal(size=columns) + 0.3 + 0.5 * rng.normal(size=rows)
    return X, np.sign(y) if loss in CLASSIFYING else y


def make_csr(X, index_type):
    X = sp.csr_array(X)
    X.indices, X.indptr = X.indices.astype(index_type), X.indptr.astype(index_type)
    return X


def make_noncanonical_csr(X):
    """CSR in which each entry is split in two, and each row's entries are shuffled."""
    X = sp.csr_array(X)
    data = (X.data[:, None] * [0.5, 0.5]).astype(X.dtype).ravel()
    rows = np.repeat(np.arange(X.shape[0]), 2 * np.diff(X.indptr))
    order = np.lexsort((np.random.default_rng(0).random(data.size), rows))
    return sp.csr_array((data[order], X.indices.repeat(2)[order], 2 * X.indptr), X.shape)


STORAGES = {
    "dense": np.array,
    "column_major": np.asfortranarray,
    "row_slice": lambda X: np.c_[X, X][:, : X.shape[1]],
    "csr_matrix": sp.csr_matrix,
    "csr_int64": lambda X: make_csr(X, np.int64),
    "scrambled": make_noncanonical_csr,
    "csc": sp.csc_array,
}
