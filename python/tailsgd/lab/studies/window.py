from functools import partial

import pandas as pd

import tailsgd as ts

from ... import lab
from . import Options, format_ci

TITLE = "Which window"
QUESTION = """How many of the last iterates should be averaged? With T fixed and steps 1/t, the left
panel sweeps their number k from 1 to T, and the right their fraction. Gaps are in units of G²/(λT),
in which the worst-case bounds are the same for every problem."""


def run(options: Options) -> lab.Finding:
    steps = options.list_horizons(0, 13)[-1]
    counts = {f"last {k}": ts.LastK(k) for k in options.list_horizons(0, 13)}
    fractions = {f"suffix {i / 20:g}": ts.Suffix(i / 20) for i in range(1, 21)}
    noisy = {
        "corner": ts.oracles.RakhlinCorner(),
        "interior": ts.oracles.RakhlinInterior(),
        "one-sided": ts.oracles.OneSidedQuadratic(),
    }
    staircase = {"staircase": ts.oracles.HarveyStaircase(steps)}
    experiment = partial(lab.experiment, averages=counts | fractions, horizons=steps)
    noisy_table = experiment(noisy, **options.make_keywords(20_000))
    staircase_table = experiment(staircase, **options.make_keywords(1))
    summary = lab.mean_gap(pd.concat([noisy_table, staircase_table]))
    moments = {name: oracle.second_moment for name, oracle in {**noisy, **staircase}.items()}
    summary["unit"] = summary["problem"].map(moments) / steps
    for field, averages in ("k", counts), ("fraction", fractions):
        summary[field] = summary["average"].map({n: getattr(a, field) for n, a in averages.items()})
    scaled = summary.assign(**{c: summary[c] / summary["unit"] for c in ("mean", "low", "high")})
    limits = scaled[scaled["problem"] == "corner"]
    limits = limits.assign(problem="upper bound", mean=limits["bound"] / limits["unit"])
    curves = pd.concat([scaled, limits.drop(columns=["low", "high"])])

    figure, (left, right) = lab.panels(2)
    ylabel = "mean gap, in units of G²/(λT)"
    plot = partial(lab.plot_curves, by=["problem"], ylabel=ylabel, ylim=(0.02, 3000))
    plot(curves.dropna(subset="k"), "k", ax=left, title="The last k iterates")
    plot(curves.dropna(subset="fraction"), "fraction", ax=right, title="A suffix", xscale="linear")

    conclusion = []
    for name, rows in scaled.set_index("average").groupby("problem", sort=False):
        best, ratios = rows["mean"].idxmin(), rows["mean"] / rows["mean"].min()
        last, half, uniform = ratios[["last 1", "suffix 0.5", "suffix 1"]]
        conclusion.append(
            f"{name.capitalize()}: the best window is {best}, at "
            f"{format_ci(rows.loc[best], 'mean')}. The last iterate has {last:.2f} times its "
            f"gap, the half suffix {half:.2f}, and the uniform average {uniform:.2f}."
        )
    fraction = summary["mean"] / summary["bound"]
    conclusion.append(
        f"At T = {steps:,}, {(fraction <= 1).sum()} of {fraction.count()} means are within their "
        f"bound. The nearest reaches {fraction.max():.0%} of it."
    )
    return lab.Finding(TITLE, QUESTION, figure, summary, conclusion)
