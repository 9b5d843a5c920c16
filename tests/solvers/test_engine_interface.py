"""Row orders, settings as values, invalid arguments, and memory."""

import pickle
import subprocess
import sys

import numpy as np
import pytest
import scipy.sparse as sp

import reference
import tailsgd as ts
from samples import make_data
from tailsgd import _core


@pytest.mark.parametrize("rows", [1, 2, 100, 16_384, 16_385, 20_480, 50_001])
@pytest.mark.parametrize("sampling", ["shuffle", "mirrored", "streaming", "cyclic"])
def test_each_epoch_visits_each_row_once_from_any_start(rows, sampling):
    order = reference.list_visited_rows(rows, 4 * rows, sampling, seed=3)
    assert (np.sort(order.reshape(4, rows)) == np.arange(rows)).all()
    first = 3 * rows // 2
    np.testing.assert_array_equal(
        _core.sgd.Visits(first, rows, sampling, 3, 1).rows(rows), order[first:][:rows]
    )


def test_small_shuffles_and_independent_draws_are_uniform():
    shuffles = reference.list_visited_rows(3, 3 * 6000).reshape(-1, 3) @ [9, 3, 1]
    assert np.unique(shuffles, return_counts=True)[1] == pytest.approx([1000] * 6, abs=120)
    pairs = reference.list_visited_rows(3, 2 * 9000, "iid").reshape(-1, 2) @ [3, 1]
    assert np.bincount(pairs) == pytest.approx([1000] * 9, abs=120)


@pytest.mark.parametrize("labels", [np.arange(64_000) < 32_000, np.arange(64_000) % 2])
def test_large_shuffles_mix_sorted_and_alternating_labels(labels):
    means = labels[reference.list_visited_rows(64_000, 64_000)].reshape(-1, 32).mean(1)
    assert means.std() < 1.1 * 0.5 / np.sqrt(32)  # no worse than independent draws


def test_a_seed_fixes_the_result():
    problem = ts.LinearProblem(*make_data())
    first, again, other = (ts.sgd(problem, epochs=2, seed=seed).last for seed in (1, 1, 2))
    assert (first == again).all()
    assert (first != other).any()


@pytest.mark.parametrize(
    "value",
    [ts.Suffix(0.25), ts.AnytimeSuffix(), ts.InverseSqrt(2), ts.Halving(), ts.Box([0, 1], 2)],
    ids=repr,
)
def test_settings_print_compare_and_pickle(value):
    assert eval(repr(value), {name: getattr(ts, name) for name in ts.__all__}) == value
    assert {pickle.loads(pickle.dumps(value))} == {value}


def test_halving_has_the_published_factors():
    assert ts.Halving(1.0).sizes(16).tolist() == [1] * 8 + [1 / 2] * 4 + [1 / 4] * 2 + [
        1 / 8,
        1 / 16,
    ]


@pytest.mark.parametrize("loss", reference.LOSSES)
@pytest.mark.parametrize("storage", [np.array, sp.csr_array])
@pytest.mark.parametrize("n_jobs", [1, 3])
@pytest.mark.kernels
def test_value_and_gradient_match_the_reference(loss, storage, n_jobs):
    X, y = make_data(4001, 150, loss=loss, density=0.9)
    rng = np.random.default_rng(0)
    v, s = rng.normal(size=151), rng.random(4001)
    options = {"loss": loss, "alpha": 0.3, "sample_weight": s}
    problem = ts.LinearProblem(storage(X), y, fit_intercept=True, n_jobs=n_jobs, **options)
    slopes = s * reference.LOSSES[loss][1](X @ v[:-1] + v[-1], y) / s.sum()
    assert problem.value(v) == pytest.approx(reference.objective(X, y, v[:-1], v[-1], **options))
    np.testing.assert_allclose(
        problem.gradient(v), np.append(slopes @ X + 0.3 * v[:-1], slopes.sum())
    )


def make_out_of_range_csr():
    X = sp.csr_array(np.eye(3))
    X.indices[1] = 3
    return X


@pytest.mark.parametrize(
    ("X", "y", "message"),
    [
        (np.ones(3), [1, 1, -1], "2D"),
        (np.ones((3, 2)), [1, -1], r"shape \(3,\)"),
        (np.ones((3, 0)), [1, 1, -1], "0 feature"),
        ([[0, 1], [np.inf, 1]], [1, -1], "infinity at row 1, column 0"),
        (sp.csr_array([[0, 1], [0, np.nan]]), [1, -1], "NaN at row 1, column 1"),
        (np.eye(2), [1, np.nan], "y contains NaN"),
        (np.eye(2), [0, 1], r"labels -1 and \+1"),
        (make_out_of_range_csr(), [1, 1, -1], "index 3 is out of range"),
    ],
)
def test_bad_data_is_named(X, y, message):
    with pytest.raises(ValueError, match=message):
        ts.LinearProblem(X, y)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"averages": {"a": ts.LastK(101)}}, "only 100 steps"),
        ({"averages": {"a": ts.Window(50, 200)}}, "does not fit"),
        ({"start": np.zeros(3)}, r"shape \(13,\)"),
        ({"schedule": lambda t: 5.5 - t}, "step 6 the size -0.5"),
        ({"domain": lambda w: w[:2]}, "projection's result"),
        ({"trace": [101]}, "at most 100"),
        ({"schedule": ts.Constant(1e6)}, "diverged"),
        ({"schedule": ts.Constant(1e300), "domain": ts.Ball(1)}, "diverged"),
    ],
)
def test_impossible_runs_are_named(options, message):
    problem = ts.LinearProblem(*make_data(loss="huber"), loss="squared_error")
    with pytest.raises(ValueError, match=message):
        ts.sgd(problem, 100, **options)


def run_python(code, *arguments):
    command = [sys.executable, "-c", code, *map(str, arguments)]
    return subprocess.run(command, capture_output=True, text=True, check=True).stdout


def test_importing_loads_nothing_heavy_until_it_is_needed():
    code = """
import sys, tailsgd as ts
print({"numpy", "scipy", "sklearn"} & set(sys.modules))
ts.sgd(ts.LinearProblem([[1.0], [-1.0]], [1, -1]), 5)
print({"scipy", "sklearn"} & set(sys.modules))"""
    assert run_python(code).split() == ["set()", "set()"]


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("index_type", [np.int32, np.int64])
def test_read_only_mapped_arrays_are_used_in_place(dtype, index_type, tmp_path):
    def make_memory_map(name, array):
        np.save(tmp_path / name, array)
        return np.load(tmp_path / f"{name}.npy", mmap_mode="r")

    X, y = make_data()
    dense, csr = make_memory_map("X", X.astype(dtype)), sp.csr_array(X.astype(dtype))
    csr.data = make_memory_map("data", csr.data)
    csr.indices = make_memory_map("indices", csr.indices.astype(index_type))
    csr.indptr = make_memory_map("indptr", csr.indptr.astype(index_type))
    problems = [
        ts.LinearProblem(given, make_memory_map(f"y{i}", y)) for i, given in enumerate([dense, csr])
    ]
    assert np.shares_memory(problems[0].checked_data().matrix.arrays, dense)
    held = problems[1].checked_data().matrix.arrays
    assert all(map(np.shares_memory, held, (csr.data, csr.indices, csr.indptr), strict=False))
    np.testing.assert_allclose(*(ts.sgd(problem, 200).last for problem in problems))
