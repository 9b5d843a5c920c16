"""Peak memory of `tailsgd train --stream`, on a large file and on ten times as much from a pipe.

With --cases, also the objective that a case reaches when sorted by label and streamed through a
buffer of a tenth of its size. The pipe's cache needs about as much free disk as the text.
"""

import argparse
import json
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

import tailsgd as ts
from harness import add_cases_option, make_noisy_labels, make_sparse_rows, print_table

# A child's peak starts at its parent's size, so a small process stands between.
PEAK_MEMORY_SCRIPT = (
    "import resource, subprocess, sys; subprocess.run(sys.argv[1:], check=True); "
    "print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)"
)


def run_train_command(
    directory: Path, *flags: Any, stdin: Any = None
) -> tuple[dict[str, Any], float]:
    """The command's report, and its peak resident megabytes."""
    command_line = [
        sys.executable,
        "-m",
        "tailsgd",
        "train",
        "-o",
        directory / "model",
        "--json",
        *flags,
    ]
    output = subprocess.check_output(
        [sys.executable, "-c", PEAK_MEMORY_SCRIPT, *map(str, command_line)], stdin=stdin
    )
    report, kibibytes = output.splitlines()
    return json.loads(report), int(kibibytes) * 1024 / 1e6


def measure_peaks(directory: Path, gigabytes: float) -> Iterator[list[Any]]:
    X, path = make_sparse_rows(100_000, 1_000_000, 60, np.float64), directory / "data"
    ts.save_svmlight(path, X, make_noisy_labels(X))
    text = path.read_bytes()
    with path.open("ab") as file:
        file.writelines([text] * int(gigabytes * 1e9 / len(text)))
    size = path.stat().st_size / 1e9
    for mode in ["--stream", "--epochs", 1], ["--no-cache"]:
        name = " ".join(map(str, mode))
        report, peak = run_train_command(directory, path, *mode)
        yield [name, "file", size, f"{report['rows']:,}", report["seconds"], peak]
        with subprocess.Popen(["cat", *[path] * 10], stdout=subprocess.PIPE) as cat:
            report, peak = run_train_command(directory, "-", *mode, stdin=cat.stdout)
        yield [name, "pipe", 10 * size, f"{report['rows']:,}", report["seconds"], peak]


def measure_sorted_case(directory: Path, cases: Any, name: str) -> Iterator[list[Any]]:
    (X, y), known, path = cases.load(name), cases.optima()[name], directory / "case"
    buffer = (X.data.nbytes + X.indices.nbytes) // 10
    orders = {"by label": np.argsort(y), "shuffled": np.random.default_rng(0).permutation(len(y))}
    for order, rows in orders.items():
        ts.save_svmlight(path, X[rows], y[rows])
        report, _ = run_train_command(
            directory, path, "--alpha", known["alpha"], "--no-intercept", "--buffer", buffer
        )
        error = report["objective"] / known["no_intercept"][0] - 1
        yield [order, buffer / 1e6, report["epochs"], report["seconds"], f"{error:.2%}"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    add_cases_option(parser)
    parser.add_argument("--name", default="imdb", help="of a sparse case")
    parser.add_argument("--gigabytes", type=float, default=2, help="of the file; 0 skips it")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as directory:
        if options.cases:
            header = ["order", "buffer MB", "epochs", "seconds", "above the optimum"]
            print_table(header, measure_sorted_case(Path(directory), options.cases, options.name))
        if options.gigabytes:
            header = ["mode", "source", "GB", "rows", "seconds", "peak MB"]
            print_table(header, measure_peaks(Path(directory), options.gigabytes))


if __name__ == "__main__":
    main()
