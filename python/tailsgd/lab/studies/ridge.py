from functools import partial
from itertools import product

import numpy as np
import pandas as pd
from matplotlib.legend import Legend
from sklearn.datasets import load_diabetes

import tailsgd as ts

from ... import lab
from . import Options

TITLE = "Gradient descent against SGD"
QUESTION = """Does SGD catch up with gradient descent, and is it a descent method? The problem is
ridge regression on scikit-learn's diabetes data, standardised, with alpha = 0.1. SGD returns its
last iterate. The lower panels draw many gradients at fixed points along 25 runs with the step
0.01."""
ALPHA, STEP, RUNS = 0.1, 0.01, 25
METHODS = {  # a schedule and a batch size
    "SGD, step 0.01": (ts.Constant(STEP), 1),
    "SGD, step 0.001": (ts.Constant(STEP / 10), 1),
    "SGD, step 0.01, batch 34": (ts.Constant(STEP), 34),
    "SGD, step 1/(alpha·(t + 1000))": (ts.InverseTime(offset=1000), 1),
}


def trace_gaps(problem: ts.LinearProblem, optimum: float, options: Options) -> pd.DataFrame:
    curves = []
    for name, method in {"GD, step 1/L": "gd", "GD, backtracking": "backtracking"}.items():
        trace = ts.solve(problem, method, tol=1e-9).trace
        gaps = trace["last"] - optimum
        curves.append(pd.DataFrame({"method": name, "passes": trace.passes, "mean": gaps}))
    experiment = partial(lab.experiment, optima={"ridge": optimum})
    for name, (schedule, batch) in METHODS.items():
        horizons = [passes * problem.rows // batch for passes in (1, 2, 3, *range(5, 151, 5))]
        settings = {"horizons": horizons, "batch_size": batch, **options.make_keywords(300)}
        curve = lab.mean_gap(experiment({"ridge": problem}, schedule, ts.Last(), **settings))
        curve = curve.assign(method=name, passes=curve["T"] * batch / problem.rows)
        curves.append(curve[["method", "passes", "mean", "low", "high"]])
    return pd.concat(curves, ignore_index=True)


def measure_noise(problem: ts.LinearProblem, w: np.ndarray, draws: int, seed: int) -> pd.DataFrame:
    sizes = [2**exponent for exponent in range(9)]
    sample = partial(ts.oracles.sample_gradients, problem, w, draws, seed=seed)
    totals = [sample(batch_size=size).var(axis=0, ddof=1).sum() for size in sizes]
    return pd.DataFrame({"method": "SGD, at the optimum", "batch size": sizes, "variance": totals})


def measure_descent(problem: ts.LinearProblem, draws: int, seed: int) -> pd.DataFrame:
    rows = []
    for steps, run in product([4**exponent for exponent in range(8)], range(seed, seed + RUNS)):
        w = ts.sgd(problem, steps, schedule=ts.Constant(STEP), sampling="iid", seed=run).last
        gradients = ts.oracles.sample_gradients(problem, w, draws // RUNS, seed=run % 2**31)
        value, gradient = problem.value_and_gradient(w)
        lower = [problem.value(w - STEP * g) < value for g in gradients]
        rows.append(("point downhill", steps, np.mean(gradients @ gradient > 0)))
        rows.append(("lower the objective", steps, np.mean(lower)))
    table = pd.DataFrame(rows, columns=["method", "step", "share"])
    return table.groupby(["method", "step"], as_index=False, sort=False).mean()


def run(options: Options) -> lab.Finding:
    X, y = (((a - a.mean(axis=0)) / a.std(axis=0)) for a in load_diabetes(return_X_y=True))
    problem = ts.LinearProblem(X, y, loss="squared_error", alpha=ALPHA)
    best = ts.solve(problem, "newton", tol=1e-12)
    draws = options.make_keywords(10_000)["repeats"]
    curves = trace_gaps(problem, best.value, options)
    variances = measure_noise(problem, best.w, draws, options.seed)
    shares = measure_descent(problem, draws, options.seed)

    figure, axes = lab.panels(4)
    plot = partial(lab.plot_curves, by=["method"])
    plot_gap = partial(plot, xscale="linear", xlabel="passes over the data", ylabel="mean gap")
    early = curves[curves["passes"] <= 30]
    plot_gap(early, "passes", ax=axes[0], title="A linear axis", yscale="linear")
    plot_gap(curves, "passes", ax=axes[1], title="A logarithmic axis")
    axes[1].findobj(Legend)[0].remove()  # the first panel has the same
    plot(variances, "batch size", "variance", ax=axes[2], title="Variance of the gradient")
    plot(shares, "step", "share", ax=axes[3], title="SGD's steps that …", yscale="linear")
    axes[2].set(ylabel="E ‖ĝ − ∇F‖²")
    axes[3].set(ylabel="share of steps", ylim=(0, 1))

    ends = curves.groupby("method", sort=False).last()
    gaps = (f"{m}: {r['mean']:.1e} after {r['passes']:.0f} passes" for m, r in ends.iterrows())
    gd = curves[curves["method"] == "GD, step 1/L"].tail(20)
    factor = np.exp(np.polyfit(gd["passes"], np.log(gd["mean"]), 1)[0])
    eigenvalues = np.linalg.eigvalsh(X.T @ X / len(y)) + ALPHA
    decay = np.polyfit(np.log(variances["batch size"]), np.log(variances["variance"]), 1)[0]
    decreases = shares.loc[shares["method"] == "lower the objective", "share"]
    conclusion = [
        f"In the end, each step of GD multiplies the gap by {factor:.3f}. Its guarantee of linear "
        f"convergence is 1 − λ/L = {1 - eigenvalues[0] / eigenvalues[-1]:.3f}.",
        f"Final gaps: {'; '.join(gaps)}.",
        f"The variance falls as the batch size to the power {decay:.2f}.",
        f"{decreases.iloc[0]:.0%} of SGD's steps lower the objective at the start, and "
        f"{decreases.iloc[-1]:.0%} at the end, so it "
        f"{'is not' if decreases.min() < 1 else 'acts as'} a descent method.",
    ]
    return lab.Finding(TITLE, QUESTION, figure, pd.concat([curves, variances, shares]), conclusion)
