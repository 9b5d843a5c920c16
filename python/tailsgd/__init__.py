"""Projected SGD with exact tail averages, and linear models that prove how good they are.

Each name is imported on first use, so that `import tailsgd` loads neither NumPy nor scikit-learn.
"""

import sys as _sys
from importlib.machinery import ModuleSpec as _ModuleSpec

lazy from . import oracles
lazy from ._core import DivergenceError
lazy from .averages import AnytimeSuffix, Last, LastK, PolynomialDecay, Suffix, Uniform, Window
lazy from .domains import Ball, Box, L1Ball, Simplex
lazy from .estimators.files import load, save, save_liblinear
lazy from .estimators.path import sgd_path
lazy from .estimators.search import SGDClassifierCV, SGDRegressorCV
lazy from .estimators.sgd import SGDClassifier, SGDRegressor
lazy from .estimators.streams import fit_stream
lazy from .estimators.svm import LinearSVM, LinearSVR
lazy from .io.svmlight import iter_svmlight, load_svmlight, save_svmlight
lazy from .objectives.problem import LinearProblem
lazy from .schedules import Constant, Halving, InversePower, InverseSqrt, InverseTime, LinearDecay
lazy from .solvers.functions import Function
lazy from .solvers.projected_sgd import Run, resume, sgd
lazy from .solvers.solution import ConvergenceWarning, Solution
lazy from .solvers.trace import Trace
lazy from .training.minimize import solve

__version__ = "0.1.0"

__all__ = [
    "AnytimeSuffix", "Ball", "Box", "Constant", "ConvergenceWarning", "DivergenceError", "Function",
    "Halving", "InversePower", "InverseSqrt", "InverseTime", "L1Ball", "Last", "LastK",
    "LinearDecay", "LinearProblem", "LinearSVM", "LinearSVR", "PolynomialDecay", "Run",
    "SGDClassifier", "SGDClassifierCV", "SGDRegressor", "SGDRegressorCV", "Simplex", "Solution",
    "Suffix", "Trace", "Uniform", "Window", "fit_stream", "iter_svmlight", "load", "load_svmlight",
    "oracles", "resume", "save", "save_liblinear", "save_svmlight", "sgd", "sgd_path", "solve",
]  # fmt: skip


class _Version1Finder:
    """Imports the modules that pickles of format 1 name, as aliases of their migration."""

    NAMES = frozenset(
        f"tailsgd.{name}"
        for name in ("engine", "hessians", "problems", "traces", "linear", "linear.model",
                     "linear.online", "linear.options", "linear.tasks", "linear.watching")
    )  # fmt: skip

    def find_spec(self, name: str, *_: object) -> _ModuleSpec | None:
        return _ModuleSpec(name, self, is_package=True) if name in self.NAMES else None  # type: ignore[arg-type]

    def create_module(self, spec: _ModuleSpec) -> None: ...

    def exec_module(self, module: object) -> None:
        from .estimators import version1_pickles

        vars(module).update({k: v for k, v in vars(version1_pickles).items() if k[0] != "_"})


_sys.meta_path.append(_Version1Finder())
