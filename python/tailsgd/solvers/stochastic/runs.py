"""The engine's SGD runs for a fit's models, in groups that advance on a thread each."""

from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from ... import _core
from ...averages import Readings
from ...objectives.objective import Objective
from ...utils.state import State, prefix_state, select_state
from ...utils.validation import Floats


class StepSchedule(NamedTuple):
    schedule: _core.Schedule
    metric: _core.sgd.Metric | None = None


class Runs:
    def __init__(
        self,
        objective: Objective,
        models: Sequence[tuple[float, float | None]],
        readings: Readings,
        feature_count: int,
        batch_size: int,
        group_count: int,
        is_float32: bool = False,
        by_feature: bool = False,
    ) -> None:
        """`models` has each one's alpha and positive class."""
        group_count = max(min(group_count, len(models)), 1)
        edges = [len(models) * group // group_count for group in range(group_count + 1)]
        self._groups = [slice(begin, end) for begin, end in pairwise(edges)]
        self.native: list[_core.sgd.LinearRun] = []
        for own in (models[group] for group in self._groups):
            layout = feature_count, is_float32, objective.loss, own, objective.fit_intercept
            is_by_feature = by_feature and len(own) >= 3  # fewer would leave most lanes idle
            settings = objective.domain.native(), readings.native(), batch_size, is_by_feature
            self.native.append(_core.sgd.LinearRun(*layout, *settings))

    def set_step_schedules(self, schedules: Sequence[StepSchedule]) -> None:
        for run, group in zip(self.native, self._groups, strict=True):
            own = schedules[group]
            own = own[:1] if all(schedule is own[0] for schedule in own) else own
            run.set_schedules([schedule for schedule, _ in own])
            if metrics := [metric for _, metric in own if metric]:
                run.set_metrics(metrics)

    def read(self, average: int | None) -> Floats:
        return _concatenate([run.read(average) for run in self.native])

    def assign(self, iterates: Floats) -> None:
        for run, group in zip(self.native, self._groups, strict=True):
            run.assign(iterates[group])

    def take_tangents(self) -> Floats:
        return _concatenate([run.take_tangents() for run in self.native])

    def get_state(self) -> State:
        state: State = {}
        for index, run in enumerate(self.native):
            state |= prefix_state(run.state(), f"run{index}.")
        return state

    def restore(self, state: State) -> None:
        for index, run in enumerate(self.native):
            run.restore(select_state(state, f"run{index}."))


def count_groups(state: State) -> int:
    """The group count of the runs that gave this state, which is 0 if it has none."""
    return sum(key.startswith("run") and key.endswith(".raw") for key in state)


def _concatenate(parts: list[Floats]) -> Floats:
    return parts[0] if len(parts) == 1 else np.concatenate(parts)
