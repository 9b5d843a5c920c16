"""The migration of pickles of format 1, which name the modules that the package had then.

`tailsgd/__init__.py` makes those names importable, and their attributes are looked up here.
"""

from types import SimpleNamespace
from typing import Any

from ..data.labels import Classes
from ..models.linear import LinearModel, Record
from ..objectives.hessian import Hessian
from ..objectives.problem import LinearProblem
from ..solvers.projected_sgd import Run
from ..solvers.trace import Trace
from ..training.online import OnlineLearner as _OnlineLearner
from ..training.settings import restore_settings
from ..training.tracker import Progress

__all__ = [
    "Classes",
    "Hessian",
    "LinearModel",
    "LinearProblem",
    "Progress",
    "Record",
    "Run",
    "Trace",
]

Recipe = SGDOptions = SimpleNamespace


class OnlineLearner:
    @staticmethod
    def from_state(settings: SimpleNamespace, positive_classes: Any, state: Any) -> _OnlineLearner:
        return _OnlineLearner.from_state(*restore_settings(vars(settings)), positive_classes, state)
