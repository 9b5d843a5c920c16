"""Models go to and from the real LIBLINEAR (Debian: liblinear-tools)."""

import shutil
import subprocess

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.metrics import get_scorer

import tailsgd as ts
from samples import make_data

needs_liblinear = pytest.mark.skipif(
    not shutil.which("liblinear-predict"), reason="LIBLINEAR's programs are not installed"
)
HEADER = "solver_type L2R_L1LOSS_SVC_DUAL\nnr_class 2\nlabel 1 -1\nnr_feature 2\nbias 2\nw\n"
MODEL = HEADER + "0.5\n-0.25\n0.125\n"


def write_data(directory, labels):
    X, scores = make_data(300, 8, loss="huber")
    y = (
        scores
        if labels is None
        else np.take(labels, np.argsort(np.argsort(scores)) * len(labels) // 300)
    )
    ts.save_svmlight(directory / "data", X, y)
    return X, y


def run_liblinear_predict(directory):
    subprocess.run(["liblinear-predict", "-q", "data", "model", "out"], cwd=directory, check=True)
    return np.loadtxt(directory / "out")


@needs_liblinear
@pytest.mark.parametrize("fit_intercept", [True, False])
@pytest.mark.parametrize(
    ("loss", "labels"),
    [
        ("hinge", [-1, 1]),
        ("log_loss", [7, 2]),
        ("modified_huber", [0.0, 1.0]),
        ("hinge", [30, -4, 5, 1]),
        ("huber", None),
    ],
)
def test_liblinear_predicts_what_we_do(tmp_path, loss, labels, fit_intercept):
    X, y = write_data(tmp_path, labels)
    estimator_type = ts.SGDRegressor if labels is None else ts.SGDClassifier
    estimator = estimator_type(loss, fit_intercept=fit_intercept, max_iter=5, tol=None).fit(X, y)
    ts.save_liblinear(estimator, tmp_path / "model")
    assert_allclose(run_liblinear_predict(tmp_path), estimator.predict(X), rtol=1e-5)
    assert_array_equal(ts.load(tmp_path / "model").coef_, estimator.coef_)


@needs_liblinear
@pytest.mark.parametrize("bias", ["-1", "2.5"])
@pytest.mark.parametrize(
    ("solver", "labels"),
    [
        ("3", [-1, 1]),
        ("0", [2, 1]),
        ("1", [3, 1, 2]),
        ("6", [9, 4, -2, 7]),
        ("4", [0, 1]),
        ("4", [5, 6, 4]),
        ("11", None),
    ],
)
def test_we_predict_what_liblinear_does(tmp_path, solver, labels, bias):
    X, _ = write_data(tmp_path, labels)
    command = ["liblinear-train", "-q", "-s", solver, "-B", bias, "data", "model"]
    subprocess.run(command, cwd=tmp_path, check=True)
    estimator = ts.load(tmp_path / "model")
    assert_allclose(estimator.predict(X), run_liblinear_predict(tmp_path), rtol=1e-5)
    assert labels is None or estimator.classes_.tolist() == sorted(labels)


def test_the_intercept_is_the_bias_times_the_last_line(tmp_path):
    (tmp_path / "model").write_text(MODEL.replace("\n", " \r\n"))
    classifier = ts.load(tmp_path / "model")
    assert classifier.decision_function([[1, 4]]).tolist() == [0.5 - 1 + 0.25]
    assert classifier.predict([[1, 4], [1, 0]]).tolist() == [-1, 1]


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ("bias 2", "rho 0.1", "'rho' is unknown"),
        ("bias 2\n", "", "lacks bias"),
        ("L2R_L1LOSS_SVC_DUAL", "ONECLASS_SVM", "unknown"),
        ("label 1 -1", "label 1 1", "distinct labels"),
        ("nr_feature 2", "nr_feature 99999999999999", "header says"),
        ("0.125\n", "", "header says"),
        ("0.125", "nan", "not finite"),
        ("0.125", "1,5", "1,5"),
        ("0.5\n-0.25\n0.125\n", "", "no weights"),
    ],
)
def test_a_corrupt_model_is_rejected(tmp_path, old, new, cause):
    (tmp_path / "model").write_text(MODEL.replace(old, new))
    with pytest.raises(ValueError, match=f"not a usable LIBLINEAR model.*{cause}"):
        ts.load(tmp_path / "model")


