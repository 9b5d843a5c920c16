"""Reading svmlight text, against scikit-learn's loader: python bench/reading.py [FILE...]"""

import argparse
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
from sklearn.datasets import load_svmlight_file

import tailsgd as ts
from harness import (
    compare_timings,
    make_dense_rows,
    make_noisy_labels,
    make_sparse_rows,
    print_table,
)


def generate_files(directory: Path, megabytes: float) -> Iterator[Path]:
    """Files of about this size, whose numbers have from one digit to seventeen."""
    scale = megabytes * 1e6
    indicators = make_sparse_rows(int(scale / 85), 300, 15, zipf=False)
    indicators.data[:] = 1
    matrices = {
        "indicators": indicators,
        "text, 8 digits": make_sparse_rows(int(scale / 1100), 50_000, 75),
        "wide, 17 digits": make_sparse_rows(int(scale / 1000), 3_000_000, 40, np.float64),
        "dense, 4 digits": make_dense_rows(int(scale / 530), 54, np.float64).round(4),
    }
    for name, X in matrices.items():
        ts.save_svmlight(directory / name, X, make_noisy_labels(X))
        yield directory / name


def compare_readers(path: Path, repeats: int) -> list[Any]:
    outcomes = compare_timings(
        {
            "theirs": lambda: load_svmlight_file(path),
            "one": lambda: ts.load_svmlight(path, n_jobs=1),
            "two": lambda: ts.load_svmlight(path, n_jobs=2),
        },
        repeats,
    )
    (theirs, (X, y)), (one, _), (two, (our_X, our_y)) = outcomes.values()
    assert (our_X != X).nnz == 0 and (our_y == y).all()
    size = path.stat().st_size / 1e6
    speeds = [round(size / seconds) for seconds in (theirs, one, two)]
    return [path.name, size, *speeds, theirs / one, theirs / two]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("files", nargs="*", type=Path, help="default: generated files")
    parser.add_argument("--megabytes", type=float, default=40, help="of each generated file")
    parser.add_argument("--repeats", type=int, default=3)
    options = parser.parse_args()
    header = ["file", "MB", "scikit-learn MB/s", "1 core", "2 cores", "ratio, 1", "ratio, 2"]
    with tempfile.TemporaryDirectory() as directory:
        files = options.files or generate_files(Path(directory), options.megabytes)
        print_table(header, (compare_readers(path, options.repeats) for path in files))


if __name__ == "__main__":
    main()
