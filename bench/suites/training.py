"""SGD against scikit-learn's. Unless a name says otherwise, a fit is ten averaged epochs."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
import scipy.sparse as sp
from sklearn import linear_model
from sklearn.base import clone
from sklearn.model_selection import GridSearchCV

import tailsgd as ts
from harness import make_dense_rows, make_noisy_labels, make_sparse_rows

from . import LOSSES, OURS, REGRESSION, ROWS, STORAGES, Benchmarks, Calls, make_sample

EPOCHS = {"max_iter": 10, "tol": None, "random_state": 0}
ALPHAS = [1e-5, 1e-4, 1e-3, 1e-2]
LAYOUTS: dict[str, tuple[str, Callable[[Any], Any]]] = {
    "dense, float64": ("dense", lambda X: X.astype(np.float64)),
    "column-major": ("dense", np.asfortranarray),
    "strided": ("dense", lambda X: X.repeat(2, 1)[:, ::2]),
    "DataFrame": ("dense", lambda X: pd.DataFrame(X).add_prefix("x")),
    "CSR, float64": ("CSR", lambda X: X.astype(np.float64)),
    "CSC": ("CSR", sp.csc_array),
}


def make_estimators(
    row_count: int, loss: str = "hinge", peer_average: Any = None, **ours: Any
) -> list[Any]:
    """scikit-learn has no domains, so it runs without them."""
    kind = "SGDRegressor" if loss in REGRESSION else "SGDClassifier"
    average = 5 * row_count if peer_average is None else peer_average
    return [
        getattr(ts, kind)(loss, **EPOCHS, **({"average": ts.Suffix(0.5)} | ours)),
        getattr(linear_model, kind)(loss, average=average, **EPOCHS),
    ]


def prepare_fit(X: Any, y: Any, sample_weight: Any = None, **options: Any) -> Calls:
    models = zip((OURS, "scikit-learn"), make_estimators(len(y), **options), strict=True)
    return {name: partial(model.fit, X, y, sample_weight=sample_weight) for name, model in models}


def prepare_sgd(X: Any, y: Any) -> Calls:
    averages = {"half": ts.Suffix(0.5)}
    return {
        OURS: lambda: ts.sgd(ts.LinearProblem(X, y), epochs=10, averages=averages),
        "scikit-learn": partial(
            make_estimators(len(y))[1].set_params(fit_intercept=False).fit, X, y
        ),
    }


def prepare_path(X: Any, y: Any) -> Calls:
    peers = [clone(make_estimators(len(y))[1]).set_params(alpha=alpha) for alpha in ALPHAS]
    return {
        OURS: partial(ts.sgd_path, X, y, ALPHAS, average=ts.Suffix(0.5), **EPOCHS),
        "scikit-learn": lambda: [peer.fit(X, y) for peer in peers],
    }


def prepare_search(X: Any, y: Any, kind: str) -> Calls:
    settings = EPOCHS | {"max_iter": 3}
    ours = getattr(ts, f"{kind}CV")(alphas=ALPHAS, cv=3, **settings)
    theirs = GridSearchCV(getattr(linear_model, kind)(**settings), {"alpha": ALPHAS}, cv=3)
    return {OURS: partial(ours.fit, X, y), "GridSearchCV": partial(theirs.fit, X, y)}


def prepare_stream(X: Any, y: Any, cache: bool) -> Calls:
    """Ten batches, for one pass without a cache and for ten with one."""
    size = len(y) // 10
    batches = [(X[i : i + size], y[i : i + size]) for i in range(0, len(y), size)]

    def theirs() -> None:
        model = linear_model.SGDClassifier(average=True, random_state=0)
        for batch in batches * (10 if cache else 1):
            model.partial_fit(*batch, classes=[-1, 1])

    ours = ts.SGDClassifier(n_jobs=1, **(EPOCHS if cache else {}))
    return {OURS: partial(ts.fit_stream, ours, batches, cache=cache), "scikit-learn": theirs}


def prepare_partial_fit(X: Any, y: Any) -> Calls:
    models = {OURS: ts.SGDClassifier(), "scikit-learn": linear_model.SGDClassifier(average=True)}
    for model in models.values():
        model.partial_fit(X, y, classes=[-1, 1])
    return {name: partial(model.partial_fit, X, y) for name, model in models.items()}


def make_storage_benchmarks(storage: str, row_count: int) -> Benchmarks:
    data = make_sample(storage, row_count)
    X, y, fit = data.X, data.get_labels(), f"fit {storage}"
    for loss in LOSSES:
        yield f"{fit}, {loss}", partial(prepare_fit, X, data.get_labels(loss), loss=loss)
    for average in ts.Uniform(), ts.LastK(100), ts.PolynomialDecay(), ts.AnytimeSuffix():
        yield f"{fit}, {average}", partial(prepare_fit, X, y, average=average, peer_average=True)
    yield f"{fit}, no average", partial(prepare_fit, X, y, average=False, peer_average=False)
    for domain in ts.Ball(5), ts.Box(-1, 1), ts.L1Ball(50), ts.Simplex():
        yield f"{fit}, {type(domain).__name__}", partial(prepare_fit, X, y, domain=domain)
    yield f"{fit}, learning_rate='optimal'", partial(prepare_fit, X, y, learning_rate="optimal")
    yield f"{fit}, five classes", partial(prepare_fit, X, data.get_multiclass_labels())
    yield f"{fit}, text labels", partial(prepare_fit, X, np.where(y > 0, "yes", "no"))
    yield f"{fit}, sample_weight", partial(prepare_fit, X, y, 1.0 + np.arange(row_count) % 3)
    yield f"partial_fit {storage}", partial(prepare_partial_fit, X, y)
    yield f"ts.sgd {storage}", partial(prepare_sgd, X, y)
    yield f"sgd_path {storage}", partial(prepare_path, X, y)
    yield f"SGDClassifierCV {storage}", partial(prepare_search, X, y, "SGDClassifier")
    yield f"SGDRegressorCV {storage}", partial(prepare_search, X, data.targets, "SGDRegressor")
    yield f"fit_stream {storage}", partial(prepare_stream, X, y, cache=True)
    yield f"fit_stream {storage}, cache=False", partial(prepare_stream, X, y, cache=False)


def make_benchmarks(row_count: int) -> Benchmarks:
    for storage in STORAGES:
        yield from make_storage_benchmarks(storage, row_count)
    for name, (storage, convert) in LAYOUTS.items():
        data = make_sample(storage, row_count)
        yield (
            f"fit {name}",
            lambda data=data, convert=convert: prepare_fit(convert(data.X), data.get_labels()),
        )
    if row_count == ROWS["tiny"]:
        for name, X in {
            "32 CSR rows of 50,000 columns": make_sparse_rows(32, 50_000, 50, np.float64),
            "32 dense rows": make_dense_rows(32, 100, np.float64),
        }.items():
            yield f"partial_fit, {name}", partial(prepare_partial_fit, X, make_noisy_labels(X))
