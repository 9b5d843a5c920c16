"""Ctrl-C stops work that would otherwise go on for minutes or for ever."""

import os
import signal
import threading
import time

import numpy as np
import pytest
import scipy.sparse as sp

import tailsgd as ts
from samples import make_data

X, Y = make_data(500, 20)
UNBOUNDED_PARAMS = {"max_iter": 2**40, "tol": None}


def assert_interrupted(call):
    """The signal comes from a Python thread, so this also shows that the GIL is released."""
    timer = threading.Timer(0.2, os.kill, (os.getpid(), signal.SIGINT))
    started = time.perf_counter()
    timer.start()
    try:
        with pytest.raises(KeyboardInterrupt):
            call()
    finally:
        timer.cancel()
    assert time.perf_counter() - started < 15


@pytest.mark.parametrize("storage", [np.array, sp.csr_array])
@pytest.mark.parametrize("options", [{}, {"domain": ts.L1Ball(1)}, {"batch_size": 10**5}], ids=str)
def test_sgd(storage, options):
    problem = ts.LinearProblem(storage(X), Y)
    before = ts.sgd(problem, 3, **options).last
    assert_interrupted(lambda: ts.sgd(problem, 10**12, **options))
    np.testing.assert_array_equal(ts.sgd(problem, 3, **options).last, before)


@pytest.mark.parametrize("n_jobs", [1, 3])
@pytest.mark.parametrize("estimator_class", [ts.SGDClassifier, ts.SGDRegressor])
def test_a_fit_that_is_stopped_keeps_the_earlier_model(estimator_class, n_jobs):
    y = np.arange(len(X)) % 5
    estimator = estimator_class(max_iter=1, tol=None, n_jobs=n_jobs).fit(X, y)
    before = estimator.predict(X)
    assert_interrupted(lambda: estimator.set_params(**UNBOUNDED_PARAMS).fit(X, y))
    np.testing.assert_array_equal(estimator.predict(X), before)


@pytest.mark.parametrize("n_jobs", [1, 3])
def test_passes_over_rows(n_jobs):
    rows, columns = 10**6, 10**6
    endless = np.broadcast_to(np.ones(columns), (rows, columns))  # one row in memory
    estimator = ts.SGDRegressor(max_iter=1, tol=None, n_jobs=n_jobs).fit(endless[:2], [0, 1])
    assert_interrupted(lambda: estimator.predict(endless))
    assert_interrupted(lambda: estimator.fit(endless, np.ones(rows)))
    assert_interrupted(lambda: estimator.partial_fit(endless, np.ones(rows)))
    assert_interrupted(lambda: ts.LinearProblem(endless, np.ones(rows), n_jobs=n_jobs))
