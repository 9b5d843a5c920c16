"""Data files, model files and the commands."""

import os
import pickle
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import scipy.sparse as sp
from liblinear import liblinearutil
from sklearn.datasets import dump_svmlight_file, load_svmlight_file

import tailsgd as ts
from harness import TAILSGD, make_command_call, make_sparse_rows

from . import OURS, Benchmarks, Calls, make_sample
from .training import make_estimators


def write_data_file(row_count: int) -> str:
    name, data = f"{row_count}.svm", make_sample("CSR", row_count)
    if not Path(name).exists():
        ts.save_svmlight(name, data.X, data.get_labels())
    return name


def prepare_read(row_count: int, in_batches: bool) -> Calls:
    name = write_data_file(row_count)
    batches = partial(ts.iter_svmlight, name, n_features=20_000, n_jobs=1)
    ours = (lambda: list(batches())) if in_batches else partial(ts.load_svmlight, name, n_jobs=1)
    return {OURS: ours, "scikit-learn": partial(load_svmlight_file, name)}


def write_and_sync(write: Any) -> None:
    """Our files reach the disk before a save returns, so the peers' must too."""
    write("theirs")
    with Path("theirs").open("rb") as file:
        os.fsync(file.fileno())


def prepare_write(row_count: int) -> Calls:
    X, y = make_sample("CSR", row_count).X, make_sample("CSR", row_count).get_labels()
    return {
        OURS: partial(ts.save_svmlight, "ours", X, y, n_jobs=1),
        "scikit-learn": partial(write_and_sync, partial(dump_svmlight_file, X, y)),
    }


def make_wide_data(feature_count: int) -> tuple[Any, Any]:
    """Rows that give most features a weight."""
    X = make_sparse_rows(100, feature_count, feature_count // 30, np.float64, zipf=False)
    return X, np.resize([1.0, -1.0], 100)


def prepare_save(feature_count: int) -> Calls:
    ours, theirs = (
        model.fit(*make_wide_data(feature_count))
        for model in make_estimators(100, peer_average=False)
    )
    return {
        OURS: partial(ts.save, ours, "ours"),
        "pickle": partial(
            write_and_sync, lambda name: Path(name).write_bytes(pickle.dumps(theirs))
        ),
    }


def prepare_export(feature_count: int) -> Calls:
    X, y = make_wide_data(feature_count)
    ours, theirs = ts.LinearSVM().fit(X, y), liblinearutil.train(y, sp.csr_matrix(X), "-q")
    return {
        OURS: partial(ts.save_liblinear, ours, "ours"),
        "LIBLINEAR": partial(write_and_sync, partial(liblinearutil.save_model, model=theirs)),
    }


def prepare_load(feature_count: int, kind: str) -> Calls:
    for save in (prepare_save if kind == "pickle" else prepare_export)(feature_count).values():
        save()
    theirs = {
        "pickle": lambda: pickle.loads(Path("theirs").read_bytes()),
        "LIBLINEAR": partial(liblinearutil.load_model, "theirs"),
    }
    return {OURS: partial(ts.load, "ours"), kind: theirs[kind]}


def prepare_train_commands(row_count: int) -> Calls:
    """Each with its default tolerance. bench/command.py compares them at an equal objective."""
    name = write_data_file(row_count)
    return {
        OURS: make_command_call(
            *TAILSGD, "train", name, "-o", "ours", "-c", 1, "--no-intercept", "--jobs", 1
        ),
        "liblinear-train": make_command_call("liblinear-train", "-q", "-s", 3, name, "theirs"),
    }


def prepare_predict_commands(row_count: int) -> Calls:
    for train in prepare_train_commands(row_count).values():
        train()
    name = write_data_file(row_count)
    return {
        OURS: make_command_call(*TAILSGD, "predict", "ours", name, "-o", "labels", "--jobs", 1),
        "liblinear-predict": make_command_call("liblinear-predict", name, "theirs", "labels"),
    }


def make_benchmarks(row_count: int) -> Benchmarks:
    """A model has as many features as the data has rows."""
    yield "load_svmlight", partial(prepare_read, row_count, in_batches=False)
    yield "iter_svmlight", partial(prepare_read, row_count, in_batches=True)
    yield "save_svmlight", partial(prepare_write, row_count)
    yield "ts.save", partial(prepare_save, row_count)
    yield "ts.load", partial(prepare_load, row_count, "pickle")
    yield "save_liblinear", partial(prepare_export, row_count)
    yield "ts.load, LIBLINEAR's format", partial(prepare_load, row_count, "LIBLINEAR")
    yield "tailsgd train", partial(prepare_train_commands, row_count)
    yield "tailsgd predict", partial(prepare_predict_commands, row_count)
