"""Model files, checkpoints and pickles that commit b57b371 wrote still load, and still continue."""

import pickle
import shutil
import zipfile
from collections import defaultdict

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone

import tailsgd as ts
from data.b57b371 import generate

# The Pipeline's pickle records scikit-learn's version.
pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.InconsistentVersionWarning")

ROUNDING_TOLERANCE = 1e-9  # instruction sets differ in rounding
AUTOMATIC_STEP_TOLERANCE = 0.1  # relative: automatic step sizes may change between releases


def load_expected_results():
    results = defaultdict(dict)
    with np.load(generate.DIRECTORY / "expected.npz") as arrays:
        for path, array in arrays.items():
            name, key = path.split("/")
            results[name][key] = array
    return dict(results)


EXPECTED = load_expected_results()
INPUTS = EXPECTED.pop("inputs")
MODEL_NAMES = sorted(path.stem for path in generate.DIRECTORY.glob("models/*.npz"))
ESTIMATOR_NAMES = [name for name in MODEL_NAMES if not name.startswith("command")]
ONLINE_NAMES = [name for name in MODEL_NAMES if name.startswith("online")]
OTHER_NAMES = [
    name
    for name in EXPECTED
    if name.removesuffix(".continued") not in MODEL_NAMES and not name.startswith("checkpoint")
]
each_protocol = pytest.mark.parametrize("protocol", generate.PROTOCOLS)


def load_pickle(name, protocol):
    with zipfile.ZipFile(generate.DIRECTORY / "pickles.zip") as archive:
        return pickle.loads(archive.read(f"{name}.{protocol}.pkl"))


def load_model(name):
    return ts.load(generate.DIRECTORY / "models" / f"{name}.npz")


def assert_results_equal(actual, expected, ignored_keys=()):
    for key in expected.keys() - set(ignored_keys):
        assert np.shape(actual[key]) == expected[key].shape, key
        if expected[key].dtype.kind == "f":
            tolerances = {"rtol": ROUNDING_TOLERANCE, "atol": ROUNDING_TOLERANCE}
            assert_allclose(actual[key], expected[key], err_msg=key, **tolerances)
        else:
            assert_array_equal(actual[key], expected[key], err_msg=key)


def compute_relative_error(actual, expected):
    return np.linalg.norm(actual - expected) / np.linalg.norm(expected)


@pytest.mark.parametrize("name", MODEL_NAMES)
def test_model_file_gives_the_stored_results(name):
    actual = generate.evaluate_estimator(load_model(name), generate.get_features(name, INPUTS))
    assert_results_equal(actual, EXPECTED[name])


@each_protocol
@pytest.mark.parametrize("name", ESTIMATOR_NAMES)
def test_pickled_estimator_gives_the_stored_results_and_saves_again(name, protocol, tmp_path):
    estimator, X = load_pickle(name, protocol), generate.get_features(name, INPUTS)
    assert type(estimator) is type(load_model(name))
    assert estimator.get_params() == load_model(name).get_params()
    ts.save(estimator, tmp_path / "model")
    for copy in estimator, pickle.loads(pickle.dumps(estimator)), ts.load(tmp_path / "model"):
        assert_results_equal(generate.evaluate_estimator(copy, X), EXPECTED[name])


@pytest.mark.parametrize("protocol", [*generate.PROTOCOLS, pytest.param(None, id="model_file")])
@pytest.mark.parametrize("name", ONLINE_NAMES)
def test_partial_fit_continues(name, protocol):
    estimator = load_model(name) if protocol is None else load_pickle(name, protocol)
    scores = generate.evaluate_second_batch(name, estimator, INPUTS)
    tolerance = ROUNDING_TOLERANCE if name == "online_schedule" else AUTOMATIC_STEP_TOLERANCE
    assert compute_relative_error(scores, EXPECTED[f"{name}.continued"]["scores"]) < tolerance
    assert compute_relative_error(scores, EXPECTED[name]["decision_function"]) > 1e-6
    assert estimator.t_ == EXPECTED[name]["t_"] + len(INPUTS["X"][generate.SECOND_BATCH])


