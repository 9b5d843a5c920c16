"""Fits on a real cluster of two worker processes, on the loopback interface."""

import os
import signal
import time

import dask
import dask.array as da
import numpy as np
import pytest
import scipy.sparse as sp
from distributed import Client, LocalCluster, wait
from numpy.testing import assert_allclose
from sklearn.datasets import load_breast_cancer

import tailsgd as ts
from samples import make_data
from tailsgd.distributed import fit

pytestmark = pytest.mark.no_sanitizer

ALPHA = 1e-3


@pytest.fixture(scope="module")
def client(tmp_path_factory):
    # An idle worker may otherwise copy a shard from a slow one, which would blur the byte counts.
    with dask.config.set({"distributed.scheduler.work-stealing": False}):
        cluster = start_cluster(tmp_path_factory.mktemp("dask"))
    with cluster, Client(cluster) as client:
        yield client


def start_cluster(directory):
    return LocalCluster(
        n_workers=2,
        threads_per_worker=1,
        host="127.0.0.1",
        dashboard_address="127.0.0.1:0",
        worker_dashboard_address="127.0.0.1:0",
        local_directory=directory,
    )


def make_sorted_data(loss="hinge", rows=1200, columns=10):
    """Unscaled columns, in an order that makes each shard unlike the whole."""
    X, y = make_data(rows, columns, loss=loss)
    order = np.argsort(y)
    return X[order] * np.geomspace(0.3, 30, columns), y[order]


def make_dask_arrays(X, *vectors, rows=350):
    return da.from_array(X, (rows, -1), asarray=False), *(da.from_array(v, 500) for v in vectors)


def assert_near_optimum(fitted, X, y, sample_weight=None):
    in_memory = type(fitted)(**fitted.get_params() | {"tol": 2e-3, "callback": None})
    in_memory.fit(X, y, sample_weight=sample_weight)
    assert np.all(fitted.objective_ <= 1.01 * in_memory.objective_)
    assert np.all(fitted.objective_ >= in_memory.objective_ - in_memory.gap_)
    assert np.all(fitted.objective_ - fitted.gap_ <= in_memory.objective_)


@pytest.mark.parametrize(("storage", "fit_intercept"), [(np.asarray, True), (sp.csr_array, False)])
def test_shards_sorted_by_label_reach_the_optimum(client, storage, fit_intercept):
    X, y = make_sorted_data()
    clf = fit(
        ts.SGDClassifier(alpha=ALPHA, fit_intercept=fit_intercept), *make_dask_arrays(storage(X), y)
    )
    assert_near_optimum(clf, X, y)
    losses = np.maximum(1 - y * clf.decision_function(X), 0)
    assert clf.objective_ == pytest.approx(ALPHA / 2 * (clf.coef_**2).sum() + losses.mean())
    assert clf.gap_ < 0.05 * clf.objective_


def test_nearly_separable_raw_columns_do_not_stall(client):
    X, y = load_breast_cancer(return_X_y=True)
    clf = fit(ts.SGDClassifier(), *make_dask_arrays(X, y))
    assert clf.objective_ <= 1.01 * ts.LinearSVM(alpha=1e-4).fit(X, y).objective_


def test_regression_reaches_the_closed_form(client):
    X, y = make_sorted_data("huber")
    y, weights = 1000 * y + 5e4, np.linspace(0, 2, len(y))
    reg = fit(ts.SGDRegressor(alpha=ALPHA, tol=1e-8), *make_dask_arrays(X, y, weights))
    A = np.c_[X, np.ones(len(y))]
    gram = (A.T * weights) @ A / weights.sum() + np.diag([ALPHA] * 10 + [0])
    expected = np.linalg.solve(gram, (A.T * weights) @ y / weights.sum())
    assert_allclose(reg.predict(X), A @ expected, atol=1)


def test_many_classes_with_text_labels_and_class_weights(client):
    X, scores = make_sorted_data("huber")
    y = np.array(["low", "middle", "high"])[np.digitize(scores, [-0.5, 1])]
    clf = fit(
        ts.SGDClassifier("log_loss", alpha=ALPHA, class_weight="balanced"), *make_dask_arrays(X, y)
    )
    assert clf.classes_.tolist() == ["high", "low", "middle"]
    assert_near_optimum(clf, X, y)


@pytest.mark.parametrize("domain", [ts.Box(lower=0), ts.L1Ball(0.5)])
def test_domains(client, domain):
    X, y = make_sorted_data()
    clf = fit(ts.SGDClassifier(alpha=ALPHA, domain=domain), *make_dask_arrays(X, y))
    assert_allclose(domain.project(clf.coef_[0]), clf.coef_[0], atol=1e-12)
    assert_near_optimum(clf, X, y)


def test_files_of_differing_widths(client, tmp_path):
    X, y = make_sorted_data()
    X[:500, 6:] = 0
    paths = [tmp_path / name for name in ("narrow", "wide.gz", "empty")]
    ts.save_svmlight(paths[0], X[:500], y[:500])
    ts.save_svmlight(paths[1], X[500:], y[500:])
    paths[2].touch()
    assert_near_optimum(fit(ts.SGDClassifier(alpha=ALPHA), paths), X, y)
    paths[2].write_text("1 1:x\n")
    with pytest.raises(ValueError, match="empty: line 1"):
        fit(ts.SGDClassifier(), paths)


def test_a_round_sends_a_few_vectors_a_worker_and_no_rows(client):
    columns, sent = 2000, []
    X = da.random.default_rng(0).standard_normal((3200, columns), chunks=(200, columns))

    def count(_):
        totals = client.run(lambda dask_worker: dask_worker.transfer_outgoing_bytes_total)
        sent.append(sum(totals.values()))

    X, y = client.persist([X, X[:, 0] > 0])
    wait([X, y])
    count(None)
    fit(ts.SGDClassifier(max_iter=4, tol=None, callback=count), X, y)
    assert sent[-1] - sent[0] < X.nbytes / 4
    assert 0 < np.median(np.diff(sent[1:])) < 8 * 8 * columns


def test_bad_input_is_rejected(client):
    X, y = make_sorted_data()
    with pytest.raises(ValueError, match="1200 rows"):
        fit(ts.SGDClassifier(), *make_dask_arrays(X, y[1:]))
    with pytest.raises(ValueError, match="NaN"):
        fit(ts.SGDClassifier(), *make_dask_arrays(X * np.nan, y))
    with pytest.raises(TypeError, match="Dask array"):
        fit(ts.SGDClassifier(), X, y)


def test_a_killed_worker_costs_only_time(client):
    X, y = make_sorted_data()
    pids = client.run(os.getpid)

    def kill_worker(progress):
        if progress.epoch == 3:
            held = client.has_what()
            os.kill(pids[max(held, key=lambda worker: len(held[worker]))], signal.SIGKILL)

    clf = fit(ts.SGDClassifier(alpha=ALPHA, callback=kill_worker), *make_dask_arrays(X, y))
    assert clf.n_iter_ > 3
    assert_near_optimum(clf, X, y)
    for _ in range(6000):  # the cluster closes cleanly only once a new worker has come
        if set(client.nthreads()) - set(pids):
            break
        time.sleep(0.01)
    assert set(client.nthreads()) != set(pids)
