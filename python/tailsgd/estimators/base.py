"""What every estimator shares: input checks, fitted attributes, prediction and saving."""

import os
import warnings
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Any, ClassVar

import numpy as np
from numpy.typing import NDArray
from sklearn import exceptions
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin
from sklearn.utils.metaestimators import available_if
from sklearn.utils.validation import validate_data

from ..data.arrays import as_table, as_weights, get_feature_count
from ..data.labels import LabelOptions, as_label_array, find_classes
from ..data.memory import MemorySource
from ..io.model_file import FORMAT, SavedModel, check_format, pack_model, unpack_model
from ..models.linear import LinearModel, Record, make_probabilistic_loss
from ..objectives.objective import make_loss
from ..solvers import solution
from ..utils.validation import Floats, check_unmasked, check_vector, resolve_thread_count

_PACKAGE_DIRECTORY = f"{Path(__file__).parents[1]}{os.sep}"


class ConvergenceWarning(solution.ConvergenceWarning, exceptions.ConvergenceWarning):
    """A filter on either tailsgd's category or scikit-learn's matches it."""


def warn_caller(message: str | None, category: type[Warning] = ConvergenceWarning) -> None:
    if message:
        warnings.warn(message, category, skip_file_prefixes=(_PACKAGE_DIRECTORY,))


class _ModelField:
    """A fitted attribute that the LinearModel stores. Setting it changes the predictions."""

    def __set_name__(self, owner: type, name: str) -> None:
        self._name = name.removesuffix("_")

    def __get__(self, estimator: Any, owner: type | None = None) -> Any:
        if estimator is None:
            return self
        if self._name in (assigned := vars(estimator).get("_assigned", ())):
            return assigned[self._name]
        if self._name == "classes" and "_model" in vars(estimator):
            return estimator._model.classes
        value = getattr(estimator._expose_model(), self._name)
        return value[0] if self._name == "coef" and not estimator._classifies else value

    def __set__(self, estimator: Any, value: Any) -> None:
        if "_model" in vars(estimator):
            model, fields = estimator._get_model(), {self._name: value}
        else:  # the model exists once it has all of its fields
            fields = estimator._assigned = vars(estimator).get("_assigned", {}).copy()
            fields[self._name] = value
            if len(fields) < 2 + estimator._classifies:
                return
            coef = np.atleast_2d(fields["coef"])
            model = LinearModel(coef, np.zeros(len(coef)), estimator.loss)
        for name, given in fields.items():
            if name == "classes":
                model = replace(model, classes=as_label_array(given))
            else:
                array = getattr(model, name)
                values = check_vector(f"{name}_", np.ravel(given), array.size)
                model = model.replace_weights(**{name: values.reshape(array.shape).copy()})
        model.check_shapes()
        estimator._set_model(model)


