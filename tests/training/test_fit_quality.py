"""Default fits reach the optimum, and their proofs are true."""

import warnings

import numpy as np
import pytest
import scipy.optimize
import scipy.sparse as sp
from sklearn import datasets
from sklearn.exceptions import ConvergenceWarning

import reference
import tailsgd as ts
from samples import STORAGES, make_data

pytestmark = pytest.mark.kernels


def make_estimator(loss, **params):
    """An estimator that stays on SGD, which solver="auto" would skip on data this small."""
    params.setdefault("solver", "sgd")
    return (ts.SGDClassifier if loss in reference.CLASSIFYING else ts.SGDRegressor)(loss, **params)


def compute_optimum(X, y, **options):
    return ts.solve(ts.LinearProblem(X, y, **options), tol=1e-7).value


def make_raw_table(name):
    if name == "cancer":
        X, y = datasets.load_breast_cancer(return_X_y=True)
        return X, 2.0 * y - 1
    rng = np.random.default_rng(0)
    X, y = make_data(1500, 12, density=1)
    X = X * 10.0 ** rng.integers(-2, 5, 12) + 10.0 ** rng.integers(0, 5, 12)
    if name == "mixed":  # a few raw numbers beside a category with many levels
        levels = sp.csr_array((np.ones(1500), (np.arange(1500), rng.integers(0, 900, 1500))))
        X = sp.hstack([sp.csr_array(X), levels], format="csr")
    order = np.argsort(y)
    return X[order], y[order]


@pytest.mark.parametrize("fit_intercept", [False, True])
@pytest.mark.parametrize("name", ["cancer", "wild", "mixed"])
@pytest.mark.parametrize("loss", ["hinge", "log_loss", "squared_hinge"])
def test_defaults_are_within_one_percent_on_raw_tables(name, loss, fit_intercept):
    X, y = make_raw_table(name)
    options = {"alpha": 1e-2, "fit_intercept": fit_intercept}
    clf, best = (
        make_estimator(loss, **options).fit(X, y),
        compute_optimum(X, y, loss=loss, **options),
    )
    assert clf.objective_ - clf.gap_ <= best
    assert clf.objective_ <= 1.01 * best


@pytest.mark.parametrize(("scale", "shift"), [(1, 0), (1e6, 1e9), (1e-6, 0)])
@pytest.mark.parametrize("storage", [np.array, sp.csr_array])
@pytest.mark.parametrize("dtype", [np.float64, np.float32])
@pytest.mark.parametrize("solver", ["auto", "sgd"])
def test_ridge_matches_its_closed_form_for_targets_of_any_size(
    scale, shift, storage, dtype, solver
):
    X, y = datasets.load_diabetes(return_X_y=True, scaled=False)
    X, y = X.astype(dtype).astype(float), scale * y + shift
    centred = X - X.mean(0)
    w = np.linalg.solve(centred.T @ centred / len(y) + 0.1 * np.eye(10), centred.T @ y / len(y))
    best = reference.objective(X, y, w, y.mean() - X.mean(0) @ w, loss="squared_error", alpha=0.1)
    fitted = ts.SGDRegressor(alpha=0.1, solver=solver).fit(storage(X.astype(dtype)), y)
    assert (
        fitted.objective_ - fitted.gap_ <= best <= fitted.objective_ * (1 + 1e-14) <= 1.001 * best
    )


def compute_constrained_minimum(X, y, loss, alpha, fit_intercept, weights, domain):
    """An upper bound on F*, from SciPy on the reference's own formulas."""
    d = X.shape[1]

    def value(v):
        w = reference.project(domain, v[:d])
        b = v[d] * fit_intercept
        return reference.objective(X, y, w, b, loss=loss, alpha=alpha, sample_weight=weights)

    start = np.zeros(d + 1)
    for _ in range(3):
        start = scipy.optimize.minimize(value, start, method="Nelder-Mead", tol=1e-9).x
    return value(start)


