"""A grid of problems, schedules, averages and horizons, run many times, as one tidy table."""

import math
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray

from .. import __version__
from ..averages import Last, Readings, Suffix, Uniform
from ..io.atomic import PathLike
from ..objectives.problem import LinearProblem
from ..oracles.base import Oracle, check_problem, compute_first_seed
from ..schedules import InverseTime, as_schedule
from ..utils import validation
from ..utils.validation import MAX_BATCH_SIZE, Floats, check_choice, check_integer, check_number
from .bounds import expected_gap_bound
from .cells import Cell, Metric, Output, run_cells
lazy from ..training.minimize import solve

type _Grid = dict[str, dict[str, Any]]  # by axis, and then by name

MAX_ROW_COUNT = 2**28  # about 15 GB of table
OPTIMUM_TOLERANCE = 1e-8

_DEFAULT_AVERAGES = frozendict({"last": Last(), "suffix 0.5": Suffix(0.5), "uniform": Uniform()})
_RESERVED_COLUMNS = frozenset(
    "problem schedule average T repeat seed gap bound sampling batch_size version".split()  # noqa: SIM905
)


@dataclass(frozen=True)
class PerHorizon:
    """A problem, schedule or average that depends on T, such as `PerHorizon(HarveyStaircase)`."""

    make: Callable[[int], Any]

    def __post_init__(self) -> None:
        if not callable(self.make):
            raise TypeError(f"PerHorizon takes a function of T, not {self.make!r}")


def experiment(
    problems: Any,
    schedules: Any = InverseTime(),  # noqa: B008 (it is frozen)
    averages: Any = _DEFAULT_AVERAGES,
    *,
    horizons: int | Iterable[int],
    repeats: int = 1000,
    seed: int = 0,
    metrics: Mapping[str, Metric] | None = None,
    optima: Mapping[str, float] | None = None,
    sampling: str = "iid",
    batch_size: int = 1,
    n_jobs: int | None = -1,
    cache: PathLike | None = None,
    progress: bool = True,
) -> pd.DataFrame:
    """One row for each problem, schedule, average, horizon T and repeat, with gap = F − F*.

    Args:
        problems, schedules, averages: Each is one value, a list, or a mapping from names. Any value
            may be a `PerHorizon`. An average has no rows at horizons that are too short for it.
        horizons: The numbers of steps. One run serves them all, unless the problem or the schedule
            depends on T.
        repeats: Independent runs. Repeat r has the same seed in every cell, so outputs are compared
            on the same noise, and `tailsgd.sgd` with a row's `seed` gives that row again.
        metrics: Further columns. Each function maps points, one a row, to a number for each.
        optima: F* by problem name, in place of the oracle's own or that from `tailsgd.solve`.
        sampling, batch_size: As in `tailsgd.sgd`, but rows are drawn independently by default.
        n_jobs: Threads, which change no result. Oracles written in Python use one.
        cache: A directory for finished cells, from which an interrupted experiment resumes.
        progress: Whether a long experiment shows a bar on a terminal.

    The column `bound` has `expected_gap_bound` where one applies, and `attrs` the grid's settings.
    """
    axes = {"problems": problems, "schedules": schedules, "averages": averages}
    grid = {axis: _name_values(axis, values) for axis, values in axes.items()}
    batch_size = check_integer("batch_size", batch_size, maximum=MAX_BATCH_SIZE)
    horizons = _check_horizons(horizons, batch_size)
    sampling = check_choice("sampling", sampling, ("shuffle", "iid", "cyclic"))
    repeats = check_integer("repeats", repeats)
    metrics, optima = _check_metrics(metrics or {}), optima or {}
    settings = metrics, sampling, batch_size, compute_first_seed(seed), repeats
    if (count := math.prod(map(len, grid.values())) * len(horizons) * repeats) > MAX_ROW_COUNT:
        raise ValueError(f"the table would have {count:,} rows, and the limit is {MAX_ROW_COUNT:,}")
    thread_count = validation.resolve_thread_count(n_jobs)
    for name in set(optima) - set(grid["problems"]):
        raise ValueError(f"optima names {name!r}, which is not one of the problems")

    cells = list(_plan_cells(grid, _plan_outputs(grid["averages"], horizons), settings))
    if cache_directory := None if cache is None else Path(cache):
        cache_directory.mkdir(parents=True, exist_ok=True)
    distinct = {(cell.problem_name, id(cell.problem)): cell for cell in cells}
    optimum_by_key = {key: _find_optimum(cell, optima) for key, cell in distinct.items()}
    results = run_cells(cells, thread_count, cache_directory, progress)
    for cell, values in zip(cells, results, strict=True):
        values[0] -= optimum_by_key[cell.problem_name, id(cell.problem)]

    table = _make_table(cells, results, grid)
    table.attrs = {axis: {name: repr(v) for name, v in grid[axis].items()} for axis in grid}
    return table


def _name_values(axis: str, given: Any) -> dict[str, Any]:
    if not isinstance(given, Mapping):
        values = list(given) if isinstance(given, list | tuple) else [given]
        given = {getattr(value, "__name__", None) or repr(value): value for value in values}
        if len(given) < len(values):
            raise ValueError(f"two {axis} print alike: give a dict that names them")
    if not given:
        raise ValueError(f"{axis} is empty")
    if not all(isinstance(name, str) for name in given):
        raise TypeError(f"the names of {axis} must be strings")
    return dict(given)


