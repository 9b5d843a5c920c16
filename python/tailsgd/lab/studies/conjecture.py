import numpy as np
import pandas as pd

import tailsgd as ts

from ... import lab
from . import Options, describe_rates, format_ci

TITLE = "Two pointed functions"
QUESTION = """Shamir's open problem looks at ½w² + |w| and ½w² + max(w, 0). The general analysis
gives only E w² = O(1/T) for the last iterate. It conjectures O(1/T²) for the first function, which
would give a gap of 1/T, and notes that no bound on E w² can settle the second. The noise here is
uniform on [−2, 2], and the steps are 1/t."""
TOLERANCE = 0.1  # how far above −2 a fitted exponent may be and still count as −2


def run(options: Options) -> lab.Finding:
    problems = {
        "½w² + |w|": ts.oracles.AbsQuadratic(),
        "½w² + max(w, 0)": ts.oracles.OneSidedQuadratic(),
    }
    table = lab.experiment(
        problems,
        averages={"last": ts.Last()},
        metrics={"w²": lambda points: points[:, 0] ** 2},
        horizons=options.list_horizons(8, 17),
        **options.make_keywords(40_000),
    )

    figure, axes = lab.panels(4)
    grid = np.linspace(-1, 1, 201)
    shapes = pd.concat(
        pd.DataFrame({"problem": name, "w": grid, "F(w)": oracle.values(grid[:, None])})
        for name, oracle in problems.items()
    )
    lab.plot_curves(shapes, "w", "F(w)", ax=axes[0], xscale="linear", yscale="linear")
    axes[0].set(title="The functions", xticks=[-1, 0, 1])
    lab.plot_gaps(table, power=1, ax=axes[1], title="The gap", ylim=(0, None))
    lab.plot_gaps(table, "w²", ax=axes[2], title="Squared distance to the optimum")
    lab.plot_gaps(table, "w²", power=2, ax=axes[3], title="The same, times T²", yscale="log")

    conclusion = [
        f"{row['problem']}: E w² falls with the exponent {format_ci(row, 'exponent', '.3f')}"
        f", which {'supports' if row['high'] < TOLERANCE - 2 else 'does not support'} O(1/T²)."
        for _, row in lab.fit_rate(table, "w²").iterrows()
    ]
    summary = pd.concat(lab.mean_gap(table, q).assign(quantity=q) for q in ("gap", "w²"))
    return lab.Finding(TITLE, QUESTION, figure, summary, conclusion + describe_rates(table))
