"""A streamed fit resumes from its checkpoint, whichever solver was running."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import tailsgd as ts
from routes import split_batches
from samples import make_data
from tailsgd.training import checkpoint

BATCHES = split_batches(*make_data(900, 6), batch_count=6)
SGD_PARAMS = {"alpha": 0.01, "max_iter": 8, "tol": None}


@pytest.fixture
def checkpoint_path(tmp_path, monkeypatch):
    monkeypatch.setattr(checkpoint, "_WORK_PER_SAVE", 0)  # saves at every opportunity
    return tmp_path / "checkpoint"


def fit_with_checkpoint(estimator, path, batches=BATCHES, **options):
    return ts.fit_stream(estimator, batches, buffer_size="16K", checkpoint=path, **options)


def interrupt_fit(estimator, path, call_count, **options):
    calls = []

    def interrupt(progress):
        calls.append(progress)
        if len(calls) == call_count:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        fit_with_checkpoint(estimator.set_params(callback=interrupt), path, **options)
    assert path.exists()
    estimator.set_params(callback=None)


@pytest.mark.parametrize("cache", [True, False])
@pytest.mark.parametrize("random_state", [None, np.random.RandomState(0)], ids=["none", "instance"])
def test_a_random_seed_is_restored(checkpoint_path, random_state, cache):
    estimator = ts.SGDClassifier(random_state=random_state, **SGD_PARAMS if cache else {})
    interrupt_fit(estimator, checkpoint_path, 4, cache=cache)
    content, coefs = checkpoint_path.read_bytes(), []
    for _ in range(2):
        checkpoint_path.write_bytes(content)
        coefs.append(fit_with_checkpoint(estimator, checkpoint_path, cache=cache).coef_)
    assert_array_equal(*coefs)


@pytest.mark.parametrize("cache", [True, False])
@pytest.mark.parametrize(("first_n_jobs", "second_n_jobs"), [(1, 2), (2, 1)])
def test_n_jobs_may_change(checkpoint_path, first_n_jobs, second_n_jobs, cache):
    estimator = ts.SGDClassifier(n_jobs=first_n_jobs, **SGD_PARAMS if cache else {})
    expected = fit_with_checkpoint(estimator, None, cache=cache).coef_
    interrupt_fit(estimator, checkpoint_path, 4, cache=cache)
    fit_with_checkpoint(estimator.set_params(n_jobs=second_n_jobs), checkpoint_path, cache=cache)
    assert_allclose(estimator.coef_, expected, rtol=1e-9)


@pytest.mark.parametrize(
    ("make_estimator", "column_count", "solver"),
    [
        (lambda: ts.SGDClassifier(tol=1e-5), 6, "newton"),
        (lambda: ts.SGDClassifier(tol=1e-5, domain=ts.Box(0)), 6, "newton"),
        (lambda: ts.LinearSVM(), 6, "newton"),
        (lambda: ts.LinearSVM("log_loss", alpha=1e-4, tol=1e-8), 2100, "lbfgs"),
    ],
    ids=["auto", "box", "exact", "wide"],
)
def test_a_batch_solver_resumes_where_it_stopped(
    checkpoint_path, make_estimator, column_count, solver
):
    batches = split_batches(*make_data(300, column_count))
    expected = fit_with_checkpoint(make_estimator(), None, batches)
    assert expected.solver_ == solver
    call_count, calls = len(expected.history_) - 1, []
    interrupt_fit(make_estimator(), checkpoint_path, call_count, batches=batches)
    resumed = make_estimator().set_params(callback=calls.append)
    fit_with_checkpoint(resumed, checkpoint_path, batches)
    assert (resumed.status_, resumed.solver_) == ("converged", solver)
    assert resumed.objective_ == pytest.approx(expected.objective_, rel=resumed.tol)
    assert calls[0].epoch >= expected.history_[call_count - 2].epoch
    assert calls[0].objective[0] < expected.history_[0].objective
    assert not checkpoint_path.exists()


def test_a_symlinked_checkpoint_is_written_and_removed_through_the_link(checkpoint_path):
    target = checkpoint_path.with_name("target")
    checkpoint_path.symlink_to(target)
    estimator = ts.SGDClassifier(**SGD_PARAMS)
    interrupt_fit(estimator, checkpoint_path, 4)
    assert checkpoint_path.is_symlink()
    assert target.is_file()
    fit_with_checkpoint(estimator, checkpoint_path)
    assert not target.exists()
