"""Newton's method and L-BFGS from whole passes: for any source, domain and alpha."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from .. import _core
from ..data.arrays import Rows
from ..data.labels import Target
from ..objectives.objective import Objective
from ..utils.limits import check_model_memory
from ..utils.state import State, prefix_state, select_state
from ..utils.validation import Floats
from .base import DEFAULT_MAX_ITER, Iterate, Solver, Start, Status

_BYTES_PER_WEIGHT = 450  # the BFGS pairs, the minorants, the request and the sums
_RESIDUAL_SCALE = 2  # in deviations of the targets, so that most rows start with curvature


class LBFGSSolver(Solver):
    """All unfinished models share each pass. The engine's BatchSolver has the method."""

    name, end_status = "lbfgs", Status.PLATEAU

    def iterate(self, start: Start, previous: Iterate | None, state: State) -> Iterator[Iterate]:
        check_model_memory(self.source.feature_count, len(self.models), _BYTES_PER_WEIGHT)
        vectors = self.make_baseline() if start.vectors is None else start.vectors
        if previous is None and start.vectors is not None:
            vectors = self.drop_poor_starts(vectors, 1)
        indices = state["indices"].tolist() if "indices" in state else self.find_unproven(previous)
        self._solvers = self.make_solvers(indices, vectors, self.relative_tolerance)
        self._pass_count = int(state.get("pass_count", 0))
        for k, solver in self._solvers.items() if self._pass_count else ():
            solver.restore(select_state(state, f"model{k}."))
        iterate = previous or Iterate(self.name, 1, vectors, *np.zeros((2, len(vectors))))
        max_iter = self.max_iter or self.options.max_iter or DEFAULT_MAX_ITER
        while self._pass_count < max_iter and self._solvers:
            self.run_pass(self._solvers)
            self._pass_count += 1
            vectors, objective, bounds = (array.copy() for array in iterate[2:5])
            for k, solver in self._solvers.items():
                vectors[k], objective[k] = solver.model, solver.objective
                bounds[k] = max(bounds[k], solver.lower_bound)
            self.report_progress(1)
            yield (iterate := Iterate(self.name, 1, vectors, objective, bounds))
            unproven = [k for k in self.find_unproven(iterate) if k in self._solvers]
            self._solvers = {k: s for k in unproven if not (s := self._solvers[k]).is_stalled}
            if self.save_state:
                self.save_state()

    def make_solvers(
        self, indices: Sequence[int], vectors: Floats, tolerance: float
    ) -> dict[int, _core.solvers.BatchSolver]:
        objective, statistics = self.objective, self.source.statistics
        residual_scale = _RESIDUAL_SCALE * objective.compute_target_scale(self.source)[1]
        scales = statistics.squared_norm_sum / statistics.total_weight, residual_scale or 1
        settings = (
            objective.fit_intercept,
            objective.domain.native(),
            self.name == "newton",
            tolerance,
        )
        return {
            k: _core.solvers.BatchSolver(
                objective.loss, model.alpha, *settings, model.total_weight, *scales, vectors[k]
            )
            for k, model in ((k, self.models[k]) for k in indices)
        }

    def run_pass(self, solvers: dict[int, _core.solvers.BatchSolver]) -> None:
        requests = [(self.models[k].target, solver.get_request()) for k, solver in solvers.items()]
        source = self.source
        sums = source.map_reduce(_compute_pass_sums, self.objective, requests, source.thread_count)
        for solver, own_sums in zip(solvers.values(), sums, strict=True):
            solver.update(own_sums)

    def get_state(self) -> State:
        state: State = {"pass_count": np.array(self._pass_count)}
        state["indices"] = np.array([*self._solvers], int)
        for k, solver in self._solvers.items():
            state |= prefix_state(solver.state(), f"model{k}.")
        return state


class NewtonSolver(LBFGSSolver):
    name, end_status = "newton", Status.PRECISION_LIMIT


def _compute_pass_sums(
    rows: Rows, objective: Objective, requests: list[tuple[Target, Any]], thread_count: int
) -> list[Floats]:
    data, loss = rows.native, objective.loss
    return [_core.solvers.compute_pass_sums(data, loss, *x, thread_count) for x in requests]
