import json
import os
import shlex
import signal
import subprocess
import sys
import time
import zipfile
from pathlib import Path

import numpy as np
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose, assert_array_equal

import tailsgd as ts
from samples import make_data
from tailsgd.cli import main

pytestmark = pytest.mark.no_sanitizer

X, SIGNS = make_data(400, 8)
Y = np.where(SIGNS > 0, 2, 1)
COMMAND = [sys.executable, "-m", "tailsgd"]


@pytest.fixture(autouse=True)
def write_data(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    ts.save_svmlight("data", X, Y)


@pytest.fixture
def tailsgd(capfd):
    """Runs a command line, and returns its output and its notes."""

    def run(line, status=0):
        try:
            returned = main(shlex.split(line))
        except SystemExit as exit:
            returned = exit.code
        out, err = capfd.readouterr()
        assert returned == status, err
        return out, err

    return run


def test_train_reports_the_model_that_python_fits(tailsgd):
    report = json.loads(tailsgd("train data -o model --alpha 0.01 --solver sgd --json")[0])
    expected = ts.SGDClassifier(alpha=0.01, solver="sgd").fit(sp.csr_array(X), Y)
    loaded = ts.load("model")
    assert_array_equal(loaded.coef_, expected.coef_)
    assert loaded.get_params() == expected.get_params()
    assert (report["objective"], report["gap"]) == (expected.objective_, expected.gap_)
    assert (report["classes"], report["index_base"]) == ([1, 2], 1)


@pytest.mark.parametrize(
    ("flags", "settings"),
    [
        ("--average last", {"average": ts.Last()}),
        ("--average last:100", {"average": ts.LastK(100)}),
        ("--average suffix:0.25", {"average": ts.Suffix(0.25)}),
        ("--average uniform --seed 3", {"average": ts.Uniform(), "random_state": 3}),
        ("--average poly:1", {"average": ts.PolynomialDecay(1)}),
        ("--average window:500", {"average": ts.Window(500)}),
        ("--average anytime", {"average": ts.AnytimeSuffix()}),
        ("-c 2 --no-intercept", {"alpha": 1 / 800, "fit_intercept": False}),
        (
            "--loss log_loss --class-weight balanced",
            {"loss": "log_loss", "class_weight": "balanced"},
        ),
    ],
)
def test_options_mean_the_estimators_parameters(tailsgd, flags, settings):
    tailsgd(f"train data -o model --epochs 3 {flags}")
    expected = ts.SGDClassifier(max_iter=3, tol=None, **settings).fit(sp.csr_array(X), Y)
    assert_array_equal(ts.load("model").coef_, expected.coef_)


@pytest.mark.parametrize(
    ("flags", "expected"),
    [
        ("-c 2", lambda: ts.LinearSVM(C=2)),
        ("--loss huber --tol 1e-8", lambda: ts.LinearSVR("huber", alpha=1e-4, tol=1e-8)),
    ],
)
def test_the_exact_solver_is_the_default(tailsgd, flags, expected):
    tailsgd(f"train data -o model {flags}")
    loaded, expected = ts.load("model"), expected().fit(sp.csr_array(X), Y)
    assert (type(loaded), loaded.get_params()) == (type(expected), expected.get_params())
    assert_array_equal(loaded.coef_, expected.coef_)


def test_predict_writes_the_files_labels_and_prints_the_accuracy(tailsgd):
    tailsgd("train data -o model --loss log_loss")
    clf = ts.load("model")
    out, _ = tailsgd("predict model data -o labels")
    assert Path("labels").read_text().split() == [str(label) for label in clf.predict(X)]
    assert out.startswith(f"accuracy {clf.score(X, Y):.2%}")
    out, err = tailsgd("predict model data -o - --scores --json")
    assert_allclose(np.array(out.split(), float), clf.decision_function(X))
    assert json.loads(err) == {"rows": 400, "accuracy": clf.score(X, Y)}
    tailsgd("predict model data -o probabilities.gz --probabilities")
    assert_allclose(np.loadtxt("probabilities.gz"), clf.predict_proba(X))


def test_regression(tailsgd):
    ts.save_svmlight("real", X, X[:, 0] + 0.5)
    assert "squared_error" in tailsgd("train real -o model", status=1)[1]
    tailsgd("train real -o model --loss squared_error")
    report = json.loads(tailsgd("predict model real -o out --json")[0])
    assert report["rmse"] == pytest.approx(
        np.sqrt(np.mean((np.loadtxt("out") - X[:, 0] - 0.5) ** 2))
    )
    assert report["rmse"] < 0.01


@pytest.mark.parametrize("mode", ["", "--stream", "--no-cache"])
def test_the_model_remembers_its_index_base(tailsgd, mode):
    Path("zero").write_text("1 0:1 2:1\n-1 1:1\n")
    Path("test").write_text("1 1:1 2:1\n")
    tailsgd(f"train zero -o model {mode}")
    out, _ = tailsgd("predict model test -o - --scores")
    assert float(out) == pytest.approx(ts.load("model").decision_function([[0, 1, 1]])[0])
    assert "add 1 to each index" in tailsgd("export model -o text")[1]


def test_a_model_from_python_does_not_guess_the_base(tailsgd):
    ts.save(ts.SGDClassifier().fit(X, Y), "model")
    Path("test").write_text("1 0:1\n")
    assert "--zero-based" in tailsgd("predict model test", status=1)[1]
    tailsgd("predict model test --zero-based")


def test_unseen_features_and_labels_are_counted_in_notes(tailsgd):
    tailsgd("train data -o model")
    Path("test").write_text("1 0:5 1:1 9:1 5000000000:1\n7 1:1\n")
    out, err = tailsgd("predict model test -o - --scores")
    assert len(set(out.split())) == 1
    assert "dropped 3 value(s)" in err
    assert "1 row(s) have a label that is none" in err


def test_a_first_pair_is_a_feature_or_a_weighted_label(tailsgd):
    tailsgd("train data -o model")
    Path("bare").write_text("1:0.5 2:1\n3:2\n")
    Path("weighted").write_text("2:0.5 2:1\n1:2 3:1\n")
    clf = ts.load("model")
    for name, rows in ("bare", [[0.5, 1, 0], [0, 0, 2]]), ("weighted", [[0, 1, 0], [0, 0, 1]]):
        out, err = tailsgd(f"predict model {name} -o - --scores")
        expected = clf.decision_function(np.pad(rows, ((0, 0), (0, 5))))
        assert_allclose(np.array(out.split(), float), expected)
        assert ("no labels" in err) == (name == "bare")
        _, err = tailsgd(f"train {name} -o other --epochs 1")
        assert ("label:weight" in err) == (name == "bare")


@pytest.mark.parametrize(
    "data", ["all.npz", "X.npy --labels y.npy", "csr.npz --labels y.npy", "csc.npz --labels y.npy"]
)
@pytest.mark.parametrize("mode", ["", "--stream"])
def test_numpy_files(tailsgd, data, mode):
    names = np.where(Y == 2, "yes", "no")
    np.savez("all", X=X, y=names)
    np.save("X", np.asfortranarray(X))
    np.save("y", names)
    sp.save_npz("csr", sp.csr_array(X))
    sp.save_npz("csc", sp.csc_array(X))
    tailsgd(f"train {data} -o model --alpha 0.01 {mode}")
    clf = ts.load("model")
    assert clf.objective_ == pytest.approx(ts.SGDClassifier(alpha=0.01).fit(X, Y).objective_, 0.01)
    assert tailsgd(f"predict model {data} -o -")[0].split() == clf.predict(X).tolist()


def test_one_pass_takes_a_list_of_classes(tailsgd):
    report = json.loads(tailsgd("train data -o model --no-cache --classes -1 1 2 --json")[0])
    assert (report["classes"], report["gap"]) == ([-1, 1, 2], [None] * 3)


def test_an_exported_model_predicts_the_same(tailsgd):
    tailsgd("train data -o model")
    tailsgd("export model --format liblinear -o text")
    assert tailsgd("predict text data -o -") == tailsgd("predict model data -o -")


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("train missing -o model", "missing: No such file"),
        ("train bad -o model", "bad: line 2: '2:x'"),
        ("train bad -o nowhere/model", "nowhere/model: No such file"),
        ("train data -o data", "also an input"),
        ("train data -o model --checkpoint model", "also an input"),
        ("train data -o model --cache-dir nowhere", "nowhere: cannot write the cache"),
        ("train data -o model --loss cubic", "hinge"),
        ("train data -o model --alpha -1", "alpha must be greater than 0"),
        ("train data -o model -c 0", "-c must be greater than 0"),
        ("train data -o model --no-cache --epochs 2", "one pass"),
        ("train data -o model --no-cache --average suffix:0.5", "AnytimeSuffix"),
        ("train data -o model --no-cache --solver exact", "neither"),
        ("train wide -o model", "GB of memory"),
        ("train pickled.npy -o model", "plain arrays"),
        ("train torn.npy -o model", "plain arrays"),
        ("predict torn.npz data", "damaged"),
        ("predict data data", "not a tailsgd file"),
    ],
)
def test_an_error_is_one_line_and_leaves_no_file(tailsgd, line, cause):
    Path("bad").write_text("1 1:1\n1 2:x\n")
    Path("wide").write_text("1 1:1\n-1 900000000000:1\n")
    np.save("pickled", np.array([{}]))
    corrupt_header = (
        Path("pickled.npy").read_bytes().replace(b"}", b"(")
    )  # NumPy fails to tokenize it
    Path("torn.npy").write_bytes(corrupt_header)
    with zipfile.ZipFile("torn.npz", "w") as archive:
        archive.writestr("header.npy", corrupt_header)
    before = {path: path.read_bytes() for path in Path().iterdir()}
    out, err = tailsgd(line, status=1)
    assert (out, err.count("\n")) == ("", 1)
    assert cause in err
    assert {path: path.read_bytes() for path in Path().iterdir()} == before


