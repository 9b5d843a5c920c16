"""Warnings, cross-validation, metadata routing and fitted attributes, as in scikit-learn."""

import pickle
import warnings

import numpy as np
import pytest
import sklearn
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import exceptions, linear_model, svm
from sklearn.base import clone
from sklearn.datasets import load_iris
from sklearn.metrics import accuracy_score, make_scorer
from sklearn.model_selection import GroupKFold, KFold, cross_validate

import tailsgd as ts
from routes import SOURCES
from samples import make_data

X, Y = make_data(120, 5)
WEIGHTS, GROUPS = np.random.default_rng(0).exponential(size=120), np.arange(120) % 7
IRIS = load_iris(return_X_y=True)
ALPHAS = [0.01, 0.3]


def compute_fold_scores(folds, score_weights):
    """The accuracy of scikit-learn's weighted logistic regression, for each alpha and fold."""
    scores = np.empty((len(ALPHAS), len(folds)))
    for alpha_index, fold_index in np.ndindex(scores.shape):
        train, test = folds[fold_index]
        alpha = ALPHAS[alpha_index] * WEIGHTS[train].sum()
        model = linear_model.LogisticRegression(alpha=alpha, tol=1e-10)
        model.fit(X[train], Y[train], WEIGHTS[train])
        scores[alpha_index, fold_index] = model.score(X[test], Y[test], score_weights[test])
    return scores


def make_search(**params):
    return ts.SGDClassifierCV("log_loss", alphas=ALPHAS, tol=1e-10, **params)


@pytest.mark.parametrize("route", SOURCES)
@pytest.mark.parametrize("category", [ts.ConvergenceWarning, exceptions.ConvergenceWarning])
@pytest.mark.parametrize("estimator_class", [ts.SGDClassifier, ts.LinearSVM])
def test_either_category_filters_the_warning(estimator_class, category, fit_route):
    estimator = estimator_class(max_iter=1, tol=1e-9)
    with pytest.warns(category, match="max_iter") as caught:
        fit_route(estimator, X, Y)
    assert [warning.filename.endswith("routes.py") for warning in caught] == [True]
    with warnings.catch_warnings(action="ignore", category=category):
        fit_route(estimator, X, Y)


def test_a_multiclass_warning_names_a_class_and_its_objective():
    names = np.array(["setosa", "versicolor", "virginica"])
    with pytest.warns(ts.ConvergenceWarning) as caught:
        model = ts.SGDClassifier(solver="sgd", max_iter=3).fit(IRIS[0], names[IRIS[1]])
    message = str(caught[0].message)
    (index,) = [index for index, name in enumerate(names) if f"class '{name}'" in message]
    assert f"{model.objective_[index]:.6g}" in message


@pytest.mark.parametrize("n_jobs", [1, 2])
@pytest.mark.parametrize("search_class", [ts.SGDClassifierCV, ts.SGDRegressorCV])
def test_a_search_reports_the_warnings_of_its_folds(search_class, n_jobs):
    search = search_class(alphas=ALPHAS, cv=3, solver="sgd", max_iter=1, tol=1e-9, n_jobs=n_jobs)
    with pytest.warns(ts.ConvergenceWarning) as caught:
        search.fit(X, Y)
    assert ["3 of 3 folds" in str(warning.message) for warning in caught] == [True, False]


@pytest.mark.parametrize("dtype", [int, str])
def test_the_splitter_receives_the_arguments_of_fit(dtype):
    calls, y = [], (Y > 0).astype(int).astype(dtype)

    class RecordingSplitter(KFold):
        def split(self, X, y=None, groups=None):
            calls.append((X, y, groups))
            return super().split(X, y)

    make_search(cv=RecordingSplitter(2)).fit(X, y, groups=GROUPS)
    np.testing.assert_equal(calls, [(X, y, GROUPS)])


def test_a_scorer_without_sample_weight_is_unweighted_and_warns():
    search = make_search(cv=KFold(3), scoring=lambda model, X, y: model.score(X, y))
    with pytest.warns(UserWarning, match="sample_weight"):
        search.fit(X, Y, WEIGHTS)
    assert_allclose(search.cv_scores_, compute_fold_scores(list(KFold(3).split(X)), np.ones(120)))


@pytest.mark.parametrize("scoring", [None, "accuracy"])
def test_without_routing_the_splitter_gets_groups_and_the_scorer_weights(scoring):
    search = make_search(cv=GroupKFold(3), scoring=scoring).fit(X, Y, WEIGHTS, groups=GROUPS)
    folds = list(GroupKFold(3).split(X, Y, GROUPS))
    assert_allclose(search.cv_scores_, compute_fold_scores(folds, WEIGHTS))


