"""Every route keeps and checks the names of a DataFrame's columns."""

import tracemalloc

import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose

import tailsgd as ts
from routes import DASK
from samples import make_data

NAMES = ["age", "income", "height", "score"]
X, Y = make_data(90, 4)
FRAME = pd.DataFrame(X, columns=NAMES)
MISMATCHES = {
    "reordered": FRAME[NAMES[::-1]],
    "renamed": FRAME.rename(columns={"age": "weight"}),
    "dropped": FRAME[NAMES[:-1]],
}
LOCAL_ROUTES = ["memory", "stream", "single_pass", "partial_fit"]


@pytest.mark.parametrize("route", [*LOCAL_ROUTES, DASK])
def test_names_are_kept_and_checked_in_predict(fit_route, tmp_path):
    estimator = fit_route(ts.SGDClassifier(alpha=0.1), FRAME, Y)
    assert_allclose(estimator.coef_, fit_route(ts.SGDClassifier(alpha=0.1), X, Y).coef_)
    ts.save(estimator, tmp_path / "model")
    for model in estimator, ts.load(tmp_path / "model"):
        assert model.feature_names_in_.tolist() == NAMES
        for frame in MISMATCHES.values():
            with pytest.raises(ValueError, match="feature names"):
                model.predict(frame)


@pytest.mark.parametrize("route", ["memory", "stream", "single_pass", DASK])
def test_a_fit_on_an_array_drops_the_earlier_names(fit_route):
    estimator = ts.SGDClassifier(alpha=0.1).fit(FRAME, Y)
    assert not hasattr(fit_route(estimator, X, Y), "feature_names_in_")


def test_searches_and_paths_keep_the_names():
    search = ts.SGDClassifierCV(alphas=[0.1], cv=2, scoring="accuracy").fit(FRAME, Y)
    for model in search, *ts.sgd_path(FRAME, Y, [0.1, 1]):
        assert model.feature_names_in_.tolist() == NAMES


@pytest.mark.parametrize("cache", [True, False])
@pytest.mark.parametrize("name", MISMATCHES)
def test_fit_stream_rejects_a_batch_with_other_columns(name, cache):
    with pytest.raises(ValueError, match=r"column|feature"):
        ts.fit_stream(ts.SGDClassifier(), [(FRAME, Y), (MISMATCHES[name], Y)], cache=cache)


@pytest.mark.parametrize("name", MISMATCHES)
def test_partial_fit_rejects_a_batch_with_other_columns(name):
    estimator = ts.SGDRegressor().partial_fit(FRAME, Y)
    expected = estimator.coef_.copy()
    with pytest.raises(ValueError, match="feature names"):
        estimator.partial_fit(MISMATCHES[name], Y)
    assert_allclose(estimator.coef_, expected, rtol=0)


@pytest.mark.no_sanitizer
def test_a_dask_dataframe_takes_a_series_and_its_partitions_must_agree(dask_client):
    import dask
    import dask.dataframe as dd

    from tailsgd.distributed import fit

    table = dd.from_pandas(FRAME.assign(label=np.where(Y > 0, "yes", "no")), npartitions=2)
    estimator = fit(ts.LinearSVM(), table[NAMES], table["label"], client=dask_client)
    assert estimator.classes_.tolist() == ["no", "yes"]
    assert estimator.objective_ == pytest.approx(ts.LinearSVM().fit(X, Y).objective_, rel=2e-4)

    partitions = map(dask.delayed, [FRAME[:45], MISMATCHES["reordered"][45:]])
    mixed = dd.from_delayed(list(partitions), meta=FRAME[:0], verify_meta=False)
    with pytest.raises(ValueError, match=r"column|feature"):
        fit(ts.LinearSVM(), mixed, table["label"], client=dask_client)


@pytest.mark.parametrize("route", [*LOCAL_ROUTES, DASK])
@pytest.mark.parametrize("value", [np.nan, np.inf, "unknown"])
def test_an_error_names_the_column(value, fit_route):
    frame = FRAME.astype({"height": type(value) if value != "unknown" else object})
    frame.loc[70, "height"] = value
    with pytest.raises((ValueError, TypeError), match="height"):
        fit_route(ts.SGDClassifier(), frame, Y)


def test_an_error_in_predict_names_the_column():
    with pytest.raises(ValueError, match="height"):
        ts.LinearSVM().fit(FRAME, Y).predict(FRAME.assign(height=np.nan))


@pytest.mark.parametrize("route", LOCAL_ROUTES)
def test_a_sparse_dataframe_stays_sparse(fit_route):
    row_count, column_count = 30_000, 100
    levels = np.arange(row_count) % column_count
    frame = pd.get_dummies(pd.Series(levels), prefix="level", sparse=True, dtype=float)
    matrix = sp.csr_array((np.ones(row_count), levels, np.arange(row_count + 1)))
    expected, actual = (ts.SGDClassifier(max_iter=1, tol=None) for _ in range(2))
    fit_route(expected, matrix, levels % 2)
    tracemalloc.start()
    try:
        scores = fit_route(actual, frame, levels % 2).decision_function(frame)
        peak_bytes = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak_bytes < 8 * row_count * column_count / 3  # a dense batch
    assert_allclose(scores, expected.decision_function(matrix))


@pytest.mark.parametrize("fill_value", [0.0, 1.0])
def test_the_fill_value_of_a_sparse_dataframe_counts(fill_value):
    dense = FRAME.replace(0.0, fill_value)
    frame = dense.astype(pd.SparseDtype(float, fill_value))
    expected = ts.LinearSVM(tol=1e-8).fit(dense, Y)
    assert ts.LinearSVM(tol=1e-8).fit(frame, Y).objective_ == pytest.approx(expected.objective_)


def test_a_sparse_dataframe_that_is_filled_with_nan_is_an_error():
    frame = FRAME.replace(0.0, np.nan).astype(pd.SparseDtype(float, np.nan))
    with pytest.raises(ValueError, match="NaN"):
        ts.LinearSVM().fit(frame, Y)
