"""LinearSVM and LinearSVR."""

from dataclasses import dataclass, field, replace
from typing import Any, Self

from ..data.labels import LabelOptions
from ..objectives.objective import L2Penalty, Objective
from ..solvers.base import DEFAULT_EXACT_TOL, DEFAULT_MAX_ITER, FitOptions
from ..training.tracker import Callback
from ..utils.validation import check_number, public, resolve_thread_count
from .base import LinearClassifier, LinearRegressor
from .fitting import SingleFitEstimator


@dataclass(eq=False, repr=False, kw_only=True)
class _ExactEstimator(SingleFitEstimator):
    alpha: float | None = None
    C: float | None = None
    fit_intercept: bool = True
    tol: float = DEFAULT_EXACT_TOL
    max_iter: int = DEFAULT_MAX_ITER
    warm_start: bool = False
    n_jobs: int | None = None
    callback: Callback | None = None
    verbose: int = 0

    def _make_objective(self) -> Objective:
        if self.alpha is None:
            penalty = L2Penalty(C=1 if self.C is None else self.C)
        elif self.C is None:
            penalty = L2Penalty(check_number("alpha", self.alpha, greater_than=0))
        else:
            raise ValueError("give alpha or C, not both: C = 1/(alpha·the total sample weight)")
        epsilon = getattr(self, "epsilon", 0.0)
        return Objective(self.loss, (penalty,), epsilon=epsilon, fit_intercept=self.fit_intercept)

    def _make_options(self) -> FitOptions:
        limits = check_number("tol", self.tol, minimum=0), self.max_iter
        thread_count = resolve_thread_count(self.n_jobs)
        return FitOptions("exact", *limits, thread_count=thread_count, keeps_duals=self.warm_start)

    def _make_label_options(self) -> LabelOptions:
        return replace(super()._make_label_options(), weighs_only_positives=True)

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Trains until `gap_` proves `tol`, or warns with the gap that it reached."""
        self._fit_source(self._make_source(X, y, sample_weight), self._make_options())
        return self


@public
@dataclass(eq=False, repr=False, kw_only=True)
class LinearSVM(_ExactEstimator, LinearClassifier):
    """A linear classifier that is proven to be within `tol` of the optimum.

    It minimises (alpha/2)·‖w‖² plus the weighted mean loss, with an intercept that is never
    penalised. Columns need no scaling. It uses memory in proportion to the rows as well as the
    features, and no randomness. Several classes are fitted one against the rest.

    Parameters
    ----------
    loss : "hinge", "squared_hinge", "log_loss" or "modified_huber"
    alpha, C : float, at most one of them
        The penalty, with C = 1/(alpha·the total sample weight). With neither, C is 1.
    fit_intercept : bool
    tol : float
        `fit` returns once gap_ <= tol * (objective_ − gap_), for every class.
    max_iter : int
        A limit on the iterations, each of which ends with an evaluation of the gap.
    class_weight : None, "balanced" or a dict from labels to weights
        As in scikit-learn's `LinearSVC`.
    warm_start : bool
        Whether to start from the previous fit's model and dual variables.
    n_jobs : int or None
        Threads, as in scikit-learn. They take a class each.
    callback, verbose : as in `SGDClassifier`, for each iteration

    Examples
    --------
    >>> import tailsgd as ts
    >>> svm = ts.LinearSVM(C=10).fit([[0.0], [1.0], [3.0], [4.0]], ["no", "no", "yes", "yes"])
    >>> svm.predict([[1.5], [2.5]]).tolist(), svm.gap_ <= 1e-4 * svm.objective_
    (['no', 'yes'], True)
    """

    loss: str = field(default="hinge", kw_only=False)
    class_weight: Any = None


@public
@dataclass(eq=False, repr=False, kw_only=True)
class LinearSVR(_ExactEstimator, LinearRegressor):
    """A linear regressor that is proven to be within `tol` of the optimum.

    `loss` is "epsilon_insensitive", "huber" or "squared_error". `epsilon` is the residual that the
    first ignores, and past which the second is linear. The rest is as in `LinearSVM`.
    """

    loss: str = field(default="epsilon_insensitive", kw_only=False)
    epsilon: float = 0.1
