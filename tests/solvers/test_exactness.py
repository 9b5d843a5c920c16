"""The engine against the naive reference."""

import pickle

import numpy as np
import pytest
import scipy.sparse as sp

import reference
import tailsgd as ts
from samples import STORAGES, make_data, make_noncanonical_csr

pytestmark = pytest.mark.kernels

PROBLEM_OPTIONS = ("loss", "alpha", "fit_intercept", "sample_weight")
SCHEDULES = [
    ts.InverseTime(),
    ts.InverseTime(2, 7.5),
    ts.Constant(0.3),
    ts.Constant(10.0),  # eta·alpha = 1 at every step
    ts.Constant(7.0),  # the scale falls fast
    ts.Constant(15.0),  # the shrink is negative
    ts.InverseSqrt(0.5),
    ts.InversePower(0.5, 0.25, 3),
    ts.LinearDecay(),
    ts.LinearDecay(0.5),
    ts.Halving(),
    lambda t: 1 / (1 + np.log(t)),
]
DOMAINS = [
    None,
    ts.Ball(0.7),
    ts.Box(-0.2, 0.3),
    ts.Box(lower=0),
    ts.Box(np.linspace(-0.5, 0, 13), np.linspace(0, 0.5, 13)),
    ts.Box(0.1, 0.4),
    ts.L1Ball(1.5),
    ts.Simplex(),
    lambda w: w - w.mean(),
]


