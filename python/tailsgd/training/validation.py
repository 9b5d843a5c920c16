"""Rows held out for validation. They get zero weight, so X is never copied."""

from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .. import _core
from ..data.memory import MemorySource
from ..utils.validation import Floats, check_number


def select_rows(source: MemorySource, selection: NDArray[Any]) -> MemorySource:
    """The rows that a mask or an array of indices selects. Repeated indices count."""
    weights = np.zeros(source.row_count)
    np.add.at(weights, np.asarray(selection), 1.0)
    if source.rows.weights is not None:
        weights *= source.rows.weights
    if not weights.any():
        raise ValueError("the split leaves no rows with any weight on one side: use more rows")
    rows = replace(source.rows, weights=weights)
    return MemorySource(rows, source.encoding, source.thread_count, source.feature_names)


def split_rows(source: MemorySource, fraction: float, seed: int) -> tuple[MemorySource, ...]:
    """Training and validation rows, with each class in the same proportion in both."""
    if check_number("validation_fraction", fraction, greater_than=0) >= 1:
        raise ValueError(f"validation_fraction must be below 1, not {fraction}")
    order = np.random.default_rng(seed).permutation(source.row_count)
    if not source.is_regression:
        order = order[np.argsort(source.rows.labels[order], kind="stable")]
    is_held_out = np.zeros(source.row_count, bool)
    is_held_out[order] = np.diff(np.floor(np.arange(source.row_count + 1) * fraction + 0.5)) > 0
    return select_rows(source, ~is_held_out), select_rows(source, is_held_out)


def compute_validation_score(source: MemorySource, coef: Floats, intercept: Floats) -> float:
    """The weighted accuracy, or R²."""
    labels, weights = source.rows.labels, source.rows.weights
    scores = _core.scores(source.rows.matrix, coef, intercept, source.thread_count)
    if (classes := source.encoding.classes) is not None:
        codes = classes.encode(source.encoding.labels, max(len(coef), 2))  # of those with weight
        return float(np.average(codes.take(_core.best_classes(scores)) == labels, weights=weights))
    mean = np.average(labels, weights=weights)
    error, variance = (np.average((labels - x) ** 2, weights=weights) for x in (scores[:, 0], mean))
    return float(1 - error / (variance or 1))
