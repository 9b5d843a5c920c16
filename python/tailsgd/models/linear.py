"""A fitted linear model, and its predictions."""

import math
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from .. import _core
from ..data.arrays import as_matrix, as_table, get_feature_count, name_columns
from ..objectives.objective import make_loss
from ..utils.validation import Floats
from .scoring import compute_linear_scores


class Record(NamedTuple):
    """One entry of a fit's history. `objective` and `gap` have an entry for each model."""

    epoch: int
    seconds: float
    objective: Floats
    gap: Floats


def history_to_array(history: list[Record]) -> Floats:
    return np.array([[epoch, seconds, *values, *gaps] for epoch, seconds, values, gaps in history])


def history_from_array(array: Floats) -> list[Record]:
    return [Record(int(row[0]), float(row[1]), *np.split(row[2:], 2)) for row in array]


@dataclass(eq=False)
class LinearModel:
    """One row of `coef` for regression or two classes, and otherwise one for each class.

    `objective` is F at each row, and `gap` a proven bound on its distance from the optimum: NaN
    and infinity where they are not known.
    """

    coef: Floats
    intercept: Floats
    loss: str
    classes: NDArray[Any] | None = None
    objective: Floats = field(default_factory=lambda: np.array([math.nan]))
    gap: Floats = field(default_factory=lambda: np.array([math.inf]))
    n_iter: int = 0
    history: list[Record] = field(default_factory=list)
    feature_names: list[str] | None = None
    index_base: int | None = None  # of the svmlight file that it was trained on
    status: str = "completed"
    solver: str = "unknown"  # where the weights were assigned or imported

    @property
    def vectors(self) -> Floats:
        """Each row of `coef`, with its intercept last."""
        return np.c_[self.coef, self.intercept]

    def check_shapes(self) -> None:
        model_count, feature_count = self.coef.shape
        if (
            self.intercept.shape != (model_count,)
            or (max(model_count, 2),) != ((2,) if self.classes is None else self.classes.shape)
            or model_count == 2
            or (self.feature_names is not None and len(self.feature_names) != feature_count)
            or self.index_base not in (None, 0, 1)
            or not (np.isfinite(self.coef).all() and np.isfinite(self.intercept).all())
        ):
            raise ValueError("the model's coefficients, intercepts and classes do not fit together")

    def select(self, rows: slice) -> LinearModel:
        """The model made of some of the rows."""
        names = "coef", "intercept", "objective", "gap"
        arrays: Any = {name: getattr(self, name)[rows].copy() for name in names}
        history = [r._replace(objective=r.objective[rows], gap=r.gap[rows]) for r in self.history]
        return replace(self, history=history, **arrays)

    def replace_weights(self, **weights: Any) -> LinearModel:
        """The model with another `coef` or `intercept`, of which nothing is proven."""
        objective, gap = np.full((len(self.intercept), 2), [np.nan, np.inf]).T.copy()
        weights |= {"status": "completed", "solver": "unknown"}
        return replace(self, objective=objective, gap=gap, **weights)

    def compute_scores(self, X: Any, thread_count: int = 1) -> Floats:
        """⟨w, x⟩ + b for each row: a vector for one model, and otherwise a column for each."""
        X = as_table(X)
        if get_feature_count(X) != self.coef.shape[1]:
            raise ValueError(
                f"X has {get_feature_count(X)} features, but the model expects {self.coef.shape[1]}"
            )
        scores = compute_linear_scores(X, self.coef, self.intercept, thread_count)
        if not math.isfinite(np.einsum("ij->", scores)):
            with name_columns(self.feature_names):
                as_matrix(X).check_finite(thread_count)
            if np.isnan(scores).any():
                raise ValueError("X has values so large that their scores overflow")
        return scores[:, 0] if len(self.intercept) == 1 else scores

    def predict(self, X: Any, thread_count: int = 1) -> NDArray[Any]:
        scores = self.compute_scores(X, thread_count)
        return scores if self.classes is None else self.classes.take(_core.best_classes(scores))

    def compute_probabilities(
        self, X: Any, thread_count: int = 1, logarithmic: bool = False
    ) -> Floats:
        """Each class's probability against the rest, normalised to sum to one."""
        loss, scores = make_probabilistic_loss(self.loss), self.compute_scores(X, thread_count)
        return _core.probabilities(loss, scores, logarithmic=logarithmic)


def make_probabilistic_loss(name: str) -> _core.Loss:
    loss = make_loss(name)
    if not loss.has_probabilities:
        raise ValueError(f"a model fitted with {name!r} has no probabilities: use log_loss")
    return loss
