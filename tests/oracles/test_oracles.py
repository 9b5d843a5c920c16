import ctypes
import pickle
import signal

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse, stats

import reference
import tailsgd as ts
from tailsgd import oracles

AVERAGES = {
    "half": ts.Suffix(0.5),
    "tail": ts.LastK(7),
    "all": ts.Uniform(),
    "weighted": ts.PolynomialDecay(3),
    "anytime": ts.AnytimeSuffix(),
}
GRADIENTS = {
    oracles.NoisyQuadratic: lambda w, z: w + z,
    oracles.AbsQuadratic: lambda w, z: w + np.where(w < 0, -1, 1) + z,
    oracles.OneSidedQuadratic: lambda w, z: w + (w > 0) + z,
    oracles.Absolute: lambda w, z: np.where(w < 0, -1, 1) + z,
    oracles.RakhlinCorner: lambda w, z: w + np.eye(w.size)[0] * (1 + z[0]),
    oracles.RakhlinInterior: lambda w, z: w + np.eye(w.size)[0] * (1 + z[0] if w[0] >= 0 else -7),
}


def make_c_function(function):
    doubles = ctypes.POINTER(ctypes.c_double)
    return ctypes.CFUNCTYPE(None, doubles, doubles, doubles, ctypes.c_int64)(function)


def record_engine_noise(distribution, draws, calls, seed):
    """The unscaled noise that the engine gives to successive calls."""
    samples = []

    @make_c_function
    def record(w, noise, gradient, size):
        samples.append(noise[:draws])
        gradient[0] = 0

    oracle = oracles.Compiled(record, [0.0], noise=distribution, draws=draws)
    ts.sgd(oracle, calls, schedule=ts.Constant(1), seed=seed)
    return np.array(samples)


@pytest.mark.parametrize("kind", GRADIENTS)
@pytest.mark.parametrize(
    ("dimension", "distribution", "domain", "batch"),
    [
        (1, "uniform", None, 1),
        (1, "gaussian", ts.Box(-0.01, 0.3), 1),
        (1, "sign", ts.Ball(0.4), 1),
        (1, "uniform", None, 3),
        (19, "gaussian", None, 1),
        (3, "uniform", ts.L1Ball(0.5), 2),
    ],
)
@pytest.mark.kernels
def test_runs_equal_a_naive_loop_on_the_same_noise(kind, dimension, distribution, domain, batch):
    steps, oracle, schedule = 150, kind(dimension, noise=distribution), ts.InversePower(0.7, 0.8)
    draws = 1 if "Rakhlin" in kind.__name__ else dimension
    noise = oracle.scale * record_engine_noise(distribution, draws, steps * batch, seed=5)
    limits = domain or (None if kind is oracles.NoisyQuadratic else oracle.domain)
    history = [oracle.start]
    for t, z in enumerate(noise.reshape(steps, batch, draws).mean(axis=1), 1):
        w = history[-1]
        history.append(reference.project(limits, w - 0.7 / t**0.8 * GRADIENTS[kind](w, z)))

    options = {"schedule": schedule, "domain": domain, "batch_size": batch, "seed": 5}
    run = ts.sgd(oracle, steps, averages=AVERAGES, **options)
    assert_allclose(run.last, history[-1], atol=1e-12)
    for name, average in AVERAGES.items():
        expected = reference.average(average, np.array(history[1:]))
        assert_allclose(run.averages[name], expected, atol=1e-12)


@pytest.mark.parametrize(
    ("distribution", "exact"), [("uniform", stats.uniform(-1, 2)), ("gaussian", stats.norm())]
)
@pytest.mark.kernels
def test_noise_has_its_distribution_along_a_run_and_across_repeats(distribution, exact):
    along = record_engine_noise(distribution, 1, 20_000, seed=1).ravel()
    across = oracles.sample_gradients(
        oracles.NoisyQuadratic(noise=distribution), 0, 2_000_000
    ).ravel()
    for draws in along, across:
        assert stats.kstest(draws, exact.cdf).pvalue > 1e-3
        assert abs(np.corrcoef(draws[1:], draws[:-1])[0, 1]) < 4 / draws.size**0.5
    threshold = exact.isf(5e-5)
    assert stats.binomtest(int((abs(across) > threshold).sum()), across.size, 1e-4).pvalue > 1e-3


def test_streams_are_independent():
    # Among independent signs, the sum over streams is normal and every parity is fair.
    signs = record_engine_noise("sign", 256, 4000, seed=2)
    assert set(signs.flat) == {-1, 1}
    sums = signs.sum(axis=1) / 16
    assert abs(sums.var() - 1) < 0.1
    assert abs(stats.kurtosis(sums)) < 0.35
    for size in 2, 4, 8:
        parities = signs.reshape(4000, -1, size).prod(axis=2).mean(axis=0)
        assert abs(parities).max() < 4.5 / 4000**0.5