def _check_horizons(horizons: int | Iterable[int], batch_size: int) -> list[int]:
    listed = horizons if isinstance(horizons, Iterable) else [horizons]
    limit = validation.MAX_STEP_COUNT // batch_size
    steps = sorted({check_integer("a horizon", horizon, maximum=limit) for horizon in listed})
    if not steps:
        raise ValueError("horizons is empty")
    return steps


def _check_metrics(metrics: Mapping[str, Metric]) -> dict[str, Metric]:
    if not isinstance(metrics, Mapping) or not all(map(callable, metrics.values())):
        raise TypeError("metrics must map column names to functions")
    for name in _RESERVED_COLUMNS.intersection(metrics):
        raise ValueError(f"the table already has a column {name!r}: rename that metric")
    return dict(metrics)


def _resolve_value(value: Any, horizon: int) -> Any:
    return value.make(horizon) if isinstance(value, PerHorizon) else value


def _plan_outputs(averages: dict[str, Any], horizons: list[int]) -> list[Output]:
    outputs = []
    for horizon, (name, given) in product(horizons, averages.items()):
        average = _resolve_value(given, horizon)
        try:
            Readings().add(average, horizon)  # checks the type, and that the window fits
        except ValueError:
            if horizon == horizons[-1]:
                raise
        else:
            outputs.append(Output(horizon, name, average))
    return outputs


def _plan_cells(grid: _Grid, outputs: list[Output], settings: tuple[Any, ...]) -> Iterator[Cell]:
    by_horizon: dict[int, list[Output]] = {}
    for output in outputs:
        by_horizon.setdefault(output.horizon, []).append(output)
    for problem_name, problem in grid["problems"].items():
        instances = {T: check_problem(_resolve_value(problem, T)) for T in by_horizon}
        for schedule_name, given in grid["schedules"].items():
            varies = isinstance(problem, PerHorizon) or isinstance(given, PerHorizon)
            separate = varies or as_schedule(given).needs_horizon
            for group in by_horizon.values() if separate else [outputs]:
                T = group[-1].horizon
                schedule = as_schedule(_resolve_value(given, T))
                schedule.native(instances[T].strong_convexity, T)  # raises before any cell runs
                yield Cell(problem_name, schedule_name, instances[T], schedule, group, *settings)


def _find_optimum(cell: Cell, optima: Mapping[str, float]) -> float:
    name, problem = cell.problem_name, cell.problem
    if name in optima:
        return check_number("an optimum", optima[name])
    if isinstance(problem, LinearProblem):
        return solve(problem, tol=OPTIMUM_TOLERANCE).value
    if (optimum := problem.optimum) is None:
        raise ValueError(f"the optimum of {name} is unknown: give the oracle one, or use `optima`")
    return float(optimum)


def _compute_bounds(cell: Cell) -> list[float]:
    problem = cell.problem
    moment = problem.second_moment if isinstance(problem, Oracle) else None
    if moment is None or problem.strong_convexity == 0:
        return [math.nan] * len(cell.outputs)
    return [
        expected_gap_bound(cell.schedule, average, horizon, moment, problem.strong_convexity)
        for horizon, _, average in cell.outputs
    ]


def _make_table(cells: Sequence[Cell], results: Sequence[Floats], grid: _Grid) -> pd.DataFrame:
    first, repeats = cells[0], cells[0].repeats
    keys = [(c.problem_name, c.schedule_name, o.name, o.horizon) for c in cells for o in c.outputs]
    problems, schedules, averages, horizons = zip(*keys, strict=True)

    def repeat_values(values: ArrayLike) -> NDArray[Any]:
        """A column from one value for each output, or one for all. np.repeat is much slower."""
        return np.broadcast_to(np.reshape(values, (-1, 1)), (len(keys), repeats)).flatten()

    def encode_names(names: Sequence[str], categories: Iterable[str]) -> pd.Categorical:
        code = {name: i for i, name in enumerate(categories)}
        codes = np.array([code[name] for name in names], np.min_scalar_type(-len(code)))
        return pd.Categorical.from_codes(repeat_values(codes), list(code), validate=False)

    repeat = np.tile(np.arange(repeats), len(keys))
    gaps, *measured = np.concatenate(results, axis=1).reshape(-1, repeat.size)
    columns = {
        "problem": encode_names(problems, grid["problems"]),
        "schedule": encode_names(schedules, grid["schedules"]),
        "average": encode_names(averages, grid["averages"]),
        "T": repeat_values(horizons),
        "repeat": repeat,
        "gap": gaps,
        **dict(zip(first.metrics, measured, strict=True)),
        "bound": repeat_values([bound for cell in cells for bound in _compute_bounds(cell)]),
        "seed": repeat + first.first_seed,
        "sampling": encode_names([first.sampling], [first.sampling]),
        "batch_size": repeat_values(np.int32(first.batch_size)),
        "version": encode_names([__version__], [__version__]),
    }
    return pd.DataFrame(columns, copy=False)
