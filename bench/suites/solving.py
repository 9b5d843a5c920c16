"""The exact solvers, to an equal accuracy and with no intercept, and the objective itself."""

from functools import partial
from typing import Any

import numpy as np

import tailsgd as ts
from solver_peers import ACCURACY, Case, calibrate_peers, make_numpy_objective, make_peers

from . import LOSSES, OURS, REGRESSION, STORAGES, Benchmarks, Calls, make_sample

PEER_TIMEOUT_FACTOR = 5  # a peer's timeout, as a multiple of our time


def make_case(storage: str, row_count: int, loss: str) -> Case:
    data = make_sample(storage, row_count, np.float64)
    return Case(data.X, data.get_labels(loss), 1 / row_count)


def add_peer_calls(ours: Any, case: Case, loss: str, peer_python: str | None) -> Calls:
    seconds = ts.solve(case.problem(loss), tol=ACCURACY[loss]).trace.seconds[-1]
    peers = make_peers(case, loss, peer_python)
    return {OURS: ours} | calibrate_peers(case, loss, peers, PEER_TIMEOUT_FACTOR * seconds + 0.1)


def prepare_fit(storage: str, row_count: int, loss: str, peer_python: str | None) -> Calls:
    case, kind = (
        make_case(storage, row_count, loss),
        ts.LinearSVR if loss in REGRESSION else ts.LinearSVM,
    )
    model = kind(loss, alpha=case.alpha, fit_intercept=False, tol=ACCURACY[loss])
    return add_peer_calls(partial(model.fit, case.X, case.y), case, loss, peer_python)


def prepare_solve(storage: str, row_count: int, loss: str, peer_python: str | None) -> Calls:
    case = make_case(storage, row_count, loss)
    return add_peer_calls(
        lambda: ts.solve(case.problem(loss), tol=ACCURACY[loss]), case, loss, peer_python
    )


def prepare_evaluation(storage: str, row_count: int, loss: str = "log_loss") -> Calls:
    case = make_case(storage, row_count, loss)
    w = np.random.default_rng(0).standard_normal(case.X.shape[1])
    return {
        OURS: partial(case.problem(loss).value_and_gradient, w),
        "NumPy": partial(make_numpy_objective(case, loss), w),
    }


def make_benchmarks(row_count: int, peer_python: str | None) -> Benchmarks:
    for storage in STORAGES:
        for loss in LOSSES:
            kind = "LinearSVR" if loss in REGRESSION else "LinearSVM"
            yield (
                f"{kind} {storage}, {loss}",
                partial(prepare_fit, storage, row_count, loss, peer_python),
            )
        yield f"solve {storage}", partial(prepare_solve, storage, row_count, "hinge", peer_python)
        yield f"value_and_gradient {storage}", partial(prepare_evaluation, storage, row_count)
