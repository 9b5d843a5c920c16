"""The exact solvers and second-order operations. Vectors hold the intercept last."""

from collections.abc import Callable, Sequence
from typing import Any, ClassVar

from numpy.typing import ArrayLike, NDArray

from . import Dataset, Loss, Matrix, _Domain, _Floats

class Method:
    __members__: ClassVar[dict[str, Method]]
    auto: ClassVar[Method]
    dual: ClassVar[Method]
    lagrangian: ClassVar[Method]

class ExactJob:
    is_finished: bool
    model: _Floats
    duals: _Floats
    method: Method
    history: _Floats  # passes, seconds, objective and lower bound, by iteration
    def __init__(self, *arguments: Any) -> None: ...

def advance_jobs(
    jobs: Sequence[ExactJob], count: int, threads: int, observer: Callable[[int], Any] | None, /
) -> None: ...

class BatchSolver:
    model: _Floats
    objective: float
    lower_bound: float
    is_stalled: bool
    def __init__(self, *arguments: Any) -> None: ...
    def get_request(self) -> Any: ...
    def update(self, sums: _Floats, /) -> None: ...
    def state(self) -> dict[str, NDArray[Any]]: ...
    def restore(self, state: dict[str, NDArray[Any]], /) -> None: ...

def compute_pass_sums(
    data: Dataset, loss: Loss, target: tuple[float | None, float], request: Any, threads: int, /
) -> _Floats: ...
def has_lower_bound(alpha: float, domain: _Domain, /) -> bool: ...
def combine_tangents(sums: _Floats, total_weight: float, /) -> tuple[float, _Floats]: ...
def compute_lower_bound(
    offset: float, slope: _Floats, alpha: float, domain: _Domain, /
) -> float: ...
def minorant(
    data: Dataset, loss: Loss, fit_intercept: bool, w: _Floats, threads: int, /
) -> tuple[float, _Floats]: ...
def gram_product(matrix: Matrix, factors: _Floats, v: _Floats, threads: int, /) -> _Floats: ...
def gram_matrix(matrix: Matrix, factors: _Floats, threads: int, /) -> _Floats: ...
def curvature(loss: Loss, score: ArrayLike, target: ArrayLike, /) -> _Floats: ...
def one_sided_rate(
    loss: Loss, score: ArrayLike, target: ArrayLike, change: ArrayLike, /
) -> _Floats: ...
