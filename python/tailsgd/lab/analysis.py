"""Estimates with intervals from an experiment's table. Each returns a table with `low` and `high`.

A curve is one problem, schedule and average. Its horizons share their repeats' noise, so a fit
across them takes its error from the spread between whole repeats, and never from its residuals.
"""

import math
from collections.abc import Callable, Iterable
from typing import Any

import numpy as np
from pandas import DataFrame
from scipy import special
lazy from scipy.stats import binom

from ..utils.validation import Floats, check_finite, check_number

type _Estimator = Callable[[DataFrame], Iterable[dict[str, Any]]]

_CURVE_COLUMNS = ["problem", "schedule", "average"]
_SETTING_COLUMNS = ["sampling", "batch_size"]


def get_curve_columns(table: DataFrame) -> list[str]:
    """The columns that identify a curve. Settings count where joined tables differ in them."""
    varying = [name for name in _SETTING_COLUMNS if name in table and table[name].nunique() > 1]
    return [name for name in _CURVE_COLUMNS if name in table] + varying


def mean_gap(table: DataFrame, column: str = "gap", confidence: float = 0.95) -> DataFrame:
    """The `mean` over repeats at each horizon, with Student's interval. One repeat gives none."""

    def estimate(rows: DataFrame) -> list[dict[str, Any]]:
        values = rows[column].to_numpy(np.float64)
        bound = {"bound": rows["bound"].iloc[0]} if column == "gap" and "bound" in rows else {}
        return [{**_estimate_ci("mean", values, confidence), **bound}]

    return _apply_by_curve(table, ["T"], column, estimate)


def compare(
    table: DataFrame, baseline: str, column: str = "gap", confidence: float = 0.95
) -> DataFrame:
    """The `ratio` of each average's mean to that of the average `baseline`, on the same paths."""
    _check_columns(table, ["average", "seed", "T", column])
    path = [*(name for name in get_curve_columns(table) if name != "average"), "T", "seed"]
    is_baseline = table["average"] == baseline
    if not is_baseline.any():
        raise ValueError(f"the table has no average called {baseline!r}")
    base = table.loc[is_baseline, [*path, column]].rename(columns={column: "baseline"})

    def estimate(rows: DataFrame) -> list[dict[str, Any]]:
        samples = _linearize_ratio(rows[column].to_numpy(), rows["baseline"].to_numpy())
        return [_estimate_ci("ratio", samples, confidence)]

    return _apply_by_curve(table[~is_baseline].merge(base, on=path), ["T"], column, estimate)


def quantile_gap(
    table: DataFrame, delta: float | Iterable[float], column: str = "gap", confidence: float = 0.95
) -> DataFrame:
    """The (1 − delta) `quantile` at each horizon, between two order statistics.

    The coverage is at least `confidence` for any distribution. A delta is rejected if even the
    largest repeat could not bound its quantile: at 95%, it takes 3.7/delta repeats.
    """
    deltas = [_check_probability("delta", d) for d in (delta if np.iterable(delta) else [delta])]
    tail = (1 - _check_probability("confidence", confidence)) / 2

    def estimate(rows: DataFrame) -> Iterable[dict[str, Any]]:
        ordered, count = np.sort(rows[column].to_numpy(np.float64)), len(rows)
        for delta in deltas:
            min_count = math.ceil(math.log(tail) / math.log1p(-min(delta, 1 - delta)))
            if count < min_count:
                raise ValueError(
                    f"delta = {delta:g} needs at least {min_count:,} repeats at confidence "
                    f"{confidence:g}, and there are {count:,}"
                )
            # The number of repeats below the quantile is binomial.
            low_index, high_index = binom.ppf([tail, 1 - tail], count, 1 - delta).astype(int)
            yield {
                "delta": delta,
                "repeats": count,
                "quantile": ordered[count - 1 - math.floor(count * delta)],
                "low": ordered[max(low_index - 1, 0)],
                "high": ordered[min(high_index, count - 1)],
            }

    return _apply_by_curve(table, ["T"], column, estimate)


def fit_rate(table: DataFrame, column: str = "gap", confidence: float = 0.95) -> DataFrame:
    """The `exponent` p of the least-squares line log(mean) = c + p·log T, for each curve."""

    def estimate(rows: DataFrame) -> list[dict[str, Any]]:
        horizons, values = _pivot_repeats(rows, column)
        means, weights = values.mean(axis=0), _compute_slope_weights(np.log(horizons))
        influence = (values / means - 1) @ weights  # of each repeat, to first order
        return [_estimate_ci("exponent", np.log(means) @ weights + influence, confidence)]

    return _apply_by_curve(table, [], column, estimate)


