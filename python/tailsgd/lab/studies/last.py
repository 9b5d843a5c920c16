import pandas as pd

import tailsgd as ts

from ... import lab
from . import Options, describe_rates

TITLE = "The last iterate"
QUESTION = """Is averaging needed at all? On the left is ½w² with noise ±1, where the last iterate's
mean gap is exactly 1/(2T). On the right is the staircase, a function in T dimensions that is built
against T steps of size 1/t and has no noise. Halving steps shrink by half each time that half of
the remaining steps are used up."""


def run(options: Options) -> lab.Finding:
    last, suffix = {"last": ts.Last()}, {"suffix 0.5": ts.Suffix(0.5)}
    plain, halving = {"steps 1/t": ts.InverseTime()}, {"halving steps": ts.Halving()}
    quadratic = {"smooth": ts.oracles.NoisyQuadratic()}
    stairs = {"staircase": lab.PerHorizon(ts.oracles.HarveyStaircase)}
    horizons = options.list_horizons(6, 14)
    smooth = lab.experiment(quadratic, plain, horizons=horizons, **options.make_keywords(100_000))
    staircase = pd.concat(
        lab.experiment(stairs, schedule, averages, horizons=horizons, **options.make_keywords(1))
        for schedule, averages in [(plain, last | suffix), (halving, last)]
    )

    figure, (left, right) = lab.panels(2)
    by = ["schedule", "average"]
    lab.plot_gaps(smooth, power=1, by=by, ax=left, title="A smooth function", ylim=(0, 1.5))
    lab.plot_gaps(staircase, power=1, by=by, ax=right, title="The staircase", ylim=(0, None))
    table = pd.concat([smooth, staircase])
    return lab.Finding(TITLE, QUESTION, figure, lab.mean_gap(table), describe_rates(table))
