"""Every public call beside its fastest peer, on one thread, with the worst ratio first.

python bench/calls.py [--sizes tiny usual large] [--only TEXT...] [--peer-python PYTHON]
"""

import argparse
import math
import sys
import tempfile
import warnings
from collections.abc import Iterator
from contextlib import chdir
from functools import partial
from typing import Any

from threadpoolctl import threadpool_limits

from external_peers import add_peer_python_option, check_peer
from harness import Timing, compare_timings, print_table, time_call
from suites import OURS, ROWS, Call, Calls, files, predicting, simulating, solving, training

MIN_SAMPLE_SECONDS = 0.02  # a quicker call is repeated for this long
MAX_PEER_SLOWDOWN = 2  # a peer that is this many times slower than another is timed only once


def repeat_call(call: Call, call_count: int) -> Timing:
    return Timing(sum(time_call(call).seconds for _ in range(call_count)), None)


def measure_calls(calls: Calls, repeats: int) -> list[Any]:
    """Our milliseconds, the fastest peer, its milliseconds, and the ratio."""
    first = {name: seconds for name, (seconds, _) in compare_timings(calls, 1).items()}
    best = min((seconds for name, seconds in first.items() if name != OURS), default=math.inf)
    call_counts = {
        name: math.ceil(MIN_SAMPLE_SECONDS / seconds)
        for name, seconds in first.items()
        if name == OURS or seconds <= MAX_PEER_SLOWDOWN * best + MIN_SAMPLE_SECONDS
    }
    results = compare_timings(
        {name: partial(repeat_call, calls[name], n) for name, n in call_counts.items()}, repeats
    )
    milliseconds = {
        name: 1000 * seconds / call_counts[name] for name, (seconds, _) in results.items()
    }
    ours = milliseconds.pop(OURS)
    peer, theirs = min(
        milliseconds.items(), key=lambda item: item[1], default=("none in time", math.inf)
    )
    return [ours, peer, theirs, theirs / ours]


def run_suites(arguments: argparse.Namespace) -> Iterator[list[Any]]:
    suites = [suite.make_benchmarks for suite in (training, predicting, files, simulating)]
    peer_python = check_peer(arguments.peer_python, "snapml")
    suites.append(partial(solving.make_benchmarks, peer_python=peer_python))
    for size in arguments.sizes:
        for make_benchmarks in suites:
            for name, prepare in make_benchmarks(ROWS[size]):
                if any(text in name for text in arguments.only):
                    row = [name, size, *measure_calls(prepare(), arguments.repeats)]
                    print(f"{name}, {size}: {row[-1]:.3g}", file=sys.stderr)
                    yield row


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--sizes", nargs="+", choices=ROWS, default=list(ROWS))
    parser.add_argument("--only", nargs="+", default=[""], help="run the calls that hold such text")
    parser.add_argument("--repeats", type=int, default=3)
    add_peer_python_option(parser)
    arguments = parser.parse_args()
    with (
        threadpool_limits(1),
        warnings.catch_warnings(action="ignore"),  # budgets are meant to stop a peer early
        tempfile.TemporaryDirectory() as directory,
        chdir(directory),
    ):
        rows = sorted(run_suites(arguments), key=lambda row: row[-1])
    print_table(["call", "size", "ours, ms", "fastest peer", "theirs, ms", "ratio"], rows)


if __name__ == "__main__":
    main()