@pytest.mark.parametrize("labels", [["no", "yes"], [0, 2**31]])
def test_labels_that_liblinear_cannot_hold_are_rejected(tmp_path, labels):
    classifier = ts.SGDClassifier().fit([[0.0], [1.0]], labels)
    with pytest.raises(ValueError, match="32-bit integers"):
        ts.save_liblinear(classifier, tmp_path / "model")
    assert not list(tmp_path.iterdir())


@needs_liblinear
@pytest.mark.parametrize("bias", [-1, 1])
@pytest.mark.parametrize("labels", ["0 1", "1 0", "3 1 2", "2 3 1", "1 2 3"])
def test_ties_are_broken_as_liblinear_does(tmp_path, labels, bias):
    class_count = len(labels.split())
    weights = ["1", "-1", "1"] if class_count == 2 else ["1 1 0", "0 1 1", "1 1 1"]
    header = f"solver_type L2R_LR\nnr_class {class_count}\nlabel {labels}\nnr_feature 2\n"
    lines = [f"{header}bias {bias}\nw", *weights[: 2 + (bias > 0)], ""]
    (tmp_path / "model").write_text("\n".join(lines))
    X = [[0, 0], [-1, 0], [0, -1]] if class_count == 3 else [[0, 0], [1, 1], [0, 1]]
    ts.save_svmlight(tmp_path / "data", X, [0, 0, 0])
    assert_array_equal(ts.load(tmp_path / "model").predict(X), run_liblinear_predict(tmp_path))


@needs_liblinear
@pytest.mark.parametrize("labels", [[0, 1], [1, 0], [3, 1, 2], [2, 3, 1]])
def test_probability_columns_follow_the_sorted_classes(tmp_path, labels):
    X, y = write_data(tmp_path, labels)
    for command in "train -q -s 0 -B 1 data model", "predict -q -b 1 data model out":
        subprocess.run(f"liblinear-{command}".split(), cwd=tmp_path, check=True)
    header, *rows = (line.split()[1:] for line in (tmp_path / "out").read_text().splitlines())
    classifier = ts.load(tmp_path / "model")
    assert_allclose(classifier.predict_proba(X), np.array(rows, float)[:, np.argsort(header)], 1e-4)
    assert get_scorer("roc_auc" if len(labels) == 2 else "roc_auc_ovr")(classifier, X, y) > 0.7


def test_every_truncation_is_rejected(tmp_path):
    for length in range(len(MODEL)):
        (tmp_path / "model").write_text(MODEL[:length])
        with pytest.raises(ValueError, match=r"truncated|header says|not a tailsgd file"):
            ts.load(tmp_path / "model")


@pytest.mark.parametrize(
    "text",
    [
        "\ufeff" + MODEL,
        MODEL.replace("\n", "\r"),
        "\n" * 20 + MODEL.replace("\n", "\n\n  "),
        MODEL.replace(" ", "\t"),
        "bias 2\n" + MODEL.replace("bias 2\n", ""),
    ],
)
def test_whitespace_and_header_order_do_not_matter(tmp_path, text):
    (tmp_path / "model").write_bytes(text.encode())
    classifier = ts.load(tmp_path / "model")
    assert (classifier.coef_.tolist(), classifier.intercept_.tolist()) == ([[0.5, -0.25]], [0.25])


def test_utf16_is_named_in_the_error(tmp_path):
    (tmp_path / "model").write_text(MODEL, "utf-16")
    with pytest.raises(ValueError, match="UTF-16"):
        ts.load(tmp_path / "model")
