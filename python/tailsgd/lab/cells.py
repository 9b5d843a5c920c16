"""A cell of an experiment: all repeats of one problem with one schedule, read at its horizons."""

import hashlib
import re
import threading
import time
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import CancelledError, ThreadPoolExecutor
from dataclasses import dataclass
from functools import partial
from itertools import groupby
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from .. import __version__, _core
from ..averages import Average, Readings
from ..io.atomic import atomic_write
from ..objectives.problem import RunSettings
from ..oracles.base import Problem, split_repeats
from ..schedules import Schedule
from ..utils.progress import open_progress_bar
from ..utils.validation import Floats

type Metric = Callable[[Floats], ArrayLike]

# Only the main thread receives SIGINT, so the others run in slices of about this duration.
_SLICE_SECONDS = 0.01
_SLICE_GROWTH = 4


class Output(NamedTuple):
    horizon: int
    name: str
    average: Average


@dataclass(frozen=True)
class Cell:
    problem_name: str
    schedule_name: str
    problem: Problem
    schedule: Schedule
    outputs: Sequence[Output]  # in order of horizon
    metrics: Mapping[str, Metric]
    sampling: str
    batch_size: int
    first_seed: int
    repeats: int

    @property
    def horizon(self) -> int:
        return self.outputs[-1].horizon

    def run(self, group: range, on_steps: Callable[[int], None]) -> Floats:
        """F and then each metric, for each output and each repeat of the group: a 3D array."""
        readings = Readings()
        indices = [readings.add(output.average, output.horizon) for output in self.outputs]
        problem, seed = self.problem, self.first_seed + group.start
        schedule = self.schedule.native(problem.strong_convexity, self.horizon)
        settings = problem.domain, problem.start, self.sampling, self.batch_size, seed, len(group)
        runs = problem.start_runs(RunSettings(schedule, readings.native(), *settings))
        results = np.empty((1 + len(self.metrics), len(self.outputs), len(group)))
        step, slice_steps = 0, 1
        for horizon, outputs in groupby(enumerate(self.outputs), lambda x: x[1].horizon):
            while step < horizon:
                steps, start_time = min(slice_steps, horizon - step), time.perf_counter()
                runs.advance(steps)
                if time.perf_counter() - start_time < _SLICE_SECONDS:
                    slice_steps = max(slice_steps, _SLICE_GROWTH * steps)
                step += steps
                on_steps(steps * len(group))
            for i, _ in outputs:
                self._measure(runs.read(indices[i]), horizon, results[:, i])
            for index in readings.finished_at(horizon):
                runs.release(index)
        return results

    def _measure(self, points: Floats, step: int, out: Floats) -> None:
        if not np.isfinite(np.einsum("ij,ij", points, points)):
            raise _core.DivergenceError(
                f"{self.problem_name} diverged with {self.schedule_name}: an iterate overflowed by "
                f"step {step}; use smaller step sizes"
            )
        out[0] = self.problem.values(points)
        if np.isnan(out[0]).any():
            raise ValueError(f"the value of {self.problem_name} is NaN at step {step}")
        for row, (name, metric) in enumerate(self.metrics.items(), 1):
            measured = np.asarray(metric(points.copy()), np.float64)
            if measured.shape != (len(points),):
                raise ValueError(
                    f"the metric {name!r} must return one number for each row of its argument, "
                    f"but gave shape {measured.shape} for {points.shape}"
                )
            out[row] = measured


def _make_cache_path(directory: Path, cell: Cell) -> Path:
    description = re.sub(r" at 0x[0-9a-f]+", "", f"{__version__} {cell!r}")
    return directory / f"{hashlib.sha256(description.encode()).hexdigest()[:32]}.npy"


def _load_results(directory: Path, cell: Cell) -> Floats | None:
    """Data and functions have no reliable hash, so the first repeat is rerun to validate a file."""
    try:
        stored = np.load(_make_cache_path(directory, cell))
    except FileNotFoundError, ValueError, EOFError:  # absent or corrupt
        return None
    if stored.shape[2:] != (cell.repeats,):
        return None
    first = cell.run(range(1), lambda step_count: None)
    return stored if np.array_equal(stored[..., :1], first, equal_nan=True) else None


def run_cells(
    cells: Sequence[Cell], thread_count: int, cache_directory: Path | None, progress: bool
) -> list[Floats]:
    """Each cell's results. Groups of repeats, from any cell, are the threads' tasks."""
    results: list[Any] = [cache_directory and _load_results(cache_directory, c) for c in cells]
    pending = {i: cell for i, cell in enumerate(cells) if results[i] is None}
    total_step_count = sum(cell.horizon * cell.repeats for cell in pending.values())
    cancelled = threading.Event()

    def on_steps(step_count: int) -> None:
        if cancelled.is_set():
            raise CancelledError
        if progress:
            advance_bar(step_count, "")

    def submit_tasks(cell: Cell) -> list[Callable[[], Floats]]:
        if thread_count == 1 or getattr(cell.problem, "calls_python", False):
            groups = split_repeats(cell.problem, cell.repeats)
            return [partial(cell.run, group, on_steps) for group in groups]
        groups = split_repeats(cell.problem, cell.repeats, thread_count)
        return [pool.submit(cell.run, group, on_steps).result for group in groups]

    pool = ThreadPoolExecutor(thread_count)
    with open_progress_bar(total_step_count, "step", large=True) as advance_bar:
        try:
            for i, tasks in [(i, submit_tasks(cell)) for i, cell in pending.items()]:
                results[i] = np.concatenate([task() for task in tasks], axis=2)
                tasks.clear()
                if cache_directory:
                    with atomic_write(_make_cache_path(cache_directory, cells[i])) as file:
                        np.save(file, results[i])
        finally:
            cancelled.set()
            pool.shutdown(cancel_futures=True)
    return results
