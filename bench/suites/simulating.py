"""Runs on an oracle, against loops that Numba has already compiled."""

import functools
from functools import partial
from typing import Any

import tailsgd as ts
from lab_peers import CASES, make_horizons, make_numba_loops, make_peer_call
from tailsgd import lab

from . import OURS, Benchmarks, Calls

ORACLE, GRADIENT = CASES["AbsQuadratic"]
AVERAGES = {"suffix": ts.Suffix(0.5), "uniform": ts.Uniform()}


@functools.cache
def compile_loops() -> dict[str, Any]:
    pair = make_numba_loops(GRADIENT, ORACLE.domain.lower, ORACLE.domain.upper)
    for loop in pair:
        make_peer_call(loop, ORACLE, [2], 1)()
    return dict(zip(("Numba, scalar", "Numba, lanes"), pair, strict=True))


def prepare_run(steps: int) -> Calls:
    ours = partial(ts.sgd, ORACLE, steps, averages=AVERAGES)
    return {OURS: ours} | {
        name: make_peer_call(loop, ORACLE, [steps], 1) for name, loop in compile_loops().items()
    }


def prepare_experiment(steps: int, repeats: int = 1000) -> Calls:
    horizons = make_horizons(1 << steps.bit_length() - 1)
    ours = partial(lab.experiment, ORACLE, horizons=horizons, repeats=repeats, n_jobs=1)
    return {OURS: ours} | {
        n: make_peer_call(loop, ORACLE, horizons, repeats) for n, loop in compile_loops().items()
    }


def make_benchmarks(row_count: int) -> Benchmarks:
    yield "ts.sgd on an oracle", partial(prepare_run, 10 * row_count)
    yield "lab.experiment", partial(prepare_experiment, row_count)
