"""Time to a given accuracy on one thread: `ts.solve` against LIBLINEAR, scikit-learn and Snap ML.

Each peer gets the smallest budget at which its model is accurate enough, found beforehand from the
known optimum, and data already in its own format. Our time covers checking the data and the proof.
The exit status is 1 if we take more than half the time of the fastest peer on any case.

    python bench/solvers.py hinge [--cases DIR] [--only NAME ...] [--peer-python PYTHON]
    python bench/solvers.py log_loss ...
    python bench/solvers.py methods ...     every method of ts.solve, against each other
    python bench/solvers.py proofs ...      the hinge to 1e-4 and 1e-8, against known optima
"""

import argparse
import math
import sys
import time
import warnings
from collections.abc import Iterator
from typing import Any

import numpy as np
from threadpoolctl import threadpool_limits

import harness
import tailsgd as ts
from external_peers import add_peer_python_option, check_peer
from solver_peers import ACCURACY, Case, calibrate_peers, make_peers

TARGET_RATIO = 2
METHODS = [
    *[("hinge", method) for method in ("auto", "dual", "lagrangian")],
    *[("log_loss", method) for method in ("auto", "newton", "tron", "lbfgs", "backtracking")],
]
MAX_ITERATIONS = 200


def generate_case(name: str) -> Case:
    if name == "text":
        X = harness.make_sparse_rows(40_000, 50_000, 80, np.float64)
    elif name == "short":
        X = harness.make_sparse_rows(100_000, 500, 15, np.float64)
    else:
        X = harness.make_dense_rows(50_000, 100, np.float64)
    return Case(X, harness.make_noisy_labels(X), 1 / X.shape[0])


def compare_with_peers(name: str, case: Case, options: argparse.Namespace) -> list[Any]:
    loss = options.task
    calls = calibrate_peers(
        case, loss, make_peers(case, loss, options.peer_python), options.peer_timeout
    )
    calls["ours"] = lambda: ts.solve(case.problem(loss), tol=ACCURACY[loss])
    results = harness.compare_timings(calls, options.repeats)
    ours, solution = results.pop("ours")
    assert solution.converged
    if not results:
        return [name, ours, "none converged", "", math.inf]
    fastest = min(results, key=lambda peer: results[peer][0])
    return [name, ours, fastest, results[fastest][0], results[fastest][0] / ours]


def compare_methods(name: str, case: Case, options: argparse.Namespace) -> Iterator[Any]:
    """Seconds to the accuracy, within a fixed number of iterations."""
    yield name
    for loss, method in METHODS:
        if method == "newton" and case.X.shape[1] > 5000:
            yield "too wide"
            continue
        problem, started = case.problem(loss), time.perf_counter()
        solution = ts.solve(problem, method, tol=ACCURACY[loss], max_iter=MAX_ITERATIONS)
        seconds = time.perf_counter() - started
        yield seconds if solution.converged else f"> {seconds:.2g}"


def compare_with_known_optima(name: str, case: Case, options: argparse.Namespace) -> Iterator[Any]:
    """Seconds to each proof. A proof must overlap the interval that the cases state, if any."""
    yield name
    known = options.cases.optima()[name] if options.cases else {}
    for fit_intercept, key in (False, "no_intercept"), (True, "free_intercept"):
        problem = ts.LinearProblem(case.X, case.y, alpha=case.alpha, fit_intercept=fit_intercept)
        lower, upper = known.get(key, (0, math.inf))
        for tol in 1e-4, 1e-8:
            started = time.perf_counter()
            solution = ts.solve(problem, tol=tol)
            yield time.perf_counter() - started
            assert solution.converged and solution.lower_bound <= upper and lower <= solution.value


def main() -> int:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("task", choices=[*ACCURACY, "methods", "proofs"])
    harness.add_cases_option(parser)
    parser.add_argument("--only", nargs="+", metavar="NAME", help="the cases to run")
    parser.add_argument(
        "--peer-timeout", type=float, default=10, help="seconds for one run of a peer"
    )
    parser.add_argument("--repeats", type=int, default=5)
    add_peer_python_option(parser)
    options = parser.parse_args()
    warnings.simplefilter("ignore")  # a budget is meant to stop a peer early
    threadpool_limits(1)

    def load_case(name: str) -> Case:
        if options.cases is None:
            return generate_case(name)
        return Case(*options.cases.load(name), options.cases.optima()[name]["alpha"])

    names = options.only or (
        options.cases.optima() if options.cases else ["text", "short", "dense"]
    )
    if options.task == "methods":
        header = ["case", *(f"{loss} {method}" for loss, method in METHODS)]
        harness.print_table(header, (compare_methods(n, load_case(n), options) for n in names))
        return 0
    if options.task == "proofs":
        header = ["case", "1e-4", "1e-8", "1e-4, intercept", "1e-8, intercept"]
        harness.print_table(
            header, (compare_with_known_optima(n, load_case(n), options) for n in names)
        )
        return 0
    if options.task == "hinge":
        options.peer_python = check_peer(options.peer_python, "snapml")
    rows = [compare_with_peers(name, load_case(name), options) for name in names]
    harness.print_table(["case", "tailsgd (s)", "fastest peer", "its time (s)", "ratio"], rows)
    return int(any(row[-1] < TARGET_RATIO for row in rows))


if __name__ == "__main__":
    sys.exit(main())
