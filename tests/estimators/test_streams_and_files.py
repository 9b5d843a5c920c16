"""partial_fit, and saving and loading."""

import io
import json
import pickle
import zipfile
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp

import reference
import tailsgd as ts
from samples import make_data

FORMAT_1 = Path(__file__).parents[1] / "data" / "format-1.npz"


def make_three_classes(rows=90, columns=13, density=0.5):
    X, scores = make_data(rows, columns, loss="huber", density=density)
    return X, np.array(["low", "mid", "top"])[np.digitize(scores, [0, 0.7])]


def fit_in_batches(clf, X, y, size, classes=("low", "mid", "top")):
    for first in range(0, len(y), size):
        clf.partial_fit(X[first : first + size], y[first : first + size], classes=classes)
    return clf


@pytest.mark.parametrize("size", [1, 7, 90])
@pytest.mark.parametrize("storage", [np.array, sp.csr_array])
def test_a_stream_keeps_a_true_suffix_average_for_each_class(size, storage):
    X, y = make_three_classes()
    options = {"alpha": 0.1, "fit_intercept": True}
    clf = ts.SGDClassifier(learning_rate=ts.InverseTime(), shuffle=False, **options)
    fit_in_batches(clf, storage(X), y, size)
    for k, label in enumerate(clf.classes_):
        history = reference.iterates(
            X, np.where(y == label, 1, -1), 90, sampling="cyclic", **options
        )
        np.testing.assert_allclose(clf._get_model().vectors[k], history[32:].mean(0), atol=1e-9)
    assert np.isinf(clf.gap_).all()


@pytest.mark.parametrize("average", [ts.Suffix(0.5), ts.LastK(5)])
def test_a_window_that_needs_a_horizon_names_the_one_that_does_not(average):
    with pytest.raises(ValueError, match="AnytimeSuffix"):
        fit_in_batches(ts.SGDClassifier(average=average), *make_three_classes(), 10)


@pytest.mark.parametrize("size", [1, 32, 1000])
@pytest.mark.parametrize("loss", ["hinge", "squared_error"])
def test_automatic_steps_learn_from_a_stream_of_raw_columns(size, loss):
    X, y = make_data(8000, 6, loss=loss, density=1)
    X = X * [1, 10, 1e3, 1e4, 1, 1] + [0, 2000, 0, 1e5, 0, 30]
    estimator_class, more = (
        (ts.SGDClassifier, [[-1, 1]]) if loss == "hinge" else (ts.SGDRegressor, [])
    )
    model = estimator_class(loss, alpha=1e-3)
    for first in range(0, 8000, size):
        model.partial_fit(X[first : first + size], y[first : first + size], *more)
    problem = ts.LinearProblem(X, y, loss=loss, alpha=1e-3, fit_intercept=True)
    assert problem.value(np.append(model.coef_, model.intercept_)) < 1.02 * ts.solve(problem).value


def test_batches_with_no_weight_and_bad_batches_change_nothing():
    X, y = make_three_classes()
    clf = ts.SGDClassifier().partial_fit(X, y, classes=y, sample_weight=np.zeros(90))
    assert not clf.coef_.any()
    fit_in_batches(clf, X[:50], y[:50], 10)
    clf.partial_fit(X, y, sample_weight=np.zeros(90))
    with pytest.raises(ValueError, match="NaN"):
        clf.partial_fit(X * np.nan, y)
    with pytest.raises(ValueError, match="not among the classes"):
        clf.partial_fit(X[:1], ["other"])
    fit_in_batches(clf, X[50:], y[50:], 10)
    np.testing.assert_array_equal(clf.coef_, fit_in_batches(ts.SGDClassifier(), X, y, 10).coef_)


def copy_through_file(estimator, directory):
    ts.save(estimator, directory / "model")
    return ts.load(directory / "model")


@pytest.mark.parametrize("copy", [copy_through_file, lambda e, _: pickle.loads(pickle.dumps(e))])
@pytest.mark.parametrize(("columns", "density"), [(13, 0.5), (400, 0.01)])
@pytest.mark.parametrize("fit_first", [False, True])
@pytest.mark.parametrize(
    "params",
    [
        {},
        {"domain": ts.Box(-0.3, 0.5), "n_jobs": 2},
        {"average": ts.PolynomialDecay(2), "learning_rate": "optimal", "domain": ts.Ball(1)},
    ],
)
def test_training_after_a_copy_equals_training_without_one(
    copy, columns, density, fit_first, params, tmp_path
):
    X, y = make_three_classes(90, columns, density)
    X = sp.csr_array(X)
    plain, copied = (ts.SGDClassifier(alpha=0.01, max_iter=2, tol=None, **params) for _ in "ab")
    if fit_first:
        plain, copied = plain.fit(X, y), copy(copied.fit(X, y), tmp_path)
    for rows in np.array_split(np.arange(90), 7):
        plain.partial_fit(X[rows], y[rows], classes=y)
        copied = copy(copied.partial_fit(X[rows], y[rows], classes=y), tmp_path)
    np.testing.assert_array_equal(copied.decision_function(X), plain.decision_function(X))


