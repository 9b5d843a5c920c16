"""SGDClassifier and SGDRegressor."""

from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np

from ..data.arrays import as_matrix, as_weights, get_feature_names, name_columns
from ..data.labels import Classes, LabelEncoding, as_label_array, find_classes
from ..data.source import DataSource
from ..domains import DomainLike, as_domain, get_domain_argument
from ..io.model_file import SavedModel
from ..models.linear import LinearModel
from ..objectives.objective import Objective
from ..solvers.base import DEFAULT_SGD_TOL, FitOptions, Start
from ..training.fit import FitResult
from ..training.online import OnlineLearner
from ..training.settings import describe_settings, restore_settings
from ..training.tracker import Callback, EarlyStopping
from ..training.validation import compute_validation_score, split_rows
from ..utils.validation import (
    check_choice,
    check_flag,
    check_integer,
    check_vector,
    public,
    resolve_thread_count,
)
from .base import LinearClassifier, LinearRegressor
from .fitting import SingleFitEstimator
from .parameters import parse_average, parse_learning_rate, parse_penalty, parse_random_state

_MAX_WARM_EPOCHS = 8  # the problem may have changed, so a long history must not freeze the model
_EXACT_MODEL_EPOCHS = 16  # that another solver's model is worth to later SGD steps
_STREAM_PARAMETERS = {
    *("loss", "penalty", "alpha", "epsilon", "fit_intercept", "domain", "average", "shuffle"),
    *("learning_rate", "eta0", "power_t", "batch_size", "early_stopping", "random_state"),
}


@dataclass(eq=False, repr=False, kw_only=True)
class _SGDEstimator(SingleFitEstimator):
    penalty: str | None = "l2"
    alpha: float = 1e-4
    fit_intercept: bool = True
    domain: DomainLike = None
    solver: str = "auto"
    average: Any = "auto"
    learning_rate: Any = "auto"
    eta0: float = 0.01
    batch_size: Any = "auto"
    max_iter: int | None = None
    tol: float | None = DEFAULT_SGD_TOL
    shuffle: bool = True
    early_stopping: bool = False
    validation_fraction: float = 0.1
    n_iter_no_change: int = 5
    epsilon: float = 0.1
    l1_ratio: float | None = 0.15
    warm_start: bool = False
    random_state: Any = 0
    n_jobs: int | None = None
    callback: Callback | None = None
    verbose: int = 0

    _saved_attributes = ("t_", "_visit_count")

    def _get_visit_count(self) -> float:
        """The row visits that the model is worth, over all warm starts."""
        return vars(self).get("_visit_count", vars(self).get("t_", 1) - 1)

    def _make_objective(self) -> Objective:
        penalties, domain = (parse_penalty(self.penalty, self.alpha),), as_domain(self.domain)
        return Objective(self.loss, penalties, domain, self.epsilon, self.fit_intercept)

    def _make_options(self) -> FitOptions:
        seed_offset = int(self._get_visit_count()) if self._is_warm() else 0  # for a new row order
        return FitOptions(
            check_choice("solver", self.solver, ("auto", "sgd")),
            self.tol,
            self.max_iter,
            parse_average(self.average),
            parse_learning_rate(self.learning_rate, self.eta0, self.power_t, self.loss, self.alpha),
            None if self.batch_size == "auto" else self.batch_size,
            self.shuffle,
            (parse_random_state(self.random_state) + seed_offset) % 2**64,
            resolve_thread_count(self.n_jobs),
        )

    def _make_start(self, source: DataSource) -> Start:
        visit_count = min(self._get_visit_count(), _MAX_WARM_EPOCHS * source.row_count)
        return super()._make_start(source)._replace(visit_count=visit_count * self._is_warm())

    def fit(
        self,
        X: Any,
        y: Any,
        coef_init: Any = None,
        intercept_init: Any = None,
        sample_weight: Any = None,
    ) -> Self:
        """Trains until `gap_` proves `tol`, or warns with the gap that it reached."""
        options, source = self._make_options(), self._make_source(X, y, sample_weight)
        start, early_stopping = self._make_start(source), None
        if check_flag("early_stopping", self.early_stopping):
            source, validation = split_rows(source, self.validation_fraction, options.seed)
            early_stopping = EarlyStopping(
                lambda coef, intercept: compute_validation_score(validation, coef, intercept),
                check_integer("n_iter_no_change", self.n_iter_no_change),
            )
        if coef_init is not None or intercept_init is not None:
            shape = len(source.encoding.targets), source.feature_count + 1
            vectors = np.zeros(shape) if start.vectors is None else start.vectors
            for name, given, part in (
                ("coef_init", coef_init, vectors[:, :-1]),
                ("intercept_init", intercept_init, vectors[:, -1]),
            ):
                if given is not None:
                    part[...] = check_vector(name, np.ravel(given), part.size).reshape(part.shape)
            start = start._replace(vectors=vectors)
        self._fit_source(source, options, start, early_stopping=early_stopping)
        return self

    def _store_result(self, result: FitResult) -> None:
        epoch_count = max(result.model.n_iter, _EXACT_MODEL_EPOCHS * (result.model.solver != "sgd"))
        earlier_count = self._get_visit_count() if self._is_warm() else 0
        self._visit_count = earlier_count + epoch_count * result.row_count
        self.t_ = result.model.n_iter * result.row_count + 1.0  # of this fit, as in scikit-learn
        super()._store_result(result)

    # A stream's model is computed on request, so that a batch never costs O(d).

    def _get_model(self) -> LinearModel:
        stored = super()._get_model()
        if "_online" not in vars(self):
            return stored
        metadata = {k: getattr(stored, k) for k in ("classes", "feature_names", "index_base")}
        return replace(self._online.get_model(), **metadata)

    def _expose_model(self) -> LinearModel:
        if "_online" in vars(self):
            self._online.expose_model()
        return self._get_model()

    def _get_learner(self) -> OnlineLearner | None:
        """The stream in progress. Weights that were edited in place end it, as assigned ones do."""
        if "_online" in vars(self) and self._online.was_edited():
            self._set_model(self._get_model())
        return vars(self).get("_online")

    def _partial_fit(self, X: Any, y: Any, classes: Any, sample_weight: Any) -> Self:
        is_fitted = self.__sklearn_is_fitted__()
        matrix = as_matrix(self._check_features(X) if is_fitted else X)
        encoding = self._get_encoding(classes) if self._classifies else LabelEncoding()
        rows = encoding.make_rows(matrix, self._check_y(y), as_weights(sample_weight, matrix.rows))
        names = self._model.feature_names if is_fitted else get_feature_names(X)
        if (learner := self._get_learner()) is None:
            self._make_label_options()  # checks the loss
            if self.early_stopping:
                raise ValueError("early_stopping needs a whole data set: use fit, not partial_fit")
            settings = self._make_objective(), self._make_options()
            positives = [target.positive_class for target in encoding.targets]
            start = self._model.vectors if is_fitted else None, self._get_visit_count()
            learner = OnlineLearner(*settings, positives, matrix.columns, *start)
        with name_columns(names):
            learner.update(rows)
        if not is_fitted:
            model = learner.get_model()
            self._set_model(replace(model, classes=encoding.labels, feature_names=names))
        self._online, self._visit_count = learner, self._get_visit_count() + matrix.rows
        self.t_ = vars(self).get("t_", 1.0) + matrix.rows
        return self

    def _get_encoding(self, classes: Any) -> LabelEncoding:
        known = self._model.classes if self.__sklearn_is_fitted__() else None
        if classes is not None:
            labels = as_label_array(list(classes) if isinstance(classes, set | range) else classes)
            if labels.ndim != 1 or labels.size == 0:
                raise ValueError(f"classes must be a list of labels, not {classes!r}")
            if known is None:
                known = find_classes(labels, len(labels))[0].labels
            elif set(labels.tolist()) != set(known.tolist()):
                raise ValueError(f"classes={classes!r} differs from the earlier {known!r}")
        if known is None:
            raise ValueError("classes must be passed on the first call to partial_fit")
        if getattr(self, "class_weight", None) is not None:  # a dict can change between calls
            return self._make_label_options().plan_encoding(Classes.from_labels(known))
        encoding = vars(self).get("_encoding")
        if encoding is None or encoding.labels is not known:
            encoding = self._make_label_options().plan_encoding(Classes.from_labels(known))
            self._encoding = encoding
        return encoding

    def __setattr__(self, name: str, value: Any) -> None:
        """A stream whose parameters change continues from its model, with a new average."""
        own = vars(self)
        if name in _STREAM_PARAMETERS and "_online" in own and np.any(own[name] != value):
            self._set_model(self._get_model())
        super().__setattr__(name, value)

    def _to_saved(self) -> SavedModel:
        learner, saved = self._get_learner(), super()._to_saved()
        if learner is not None:
            settings = describe_settings(learner.objective, learner.options)
            settings["domain"] = get_domain_argument(settings["domain"])
            saved.online = settings, learner.positive_classes, learner.get_state()
        return saved

    def _restore(self, saved: SavedModel) -> None:
        super()._restore(saved)
        if saved.online is not None:
            settings, positives, state = saved.online
            self._online = OnlineLearner.from_state(*restore_settings(settings), positives, state)


