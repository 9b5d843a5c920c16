"""`status_`, `solver_` and `n_iter_`, and the options that decide them."""

import itertools

import numpy as np
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone
from sklearn.datasets import load_breast_cancer
from sklearn.linear_model import LogisticRegression, QuantileRegressor, Ridge

import tailsgd as ts
from routes import DASK, SOURCES, split_batches
from samples import make_data

X, Y = make_data(200, 6)
TARGETS = make_data(200, 6, loss="huber")[1]
every_source = pytest.mark.parametrize("route", SOURCES)


@every_source
@pytest.mark.parametrize("estimator_class", [ts.SGDRegressor, ts.LinearSVR])
def test_converged_proves_tol_against_ridge(estimator_class, fit_route):
    model = fit_route(estimator_class("squared_error", alpha=0.01, tol=1e-9), X, TARGETS)
    assert (model.status_, model.solver_ != "sgd") == ("converged", True)
    assert model.gap_ <= 1e-9 * (model.objective_ - model.gap_)
    assert_allclose(model.coef_, Ridge(alpha=0.01 * 200).fit(X, TARGETS).coef_, atol=1e-4)


@pytest.mark.parametrize("route", ["memory", "stream", "single_pass", "partial_fit", DASK])
def test_completed_where_no_proof_is_requested(route, fit_route):
    model = fit_route(ts.SGDClassifier(max_iter=1, tol=None), X, Y)
    assert model.status_ == "completed"
    assert route == "dask" or model.solver_ == "sgd"


@every_source
@pytest.mark.parametrize("max_iter", [1, 2, 5])
@pytest.mark.parametrize(
    "template", [ts.SGDClassifier(), ts.SGDClassifier(solver="sgd"), ts.LinearSVM()], ids=repr
)
def test_max_iter_bounds_n_iter(template, max_iter, fit_route):
    with pytest.warns(ts.ConvergenceWarning, match="max_iter"):
        model = fit_route(clone(template).set_params(max_iter=max_iter, tol=1e-9), X, Y)
    assert (model.status_, model.n_iter_) == ("max_iter", max_iter)
    assert model.history_[-1].epoch == max_iter


def test_n_iter_counts_the_epochs_and_the_iterations_of_the_next_solver():
    X, y = make_data(50_000, 41, density=1)
    model = ts.SGDClassifier(alpha=0.01).fit(X, y)
    assert (model.solver_, model.status_) == ("sgd", "converged")
    epoch_count = model.n_iter_
    model.set_params(tol=1e-9).fit(X, y)
    assert (model.solver_ != "sgd", model.status_) == (True, "converged")
    counts = [record.epoch for record in model.history_]
    assert counts == sorted(set(counts))
    assert counts[-1] == model.n_iter_ > epoch_count
    with pytest.warns(ts.ConvergenceWarning):
        model.set_params(max_iter=6).fit(X, y)
    assert (model.status_, model.n_iter_) == ("max_iter", 6)


def test_sgd_warns_at_a_plateau():
    model = ts.SGDClassifier(learning_rate="constant", eta0=1e-9)
    with pytest.warns(ts.ConvergenceWarning, match="plateau"):
        model.fit(X, Y)
    assert (model.status_, model.solver_) == ("plateau", "sgd")


@pytest.mark.parametrize("route", ["memory", "stream"])
def test_precision_limit_where_the_intercept_cannot_be_represented(fit_route):
    y = 2.0**52 + np.arange(200) % 2  # the optimal intercept is halfway between two doubles
    with pytest.warns(ts.ConvergenceWarning, match="rounding"):
        model = fit_route(ts.LinearSVR("squared_error"), np.zeros((200, 1)), y)
    assert (model.status_, model.objective_) == ("precision_limit", 0.25)
    assert model.gap_ >= 0.125


@pytest.mark.parametrize("route", ["memory", "stream"])
def test_an_unreachable_tol_ends_at_the_precision_limit(fit_route):
    with pytest.warns(ts.ConvergenceWarning, match="rounding"):
        assert fit_route(ts.LinearSVM(tol=0), X, Y).status_ == "precision_limit"


def test_early_stopping_does_not_warn():
    model = ts.SGDClassifier(early_stopping=True, tol=1e-9).fit(X, Y)
    assert (model.status_, model.solver_) == ("early_stopping", "sgd")


@every_source
@pytest.mark.parametrize(
    "template", [ts.SGDClassifier(), ts.SGDClassifier(solver="sgd"), ts.LinearSVM()], ids=repr
)
def test_a_callback_stops_the_fit_at_the_model_that_it_saw(template, fit_route):
    calls = []
    model = clone(template).set_params(tol=1e-9, callback=lambda p: calls.append(p) or calls[1:])
    fit_route(model, X, Y)
    assert (model.status_, len(calls), model.n_iter_) == ("callback", 2, calls[-1].epoch)
    assert_array_equal(model.coef_, calls[-1].coef)
    assert model.objective_ == calls[-1].objective[0]


@pytest.mark.parametrize("route", ["memory", "stream"])
@pytest.mark.parametrize("estimator_class", [ts.SGDClassifier, ts.LinearSVM])
def test_observers_do_not_change_the_fit(estimator_class, fit_route, capsys):
    calls = []
    expected = fit_route(estimator_class(), X, Y)
    actual = fit_route(estimator_class(callback=calls.append, verbose=1), X, Y)
    assert len(capsys.readouterr().out.splitlines()) == len(calls) > 1
    assert actual.n_iter_ == expected.n_iter_
    assert_array_equal(actual.coef_, expected.coef_)


