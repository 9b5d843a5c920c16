"""Dual coordinate ascent and Newton's method, on rows in memory. cpp/tailsgd/solvers has both."""

import math
from collections.abc import Iterator
from typing import Any

import numpy as np

from .. import _core
from ..domains import Ball
from ..objectives.objective import ModelSpec
from ..utils.limits import check_model_memory
from ..utils.state import State
from ..utils.validation import Floats
from .base import DEFAULT_MAX_ITER, Iterate, Solver, Start

_METHODS = _core.solvers.Method.__members__
# A finished model is held three times. A running solver has 14 such vectors, and 16 for the rows.
_BYTES_PER_RESULT, _BYTES_PER_SOLVER, _BYTES_PER_ROW = 24, 112, 128
_MAX_MULTIPLIER_COUNT = 100
_SHRINKAGE = 1e-3  # of a start on the sphere, for a finite difference


class ExactSolver(Solver):
    """Needs alpha > 0, and ignores the domain. Threads take a model each."""

    def iterate(self, start: Start, previous: Iterate | None, state: State) -> Iterator[Iterate]:
        indices, thread_count = self.find_unproven(previous), self.options.thread_count
        running_count = len(indices) if self.is_observed else min(thread_count, len(indices))
        self._check_input(running_count)
        starts = [None] * len(self.models) if start.vectors is None else start.vectors
        settings = self.relative_tolerance, self.options.keeps_duals
        jobs = [
            self._make_job(self.models[k], starts[k], start.duals and start.duals[k], *settings)
            for k in indices
        ]
        done_count = 0
        while not all(job.is_finished for job in jobs):
            count = 1 if self.is_observed else 2**62
            _core.solvers.advance_jobs(jobs, count, thread_count, lambda _: self.report_progress(1))
            tables = [job.history for job in jobs]
            steps = np.arange(done_count, max(map(len, tables)))  # finished models repeat a row
            trace = np.array([table.take(steps, 0, mode="clip") for table in tables]).T
            trace[1] /= min(thread_count, len(jobs))
            vectors, duals = np.array([job.model for job in jobs]), None
            if previous is not None and len(jobs) < len(self.models):
                vectors, own_vectors, own_trace = previous.vectors.copy(), vectors, trace
                trace = np.zeros((4, len(steps), len(self.models)))
                trace[2], trace[3] = previous.objective, previous.lower_bound
                vectors[indices], trace[:, :, indices] = own_vectors, own_trace
            elif self.options.keeps_duals:
                duals = [job.duals for job in jobs]
            name, done_count = self._get_name(jobs), int(steps[-1]) + 1
            count = len(steps) - int(steps[0] == 0)
            yield Iterate(name, count, vectors, trace[2, -1], trace[3, -1], False, trace, duals)

    def _check_input(self, running_count: int) -> None:
        assert self.source.rows is not None
        self.source.rows.matrix.check_finite(self.options.thread_count)
        feature_count, model_count = self.source.feature_count, len(self.models)
        solver_bytes = _BYTES_PER_SOLVER + _BYTES_PER_ROW * self.source.row_count // feature_count
        weight_bytes = _BYTES_PER_RESULT + solver_bytes * running_count // model_count
        check_model_memory(feature_count, model_count, weight_bytes)
        self._negligible_value = self.objective.compute_negligible_value(self.source)

    def _make_job(
        self, model: ModelSpec, start: Any, duals: Any, tolerance: float, keeps_duals: bool
    ) -> _core.solvers.ExactJob:
        assert self.source.rows is not None
        return _core.solvers.ExactJob(
            *(self.source.rows.native, self.objective.loss, model.target, model.alpha),
            *(self.objective.fit_intercept, _METHODS.get(self.options.solver, _METHODS["auto"])),
            *(tolerance, self._negligible_value, self.max_iter or DEFAULT_MAX_ITER),
            *(start, duals, keeps_duals),
        )

    @staticmethod
    def _get_name(jobs: list[_core.solvers.ExactJob]) -> str:
        return "dual" if all(job.method == _METHODS["dual"] for job in jobs) else "newton"