@public
@dataclass(eq=False, repr=False, kw_only=True)
class SGDClassifier(_SGDEstimator, LinearClassifier):
    """A linear classifier trained by SGD, with no step size to tune and a proof of its accuracy.

    It minimises (alpha/2)·‖w‖² + the weighted mean loss, each class against the rest, and stops
    within a relative `tol` of the optimum. `objective_` is what it reached, and `gap_` a proven
    bound on its distance from the optimum. Where SGD would be slow to reach `tol`, another solver
    takes over, unless `solver="sgd"`. docs/reference.md describes each parameter.

    >>> clf = SGDClassifier(alpha=0.1).fit([[0.0], [1.0], [3.0], [4.0]], ["no", "no", "yes", "yes"])
    >>> clf.predict([[0.5], [3.5]]).tolist(), clf.gap_ < 0.01 * clf.objective_
    (['no', 'yes'], True)
    """

    loss: str = field(default="hinge", kw_only=False)
    power_t: float = 0.5
    class_weight: Any = None

    def partial_fit(self, X: Any, y: Any, classes: Any = None, sample_weight: Any = None) -> Self:
        """One pass over these rows. The first call needs `classes`, all that will ever come."""
        return self._partial_fit(X, y, classes, sample_weight)


@public
@dataclass(eq=False, repr=False, kw_only=True)
class SGDRegressor(_SGDEstimator, LinearRegressor):
    """A linear regressor trained by SGD. It works as `SGDClassifier` does."""

    loss: str = field(default="squared_error", kw_only=False)
    power_t: float = 0.25

    def partial_fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """One pass over these rows."""
        return self._partial_fit(X, y, None, sample_weight)
