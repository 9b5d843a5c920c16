"""Projected SGD on any problem, with any number of averages from one pass."""

import contextlib
import math
import time
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from .. import _core
from ..averages import Average, Readings
from ..domains import Domain, DomainLike, as_domain
from ..objectives.problem import RunSettings
from ..schedules import InverseTime, Schedule, ScheduleLike, as_schedule
from ..utils import validation
from ..utils.validation import (
    MAX_BATCH_SIZE,
    Floats,
    check_choice,
    check_integer,
    check_vector,
    public,
)
from .trace import Trace
lazy from ..oracles.base import Problem


@dataclass(frozen=True, eq=False)
class RunConfig:
    """Everything but the problem that decides a run's result."""

    horizon: int
    schedule: Schedule
    averages: dict[str, Average]
    domain: Domain
    start: Floats
    sampling: str
    batch_size: int
    seed: int
    trace_steps: tuple[int, ...]
    rows: int | None


@public
@dataclass(frozen=True, eq=False)
class Run:
    """The outcome of `sgd`. It holds no data, and pickles.

    A run that stopped early has the averages whose windows have opened, over their iterates so
    far, and the `state` from which `resume` continues.
    """

    last: Floats
    averages: dict[str, Floats]
    trace: Trace = field(repr=False)
    steps: int
    seconds: float = field(repr=False)
    config: RunConfig = field(repr=False)
    state: dict[str, NDArray[Any]] | None = field(repr=False)

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"config": vars(self.config)}

    def __setstate__(self, state: dict[str, Any]) -> None:
        config = vars(state.pop("recipe")) if "recipe" in state else state["config"]  # format 1
        vars(self).update(state, config=RunConfig(**config))


def sgd(
    problem: Problem,
    steps: int | None = None,
    *,
    epochs: int | None = None,
    schedule: ScheduleLike = InverseTime(),  # noqa: B008 (it is frozen)
    averages: Mapping[str, Average] | None = None,
    domain: DomainLike = None,
    start: ArrayLike | None = None,
    sampling: str = "shuffle",
    batch_size: int = 1,
    seed: int = 0,
    trace: int | Iterable[int] | None = None,
    stop_after: int | None = None,
) -> Run:
    """Runs w ← Π(w − η_t·ĝ_t) for t = 1..T, exactly as written.

    Give T as `steps`, or as `epochs` over the problem's rows. `domain` and `start` default to the
    problem's own. `sampling` is "shuffle" (each row once an epoch), "iid" or "cyclic", and a step
    averages the gradients of `batch_size` rows.

    `trace` lists the steps at which to record the objective, or gives a number of steps to spread
    on a log scale. At step t, each average is the one that a run of t steps would report, or NaN
    where it would have none. `stop_after` ends the run early, for `resume` to finish.

    >>> import tailsgd as ts
    >>> problem = ts.LinearProblem([[1.0], [-1.0]], [1, -1], alpha=2.0)
    >>> run = ts.sgd(problem, steps=100, averages={"half": ts.Suffix(0.5)})
    >>> run.averages["half"].round(6)
    array([0.5])
    """
    if not hasattr(problem, "start_runs"):
        raise TypeError(f"expected a LinearProblem or an oracle, not {type(problem).__name__}")
    if not isinstance(averages, Mapping | None) or "last" in (averages or {}):
        raise TypeError('averages must map names other than "last" to averages')
    batch_size = check_integer("batch_size", batch_size, maximum=MAX_BATCH_SIZE)
    horizon = _resolve_horizon(steps, epochs, problem.rows, batch_size)
    start = problem.start if start is None else check_vector("start", start, problem.start.size)
    config = RunConfig(
        horizon=horizon,
        schedule=as_schedule(schedule),
        averages=dict(averages or {}),
        domain=problem.domain if domain is None else as_domain(domain),
        start=start.copy(),
        sampling=check_choice("sampling", sampling, ("shuffle", "iid", "cyclic")),
        batch_size=batch_size,
        seed=check_integer("seed", seed, minimum=0, maximum=2**64 - 1),
        trace_steps=_plan_trace_steps(trace, horizon),
        rows=problem.rows,
    )
    return _advance(problem, config, None, stop_after)


