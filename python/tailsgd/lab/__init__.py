"""Experiments with many repeats, and their analysis. They need the `lab` extra.

>>> import tailsgd as ts
>>> from tailsgd import lab
>>> horizons = [2**8, 2**11, 2**14]
>>> table = lab.experiment(ts.oracles.RakhlinCorner(), horizons=horizons, repeats=10_000)
>>> dict(lab.log_factor(table)[["average", "rate"]].values)
{'last': '1/T', 'suffix 0.5': '1/T', 'uniform': 'log T / T'}
"""

from importlib.util import find_spec

lazy from .analysis import compare, fit_rate, log_factor, mean_gap, quantile_gap
lazy from .bounds import expected_gap_bound
lazy from .experiments import PerHorizon, experiment
lazy from .plots import panels, plot_curves, plot_gaps, plot_quantiles
lazy from .report import Finding, write_csv, write_report

if _missing := [name for name in ("pandas", "matplotlib", "jinja2") if find_spec(name) is None]:
    raise ImportError(f"the lab needs {', '.join(_missing)}: pip install 'tailsgd[lab]'")

__all__ = [
    "Finding", "PerHorizon", "compare", "expected_gap_bound", "experiment", "fit_rate",
    "log_factor", "mean_gap", "panels", "plot_curves", "plot_gaps", "plot_quantiles",
    "quantile_gap", "write_csv", "write_report",
]  # fmt: skip