def log_factor(
    table: DataFrame, column: str = "gap", confidence: float = 0.95, tolerance: float = 0.03
) -> DataFrame:
    """Tells 1/T from log T / T, by fitting T·mean = a + b·ln T to each curve.

    `growth` is b over the average `level` of T·mean: 0 for 1/T, and about 1/ln T for log T / T.
    Short runs always drift a little, so `rate` is "1/T" if the whole interval is within `tolerance`
    of 0, and "log T / T" if it is above. It may also be "faster than 1/T", "slower than log T / T"
    (above 2/ln T) or "undecided". One repeat is taken to mean a problem with no noise.
    """
    check_number("tolerance", tolerance, greater_than=0)

    def estimate(rows: DataFrame) -> list[dict[str, Any]]:
        horizons, values = _pivot_repeats(rows, column)
        scaled, logs = values * horizons, np.log(horizons)
        slopes, levels = scaled @ _compute_slope_weights(logs), scaled.mean(axis=1)
        fields = _estimate_ci("growth", _linearize_ratio(slopes, levels), confidence)
        low, high = (fields[key if len(values) > 1 else "growth"] for key in ("low", "high"))
        rates = {
            "slower than log T / T": low > max(2 / logs.mean(), tolerance),
            "log T / T": low > tolerance,
            "faster than 1/T": high < -tolerance,
            "1/T": -tolerance <= low and high <= tolerance,
            "undecided": True,
        }
        return [{**fields, "level": levels.mean(), "rate": next(r for r in rates if rates[r])}]

    return _apply_by_curve(table, [], column, estimate)


def _check_probability(name: str, value: Any) -> float:
    if check_number(name, value, greater_than=0) >= 1:
        raise ValueError(f"{name} must be less than 1, not {value!r}")
    return float(value)


def _check_columns(table: DataFrame, names: list[str]) -> None:
    if not isinstance(table, DataFrame):
        raise TypeError(f"expected an experiment's table, not {type(table).__name__}")
    for name in names:
        if name not in table:
            raise ValueError(f"the table has no column {name!r}")
    if table.empty:
        raise ValueError("the table has no rows to analyse")


def _apply_by_curve(
    table: DataFrame, by: list[str], column: str, estimate: _Estimator
) -> DataFrame:
    _check_columns(table, [*_CURVE_COLUMNS, "T", column])
    check_finite(f"the column {column!r}", table[column].to_numpy())
    keys = get_curve_columns(table) + by
    return DataFrame(
        {**dict(zip(keys, key, strict=True)), **fields}
        for key, rows in table.groupby(keys, observed=True, sort=False)
        for fields in estimate(rows)
    )


def _estimate_ci(name: str, samples: Floats, confidence: float) -> dict[str, Any]:
    """The mean of `samples` under the key `name`, with Student's confidence interval."""
    count, mean, margin = len(samples), float(samples.mean()), math.nan
    probability = (1 + _check_probability("confidence", confidence)) / 2
    if count > 1:
        margin = special.stdtrit(count - 1, probability) * samples.std(ddof=1) / math.sqrt(count)
    return {"repeats": count, name: mean, "low": mean - margin, "high": mean + margin}


def _linearize_ratio(x: Floats, y: Floats) -> Floats:
    """The delta method's samples of mean(x)/mean(y), which are NaN unless mean(y) > 0."""
    denominator = y.mean() if y.mean() > 0 else math.nan
    ratio = x.mean() / denominator
    return ratio + (x - ratio * y) / denominator


def _pivot_repeats(rows: DataFrame, column: str) -> tuple[Floats, Floats]:
    """A curve's horizons, and its values with a row for each repeat and a column for each T."""
    wide = rows.pivot(index="seed", columns="T", values=column)
    curve = ", ".join(str(rows[name].iloc[0]) for name in _CURVE_COLUMNS)
    if wide.shape[1] < 2 or wide.isna().any(axis=None):
        raise ValueError(f"a rate needs the same repeats at two or more horizons: {curve}")
    if not (wide.mean() > 0).all():
        raise ValueError(f"a rate needs a positive mean {column} at every horizon: {curve}")
    return wide.columns.to_numpy(np.float64), wide.to_numpy(np.float64)


def _compute_slope_weights(x: Floats) -> Floats:
    """The c for which ⟨c, y⟩ is the least-squares slope of y on x."""
    centred = x - x.mean()
    return centred / (centred @ centred)
