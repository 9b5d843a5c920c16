import io
import resource
import tracemalloc

import numpy as np
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose, assert_array_equal

import tailsgd as ts
from samples import make_data
from tailsgd.data.arrays import as_matrix
from tailsgd.data.batches import Batch
from tailsgd.data.cache import RowCache
from tailsgd.data.disk import DiskSource
from tailsgd.data.labels import LabelOptions
from tailsgd.training import checkpoint
from tailsgd.training.streams import parse_byte_count

ALPHA = 1e-3
SMALL_BUFFER = "64K"  # about a tenth of the rows below


@pytest.fixture(scope="module")
def sorted_rows():
    X, y = make_data(4000, 40, density=0.2)
    order = np.argsort(y)
    return sp.csr_array(X[order]), y[order]


@pytest.fixture
def path(tmp_path, sorted_rows):
    ts.save_svmlight(tmp_path / "sorted.svm", *sorted_rows)
    return tmp_path / "sorted.svm"


@pytest.fixture
def disable_save_interval(monkeypatch):
    monkeypatch.setattr(checkpoint, "_WORK_PER_SAVE", 0)


def iter_batches(*arrays, rows=700):
    for first in range(0, len(arrays[1]), rows):
        yield tuple(array[first : first + rows] for array in arrays)


def compute_hinge_objective(clf, X, y, weights=None):
    losses = np.maximum(1 - y * clf.decision_function(X), 0)
    return ALPHA / 2 * (clf.coef_**2).sum() + np.average(losses, weights=weights)


def make_interrupting_callback(at_epoch):
    def callback(progress):
        if progress.epoch == at_epoch:
            raise KeyboardInterrupt

    return callback


@pytest.mark.parametrize("solver", ["auto", "sgd"])
def test_a_sorted_file_reaches_the_optimum_through_a_small_buffer(path, sorted_rows, solver):
    in_memory = ts.SGDClassifier(alpha=ALPHA, tol=1e-3).fit(*sorted_rows)
    clf = ts.fit_stream(
        ts.SGDClassifier(alpha=ALPHA, solver=solver), path, buffer_size=SMALL_BUFFER
    )
    assert clf.objective_ == pytest.approx(compute_hinge_objective(clf, *sorted_rows), rel=1e-12)
    assert clf.objective_ - clf.gap_ <= in_memory.objective_
    assert clf.objective_ <= 1.01 * (in_memory.objective_ - in_memory.gap_)


def test_one_epoch_of_a_sorted_file_is_as_good_as_one_in_memory(path, sorted_rows):
    settings = {"alpha": ALPHA, "max_iter": 1, "tol": None}
    streamed = ts.fit_stream(ts.SGDClassifier(**settings), path, buffer_size=SMALL_BUFFER)
    assert streamed.objective_ <= 1.01 * ts.SGDClassifier(**settings).fit(*sorted_rows).objective_


@pytest.mark.parametrize("average", [ts.Suffix(0.3), ts.LastK(777), ts.PolynomialDecay(2)])
@pytest.mark.parametrize("storage", [sp.csr_array, np.asarray])
@pytest.mark.parametrize("batch_size", [1, 7])
def test_in_order_the_averages_equal_those_in_memory(average, storage, batch_size):
    X, y = make_data(3001, 9, loss="huber")
    weights = np.random.default_rng(1).random(len(y))
    settings = {"average": average, "batch_size": batch_size, "learning_rate": ts.Constant(0.05)}
    settings |= {"loss": "huber", "shuffle": False, "max_iter": 3, "tol": None}
    source = iter_batches(storage(X), y, weights)
    streamed = ts.fit_stream(ts.SGDRegressor(**settings), source, buffer_size="32K")
    in_memory = ts.SGDRegressor(**settings).fit(X, y, sample_weight=weights)
    assert_allclose(streamed.coef_, in_memory.coef_, atol=1e-10)
    assert_allclose(streamed.intercept_, in_memory.intercept_, atol=1e-10)


def test_an_epoch_deals_every_row_once_in_even_mixed_loads(sorted_rows):
    X, y = sorted_rows
    seen = []
    with RowCache.open(None, 512) as cache:
        source = DiskSource(cache, LabelOptions(classifies=False))
        for part, numbers in iter_batches(X, np.arange(len(y), dtype=float)):
            source.append(Batch(as_matrix(part), numbers))
        source.finish()

        def visit(rows):
            numbers = rows.labels.astype(int)
            assert (sp.csr_array(rows.matrix.arrays, (len(numbers), 40)) != X[numbers]).nnz == 0
            assert y[numbers].mean() == pytest.approx(y.mean(), abs=0.1)
            seen.append(numbers)

        source.visit_blocks(visit, seed=0)
    assert len(seen) > 5
    assert_array_equal(np.sort(np.concatenate(seen)), np.arange(len(y)))


