"""The studies of `tailsgd study`. Each module is a short script whose `run` returns a `Finding`."""

from dataclasses import dataclass
from typing import Any

import numpy as np
lazy import pandas as pd

from ... import lab
from ...oracles.base import compute_first_seed

STUDIES = {
    "uniform": "the uniform average loses a log T, and the suffix does not",
    "last": "the last iterate: smooth, on the staircase, and with halving steps",
    "window": "which window: the last k iterates, or a fraction of them",
    "conjecture": "two pointed functions, and whether E w² falls as 1/T²",
    "quantiles": "high probability: quantiles against log(1/delta)",
    "convex": "without strong convexity: steps and rates of 1/sqrt(T)",
    "svm": "every average on a real SVM: objective and test error",
    "ridge": "gradient descent against SGD on ridge regression",
    "fresh": "empirical risk against fresh samples",
    "tradeoff": "SGD against TRON and L-BFGS: time, accuracy and test loss",
}
DATA_STUDIES = ("svm", "tradeoff")

_MIN_ROW_COUNT = 20
_TEST_FRACTION = 0.25


@dataclass(frozen=True)
class Options:
    """`data` is a user's (name, X, y), for the `DATA_STUDIES`."""

    quick: bool = False
    seed: int = 0
    n_jobs: int | None = -1
    data: tuple[str, Any, Any] | None = None

    def __post_init__(self) -> None:
        compute_first_seed(self.seed)
        if self.data is not None:
            _check_classes(*self.data[1:])

    def make_keywords(self, count: int) -> dict[str, Any]:
        """An experiment's keywords, for `count` repeats in a full run, or a tenth if `quick`."""
        repeats = -(-count // 10) if self.quick else count
        return {"repeats": repeats, "seed": self.seed, "n_jobs": self.n_jobs}

    def list_horizons(self, first: int, last: int) -> list[int]:
        """The powers of two with these exponents. A quick run leaves out the two largest."""
        return [2**exponent for exponent in range(first, last + 1 - 2 * self.quick)]


def _check_classes(X: Any, y: Any) -> None:
    labels = len(np.unique(y))
    if len(y) < _MIN_ROW_COUNT or not 2 <= labels <= len(y) // 2 or X.min() == X.max() == 0:
        raise ValueError(
            f"a study needs {_MIN_ROW_COUNT} or more rows, not all zero, in two or more classes; "
            f"the data have {len(y):,} rows and {labels:,} distinct labels"
        )


def format_ci(row: pd.Series, name: str, style: str = ".3g") -> str:
    """An estimate, with its interval unless there is none to show."""
    estimate, low, high = (format(row[column], style) for column in (name, "low", "high"))
    return estimate if low == high else f"{estimate} [{low}, {high}]"


def format_averages(rows: pd.DataFrame, name: str, style: str = ".3g") -> str:
    parts = (f"{row['average']} {format_ci(row, name, style)}" for _, row in rows.iterrows())
    return "; ".join(parts)


def describe_rates(table: pd.DataFrame) -> list[str]:
    """The verdict of `lab.log_factor` on each curve, labelled by the columns that vary."""
    names = [name for name in ("problem", "schedule", "average") if table[name].nunique() > 1]
    return [
        f"{', '.join(row[names]).capitalize()}: {row['rate']}, with T · gap about "
        f"{row['level']:.3g} and changing by {format_ci(row, 'growth', '+z.1%')} a unit of ln T."
        for _, row in lab.log_factor(table).iterrows()
    ]


def split_data(X: Any, y: Any, seed: int) -> tuple[Any, Any, Any, Any]:
    """Training and test rows with labels ±1, scaled by one factor to a mean squared length of 1.

    With more than two classes, the task is the commonest class against the rest.
    """
    classes, counts = np.unique(y, return_counts=True)
    length = np.sqrt((X.multiply(X) if hasattr(X, "multiply") else X * X).sum() / len(y))
    signs = np.where(y == classes[counts.argmax()], 1.0, -1.0)
    order = np.random.default_rng(seed).permutation(len(y))
    test, train = np.split(order, [round(_TEST_FRACTION * len(y))])
    return X[train] / length, signs[train], X[test] / length, signs[test]
