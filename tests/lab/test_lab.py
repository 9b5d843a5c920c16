import math
import signal
import threading

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats

import tailsgd as ts
from tailsgd import lab, oracles

LAST = {"last": ts.Last()}
AVERAGES = LAST | {"half": ts.Suffix(0.5), "tail": ts.LastK(20), "weighted": ts.PolynomialDecay(2)}


def ridge():
    X, y = oracles.GaussianLinear(3).sample(np.random.default_rng(0), 40)
    w = np.linalg.solve(X.T @ X / 40 + np.eye(3), X.T @ y / 40)
    problem = ts.LinearProblem(X, y, loss="squared_error", alpha=1.0)
    return problem, problem.value(w)


def test_each_row_equals_a_run_of_its_own():
    data, optimum = ridge()
    known = {"value": lambda w: w @ w / 2, "optimum": 0, "strong_convexity": 1}
    problems = {
        "lanes": oracles.RakhlinInterior(),
        "vectors": oracles.AbsQuadratic(3),
        "python": oracles.Function(lambda w, rng: w + rng.normal(), [1.0], **known),
        "data": data,
    }
    schedules = {"plain": ts.InverseTime(), "halving": ts.Halving(), "own": lambda t: 0.5 / t}
    table = lab.experiment(problems, schedules, AVERAGES, horizons=[70, 9, 33], repeats=3, seed=4)

    assert len(table) == 4 * 3 * (4 * 3 - 1) * 3  # the last 20 of 9 iterates do not exist
    for row in table.itertuples():
        problem, averages = problems[row.problem], {"it": AVERAGES[row.average]}
        options = {"schedule": schedules[row.schedule], "sampling": "iid", "seed": row.seed}
        w = ts.sgd(problem, row.T, averages=averages, **options).averages["it"]
        expected = problem.value(w) - (optimum if row.problem == "data" else 0)
        assert row.gap == pytest.approx(expected, abs=1e-8 if row.problem == "data" else 1e-13)
    assert table["gap"].nunique() > len(table) / 2
    assert set(table["version"]) == {ts.__version__}
    assert table.attrs["averages"]["tail"] == "LastK(k=20)"


@pytest.mark.parametrize(
    ("problem", "repeats"),
    [
        (oracles.AbsQuadratic(noise="gaussian"), 9001),
        (oracles.GaussianLinear(7, alpha=5), 50),
        (ridge()[0], 7),
    ],
    ids=repr,
)
def test_threads_and_further_repeats_change_no_result(problem, repeats):
    def run(count, n_jobs):
        return lab.experiment(problem, horizons=[30, 100], repeats=count, n_jobs=n_jobs)

    alone = run(repeats, 1)
    pd.testing.assert_frame_equal(run(repeats, 3), alone, check_exact=True)
    assert_array_equal(run(5, 2)["gap"], alone.loc[alone["repeat"] < 5, "gap"])


def test_problems_schedules_and_averages_may_depend_on_the_horizon():
    table = lab.experiment(
        lab.PerHorizon(oracles.HarveyStaircase),
        lab.PerHorizon(lambda T: ts.Constant(1 / T)),
        lab.PerHorizon(lambda T: ts.LastK(math.isqrt(T))),
        horizons=[16, 64],
        repeats=1,
    )
    for T, gap in zip([16, 64], table["gap"], strict=True):
        oracle, averages = oracles.HarveyStaircase(T), {"it": ts.LastK(math.isqrt(T))}
        run = ts.sgd(oracle, T, schedule=ts.Constant(1 / T), averages=averages)
        assert gap == oracle.value(run.averages["it"])


def test_an_interrupted_experiment_keeps_its_finished_cells(tmp_path):
    measured, most = [], 1

    def metric(points):
        measured.append(len(points))
        if measured.count(50) > most:
            raise KeyboardInterrupt
        return points[:, 0]

    def run(scale=1.0, cache=tmp_path):
        measured.clear()
        schedules = {"a": lambda t: scale / t, "b": ts.Constant(0.1), "c": ts.Constant(0.2)}
        options = {"horizons": 40, "repeats": 50, "metrics": {"w": metric}, "n_jobs": 1}
        return lab.experiment(oracles.AbsQuadratic(), schedules, LAST, cache=cache, **options)

    with pytest.raises(KeyboardInterrupt):
        run()
    most = 99
    resumed = run()
    assert measured == [1, 50, 50]
    pd.testing.assert_frame_equal(resumed, run(cache=None))

    changed = run(scale=2.0)  # the function has the same name, but is not the same
    assert measured.count(50) == 1
    for file in tmp_path.iterdir():
        file.write_bytes(file.read_bytes()[:-9])
    pd.testing.assert_frame_equal(run(scale=2.0), changed)


