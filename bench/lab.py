"""Experiments on one-dimensional oracles, on one core, against Numba and NumPy.

Every implementation reports the gaps of the last iterate, the half suffix and the uniform average
at the same horizons. Ours is the whole call of `lab.experiment`, table included.

    python bench/lab.py            speed
    python bench/lab.py --memory   peak memory as T grows
"""

import argparse
import resource
from collections.abc import Iterator
from typing import Any

import numpy as np

import tailsgd as ts
from harness import compare_timings, print_table
from lab_peers import CASES, make_horizons, make_numba_loops, make_numpy_loop, make_peer_call
from tailsgd import lab

SIZES = [(1000, 2**14), (10_000, 2**14), (100, 2**18)]  # repeats and steps


def measure_speed(names: list[str], with_slow_peers: bool) -> Iterator[list[Any]]:
    for name in names:
        oracle, gradient = CASES[name]
        limits = oracle.domain.lower, oracle.domain.upper
        scalar, lanes = make_numba_loops(gradient, *limits)
        loops = {"lanes": lanes}
        if with_slow_peers:
            loops |= {"scalar": scalar, "numpy": make_numpy_loop(gradient, *limits)}
        for loop in loops.values():
            make_peer_call(loop, oracle, [2], 1)()  # compiles it
        for repeats, steps in SIZES:
            horizons = make_horizons(steps)

            def ours(oracle: Any = oracle, horizons: Any = horizons, repeats: int = repeats) -> Any:
                table = lab.experiment(oracle, horizons=horizons, repeats=repeats, n_jobs=1)
                return table["gap"].to_numpy()

            calls = {
                key: make_peer_call(loop, oracle, horizons, repeats) for key, loop in loops.items()
            }
            results = compare_timings({"ours": ours, **calls}, 3 if with_slow_peers else 9)
            seconds, gaps = results.pop("ours")
            for _, theirs in results.values():
                check_agreement(gaps.reshape(-1, repeats), theirs.reshape(-1, repeats))
            ratios = [theirs / seconds for theirs, _ in results.values()]
            yield [name, repeats, steps, seconds * 1e3, seconds / (repeats * steps) * 1e9, *ratios]


def check_agreement(ours: Any, theirs: Any) -> None:
    error = np.sqrt((ours.var(axis=1) + theirs.var(axis=1)) / ours.shape[1])
    if not np.all(np.abs(ours.mean(axis=1) - theirs.mean(axis=1)) < 5 * error):
        raise SystemExit("the implementations' mean gaps disagree")


def measure_memory() -> Iterator[list[Any]]:
    for steps in 10**3, 10**5, 10**7:
        lab.experiment(ts.oracles.AbsQuadratic(), horizons=steps, repeats=1000, n_jobs=1)
        yield [steps, f"{resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024:.1f}"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--memory", action="store_true")
    parser.add_argument("--quick", action="store_true", help="compare with only the fastest peer")
    parser.add_argument("--oracles", nargs="+", choices=CASES, default=list(CASES))
    arguments = parser.parse_args()
    if arguments.memory:
        return print_table(["T", "peak MB so far"], measure_memory())
    peers = ["Numba, lanes", *([] if arguments.quick else ["Numba, scalar", "NumPy"])]
    header = ["oracle", "repeats", "T", "ms", "ns a step", *(f"× {name}" for name in peers)]
    return print_table(header, measure_speed(arguments.oracles, not arguments.quick))


if __name__ == "__main__":
    main()
