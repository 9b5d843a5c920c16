"""Tightens the lower bound of an SGD fit in O(d) memory, without changing its model.

The tangents that SGD collects give a loose bound where their noise is large beside alpha, as on
unscaled columns. A bound from any solver holds for any model, so a batch solver refines a copy.
"""

import numpy as np

from ...utils.validation import Floats
from ..base import Solver, is_proven
from ..batch import LBFGSSolver, NewtonSolver

_MAX_NEWTON_FEATURES = 512
_MAX_WEIGHT_COUNT = 2**18  # of the models that are refined together
_MIN_PASS_BUDGET = 250
# SGD's own bound gets about as many epochs as refining it would cost.
_MIN_SMOOTH_EPOCHS, _MIN_KINKED_EPOCHS, _MIN_LBFGS_EPOCHS = 8, 16, 64
_TOL_FRACTION = 0.1  # to which the bound is refined, unless it proves the model sooner


class Certifier:
    def __init__(self, sgd: Solver) -> None:
        feature_count = sgd.source.feature_count
        kind = NewtonSolver if feature_count <= _MAX_NEWTON_FEATURES else LBFGSSolver
        self._batch, self._sgd = kind(sgd.objective, sgd.source, sgd.options), sgd
        weight_count = feature_count ** (2 if kind is NewtonSolver else 1)
        self._group_size = _MAX_WEIGHT_COUNT // weight_count + 1
        is_smooth = sgd.objective.loss.smoothness < np.inf
        newton_epochs = _MIN_SMOOTH_EPOCHS if is_smooth else _MIN_KINKED_EPOCHS
        self.min_epoch_count = newton_epochs if kind is NewtonSolver else _MIN_LBFGS_EPOCHS
        self.is_tight = np.zeros(len(sgd.models), bool)  # whether refining again would gain nothing

    def tighten(self, vectors: Floats, objective: Floats, bounds: Floats, epoch_count: int) -> None:
        """Raises `bounds` in place."""
        tol = self._sgd.options.tol or 0.0
        indices = np.flatnonzero(~self.is_tight & ~is_proven(objective, bounds, tol)).tolist()
        for begin in range(0, len(indices), self._group_size):
            group = indices[begin : begin + self._group_size]
            solvers = self._batch.make_solvers(group, vectors, _TOL_FRACTION * tol)
            for _ in range(_MIN_PASS_BUDGET + epoch_count):
                self._batch.run_pass(solvers)
                self._sgd.report_progress(0)
                for k, solver in list(solvers.items()):
                    bounds[k] = max(bounds[k], solver.lower_bound)
                    self.is_tight[k] = is_proven(solver.objective, bounds[k], _TOL_FRACTION * tol)
                    is_enough = self.is_tight[k] or is_proven(objective[k], bounds[k], tol)
                    if is_enough or solver.is_stalled:
                        del solvers[k]
                if not solvers:
                    break
