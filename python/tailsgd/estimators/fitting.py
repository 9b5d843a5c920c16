"""The estimators that are one fit of one objective, on any source."""

from typing import Any

import numpy as np

from ..data.source import DataSource
from ..objectives.objective import Objective
from ..solvers.base import FitOptions, Start
from ..training.fit import FitResult, fit_linear_model
from ..training.tracker import Callback, Progress
from ..utils.validation import check_flag
from .base import LinearEstimator, warn_caller


class SingleFitEstimator(LinearEstimator):
    def _make_objective(self) -> Objective:
        raise NotImplementedError

    def _make_options(self) -> FitOptions:
        raise NotImplementedError

    def _is_warm(self) -> bool:
        return check_flag("warm_start", self.warm_start) and self.__sklearn_is_fitted__()

    def _make_start(self, source: DataSource) -> Start:
        if not self._is_warm():
            return Start()
        vectors, duals = self._get_model().vectors, vars(self).get("_duals")
        if vectors.shape != (len(source.encoding.targets), source.feature_count + 1):
            raise ValueError("warm_start needs the same features and classes as the last fit")
        return Start(vectors, duals if duals and np.size(duals[0]) == source.row_count else None)

    def _make_callback(self) -> Callback | None:
        if self.callback is not None and not callable(self.callback):
            raise TypeError(f"callback must be a function or None, not {self.callback!r}")

        def print_progress(progress: Progress) -> Any:
            objective, gap = progress.objective.mean(), progress.gap.mean()
            print(f"epoch {progress.epoch}: objective {objective:.6g}, gap {gap:.3g}")
            return self.callback and self.callback(progress)

        return print_progress if self.verbose else self.callback

    def _fit_source(
        self, source: DataSource, options: FitOptions, start: Start | None = None, **observers: Any
    ) -> None:
        objective, start = self._make_objective(), start or self._make_start(source)
        observers["callback"] = self._make_callback()
        self._store_result(fit_linear_model(objective, source, options, start=start, **observers))

    def _store_result(self, result: FitResult) -> None:
        self._set_model(result.model)
        if result.duals:
            self._duals = result.duals
        warn_caller(result.warning)
