"""The calls that bench/calls.py times. Each module has `make_benchmarks(row_count)`.

A benchmark is a name, and a function that does the untimed setup and returns the calls to compare.
They run in an empty temporary directory.
"""

import functools
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np

from harness import make_dense_rows, make_noisy_scores, make_sparse_rows

Call = Callable[[], Any]
Calls = dict[str, Call]  # under OURS, and under each peer's name
Benchmarks = Iterator[tuple[str, Callable[[], Calls]]]

OURS = "tailsgd"
ROWS = {"tiny": 200, "usual": 100_000, "large": 1_000_000}
STORAGES = "dense", "CSR"
REGRESSION = "squared_error", "huber", "epsilon_insensitive"
LOSSES = "hinge", "squared_hinge", "log_loss", "modified_huber", *REGRESSION


class Sample(NamedTuple):
    X: Any
    targets: Any

    def get_labels(self, loss: str = "hinge") -> Any:
        return self.targets if loss in REGRESSION else np.where(self.targets > 0, 1.0, -1.0)

    def get_multiclass_labels(self) -> Any:
        return np.digitize(self.targets, [-1, -0.3, 0.3, 1])


@functools.lru_cache(2)
def make_sample(storage: str, row_count: int, dtype: Any = np.float32) -> Sample:
    """Dense rows have 100 columns, and sparse ones about 30 entries in 20,000."""
    X = (
        make_dense_rows(row_count, 100, dtype)
        if storage == "dense"
        else make_sparse_rows(row_count, 20_000, 30, dtype)
    )
    return Sample(X, make_noisy_scores(X))
