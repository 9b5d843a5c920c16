"""A pickle names only public classes, so that internal modules are free to move."""

import io
import pickle

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import tailsgd as ts
from samples import make_data

X, Y = make_data()
DOMAINS = [ts.Ball(1), ts.Box(0, np.ones(13)), ts.L1Ball(1), ts.Simplex()]
AVERAGES = [
    ts.Last(),
    ts.Uniform(),
    ts.AnytimeSuffix(),
    ts.PolynomialDecay(2),
    ts.Window(3),
]
SCHEDULES = [ts.Constant(0.1), ts.InverseTime(), ts.InversePower(0.1, 0.5), ts.InverseSqrt(0.1)]
STREAM_PARAMS = [
    {},
    {"class_weight": {1: 2}},
    *({"domain": domain} for domain in DOMAINS),
    *({"average": average} for average in AVERAGES),
    *({"learning_rate": schedule} for schedule in SCHEDULES),
]
FIT_PARAMS = [
    *STREAM_PARAMS,
    {"average": ts.LastK(5)},
    {"average": ts.Suffix(0.5), "learning_rate": ts.Halving(ts.Constant(0.1))},
    {"learning_rate": ts.LinearDecay(ts.Constant(0.1)), "early_stopping": True},
]


class PublicUnpickler(pickle.Unpickler):
    def find_class(self, module, name):
        if module.startswith("tailsgd"):
            assert (module, name in ts.__all__) == ("tailsgd", True), f"{module}.{name}"
        return super().find_class(module, name)


def copy_through_pickle(value):
    return PublicUnpickler(io.BytesIO(pickle.dumps(value))).load()


@pytest.mark.parametrize(
    "estimator",
    [
        ts.SGDRegressor(),
        ts.LinearSVM(warm_start=True),
        ts.LinearSVR(),
        ts.SGDClassifierCV(alphas=[0.1], cv=2),
        ts.SGDRegressorCV(alphas=[0.1], cv=2),
        *(ts.SGDClassifier(alpha=0.1, max_iter=2, tol=None, **params) for params in FIT_PARAMS),
    ],
    ids=lambda estimator: type(estimator).__name__,
)
def test_an_estimator_before_and_after_fit(estimator):
    fitted = copy_through_pickle(estimator).fit(X, Y)
    copy = copy_through_pickle(fitted)
    assert_array_equal(copy.predict(X), fitted.predict(X))
    for name in "coef_", "objective_", "gap_", "status_", "solver_", "n_iter_", "history_":
        assert_array_equal(getattr(copy, name), getattr(fitted, name))


@pytest.mark.parametrize("params", STREAM_PARAMS, ids=lambda params: "-".join(params))
def test_a_stream_in_progress(params):
    estimator = ts.SGDClassifier(alpha=0.1, **params).partial_fit(X[:25], Y[:25], classes=[-1, 1])
    copy = copy_through_pickle(estimator)
    assert_array_equal(*(model.partial_fit(X[25:], Y[25:]).coef_ for model in (copy, estimator)))


def test_a_run_in_progress():
    problem = ts.LinearProblem(X, Y, alpha=0.1)
    options = {"averages": {"half": ts.Suffix(0.5)}, "domain": ts.Ball(1), "trace": 3}
    run = copy_through_pickle(ts.sgd(problem, 100, stop_after=40, **options))
    resumed = ts.resume(copy_through_pickle(problem), run)
    assert_array_equal(resumed.last, ts.sgd(problem, 100, **options).last)


def test_a_solution():
    solution = ts.solve(ts.LinearProblem(X, Y, alpha=0.1))
    assert_array_equal(copy_through_pickle(solution).w, solution.w)
