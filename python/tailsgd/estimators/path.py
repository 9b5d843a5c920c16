"""Models for many alphas from one fit."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from ..data.source import DataSource
from ..objectives.objective import L2Penalty, make_loss
from ..solvers.base import FitOptions, Status, is_proven
from ..training.fit import FitResult, fit_linear_model
from ..utils.validation import check_vector
from .base import warn_caller
from .sgd import SGDClassifier, SGDRegressor


def sgd_path(
    X: Any,
    y: Any,
    alphas: Sequence[float],
    *,
    loss: str = "hinge",
    sample_weight: Any = None,
    **params: Any,
) -> list[Any]:
    """A fitted `SGDClassifier` or `SGDRegressor` for each alpha, all trained together.

    SGD reads each row once an epoch for all of them. `params` are the estimator's.

    >>> path = sgd_path([[0.0], [1.0], [3.0], [4.0]], [0, 0, 1, 1], [0.1, 10.0])
    >>> [model.alpha for model in path], bool(path[0].coef_ > path[1].coef_)
    ([0.1, 10.0], True)
    """
    if unusable := {"alpha", "warm_start", "early_stopping", "callback"} & set(params):
        raise TypeError(f"sgd_path does not take {', '.join(sorted(unusable))}")
    template, alphas = make_sgd_estimator(loss, params), check_alphas(alphas)
    source = template._make_source(X, y, sample_weight)
    results = fit_alphas(template, source, alphas, template._make_options())
    warn_caller(results[0].warning)
    path = [make_sgd_estimator(loss, params | {"alpha": alpha}) for alpha in alphas]
    for estimator, result in zip(path, results, strict=True):
        estimator._store_result(replace(result, warning=None))
    return path


def make_sgd_estimator(loss: str, params: dict[str, Any]) -> Any:
    return (SGDClassifier if make_loss(loss).classifies else SGDRegressor)(loss, **params)


def check_alphas(alphas: Any) -> list[float]:
    return check_vector("alphas", alphas, np.size(alphas)).tolist()


def fit_alphas(
    template: Any,
    source: DataSource,
    alphas: list[float],
    options: FitOptions,
    poll: Callable[[], object] | None = None,
) -> list[FitResult]:
    if template.penalty != "l2" or template.learning_rate == "optimal":
        raise ValueError("a path needs penalty='l2', and a learning_rate that suits every alpha")
    objective = replace(template._make_objective(), penalties=tuple(map(L2Penalty, alphas)))
    callback = template._make_callback()
    result = fit_linear_model(objective, source, options, callback=callback, poll=poll)
    count = len(source.encoding.targets)
    models = [result.model.select(slice(k * count, (k + 1) * count)) for k in range(len(alphas))]
    for model in models:  # the fit's status is that of its worst model
        bound = np.maximum(model.objective - model.gap, 0)
        if options.tol is not None and is_proven(model.objective, bound, options.tol).all():
            model.status = Status.CONVERGED.value
    return [replace(result, model=model) for model in models]
