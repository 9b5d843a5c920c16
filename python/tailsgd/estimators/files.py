"""Saving and loading estimators."""

import sys
from typing import Any

import numpy as np

from ..io.atomic import PathLike
from ..io.liblinear import write_liblinear
from ..io.model_file import CORRUPTION_ERRORS, write_model
from ..io.models import read_any_model
from .base import LinearEstimator

# Other values of these parameters are code or mutable state, and no part of the model.
_STORED_TYPES: dict[str, Any] = {
    "callback": (),
    "cv": int,
    "scoring": str,
    "random_state": (int, np.integer, type(None)),
}


def save(estimator: LinearEstimator, path: PathLike) -> None:
    """Writes a fitted estimator to exactly this path, whole or not at all, with no pickle."""
    if not isinstance(estimator, LinearEstimator):
        raise TypeError(f"save(estimator, path) needs a tailsgd estimator, not {estimator!r}")
    saved = estimator._to_saved()
    base: Any = next(cls for cls in type(estimator).__mro__ if cls.__module__ == "tailsgd")
    saved.estimator = base.__name__  # a user's subclass loads as the class that it extends
    for name, value in estimator.get_params(deep=False).items():
        if name in base._get_param_names() and isinstance(value, _STORED_TYPES.get(name, object)):
            saved.params[name] = value
    write_model(path, saved)


def save_liblinear(estimator: LinearEstimator, path: PathLike) -> None:
    """Writes a fitted estimator as text from which `liblinear-predict` predicts the same."""
    if not isinstance(estimator, LinearEstimator):
        raise TypeError(f"expected a tailsgd estimator, not {estimator!r}")
    write_liblinear(estimator._get_model(), path)


def load(path: PathLike) -> Any:
    """The estimator that `save`, `tailsgd train` or LIBLINEAR wrote. Loading runs no code."""
    saved, package = read_any_model(path), sys.modules["tailsgd"]
    cls: Any = getattr(package, saved.estimator) if saved.estimator in package.__all__ else None
    is_known = isinstance(cls, type) and issubclass(cls, LinearEstimator)
    if not is_known or set(saved.params) - set(cls._get_param_names()):
        raise ValueError(
            f"{path} holds an estimator or a parameter that this tailsgd lacks: upgrade tailsgd"
        )
    estimator = cls(**saved.params)
    try:
        estimator._restore(saved)
    except CORRUPTION_ERRORS as error:
        raise ValueError(f"{path} is damaged: {error}") from error
    return estimator