@each_protocol
@pytest.mark.parametrize("name", generate.make_unfitted_estimators())
def test_unfitted_estimator_fits_as_a_new_one(name, protocol):
    loaded, new = load_pickle(name, protocol), generate.make_unfitted_estimators()[name]
    assert type(loaded) is type(new)
    assert loaded.get_params() == new.get_params()
    X, y = INPUTS["X"], INPUTS["binary"]
    assert_array_equal(loaded.fit(X, y).coef_, new.fit(X, y).coef_)


@each_protocol
def test_function_domain_still_constrains_a_fit(protocol):
    estimator = clone(load_pickle("function_domain", protocol))
    assert estimator.domain is np.abs
    assert (estimator.fit(INPUTS["X"], INPUTS["binary"]).coef_ >= 0).all()


@each_protocol
@pytest.mark.parametrize("name", OTHER_NAMES)
def test_pickled_object_gives_the_stored_results(name, protocol):
    actual = generate.evaluate_object(name, load_pickle(name, protocol), INPUTS)
    assert_results_equal(actual, EXPECTED[name])


@each_protocol
@pytest.mark.parametrize(("name", "expected"), generate.make_values().items())
def test_pickled_value_equals_a_new_one(name, expected, protocol):
    loaded = load_pickle(name, protocol)
    assert loaded == expected
    assert repr(loaded) == repr(expected)


def resume_checkpoint(name, directory):
    """The fitted estimator, and the epochs that its callback received."""
    path, epochs = directory / "checkpoint", []
    shutil.copy(generate.DIRECTORY / "checkpoints" / f"{name}.ckpt", path)
    estimator = generate.fit_with_checkpoint(name, INPUTS, path, lambda p: epochs.append(p.epoch))
    assert not path.exists()
    return estimator, epochs


def test_checkpoint_with_fixed_epochs_resumes_exactly(tmp_path):
    estimator, epochs = resume_checkpoint("suffix", tmp_path)
    actual = generate.evaluate_estimator(estimator, INPUTS["X"]) | {"epochs": epochs}
    assert epochs[0] > 1
    # A later release may prove a tighter duality gap for the same model.
    assert_results_equal(actual, EXPECTED["checkpoint_suffix"], ignored_keys=["gap_"])


@pytest.mark.parametrize("name", ["default", "multiclass"])
def test_checkpoint_resumes_at_its_epoch_and_converges(name, tmp_path):
    estimator, epochs = resume_checkpoint(name, tmp_path)
    assert epochs[0] == EXPECTED[f"checkpoint_{name}"]["epochs"][0] > 1
    labels = INPUTS[generate.CHECKPOINT_SETTINGS[name][0]]
    optimum = ts.LinearSVM(alpha=generate.ALPHA, tol=1e-8).fit(INPUTS["X"], labels).objective_
    assert np.all(estimator.objective_ <= (1 + estimator.tol) * optimum)


def test_single_pass_checkpoint_resumes(tmp_path):
    estimator, _ = resume_checkpoint("no_cache", tmp_path)
    expected = EXPECTED["checkpoint_no_cache"]["decision_function"]
    scores = estimator.decision_function(INPUTS["X"])
    assert compute_relative_error(scores, expected) < AUTOMATIC_STEP_TOLERANCE


@pytest.mark.parametrize("name", generate.CHECKPOINT_SETTINGS)
def test_checkpoint_rejects_other_data(name, tmp_path):
    path = shutil.copy(generate.DIRECTORY / "checkpoints" / f"{name}.ckpt", tmp_path)
    with pytest.raises(ValueError, match="data"):
        generate.fit_with_checkpoint(name, INPUTS | {"X": -INPUTS["X"]}, path)
