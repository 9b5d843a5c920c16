import tailsgd as ts

from ... import lab
from . import Options, format_averages

TITLE = "Without strong convexity"
QUESTION = """For a function that is only convex, steps of order 1/√T should bring the uniform
average within O(1/√T) of the optimum. On the left is |w| on [−1, 1]. On the right its slope is
1/√T, too faint to tell from the noise in T steps, which is why no method has a better worst
case."""


def run(options: Options) -> lab.Finding:
    problems = {
        "|w|": ts.oracles.Absolute(),
        "|w|/√T": lab.PerHorizon(lambda T: ts.oracles.Absolute(slope=T**-0.5)),
    }
    schedules = {
        "steps 1/√T": lab.PerHorizon(lambda T: ts.Constant(T**-0.5)),
        "steps 1/√t": ts.InverseSqrt(),
    }
    horizons = options.list_horizons(6, 15)
    table = lab.experiment(problems, schedules, horizons=horizons, **options.make_keywords(10_000))

    figure, axes = lab.panels(4)
    cells = table.groupby(["schedule", "problem"], observed=True)
    for ax, ((schedule, problem), rows) in zip(axes, cells, strict=True):
        lab.plot_gaps(rows, ax=ax, title=f"F = {problem}, {schedule}")

    rates = lab.fit_rate(table)
    conclusion = []
    for (problem, schedule), rows in rates.groupby(["problem", "schedule"], sort=False):
        exponents = format_averages(rows, "exponent", ".2f")
        conclusion.append(f"Exponents of T for {problem} with {schedule}: {exponents}.")
    slowest = rates.loc[rates["average"] == "uniform", "exponent"].max()
    conclusion.append(f"The uniform average's slowest exponent is {slowest:.2f}; theory says −0.5.")
    return lab.Finding(TITLE, QUESTION, figure, lab.mean_gap(table), conclusion)