@pytest.mark.parametrize("weight_request", [True, False, "test_weight"])
def test_metadata_routing_follows_the_requests(weight_request):
    metadata = {"test_weight": WEIGHTS[::-1]} if weight_request == "test_weight" else {}
    with sklearn.config_context(enable_metadata_routing=True):
        scorer = make_scorer(accuracy_score).set_score_request(sample_weight=weight_request)
        search = make_search(cv=GroupKFold(3), scoring=scorer)
        search.fit(X, Y, sample_weight=WEIGHTS, groups=GROUPS, **metadata)
    score_weights = metadata.get("test_weight", WEIGHTS if weight_request else np.ones(120))
    folds = list(GroupKFold(3).split(X, Y, GROUPS))
    assert_allclose(search.cv_scores_, compute_fold_scores(folds, score_weights))


@pytest.mark.parametrize("is_enabled", [True, False])
def test_metadata_that_nothing_requests_is_an_error(is_enabled):
    with (
        sklearn.config_context(enable_metadata_routing=is_enabled),
        pytest.raises(TypeError, match="test_weight"),
    ):
        make_search(scoring="accuracy").fit(X, Y, test_weight=WEIGHTS)


def test_metadata_reaches_a_search_inside_cross_validate():
    with sklearn.config_context(enable_metadata_routing=True):
        search = make_search(cv=GroupKFold(2))
        results = cross_validate(search, X, Y, cv=GroupKFold(2), params={"groups": GROUPS})
    assert results["test_score"].min() > 0.6


@pytest.mark.parametrize("estimator_class", [ts.SGDClassifier, ts.LinearSVM])
@pytest.mark.parametrize("class_count", [2, 3])
@pytest.mark.parametrize("first_index", range(3))
def test_a_classifier_predicts_with_assigned_attributes(first_index, class_count, estimator_class):
    expected = linear_model.LogisticRegression().fit(X, np.arange(120) % class_count * 10)
    model, names = estimator_class("log_loss"), ["coef_", "intercept_", "classes_"]
    for name in np.roll(names, first_index):
        with pytest.raises(exceptions.NotFittedError):
            model.predict(X)
        setattr(model, name, getattr(expected, name))
        assert_array_equal(getattr(model, name), getattr(expected, name))
    for copy in model, pickle.loads(pickle.dumps(model)):
        assert_array_equal(copy.predict(X), expected.predict(X))
        assert_allclose(copy.decision_function(X), expected.decision_function(X))
        assert (copy.solver_, copy.n_features_in_) == ("unknown", 5)
    assert not hasattr(clone(model), "coef_")


@pytest.mark.parametrize("estimator_class", [ts.SGDRegressor, ts.LinearSVR])
def test_a_regressor_predicts_with_assigned_attributes(estimator_class):
    model = estimator_class()
    model.coef_, model.intercept_ = np.arange(5), 0.5
    assert_allclose(model.predict(X), X @ np.arange(5) + 0.5)


@pytest.mark.parametrize("name", ["coef_", "intercept_"])
def test_an_assignment_discards_the_proof(name):
    model = ts.LinearSVM().fit(X, Y)
    setattr(model, name, getattr(model, name) + 1)
    assert model.status_ != "converged"
    assert not model.gap_ < np.inf


def test_assigned_classes_rename_the_predictions():
    model = ts.LinearSVM().fit(X, Y)
    expected = np.where(model.predict(X) > 0, "yes", "no")
    model.classes_ = np.array(["no", "yes"])
    assert_array_equal(model.predict(X), expected)
    with pytest.raises(ValueError, match="class"):
        model.classes_ = np.arange(3)


def test_the_step_count_follows_scikit_learn_through_warm_starts_and_partial_fit():
    params = {"max_iter": 3, "tol": None, "warm_start": True, "learning_rate": "invscaling"}
    actual, expected = (
        module.SGDClassifier(eta0=0.01, shuffle=False, **params) for module in (ts, linear_model)
    )
    for method in "fit", "fit", "partial_fit", "fit":
        for model in actual, expected:
            getattr(model, method)(X, Y)
        assert actual.t_ == expected.t_


@pytest.mark.parametrize("route", SOURCES)
@pytest.mark.parametrize(
    "class_weight", [{0: 5, 1: 0.2, 2: 1}, "balanced"], ids=["dict", "balanced"]
)
def test_multiclass_class_weight_matches_linear_svc(class_weight, fit_route):
    y = np.digitize(X[:, 0] + X[:, 1] + 0.3 * Y, [-0.8, 0.9])
    params = {"loss": "squared_hinge", "C": 0.5, "fit_intercept": False, "tol": 1e-10}
    expected = svm.LinearSVC(class_weight=class_weight, **params).fit(X, y, WEIGHTS)
    actual = fit_route(ts.LinearSVM(class_weight=class_weight, **params), X, y, WEIGHTS)
    assert_allclose(actual.coef_, expected.coef_, atol=1e-4)