class BallSolver(ExactSolver):
    """Searches for the multiplier λ of a Ball, which adds to alpha. An iteration is one solve.

    Within the ball F ≥ F + (λ/2)·(‖w‖² − radius²), so each solve gives a lower bound, and its
    projection a feasible point. log ‖w‖ falls smoothly with log(alpha + λ), which suits secants.
    """

    def iterate(self, start: Start, previous: Iterate | None, state: State) -> Iterator[Iterate]:
        self._check_input(len(self.models))
        vectors = self.make_baseline()
        baseline = self.objective.evaluate(self.source, self.models, vectors)
        if start.vectors is not None:
            vectors = self.drop_poor_starts(np.array([*map(self._project, start.vectors)]), 1)
        objective = self.objective.evaluate(self.source, self.models, vectors)
        iterate = Iterate("newton", 0, vectors, objective, np.zeros(len(vectors)))
        unproven = self.find_unproven(previous)
        searches = {k: self._search(self.models[k], baseline[k], vectors[k]) for k in unproven}
        yield iterate
        while results := {
            k: result
            for k in self.find_unproven(iterate)
            if k in searches and (result := next(searches[k], None))
        }:
            vectors, objective, bounds = (array.copy() for array in iterate[2:5])
            for k, (_, w, value, bound) in results.items():
                bounds[k] = max(bounds[k], bound)
                if value < objective[k]:
                    vectors[k], objective[k] = w, value
            name = self._get_name([job for job, *_ in results.values()])
            self.report_progress(1)
            yield (iterate := Iterate(name, 1, vectors, objective, bounds))

    def _poll(self, _: int) -> None:
        self.report_progress(0)

    def _project(self, vector: Floats) -> Floats:
        return np.append(self.objective.domain.project(vector[:-1]), vector[-1])

    def _search(
        self, model: ModelSpec, baseline: float, w: Floats
    ) -> Iterator[tuple[_core.solvers.ExactJob, Floats, float, float]]:
        ball = self.objective.domain
        assert isinstance(ball, Ball)
        # (alpha/2)·‖w‖² ≤ F(baseline), so the upper penalty keeps w inside.
        lower, radius, tolerance = model.alpha, ball.radius, self.relative_tolerance / 4
        upper = max(min(2 * float(baseline) / radius / radius, 1e300), lower)
        alpha, last_point, duals = lower or upper, None, None
        if np.hypot.reduce(w[:-1]) > (1 - _SHRINKAGE) * radius:  # λ is then −F′(radius)/radius
            shrunk = np.append((1 - _SHRINKAGE) * w[:-1], w[-1])
            rise = np.diff(self.objective.evaluate(self.source, [model] * 2, np.array([w, shrunk])))
            multiplier = max(float(rise[0]) / _SHRINKAGE / radius / radius, 0)
            alpha = min(lower + multiplier, upper) or upper
        nearest: dict[bool, Floats] = {}  # the latest solutions outside (True) and inside the ball
        for count in range(1, _MAX_MULTIPLIER_COUNT):
            job = self._make_job(model._replace(alpha=alpha), w, duals, tolerance, True)
            _core.solvers.advance_jobs([job], 2**62, self.options.thread_count, self._poll)
            w, duals, (*_, penalized_value, bound) = job.model, job.duals, job.history[-1]
            norm = float(np.linalg.norm(w[:-1]))
            nearest[norm > radius] = w
            point = _cross_sphere(nearest[False], nearest[True], radius) if len(nearest) > 1 else w
            point = self._project(point)
            value = self.objective.evaluate(self.source, [model], point[None])[0]
            yield job, point, value, bound - (alpha - model.alpha) / 2 * radius * radius

            tolerance = self.relative_tolerance / 4 * min(value / (penalized_value or 1), 1)
            lower, upper = (alpha, upper) if norm > radius else (lower, alpha)
            if upper <= lower * (1 + 1e-14):
                return
            x, excess = math.log(alpha), math.log(max(norm / radius, 1e-300))
            alpha = math.sqrt(lower) * math.sqrt(upper) or upper / 10
            may_skip_bisection = count % 4 != 3  # bisection ensures progress
            if last_point and last_point[1] != excess and may_skip_bisection:
                secant = x - excess * (x - last_point[0]) / (excess - last_point[1])
                if math.log(lower or upper / 100) < secant < math.log(upper):
                    alpha = math.exp(secant)
            last_point = x, excess


def _cross_sphere(inside: Floats, outside: Floats, radius: float) -> Floats:
    """The point of the segment on the sphere. By convexity, it is as nearly optimal as the ends."""
    length = np.hypot.reduce((outside - inside)[:-1], initial=0)
    u, direction = inside[:-1] / radius, (outside - inside) / length
    along = u @ direction[:-1]
    return inside + radius * (math.sqrt(along * along + max(1 - u @ u, 0)) - along) * direction