@pytest.mark.parametrize("problem", [oracles.AbsQuadratic(), ridge()[0]], ids=repr)
def test_a_signal_stops_all_threads(problem):
    threads, previous_handler = (
        set(threading.enumerate()),
        signal.signal(signal.SIGALRM, signal.default_int_handler),
    )
    signal.setitimer(signal.ITIMER_REAL, 0.2)
    try:
        with pytest.raises(KeyboardInterrupt):
            lab.experiment(problem, horizons=2**50, n_jobs=2)
    finally:
        signal.signal(signal.SIGALRM, previous_handler)
    assert not [t for t in set(threading.enumerate()) - threads if "Pool" in t.name]


@pytest.mark.parametrize(
    ("options", "error", "pattern"),
    [
        ({"problems": oracles.AbsQuadratic}, TypeError, "expected an oracle"),
        ({"problems": oracles.Function(min, [0], strong_convexity=1)}, ValueError, "optimum"),
        ({"averages": ts.LastK(11)}, ValueError, "needs 11 iterates"),
        ({"averages": ["last"]}, TypeError, "expected an average"),
        ({"averages": {}}, ValueError, "empty"),
        ({"schedules": [lambda t: 1, lambda t: 2]}, ValueError, "print alike"),
        ({"schedules": ts.Constant(1e99)}, ts.DivergenceError, "by step 10"),
        ({"horizons": [2.5]}, TypeError, "integer"),
        ({"repeats": 10**12}, ValueError, "limit"),
        ({"seed": -1}, ValueError, "seed"),
        ({"metrics": {"gap": np.ravel}}, ValueError, "already has"),
        ({"metrics": {"m": np.sum}}, ValueError, "each row"),
        ({"optima": {"typo": 0}}, ValueError, "typo"),
    ],
)
def test_bad_input_is_named(options, error, pattern):
    with pytest.raises(error, match=pattern):
        lab.experiment(**{"problems": oracles.NoisyQuadratic(), "horizons": 10, **options})


@pytest.fixture(scope="module")
def rakhlin():
    problems = {"corner": oracles.RakhlinCorner(), "interior": oracles.RakhlinInterior()}
    return lab.experiment(problems, horizons=[2**8, 2**11, 2**14], repeats=4000)


def test_rakhlins_problems_match_an_independent_simulation(rakhlin):
    # That simulation averaged w₁..w_T. The start point, 0.5, adds 0.5 to its uniform T·gap.
    expected = {
        ("corner", 256): [0.21, 0.28, 1.63 - 0.5],
        ("corner", 16384): [0.19, 0.28, 2.47 - 0.5],
        ("interior", 256): [4.22, 4.39, 14.15 - 0.5],
        ("interior", 16384): [4.10, 4.33, 26.77 - 0.5],
    }
    means = lab.mean_gap(rakhlin).groupby(["problem", "T"])["mean"]
    for (problem, T), values in expected.items():
        error = 0.02 if problem == "corner" else 0.09
        assert_allclose(T * means.get_group((problem, T)), values, atol=2.5 * error)


def test_the_rates_on_rakhlins_problems(rakhlin):
    assert list(lab.log_factor(rakhlin)["rate"]) == ["1/T", "1/T", "log T / T"] * 2


def test_means_respect_every_bound():
    schedules = [ts.InverseTime(), ts.InverseTime(2, 1), ts.Halving()]
    averages = [ts.Last(), ts.LastK(9), ts.Suffix(0.75), ts.Uniform(), ts.PolynomialDecay(1)]
    summary = lab.mean_gap(
        lab.experiment(oracles.RakhlinInterior(), schedules, averages, horizons=100)
    )
    bounded = summary.dropna(subset="bound")
    factors = [17 * (1 + math.log(100)), (2 + 2.5 * math.log(1 / 0.91)) / 0.09]
    factors += [(2 + 2.5 * math.log(4)) / 0.75, (1 + math.log(101)) / 2, 2, 130]
    assert_allclose(bounded["bound"], np.array(factors) * 64 / 100)
    assert (bounded["high"] < bounded["bound"]).all()


TRIALS, SIZE = 400, 400


