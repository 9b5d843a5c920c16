"""`tailsgd predict`: label text, accuracy, standard streams and write errors."""

import json
import resource
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import tailsgd as ts
from tailsgd.cli import main

COMMAND = [sys.executable, "-m", "tailsgd"]


@pytest.fixture(autouse=True)
def change_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def save_model(labels):
    """Save a model that predicts labels[i] for row i of the identity matrix."""
    ts.save(ts.LinearSVM().fit(np.eye(len(labels)), labels), "model")


def run_predict(capfd, data):
    assert main(["predict", "model", data, "-o", "out", "--json"]) == 0
    return Path("out").read_bytes().decode().splitlines(), json.loads(capfd.readouterr().out)


@pytest.mark.parametrize(
    ("labels", "expected"),
    [
        (np.array([b"cat", "é".encode(), b"\xff\n"]), ["cat", "é", r"\xff\n"]),
        (np.array(["no", "sí"], np.dtypes.StringDType()), ["no", "sí"]),
        (["a\r", "b\r\nc", "\v\f\x1c\x85\u2028"], [r"a\r", r"b\r\nc", r"\x0b\x0c\x1c\x85\u2028"]),
        (["", "\ud800"], ["", r"\ud800"]),
        (["a\n", r"a\n"], [r"'a\n'", r"'a\\n'"]),
        ([(1, "a"), (2, "b\n")], ["(1, 'a')", r"(2, 'b\n')"]),
        ([True, False], ["True", "False"]),
        ([10**30, 10**30 + 1], [str(10**30), str(10**30 + 1)]),
        (np.array([2**64 - 1, 2**64 - 2], np.uint64), [str(2**64 - 1), str(2**64 - 2)]),
        (np.float32([-1, 3]), ["-1", "3"]),
    ],
)
def test_each_label_is_one_line_and_is_scored(capfd, labels, expected):
    save_model(labels)
    np.savez("data", X=np.eye(len(labels)), y=expected)
    assert run_predict(capfd, "data.npz") == (expected, {"rows": len(labels), "accuracy": 1})


@pytest.mark.parametrize(
    ("classes", "y"),
    [
        (np.array([b"a", b"b"]), [b"a", b"a"]),
        (["a", "b"], [b"a", b"a"]),
        (np.array(["a\r", "b"], np.dtypes.StringDType()), ["a\r", "a\r"]),
        (["1", "2"], [1.0, 1.0]),
        ([True, False], [1.0, 1.0]),
        ([2**53, 2**53 + 1], [2.0**53, 2.0**53]),
        ([2.0**60, 2.0**61], [2**60, 2**61 + 1]),
    ],
)
def test_accuracy_compares_labels_exactly_across_types(capfd, classes, y):
    save_model(classes)
    np.savez("data", X=np.eye(2), y=y)
    assert run_predict(capfd, "data.npz")[1]["accuracy"] == 0.5


@pytest.mark.parametrize("options", [[], ["--stream"], ["--no-cache"]])
def test_large_integer_labels_stay_distinct(capfd, options):
    labels = [str(2**53 + offset) for offset in (1, 0, 3)] * 30
    Path("data").write_text("".join(f"{x} {i % 3 + 1}:1\n" for i, x in enumerate(labels)))
    assert main(["train", "data", "-o", "model", "--alpha", "0.1", *options]) == 0
    capfd.readouterr()
    assert run_predict(capfd, "data") == (labels, {"rows": 90, "accuracy": 1})


def test_a_model_is_read_from_standard_input_and_the_report_avoids_the_output():
    save_model([3, 4])
    Path("data").write_text("3 1:1\n4 2:1\n")
    command = [*COMMAND, "predict", "-", "data", "-o", "/dev/fd/1"]
    result = subprocess.run(command, input=Path("model").read_bytes(), capture_output=True)
    assert (result.stdout, result.stderr) == (b"3\n4\n", b"accuracy 100.00% (2/2)\n")


@pytest.mark.parametrize("name", ["out", "out.gz", "out.bz2", "out.xz", "out.zst"])
def test_a_failed_write_prints_one_line_and_leaves_no_file(name):
    save_model([3, 4])
    np.save("X", np.random.default_rng(0).normal(size=(30_000, 2)))
    result = subprocess.run(
        [*COMMAND, "predict", "model", "X.npy", "--scores", "-o", name],
        capture_output=True,
        text=True,
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (1000, 1000)),
    )
    assert (result.returncode, result.stderr) == (1, f"tailsgd: error: {name}: File too large\n")
    assert {path.name for path in Path().iterdir()} == {"model", "X.npy"}
