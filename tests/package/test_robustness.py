"""Damaged arrays, odd buffers and extreme values get the right answer or a clear error."""

import ctypes
import mmap
import pickle
import zipfile

import numpy as np
import pytest
import scipy.sparse as sp

import tailsgd as ts
from samples import make_csr, make_data
from tailsgd.io.arrays import read_arrays

pytestmark = pytest.mark.kernels

X, Y = make_data(40, 5, density=0.7)
SHORT = {"max_iter": 3, "tol": None}
FITTED = ts.LinearSVM().fit(X, Y)


def get_weights(estimator):
    return np.append(estimator.coef_, estimator.intercept_)


def make_problem(X, y=Y, **options):
    return ts.LinearProblem(X, y, loss="log_loss", alpha=0.1, **options)


CALLS = {
    "sgd": lambda X, y: ts.sgd(make_problem(X, y), 100, averages={"a": ts.Uniform()}).averages["a"],
    "gradient": lambda X, y: make_problem(X, y).gradient(np.ones(X.shape[1])),
    "solve": lambda X, y: ts.solve(make_problem(X, y), tol=1e-12).w,
    "newton": lambda X, y: ts.solve(make_problem(X, y), "newton", tol=1e-12, max_iter=30).w,
    "SGDClassifier": lambda X, y: get_weights(ts.SGDClassifier("log_loss", **SHORT).fit(X, y)),
    "SGDRegressor": lambda X, y: get_weights(ts.SGDRegressor(**SHORT).fit(X, y)),
    "partial_fit": lambda X, y: get_weights(ts.SGDRegressor().partial_fit(X, y)),
    "LinearSVM": lambda X, y: get_weights(ts.LinearSVM("squared_hinge", tol=1e-12).fit(X, y)),
    "LinearSVR": lambda X, y: get_weights(ts.LinearSVR("squared_error", tol=1e-12).fit(X, y)),
    "predict": lambda X, y: FITTED.decision_function(X),
}
every_call = pytest.mark.parametrize("call", CALLS.values(), ids=CALLS)


def replace_entry(array, value, index=3):
    array = array.copy()
    array[index] = value
    return array


CORRUPTIONS = {
    "large": lambda array: replace_entry(array, 2**30),
    "negative": lambda array: replace_entry(array, -(2**30)),
    "large_last": lambda array: replace_entry(array, 2**20, -1),
    "short": lambda array: array[:2],
    "two_dimensional": lambda array: array[None],
    "missing": lambda array: None,
}


@pytest.mark.parametrize("corrupt", CORRUPTIONS.values(), ids=CORRUPTIONS)
@pytest.mark.parametrize("layout", ["csr", "csc", "bsr"])
@pytest.mark.parametrize("name", ["indices", "indptr"])
def test_corrupt_compressed_arrays_are_rejected_by_every_call(name, layout, corrupt):
    matrix = sp.csr_array(X).asformat(layout)
    setattr(matrix, name, corrupt(getattr(matrix, name)))
    for call in CALLS.values():
        with pytest.raises((ValueError, TypeError)):
            call(matrix, Y)


@pytest.mark.parametrize("value", [2**30, -(2**30)])
@pytest.mark.parametrize("name", ["row", "col"])
def test_corrupt_coordinates_are_rejected(name, value):
    matrix = sp.coo_array(X)
    getattr(matrix, name)[3] = value
    with pytest.raises(ValueError, match="index"):
        FITTED.predict(matrix)


@pytest.mark.parametrize("layout", ["csr", "csc", "coo", "bsr", "dia", "lil"])
def test_values_that_do_not_match_their_indices_are_rejected(layout):
    matrix = sp.csr_array(X).asformat(layout)
    if layout == "lil":
        matrix.data[0].extend([1.0] * 10**5)
    else:
        matrix.data = matrix.data[:2]
    with pytest.raises(ValueError):
        FITTED.predict(matrix)


