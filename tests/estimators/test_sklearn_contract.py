"""The SGD estimators as scikit-learn sees them."""

import pickle
import warnings

import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from sklearn import linear_model
from sklearn.base import clone
from sklearn.calibration import CalibratedClassifierCV
from sklearn.datasets import load_wine
from sklearn.model_selection import GridSearchCV, KFold
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import check_estimator

import tailsgd as ts
from samples import STORAGES, make_data

SHUFFLED = {
    f"check_sample_weight_equivalence_on_{storage}_data": "repeated rows change the order of visits"
    for storage in ("dense", "sparse")
}


@pytest.mark.parametrize(
    "estimator",
    [
        ts.SGDClassifier(max_iter=256),
        ts.SGDClassifier("log_loss", max_iter=64, average=ts.AnytimeSuffix()),
        ts.SGDRegressor(),
        ts.SGDRegressor(solver="sgd", max_iter=256),
        ts.SGDRegressor("epsilon_insensitive", max_iter=64),
        ts.SGDClassifierCV(alphas=(1e-3, 0.1), cv=2, max_iter=16),
        ts.SGDRegressorCV(alphas=(1e-3, 0.1), cv=2, max_iter=16),
    ],
    ids=repr,
)
def test_check_estimator(estimator):
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        results = check_estimator(estimator, expected_failed_checks=SHUFFLED, on_fail=None)
    failures = {r["check_name"]: r["exception"] for r in results if r["status"] == "failed"}
    assert len(results) > 40
    assert not failures


def test_pipelines_searches_and_calibration():
    X, y = load_wine(return_X_y=True)
    pipeline = make_pipeline(StandardScaler(), ts.SGDClassifier(alpha=0.1, average=ts.Suffix(0.5)))
    search = GridSearchCV(pipeline, {"sgdclassifier__domain": [ts.Box(0, 0), None]}, cv=3).fit(X, y)
    assert search.best_params_ == {"sgdclassifier__domain": None}
    calibrated = CalibratedClassifierCV(search.best_estimator_, cv=3).fit(X, y)
    assert pickle.loads(pickle.dumps(calibrated)).score(X, y) > 0.95


@pytest.mark.parametrize("average", [False, True, 70])
@pytest.mark.parametrize("learning_rate", ["constant", "invscaling", "optimal"])
@pytest.mark.parametrize("loss", ["hinge", "log_loss", "modified_huber", "huber"])
def test_the_same_parameters_give_the_same_steps_as_scikit_learn(loss, learning_rate, average):
    X, y = make_data(loss=loss)
    name = "SGDRegressor" if loss == "huber" else "SGDClassifier"
    params = {"alpha": 0.1, "learning_rate": learning_rate, "eta0": 0.05, "average": average}
    params |= {"shuffle": False, "max_iter": 3, "tol": None}
    actual, expected_model = (
        getattr(m, name)(loss, **params).fit(X, y) for m in (ts, linear_model)
    )
    np.testing.assert_allclose(actual.coef_, expected_model.coef_, atol=1e-9)
    np.testing.assert_allclose(actual.intercept_, expected_model.intercept_, atol=1e-9)


@pytest.mark.parametrize("loss", ["log_loss", "modified_huber"])
@pytest.mark.parametrize("classes", [2, 3])
def test_probabilities_match_scikit_learn(loss, classes):
    X, y = load_wine(return_X_y=True)
    X, y = StandardScaler().fit_transform(X), y % classes
    actual = ts.SGDClassifier(loss, alpha=0.01).fit(X, y)
    expected_model = linear_model.SGDClassifier(loss).fit(X, y)
    expected_model.coef_, expected_model.intercept_ = actual.coef_, actual.intercept_
    np.testing.assert_allclose(actual.predict_proba(X), expected_model.predict_proba(X), atol=1e-12)
    assert not hasattr(ts.SGDClassifier("hinge"), "predict_proba")


@pytest.mark.parametrize(
    "names",
    [
        ["b", "a", "c"],
        [(1, "x"), (0, "y"), (2, "z")],
        [1, "one", (2,)],
        [2**60, 2**60 + 1, 3],
        [True, False, True],
        [-7.0, 0.0, 12.0],
    ],
    ids=repr,
)
def test_any_hashable_labels(names):
    y = [names[i % 3] for i in range(30)]
    X = np.eye(3)[np.arange(30) % 3]
    clf = ts.SGDClassifier(alpha=0.01).fit(X, y)
    assert clf.predict(X).tolist() == y
    assert clf.score(X, y) == 1
    stream = ts.SGDClassifier(alpha=0.01)
    for _ in range(20):
        for label in dict.fromkeys(names):  # no batch holds all of the classes
            rows = [i for i in range(30) if y[i] == label]
            stream.partial_fit(X[rows], [y[i] for i in rows], classes=names)
    assert stream.predict(X).tolist() == y


