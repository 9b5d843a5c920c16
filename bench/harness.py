"""What the comparisons share: interleaved timing, tables, and data."""

import argparse
import importlib.util
import statistics
import subprocess
import sys
import time
from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import Path
from types import ModuleType
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse as sp

TAILSGD = sys.executable, "-m", "tailsgd"


class Timing(NamedTuple):
    seconds: float
    result: Any


def time_call(call: Callable[[], Any]) -> Timing:
    """A call that returns a Timing has measured itself, as a peer in another process does."""
    started = time.perf_counter()
    result = call()
    seconds = time.perf_counter() - started
    return result if isinstance(result, Timing) else Timing(seconds, result)


def compare_timings(calls: Mapping[str, Callable[[], Any]], repeats: int = 3) -> dict[str, Timing]:
    """Each call's median seconds and last result. Calls are interleaved, so they share noise."""
    seconds: dict[str, list[float]] = {name: [] for name in calls}
    results = {}
    for _ in range(repeats):
        for name, call in calls.items():
            elapsed, results[name] = time_call(call)
            seconds[name].append(elapsed)
    return {name: Timing(statistics.median(seconds[name]), results[name]) for name in calls}


def make_command_call(*arguments: Any) -> Callable[[], str]:
    command_line = [str(argument) for argument in arguments]
    return lambda: subprocess.run(command_line, check=True, capture_output=True, text=True).stdout


def print_table(header: Sequence[str], rows: Iterable[Sequence[Any]]) -> None:
    """A Markdown table, printed a row at a time."""
    print("|", " | ".join(header), "|\n" + "|---" * len(header) + "|")
    for row in rows:
        cells = (f"{cell:.3g}" if isinstance(cell, float) else str(cell) for cell in row)
        print("|", " | ".join(cells), "|", flush=True)


def add_cases_option(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--cases",
        type=load_cases,
        metavar="DIR",
        help="a directory whose cases.py has load(name) -> (X, y), and optima() -> "
        "{name: {'alpha': ..., 'no_intercept': [lower, upper]}}",
    )


def load_cases(directory: str) -> ModuleType:
    spec = importlib.util.spec_from_file_location("cases", Path(directory, "cases.py"))
    assert spec and spec.loader
    module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module


def make_dense_rows(
    row_count: int, column_count: int, dtype: Any = np.float32, seed: int = 0
) -> Any:
    """Gaussian rows of length about one."""
    X = np.random.default_rng(seed).standard_normal((row_count, column_count), dtype)
    X /= column_count**0.5
    return X


def make_sparse_rows(
    row_count: int,
    column_count: int,
    entries_per_row: int,
    dtype: Any = np.float32,
    zipf: bool = True,
    seed: int = 0,
) -> Any:
    """Positive rows of varying size and length about one. Zipf's law makes them like text."""
    rng = np.random.default_rng(seed)
    indptr = np.r_[
        0, np.cumsum(rng.integers(entries_per_row // 2, entries_per_row * 3 // 2 + 1, row_count))
    ]
    draws = rng.random(indptr[-1], np.float32)
    ranks = np.float32(column_count) ** draws - 1 if zipf else draws * np.float32(column_count)
    indices = rng.permutation(column_count).astype(np.int32)[
        ranks.astype(np.int32).clip(0, column_count - 1)
    ]
    data = (rng.random(indptr[-1], dtype) + 0.5) / entries_per_row**0.5
    X = sp.csr_array((data, indices, indptr.astype(np.int32)), (row_count, column_count))
    X.sum_duplicates()
    return X


def make_noisy_scores(X: Any, seed: int = 1) -> Any:
    """A random linear function of the rows, with mean 0 and variance 1, plus noise."""
    rng = np.random.default_rng(seed)
    scores = X @ rng.standard_normal(X.shape[1]).astype(X.dtype)
    return (scores - scores.mean()) / scores.std() + 0.3 * rng.standard_normal(X.shape[0])


def make_noisy_labels(X: Any, seed: int = 1) -> Any:
    return np.where(make_noisy_scores(X, seed) > 0, 1.0, -1.0)
