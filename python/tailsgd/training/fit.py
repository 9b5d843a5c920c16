"""The one training path, for every estimator, command and source."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from ..data.arrays import name_columns
from ..data.source import DataSource
from ..models.linear import LinearModel
from ..objectives.objective import L2Penalty, Objective
from ..solvers.base import DEFAULT_MAX_ITER, FitOptions, Solver, Start, Status
from ..solvers.exact import ExactSolver
from ..solvers.stochastic.solver import SGDSolver, fit_block
from ..utils.limits import check_model_memory
from ..utils.progress import open_progress_bar
from ..utils.state import State
from ..utils.validation import Floats
from .checkpoint import Checkpoint
from .selection import requires_sgd, select_solvers
from .tracker import Callback, ConvergenceTracker, EarlyStopping

_FAILURES = {  # the cause and the remedy
    Status.MAX_ITER: ("its limit", "Raise max_iter or tol"),
    Status.PLATEAU: ("a plateau", "Raise tol or alpha, or scale the columns"),
    Status.PRECISION_LIMIT: ("the limit of rounding", "Raise tol or alpha, or scale X and y"),
}


@dataclass(frozen=True, eq=False)
class FitResult:
    """The model has the objective, the gap, the status and the solver's name."""

    model: LinearModel
    row_count: int
    alphas: list[float]  # of each model
    warning: str | None = None
    duals: list[Floats] | None = None
    trace: Floats | None = None  # as in the last Iterate


def fit_linear_model(
    objective: Objective,
    source: DataSource,
    options: FitOptions,
    *,
    start: Start = Start(),  # noqa: B008 (it is immutable)
    callback: Callback | None = None,
    early_stopping: EarlyStopping | None = None,
    checkpoint: Checkpoint | None = None,
    poll: Callable[[], object] | None = None,
) -> FitResult:
    """Runs solvers in turn until the duality gap proves `options.tol`, or no solver is left.

    `poll` is called now and then, and can end the fit by raising an exception.
    """
    original, options = source, replace(options, solver="sgd") if early_stopping else options
    with name_columns(source.feature_names):
        source, start = _transform(objective, source, options, start)
    tracker = ConvergenceTracker(objective, source, options, callback, early_stopping)
    state = checkpoint.load() if checkpoint else {}
    solvers = select_solvers(objective, source, options, resumes_sgd="counters" in state)
    if source.coordinates.origin and "solver_count" not in state:
        state = {}  # format 1 did not center the rows, and made no progress on such data
    if state:
        solvers = solvers[-int(state.get("solver_count", len(solvers))) :]
        tracker.restore(state)

    total = options.max_iter if options.tol is None else None
    with name_columns(original.feature_names), open_progress_bar(total, " iterations") as advance:

        def report_progress(count: int) -> None:
            advance(count, f"gap {tracker.history[-1].gap.max():.2g}" if tracker.history else "")
            if poll:
                poll()

        for index, solver in enumerate(solvers):
            solver.is_observed, solver.report_progress = callback is not None, report_progress
            if isinstance(solver, SGDSolver):
                solver.starts_short = early_stopping is not None
            elif isinstance(solver, ExactSolver) and options.max_iter:  # it yields only at its end
                solver.max_iter = options.max_iter - tracker.iteration_count
            if checkpoint:
                _attach_checkpoint(checkpoint, tracker, solver, len(solvers) - index, bool(state))
            if not state:
                tracker.start_solver()
            status, is_final = _run_solver(solver, tracker, start, state)
            if is_final:
                break
            state = {}
    return _make_result(objective, original, options, tracker, tracker.finish(status))


