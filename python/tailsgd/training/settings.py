"""The settings of a stream or a checkpoint, under the keys of the model format."""

from typing import Any

from ..domains import as_domain
from ..objectives.objective import L2Penalty, Objective
from ..solvers.base import FitOptions

_SETTING_KEYS = (
    *("loss", "alphas", "epsilon", "fit_intercept", "domain", "average", "schedule", "batch_size"),
    *("max_epochs", "tol", "shuffle", "seed", "threads", "solver"),
)
_SETTING_FIELDS = {"loss": "loss_name", "max_epochs": "max_iter", "threads": "thread_count"}


def describe_settings(objective: Objective, options: FitOptions) -> dict[str, Any]:
    values = vars(objective) | vars(options) | {"alphas": (objective.penalties[0].alpha,)}
    return {key: values[_SETTING_FIELDS.get(key, key)] for key in _SETTING_KEYS}


def restore_settings(settings: dict[str, Any]) -> tuple[Objective, FitOptions]:
    values = {_SETTING_FIELDS.get(key, key): value for key, value in settings.items()}
    (alpha,) = values.pop("alphas")
    own = {name: values.pop(name) for name in ("loss_name", "domain", "epsilon", "fit_intercept")}
    own["domain"] = as_domain(own["domain"])
    return Objective(penalties=(L2Penalty(alpha),), **own), FitOptions(**values)