def test_frames_keep_their_feature_names():
    X, y = make_data()
    frame = pd.DataFrame(X, columns=list("abcdefghijklm"))
    clf = ts.SGDClassifier(alpha=0.1).fit(frame, pd.Series(y).astype("category"))
    np.testing.assert_array_equal(clf.coef_, clone(clf).fit(X, y).coef_)
    assert clf.feature_names_in_.tolist() == list(frame)
    with pytest.raises(ValueError, match="same order"):
        clf.predict(frame[list(frame)[::-1]])
    with pytest.raises(ValueError, match="X contains NaN"):
        clf.fit(frame.astype("Float64").mask(frame > 0.5), y)
    with pytest.raises(ValueError, match="column 'a' must hold numbers"):
        clf.fit(frame.assign(a="text"), y)


@pytest.mark.parametrize(
    ("params", "message"),
    [
        ({"penalty": "l1"}, "no l1 penalty"),
        ({"learning_rate": "adaptive"}, "no learning_rate='adaptive'"),
        ({"loss": "perceptron"}, "unknown loss 'perceptron'"),
        ({"loss": "huber"}, "regression loss"),
        ({"alpha": -1}, "alpha must be at least 0"),
        ({"average": ts.LastK(10**6), "max_iter": 2}, "needs 1000000 iterates"),
        ({"class_weight": {"yes": 2}}, "class_weight names"),
        ({"n_jobs": 0}, "n_jobs"),
        ({"average": ts.Window(1, 100)}, "stops improving"),
        ({"domain": ts.Box([0, 0])}, "2 bounds for 13 features"),
    ],
)
def test_an_unsupported_parameter_is_named(params, message):
    with pytest.raises(ValueError, match=message):
        ts.SGDClassifier(**params).fit(*make_data())


@pytest.mark.parametrize("classes", [2, 5])
@pytest.mark.parametrize("dtype", [np.float32, np.float64, np.int16])
@pytest.mark.parametrize("storage", STORAGES.values(), ids=STORAGES)
def test_scores_are_right_in_every_layout(storage, dtype, classes):
    X = (100 * make_data(4133, 101)[0]).astype(np.int16) * 2
    clf = ts.SGDClassifier(max_iter=1, tol=None, n_jobs=2).fit(X, np.arange(4133) % classes)
    expected = (X @ clf.coef_.T + clf.intercept_).squeeze()
    np.testing.assert_allclose(clf.decision_function(storage(X.astype(dtype))), expected, atol=1e-9)
    X = X.astype(float)
    X[4000, 7] = np.nan
    with pytest.raises(ValueError, match="NaN at row 4000, column 7"):
        clf.predict(storage(X))


def test_a_failed_fit_leaves_the_earlier_model():
    X, y = make_data()
    clf = ts.SGDClassifier(alpha=0.1).fit(X, y)
    before = clf.decision_function(X)
    with pytest.raises(ValueError, match="NaN at row 0, column 0"):
        clf.fit(np.full((60, 2), np.nan), y)
    np.testing.assert_array_equal(clf.decision_function(X), before)


def test_setting_the_weights_changes_predictions_and_withdraws_the_proof():
    X, y = make_data()
    clf = ts.SGDClassifier(alpha=0.1).fit(X, y)
    clf.coef_, clf.intercept_ = np.ones((1, 13)), [2.0]
    np.testing.assert_allclose(clf.decision_function(X), X.sum(1) + 2)
    assert clf.gap_ == np.inf


@pytest.mark.parametrize("storage", [np.array, sp.csr_array])
@pytest.mark.parametrize(("scoring", "n_jobs"), [(None, 1), (None, 2), ("accuracy", 1)])
def test_cross_validation_agrees_with_a_grid_search(storage, scoring, n_jobs):
    X, y = make_data(300)
    X, alphas, folds = storage(X), [1e-2, 1.0, 100.0], KFold(3)
    actual = ts.SGDClassifierCV("log_loss", alphas=alphas, cv=folds, scoring=scoring, n_jobs=n_jobs)
    actual.set_params(tol=1e-6).fit(X, y)
    grid = GridSearchCV(ts.SGDClassifier("log_loss", tol=1e-6), {"alpha": alphas}, cv=folds)
    grid.fit(X, y)
    np.testing.assert_allclose(
        actual.cv_scores_.mean(1), grid.cv_results_["mean_test_score"], atol=0.004
    )
    assert actual.alpha_ == grid.best_params_["alpha"]
    np.testing.assert_array_equal(actual.coef_, grid.best_estimator_.coef_)
