"""Fuzzes the readers of model files and NumPy data: python fuzz/models.py [--seconds S] [--seed N]

A corrupt file must either load and work, or raise a ValueError or TypeError.
"""

import argparse
import io
import random
import re
import tempfile
import time
import warnings
import zipfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import scipy.sparse as sp

import tailsgd as ts
from tailsgd.io.arrays import iter_row_slices, read_arrays

X, Y = np.random.default_rng(0).normal(size=(12, 3)), np.arange(12) % 3
TOKENS = b'0 -1 1 2 3 1e400 nan 2147483648 99999999999999999999 null [] {} "x" true \n'.split(b" ")


def exercise_model(path: Path) -> None:
    estimator = ts.load(path)
    estimator.predict(X)
    if hasattr(estimator, "_online"):
        estimator.partial_fit(X, Y).predict(X)


def exercise_data(path: Path) -> None:
    for batch in iter_row_slices(read_arrays(path)):
        ts.LinearProblem(batch.X, np.ones(batch.X.shape[0]))


def write_seed_files(directory: Path) -> list[tuple[Path, Callable[[Path], None]]]:
    classifier = ts.SGDClassifier(max_iter=2, tol=None, average=ts.Suffix(0.5)).fit(X, Y)
    ts.save(classifier, directory / "fitted")
    ts.save(ts.SGDClassifier().partial_fit(X, Y, classes=[0, 1, 2]), directory / "stream")
    ts.save_liblinear(classifier, directory / "classes")
    ts.save_liblinear(ts.LinearSVR().fit(X, Y), directory / "regression")
    models = sorted(directory.iterdir())
    np.save(directory / "dense.npy", X)
    np.savez(directory / "dense.npz", X=X, y=Y)
    sp.save_npz(directory / "csr.npz", sp.csr_array(X))
    sp.save_npz(directory / "coo.npz", sp.coo_array(X))
    data = sorted(directory.glob("*.np?"))
    return [(path, exercise_model) for path in models] + [(path, exercise_data) for path in data]


def mutate_bytes(content: bytes, rng: random.Random) -> bytes:
    start = rng.randrange(len(content) + 1)
    words = list(re.finditer(rb"[\w.-]+", content))
    match rng.randrange(4):
        case 0:
            return content[:start] + content[start + rng.choice([1, 8, 10**6]) :]
        case 1 if words:
            start, end = rng.choice(words).span()
            word = rng.choice([*TOKENS, rng.choice(words)[0]])
            return content[:start] + word + content[end:]
    size = rng.choice([1, 1, 4])
    return content[:start] + rng.randbytes(size) + content[start + size :]


def mutate_archive_member(content: bytes, rng: random.Random) -> bytes:
    """Keeps the archive and its checksums valid, so that the mutation reaches the parser."""
    result = io.BytesIO()
    with zipfile.ZipFile(io.BytesIO(content)) as old, zipfile.ZipFile(result, "w") as new:
        target_name = rng.choice([old.namelist()[0], rng.choice(old.namelist())])
        for name in old.namelist():
            member = old.read(name)
            if name == target_name == "header.npy":  # JSON, which may change its length
                array: Any = io.BytesIO()
                text = np.load(io.BytesIO(member)).tobytes()
                np.save(array, np.frombuffer(mutate_bytes(text, rng), np.uint8))
                member = array.getvalue()
            elif name == target_name:
                member = mutate_bytes(member, rng)
            new.writestr(name, member)
    return result.getvalue()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=float, default=60)
    parser.add_argument("--runs", type=int, default=10**9)
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    warnings.simplefilter("ignore")
    with tempfile.TemporaryDirectory() as directory:
        seeds, runs, rejected_count = write_seed_files(Path(directory)), 0, 0
        deadline = time.monotonic() + options.seconds
        while runs < options.runs and time.monotonic() < deadline:
            rng = random.Random(options.seed + runs)
            original, exercise = rng.choice(seeds)
            content, path = original.read_bytes(), original.with_stem("corrupt")
            mutates_member = content.startswith(b"PK") and rng.random() < 0.8
            path.write_bytes(
                (mutate_archive_member if mutates_member else mutate_bytes)(content, rng)
            )
            try:
                exercise(path)
            except ValueError, TypeError:
                rejected_count += 1
            except Exception as error:
                error.add_note(
                    f"{original.name}: repeat it with --seed {options.seed + runs} --runs 1"
                )
                raise
            runs += 1
    print(f"{runs:,} corrupt files, of which {rejected_count:,} were rejected")


if __name__ == "__main__":
    main()