def test_seeds_that_differ_in_any_bit_give_different_noise():
    oracle = oracles.NoisyQuadratic(4, noise="uniform")
    seeds = [0, *(1 << bit for bit in range(64)), 2**64 - 1]
    lasts = np.array([ts.sgd(oracle, 8, seed=seed).last for seed in seeds])
    assert len(np.unique(lasts)) == lasts.size


@pytest.mark.parametrize("steps", [1, 2, 64, 256, 2048])
def test_the_staircase_meets_its_closed_form(steps):
    oracle, j = oracles.HarveyStaircase(steps), np.arange(1, steps + 1)
    H, Q = np.sum(1 / j), np.sum(1 / j**2)
    exact = (H + Q) / 4 + (steps + 2 * H + Q) / (8 * steps)
    assert steps * oracle.value(ts.sgd(oracle, steps).last) == pytest.approx(exact, abs=1e-9)


def test_averages_and_halving_steps_on_the_staircase():
    oracle = oracles.HarveyStaircase(2048)
    run = ts.sgd(oracle, 2048, averages={"tail": ts.LastK(16), "half": ts.Suffix(0.5)})
    halved = ts.sgd(oracle, 2048, schedule=ts.Halving()).last
    gaps = [2048 * oracle.value(w) for w in (*run.averages.values(), halved)]
    assert_allclose(gaps[:2], [1.8714, 1.0928], atol=5e-5)
    assert gaps[2] == pytest.approx(1.113, abs=5e-4)


def make_python_oracle(**properties):
    def gradient(w, rng):
        return w + rng.standard_normal(2) + rng.random(dtype=np.float32) - 0.5

    return oracles.Function(
        gradient, [1, 2], value=lambda w: w @ w / 2, strong_convexity=1, **properties
    )


@pytest.mark.parametrize(
    "oracle",
    [
        oracles.RakhlinInterior(),
        oracles.GaussianLinear(3),
        oracles.HarveyStaircase(90),
        make_python_oracle(),
    ],
    ids=repr,
)
def test_a_run_in_three_parts_equals_a_run_in_one(oracle):
    options = {"averages": AVERAGES, "schedule": ts.Halving(), "trace": 6, "seed": 3}
    whole = ts.sgd(oracle, 90, **options)
    part = pickle.loads(pickle.dumps(ts.sgd(oracle, 90, stop_after=33, **options)))
    joined = ts.resume(oracle, ts.resume(oracle, part, stop_after=86))
    assert_array_equal(joined.last, whole.last)
    for name in AVERAGES:
        assert_array_equal(joined.averages[name], whole.averages[name])
        assert_array_equal(joined.trace[name], whole.trace[name])


def test_the_gaussian_model_knows_its_risk():
    model = oracles.GaussianLinear(5, condition=20, label_noise=0.5, alpha=0.1)
    X, y = model.sample(np.random.default_rng(0), 200_000)
    w = np.linspace(-1, 1, 5)
    sampled = reference.objective(X, y, w, loss="squared_error", alpha=0.1)
    assert model.value(w) == pytest.approx(sampled, rel=0.01)
    run = ts.sgd(model, 200_000, schedule=ts.InverseTime(offset=50))
    assert 0 < model.value(run.last) - model.optimum < 1e-4


@pytest.mark.parametrize("kind", [*GRADIENTS, oracles.HarveyStaircase])
def test_second_moments_are_upper_bounds(kind):
    oracle = kind(3)
    if kind is oracles.NoisyQuadratic:
        assert oracle.second_moment is None
        return
    corners = (oracle.domain.project(np.full(3, side)) for side in (-1.0, 1.0))
    largest = max(np.mean(oracles.sample_gradients(oracle, w, 20_000) ** 2) * 3 for w in corners)
    assert oracle.second_moment / 2 < largest < oracle.second_moment * 1.02


@pytest.mark.parametrize("pointer", [12345, lambda w: w, ctypes.CFUNCTYPE(None)(lambda: None)])
def test_a_pointer_of_another_type_is_rejected(pointer):
    with pytest.raises(TypeError, match="C function"):
        oracles.Compiled(pointer, [0.0])


@pytest.mark.parametrize(
    ("fault", "error", "pattern"),
    [
        (lambda: 1 / 0, ZeroDivisionError, "at step 41"),
        (lambda: [0, np.nan], ValueError, "NaN at step 41"),
        (lambda: [np.inf, 0], ValueError, "infinity at step 41"),
        (lambda: [1, 2, 3], ValueError, r"at step 41 its result has shape \(3,\)"),
        (lambda: None, ValueError, "at step 41"),
        (lambda: "text", ValueError, "at step 41"),
    ],
)
def test_a_fault_in_python_code_names_its_step(fault, error, pattern):
    steps = iter(range(1, 100))
    oracle = oracles.Function(lambda w, rng: fault() if next(steps) == 41 else w, [1, 1])
    with pytest.raises(error, match=pattern):
        ts.sgd(oracle, 99, schedule=ts.Constant(0.1))


