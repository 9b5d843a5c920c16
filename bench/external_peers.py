"""Snap ML and Vowpal Wabbit, which have no build for Python 3.15, in another interpreter."""

import argparse
import json
import shutil
import subprocess
import sys
import tempfile
import weakref
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import scipy.sparse as sp

from harness import Timing

WORKER_PATH = Path(__file__).absolute().with_name("peer_worker.py")
PEER_NAMES = {"snapml": "Snap ML", "vowpalwabbit": "Vowpal Wabbit"}


def add_peer_python_option(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--peer-python",
        type=find_interpreter,
        metavar="PYTHON",
        help="an interpreter with snapml and vowpalwabbit; without it, they are left out",
    )


def find_interpreter(name: str) -> str:
    if (path := shutil.which(name)) is None:
        raise argparse.ArgumentTypeError(f"{name} is not an executable")
    return str(Path(path).absolute())  # resolving the symlink would leave a virtual environment


def check_peer(python: str | None, module: str) -> str | None:
    """`python` if it can import the peer's module. Otherwise prints the reason and returns None."""
    reason = f"pass --peer-python an interpreter that has {module}"
    if python:
        command_line = [python, "-I", "-c", f"import {module}"]
        result = subprocess.run(command_line, capture_output=True, text=True)
        if result.returncode == 0:
            return python
        reason = f"{python} cannot import it: " + result.stderr.strip().rpartition("\n")[2]
    print(f"{PEER_NAMES[module]} is left out: {reason}", file=sys.stderr)
    return None


class PeerProcess:
    """A running peer_worker.py. It exits when this object is garbage-collected."""

    def __init__(self, python: str, module: str, *arguments: Any) -> None:
        self._module = module
        self._process = subprocess.Popen(
            [python, "-I", WORKER_PATH, module, *map(str, arguments)],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            text=True,
        )
        weakref.finalize(self, self._process.communicate)
        self._read_reply()  # the worker has imported the peer and loaded its data

    def run(self, *arguments: Any) -> Timing:
        """The peer's result, and its seconds as measured inside the worker."""
        print(json.dumps(list(map(str, arguments))), file=self._process.stdin, flush=True)
        return Timing(*self._read_reply())

    def _read_reply(self) -> Any:
        assert self._process.stdout
        if not (line := self._process.stdout.readline()):
            raise RuntimeError(f"the {self._module} worker exited with {self._process.wait()}")
        return json.loads(line)


def start_snapml(python: str, X: Any, y: Any, regularizer: float) -> Callable[[int], Timing]:
    """A function from `max_iter` to the Timing of the SVM's weights."""
    with tempfile.TemporaryDirectory() as directory:
        np.save(Path(directory, "y.npy"), y)
        if sp.issparse(X):
            sp.save_npz(Path(directory, "X.npz"), sp.csr_matrix(X, dtype="f"), compressed=False)
        else:
            np.save(Path(directory, "X.npy"), X.astype(np.float32))
        return PeerProcess(python, "snapml", directory, regularizer).run