@pytest.mark.parametrize("shape", [(2000, 50), (50, 2000)])
def test_memory_is_set_by_the_buffer_however_long_the_rows(shape):
    X, y = make_data(*shape)
    clf = ts.SGDClassifier(max_iter=1, tol=None)
    ts.fit_stream(clf, [(X, y)])  # loads the modules
    tracemalloc.start()
    ts.fit_stream(clf, [(X, y)] * 100, buffer_size="4M")
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 6 * 2**20 < 10 * X.nbytes


def test_files_of_differing_widths_bases_and_weights_join(tmp_path):
    texts = ["1 1:1\n-1 2:1\n", "", "1:3 0:1 3:2\n", "-1 1:-1\n"]
    for number, text in enumerate(texts):
        (tmp_path / f"{number}.svm").write_text(text)
    clf = ts.fit_stream(ts.SGDClassifier(alpha=ALPHA), sorted(tmp_path.iterdir()))
    X, y = [[0, 1, 0, 0], [0, 0, 1, 0], [1, 0, 0, 2], [0, -1, 0, 0]], np.array([1, -1, 1, -1])
    assert clf.objective_ == pytest.approx(compute_hinge_objective(clf, X, y, [1, 1, 3, 1]))


def test_text_labels_and_class_weights_mean_what_they_do_in_memory(sorted_rows):
    X, y = sorted_rows
    names = np.where(y > 0, "spam", "ham").astype(object)
    names[-500:], names[:3] = "eggs", "unweighted"
    weights = (names != "unweighted").astype(float)
    settings = {"alpha": ALPHA, "class_weight": "balanced"}
    streamed = ts.fit_stream(ts.SGDClassifier(**settings), iter_batches(X, names, weights))
    in_memory = ts.SGDClassifier(**settings).fit(X, names, sample_weight=weights)
    assert streamed.classes_.tolist() == ["eggs", "ham", "spam"]
    assert_allclose(streamed.objective_, in_memory.objective_, rtol=0.01)


@pytest.mark.parametrize("cache", [True, False])
def test_an_iterator_may_refill_its_arrays(cache):
    X, y = make_data(2000, 5)

    def refilling():
        rows, labels = np.empty((100, 5)), np.empty(100)
        for rows[:], labels[:] in iter_batches(X, y, rows=100):
            yield rows, labels

    refilled, fresh = (
        ts.fit_stream(ts.SGDClassifier(max_iter=1, tol=None), source, cache=cache)
        for source in (refilling(), iter_batches(X, y, rows=100))
    )
    assert_array_equal(refilled.coef_, fresh.coef_)


def test_one_pass_is_an_exact_anytime_suffix_of_the_rows_in_order(tmp_path):
    X, y = make_data(300, 6)
    ts.save_svmlight(tmp_path / "data", X, y)
    clf = ts.SGDClassifier(alpha=0.1, learning_rate=ts.InverseTime(), shuffle=False)
    ts.fit_stream(clf, io.BytesIO((tmp_path / "data").read_bytes()), cache=False)
    problem = ts.LinearProblem(X, y, alpha=0.1, fit_intercept=True)
    run = ts.sgd(problem, 300, sampling="cyclic", averages={"tail": ts.Window(129)})
    assert_allclose(np.append(clf.coef_, clf.intercept_), run.averages["tail"], atol=1e-10)
    assert clf.gap_ == np.inf


def test_one_pass_needs_the_classes_that_its_first_batch_lacks(sorted_rows):
    with pytest.raises(ValueError, match="list the classes"):
        ts.fit_stream(ts.SGDClassifier(), iter_batches(*sorted_rows), cache=False)
    clf = ts.fit_stream(
        ts.SGDClassifier(), iter_batches(*sorted_rows), cache=False, classes=[1, -1]
    )
    assert clf.classes_.tolist() == [-1, 1]


