import tailsgd as ts

from ... import lab
from . import Options, describe_rates

TITLE = "The uniform average against the suffix"
QUESTION = """With steps 1/t on a strongly convex function that is not smooth at its optimum, does
the mean of all iterates lose a factor of log T, and does the mean of the last half avoid it? The
corner problem is ½w² + w on [0, 1], and the interior one ½w² + max(w, −7w) on [−1, 1]. A rate of
1/T is a level line here, and log T / T a rising one."""


def run(options: Options) -> lab.Finding:
    problems = {"corner": ts.oracles.RakhlinCorner(), "interior": ts.oracles.RakhlinInterior()}
    table = lab.experiment(
        problems, horizons=options.list_horizons(8, 18), **options.make_keywords(20_000)
    )

    figure, axes = lab.panels(2)
    for ax, name in zip(axes, problems, strict=True):
        title = f"The {name} problem"
        lab.plot_gaps(table[table["problem"] == name], power=1, ax=ax, title=title, ylim=(0, None))
    return lab.Finding(TITLE, QUESTION, figure, lab.mean_gap(table), describe_rates(table))
