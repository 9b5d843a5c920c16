"""Scores, classes and probabilities on every layout, against NumPy."""

import tracemalloc

import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from scipy.special import expit

import tailsgd as ts
from samples import STORAGES, make_data

LAYOUTS = STORAGES | {
    "strided": lambda X: X.repeat(2, 1)[:, ::2],
    "reversed": lambda X: X[::-1, ::-1].copy()[::-1, ::-1],
    "int8": lambda X: X.astype(np.int8),
    "column_major_int8": lambda X: np.asfortranarray(X, np.int8),
    "float16": lambda X: X.astype(np.float16),
    "big_endian": lambda X: X.astype(">f8"),
    "csc_float32": lambda X: sp.csc_array(X, dtype=np.float32),
    "coo": sp.coo_array,
    "frame": pd.DataFrame,
}


def make_model(classes, columns, loss="log_loss"):
    rng = np.random.default_rng(classes)
    clf = ts.SGDClassifier(loss, max_iter=1, tol=None)
    clf.fit(np.ones((classes, columns)), np.arange(classes))
    clf.coef_ = rng.normal(size=clf.coef_.shape) / 4
    clf.intercept_ = rng.normal(size=clf.intercept_.shape)
    return clf


@pytest.mark.parametrize("layout", LAYOUTS.values(), ids=LAYOUTS)
@pytest.mark.parametrize("classes", [2, 3, 5, 9, 21])
@pytest.mark.parametrize("rows", [1, 7, 2503])
def test_every_layout_gives_numpys_answer(layout, classes, rows):
    X, clf = (make_data(rows, 37)[0] * 8).round(), make_model(classes, 37)
    scores = X @ clf.coef_.T + clf.intercept_
    np.testing.assert_allclose(
        clf.decision_function(layout(X)), scores.squeeze(1) if classes == 2 else scores, atol=1e-12
    )
    probabilities = expit(np.c_[-scores, scores] if classes == 2 else scores)
    np.testing.assert_array_equal(clf.predict(layout(X)), probabilities.argmax(1))
    expected = probabilities / probabilities.sum(1, keepdims=True)
    np.testing.assert_allclose(clf.predict_proba(layout(X)), expected, atol=1e-12)


@pytest.mark.parametrize("name", ["strided", "int8", "column_major_int8"])
@pytest.mark.parametrize("shape", [(40, 9000), (9000, 40)])
def test_converted_tiles_add_up(name, shape):
    X, clf = np.random.default_rng(0).integers(-9, 9, shape).astype(float), make_model(3, shape[1])
    expected = X @ clf.coef_.T + clf.intercept_
    np.testing.assert_allclose(clf.decision_function(LAYOUTS[name](X)), expected, atol=1e-10)


@pytest.mark.parametrize("loss", ["log_loss", "modified_huber"])
def test_a_row_that_no_class_claims_is_a_tie_for_the_first(loss):
    clf = make_model(4, 1, loss)
    clf.coef_, clf.intercept_ = np.ones((4, 1)), np.zeros(4)
    assert clf.predict_proba([[-1e300], [1e300]]) == pytest.approx(0.25)
    assert clf.predict([[-1e300]]).tolist() == [0]


@pytest.mark.parametrize("name", ["strided", "int8", "column_major_int8", "csc"])
def test_predicting_makes_no_copy_of_x(name):
    X, clf = LAYOUTS[name](np.ones((20_000, 200))), make_model(2, 200)
    tracemalloc.start()
    clf.predict(X)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 20_000 * 200 * 8 / 10


@pytest.mark.parametrize("name", ["strided", "column_major", "csc", "csr_matrix"])
def test_a_nan_is_named_by_its_index(name):
    X = np.ones((5000, 37))
    X[4321, 5] = np.nan
    with pytest.raises(ValueError, match="NaN at row 4321, column 5"):
        make_model(3, 37).predict(LAYOUTS[name](X))
