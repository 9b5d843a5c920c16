from typing import Any

import numpy as np
from numpy.typing import NDArray

from . import Matrix

class ParseStatistics:
    dropped_count: int
    first_zero_index_line: int
    max_index: int

class _Reader:
    statistics: ParseStatistics
    def __init__(self, has_labels: bool, index_base: int, feature_count: int | None, /) -> None: ...
    def parse_lines(self, lines: bytes | memoryview, thread_count: int, /) -> None: ...
    def take_rows(
        self,
    ) -> tuple[
        NDArray[Any],  # data
        NDArray[Any],  # indices
        NDArray[np.int64],  # indptr
        NDArray[Any],  # labels, as float64
        NDArray[np.float64] | None,  # weights
        NDArray[np.int64],  # (row, line, value) of each integer label that float64 rounds
    ]: ...

class Float32Reader(_Reader): ...
class Float64Reader(_Reader): ...

def format_rows(
    matrix: Matrix,
    labels: NDArray[np.float64] | NDArray[np.int64],
    weights: NDArray[np.float64] | None,
    begin: int,
    end: int,
    thread_count: int,
    /,
) -> list[bytes]: ...
def format_table(numbers: NDArray[np.float64], column_count: int, /) -> bytes: ...
def gather(descriptor: int, bounds: NDArray[np.int64], out: NDArray[np.uint8]) -> None: ...
