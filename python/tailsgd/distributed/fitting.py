"""From a user's estimator and Dask collections to shards, and back to a fitted estimator."""

import os
from dataclasses import replace
from typing import Any, Literal

import dask
import dask.array as da
import distributed
import numpy as np
from numpy.typing import DTypeLike

from ..data.batches import Batch
from ..data.labels import as_label_array
from ..estimators.fitting import SingleFitEstimator
from ..estimators.streams import check_estimator
from ..io.compression import is_path
from ..io.svmlight import resolve_index_base
from .shards import read_shard
from .source import DaskSource


def fit[Estimator: SingleFitEstimator](
    estimator: Estimator,
    X: Any,
    y: Any = None,
    sample_weight: Any = None,
    *,
    client: Any = None,
    zero_based: bool | Literal["auto"] = "auto",
    dtype: DTypeLike = np.float64,
) -> Estimator:
    """Fits an SGD or exact estimator on rows that stay on a Dask cluster's workers.

    It ends within the estimator's `tol` of the same optimum as on one machine, however the rows are
    sharded. `max_iter` bounds the rounds, each of which is one pass, and `n_iter_` counts them.

    Args:
        X: A Dask array of dense or SciPy sparse chunks, a Dask DataFrame, or a list of svmlight
            files that every worker can open. Each chunk, partition or file is a shard.
        y, sample_weight: Vectors, unless X is files.
        client: A `distributed.Client`; by default, the current one.
        zero_based, dtype: For files, as in `load_svmlight`.
    """
    check_estimator(estimator)
    options, labels = estimator._make_options(), estimator._make_label_options()
    index_base = resolve_index_base(zero_based)
    try:
        client = client or distributed.get_client()
    except ValueError:
        raise ValueError("there is no Dask client: start one with distributed.Client()") from None
    if dask.is_dask_collection(X):
        source = DaskSource(client, client.compute(_split_collections(X, y, sample_weight)), labels)
    else:
        paths = [X] if is_path(X) or getattr(X, "ndim", 1) > 1 else list(X)
        if y is not None or sample_weight is not None or not all(map(is_path, paths)):
            raise TypeError(
                "expected a Dask array X with y, or svmlight files, which hold their own labels"
            )
        names = [os.fspath(path) for path in paths]
        batches = client.map(read_shard, names, index_base=index_base, dtype=dtype, pure=False)
        source = DaskSource(client, batches, labels, index_base is None)
        source.index_base = source.index_base if index_base is None else index_base
    estimator._fit_source(source, replace(options, thread_count=1))
    return estimator


def _split_collections(X: Any, y: Any, sample_weight: Any) -> list[Any]:
    if X.ndim != 2:
        raise ValueError(f"X must be a 2D array of rows, but its shape is {X.shape}")
    if y is None:
        raise ValueError("a Dask array or DataFrame X needs y")
    if isinstance(X, da.Array):
        X = X if X.numblocks[1] == 1 else X.rechunk({1: -1})
        parts, row_counts = X.to_delayed().ravel(), X.chunks[0]
    else:
        parts, row_counts = X.to_delayed(), (np.nan,) * X.npartitions
    vectors = {"y": y} | ({} if sample_weight is None else {"sample_weight": sample_weight})
    columns = [_split_vector(name, vector, row_counts) for name, vector in vectors.items()]
    return [dask.delayed(Batch)(*fields) for fields in zip(parts, *columns, strict=True)]


def _split_vector(name: str, vector: Any, row_counts: tuple[Any, ...]) -> Any:
    """Unknown sizes are NaN."""
    if hasattr(vector, "to_dask_array"):  # a Series
        if vector.ndim == 1 and vector.npartitions == len(row_counts) and np.isnan(sum(row_counts)):
            return vector.to_delayed()
        vector = vector.compute()
    if not isinstance(vector, da.Array):
        vector = da.from_array(as_label_array(vector), chunks=-1, name=False)
    if vector.ndim != 1 or abs(vector.shape[0] - sum(row_counts)) > 0:
        raise ValueError(f"X has {sum(row_counts)} rows, but {name} has shape {vector.shape}")
    if vector.shape[0] == sum(row_counts):
        vector = vector.rechunk((row_counts,))
    elif vector.numblocks[0] != len(row_counts):
        raise ValueError(
            f"X and {name} have chunks of unknown size that differ: call compute_chunk_sizes()"
        )
    return vector.to_delayed()
