"""Figures of experiments. Each function draws on `ax`, or on new axes, and returns the axes."""

from collections.abc import Iterable, Sequence
from itertools import cycle
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
lazy from matplotlib import pyplot  # it selects a GUI backend, which `panels` does not need

from .analysis import get_curve_columns, mean_gap, quantile_gap

# Okabe and Ito's palette for colour-blind readers, less its faint yellow. Markers differ too, and
# the two cycles have no common factor.
_COLORS = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#000000")
_MARKERS = "os^Dv<>P"
_MAX_MARKER_COUNT = 12
_PANEL_INCHES = (4.6, 3.7)


def panels(count: int, columns: int = 2) -> tuple[Figure, list[Axes]]:
    """A figure with `count` axes. It is not pyplot's, so it needs no display and no closing."""
    columns = min(columns, count)
    rows = -(-count // columns)
    width, height = _PANEL_INCHES
    figure = Figure((width * columns, height * rows), layout="constrained")
    return figure, [figure.add_subplot(rows, columns, i + 1) for i in range(count)]


def plot_curves(
    summary: pd.DataFrame,
    x: str = "T",
    y: str = "mean",
    *,
    by: Sequence[str] | None = None,
    bounds: bool = False,
    ax: Axes | None = None,
    **properties: Any,
) -> Axes:
    """One line for each value of the columns `by`, shaded from `low` to `high` where it has them.

    By default, `by` is whichever of problem, schedule and average differ. `bounds` adds the column
    `bound` as dotted lines. Other keywords go to `Axes.set`; both scales default to "log".
    """
    if ax is None:
        ax = pyplot.subplots(layout="constrained")[1]
    if by is None:
        by = [name for name in get_curve_columns(summary) if summary[name].nunique() > 1]
    curves = summary.groupby(list(by) or ["average"], observed=True, sort=False)
    lines, labels = [], []
    for (key, rows), color, marker in zip(curves, cycle(_COLORS), cycle(_MARKERS)):
        stride = -(-len(rows) // _MAX_MARKER_COUNT)
        lines += ax.plot(rows[x], rows[y], color=color, marker=marker, ms=4, markevery=stride)
        labels.append(", ".join(map(str, key)))
        if "low" in rows:
            ax.fill_between(rows[x], rows["low"], rows["high"], color=color, alpha=0.2, lw=0)
        if bounds and "bound" in rows:
            ax.plot(rows[x], rows["bound"], color=color, linestyle=":")
    if bounds and "bound" in summary and summary["bound"].notna().any():
        lines.append(Line2D([], [], color="dimgrey", linestyle=":"))
        labels.append("upper bounds")

    ax.set(**{"xscale": "log", "yscale": "log", "xlabel": x, "ylabel": y, **properties})
    ax.grid(alpha=0.25)
    ax.spines[["top", "right"]].set_visible(False)
    legend = ax.legend(lines, [""] * len(lines), fontsize=9, framealpha=0.9)
    for text, label in zip(legend.get_texts(), labels, strict=True):
        text.set_text(label)  # given to legend(), a name that starts with "_" may be dropped
    for text in (*legend.get_texts(), ax.title, ax.xaxis.label, ax.yaxis.label):
        text.set_parse_math(False)  # a "$" in a name is a dollar sign
    return ax


def plot_gaps(
    table: pd.DataFrame,
    column: str = "gap",
    *,
    power: float = 0,
    confidence: float = 0.95,
    **options: Any,
) -> Axes:
    """The mean of Tᵖᵒʷᵉʳ·gap against T, with its interval. The options are `plot_curves`'s.

    With `power=1`, a rate of 1/T is a level line, and log T / T a straight rising one.
    """
    summary = _scale_summary(mean_gap(table, column, confidence), power)
    yscale = "linear" if power and not options.get("bounds") else "log"
    defaults = {"xlabel": "steps T", "ylabel": f"{_format_factor(power)}mean {column}"}
    return plot_curves(summary, **{"yscale": yscale, **defaults, **options})


def plot_quantiles(
    table: pd.DataFrame,
    deltas: Iterable[float],
    column: str = "gap",
    *,
    power: float = 0,
    confidence: float = 0.95,
    **options: Any,
) -> Axes:
    """The (1 − δ) quantile of Tᵖᵒʷᵉʳ·gap against ln(1/δ), at the table's longest horizon."""
    longest = table[table["T"] == table["T"].max()]
    summary = _scale_summary(quantile_gap(longest, deltas, column, confidence), power)
    summary["ln(1/δ)"] = -np.log(summary["delta"])
    label = f"(1 − δ) quantile of {_format_factor(power)}{column}"
    defaults: dict[str, Any] = {"ylabel": label, "xscale": "linear", "yscale": "linear"}
    return plot_curves(summary, "ln(1/δ)", "quantile", **defaults | options)


def _scale_summary(summary: pd.DataFrame, power: float) -> pd.DataFrame:
    factor = summary["T"].astype(float) ** power
    names = summary.columns.intersection(["mean", "quantile", "low", "high", "bound"])
    return summary.assign(**{name: summary[name] * factor for name in names})


def _format_factor(power: float) -> str:
    return {0: "", 0.5: "√T · ", 1: "T · ", 2: "T² · "}.get(power, f"T^{power:g} · ")