@pytest.mark.parametrize("seed", range(70))
def test_the_lower_bound_never_exceeds_the_optimum(seed):
    rng = np.random.default_rng(seed)
    loss = list(reference.LOSSES)[seed % 7]
    domain = [None, ts.Ball(0.5), ts.Box(0, 0.4), ts.L1Ball(0.6), ts.Simplex()][seed // 7 % 5]
    X, y = make_data(int(rng.integers(20, 80)), 2, loss=loss, density=0.8, seed=seed)
    weights = rng.integers(0, 4, len(y)).astype(float) if rng.random() < 0.5 else None
    alpha, fit_intercept = 10 ** rng.uniform(-2.5, 0), seed >= 35
    best = compute_constrained_minimum(X, y, loss, alpha, fit_intercept, weights, domain)
    storage = list(STORAGES.values())[rng.integers(len(STORAGES))]
    options = {"alpha": alpha, "fit_intercept": fit_intercept, "domain": domain}
    for more in {}, {"max_iter": 1, "tol": None}, {"max_iter": 7, "tol": None, "average": True}:
        fitted = make_estimator(loss, **options, **more).fit(storage(X), y, sample_weight=weights)
        w, b = fitted.coef_.ravel(), fitted.intercept_[0]
        value = reference.objective(X, y, w, b, loss=loss, alpha=alpha, sample_weight=weights)
        assert fitted.objective_ == pytest.approx(value, rel=1e-12)
        np.testing.assert_allclose(w, reference.project(domain, w), atol=1e-12)
        assert fitted.objective_ - fitted.gap_ <= best
        if not more:
            assert fitted.objective_ <= 1.01 * best
            assert fitted.gap_ <= 0.02 * best


@pytest.mark.parametrize("name", ["iris", "wine", "digits", "two points"])
def test_small_separable_data_is_finished_exactly(name):
    if name == "two points":
        X, y = np.array([[0.0, 0], [1, 1]]), np.array([0, 1])
    else:
        X, y = getattr(datasets, f"load_{name}")(return_X_y=True)
    clf, on_csr = (ts.SGDClassifier().fit(given, y) for given in (X, sp.csr_array(X)))
    assert np.all(clf.objective_ <= 1.01 * ts.LinearSVM(alpha=1e-4, tol=1e-7).fit(X, y).objective_)
    assert clf.n_iter_ <= 10_000
    np.testing.assert_allclose(on_csr.objective_, clf.objective_, rtol=0.01)


@pytest.mark.parametrize("solver", ["auto", "sgd"])
def test_no_penalty_has_no_proof(solver):
    X, y = make_data(200, loss="squared_error")
    fitted = ts.SGDRegressor(penalty=None, solver=solver).fit(X, y)
    residuals = np.linalg.lstsq(np.c_[X, np.ones(200)], y, rcond=None)[1]
    assert fitted.objective_ == pytest.approx(residuals[0] / 400, rel=1e-3)
    assert fitted.gap_ == np.inf


@pytest.mark.parametrize("solver", ["auto", "sgd"])
def test_a_perfect_fit_stops(solver):
    X = make_data()[0]
    assert ts.SGDRegressor(alpha=0, solver=solver).fit(X, X.sum(1) + 3).objective_ < 1e-10
    assert ts.SGDRegressor(solver=solver).fit(X, np.full(60, 5.0)).predict(X) == pytest.approx(5)


def make_text_like_data(rows=3000, columns=2000, seed=0):
    rng = np.random.default_rng(seed)
    X = np.zeros((rows, columns))
    for _ in range(12):
        X[np.arange(rows), (columns ** rng.random(rows)).astype(int) - 1] += 0.25
    return X, X @ rng.normal(size=columns) + 0.5 * rng.normal(size=rows)


@pytest.mark.parametrize("classes", [2, 5])
@pytest.mark.parametrize("average", ["auto", ts.Suffix(0.5), ts.PolynomialDecay(2)])
@pytest.mark.parametrize(
    ("shape", "alpha", "domain"),
    [
        ("narrow", 1e-3, None),
        ("wide", 1e-3, None),
        ("wide", 1e-6, None),
        ("offset", 1e-3, None),
        ("wide", 1e-6, ts.Box(-1, 2)),
        ("wide", 1e-3, ts.Ball(2)),
    ],
)
def test_dense_and_csr_give_the_same_model(shape, alpha, domain, average, classes):
    X, scores = make_text_like_data(600, 40 if shape == "narrow" else 700)
    X[:, -1] += 100 * (shape == "offset")
    y = np.digitize(scores, np.quantile(scores, np.arange(1, classes) / classes))
    clf = ts.SGDClassifier(alpha=alpha, domain=domain, average=average, max_iter=6, tol=None)
    expected = clf.fit(X, y)._model
    for name in "csr_matrix", "scrambled":
        model = clf.fit(STORAGES[name](X), y)._model
        np.testing.assert_allclose(model.vectors, expected.vectors, rtol=1e-7, atol=1e-8)
        np.testing.assert_allclose(model.gap, expected.gap, rtol=1e-6)


@pytest.mark.parametrize("alpha", [1e-2, 1e-5])
@pytest.mark.parametrize("loss", ["hinge", "squared_error"])
@pytest.mark.parametrize("dtype", [np.float64, np.float32])
def test_wide_sparse_rows_with_a_rare_huge_value(alpha, loss, dtype):
    X, scores = make_text_like_data(1500, 1000)
    X[7, -1] = 1e3 if alpha < 1e-3 else 1
    X, y = sp.csr_array(X.astype(dtype)), np.sign(scores) if loss == "hinge" else scores
    fitted = make_estimator(loss, alpha=alpha).fit(X, y)
    best = compute_optimum(X, y, loss=loss, alpha=alpha, fit_intercept=True)
    assert fitted.objective_ - fitted.gap_ <= best
    assert fitted.objective_ <= 1.01 * best


@pytest.mark.parametrize("storage", [np.array, sp.csr_array])
@pytest.mark.parametrize("epochs", [10, None])
def test_heavy_tails_do_not_destabilize_an_unbounded_slope(storage, epochs):
    rng = np.random.default_rng(0)
    X = rng.lognormal(sigma=2.5, size=(20_000, 10))
    y = X @ rng.normal(size=10) / 50 + rng.normal(size=20_000)
    fitted = ts.SGDRegressor(solver="sgd", max_iter=epochs, tol=None if epochs else 1e-2).fit(
        storage(X), y
    )
    best = compute_optimum(X, y, loss="squared_error", fit_intercept=True)
    assert fitted.objective_ <= (1.05 if epochs else 1.01) * best


@pytest.mark.parametrize("columns", [3, 400])
def test_a_short_last_batch_does_not_change_the_objective(columns):
    X, y = make_data(33, columns, loss="huber", density=3 / columns)
    fitted = ts.SGDRegressor(alpha=0.1, batch_size=32, max_iter=3000, tol=None).fit(X, y)
    best = compute_optimum(X, y, loss="squared_error", alpha=0.1, fit_intercept=True)
    assert fitted.objective_ == pytest.approx(best, rel=1e-3)


@pytest.mark.no_sanitizer
def test_float32_weights_hold_up_over_ten_million_rows():
    X, y = make_data(20_000, 10)
    X = X.astype(np.float32)
    clf = ts.SGDClassifier(average=ts.Suffix(0.5), max_iter=500, tol=None)
    single, double = clf.fit(X, y).objective_, clf.fit(X.astype(float), y).objective_
    assert single == pytest.approx(double, rel=1e-6)


@pytest.mark.parametrize("solver", ["auto", "sgd"])
def test_weights_mean_repeats_and_zero_means_absent(solver):
    X, y = make_data(200)
    counts = np.random.default_rng(0).integers(0, 4, 200)
    X[counts == 0] *= 1e6
    y[np.flatnonzero(counts == 0)[:5]] = 7  # a class with no weight
    clf = ts.SGDClassifier(alpha=0.01, tol=1e-4, solver=solver)
    weighted = clf.fit(X, y, sample_weight=counts)._model
    repeated = clf.fit(X.repeat(counts, 0), y.repeat(counts))._model
    assert weighted.classes.tolist() == [-1, 1]
    assert weighted.objective == pytest.approx(repeated.objective, rel=2e-4)


def test_class_weights_multiply_sample_weights():
    X, y = make_data()
    balanced = ts.SGDClassifier(alpha=0.1, class_weight="balanced").fit(X, y)
    weights = np.where(y > 0, 30 / (y > 0).sum(), 30 / (y < 0).sum())
    explicit = ts.SGDClassifier(alpha=0.1).fit(X, y, sample_weight=weights)
    np.testing.assert_allclose(balanced.coef_, explicit.coef_)


@pytest.mark.parametrize("storage", [np.array, sp.csr_array])
@pytest.mark.parametrize("columns", [20, 600])
def test_classes_and_alphas_together_equal_separate_fits(storage, columns):
    X, scores = make_text_like_data(300, columns)
    X, y, alphas = (
        storage(X),
        np.digitize(scores, np.quantile(scores, np.arange(1, 19) / 19)),
        [0.1, 1],
    )
    params = {
        "max_iter": 3,
        "tol": None,
        "average": True,
        "learning_rate": ts.InverseTime(offset=9),
    }
    for jobs in 1, 3:
        for alpha, model in zip(
            alphas, ts.sgd_path(X, y, alphas, n_jobs=jobs, **params), strict=True
        ):
            for label in 0, 7, 18:
                alone = ts.SGDClassifier(alpha=alpha, **params).fit(X, y == label)
                np.testing.assert_allclose(model.coef_[label], alone.coef_[0], atol=1e-12)
                assert model.objective_[label] == pytest.approx(alone.objective_)


@pytest.mark.parametrize("solver", ["auto", "sgd"])
def test_a_path_reaches_each_optimum(solver):
    X, y = make_data(500)
    for model in ts.sgd_path(X, y, [1e-4, 1e-2, 1.0], solver=solver):
        best = compute_optimum(X, y, alpha=model.alpha, fit_intercept=True)
        assert model.objective_ - model.gap_ <= best <= model.objective_ <= 1.01 * best


def test_threads_on_one_large_problem_are_repeatable_and_proven():
    X, y = make_data(100_003, 50, density=1)
    order = np.argsort(y)
    X, y = X[order], y[order]
    clf = ts.SGDClassifier(alpha=1e-3, n_jobs=2, average=ts.Suffix(0.5))
    first, second = clf.fit(X, y)._model, clf.fit(X, y)._model
    alone = clf.set_params(n_jobs=1).fit(X, y)
    np.testing.assert_array_equal(first.coef, second.coef)
    assert not np.array_equal(first.coef, alone.coef_)
    assert first.objective == pytest.approx(alone.objective_, rel=1e-3)
    assert 0.99 * alone.objective_ <= first.objective - first.gap <= alone.objective_


def test_a_short_budget_warns_with_the_gap():
    with pytest.warns(ConvergenceWarning, match=r"2 epochs.*gap of.*max_iter"):
        ts.SGDClassifier(solver="sgd", max_iter=2).fit(*make_data())


def test_explicit_steps_never_diverge_in_silence():
    X, y = make_data(loss="squared_error")
    regressor = ts.SGDRegressor(learning_rate="constant", tol=None)
    with pytest.raises(ts.DivergenceError):
        regressor.set_params(eta0=100, max_iter=100).fit(X, y)
    with pytest.warns(RuntimeWarning, match="steps are too large"):
        regressor.set_params(eta0=3, max_iter=1).fit(X, y)


def test_a_callback_observes_without_changing_the_fit_and_can_stop_it():
    X, y = make_data()
    seen = []
    clf = ts.SGDClassifier(max_iter=9, tol=None, average=ts.Suffix(0.5))
    quiet = clf.fit(X, y).coef_
    clf.set_params(callback=seen.append).fit(X, y)
    np.testing.assert_array_equal(clf.coef_, quiet)
    assert [p.epoch for p in seen] == [r.epoch for r in clf.history_] == list(range(1, 10))
    assert clf.set_params(callback=lambda p: p.epoch == 3).fit(X, y).n_iter_ == 3
    assert clf.objective_ == seen[2].objective[0]


def test_warm_starts_go_on_improving():
    X, y = make_data(400)
    clf = ts.SGDClassifier(alpha=1e-3, max_iter=1, tol=None, warm_start=True)
    objectives = [clf.fit(X, y).objective_ for _ in range(12)]
    best = compute_optimum(X, y, alpha=1e-3, fit_intercept=True)
    assert objectives[-1] - best < (objectives[0] - best) / 4


def test_early_stopping_ends_when_the_validation_score_plateaus():
    X, y = make_data(2000)
    clf = ts.SGDClassifier(early_stopping=True, tol=None, max_iter=4096).fit(X, y)
    assert 5 < clf.n_iter_ <= 64
    assert clf.score(X, y) > ts.SGDClassifier().fit(X, y).score(X, y) - 0.01


@pytest.mark.parametrize("storage", STORAGES.values(), ids=STORAGES)
def test_inputs_and_global_randomness_are_left_alone(storage):
    X, y = make_data()
    given, weights = storage(X), np.ones(60)
    arrays = [
        y,
        weights,
        *([given.data, given.indices, given.indptr] if sp.issparse(given) else [given]),
    ]
    copies = [array.copy() for array in arrays]
    state = np.random.get_state()[1:3]  # noqa: NPY002
    with warnings.catch_warnings(action="ignore"):
        clf = ts.SGDClassifier(random_state=None, class_weight="balanced", early_stopping=True)
        clf.fit(given, y, sample_weight=weights).predict(given)
    np.testing.assert_equal(arrays, copies)
    np.testing.assert_equal(np.random.get_state()[1:3], state)  # noqa: NPY002
