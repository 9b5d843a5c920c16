"""Checks of the numbers and vectors that users pass. Each returns the value in a plain type."""

import math
import numbers
import sys
from collections.abc import Collection
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .limits import get_cpu_count

type Floats = NDArray[np.float64]

MAX_STEP_COUNT = 2**62
MAX_BATCH_SIZE = 2**24
MAX_THREAD_COUNT = 1024

_REAL: Any = (float, int, numbers.Real)  # the plain types first, since isinstance is faster on them


def check_number(
    name: str, value: Any, *, greater_than: float | None = None, minimum: float | None = None
) -> float:
    """A finite real number, greater than `greater_than` and no less than `minimum`."""
    if isinstance(value, bool) or not isinstance(value, _REAL):
        raise TypeError(f"{name} must be a number, not {value!r}")
    if (isinstance(value, int) and abs(value) > sys.float_info.max) or not math.isfinite(value):
        raise ValueError(f"{name} must be finite, not {value!r}")
    if greater_than is not None and value <= greater_than:
        raise ValueError(f"{name} must be greater than {greater_than}, not {value!r}")
    if minimum is not None and value < minimum:
        raise ValueError(f"{name} must be at least {minimum}, not {value!r}")
    return float(value)


def check_integer(name: str, value: Any, *, minimum: int = 1, maximum: int = MAX_STEP_COUNT) -> int:
    if isinstance(value, bool) or not isinstance(value, int | numbers.Integral):
        raise TypeError(f"{name} must be an integer, not {value!r}")
    if not minimum <= int(value) <= maximum:
        bound = f"at least {minimum}" if int(value) < minimum else f"at most {maximum:,}"
        raise ValueError(f"{name} must be {bound}, not {value!r}")
    return int(value)


def check_flag(name: str, value: Any) -> bool:
    if not isinstance(value, bool | np.bool_):
        raise TypeError(f"{name} must be True or False, not {value!r}")
    return bool(value)


def check_choice(name: str, value: Any, choices: Collection[str]) -> str:
    if not isinstance(value, str) or value not in choices:
        raise ValueError(f"{name} must be one of {', '.join(map(repr, choices))}, not {value!r}")
    return value


def check_finite(name: str, array: NDArray[Any]) -> None:
    # The extremes show a NaN or an infinity without a temporary array.
    if array.dtype.kind == "f" and array.size:
        extremes = float(array.min()), float(array.max())
        if not all(map(math.isfinite, extremes)):
            index = int(np.argmin(np.isfinite(array)))
            kind = "NaN" if np.isnan(array.flat[index]) else "infinity"
            raise ValueError(f"{name} contains {kind} at position {index}")


def check_unmasked(name: str, value: Any) -> None:
    if hasattr(type(value), "filled") and value.mask.any():  # numpy.ma is slow to import
        raise ValueError(f"{name} has masked values: fill them in or drop them")


def _convert_frame(frame: Any) -> Any:
    """NumPy would make slow objects of a pandas frame with mixed or nullable numeric types."""
    types = set(frame.dtypes) if frame.ndim == 2 else {frame.dtype}
    mixed = len(types) > 1 or not all(isinstance(kind, np.dtype) for kind in types)
    if mixed and all(kind.kind in "biuf" for kind in types):
        return frame.to_numpy(np.float64, na_value=np.nan)
    return frame


def as_real_array(name: str, value: Any) -> NDArray[Any]:
    """An array of real numbers, in its own type where it has one."""
    check_unmasked(name, value)
    array = np.asarray(_convert_frame(value) if hasattr(value, "iloc") else value)
    if array.dtype.kind == "c":
        raise ValueError(f"Complex data not supported: {name} must be real")
    if array.dtype.kind in "biuf":
        return array
    if array.dtype.kind != "O":
        raise ValueError(f"{name} must hold numbers, not values of type {array.dtype}")
    try:
        return array.astype(np.float64)
    except OverflowError:
        raise ValueError(f"{name} holds an integer that is too large for a float") from None
    except (TypeError, ValueError) as error:
        if hasattr(value, "iloc") and value.ndim == 2:
            for label, column in value.items():
                as_real_array(f"{name}'s column {label!r}", column)
        raise type(error)(f"{name} must hold numbers: {error}") from None


def as_contiguous(array: NDArray[Any], dtype: Any) -> NDArray[Any]:
    """The array itself if the engine can read it as this type, and otherwise a copy."""
    flags = array.flags
    readable = array.dtype == dtype and flags.c_contiguous and flags.aligned
    return array if readable else np.array(array, dtype, order="C")


def check_vector(name: str, value: Any, size: int) -> Floats:
    """A finite, contiguous float64 vector of this size. It may be the caller's own array."""
    array = as_contiguous(as_real_array(name, value), np.float64)
    if array.shape != (size,):
        raise ValueError(f"{name} must have shape ({size},), not {array.shape}")
    check_finite(name, array)
    return array


def resolve_thread_count(n_jobs: Any) -> int:
    """scikit-learn's `n_jobs` as a thread count: None is one, -1 every CPU, -2 all but one."""
    if n_jobs is None:
        return 1
    jobs = check_integer("n_jobs", n_jobs, minimum=-MAX_THREAD_COUNT, maximum=MAX_THREAD_COUNT)
    if jobs == 0:
        raise ValueError("n_jobs must not be 0: use None or 1 for one thread, or -1 for all cores")
    return jobs if jobs > 0 else max(get_cpu_count() + 1 + jobs, 1)


def public[T: type](cls: T) -> T:
    """Makes pickles name the class as `tailsgd.<name>`, so that its module is free to move."""
    cls.__module__ = "tailsgd"
    return cls
