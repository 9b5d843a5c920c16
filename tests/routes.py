"""The ways to give an estimator its rows, behind one signature. See the `fit_route` fixture."""

import numpy as np
import pytest
import scipy.sparse as sp
from sklearn.base import is_classifier

import tailsgd as ts

DASK = pytest.param("dask", marks=pytest.mark.no_sanitizer)
SOURCES = ["memory", "stream", DASK]  # the routes that end with a duality gap


def split_batches(*arrays, batch_count=3):
    size = -(-len(arrays[1]) // batch_count)
    return [
        tuple(array[start : start + size] for array in arrays if array is not None)
        for start in range(0, len(arrays[1]), size)
    ]


def fit_memory(estimator, X, y, sample_weight=None):
    return estimator.fit(X, y, sample_weight=sample_weight)


def fit_csr(estimator, X, y, sample_weight=None):
    return estimator.fit(sp.csr_array(X), y, sample_weight=sample_weight)


def fit_stream(estimator, X, y, sample_weight=None):
    """The buffer holds about as many bytes as a dense X, so there are several blocks."""
    buffer_size = max(2**12, 8 * int(np.prod(X.shape)))
    return ts.fit_stream(estimator, split_batches(X, y, sample_weight), buffer_size=buffer_size)


def fit_single_pass(estimator, X, y, sample_weight=None):
    return ts.fit_stream(estimator, split_batches(X, y, sample_weight), cache=False)


def fit_partially(estimator, X, y, sample_weight=None):
    classes = {"classes": y} if is_classifier(estimator) else {}
    for rows, labels, *weights in split_batches(X, y, sample_weight):
        estimator.partial_fit(rows, labels, sample_weight=next(iter(weights), None), **classes)
    return estimator


def fit_dask(client, estimator, X, y, sample_weight=None):
    import dask.array as da
    import dask.dataframe as dd

    from tailsgd.distributed import fit

    if hasattr(X, "columns"):
        X, y = dd.from_pandas(X, npartitions=2), da.from_array(y, -(-len(y) // 2))
    else:
        X = da.from_array(X, (-(-X.shape[0] // 2), -1), asarray=False)
    return fit(estimator, X, y, sample_weight, client=client)


ROUTES = {
    "memory": fit_memory,
    "csr": fit_csr,
    "stream": fit_stream,
    "single_pass": fit_single_pass,
    "partial_fit": fit_partially,
}
