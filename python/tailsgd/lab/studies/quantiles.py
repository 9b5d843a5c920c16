import numpy as np

import tailsgd as ts

from ... import lab
from . import Options, format_averages

TITLE = "With high probability"
QUESTION = """How bad can a single run be? Each line is the gap that only a share δ of the runs
exceed. A bound that depends on δ through log(1/δ) is a straight line here; one from Markov's
inequality alone, in 1/δ, would bend upwards exponentially."""
MAX_RATIO = 1.5  # of the later slope to the earlier, on a line that counts as straight


def run(options: Options) -> lab.Finding:
    problems = {
        "½w² + |w|": ts.oracles.AbsQuadratic(),
        "½w² + max(w, 0)": ts.oracles.OneSidedQuadratic(),
        "corner": ts.oracles.RakhlinCorner(),
        "interior": ts.oracles.RakhlinInterior(),
    }
    steps = options.list_horizons(0, 13)[-1]
    table = lab.experiment(problems, horizons=steps, **options.make_keywords(400_000))
    deltas = np.geomspace(0.1, 40 / table["repeat"].nunique(), 9)

    figure, axes = lab.panels(4)
    for ax, name in zip(axes, problems, strict=True):
        rows = table[table["problem"] == name]
        lab.plot_quantiles(rows, deltas, power=1, ax=ax, title=name, ylim=(0, None))

    summary = lab.quantile_gap(table, deltas)
    table["gap"] *= steps
    ends = lab.quantile_gap(table, deltas[[0, 4, 8]])
    conclusion, ratios = [], []
    for name, rows in ends.groupby("problem", sort=False):
        quantiles = format_averages(rows[rows["delta"] == deltas[-1]], "quantile")
        conclusion.append(f"T · gap at δ = {deltas[-1]:.0e} on {name}: {quantiles}.")
        for _, curve in rows.groupby("average"):
            earlier, later = np.diff(curve["quantile"])
            ratios.append(later / earlier)
    conclusion.append(
        f"At T = {steps:,}, {np.sum(np.array(ratios) <= MAX_RATIO)} of {len(ratios)} quantiles "
        f"grow no faster than log(1/δ): the second half of a line is from {min(ratios):.2f} to "
        f"{max(ratios):.2f} times as steep as the first, where 1/δ would give "
        f"{deltas[4] / deltas[8]:.0f}."
    )
    return lab.Finding(TITLE, QUESTION, figure, summary, conclusion)