def test_a_single_pass_calls_the_callback_after_each_batch(capsys):
    calls, batches = [], split_batches(X, Y, batch_count=4)
    model = ts.SGDClassifier(callback=calls.append, verbose=1)
    ts.fit_stream(model, batches, cache=False)
    assert len(capsys.readouterr().out.splitlines()) == len(calls) == 4
    assert_array_equal(calls[-1].coef, model.coef_)
    assert_array_equal(model.coef_, ts.fit_stream(ts.SGDClassifier(), batches, cache=False).coef_)
    remaining = iter(batches)
    ts.fit_stream(model.set_params(callback=lambda _: True), remaining, cache=False)
    assert (model.status_, len(list(remaining))) == ("callback", 3)
    assert_array_equal(calls[0].coef, model.coef_)


def test_solver_names_the_exact_method():
    assert ts.LinearSVM().fit(*load_breast_cancer(return_X_y=True)).solver_ == "newton"
    wide = sp.random_array((3000, 5000), density=0.002, format="csr", rng=0)
    assert ts.LinearSVM().fit(wide, np.arange(3000) % 2).solver_ == "dual"


@pytest.mark.parametrize("route", ["memory", "stream"])
@pytest.mark.parametrize(
    ("params", "stays_on_sgd"),
    [
        ({}, False),
        ({"max_iter": 1000}, False),
        ({"shuffle": False}, False),
        ({"domain": ts.Ball(1)}, False),
        ({"solver": "sgd"}, True),
        ({"tol": None, "max_iter": 3}, True),
        ({"average": False}, True),
        ({"average": ts.Suffix(0.5)}, True),
        ({"learning_rate": "optimal"}, True),
        ({"batch_size": 4}, True),
    ],
    ids=str,
)
def test_options_that_keep_a_fit_on_sgd(params, stays_on_sgd, fit_route):
    model = fit_route(ts.SGDClassifier(alpha=1, **params), X, Y)
    assert (model.solver_ == "sgd") == stays_on_sgd


@every_source
@pytest.mark.parametrize("solver", ["auto", "sgd"])
@pytest.mark.parametrize("scale", [1, 1e6])
def test_alpha_0_completes_at_the_optimum_in_any_units(scale, solver, fit_route):
    scaled = X * [scale, 1, 1, 1, 1, 1 / scale]
    model = fit_route(ts.SGDClassifier("log_loss", alpha=0, solver=solver), scaled, Y)
    scores = LogisticRegression(alpha=0, tol=1e-10).fit(X, Y).decision_function(X)
    assert (model.status_, model.gap_) == ("completed", np.inf)
    assert model.objective_ <= 1.01 * np.logaddexp(0, -Y * scores).mean()


@pytest.mark.parametrize("route", ["memory", "stream"])
@pytest.mark.parametrize("solver", ["auto", "sgd"])
def test_alpha_0_completes_with_a_kinked_loss(solver, fit_route):
    model = ts.SGDRegressor("epsilon_insensitive", epsilon=0, penalty=None, solver=solver)
    fit_route(model, X, TARGETS)
    residuals = TARGETS - QuantileRegressor(alpha=0).fit(X, TARGETS).predict(X)
    assert (model.status_, model.gap_) == ("completed", np.inf)
    assert model.objective_ <= 1.01 * abs(residuals).mean()


@pytest.mark.parametrize("route", ["memory", "stream"])
@pytest.mark.parametrize("domain", [ts.Ball(1), ts.Box(-1, 1), ts.L1Ball(1), ts.Simplex()], ids=str)
def test_alpha_0_is_proven_in_a_bounded_domain(domain, fit_route):
    assert fit_route(ts.SGDClassifier(alpha=0, domain=domain), X, Y).status_ == "converged"


@pytest.mark.parametrize(
    ("loss", "route"),
    [
        *itertools.product(["hinge", "log_loss"], ["memory", "stream"]),
        pytest.param("log_loss", "dask", marks=pytest.mark.no_sanitizer),
    ],
)
def test_a_warm_start_of_an_exact_estimator_saves_iterations(loss, fit_route):
    model = ts.LinearSVM(loss, alpha=1e-3, warm_start=True)
    cold_n_iter = fit_route(model, X, Y).n_iter_
    assert fit_route(model, X, Y).n_iter_ < cold_n_iter
    fit_route(model.set_params(alpha=0.1), X[:150], -Y[:150])
    expected = ts.LinearSVM(loss, alpha=0.1, tol=1e-9).fit(X[:150], -Y[:150]).objective_
    assert model.objective_ - model.gap_ <= expected <= model.objective_ * (1 + 1e-9)
    assert model.status_ == "converged"


def test_status_and_solver_survive_a_model_file(tmp_path):
    for model in ts.LinearSVM(), ts.SGDClassifier(max_iter=2, tol=None):
        ts.save(model.fit(X, Y), tmp_path / "model")
        loaded = ts.load(tmp_path / "model")
        assert (loaded.status_, loaded.solver_) == (model.status_, model.solver_)
