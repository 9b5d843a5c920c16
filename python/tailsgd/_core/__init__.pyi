"""The engine. Its C++ headers say what each call computes."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from . import sgd as sgd
from . import solvers as solvers
from . import svmlight as svmlight

type _Floats = NDArray[np.float64]

def active_level() -> str: ...
def available_levels() -> list[str]: ...

class DivergenceError(ValueError): ...

# Data and losses.

class Matrix:
    rows: int
    columns: int
    entries: int
    sparse: bool
    float32: bool
    arrays: Any
    @staticmethod
    def dense(array: NDArray[Any], /) -> Matrix: ...
    @staticmethod
    def csr(
        data: NDArray[Any], indices: NDArray[Any], indptr: NDArray[Any], columns: int, /
    ) -> Matrix: ...
    def copy_centered(self, rows: ArrayLike, columns: ArrayLike, centers: _Floats, /) -> Matrix: ...
    def check_structure(self, threads: int, /) -> None: ...
    def check_finite(self, threads: int, /) -> None: ...

class Dataset:
    def __init__(
        self, matrix: Matrix, labels: NDArray[Any], weights: _Floats | None, /
    ) -> None: ...
    def estimate_robust_moments(
        self, min_magnitude: float, /
    ) -> tuple[NDArray[np.int64], _Floats, _Floats]: ...
    def estimate_row_variance(self) -> float: ...

def distinct_labels(labels: NDArray[Any], most: int, /) -> list[float] | None: ...

class Loss:
    name: str
    classifies: bool
    smoothness: float
    has_probabilities: bool
    def __init__(self, name: str, epsilon: float, /) -> None: ...
    def value(self, score: ArrayLike, target: ArrayLike, /) -> Any: ...
    def slope(self, score: ArrayLike, target: ArrayLike, /) -> Any: ...

def scores(matrix: Matrix, weights: _Floats, intercepts: _Floats, threads: int, /) -> _Floats: ...
def column_scores(
    transposed: Matrix, weights: _Floats, intercepts: _Floats, threads: int, /
) -> _Floats: ...
def best_classes(scores: _Floats, /) -> NDArray[np.int64]: ...
def probabilities(loss: Loss, scores: _Floats, logarithmic: bool = False) -> _Floats: ...
def total_losses(
    data: Dataset,
    loss: Loss,
    targets: Sequence[tuple[float | None, float]],
    weights: _Floats,
    intercepts: _Floats,
    gradients: bool = False,
    threads: int = 1,
) -> tuple[_Floats, _Floats]: ...

# Schedules.

class Constant:
    def __init__(self, eta: float, /) -> None: ...

class InverseTime:
    def __init__(self, scale: float, alpha: float, offset: float, /) -> None: ...

class InversePower:
    def __init__(self, eta: float, power: float, offset: float, /) -> None: ...

class CustomRate:
    def __init__(self, sizes: Callable[[int, int], _Floats], /) -> None: ...

class NoTaper: ...
class LinearDecay: ...
class Halving: ...

type _Rate = Constant | InverseTime | InversePower | CustomRate
type _Taper = NoTaper | LinearDecay | Halving

class Schedule:
    def __init__(self, rate: _Rate, taper: _Taper, first: int, last: int, /) -> None: ...
    def sizes(self, first_step: int, count: int, /) -> _Floats: ...

# Averages.

NEVER: int

class Window:
    def __init__(self, first: int, last: int, power: float, /) -> None: ...

class AnytimeSuffix: ...

type _Average = Window | AnytimeSuffix

# Domains.

class Unconstrained: ...

class Ball:
    def __init__(self, radius: float, /) -> None: ...

class Box:
    def __init__(self, lower: ArrayLike, upper: ArrayLike, /) -> None: ...

class L1Ball:
    def __init__(self, radius: float, /) -> None: ...

class Simplex:
    def __init__(self, total: float, /) -> None: ...

class CustomDomain:
    def __init__(self, projection: Callable[[_Floats], _Floats], /) -> None: ...

type _Domain = Unconstrained | Ball | Box | L1Ball | Simplex | CustomDomain

def project(domain: _Domain, w: ArrayLike, /) -> _Floats: ...
