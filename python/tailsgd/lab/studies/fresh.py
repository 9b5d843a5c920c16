from functools import partial

import numpy as np
import pandas as pd

import tailsgd as ts

from ... import lab
from . import Options, format_ci

TITLE = "Empirical risk against fresh samples"
QUESTION = """SGD on fresh samples minimises the risk. On rows drawn again and again from a training
set, it minimises only the empirical risk. When does the difference show? The model is linear, with
d = 20 Gaussian features and label noise of variance 1, so the true risk is known. Each repeat has a
training set of its own, and returns the mean of its last half."""
SCHEDULE, AVERAGE = ts.Constant(0.01), {"suffix 0.5": ts.Suffix(0.5)}
SIZES = (100, 1000, 10_000)


def run(options: Options) -> lab.Finding:
    model = ts.oracles.GaussianLinear(20)
    horizons = options.list_horizons(6, 19)
    settings, once = options.make_keywords(100), options.make_keywords(1)
    experiment = partial(lab.experiment, schedules=SCHEDULE, averages=AVERAGE, horizons=horizons)
    fresh = experiment({"fresh samples": model}, **settings)

    rng, tables = np.random.default_rng(options.seed), [fresh]
    for rows in SIZES:
        problems = {
            str(repeat): ts.LinearProblem(*model.sample(rng, rows), loss="squared_error", alpha=0)
            for repeat in range(settings["repeats"])
        }
        optima = dict.fromkeys(problems, 0.0)  # the empirical gap is not used
        table = experiment(problems, metrics={"risk": model.values}, optima=optima, **once)
        tables.append(table.assign(problem=f"{rows:,} rows", gap=table["risk"] - model.optimum))
    table = pd.concat(tables)

    figure, (ax,) = lab.panels(1)
    lab.plot_gaps(table, ax=ax, ylabel="mean excess risk")

    summary = lab.mean_gap(table)
    first, *others = (row for _, row in summary[summary["T"] == horizons[-1]].iterrows())
    late = lab.fit_rate(fresh[fresh["T"] >= horizons[-5]]).iloc[0]
    conclusion = [
        f"With fresh samples, the excess risk is {format_ci(first, 'mean')} after {first['T']:,} "
        f"steps, and falls with the exponent {format_ci(late, 'exponent', '.2f')}."
    ]
    for rows, row in zip(SIZES, others, strict=True):
        exact = model.dimension / (2 * (rows - model.dimension - 1))
        conclusion.append(
            f"With {rows:,} rows it is {format_ci(row, 'mean')}. Exact least squares on n such "
            f"rows has d/(2(n − d − 1)) = {exact:.3g}."
        )
    return lab.Finding(TITLE, QUESTION, figure, summary, conclusion)