@pytest.mark.parametrize("layout", ["csc", "coo", "bsr", "dia", "lil", "dok"])
def test_every_sound_sparse_format_is_read(layout):
    scores = FITTED.decision_function(sp.csr_matrix(X).asformat(layout))
    np.testing.assert_allclose(scores, X @ FITTED.coef_[0] + FITTED.intercept_, atol=1e-12)


@pytest.mark.parametrize("name", ["indices", "indptr"])
def test_corruption_after_a_problem_is_built_is_found(name):
    matrix, w = sp.csr_array(X), np.ones(5)
    built = make_problem(matrix)
    hessian, run = built.hessian(w), ts.sgd(built, 10, stop_after=5)
    getattr(matrix, name)[3] = 2**30
    for call in [
        lambda: built.value(w),
        lambda: built.smoothness,
        lambda: built.directional_derivative(w, w),
        lambda: hessian @ w,
        lambda: ts.resume(built, run),
        lambda: ts.solve(built),
    ]:
        with pytest.raises(ValueError, match="not a valid CSR"):
            call()


def make_callback_calls(matrix, action):
    """Each way to run a user's function in the middle of a fit."""
    y = np.arange(len(Y)) % 3
    schedule, projection = lambda t: action() or 0.1, lambda w: (action(), w)[1]
    return [
        lambda: ts.sgd(make_problem(matrix), 100, schedule=schedule),
        lambda: ts.sgd(make_problem(matrix), 100, domain=projection),
        lambda: ts.solve(make_problem(matrix, domain=projection), "backtracking"),
        lambda: ts.SGDClassifier(callback=lambda _: action(), **SHORT).fit(matrix, y),
        lambda: ts.SGDClassifier(learning_rate=schedule, **SHORT).fit(matrix, y),
        lambda: ts.SGDClassifier(domain=projection, **SHORT).fit(matrix, y),
    ]


@pytest.mark.parametrize("way", range(len(make_callback_calls(X, None))))
@pytest.mark.parametrize("name", ["indices", "indptr"])
def test_corruption_from_inside_a_callback_is_found(name, way):
    matrix = sp.csr_array(X)
    with pytest.raises(ValueError, match="not a valid CSR"):
        make_callback_calls(matrix, lambda: getattr(matrix, name)[1:].fill(2**30))[way]()


def test_an_error_in_a_callback_reaches_the_caller():
    for call in make_callback_calls(X, lambda: 1 / 0):
        with pytest.raises(ZeroDivisionError):
            call()


def test_a_stream_whose_projection_failed_gives_no_wrong_average():
    allowance = iter(range(70))
    learner = ts.SGDRegressor(domain=lambda w: (next(allowance), w)[1]).partial_fit(X, Y)
    with pytest.raises(StopIteration):
        learner.partial_fit(X, Y)
    with pytest.raises(ValueError, match="fitted afresh"):
        learner.predict(X)


def test_a_callback_cannot_reach_the_model_that_it_interrupts():
    learner = ts.SGDRegressor(learning_rate=lambda t: hasattr(learner, "t_") and learner.coef_[0])
    learner.partial_fit(X, Y)
    with pytest.raises(ValueError, match="being trained"):
        learner.partial_fit(X, Y)


def make_misaligned(array):
    shifted = np.frombuffer(b"." + array.tobytes(), array.dtype, offset=1)
    return shifted.reshape(array.shape)


def make_record_field(array):
    records = np.zeros(array.shape, [("flag", "u1"), ("value", array.dtype)])
    records["value"] = array
    return records["value"]


def allocate_before_guard_page(array):
    """Reading one byte past the end of this copy ends the process."""
    pages = array.nbytes // mmap.PAGESIZE + 1
    memory = np.frombuffer(mmap.mmap(-1, (pages + 1) * mmap.PAGESIZE), np.uint8)
    end = pages * mmap.PAGESIZE
    guard = ctypes.c_void_p(memory.ctypes.data + end)
    assert ctypes.CDLL(None).mprotect(guard, ctypes.c_size_t(mmap.PAGESIZE), 0) == 0
    copy = memory[end - array.nbytes : end].view(array.dtype).reshape(array.shape)
    copy[:] = array
    return copy