def resume(problem: Problem, run: Run, *, stop_after: int | None = None) -> Run:
    """Continues a run that stopped early. The result equals that of an uninterrupted run."""
    if not isinstance(run, Run):
        raise TypeError(f"expected the Run that sgd returned, not {type(run).__name__}")
    if run.state is None:
        raise ValueError(f"the run already took all of its {run.steps} steps")
    if (problem.rows, problem.start.size) != (run.config.rows, run.last.size):
        raise ValueError("the run was started on a problem of another shape")
    return _advance(problem, run.config, run, stop_after)


def _resolve_horizon(steps: Any, epochs: Any, row_count: int | None, batch_size: int) -> int:
    if (steps is None) == (epochs is None):
        raise TypeError("give the run's length as either steps or epochs")
    if epochs is not None:
        if row_count is None:
            raise ValueError("this problem has no rows to make epochs of: give steps")
        steps = -(-check_integer("epochs", epochs) * row_count // batch_size)
    return check_integer("steps", steps, maximum=validation.MAX_STEP_COUNT // batch_size)


def _plan_trace_steps(trace: int | Iterable[int] | None, horizon: int) -> tuple[int, ...]:
    if trace is None:
        return ()
    if not isinstance(trace, Iterable):
        points = check_integer("trace", trace, maximum=10**6)
        trace = np.geomspace(horizon, 1, points).round().astype(np.int64).clip(1, horizon)
    return tuple(sorted({check_integer("a trace step", step, maximum=horizon) for step in trace}))


def _advance(
    problem: Problem, config: RunConfig, paused: Run | None, stop_after: int | None
) -> Run:
    step_count, seconds = (paused.steps, paused.seconds) if paused else (0, 0.0)
    stop = config.horizon if stop_after is None else stop_after
    stop = check_integer("stop_after", stop, minimum=step_count + 1, maximum=config.horizon)

    readings = Readings()
    final = {name: readings.add(a, config.horizon) for name, a in config.averages.items()}
    traced: dict[int, dict[str, int | None]] = {t: {"last": None} for t in config.trace_steps}
    for step, outputs in traced.items():
        for name, average in config.averages.items():
            with contextlib.suppress(ValueError):  # the window does not fit in so few steps
                outputs[name] = readings.add(average, step)

    schedule = config.schedule.native(problem.strong_convexity, config.horizon)
    settings = config.domain, config.start, config.sampling, config.batch_size, config.seed
    runs = problem.start_runs(RunSettings(schedule, readings.native(), *settings))
    names = ["last", *config.averages]
    records: list[tuple[float, ...]] = []  # the seconds, and the objective under each of `names`
    if paused and paused.state:
        runs.restore(paused.state)
        records += zip(paused.trace.seconds, *(paused.trace[name] for name in names), strict=True)

    for step in sorted({stop, *(t for t in traced if step_count < t < stop)}):
        start_time = time.perf_counter()
        runs.advance(step - step_count)
        seconds, step_count = seconds + time.perf_counter() - start_time, step
        if step in traced:
            values = {name: problem.value(runs.read(i)[0]) for name, i in traced[step].items()}
            records.append((seconds, *(values.get(name, math.nan) for name in names)))
        if step < config.horizon:
            for index in readings.finished_at(step):
                runs.release(index)

    last = runs.read(None)[0]
    if not math.isfinite(float(np.einsum("i,i", last, last))):
        raise _core.DivergenceError(
            f"the run diverged: its iterate overflowed by step {stop}; use smaller step sizes"
        )
    opened = {name: index for name, index in final.items() if readings.has_opened(index, stop)}
    return Run(
        last=last,
        averages={name: runs.read(index)[0] for name, index in opened.items()},
        trace=_make_trace(config, records, names),
        steps=stop,
        seconds=seconds,
        config=config,
        state=runs.state() if stop < config.horizon else None,
    )


def _make_trace(config: RunConfig, records: list[tuple[float, ...]], names: list[str]) -> Trace:
    steps = np.array(config.trace_steps[: len(records)], np.int64)
    seconds, *values = np.array(records).reshape(len(records), len(names) + 1).T
    passes = steps.astype(np.float64) * (config.batch_size / (config.rows or math.nan))
    return Trace(steps, passes, seconds, dict(zip(names, values, strict=True)))