def test_usage(tailsgd):
    assert (
        "fraction must be at most 1" in tailsgd("train data -o m --average suffix:2", status=2)[1]
    )
    for command in "", "train", "predict", "export":
        assert "example" in tailsgd(f"{command} --help")[0]


def test_demo_compares_four_iterates(tailsgd):
    rows = [line.rsplit(maxsplit=2) for line in tailsgd("demo")[0].splitlines()[-4:]]
    objectives = {name: float(objective) for name, objective, _ in rows}
    assert objectives["suffix 0.5"] < objectives["uniform"] < 1
    assert all(float(error.rstrip("%")) < 15 for *_, error in rows)


@pytest.mark.parametrize("line", ["train - -o model", "train - -o model --stream", "predict old -"])
def test_a_pipe_works_without_the_heavy_imports(tailsgd, line):
    tailsgd("train data -o old")
    command = [sys.executable, "-X", "importtime", *COMMAND[1:], *line.split()]
    done = subprocess.run(command, input=Path("data").read_text(), capture_output=True, text=True)
    assert done.returncode == 0
    assert "400" in done.stdout
    assert "numpy" in done.stderr
    assert not [name for name in ("sklearn", "scipy", "tqdm") if name in done.stderr]


@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGTERM, signal.SIGKILL])
def test_a_stopped_run_leaves_a_checkpoint_and_no_model(stop):
    line = "train data -o model --checkpoint saved --epochs 1000000000"
    with subprocess.Popen([*COMMAND, *line.split()], stderr=subprocess.PIPE, text=True) as process:
        try:
            while process.poll() is None and not Path("saved").exists():
                time.sleep(0.01)
            process.send_signal(stop)
            assert "Traceback" not in process.communicate(timeout=20)[1]
        finally:
            process.kill()
    assert process.returncode in (128 + stop, -stop)
    names = os.listdir()  # noqa: PTH208
    assert {name for name in names if not name.endswith(".part")} == {"data", "saved"}
