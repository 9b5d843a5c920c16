"""scikit-learn's SGD parameters, in tailsgd's terms."""

import numbers
import os
from typing import Any

import numpy as np

from ..averages import Average, Last, Uniform, Window
from ..objectives.objective import L2Penalty, make_loss
from ..schedules import Constant, InversePower, InverseTime, Schedule, as_schedule
from ..utils.validation import check_choice, check_integer, check_number


def parse_average(value: Any) -> Average | None:
    """None means automatic."""
    if isinstance(value, Average):
        return value
    if isinstance(value, str) and value == "auto":
        return None
    if isinstance(value, numbers.Integral | np.bool_):
        start = check_integer("average", int(value), minimum=0)
        return Last() if start == 0 else Uniform() if start == 1 else Window(start)
    raise TypeError(
        f"average must be 'auto', an average such as Suffix(0.5), True, False or a start step, "
        f"not {value!r}"
    )


def parse_learning_rate(
    learning_rate: Any, eta0: Any, power_t: Any, loss: str, alpha: Any
) -> Schedule | None:
    """None means automatic."""
    if not isinstance(learning_rate, str):
        return as_schedule(learning_rate)
    if learning_rate in ("adaptive", "pa1", "pa2"):
        raise ValueError(
            f"tailsgd has no learning_rate={learning_rate!r}; 'auto' needs no tuning either"
        )
    match check_choice(
        "learning_rate", learning_rate, ("auto", "optimal", "constant", "invscaling")
    ):
        case "constant":
            return Constant(check_number("eta0", eta0, greater_than=0))
        case "invscaling":
            return InversePower(check_number("eta0", eta0, greater_than=0), power_t)
        case "optimal":  # Bottou's rule: the first step reaches a typical weight, alpha^(−1/4)
            typical = check_number("alpha", alpha, greater_than=0) ** -0.25
            first_step = typical / max(1, make_loss(loss).slope(-typical, 1))
            return InverseTime(offset=1 / (first_step * alpha) - 1)
    return None


def parse_penalty(penalty: Any, alpha: Any) -> L2Penalty:
    if penalty in ("l1", "elasticnet"):
        raise ValueError(
            f"tailsgd has no {penalty} penalty, only 'l2'. For sparse weights, use "
            "domain=L1Ball(radius)"
        )
    if penalty is None:
        return L2Penalty(0.0)
    check_choice("penalty", penalty, ["l2"])
    return L2Penalty(alpha)


def parse_random_state(random_state: Any) -> int:
    """None takes fresh entropy, and leaves NumPy's global generator alone."""
    if random_state is None:
        return int.from_bytes(os.urandom(8))
    if isinstance(random_state, np.random.RandomState | np.random.Generator):
        return int.from_bytes(random_state.bytes(8))
    return check_integer("random_state", random_state, minimum=0, maximum=2**64 - 1)
