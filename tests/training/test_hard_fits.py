"""Default fits on data, starts and settings that plain steps handle badly."""

import numpy as np
import pytest
import scipy.sparse as sp
from sklearn import datasets
from sklearn.exceptions import ConvergenceWarning

import tailsgd as ts
from samples import make_data


def compute_optimum(X, y, **options):
    return ts.solve(ts.LinearProblem(X, y, **{"fit_intercept": True} | options), tol=1e-7).value


@pytest.mark.parametrize("fit_intercept", [False, True])
@pytest.mark.parametrize("radius", [1, 1000])
@pytest.mark.parametrize("dtype", [np.float64, np.float32])
def test_a_ball_on_raw_columns(radius, fit_intercept, dtype):
    X, y = datasets.load_wine(return_X_y=True)
    X, y = X.astype(dtype), 2.0 * (y == 1) - 1
    options = {"alpha": 1e-2, "fit_intercept": fit_intercept, "domain": ts.Ball(radius)}
    clf, best = ts.SGDClassifier(**options).fit(X, y), compute_optimum(X, y, **options)
    assert clf.objective_ - clf.gap_ <= best <= clf.objective_ * (1 + 1e-6) <= 1.01 * best


@pytest.mark.parametrize("fit_intercept", [False, True])
@pytest.mark.parametrize("domain", [ts.Box(0), ts.Box(1, 2), ts.L1Ball(2), ts.Simplex()], ids=str)
def test_other_domains_on_raw_columns(domain, fit_intercept):
    X, y = datasets.load_diabetes(return_X_y=True, scaled=False)
    fitted = ts.SGDRegressor(alpha=0.1, fit_intercept=fit_intercept, domain=domain).fit(X, y)
    w = fitted.coef_
    np.testing.assert_allclose(w, domain.project(w), atol=1e-9)
    assert fitted.gap_ <= 0.01 * fitted.objective_
    np.testing.assert_allclose(fitted.fit(sp.csr_array(X), y).coef_, w, atol=1e-6)


def test_a_domain_on_columns_with_a_large_offset():
    X, y = make_data(300, 5, density=1)
    options = {"alpha": 1e-2, "domain": ts.Ball(1)}
    clf = ts.SGDClassifier(**options, solver="sgd").fit(X + 1e4, y)
    assert clf.objective_ == pytest.approx(compute_optimum(X, y, **options), rel=1e-2)


def test_steps_too_small_to_move_do_not_count_as_converged():
    clf = ts.SGDClassifier(learning_rate="constant", eta0=1e-9, max_iter=256)
    with pytest.warns(ConvergenceWarning, match="learning_rate='auto'"):
        clf.fit(*make_data())


def test_a_start_from_another_problem_does_not_hold_the_fit_back():
    X, y = make_data(300, loss="huber")
    best = compute_optimum(X, y, loss="huber")
    warm = ts.SGDRegressor("huber", warm_start=True, solver="sgd").fit(X, y).fit(X, y + 1e6)
    given = ts.SGDRegressor("huber", solver="sgd").fit(X, y, coef_init=np.full(X.shape[1], 1e4))
    assert max(warm.objective_, given.objective_) <= 1.01 * best


@pytest.mark.parametrize("offset", [0, 1e5])
def test_a_stream_copes_with_a_large_column_that_appears_late(offset):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(3000, 10))
    X[:1700, 0] = 0
    y = X.sum(1) + rng.normal(size=3000)
    X[:, 0] *= 1e3
    X[:, 1] += offset
    stream = ts.SGDRegressor("huber")
    for first in range(0, 3000, 100):
        stream.partial_fit(X[first : first + 100], y[first : first + 100])
    problem = ts.LinearProblem(X, y, loss="huber", fit_intercept=True)
    assert problem.value(np.r_[stream.coef_, stream.intercept_]) <= 1.05 * ts.solve(problem).value


def test_a_stream_follows_a_setting_that_is_assigned():
    X, y = make_data()
    assigned, through_params = (ts.SGDClassifier().partial_fit(X, y, [-1, 1]) for _ in range(2))
    before = np.abs(assigned.coef_).sum()
    assigned.alpha = 100
    through_params.set_params(alpha=100)
    np.testing.assert_array_equal(*(m.partial_fit(X, y).coef_ for m in (assigned, through_params)))
    assert np.abs(assigned.coef_).sum() < 0.8 * before


