"""Ten suffix-averaged epochs against scikit-learn's SGDClassifier: whole fits, on one thread.

python bench/sgd.py                      generated data of many shapes
python bench/sgd.py FILE... [--alpha A]  svmlight files; the largest label is the positive class
python bench/sgd.py --cases DIR
"""

import argparse
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np
from sklearn.linear_model import SGDClassifier

import tailsgd as ts
from harness import (
    add_cases_option,
    compare_timings,
    make_dense_rows,
    make_noisy_labels,
    make_sparse_rows,
    print_table,
)

EPOCHS = 10

# Each is well past the size of the cache, and has the least ratio that we aim for.
SHAPES: dict[str, tuple[Callable[[], Any], float]] = {
    "dense f32 1,500,000 × 20": (partial(make_dense_rows, 1_500_000, 20), 8),
    "dense f32 500,000 × 100": (partial(make_dense_rows, 500_000, 100), 8),
    "dense f32 120,000 × 400": (partial(make_dense_rows, 120_000, 400), 8),
    "dense f32 25,000 × 2,000": (partial(make_dense_rows, 25_000, 2000), 8),
    "dense f64 700,000 × 30": (partial(make_dense_rows, 700_000, 30, np.float64), 4),
    "dense f64 40,000 × 600": (partial(make_dense_rows, 40_000, 600, np.float64), 4),
    "CSR f32 1,000,000 × 1,000, 10 a row": (
        partial(make_sparse_rows, 10**6, 1000, 10, zipf=False),
        4,
    ),
    "CSR f64 500,000 × 20,000, 30 a row": (
        partial(make_sparse_rows, 500_000, 20_000, 30, np.float64),
        4,
    ),
    "CSR f32 400,000 × 47,236, 75 a row": (partial(make_sparse_rows, 400_000, 47_236, 75), 4),
    "CSR f64 150,000 × 100,000, 100 a row, uniform": (
        partial(make_sparse_rows, 150_000, 100_000, 100, np.float64, zipf=False),
        4,
    ),
    "CSR f32 300,000 × 3,000,000, 110 a row": (
        partial(make_sparse_rows, 300_000, 3 * 10**6, 110),
        2.5,
    ),
}


def load_problems(arguments: argparse.Namespace) -> Iterator[tuple[str, Any, Any, float, Any]]:
    for path in arguments.files:
        X, labels = ts.load_svmlight(path)
        yield path, X, np.where(labels == labels.max(), 1.0, -1.0), arguments.alpha, ""
    for name, known in arguments.cases.optima().items() if arguments.cases else ():
        if arguments.only in name:
            yield name, *arguments.cases.load(name), known["alpha"], ""
    for name, (make, target) in () if arguments.files or arguments.cases else SHAPES.items():
        if arguments.only in name:
            X = make()
            yield name, X, make_noisy_labels(X), arguments.alpha, target


def compare_fits(name: str, X: Any, y: Any, alpha: float, target: Any, arguments: Any) -> list[Any]:
    if arguments.sorted:
        order = np.argsort(y, kind="stable")
        X, y = X[order], y[order]
    shared = {"alpha": alpha, "max_iter": EPOCHS, "tol": None, "fit_intercept": False}
    ours = ts.SGDClassifier(average=ts.Suffix(0.5), **shared)
    theirs = SGDClassifier(average=EPOCHS * len(y) // 2, random_state=0, **shared)
    times = compare_timings(
        {"ours": lambda: ours.fit(X, y), "theirs": lambda: theirs.fit(X, y)}, arguments.repeats
    )
    (our_seconds, _), (their_seconds, _) = times.values()
    problem = ts.LinearProblem(X, y, alpha=alpha)
    objectives = [f"{problem.value(model.coef_[0]):.7g}" for model in (ours, theirs)]
    return [name, our_seconds, their_seconds, their_seconds / our_seconds, target, *objectives]


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("files", nargs="*")
    parser.add_argument("--alpha", type=float, default=1e-4)
    parser.add_argument("--only", default="", help="run the data whose name holds this text")
    parser.add_argument("--sorted", action="store_true", help="sort the rows by label first")
    parser.add_argument("--repeats", type=int, default=3)
    add_cases_option(parser)
    arguments = parser.parse_args()
    print_table(
        ["data", "ours, s", "theirs, s", "ratio", "target", "our objective", "theirs"],
        (compare_fits(*problem, arguments) for problem in load_problems(arguments)),
    )


if __name__ == "__main__":
    main()