@pytest.mark.parametrize(
    ("estimator", "labels"),
    [
        (ts.SGDClassifier("log_loss", alpha=0.1, class_weight={(1, "a"): 2}), [(1, "a"), (2, "b")]),
        (ts.SGDClassifier(alpha=0.1, learning_rate=ts.Halving(ts.InverseSqrt(2))), ["é", "=1"]),
        (ts.SGDClassifierCV(alphas=np.array([0.1, 1]), cv=2), [False, True]),
        (ts.SGDRegressor(alpha=0.1, domain=ts.Box(np.zeros(13))), [0.5, 2.5]),
    ],
)
def test_a_file_holds_the_whole_estimator(estimator, labels, tmp_path):
    X, signs = make_data()
    X = pd.DataFrame(X, columns=list("abcdefghijklm"))
    loaded = copy_through_file(estimator.fit(X, [labels[int(s > 0)] for s in signs]), tmp_path)
    assert type(loaded) is type(estimator)
    assert loaded.predict(X).tolist() == estimator.predict(X).tolist()
    np.testing.assert_equal(loaded.get_params(), estimator.get_params())
    for name in "objective_", "gap_", "n_iter_", "history_", "feature_names_in_":
        np.testing.assert_equal(getattr(loaded, name), getattr(estimator, name))


def test_code_is_never_saved_and_the_earlier_file_stays(tmp_path):
    clf = ts.SGDClassifier(alpha=0.1).fit(*make_data())
    ts.save(clf, tmp_path / "model")
    with pytest.raises(TypeError, match="never code"):
        ts.save(clf.set_params(domain=lambda w: w), tmp_path / "model")
    assert ts.load(tmp_path / "model").domain is None
    assert [path.name for path in tmp_path.iterdir()] == ["model"]


def rewrite_model_file(directory, **changes):
    arrays = dict(np.load(FORMAT_1))
    header = json.loads(arrays["header"].tobytes()) | changes.pop("header", {})
    arrays |= changes | {"header": np.frombuffer(json.dumps(header).encode(), np.uint8)}
    np.savez(directory / "changed.npz", **arrays)
    return directory / "changed.npz"


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"header": {"tailsgd": 3}}, "format 3.*upgrade"),
        ({"header": {"estimator": "sgd"}}, "estimator.*lacks"),
        ({"header": {"params": {"eval": {}}}}, "damaged"),
        ({"coef": np.array([print], object)}, "damaged"),
        ({"coef": np.zeros((2, 4))}, "damaged"),
        ({"online.run0.raw": np.zeros(3)}, "damaged"),
    ],
)
def test_a_newer_or_altered_file_is_rejected(changes, message, tmp_path):
    with pytest.raises(ValueError, match=message):
        ts.load(rewrite_model_file(tmp_path, **changes))


def test_a_truncated_or_corrupted_file_is_rejected(tmp_path):
    whole = FORMAT_1.read_bytes()
    offset = zipfile.ZipFile(io.BytesIO(whole)).getinfo("coef.npy").header_offset + 200
    for corrupt_content in (
        b"",
        b"text",
        whole[:-30],
        whole[:offset] + b"?" * 8 + whole[offset + 8 :],
    ):
        (tmp_path / "model").write_bytes(corrupt_content)
        with pytest.raises(ValueError, match="damaged"):
            ts.load(tmp_path / "model")


def make_format_1_stream(batch_count):
    """What the kept file was trained on: its first two batches."""
    X = pd.DataFrame(np.sin(np.arange(120.0)).reshape(30, 4), columns=list("abcd"))
    y = np.array(["low", "mid", "top"])[np.arange(30) % 3]
    return X[: 10 * batch_count], y[: 10 * batch_count]


def make_format_1_estimator():
    return ts.SGDClassifier(
        "log_loss", learning_rate=ts.InverseTime(offset=5), alpha=0.1, shuffle=False
    )


def test_a_file_of_format_1_loads_and_trains_on():
    X, y = make_format_1_stream(3)
    loaded = ts.load(FORMAT_1).partial_fit(X[20:], y[20:])
    fresh = fit_in_batches(make_format_1_estimator(), X, y, 10)
    assert loaded.get_params() == fresh.get_params()
    np.testing.assert_allclose(loaded.predict_proba(X), fresh.predict_proba(X), rtol=1e-12)


@pytest.mark.parametrize("through", ["nothing", "pickle", "a file"])
@pytest.mark.parametrize("name", ["coef_", "intercept_"])
def test_weights_changed_in_place_count_as_assigned(name, through, tmp_path):
    X, y = make_data()
    edited, assigned = (ts.SGDRegressor().partial_fit(X, y) for _ in range(2))
    getattr(edited, name)[...] = 50
    setattr(assigned, name, np.full_like(getattr(assigned, name), 50))
    if through == "pickle":
        edited = pickle.loads(pickle.dumps(edited))
    elif through == "a file":
        ts.save(edited, tmp_path / "model")
        edited = ts.load(tmp_path / "model")
    for model in edited, assigned:
        model.partial_fit(X[:5], y[:5])
    np.testing.assert_array_equal(edited.predict(X), assigned.predict(X))


def test_reading_the_weights_leaves_a_stream_as_it_is():
    X, y = make_data()
    watched, alone = ts.SGDRegressor(), ts.SGDRegressor()
    seen = [watched.partial_fit(X, y).coef_ for _ in range(3)]
    for _ in range(3):
        alone.partial_fit(X, y)
    np.testing.assert_array_equal(seen[-1], alone.coef_)