@pytest.fixture(scope="module")
def binomial():
    """Many independent experiments in which T·w is a sum of T signs."""
    averages = LAST | {"uniform": ts.Uniform()}
    table = lab.experiment(
        oracles.NoisyQuadratic(), averages=averages, horizons=[64, 1024], repeats=TRIALS * SIZE
    )
    return table.assign(problem=table["repeat"] // SIZE)


def assert_covers(summary, truth, at_most=0.985):
    share = np.mean((summary["low"] - 1e-12 <= truth) & (truth <= summary["high"] + 1e-12))
    assert len(summary) >= TRIALS
    assert 0.915 <= share <= at_most  # 0.95, within three standard errors


def test_the_iterate_is_binomial(binomial):
    gaps = binomial.query("average == 'last' and T == 64")["gap"].to_numpy()
    distances = np.rint(32 * np.sqrt(2 * gaps)).astype(int).clip(max=14)
    exact = stats.binom.pmf(32 + np.arange(14), 64, 0.5) * np.r_[1, [2] * 13]
    expected = len(gaps) * np.r_[exact, 1 - exact.sum()]
    assert stats.chisquare(np.bincount(distances), expected).pvalue > 1e-3


def test_intervals_of_means_and_rates_cover(binomial):
    last = binomial[binomial["average"] == "last"]
    means = lab.mean_gap(last)
    assert_covers(means, 1 / (2 * means["T"]))
    assert_covers(lab.fit_rate(last), -1)
    assert_covers(lab.log_factor(last), 0)


def test_intervals_of_ratios_cover(binomial):
    # The uniform average has the variance (2T − H_T)/T².
    truth = 2 - np.sum(1 / np.arange(1, 65)) / 64
    assert_covers(lab.compare(binomial[binomial["T"] == 64], "last"), truth)


@pytest.mark.parametrize("delta", [0.2, 0.02])
def test_intervals_of_quantiles_cover(binomial, delta):
    truth = (2 * stats.binom.isf(delta / 2, 1024, 0.5) / 1024 - 1) ** 2 / 2
    summary = lab.quantile_gap(binomial.query("average == 'last' and T == 1024"), delta)
    assert_covers(summary, truth, at_most=1)  # ties can only raise the coverage
    assert summary["quantile"].median() == pytest.approx(truth, rel=0.1)


def made_up(gaps_at, horizons=(2**8, 2**12, 2**16)):
    names = {"problem": "p", "schedule": "s", "average": "a"}
    tables = (pd.DataFrame({**names, "T": T, "gap": gaps_at(T)}) for T in horizons)
    return pd.concat(table.assign(seed=table.index) for table in tables)


def test_quantile_intervals_are_the_textbook_order_statistics():
    table = made_up(lambda T: np.arange(100.0, 0, -1), [1])
    assert list(lab.quantile_gap(table, 0.5).iloc[0][["low", "quantile", "high"]]) == [40, 50, 61]
    assert lab.quantile_gap(table, 0.037)["high"].item() == 100
    with pytest.raises(ValueError, match="at least 368 repeats"):
        lab.quantile_gap(table, 0.01)


@pytest.mark.parametrize(
    ("gap", "rate"),
    [
        (lambda T: 1 / T, "1/T"),
        (lambda T: math.log(T) / T, "log T / T"),
        (lambda T: T**-0.5, "slower than log T / T"),
        (lambda T: T**-1.5, "faster than 1/T"),
    ],
)
def test_rates_are_told_apart(gap, rate):
    rng = np.random.default_rng(0)
    table = made_up(lambda T: gap(T) * rng.lognormal(0, 0.01, 20))
    assert lab.log_factor(table)["rate"].item() == rate


def test_too_few_repeats_leave_the_rate_undecided():
    rng = np.random.default_rng(0)
    table = made_up(lambda T: rng.lognormal(0, 1, 200 * 20) / T)
    rates = lab.log_factor(table.assign(problem=table["seed"] // 20))["rate"]
    assert np.mean(rates == "undecided") >= 0.9


def test_analysis_refuses_what_it_cannot_estimate(rakhlin):
    with pytest.raises(ValueError, match="two or more horizons"):
        lab.fit_rate(rakhlin[rakhlin["T"] == 256])
    with pytest.raises(ValueError, match="positive mean"):
        lab.fit_rate(made_up(lambda T: np.zeros(3)))
    with pytest.raises(ValueError, match="no column 'loss'"):
        lab.mean_gap(rakhlin, "loss")
    with pytest.raises(ValueError, match="less than 1"):
        lab.mean_gap(rakhlin, confidence=95)


def test_one_problem_under_two_names_uses_the_optimum_of_each_name():
    problems = dict.fromkeys("ab", oracles.AbsQuadratic())
    table = lab.experiment(problems, horizons=8, repeats=3, optima={"a": -1.0})
    shifted, unshifted = (table.loc[table["problem"] == name, "gap"] for name in problems)
    assert_allclose(shifted, unshifted + 1)