def make_all_averages(steps):
    kinds = [ts.Last(), ts.Uniform(), ts.AnytimeSuffix(), ts.LastK(1), ts.LastK(steps)]
    kinds += [ts.Suffix(a) for a in (0.07, 0.5, 1)] + [ts.LastK(min(7, steps))]
    kinds += [ts.PolynomialDecay(p) for p in (0, 1, 2.5, 60)] + [ts.Window(1, steps // 2 + 1)]
    return {repr(average): average for average in kinds}


def assert_matches_reference(X, y, steps, storage=np.array, averages=None, **options):
    options.setdefault("alpha", 0.1)
    history = reference.iterates(X, y, steps, **options)
    own = {name: options.pop(name) for name in PROBLEM_OPTIONS if name in options}
    averages = averages or make_all_averages(steps)
    run = ts.sgd(ts.LinearProblem(storage(X), y, **own), steps, averages=averages, **options)
    np.testing.assert_allclose(run.last, history[-1], rtol=1e-9, atol=1e-9)
    for name, average in averages.items():
        expected = reference.average(average, history)
        np.testing.assert_allclose(run.averages[name], expected, rtol=1e-9, atol=1e-9, err_msg=name)


@pytest.mark.parametrize("storage", [np.array, make_noncanonical_csr])
@pytest.mark.parametrize("domain", DOMAINS)
@pytest.mark.parametrize("schedule", SCHEDULES)
def test_schedules_and_domains(schedule, domain, storage):
    assert_matches_reference(*make_data(), 100, storage, schedule=schedule, domain=domain)


@pytest.mark.parametrize("storage", STORAGES.values(), ids=STORAGES)
@pytest.mark.parametrize("sampling", ["shuffle", "iid", "cyclic"])
@pytest.mark.parametrize("batch_size", [1, 7, 100])
def test_storages_and_sampling(storage, sampling, batch_size):
    assert_matches_reference(
        *make_data(), 90, storage, sampling=sampling, batch_size=batch_size, seed=5
    )


@pytest.mark.parametrize("storage", [np.array, sp.csr_array])
@pytest.mark.parametrize("loss", reference.LOSSES)
@pytest.mark.parametrize("domain", DOMAINS[:3])
def test_losses_with_intercept_weights_and_start(loss, storage, domain):
    rng = np.random.default_rng(1)
    assert_matches_reference(
        *make_data(loss=loss),
        150,
        storage,
        loss=loss,
        fit_intercept=True,
        sample_weight=rng.integers(0, 4, 60).astype(float),
        start=rng.normal(size=14),
        schedule=ts.InverseTime(offset=100),
        domain=domain,
        batch_size=3,
    )


@pytest.mark.parametrize("columns", [1, 2, 3, 4, 5, 7, 8, 9, 15, 16, 17, 31, 33, 64, 65, 130])
@pytest.mark.parametrize("dtype", [np.float64, np.float32])
@pytest.mark.parametrize("storage", [np.array, sp.csr_array])
def test_every_vector_tail(columns, dtype, storage):
    X, y = make_data(30, columns, loss="log_loss")
    X = X.astype(dtype)
    assert_matches_reference(X, y, 20, storage, loss="log_loss", batch_size=5)


@pytest.mark.parametrize("steps", [1, 2, 3, 4, 5])
def test_the_shortest_runs(steps):
    assert_matches_reference(*make_data(), steps, schedule=ts.Halving())


@pytest.mark.parametrize("domain", [None, ts.Ball(0.5), ts.Box(-0.1, 0.1), ts.L1Ball(2.0)])
@pytest.mark.parametrize("schedule", [ts.InverseTime(), ts.Constant(9.9), ts.Constant(10.0)])
def test_wide_rows_with_frequent_folds(domain, schedule):
    X, y = make_data(80, 4500, density=0.002)
    assert_matches_reference(X, y, 400, make_noncanonical_csr, domain=domain, schedule=schedule)


@pytest.mark.parametrize("schedule", [ts.InverseTime(), ts.Constant(0.5)])
def test_a_long_run(schedule):
    averages = {"all": ts.Uniform(), "two": ts.LastK(2), "half": ts.Suffix(0.5)}
    assert_matches_reference(
        *make_data(),
        40_000,
        make_noncanonical_csr,
        averages=averages,
        schedule=schedule,
        alpha=1e-2,
    )


@pytest.mark.parametrize("storage", [np.array, sp.csr_array])
@pytest.mark.parametrize("schedule", [ts.InverseTime(), ts.Constant(0.05)])
@pytest.mark.no_sanitizer
def test_ten_million_steps_against_a_closed_form(storage, schedule):
    """Rows this small never leave the margin, so each step is linear in w."""
    steps, alpha = 10_000_000, 1.0
    X, y = make_data(50, 6)
    X = (X / 4).astype(np.float32)
    averages = {"half": ts.Suffix(0.5), "tail": ts.LastK(50)}
    scaled_gradients = y[:, None] * X.astype(float) / alpha
    if schedule == ts.InverseTime():  # the iterate is the mean of the pulls so far
        drift = np.cumsum(scaled_gradients - scaled_gradients.mean(0), axis=0)
        t = np.arange(1.0, steps + 1).reshape(-1, 50)
        expected = {
            "half": scaled_gradients.mean(0) + (1 / t[len(t) // 2 :]).mean(0) @ drift / 50,
            "tail": scaled_gradients.mean(0) + (1 / t[-1]) @ drift / 50,
        }
    else:  # it converges to a cycle, whose mean is the mean scaled gradient
        expected = dict.fromkeys(averages, scaled_gradients.mean(0))
    for dtype in np.float64, np.float32:
        problem = ts.LinearProblem(storage(X.astype(dtype)), y, alpha=alpha)
        run = ts.sgd(problem, steps, sampling="cyclic", schedule=schedule, averages=averages)
        for name, w in expected.items():
            assert np.linalg.norm(run.averages[name] - w) <= 1e-9 * np.linalg.norm(w)


@pytest.mark.parametrize("storage", [np.array, make_noncanonical_csr])
@pytest.mark.parametrize("domain", DOMAINS[:3] + DOMAINS[6:7])
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_a_resumed_run_equals_the_run_in_one_piece(storage, domain, dtype):
    X, y = make_data()
    problem = ts.LinearProblem(storage(X.astype(dtype)), y, alpha=0.01, fit_intercept=True)
    options = {"averages": make_all_averages(3000), "domain": domain, "trace": 9, "batch_size": 2}
    whole = ts.sgd(problem, 3000, **options)
    run = ts.sgd(problem, 3000, stop_after=1, **options)
    for stop in 2, 700, 1024, 2999, None:
        run = ts.resume(problem, pickle.loads(pickle.dumps(run)), stop_after=stop)
    np.testing.assert_array_equal(run.last, whole.last)
    np.testing.assert_equal(run.averages, whole.averages)
    np.testing.assert_equal(run.trace.objective, whole.trace.objective)


def test_the_trace_has_each_average_at_each_horizon():
    X, y = make_data()
    averages = {"half": ts.Suffix(0.5), "tail": ts.LastK(10), "all": ts.Uniform()}
    run = ts.sgd(ts.LinearProblem(X, y, alpha=0.1), 200, averages=averages, trace=[5, 40, 60, 200])
    history = reference.iterates(X, y, 200, alpha=0.1)
    assert run.trace.steps.tolist() == [5, 40, 60, 200]
    assert np.isnan(run.trace["tail"][0])
    for name, average in (averages | {"last": ts.Last()}).items():
        for step, value in list(zip(run.trace.steps, run.trace[name], strict=True))[1:]:
            w = reference.average(average, history[:step])
            assert value == pytest.approx(reference.objective(X, y, w, alpha=0.1), rel=1e-9)