BUFFERS = {
    "misaligned": make_misaligned,
    "byte_swapped": lambda array: array.astype(array.dtype.newbyteorder()),
    "backwards": lambda array: array[::-1].copy()[::-1],
    "strided": lambda array: np.stack([array, array], -1)[..., 0],
    "field_of_records": make_record_field,
    "before_a_guard_page": allocate_before_guard_page,
}


@pytest.mark.parametrize("buffer", BUFFERS.values(), ids=BUFFERS)
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("index_type", [None, np.int32, np.int64])
def test_odd_buffers_give_the_same_answers(index_type, dtype, buffer):
    plain = X.astype(dtype) if index_type is None else make_csr(X.astype(dtype), index_type)
    odd = buffer(plain) if index_type is None else plain.copy()
    for name in ("data", "indices", "indptr") if index_type else ():
        setattr(odd, name, buffer(getattr(plain, name)))
    for call in CALLS.values():
        np.testing.assert_array_equal(call(odd, buffer(Y)), call(plain, Y))


@every_call
@pytest.mark.parametrize("storage", [np.array, sp.csr_array])
def test_empty_and_non_finite_data_are_named(storage, call):
    for bad, y, words in [
        (X[:0], Y[:0], "0 sample"),
        (X[:, :0], Y, "0 feature"),
        (replace_entry(X, np.nan, (39, 4)), Y, "NaN at row 39, column 4"),
        (replace_entry(X, -np.inf, (0, 0)), Y, "infinity at row 0, column 0"),
    ]:
        with pytest.raises(ValueError, match=words):
            call(storage(bad), y)


@every_call
@pytest.mark.parametrize("scale", [0, 5e-324, 1e-160, 1e-30, 1e30, 1e160, 1e307])
@pytest.mark.filterwarnings("ignore:.*(short of|without reaching|stopped).*")
def test_values_of_any_size_give_finite_results_or_name_the_overflow(scale, call):
    try:
        assert np.isfinite(call(X * scale, Y)).all()
    except ValueError as error:
        assert scale > 1e100
        assert "overflow" in str(error) or "finite" in str(error)


def test_an_optimiser_that_overflows_returns_its_last_finite_point():
    with pytest.warns(ts.ConvergenceWarning):
        found = ts.solve(ts.LinearProblem(X * 1e160, Y, loss="huber"), "lbfgs", max_iter=20)
    assert np.isfinite(found.w).all() and np.isfinite(found.value)


@pytest.mark.parametrize("estimator_class", [ts.SGDClassifier, ts.SGDRegressor])
def test_the_scale_of_the_sample_weights_does_not_matter_within_its_limits(estimator_class):
    sizes = np.linspace(0.5, 1, len(Y))
    expected = get_weights(estimator_class(**SHORT).fit(X, Y, sample_weight=sizes))
    for scale in 2.0**-330, 2.0**330:
        found = get_weights(estimator_class(**SHORT).fit(X, Y, sample_weight=scale * sizes))
        np.testing.assert_allclose(found, expected, rtol=1e-9)
    for scale in 5e-324, 1e-300, 1e160, 1e308:
        with pytest.raises(ValueError, match="largest sample_weight"):
            estimator_class(**SHORT).fit(X, Y, sample_weight=scale * sizes)


@pytest.mark.parametrize(
    ("domain", "w", "expected"),
    [
        (ts.Ball(5), [3e200, -4e200], [3, -4]),
        (ts.Ball(5e-200), [3e-170, -4e-170], [3e-200, -4e-200]),
        (ts.Ball(1e300), [3e200, -4e200], [3e200, -4e200]),
        (ts.Ball(1), [0, 0], [0, 0]),
        (ts.L1Ball(1), [1e20, -1e20, 5], [0.5, -0.5, 0]),
        (ts.L1Ball(1), [1.7e308, -1.7e308, 0], [0.5, -0.5, 0]),
        (ts.Simplex(), [1.7e308, -1.7e308, -1.7e308], [1, 0, 0]),
    ],
)
def test_projections_at_the_ends_of_the_range(domain, w, expected):
    np.testing.assert_allclose(domain.project(w), expected, rtol=1e-14)


