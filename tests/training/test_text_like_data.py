"""Wide sparse rows with a common part, as text has, and hashed columns that are mostly empty."""

import tracemalloc

import numpy as np
import pytest
import scipy.sparse as sp

import tailsgd as ts
from samples import make_data, make_noncanonical_csr


def make_documents(rows=6000, words=5000, length=30):
    """Rows that follow Zipf's law, and labels of which a tenth are positive."""
    rng = np.random.default_rng(0)
    columns = (words ** rng.random(rows * length)).astype(int)
    X = sp.csr_array((np.full(columns.size, 0.1), columns, np.arange(rows + 1) * length))
    scores = X @ rng.normal(size=X.shape[1]) + 0.2 * rng.normal(size=rows)
    return X, np.sign(scores - np.quantile(scores, 0.9))


@pytest.mark.parametrize(
    ("loss", "with_year", "excess"),
    [
        ("hinge", False, 0.007),
        ("log_loss", False, 0.004),
        ("squared_hinge", False, 0.035),
        ("squared_hinge", True, 0.017),
    ],
)
def test_the_intercept_keeps_up_with_the_weights(loss, with_year, excess):
    X, y = make_documents()
    if with_year:
        X = sp.hstack([X, 2000 + np.arange(len(y))[:, None] % 20], format="csr")
    best = ts.LinearSVM(loss, alpha=3e-4, tol=1e-6).fit(X, y)
    clf = ts.SGDClassifier(loss, alpha=3e-4, max_iter=10, tol=None).fit(X, y)
    assert clf.objective_ - clf.gap_ <= best.objective_
    assert clf.objective_ <= (1 + excess) * best.objective_


def make_hashed_data(width=3000):
    X, y = make_data(120, 150, density=0.03)
    wide = np.zeros((120, width))
    wide[:, np.random.default_rng(0).choice(width, 150, replace=False)] = X
    return wide, y


@pytest.mark.parametrize(
    "estimator",
    [
        *(
            ts.SGDClassifier("log_loss", alpha=0.01, domain=domain, max_iter=8, tol=None)
            for domain in (
                None,
                ts.Ball(1),
                ts.L1Ball(3),
                ts.Box(lower=0),
                ts.Box(0.1, 1),
                ts.Box(np.full(3000, -1), 1),
                ts.Simplex(),
            )
        ),
        ts.SGDRegressor(alpha=0.01, average=ts.Suffix(0.5), max_iter=8, tol=None),
        ts.LinearSVM(tol=1e-13),
    ],
    ids=range(9),
)
def test_empty_columns_give_the_model_of_dense_storage(estimator):
    X, y = make_hashed_data()
    dense = estimator.fit(X, y).coef_
    np.testing.assert_allclose(estimator.fit(sp.csr_array(X), y).coef_, dense, atol=1e-6)
    assert estimator.n_features_in_ == 3000


def test_a_callback_and_a_path_see_the_users_columns():
    (X, y), seen = make_hashed_data(), []
    clf = ts.SGDClassifier(max_iter=3, tol=None, callback=seen.append).fit(
        make_noncanonical_csr(X), y
    )
    np.testing.assert_array_equal(seen[-1].coef, clf.coef_)
    for model in ts.sgd_path(sp.csr_array(X), y, [0.1, 0.01]):
        value = ts.LinearProblem(X, y, alpha=model.alpha, fit_intercept=True).value
        assert value(np.append(model.coef_, model.intercept_)) == pytest.approx(model.objective_)


@pytest.mark.parametrize("estimator_class", [ts.SGDClassifier, ts.LinearSVM])
def test_a_nan_is_named_by_the_users_column(estimator_class):
    X, y = make_hashed_data()
    X[7, 2999] = np.nan
    with pytest.raises(ValueError, match="row 7, column 2999"):
        estimator_class().fit(sp.csr_array(X), y)


def test_empty_columns_cost_little_more_than_the_result():
    X, y = make_hashed_data()
    X = sp.csr_array(X)
    X.resize(120, 10**6)
    tracemalloc.start()
    ts.SGDClassifier(max_iter=3, tol=None).fit(X, y)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 1.5 * 8 * 10**6
