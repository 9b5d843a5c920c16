"""How much a run adds to the peak memory of its process, with 20,000 features. The aim is 8 MB.

It reads the peak that Linux keeps, after resetting it.
"""

import ctypes
import re
from collections.abc import Callable
from pathlib import Path
from typing import Any

import tailsgd as ts
from harness import make_dense_rows, make_noisy_labels, make_sparse_rows, print_table

FEATURES = 20_000


def read_status_kilobytes(field: str) -> int:
    return int(re.findall(rf"{field}:\s*(\d+)", Path("/proc/self/status").read_text())[0])


def measure_added_megabytes(call: Callable[..., Any], X: Any, y: Any) -> float:
    call(X[:50], y[:50])  # loads the code
    Path("/proc/self/clear_refs").write_text("5")
    before = read_status_kilobytes("VmRSS")
    call(X, y)
    return (read_status_kilobytes("VmHWM") - before) / 1000


def run_sgd(X: Any, y: Any) -> None:
    averages = {"half": ts.Suffix(0.5), "tail": ts.LastK(len(y)), "all": ts.Uniform()}
    ts.sgd(ts.LinearProblem(X, y), epochs=2, averages=averages)


def fit_estimator(X: Any, y: Any) -> None:
    ts.SGDClassifier(average=ts.Suffix(0.5), max_iter=2, tol=None).fit(X, y)


def main() -> None:
    ctypes.CDLL(None).mallopt(-3, 65536)  # M_MMAP_THRESHOLD: freed blocks must not hide new ones
    data = {
        "CSR, 500,000 rows": lambda: make_sparse_rows(500_000, FEATURES, 10),
        "CSR, 5,000,000 rows": lambda: make_sparse_rows(5_000_000, FEATURES, 10),
        "dense, 5,000 rows": lambda: make_dense_rows(5000, FEATURES),
    }
    rows = []
    for name, make in data.items():
        X = make()
        y = make_noisy_labels(X)
        rows.append(
            [name, *(measure_added_megabytes(call, X, y) for call in (run_sgd, fit_estimator))]
        )
    print_table(["data", "ts.sgd, three averages, MB", "SGDClassifier, MB"], rows)


if __name__ == "__main__":
    main()