@pytest.mark.parametrize("epoch", [2, 5, 8])
@pytest.mark.parametrize("limits", [{"tol": None, "max_iter": 8}, {"tol": 1e-3}])
def test_a_resumed_fit_equals_one_in_one_piece(path, disable_save_interval, epoch, limits):
    saved, epochs = path.with_name("checkpoint"), []

    def fit(callback):
        clf = ts.SGDClassifier(alpha=0.1, average=ts.Suffix(0.5), callback=callback, **limits)
        return ts.fit_stream(clf, path, buffer_size="256K", checkpoint=saved)

    whole = fit(None)
    with pytest.raises(KeyboardInterrupt):
        fit(make_interrupting_callback(epoch))
    resumed = fit(lambda progress: epochs.append(progress.epoch))
    assert epochs[0] == epoch
    assert_array_equal(resumed.coef_, whole.coef_)
    assert resumed.gap_ == whole.gap_
    assert not saved.exists()


def test_a_resumed_single_pass_equals_one_in_one_piece(tmp_path, disable_save_interval):
    parts = list(iter_batches(*make_data(3000, 5), rows=500))

    def fit(source):
        return ts.fit_stream(ts.SGDClassifier(), source, cache=False, checkpoint=tmp_path / "saved")

    whole = fit(parts)
    with pytest.raises(TypeError):
        fit([*parts[:3], "a broken batch"])
    for other in (parts[:2], parts[::-1]):
        with pytest.raises(ValueError, match="other data"):
            fit(other)
    assert_array_equal(fit(parts).coef_, whole.coef_)


def test_a_checkpoint_is_never_taken_for_another_fit(path, sorted_rows):
    saved = path.with_name("checkpoint")
    with pytest.raises(KeyboardInterrupt):
        ts.fit_stream(
            ts.SGDClassifier(callback=make_interrupting_callback(2)), path, checkpoint=saved
        )
    with pytest.raises(ValueError, match="other settings"):
        ts.fit_stream(ts.SGDClassifier(alpha=0.5), path, checkpoint=saved)
    path.write_bytes(path.read_bytes().replace(b"3", b"4", 1))
    with pytest.raises(ValueError, match="other data"):
        ts.fit_stream(ts.SGDClassifier(), path, checkpoint=saved)
    ts.save(ts.SGDClassifier().fit(*sorted_rows), saved)
    with pytest.raises(ValueError, match="not a checkpoint"):
        ts.fit_stream(ts.SGDClassifier(), path, checkpoint=saved)


def test_the_cache_never_has_a_name(path, tmp_path):
    listings = []
    clf = ts.SGDClassifier(callback=lambda _: listings.append(list(tmp_path.iterdir())) or True)
    ts.fit_stream(clf, path, cache=tmp_path)
    assert listings == [[path]]


def test_a_full_disk_names_the_directory_of_the_cache(path, tmp_path):
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (10_000, limits[1]))
    try:
        with pytest.raises(OSError, match="cannot write the cache") as raised:
            ts.fit_stream(ts.SGDClassifier(), path, cache=tmp_path)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert raised.value.filename == tmp_path


@pytest.mark.parametrize(
    ("source", "options", "cause"),
    [
        ([], {}, "empty"),
        ([([], [])], {}, "no rows"),
        ([([[1.0]], [1]), ([[1.0, 2.0]], [0])], {}, "2 features"),
        ([([[1.0]], [1]), (sp.csr_array([[1.0]]), [0])], {}, "all dense or all sparse"),
        ([([[np.nan], [1.0]], [0, 1])], {}, "NaN"),
        ([([[1.0], [2.0]], [1, 1])], {}, "one class"),
        ([([[1.0], [2.0]], [0, 1], [0, 0])], {}, "all zero"),
        ([([[1.0], [2.0]], [0, 1])], {"buffer_size": "plenty"}, "such as 64M"),
        (io.BytesIO(b"1 4000000000000:1\n"), {}, "GB of memory"),
    ],
)
def test_bad_streams_are_rejected(source, options, cause):
    with pytest.raises(ValueError, match=cause):
        ts.fit_stream(ts.SGDClassifier(), source, **options)


def test_sizes():
    assert [parse_byte_count(x) for x in ("64M", "1.5 gb", "8KiB", 5000)] == [
        2**26,
        3 * 2**29,
        8192,
        5000,
    ]


def test_iter_svmlight_gives_the_file_in_parts(tmp_path):
    (tmp_path / "data").write_bytes(b"1 2:0.5\n-1 1:2\n" * 400_000)
    parts = list(ts.iter_svmlight(tmp_path / "data", n_features=3))
    assert len(parts) > 1
    assert sp.vstack([X for X, _ in parts]).sum(0).tolist() == [[800_000, 200_000, 0]]
    assert sum(len(y) for _, y in parts) == 800_000
