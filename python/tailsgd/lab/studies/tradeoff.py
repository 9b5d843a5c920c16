from collections.abc import Iterator
from functools import partial

import numpy as np
import pandas as pd

import tailsgd as ts

from ... import lab
from . import Options, split_data

TITLE = "SGD against TRON and L-BFGS"
QUESTION = """SGD is slow near the optimum. Does that matter? After Bottou and Bousquet's figure,
the panels show the time that each method takes to reach an accuracy, and the test loss at that
accuracy. The problem is logistic regression with alpha = {alpha:g} on {name}, with {rows:,}
training rows. All methods use one thread, and times are those of the machine that made this
report."""
ALPHA = 1e-5
ACCURACY = 1e-8  # where the batch methods stop
LOSS_RTOL = 0.001  # a test loss within this fraction of the optimum's counts as equal


def make_data(rows: int, seed: int) -> tuple[str, np.ndarray, np.ndarray]:
    X, scores = ts.oracles.GaussianLinear(100, 100, 0.2).sample(np.random.default_rng(seed), rows)
    return "100 Gaussian features of unequal variance", X, np.sign(scores)


def run_methods(
    problem: ts.LinearProblem, optimum: float, options: Options
) -> Iterator[tuple[str, float, np.ndarray]]:
    """Each method's seconds and result, for budgets that grow."""
    # The offset caps the first step at 1/L for a row of length one.
    schedule = ts.LinearDecay(ts.InverseTime(offset=0.25 / ALPHA))
    for passes in np.geomspace(1 / 64, 16 if options.quick else 64, 25):
        steps = int(passes * problem.rows) + 1
        result = ts.sgd(problem, steps, schedule=schedule, seed=options.seed)
        yield "SGD", result.seconds, result.last
    for name, method in ("TRON", "tron"), ("L-BFGS", "lbfgs"):
        for iterations in np.unique(np.geomspace(1, 500, 48).round().astype(int)):
            solution = ts.solve(problem, method, tol=0, max_iter=iterations)
            yield name, solution.trace.seconds[-1], solution.w
            if solution.value - optimum < ACCURACY:
                break


def run(options: Options) -> lab.Finding:
    name, X, y = options.data or make_data(40_000 if options.quick else 200_000, options.seed)
    X, y, test_X, test_y = split_data(X, y, options.seed)
    problem = ts.LinearProblem(X, y, loss="log_loss", alpha=ALPHA)
    test = ts.LinearProblem(test_X, test_y, loss="log_loss", alpha=0)
    best = ts.solve(problem, "tron", tol=1e-11)
    results = run_methods(problem, best.value, options)
    rows = [(m, seconds, problem.value(w) - best.value, test.value(w)) for m, seconds, w in results]
    table = pd.DataFrame(rows, columns=["method", "seconds", "gap", "test loss"])

    figure, (left, right) = lab.panels(2)
    shown = table.assign(gap=table["gap"].clip(lower=ACCURACY / 10))  # any better is drawn there
    plot = partial(lab.plot_curves, shown, by=["method"], xlabel="optimisation accuracy (gap)")
    plot("gap", "seconds", ax=left, title="Training time")
    plot("gap", "test loss", ax=right, title="Test loss", yscale="linear")
    for ax in left, right:
        ax.invert_xaxis()

    def format_times(reached: pd.Series) -> str:
        first = table[reached].groupby("method")["seconds"].min().sort_values()
        missed = [f"{m} not within its budget" for m in table["method"].unique() if m not in first]
        return ", ".join([*(f"{m} {s:.2g} s" for m, s in first.items()), *missed])

    final = test.value(best.w)
    conclusion = [
        f"Time to a gap of {g:g}: {format_times(table['gap'] <= g)}."
        for g in (1e-2, 1e-4, ACCURACY)
    ]
    conclusion.append(
        f"Time to a test loss within {LOSS_RTOL:.1%} of the exact optimum's, which is {final:.4f}: "
        f"{format_times(table['test loss'] <= final * (1 + LOSS_RTOL))}."
    )
    question = QUESTION.format(name=name, rows=len(y), alpha=ALPHA)
    return lab.Finding(TITLE, question, figure, table, conclusion)