def test_compiled_code_that_writes_no_gradient_names_its_step():
    @make_c_function
    def gradient(w, noise, out, size):
        if w[0] > -3:
            out[0] = 1

    with pytest.raises(ValueError, match="NaN at step 4"):
        ts.sgd(oracles.Compiled(gradient, [0.0]), 9, schedule=ts.Constant(1))


def test_an_oracle_that_writes_to_its_argument_changes_nothing():
    def gradient(w, rng):
        w[:] = 1
        return w

    assert ts.sgd(oracles.Function(gradient, [5.0]), 2, schedule=ts.Constant(1)).last == 3


def test_divergence_is_reported():
    with pytest.raises(ts.DivergenceError):
        ts.sgd(oracles.NoisyQuadratic(), 5000, schedule=ts.Constant(3.5))


@pytest.mark.parametrize("store", [np.asarray, sparse.csr_array])
def test_fresh_batches_from_an_iterator_equal_one_pass_over_them(store):
    X, scores = oracles.GaussianLinear(4).sample(np.random.default_rng(0), 120)
    y, objective = np.sign(scores), {"loss": "log_loss", "alpha": 0.1, "fit_intercept": True}
    batches = ((store(X[i : i + 6]), y[i : i + 6]) for i in range(0, 120, 6))
    oracle = oracles.FreshSamples(batches, 4, **objective)
    expected = reference.iterates(X, y, 20, sampling="cyclic", batch_size=6, **objective)
    assert_allclose(ts.sgd(oracle, 20).last, expected[-1], atol=1e-12)
    with pytest.raises(ValueError, match=r"ran out\n.*step 1"):
        ts.sgd(oracle, 1)


def test_fresh_samples_minimise_the_risk():
    model = oracles.GaussianLinear(3, alpha=0.5)
    oracle = oracles.FreshSamples(
        lambda rng: model.sample(rng, 20), 3, loss="squared_error", alpha=0.5
    )
    w = ts.sgd(oracle, 1000, schedule=ts.InverseTime(0.5, 2)).last
    assert model.value(w) - model.optimum < 1e-3


@pytest.mark.parametrize(
    "oracle",
    [
        *(kind(2) for kind in GRADIENTS),
        oracles.HarveyStaircase(9),
        oracles.GaussianLinear(40, condition=9, alpha=0.3),
        ts.LinearProblem([[1, 2], [3, -1], [0, 1]], [1, -1, 1], sample_weight=[1, 5, 2]),
    ],
    ids=repr,
)
def test_the_checker_passes_unbiased_oracles(oracle):
    assert oracles.check_unbiased(oracle, samples=500)
    assert oracles.check_unbiased(oracle, [np.zeros(oracle.start.size)], samples=500)


def test_the_checker_finds_a_bias_and_its_direction():
    oracle = oracles.Function(
        lambda w, rng: w + rng.normal([0, -0.3, 0]), np.ones(3), value=lambda w: w @ w / 2
    )
    result = oracles.check_unbiased(oracle, [oracle.start])
    assert not result
    assert result.direction[1] < -0.8
    assert result.excess == pytest.approx(0.3, abs=0.07)


@pytest.mark.parametrize("slope", [-1.0, 0.2, 1.0, 1.01])
def test_at_a_kink_the_checker_accepts_just_the_subgradients(slope):
    oracle = oracles.Function(lambda w, rng: slope, 0.0, value=np.abs)
    assert bool(oracles.check_unbiased(oracle, [0.0], samples=30)) == (slope <= 1)


@pytest.mark.parametrize(
    ("make", "pattern"),
    [
        (lambda: oracles.AbsQuadratic(0), "dimension"),
        (lambda: oracles.AbsQuadratic(noise="cauchy"), "noise"),
        (lambda: oracles.AbsQuadratic(scale=-1), "scale"),
        (lambda: oracles.HarveyStaircase(2**40), "at most"),
        (lambda: oracles.AbsQuadratic().value([1, 2]), "shape"),
        (lambda: oracles.Function(min, [np.nan]), "NaN"),
        (lambda: oracles.Function(min, [0]).value([0]), "cannot evaluate"),
        (lambda: ts.sgd(oracles.AbsQuadratic(), epochs=1), "give steps"),
        (lambda: ts.sgd(oracles.AbsQuadratic(), 5, domain=ts.Box([0, 0], 1)), "2 bounds"),
        (lambda: ts.sgd(oracles.Absolute(), 5), "InverseSqrt"),
    ],
)
def test_bad_input_is_named(make, pattern):
    with pytest.raises(ValueError, match=pattern):
        make()


@pytest.mark.parametrize("batch", [1, 2**24])
def test_a_signal_stops_a_run_that_would_never_end(batch):
    previous_handler = signal.signal(signal.SIGALRM, signal.default_int_handler)
    signal.setitimer(signal.ITIMER_REAL, 0.05)
    try:
        with pytest.raises(KeyboardInterrupt):
            ts.sgd(oracles.AbsQuadratic(), 2**37, batch_size=batch)
    finally:
        signal.signal(signal.SIGALRM, previous_handler)
