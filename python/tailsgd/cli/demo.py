"""Trains a linear SVM on the handwritten digits that scikit-learn ships, with no download, and
compares four answers to the question of which iterate to return. All four come from one run.
"""

import argparse

lazy import numpy as np
lazy from sklearn.datasets import load_digits

lazy from .. import LastK, LinearProblem, Suffix, Uniform, sgd

_ALPHA = 1e-3
_EPOCHS = 20
_TEST_STRIDE = 4  # one row in this many is held out
_MAX_PIXEL_VALUE = 16


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--seed", type=int, default=0, help="fixes the order of the rows")


def run(arguments: argparse.Namespace) -> None:
    pixels, digits = load_digits(return_X_y=True)
    X, y = pixels / _MAX_PIXEL_VALUE, np.where(digits % 2, 1, -1)
    held_out = np.arange(len(y)) % _TEST_STRIDE == 0
    problem = LinearProblem(X[~held_out], y[~held_out], loss="hinge", alpha=_ALPHA)
    averages = {"last 100": LastK(100), "suffix 0.5": Suffix(0.5), "uniform": Uniform()}
    result = sgd(problem, epochs=_EPOCHS, averages=averages, seed=arguments.seed)

    print(
        f"Handwritten digits, odd against even: {problem.rows:,} training rows, "
        f"{held_out.sum()} test rows, {problem.features} features.\n"
        f"Hinge loss, alpha = {_ALPHA}, step 1/(alpha*t): "
        f"{result.steps:,} steps in {result.seconds * 1000:.1f} ms.\n"
    )
    print(f"{'average':<14}{'objective':>10}{'test error':>12}")
    for name, w in {"last iterate": result.last, **result.averages}.items():
        error = np.mean((X[held_out] @ w > 0) != (y[held_out] > 0))
        print(f"{name:<14}{problem.value(w):>10.4f}{error:>12.1%}")
