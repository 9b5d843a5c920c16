"""LinearSVM and LinearSVR."""

import os
import signal
import subprocess
import sys
import threading
import time

import numpy as np
import pytest
import scipy.sparse as sp
from sklearn import datasets, svm
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import LogisticRegression
from sklearn.utils.estimator_checks import parametrize_with_checks

import tailsgd as ts
from reference import objective
from samples import make_data


# The sample-weight checks compare predictions to seven digits, which needs a tight tolerance.
@parametrize_with_checks([ts.LinearSVM(tol=1e-9), ts.LinearSVR(tol=1e-9)])
def test_scikit_learn_conventions(estimator, check):
    check(estimator)


def test_matches_libsvm_whose_intercept_is_also_free():
    X, y = make_data(120)
    weights = np.random.default_rng(0).random(120) * 3
    actual = ts.LinearSVM(C=2, tol=1e-10).fit(X, y, weights)
    expected_model = svm.SVC(kernel="linear", C=2, tol=1e-10).fit(X, y, weights)
    np.testing.assert_allclose(actual.coef_, expected_model.coef_, atol=1e-4)
    np.testing.assert_allclose(actual.intercept_, expected_model.intercept_, atol=1e-4)


def test_regression_matches_libsvm():
    X, y = make_data(120, loss="huber")
    actual = ts.LinearSVR(C=2, epsilon=0.3, tol=1e-10).fit(X, y + 100)
    expected_model = svm.SVR(kernel="linear", C=2, epsilon=0.3, tol=1e-10).fit(X, y + 100)
    np.testing.assert_allclose(actual.predict(X), expected_model.predict(X), atol=1e-4)


def test_probabilities_match_logistic_regression():
    X, y = make_data(120)
    actual = ts.LinearSVM("log_loss", tol=1e-12).fit(X, y)
    expected_model = LogisticRegression(tol=1e-12).fit(X, y)
    np.testing.assert_allclose(actual.predict_proba(X), expected_model.predict_proba(X), atol=1e-5)


@pytest.mark.parametrize("loss", ["hinge", "squared_hinge"])
@pytest.mark.parametrize("n_jobs", [1, 2])
def test_each_class_of_a_raw_table_is_proven(loss, n_jobs):
    X, y = datasets.load_wine(return_X_y=True)
    names = np.array(["a", "b", "c"])[y]
    model = ts.LinearSVM(loss, alpha=1e-3, n_jobs=n_jobs).fit(X, names)
    assert np.all(model.gap_ <= 1e-4 * model.objective_)
    for k in range(3):
        signs = np.where(y == k, 1, -1)
        value = objective(X, signs, model.coef_[k], model.intercept_[k], loss=loss, alpha=1e-3)
        assert model.objective_[k] == pytest.approx(value, rel=1e-9)
    assert model.score(X, names) > 0.99
    assert len(model.history_) == model.n_iter_ + 1
    np.testing.assert_array_equal(model.history_[-1].gap, model.gap_)


def test_running_out_of_iterations_warns_with_a_true_gap():
    X, y = datasets.load_breast_cancer(return_X_y=True)
    with pytest.warns(ConvergenceWarning, match="proven gap of .* Raise max_iter"):
        early = ts.LinearSVM(max_iter=8).fit(X, y)
    best = ts.LinearSVM(tol=1e-9).fit(X, y)
    assert early.objective_ - early.gap_ <= best.objective_ < early.objective_


def test_saving_keeps_the_parameters_and_the_proof(tmp_path):
    X, y = make_data()
    model = ts.LinearSVM(C=3, class_weight="balanced").fit(X, y)
    ts.save(model, tmp_path / "model.npz")
    loaded = ts.load(tmp_path / "model.npz")
    assert (type(loaded), loaded.get_params()) == (ts.LinearSVM, model.get_params())
    assert (loaded.objective_, loaded.gap_) == (model.objective_, model.gap_)
    np.testing.assert_array_equal(loaded.decision_function(X), model.decision_function(X))


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"alpha": 1, "C": 1}, "not both"),
        ({"alpha": 0}, "alpha must be greater than 0"),
        ({"C": -1}, "C must be greater than 0"),
        ({"tol": -1}, "tol"),
        ({"max_iter": 0}, "max_iter"),
        ({"loss": "huber"}, "regression loss"),
    ],
)
def test_bad_settings_are_rejected(settings, message):
    with pytest.raises(ValueError, match=message):
        ts.LinearSVM(**settings).fit(*make_data())


@pytest.mark.parametrize("n_jobs", [1, 2])
def test_ctrl_c_stops_a_fit(n_jobs):
    rng = np.random.default_rng(0)
    X = sp.random_array((6000, 6000), density=0.005, format="csr", random_state=rng) * 1e3
    y = rng.integers(1000, size=6000)  # minutes of work
    model = ts.LinearSVM(tol=1e-12, n_jobs=n_jobs)
    timer = threading.Timer(0.2, os.kill, (os.getpid(), signal.SIGINT))
    timer.start()
    started = time.perf_counter()
    with pytest.raises(KeyboardInterrupt):
        model.fit(X, y)
    assert time.perf_counter() - started < 5
    assert not hasattr(model, "coef_")


def test_the_default_routes_import_neither_scipy_nor_scikit_learn():
    script = """
import sys, tailsgd as ts
from tailsgd.cli import train
X, y = [[1.0], [-2.0]], [1, -1]
ts.solve(ts.LinearProblem(X, y))
assert not {"scipy", "sklearn"} & set(sys.modules)
"""
    subprocess.run([sys.executable, "-c", script], check=True)
