"""Estimators that choose alpha by cross-validation, fitting the whole path on each fold."""

import inspect
import threading
from collections.abc import Iterator
from concurrent.futures import CancelledError, ThreadPoolExecutor
from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np
from sklearn import get_config
from sklearn.metrics import check_scoring
from sklearn.model_selection import check_cv
from sklearn.utils import _safe_indexing, indexable
from sklearn.utils.metadata_routing import UNUSED, MetadataRouter, MethodMapping, process_routing
from sklearn.utils.validation import _check_method_params

from ..data.arrays import as_weights
from ..data.memory import MemorySource
from ..domains import DomainLike
from ..solvers.base import DEFAULT_SGD_TOL, FitOptions
from ..training.fit import FitResult
from ..training.validation import compute_validation_score, select_rows
from ..utils.validation import public
from .base import LinearClassifier, LinearEstimator, LinearRegressor, warn_caller
from .path import check_alphas, fit_alphas, make_sgd_estimator

DEFAULT_ALPHAS = (1e-5, 1e-4, 1e-3, 1e-2, 1e-1)


@dataclass(eq=False, repr=False, kw_only=True)
class _SGDSearch(LinearEstimator):
    alphas: Any = DEFAULT_ALPHAS
    cv: Any = None
    scoring: Any = None
    fit_intercept: bool = True
    domain: DomainLike = None
    solver: str = "auto"
    average: Any = "auto"
    max_iter: int | None = None
    tol: float | None = DEFAULT_SGD_TOL
    random_state: Any = 0
    n_jobs: int | None = None

    _saved_attributes = ("alpha_", "alphas_", "cv_scores_")
    __metadata_request__fit = {"groups": UNUSED}  # noqa: RUF012 (the splitter requests it)

    def fit(
        self, X: Any, y: Any, sample_weight: Any = None, groups: Any = None, **metadata: Any
    ) -> Self:
        """Scores every alpha on every fold, and then fits the best on all of the rows."""
        y, alphas = self._check_y(y), check_alphas(self.alphas)
        source = self._make_source(X, y, sample_weight)
        params = self.get_params(deep=False)
        del params["alphas"], params["cv"], params["scoring"]
        template = make_sgd_estimator(params.pop("loss"), params)
        options, labels, (X,) = template._make_options(), source.rows.labels, indexable(X)
        weights = as_weights(sample_weight, len(y))  # class weights do not count in a score
        scorer = None if self.scoring is None else check_scoring(template, self.scoring)
        split_metadata, score_metadata = self._route_metadata(scorer, weights, groups, metadata)
        splitter = check_cv(self.cv, labels, classifier=self._classifies)
        split_y = labels if y.dtype.kind in "OST" else y  # scikit-learn rejects some of those types
        if not (folds := list(splitter.split(X, split_y, **split_metadata))):
            raise ValueError("cv gave no folds")

        scored = MemorySource(replace(source.rows, weights=weights), source.encoding)

        def score_fold(path: list[FitResult], rows: Any) -> Iterator[float]:
            if scorer is None:
                held_out = select_rows(scored, rows)
                yield from (
                    compute_validation_score(held_out, r.model.coef, r.model.intercept)
                    for r in path
                )
                return
            given, keywords = _safe_indexing(X, rows), _check_method_params(X, score_metadata, rows)
            for result in path:
                template._set_model(result.model)
                yield float(scorer(template, given, y[rows], **keywords))

        paths = _fit_folds(template, source, [train for train, _ in folds], alphas, options)
        scores = np.array(
            [*map(list, map(score_fold, paths, [test for _, test in folds], strict=True))]
        )
        means = np.nan_to_num(scores.mean(axis=0), nan=-np.inf)
        _, best = max(zip(means, alphas, strict=True))  # a tie goes to the simpler model
        (result,) = fit_alphas(template, source, [best], options)
        self._set_model(result.model)
        self.alpha_, self.alphas_, self.cv_scores_ = best, np.array(alphas), scores.T
        if messages := [path[0].warning for path in paths if path[0].warning]:
            warn_caller(f"in {len(messages)} of {len(folds)} folds, {messages[0]}")
        warn_caller(result.warning)
        return self

    def _route_metadata(
        self, scorer: Any, weights: Any, groups: Any, metadata: dict[str, Any]
    ) -> tuple[Any, Any]:
        """The keyword arguments of the splitter and of the scorer."""
        if get_config()["enable_metadata_routing"]:
            given = {"sample_weight": weights, "groups": groups}
            metadata |= {name: value for name, value in given.items() if value is not None}
            routed = process_routing(self, "fit", **metadata)
            return routed.splitter.split, scorer and routed.scorer.score
        if metadata:
            raise TypeError(
                f"fit takes {', '.join(metadata)} only with enable_metadata_routing=True"
            )
        if scorer is None or weights is None:
            return {"groups": groups}, {}
        is_named = "sample_weight" in inspect.signature(scorer).parameters
        if getattr(scorer, "_accept_sample_weight", lambda: is_named)():
            return {"groups": groups}, {"sample_weight": weights}
        warn_caller(f"scoring={self.scoring} takes no sample_weight: it is ignored", UserWarning)
        return {"groups": groups}, {}

    def get_metadata_routing(self) -> Any:
        router = MetadataRouter(owner=self).add_self_request(self)
        split, score = (MethodMapping().add(caller="fit", callee=x) for x in ("split", "score"))
        router.add(splitter=check_cv(self.cv), method_mapping=split)
        if self.scoring is not None:
            router.add(scorer=check_scoring(self, self.scoring), method_mapping=score)
        return router


def _fit_folds(
    template: Any, source: MemorySource, folds: list[Any], alphas: list[float], options: FitOptions
) -> list[list[FitResult]]:
    worker_count, is_cancelled = min(options.thread_count, len(folds)), threading.Event()
    options = replace(options, thread_count=options.thread_count // worker_count)

    def check_cancelled() -> None:
        if is_cancelled.is_set():  # Ctrl-C reaches only the main thread
            raise CancelledError

    def fit_fold(rows: Any) -> list[FitResult]:
        fold = select_rows(source, rows)
        fold.thread_count = options.thread_count
        return fit_alphas(template, fold, alphas, options, check_cancelled)

    with ThreadPoolExecutor(worker_count) as pool:
        try:
            return list((pool.map if worker_count > 1 else map)(fit_fold, folds))
        finally:
            is_cancelled.set()


@public
@dataclass(eq=False, repr=False, kw_only=True)
class SGDClassifierCV(_SGDSearch, LinearClassifier):
    """An `SGDClassifier` whose alpha is chosen by cross-validation.

    `alpha_` is the choice, and `cv_scores_` has a row for each of `alphas_` and a column for each
    fold. `cv` and `scoring` are scikit-learn's; the default score is the accuracy.
    """

    loss: str = field(default="hinge", kw_only=False)
    class_weight: Any = None


@public
@dataclass(eq=False, repr=False, kw_only=True)
class SGDRegressorCV(_SGDSearch, LinearRegressor):
    """An `SGDRegressor` whose alpha is chosen as `SGDClassifierCV` does, by R² by default."""

    loss: str = field(default="squared_error", kw_only=False)
    epsilon: float = 0.1
