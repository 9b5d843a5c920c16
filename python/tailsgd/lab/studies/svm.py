import numpy as np
import pandas as pd
lazy from sklearn.datasets import load_digits

import tailsgd as ts

from ... import lab
from . import Options, format_averages, format_ci, split_data

TITLE = "An SVM on real data"
QUESTION = """Do the differences between averages show in a real SVM, and in its test error? The
data are {name}, with {rows:,} training rows and {tests:,} test rows. The loss is the hinge, alpha
is {alpha:g}, and the steps are 1/(alpha·t) on independently drawn rows. The intervals cover the
randomness of SGD, and not that of the split."""
ALPHA = 1e-4
ERROR = "test error (%)"
AVERAGES = {
    "last": ts.Last(),
    "last 100": ts.LastK(100),
    "suffix 0.5": ts.Suffix(0.5),
    "anytime suffix": ts.AnytimeSuffix(),
    "polynomial decay 3": ts.PolynomialDecay(3),
    "uniform": ts.Uniform(),
}


def load_default_data() -> tuple[str, np.ndarray, np.ndarray]:
    X, y = load_digits(return_X_y=True)
    return "scikit-learn's handwritten digits, odd against even", X, y % 2


def run(options: Options) -> lab.Finding:
    name, X, y = options.data or load_default_data()
    X, y, test_X, test_y = split_data(X, y, options.seed)

    def compute_error(points: np.ndarray) -> np.ndarray:
        return 100 * np.mean((test_X @ points.T > 0) != (test_y[:, None] > 0), axis=0)

    problem = ts.LinearProblem(X, y, loss="hinge", alpha=ALPHA)
    best = ts.solve(problem, tol=1e-7)
    table = lab.experiment(
        {name: problem},
        averages=AVERAGES,
        # At a power of two, the anytime suffix is the half suffix, and would hide it.
        horizons=[3 * steps for steps in options.list_horizons(9, 19)],
        metrics={ERROR: compute_error},
        optima={name: best.value},
        **options.make_keywords(300),
    )

    figure, (left, right) = lab.panels(2)
    lab.plot_gaps(table, ax=left, title="Objective")
    lab.plot_gaps(table, ERROR, ax=right, title="Test error", yscale="linear")

    final = table[table["T"] == table["T"].max()]
    gaps, errors = lab.mean_gap(final), lab.mean_gap(final, ERROR)
    winner = gaps.loc[gaps["mean"].idxmin()]
    ratios = format_averages(lab.compare(final, winner["average"]).sort_values("ratio"), "ratio")
    conclusion = [
        f"After {winner['T']:,} steps, {winner['average']} has the smallest gap: "
        f"{format_ci(winner, 'mean')}, where the optimum is {best.value:.4g}.",
        f"On the same runs, the others have these multiples of it: {ratios}.",
        f"Their mean test errors range from {errors['mean'].min():.2f}% to "
        f"{errors['mean'].max():.2f}%. The exact optimum has "
        f"{compute_error(best.w[None])[0]:.2f}%, and one test row is {100 / len(test_y):.2g}%.",
    ]
    summary = pd.concat(lab.mean_gap(table, q).assign(quantity=q) for q in ("gap", ERROR))
    question = QUESTION.format(name=name, rows=len(y), tests=len(test_y), alpha=ALPHA)
    return lab.Finding(TITLE, question, figure, summary.drop(columns="bound"), conclusion)
