"""Every route reads labels in the same way."""

import datetime
import pickle

import numpy as np
import pandas as pd
import pytest

import tailsgd as ts
from routes import DASK

INDICES = np.arange(60) % 3
X = np.eye(3)[INDICES] + 0.05 * np.random.default_rng(0).normal(size=(60, 3))
NAMES = ["ant", "bee", "café"]
CLASSES = {
    "text": np.array(NAMES),
    "objects": np.array(NAMES, object),
    "string_dtype": np.array(NAMES, np.dtypes.StringDType()),
    "bytes": np.array([b"ant", b"bee", b"\xff"]),
    "int64": 2**53 + np.arange(3),
    "uint64": np.array([2**64 - 3, 2**64 - 2, 2**64 - 1], np.uint64),
    "python_integers": np.array([2**70, 2**70 + 1, 2**70 + 2], object),
    "whole_float_objects": np.array([1.0, 2.0, 3.0], object),
    "dates": np.array(["2020-01-01", "2021-01-01", "2022-01-01"], "datetime64[D]"),
}
MISSING = {
    "nan": (np.arange(3.0), np.nan),
    "none": (CLASSES["objects"], None),
    "nan_in_text": (CLASSES["objects"], np.nan),
    "pandas_na": (CLASSES["objects"], pd.NA),
    "string_dtype_none": (np.array(NAMES, np.dtypes.StringDType(na_object=None)), None),
    "string_dtype_nan": (np.array(NAMES, np.dtypes.StringDType(na_object=np.nan)), np.nan),
    "nat": (CLASSES["dates"], np.datetime64("NaT", "D")),
}
every_route = pytest.mark.parametrize(
    "route", ["memory", "stream", "single_pass", "partial_fit", DASK]
)


@every_route
@pytest.mark.parametrize("name", CLASSES)
def test_labels_round_trip(name, fit_route):
    y = CLASSES[name][INDICES]
    estimator = fit_route(ts.SGDClassifier("log_loss", alpha=0.1), X, y)
    for model in estimator, pickle.loads(pickle.dumps(estimator)):
        assert model.classes_.tolist() == CLASSES[name].tolist()
        assert model.predict(X).tolist() == y.tolist()
        assert model.score(X, y) == model.score(X, y.tolist()) == 1


@pytest.mark.parametrize("name", [name for name in CLASSES if name != "dates"])
def test_labels_survive_a_model_file(name, tmp_path):
    y = CLASSES[name][INDICES]
    ts.save(ts.LinearSVM().fit(X, y), tmp_path / "model")
    assert ts.load(tmp_path / "model").predict(X).tolist() == y.tolist()


@pytest.mark.parametrize("scoring", [None, lambda model, X, y: model.score(X, y)])
@pytest.mark.parametrize("name", CLASSES)
def test_cross_validation_takes_any_label_type(name, scoring):
    y = CLASSES[name][INDICES]
    search = ts.SGDClassifierCV(alphas=[0.1], cv=2, scoring=scoring).fit(X, y)
    assert search.predict(X).tolist() == y.tolist()
    assert search.cv_scores_.tolist() == [[1, 1]]


@pytest.mark.parametrize(
    "classes", [[2**63, 2**63 + 1, -1], [datetime.date(2020, 1, day) for day in (1, 2, 3)]]
)
def test_a_list_of_labels_is_not_rounded(classes):
    y = [classes[index] for index in INDICES]
    assert ts.LinearSVM().fit(X, y).predict(X).tolist() == y


@every_route
@pytest.mark.parametrize("name", MISSING)
def test_a_missing_label_is_an_error(name, fit_route):
    classes, missing_value = MISSING[name]
    y = classes[INDICES]
    y[-1] = missing_value
    with pytest.raises(ValueError, match=r"missing|NaN"):
        fit_route(ts.SGDClassifier(), X, y)


@pytest.mark.parametrize("dtype", ["Int64", "boolean", "string", "category"])
def test_a_missing_label_in_a_series_is_an_error(dtype):
    y = pd.Series(INDICES % 2).astype(dtype)
    assert ts.LinearSVM().fit(X, y).score(X, y) == 1
    y[5] = None
    with pytest.raises(ValueError, match=r"missing|NaN"):
        ts.LinearSVM().fit(X, y)


@every_route
@pytest.mark.parametrize("estimator_class", [ts.SGDClassifier, ts.SGDRegressor])
def test_a_masked_label_is_an_error(estimator_class, fit_route):
    with pytest.raises(ValueError, match="mask"):
        fit_route(estimator_class(), X, np.ma.array(INDICES, mask=np.arange(60) == 59))
    fit_route(estimator_class(alpha=0.1), X, np.ma.array(INDICES, mask=False))


@every_route
def test_a_masked_sample_weight_is_an_error(fit_route):
    weights = np.ma.array(np.ones(60), mask=np.arange(60) == 59)
    with pytest.raises(ValueError, match="mask"):
        fit_route(ts.SGDClassifier(), X, INDICES, weights)


@pytest.mark.parametrize("estimator_class", [ts.LinearSVM, ts.LinearSVR])
def test_score_rejects_a_masked_label(estimator_class):
    estimator = estimator_class().fit(X, INDICES)
    with pytest.raises(ValueError, match="mask"):
        estimator.score(X, np.ma.array(INDICES, mask=np.arange(60) == 59))


@every_route
@pytest.mark.parametrize("dtype", [float, object])
def test_continuous_labels_are_an_error(dtype, fit_route):
    with pytest.raises(ValueError, match="continuous"):
        fit_route(ts.SGDClassifier(), X, X[:, 0].astype(dtype))


@every_route
def test_regression_takes_numbers_of_dtype_object(fit_route):
    expected, actual = (
        fit_route(ts.SGDRegressor(alpha=0.1), X, X[:, 0].astype(dtype)) for dtype in (float, object)
    )
    np.testing.assert_allclose(actual.coef_, expected.coef_)