def test_probabilities_need_the_loss_of_the_fit():
    X, y = make_data()
    clf = ts.SGDClassifier(alpha=0.1).fit(X, y).set_params(loss="log_loss")
    with pytest.raises(ValueError, match="fitted with 'hinge'"):
        clf.predict_proba(X)


def test_a_model_from_a_path_streams_on_without_forgetting():
    X, y = make_data(500)
    (model,) = ts.sgd_path(X, y, [1e-3])
    before = model.coef_.copy()
    np.testing.assert_allclose(model.partial_fit(X[:5], y[:5]).coef_, before, atol=0.1)


def make_correlated_data(rows, columns):
    """The first three columns share a large part that says nothing about y."""
    rng = np.random.default_rng(0)
    X = rng.normal(size=(rows, columns))
    y = X[:, 0] - X[:, 1] + rng.normal(size=rows)
    X[:, :3] += 1e4 * rng.normal(size=(rows, 1))
    return X, y


def test_many_rows_of_correlated_columns_do_not_plateau_before_they_are_whitened():
    X, y = make_correlated_data(30_000, 4)
    assert ts.SGDRegressor(solver="sgd").fit(X, y).objective_ <= 1.01 * compute_optimum(
        X, y, loss="squared_error"
    )


def test_correlated_columns_that_are_too_many_to_whiten_are_proven():
    X, y = make_correlated_data(1000, 300)
    fitted = ts.SGDRegressor(solver="sgd").fit(X, y)
    assert fitted.objective_ <= 1.01 * compute_optimum(X, y, loss="squared_error")


@pytest.mark.parametrize("solver", ["auto", "sgd"])
def test_exactly_dependent_columns_do_not_warn(solver):
    X, y = make_data(2000, 300, loss="squared_error", density=1)
    X[:, 0] = X[:, 1] + X[:, 2]
    assert ts.SGDRegressor(penalty=None, solver=solver).fit(X, y).gap_ == np.inf


def test_offsets_that_a_domain_leaves_in_wide_sparse_rows_are_proven():
    X, y = make_data(500, 3, density=1)
    X = sp.hstack([sp.csr_array(X + 1e4), sp.eye_array(500)], format="csr")
    fitted = ts.SGDClassifier(alpha=1e-3, domain=ts.Ball(100)).fit(X, y)
    assert fitted.objective_ <= 1.01 * compute_optimum(X, y, alpha=1e-3)


@pytest.mark.parametrize("offset", [0, 1e6])
def test_correlated_raw_columns_beside_a_category_with_many_levels(offset):
    X, y = make_correlated_data(600, 4)
    levels = np.eye(300)[np.arange(600) % 300]
    X = np.c_[levels, X + offset]
    dense, sparse = (
        ts.SGDRegressor(alpha=1e-2, solver="sgd").fit(form(X), y)
        for form in (np.array, sp.csr_array)
    )
    assert sparse.objective_ <= 1.01 * compute_optimum(X, y, loss="squared_error", alpha=1e-2)
    np.testing.assert_allclose(dense.coef_, sparse.coef_, atol=1e-4)


@pytest.mark.parametrize("domain", [None, ts.Ball(1), ts.Box(lower=0)])
@pytest.mark.parametrize("name", ["alpha", "epsilon"])
def test_subnormal_parameters_give_a_true_bound(name, domain):
    X, y = make_data(loss="huber")
    fit = ts.SGDRegressor("huber", domain=domain, max_iter=4, tol=None, **{name: 5e-324}).fit(X, y)
    assert np.isfinite(fit.coef_).all()
    assert 0 <= fit.gap_ <= fit.objective_


def test_a_large_batch_does_not_overshoot_where_its_rows_agree():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(150_000, 5))
    y = np.sign(X @ rng.normal(size=5) + 0.3 * rng.normal(size=len(X)))
    clf = ts.SGDClassifier("log_loss", batch_size=256, max_iter=3, tol=None).fit(X, y)
    assert clf.objective_ <= 1.01 * ts.LinearSVM("log_loss", alpha=clf.alpha).fit(X, y).objective_