class LinearEstimator(BaseEstimator):
    """Subclasses are dataclasses, whose fields are the parameters. All have `loss` and `n_jobs`."""

    _classifies: ClassVar[bool]
    _saved_attributes: ClassVar[tuple[str, ...]] = ()
    loss: str
    n_jobs: int | None

    coef_ = _ModelField()
    intercept_ = _ModelField()

    @property
    def objective_(self) -> Any:
        """F at the model: a float, or one for each class if there are more than two."""
        return _squeeze(self._get_model().objective)

    @property
    def gap_(self) -> Any:
        """A proven bound on objective_ − F*. It is infinite where no bound exists."""
        return _squeeze(self._get_model().gap)

    @property
    def status_(self) -> str:
        """Why the fit stopped. "converged" means that `gap_` proves `tol`."""
        return self._get_model().status

    @property
    def solver_(self) -> str:
        """The solver that produced `coef_`."""
        return self._get_model().solver

    @property
    def n_iter_(self) -> int:
        return self._get_model().n_iter

    @property
    def history_(self) -> list[Record]:
        """The epoch, seconds, objective and gap of each evaluation during the fit."""
        history = self._get_model().history
        return [Record(*record[:2], *map(_squeeze, record[2:])) for record in history]

    def __sklearn_is_fitted__(self) -> bool:
        return "_model" in vars(self)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags

    def _get_model(self) -> LinearModel:
        if "_model" not in vars(self):
            name = type(self).__name__
            raise exceptions.NotFittedError(f"This {name} is not fitted yet: call fit first.")
        return self._model

    def _expose_model(self) -> LinearModel:
        """The fitted model, for a user who may change its arrays in place."""
        return self._get_model()

    def _set_model(self, model: LinearModel) -> None:
        """A fit that fails before this call leaves the previous model intact."""
        for name in "_assigned", "_online", "_duals", "feature_names_in_":
            self.__dict__.pop(name, None)
        self._model, self.n_features_in_ = model, model.coef.shape[1]
        if model.feature_names is not None:
            self.feature_names_in_ = np.array(model.feature_names, object)

    def _make_label_options(self) -> LabelOptions:
        if make_loss(self.loss).classifies != self._classifies:
            kind, name = "regression" if self._classifies else "classification", type(self).__name__
            raise ValueError(f"{self.loss!r} is a {kind} loss, which {name} cannot use")
        return LabelOptions(self._classifies, getattr(self, "class_weight", None))

    def _make_source(self, X: Any, y: Any, sample_weight: Any) -> MemorySource:
        options, thread_count = self._make_label_options(), resolve_thread_count(self.n_jobs)
        return MemorySource.from_arrays(X, self._check_y(y), sample_weight, options, thread_count)

    def _check_y(self, y: Any) -> NDArray[Any]:
        if y is None:
            name = type(self).__name__
            raise ValueError(f"{name} requires y to be passed, but the target y is None")
        labels = as_label_array(y)
        if labels.ndim == 2 and labels.shape[1] == 1:
            message = "A column-vector y was passed when a 1d array was expected."
            warn_caller(message, exceptions.DataConversionWarning)
            return labels[:, 0]
        return labels

    def _check_features(self, X: Any) -> Any:
        """X, if its columns are those of the fit."""
        if hasattr(X, "columns") or "feature_names_in_" in vars(self):
            validate_data(self, X, reset=False, skip_check_array=True)
        table = as_table(X)
        if (count := get_feature_count(table)) != self.n_features_in_:
            raise ValueError(
                f"X has {count} features, but {type(self).__name__} is expecting "
                f"{self.n_features_in_} features as input"
            )
        return table

    def _apply_model(self, method: Callable[..., NDArray[Any]], X: Any, *flags: bool) -> Any:
        model = self._get_model()
        return method(model, self._check_features(X), resolve_thread_count(self.n_jobs), *flags)

    def predict(self, X: Any) -> NDArray[Any]:
        return self._apply_model(LinearModel.predict, X)

    def _to_saved(self) -> SavedModel:
        """Without the parameters, which a file and a pickle store differently."""
        attributes = {k: v for k, v in vars(self).items() if k in self._saved_attributes}
        return SavedModel(self._get_model(), type(self).__name__, attributes=attributes)

    def _restore(self, saved: SavedModel) -> None:
        self._set_model(saved.model)
        for name in set(self._saved_attributes) & set(saved.attributes):
            value = saved.attributes[name]
            setattr(self, name, np.array(value) if isinstance(value, list) else value)

    def __getstate__(self) -> dict[str, Any]:
        """The fitted state is in the versioned model format, so it names no internal module."""
        transient = "_model", "_online", "_encoding", "_duals"
        state = {k: v for k, v in vars(self).items() if k not in transient}
        if "_model" in vars(self):
            state["_packed"] = FORMAT, *pack_model(self._to_saved())
        return state

    def __setstate__(self, state: dict[str, Any]) -> None:
        """Format 1 stored `_model` itself. Parameters that it lacks have class defaults."""
        self.__dict__.update({k: v for k, v in state.items() if k not in ("_classes", "classes_")})
        if packed := self.__dict__.pop("_packed", None):
            check_format("this pickle", packed[0])
            self._restore(unpack_model(*packed[1:]))


def _squeeze(values: Floats) -> Any:
    return float(values[0]) if len(values) == 1 else values


def _has_probabilities(estimator: LinearEstimator) -> bool:
    try:
        return bool(make_probabilistic_loss(estimator.loss))
    except (TypeError, ValueError) as error:
        raise AttributeError(error) from None


class LinearClassifier(ClassifierMixin, LinearEstimator):
    _classifies = True
    classes_ = _ModelField()

    def decision_function(self, X: Any) -> Floats:
        """⟨w, x⟩ + b: for two classes, positive means `classes_[1]`; otherwise one column each."""
        return self._apply_model(LinearModel.compute_scores, X)

    @available_if(_has_probabilities)
    def predict_log_proba(self, X: Any) -> Floats:
        return self._apply_model(LinearModel.compute_probabilities, X, True)

    @available_if(_has_probabilities)
    def predict_proba(self, X: Any) -> Floats:
        return self._apply_model(LinearModel.compute_probabilities, X)

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """The accuracy, for labels of any type."""
        predictions = self.predict(X)
        labels, weights = self._check_y(y), as_weights(sample_weight, len(predictions))
        if labels.shape != predictions.shape:
            raise ValueError(f"X has {len(predictions)} rows, but y has shape {labels.shape}")
        if (
            labels.dtype != predictions.dtype
            or labels.dtype.kind in "OTMm"
            or (labels != labels).any()
        ):
            given = find_classes(labels, len(labels))[0].labels  # rejects missing labels
            own, other = (
                {(isinstance(x, str), isinstance(x, bytes)) for x in found}
                for found in (self.classes_, given)
            )
            if own.isdisjoint(other):
                raise ValueError("y and the classes must both be text, both bytes, or both numbers")
        if weights is not None and not weights.any():
            raise ValueError("sample_weight is all zero")
        return float(np.average(predictions == labels, weights=weights))


class LinearRegressor(RegressorMixin, LinearEstimator):
    _classifies = False

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """The coefficient of determination R²."""
        check_unmasked("y", y)
        return super().score(X, y, sample_weight)
