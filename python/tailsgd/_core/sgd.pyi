"""SGD on linear models: see cpp/tailsgd/sgd."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from . import Dataset, Loss, Schedule, _Average, _Domain, _Floats

def add_moments(data: Dataset, table: _Floats | None, threads: int) -> tuple[int, float]: ...
def add_sample_moments(data: Dataset, table: _Floats, period: int) -> None: ...
def sum_sample_products(
    data: Dataset, columns: ArrayLike, centers: _Floats, limits: _Floats, max_row_count: int, /
) -> _Floats: ...
def inverse_root(matrix: _Floats, /) -> _Floats: ...

class Visits:
    def __init__(
        self,
        first: int,
        count: int,
        sampling: str,
        seed: int,
        mean_weight: float,
        least_steps: int = 0,
    ) -> None: ...
    def rows(self, rows: int, /) -> NDArray[np.uint64]: ...

class Metric:
    def __init__(
        self,
        ordinary: float,
        intercept: float,
        heavy_columns: ArrayLike,
        heavy: ArrayLike,
        refund_period: int,
        coupled_columns: ArrayLike,
        scales: ArrayLike,
        direction: ArrayLike,
        damping: float,
        full: ArrayLike,
        guard: float,
    ) -> None: ...

class LinearRun:
    steps: int
    def __init__(
        self,
        features: int,
        float32: bool,
        loss: Loss,
        models: Sequence[tuple[float, float | None]],
        fit_intercept: bool,
        domain: _Domain,
        averages: Sequence[_Average],
        batch_size: int,
        by_feature: bool = False,
    ) -> None: ...
    def set_schedules(self, schedules: Sequence[Schedule], /) -> None: ...
    def set_metrics(self, metrics: Sequence[Metric], /) -> None: ...
    def read(self, average: int | None, /) -> _Floats: ...
    def release(self, average: int, /) -> None: ...
    def assign(self, iterates: _Floats, /) -> None: ...
    def widen(self, features: int, /) -> None: ...
    def collect_tangents(self, tangent_weight: float, /) -> None: ...
    def take_tangents(self) -> _Floats: ...
    def state(self) -> dict[str, NDArray[Any]]: ...
    def restore(self, state: dict[str, NDArray[Any]], /) -> None: ...

def advance_replicas(
    replicas: Sequence[LinearRun], data: Dataset, visits: Visits, meetings: int, /
) -> None: ...
def advance(
    runs: Sequence[LinearRun], data: Dataset, visits: Sequence[Visits], epochs: int, threads: int, /
) -> None: ...
