"""A fit reads long runs of neighbouring rows only where they are stored in no order."""

import numpy as np
import pytest
import scipy.sparse as sp

import tailsgd as ts
from samples import make_data
from tailsgd.data.arrays import Rows
from tailsgd.solvers.stochastic.row_order import is_shuffled

ROW_COUNT = 70_000
RANDOM = np.random.default_rng(0).random(ROW_COUNT)
ROW_INDICES = np.arange(ROW_COUNT)
ORDERED = {
    "two classes": ROW_INDICES < ROW_COUNT // 2,
    "a rare class": (ROW_INDICES > 300) & (ROW_INDICES < 320),
    "many classes": ROW_INDICES // 700,
    "a drifting rate": RANDOM < 0.4 + 0.2 * ROW_INDICES / ROW_COUNT,
    "repeated rows": RANDOM.repeat(3)[:ROW_COUNT] < 0.5,
    "a slow wave on a large offset": 1e9 + np.sin(ROW_INDICES / 500) + 5 * RANDOM,
}


def make_rows(y, weights=None):
    return Rows.from_arrays(np.zeros((ROW_COUNT, 1)), y, weights)


@pytest.mark.parametrize("name", ORDERED)
def test_ordered_labels_and_weights_are_noticed(name):
    assert not is_shuffled(make_rows(ORDERED[name]))
    if name != "a rare class":  # the sample may miss a few rows
        assert not is_shuffled(make_rows(RANDOM < 0.5, ORDERED[name]))
    assert is_shuffled(make_rows(np.random.default_rng(1).permutation(ORDERED[name])))


@pytest.mark.parametrize("storage", [sp.csr_array, lambda X: X.toarray()])
def test_neighbours_that_share_a_column_are_noticed(storage):
    groups = sp.csr_array((np.ones(ROW_COUNT), (ROW_INDICES, ROW_INDICES // 500 % 40)))
    X = sp.hstack([groups, sp.csr_array(make_data(ROW_COUNT, 10)[0] * 3)], format="csr")
    assert not is_shuffled(Rows.from_arrays(storage(X), RANDOM < 0.5))
    assert is_shuffled(Rows.from_arrays(storage(X[np.argsort(RANDOM)]), RANDOM < 0.5))


def test_neighbours_that_share_only_a_gradient_are_noticed():
    """Pairs for ranking: signs alternate, and the differences within a query are alike."""
    rng, y = np.random.default_rng(0), ROW_INDICES % 2 * 2 - 1
    X = (rng.normal(size=(ROW_COUNT, 30)) + rng.normal(size=(70, 30))[ROW_INDICES // 1000]) * y[
        :, None
    ]
    assert not is_shuffled(Rows.from_arrays(X, y))


@pytest.mark.parametrize("order", ["shuffled", "by label", "by a group that the labels hide"])
@pytest.mark.parametrize("loss", ["hinge", "squared_hinge"])
def test_a_default_fit_reaches_the_optimum_in_any_order(order, loss):
    X, y = make_data(20_000, 60)
    groups = np.arange(len(y)) // 2000
    X = np.c_[X + np.outer(groups % 3, np.ones(60)), np.eye(10)[groups]]
    rows = {"shuffled": np.argsort(RANDOM[: len(y)]), "by label": np.argsort(y)}.get(order, ...)
    clf = ts.SGDClassifier(loss, average=ts.Last()).fit(X[rows], y[rows])
    best = ts.LinearSVM(loss, alpha=clf.alpha, tol=1e-6).fit(X, y).objective_
    assert clf.objective_ - clf.gap_ <= best
    assert clf.objective_ <= 1.01 * best
