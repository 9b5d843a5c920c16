"""The Hessian of a linear model's objective, as an operator on the data."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
lazy from scipy.sparse.linalg import LinearOperator, eigsh

from .. import _core
from ..data.arrays import as_matrix
from ..utils.validation import Floats, check_vector

MAX_ORDER = 8192  # of a Hessian that is formed as an array
_MAX_DENSE_EIGENSOLVER_ORDER = 64


@dataclass(frozen=True, eq=False)
class Hessian:
    """alpha·I + Σ cᵢ·(xᵢ, 1)·(xᵢ, 1)ᵀ, with no alpha for the intercept, if there is one.

    `H @ v` takes one pass over the rows that have curvature, and `np.asarray(H)` forms the matrix.
    """

    matrix: _core.Matrix
    curvatures: Floats
    alpha: float
    fit_intercept: bool
    threads: int

    @property
    def order(self) -> int:
        return self.matrix.columns + self.fit_intercept

    def __matmul__(self, v: ArrayLike) -> Floats:
        features, matrix = self.matrix.columns, as_matrix(self.matrix, self.threads)
        model = np.zeros(features + 1)
        model[: self.order] = check_vector("v", v, self.order)
        product = _core.solvers.gram_product(matrix, self.curvatures, model, self.threads)
        product[:features] += self.alpha * model[:features]
        return product[: self.order]

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Floats:
        if self.order > MAX_ORDER:
            raise ValueError(
                f"a Hessian of order {self.order:,} is too large to form (the limit is "
                f"{MAX_ORDER:,}); products with it, and so method='tron', have no limit"
            )
        matrix = as_matrix(self.matrix, self.threads)
        gram = _core.solvers.gram_matrix(matrix, self.curvatures, self.threads)
        gram[np.diag_indices(matrix.columns)] += self.alpha
        return np.asarray(gram[: self.order, : self.order], dtype)

    def norm(self) -> float:
        """The largest eigenvalue, rounded up by the eigensolver's tolerance."""
        tolerance = 1e-8
        if self.order <= _MAX_DENSE_EIGENSOLVER_ORDER:
            return float(np.linalg.eigvalsh(np.asarray(self))[-1]) * (1 + tolerance)
        start = np.random.default_rng(0).standard_normal(self.order)
        if not (self @ start).any():
            return 0.0
        operator = LinearOperator((self.order,) * 2, lambda v: self @ v.ravel(), dtype=float)
        return float(eigsh(operator, 1, v0=start, tol=tolerance)[0][0]) * (1 + tolerance)
