"""Runs a peer for external_peers.py, in an interpreter that is older and has no tailsgd.

Each line of input is a JSON list of arguments, and each reply is [seconds, result]. The seconds
exclude the interpreter's start, imports, and the transfer of data and results.
"""

import json
import os
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any


def prepare_snapml(directory: str, regularizer: str) -> Callable[..., Any]:
    os.environ.update(OMP_NUM_THREADS="1", OPENBLAS_NUM_THREADS="1")  # read at import
    import numpy as np
    import scipy.sparse as sp
    from snapml import SupportVectorMachine

    (path,) = Path(directory).glob("X.*")
    X = sp.load_npz(path) if path.suffix == ".npz" else np.load(path)
    y = np.load(Path(directory, "y.npy"))
    settings = {"regularizer": float(regularizer), "tol": 0, "n_jobs": 1}
    return lambda count: SupportVectorMachine(max_iter=int(count), **settings).fit(X, y).coef_


def prepare_vowpalwabbit() -> Callable[..., Any]:
    from vowpalwabbit import Workspace

    return lambda *arguments: Workspace(arg_list=["--quiet", *arguments]).finish()


def main() -> None:
    with os.fdopen(os.dup(1), "w", buffering=1) as replies:
        os.dup2(2, 1)  # the peer's own output goes to stderr
        prepare = {"snapml": prepare_snapml, "vowpalwabbit": prepare_vowpalwabbit}[sys.argv[1]]
        run_peer = prepare(*sys.argv[2:])
        print(json.dumps("ready"), file=replies)
        for line in sys.stdin:
            arguments = json.loads(line)
            started = time.perf_counter()
            result = run_peer(*arguments)
            seconds = time.perf_counter() - started
            print(json.dumps([seconds, None if result is None else result.tolist()]), file=replies)


if __name__ == "__main__":
    main()
