"""Whole commands, from text to model, against their peers: python bench/command.py COMPARISON

start      `tailsgd train` on a small file, against importing scikit-learn
liblinear  against liblinear-train, to an objective no higher than its own
vw         one streamed pass, against Vowpal Wabbit's, which needs --peer-python
"""

import argparse
import json
import sys
import tempfile
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

import tailsgd as ts
from external_peers import PeerProcess, add_peer_python_option, check_peer
from harness import (
    TAILSGD,
    compare_timings,
    make_command_call,
    make_dense_rows,
    make_noisy_labels,
    make_sparse_rows,
    print_table,
)

Rows = Iterator[list[Any]]


def compare_startup(directory: Path, options: argparse.Namespace) -> Rows:
    X, data, model = make_dense_rows(300, 13), directory / "small", directory / "model"
    ts.save_svmlight(data, X, make_noisy_labels(X))
    calls = {
        "import sklearn": make_command_call(sys.executable, "-c", "import sklearn"),
        "train": make_command_call(*TAILSGD, "train", data, "-o", model, "--alpha", 0.01),
        "predict": make_command_call(*TAILSGD, "predict", model, data),
    }
    yield ["command", "seconds", "share of the import"]
    times = {
        name: seconds for name, (seconds, _) in compare_timings(calls, 3 * options.repeats).items()
    }
    yield from ([name, time, time / times["import sklearn"]] for name, time in times.items())


def get_large_file(directory: Path, options: argparse.Namespace) -> Path:
    if options.file:
        return options.file
    X = make_sparse_rows(int(options.megabytes * 940), 50_000, 75)
    ts.save_svmlight(directory / "data", X, make_noisy_labels(X))
    return directory / "data"


def compare_liblinear(directory: Path, options: argparse.Namespace) -> Rows:
    data, ours, theirs = (
        get_large_file(directory, options),
        directory / "ours",
        directory / "theirs",
    )
    X, y = ts.load_svmlight(data)
    problem = ts.LinearProblem(X, y, alpha=1 / (options.c * len(y)))
    peer = make_command_call("liblinear-train", "-q", "-s", 3, "-c", options.c, data, theirs)
    peer()
    target_objective = problem.value(ts.load(theirs).coef_[0])

    train = [*TAILSGD, "train", data, "-o", ours, "-c", options.c, "--no-intercept", "--json"]
    budgets = {
        "sgd": [["--epochs", 2**k] for k in range(1, 8)],
        "exact": [["--solver", "exact", "--tol", 10.0**-k] for k in range(2, 9)],
    }
    calls = {"liblinear-train -s 3": peer}
    for settings in budgets.values():  # the smallest budget that reaches the peer's objective
        sufficient_flags = (
            s
            for s in settings
            if json.loads(make_command_call(*train, *s)())["objective"] <= target_objective
        )
        if flags := next(sufficient_flags, None):
            for variant_flags in flags, [*flags, "--jobs", 1]:
                calls[" ".join(map(str, variant_flags))] = make_command_call(*train, *variant_flags)
    yield [f"{data.stat().st_size / 1e6:.0f} MB", "seconds", "objective", "speed-up"]
    outcomes = compare_timings(calls, options.repeats)
    for name, (seconds, output) in outcomes.items():
        objective = json.loads(output)["objective"] if output else target_objective
        yield [name, seconds, f"{objective:.6f}", outcomes["liblinear-train -s 3"][0] / seconds]


def compare_vw(directory: Path, options: argparse.Namespace) -> Rows:
    """Vowpal Wabbit gets the same lines in its own syntax. Every tenth line is held out."""
    data, test, model = (directory / name for name in ("train", "test", "model"))
    lines = get_large_file(directory, options).read_bytes().splitlines(keepends=True)
    held_out = lines[::10]
    del lines[::10]
    for path, part in (data, lines), (test, held_out):
        path.write_bytes(b"".join(part))
        path.with_suffix(".vw").write_bytes(b"".join(x.replace(b" ", b" | ", 1) for x in part))
    width = ts.load_svmlight(data)[0].shape[1]
    learning = ["--loss_function", "hinge", "-b", width.bit_length(), "-f", directory / "vw"]
    train = [*TAILSGD, "train", data, "-c", options.c, "--stream", "--epochs", 1]
    online = [*TAILSGD, "train", data, "--alpha", 1 / (options.c * len(lines)), "--no-cache"]
    calls = {
        "--no-cache": make_command_call(*online, "-o", f"{model}--no-cache"),
        "--stream --epochs 1": make_command_call(*train, "-o", f"{model}--stream --epochs 1"),
    }
    if peer_python := check_peer(options.peer_python, "vowpalwabbit"):
        peer = PeerProcess(peer_python, "vowpalwabbit")
        calls = {"vw": partial(peer.run, "-d", f"{data}.vw", *learning)} | calls
    outcomes = compare_timings(calls, options.repeats)
    X, y = ts.load_svmlight(test, n_features=width)
    yield [f"{data.stat().st_size / 1e6:.0f} MB", "seconds", "test accuracy", "speed-up"]
    for name, (seconds, _) in outcomes.items():
        if name == "vw":
            peer.run("-d", f"{test}.vw", "-t", "-i", directory / "vw", "-p", directory / "scores")
            scores = np.loadtxt(directory / "scores")
        else:
            scores = ts.load(f"{model}{name}").decision_function(X)
        yield [
            name,
            seconds,
            f"{np.mean((scores > 0) == (y > 0)):.2%}",
            outcomes["vw"].seconds / seconds if peer_python else "",
        ]


def main() -> None:
    comparisons = {"start": compare_startup, "liblinear": compare_liblinear, "vw": compare_vw}
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("comparison", choices=comparisons)
    parser.add_argument("--file", type=Path, help="with labels -1 and 1; default: generated text")
    parser.add_argument("--megabytes", type=float, default=160, help="of generated text")
    parser.add_argument("-c", type=float, default=1.0)
    parser.add_argument("--repeats", type=int, default=3)
    add_peer_python_option(parser)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as directory:
        rows = comparisons[options.comparison](Path(directory), options)
        print_table(next(rows), rows)


if __name__ == "__main__":
    main()
