"""The choice of solvers. Costs are counted, never timed, so a fit does not depend on the load."""

from ..data.source import DataSource
from ..domains import Ball, Unconstrained
from ..objectives.objective import Objective
from ..solvers.base import FitOptions, Solver
from ..solvers.batch import LBFGSSolver, NewtonSolver
from ..solvers.exact import BallSolver, ExactSolver
from ..solvers.stochastic.solver import SGDSolver

_MIN_SGD_ENTRIES = 2 * 10**6  # below this, SGD's fixed costs exceed a whole exact solve
_MAX_WIDE_STIFFNESS, _MAX_NARROW_STIFFNESS = 0.3, 12
_MIN_NARROW_ROWS_PER_FEATURE = 200
_SGD_EPOCH_BUDGET, _WIDE_DOMAIN_EPOCH_BUDGET = 16, 256
_MAX_HESSIAN_ORDER, _MAX_HESSIAN_ENTRIES = 2048, 2**25  # the second over all models
_MAX_HESSIAN_COST = 4  # in passes; L-BFGS goes first where a Hessian costs more
_NEWTON_PASS_COUNT = 15
_MIN_RESTART_TOL, _MAX_RESTART_ORDER = 1e-6, 512
_PASS_OVERHEAD, _REMOTE_PASS_OVERHEAD = 1e5, 3e7  # nanoseconds


def requires_sgd(options: FitOptions) -> bool:
    """Whether the options name an algorithm, and not only a tolerance."""
    settings = options.average, options.schedule, options.batch_size
    return options.solver == "sgd" or options.tol is None or any(x is not None for x in settings)


def select_solvers(
    objective: Objective, source: DataSource, options: FitOptions, resumes_sgd: bool = False
) -> list[Solver]:
    """The solvers to try in turn, each from the model of the one before."""
    settings = objective, source, options
    if source.is_local and requires_sgd(options):
        return [SGDSolver(*settings)]
    min_alpha = min(model.alpha for model in objective.list_models(source))
    solvers: list[Solver]
    if source.rows is not None and isinstance(objective.domain, Ball):
        solvers = [BallSolver(*settings)]
    elif source.rows is not None and isinstance(objective.domain, Unconstrained) and min_alpha:
        solvers = [ExactSolver(*settings)]
    else:
        solvers = _select_batch_solvers(*settings)
    if options.solver == "auto" and source.is_local:
        # A step of L-BFGS in a domain costs many epochs.
        is_costly = type(solvers[0]) is LBFGSSolver and objective.domain != Unconstrained()
        if is_costly or resumes_sgd or _can_sgd_win(source, min_alpha):
            budget = _WIDE_DOMAIN_EPOCH_BUDGET if is_costly else _SGD_EPOCH_BUDGET
            budget = min(budget, (options.max_iter or 4 * budget) // 4 or 1)
            solvers.insert(0, SGDSolver(*settings, budget))
    # Narrow smoothing can stall a solver on a kink, and a new one starts with wide smoothing.
    may_restart = options.solver in ("auto", "exact") and (options.tol or 0) >= _MIN_RESTART_TOL
    if may_restart and min_alpha and source.feature_count <= _MAX_RESTART_ORDER:
        solvers.append(NewtonSolver(*settings))
    return solvers


def _can_sgd_win(source: DataSource, alpha: float) -> bool:
    """Whether SGD should prove the default tol in a few epochs, which saves per-row state.

    The epochs that its own bound needs grow with the stiffness E‖x − E x‖²/(alpha·n). With many
    rows a feature, SGD is accurate far sooner than that, and a few Newton passes prove it.
    """
    sample = source.get_sample()
    entry_count = sample.matrix.entries * source.row_count / sample.matrix.rows
    if entry_count < _MIN_SGD_ENTRIES or not alpha:
        return False
    is_narrow = source.row_count >= _MIN_NARROW_ROWS_PER_FEATURE * source.feature_count
    stiffness = sample.native.estimate_row_variance() / (alpha * source.row_count)
    return stiffness <= (_MAX_NARROW_STIFFNESS if is_narrow else _MAX_WIDE_STIFFNESS)


def _select_batch_solvers(
    objective: Objective, source: DataSource, options: FitOptions
) -> list[Solver]:
    lbfgs, order = LBFGSSolver(objective, source, options), source.feature_count
    if order > _MAX_HESSIAN_ORDER or len(lbfgs.models) * order**2 > _MAX_HESSIAN_ENTRIES:
        return [lbfgs]
    # In rough nanoseconds. A product of two entries costs ten times less in dense storage.
    entries = source.statistics.row_nonzero_count
    overhead = _PASS_OVERHEAD if source.is_local else _REMOTE_PASS_OVERHEAD
    pass_cost = source.row_count * (10 + 2 * entries) + overhead
    factoring_cost = order**2 * (10 + order / 80)
    hessian_cost = source.row_count * min(0.02 * order**2, 0.2 * entries**2) + factoring_cost
    lbfgs.max_iter = int(_NEWTON_PASS_COUNT * hessian_cost / pass_cost)
    newton = NewtonSolver(objective, source, options)
    return [lbfgs, newton] if hessian_cost > _MAX_HESSIAN_COST * pass_cost else [newton]