def _transform(
    objective: Objective, source: DataSource, options: FitOptions, start: Start
) -> tuple[DataSource, Start]:
    """The source and the start in the solvers' coordinates."""
    model_count = len(objective.penalties) * len(source.encoding.targets)
    check_model_memory(source.feature_count, model_count, 8)
    centers = objective.fit_intercept and options.schedule is None  # a schedule is followed exactly
    drops_columns = start.vectors is None and objective.domain.keeps_zeros
    source = source.transform(centers=centers, drops_columns=drops_columns)
    if (vectors := start.vectors) is not None:
        intercept = source.coordinates.origin.shift_intercepts(vectors, vectors[:, -1], 1)
        vectors = np.c_[vectors[:, :-1], intercept * objective.fit_intercept]
        return source, start._replace(vectors=vectors)
    if not source.is_local:
        # The mean of the blocks' own models is close if the blocks are alike, else dropped.
        local = replace(objective, penalties=(L2Penalty(objective.list_models(source)[0].alpha),))
        (sums,) = source.map_reduce(fit_block, local, source.encoding, options)
        return source, Start(sums / source.total_weight)
    return source, start


def _attach_checkpoint(
    checkpoint: Checkpoint,
    tracker: ConvergenceTracker,
    solver: Solver,
    solver_count: int,
    is_resumed: bool,
) -> None:
    """`solver_count` counts this solver and those after it."""

    def get_tracker_state() -> State:
        return tracker.get_state() | {"solver_count": np.array(solver_count)}

    solver.save_state = lambda: checkpoint.offer(lambda: get_tracker_state() | solver.get_state())
    if not is_resumed and not solver.has_rounds:  # an exact solver resumes from its beginning
        checkpoint.offer(get_tracker_state)


def _run_solver(
    solver: Solver, tracker: ConvergenceTracker, start: Start, state: State
) -> tuple[Status, bool]:
    """The reason why the solver stopped, and whether that ends the fit."""
    if tracker.latest is not None and not solver.has_rounds:
        start = Start(tracker.latest.vectors)
    for iterate in solver.iterate(start, tracker.latest, state):
        if status := tracker.update(iterate):
            return status, True
        if tracker.has_plateaued(solver):
            return Status.PLATEAU, False
    if solver.options.max_iter is None and tracker.iteration_count >= DEFAULT_MAX_ITER:
        return Status.MAX_ITER, True
    return solver.end_status, False


def _make_result(
    objective: Objective,
    source: DataSource,
    options: FitOptions,
    tracker: ConvergenceTracker,
    status: Status,
) -> FitResult:
    latest, record = tracker.latest, tracker.history[-1]
    assert latest is not None
    model = LinearModel(*tracker.get_model(), objective.loss_name, source.encoding.labels)
    model.objective, model.gap, model.n_iter = record.objective, record.gap, record.epoch
    model.history, model.status, model.solver = tracker.history, status.value, latest.solver_name
    model.feature_names, model.index_base = source.feature_names, source.index_base
    warning = _format_warning(model, options, tracker) if status in _FAILURES else None
    alphas = [spec.alpha for spec in tracker.models]
    return FitResult(model, source.row_count, alphas, warning, latest.duals, latest.trace)


def _format_warning(model: LinearModel, options: FitOptions, tracker: ConvergenceTracker) -> str:
    unproven = np.flatnonzero(tracker.find_unproven())
    worst = unproven[np.argmax(np.minimum(model.gap / model.objective, 1)[unproven])]
    subject, gap = "the objective", model.gap[worst]
    if model.classes is not None and len(model.classes) > 2:
        others = f" (one of {len(unproven)} unproven models)" * (len(unproven) > 1)
        subject += f" of class {model.classes.tolist()[worst % len(model.classes)]!r}{others}"
    if len({spec.alpha for spec in tracker.models}) > 1 and options.solver != "exact":
        subject += f" at alpha={tracker.models[worst].alpha:g}"
    cause, remedy = _FAILURES[Status(model.status)]
    if options.schedule is not None:
        remedy += ", or set learning_rate='auto'"
    elif model.solver == "sgd" and requires_sgd(options):
        remedy += ", or use solver='auto' with the default average and batch_size"
    unit = ("epoch" if model.solver == "sgd" else "iteration") + "s" * (model.n_iter != 1)
    proof = f"a proven gap of {gap:.3g}" if gap < np.inf else "no lower bound"
    return (
        f"the fit stopped at {cause} after {model.n_iter:,} {unit}, short of tol={options.tol:g}: "
        f"{subject} is {model.objective[worst]:.6g}, with {proof}. {remedy}"
    )