def test_no_penalty_is_zero_however_large_the_weights():
    assert ts.LinearProblem([[1.0]], [1], alpha=0).value([1e200]) == 0


def test_the_steepest_polynomial_decay_matches_its_recurrence():
    power, mean = 1e6, 0
    for t in range(1, 30):
        mean += (power + 1) / (t + power) * (ts.sgd(make_problem(X), t).last - mean)
    run = ts.sgd(make_problem(X), 29, averages={"steep": ts.PolynomialDecay(power)})
    np.testing.assert_allclose(run.averages["steep"], mean, rtol=1e-12)


@pytest.mark.parametrize(
    ("call", "words"),
    [
        (lambda: ts.PolynomialDecay(1e300), "power must be at most"),
        (lambda: ts.Window(1, power=1e7), "power must be at most"),
        (lambda: ts.resume(make_problem(X), None), "expected the Run"),
        (lambda: ts.SGDClassifier().fit(X, np.ones(40)), "one class"),
        (lambda: ts.LinearSVM().fit(X, Y, sample_weight=Y > 0), "one class"),
        (lambda: ts.SGDClassifier().partial_fit(X, Y, classes=[]), "list of labels"),
        (lambda: ts.SGDClassifier(class_weight={1: 1e308}).fit(X, Y), "largest sample_weight"),
        (lambda: FITTED.score(X, Y, np.zeros(40)), "all zero"),
        (lambda: FITTED.score(X, Y, np.full(40, np.nan)), "NaN"),
        (lambda: FITTED.predict([[10**400] * 5]), "too large"),
        (lambda: FITTED.predict(sp.coo_array((2**50, 5))), "GB of memory"),
        (lambda: FITTED.predict(np.broadcast_to(1, (2**50, 5))), "GB of memory"),
    ],
)
def test_impossible_requests_are_named(call, words):
    with pytest.raises((ValueError, TypeError), match=words):
        call()


def test_an_archive_that_claims_a_vast_array_is_rejected(tmp_path):
    header = {"descr": "<f8", "fortran_order": False, "shape": (2**50, 5)}
    with zipfile.ZipFile(tmp_path / "X.npz", "w") as archive, archive.open("X.npy", "w") as file:
        np.lib.format.write_array_header_1_0(file, header)
    with pytest.raises(ValueError, match="damaged"):
        read_arrays(tmp_path / "X.npz")


@pytest.mark.parametrize("bad", [(X * 1e200, Y), (X, Y * 1e200)], ids=["X", "y"])
def test_a_batch_that_overflows_leaves_a_stream_as_it_was(bad):
    clean, disturbed = (ts.SGDRegressor().partial_fit(X, Y) for _ in range(2))
    with pytest.raises(ValueError, match="overflow"):
        disturbed.partial_fit(*bad)
    for learner in clean, disturbed:
        learner.partial_fit(X, Y).partial_fit(X, Y)
    np.testing.assert_array_equal(get_weights(disturbed), get_weights(clean))


@pytest.mark.parametrize("protocol", [0, pickle.HIGHEST_PROTOCOL])
@pytest.mark.parametrize("storage", [np.array, sp.csr_array])
def test_a_problem_and_its_hessian_pickle(storage, protocol):
    original, w = make_problem(storage(X), sample_weight=np.arange(40)), np.ones(5)
    copy, hessian = pickle.loads(pickle.dumps((original, original.hessian(w)), protocol))
    assert copy.value(w) == original.value(w)
    np.testing.assert_array_equal(hessian @ w, original.hessian_vector(w, w))
