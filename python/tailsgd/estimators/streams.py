"""Fitting an estimator on rows that are not in this process's memory."""

import numbers
from typing import Any, Literal

import numpy as np
from numpy.typing import DTypeLike

from ..io.atomic import PathLike, remove_file
from ..io.streams import BatchStream
from ..io.svmlight import resolve_index_base
from ..training.streams import DEFAULT_BUFFER_SIZE, StreamOptions, fit_batches
from ..utils.validation import resolve_thread_count
from .fitting import SingleFitEstimator


def fit_stream[Estimator: SingleFitEstimator](
    estimator: Estimator,
    source: Any,
    *,
    buffer_size: int | str = DEFAULT_BUFFER_SIZE,
    cache: bool | PathLike = True,
    checkpoint: PathLike | None = None,
    classes: Any = None,
    zero_based: bool | Literal["auto"] = "auto",
    dtype: DTypeLike = np.float64,
) -> Estimator:
    """Fits an SGD or exact estimator in the memory of its model and a buffer.

    Args:
        source: An svmlight file, a list of them, or an iterable of batches `(X, y)` or
            `(X, y, sample_weight)`. It is read once.
        buffer_size: The bytes in which rows are shuffled, as a number or such as "64M".
        cache: The directory for a binary copy of the rows, which every epoch reads; True means the
            system's temporary one. False makes one pass, in the order given, with no proof.
        checkpoint: A file from which the same call resumes after a kill. Success removes it.
        classes: With `cache=False`, all the classes, unless the first batch has them.
        zero_based, dtype: For files, as in `load_svmlight`.

    >>> from tailsgd import SGDClassifier
    >>> batches = [([[0.0], [1.0]], ["no", "no"]), ([[3.0], [4.0]], ["yes", "yes"])]
    >>> fit_stream(SGDClassifier(alpha=0.1), batches).predict([[0.5], [3.5]]).tolist()
    ['no', 'yes']
    """
    check_estimator(estimator)
    if cache is False and estimator._is_warm():
        raise ValueError("warm_start needs the cache: partial_fit continues a single pass")
    has_random_seed = not isinstance(getattr(estimator, "random_state", 0), numbers.Integral)
    labels, callback = estimator._make_label_options(), estimator._make_callback()
    settings = StreamOptions(labels, buffer_size, cache, checkpoint, classes, has_random_seed)
    objective, options = estimator._make_objective(), estimator._make_options()
    # Parsing gives the same rows on any number of threads, so by default it takes every core.
    thread_count = resolve_thread_count(estimator.n_jobs or -1)
    stream = BatchStream(source, resolve_index_base(zero_based), dtype, thread_count)
    result = fit_batches(objective, stream, options, settings, callback, estimator._make_start)
    if checkpoint is not None:
        remove_file(checkpoint)
    estimator._store_result(result)
    return estimator


def check_estimator(estimator: Any) -> None:
    if not isinstance(estimator, SingleFitEstimator):
        names = "SGDClassifier, SGDRegressor, LinearSVM or LinearSVR"
        raise TypeError(f"expected tailsgd's {names}, not {estimator!r:.80}")
    if getattr(estimator, "early_stopping", False):
        raise ValueError("early_stopping works only in the estimator's own fit, on rows in memory")
