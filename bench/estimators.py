"""How near the SGD estimators come to the optimum, and how soon.

python bench/estimators.py defaults|one-percent|averages|classes|paths|threads --cases DIR
"""

import argparse
import itertools
import warnings
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from sklearn.linear_model import SGDClassifier

import tailsgd as ts
from harness import (
    add_cases_option,
    compare_timings,
    make_dense_rows,
    make_noisy_labels,
    make_sparse_rows,
    print_table,
)

Table = Iterator[list[Any]]  # the header, and then the rows
EPOCH_CHOICES = sorted({round(1.25**power) for power in range(26)})
TEN_EPOCHS = {"max_iter": 10, "tol": None}


def load_known_cases(cases: Any, only: list[str]) -> Iterator[tuple[str, Any, Any, dict[str, Any]]]:
    for name, known in cases.optima().items():
        if not only or name in only:
            yield name, *cases.load(name), known


def measure_defaults(cases: Any, only: list[str]) -> Table:
    yield ["case", "intercept", "seconds", "solver", "n_iter_", "(F − F*)/F*", "sorted", "gap_/F*"]
    for name, X, y, known in load_known_cases(cases, only):
        order = np.argsort(y, kind="stable")
        for key in (key for key in ("no_intercept", "free_intercept") if key in known):
            best, fit_intercept = known[key][0], key == "free_intercept"
            clf = ts.SGDClassifier(alpha=known["alpha"], fit_intercept=fit_intercept)
            sorted_excess = clf.fit(X[order], y[order]).objective_ / best - 1
            seconds, _ = compare_timings({"": partial(clf.fit, X, y)})[""]
            excess = clf.objective_ / best - 1
            yield [
                name,
                "yes" if fit_intercept else "no",
                seconds,
                clf.solver_,
                clf.n_iter_,
                excess,
                sorted_excess,
                clf.gap_ / best,
            ]


def find_min_epoch_model(
    make: Callable[[int], Any], X: Any, y: Any, is_accurate: Callable[[Any], bool]
) -> Any:
    return next(
        (model for epochs in EPOCH_CHOICES if is_accurate(model := make(epochs).fit(X, y))), None
    )


def measure_one_percent(cases: Any, only: list[str]) -> Table:
    """Each side gets the fewest epochs that reach 1%; scikit-learn tries three suffixes."""
    yield ["case", "our epochs", "ours, s", "their epochs", "theirs, s", "ratio", "default fit, s"]
    for name, X, y, known in load_known_cases(cases, only or ["imdb", "fashion", "a9a", "ijcnn1"]):
        shared = {"alpha": known["alpha"], "fit_intercept": False, "random_state": 0}
        problem, target_objective = (
            ts.LinearProblem(X, y, alpha=known["alpha"]),
            1.01 * known["no_intercept"][0],
        )

        def is_accurate(
            model: Any, problem: Any = problem, target_objective: float = target_objective
        ) -> bool:
            return bool(problem.value(model.coef_[0]) <= target_objective)

        def make_ours(epochs: int, shared: Any = shared) -> Any:
            return ts.SGDClassifier(max_iter=epochs, tol=None, **shared)

        ours, theirs = find_min_epoch_model(make_ours, X, y, is_accurate), None
        for epochs, fraction in itertools.product(EPOCH_CHOICES, (0.5, 0.25, 0.1)):
            start = int((1 - fraction) * epochs * len(y))
            theirs = SGDClassifier(max_iter=epochs, tol=None, average=start, **shared)
            if epochs >= ours.max_iter and is_accurate(theirs.fit(X, y)):
                break
        models = {"ours": ours, "theirs": theirs, "default": ts.SGDClassifier(**shared)}
        times = compare_timings({key: partial(model.fit, X, y) for key, model in models.items()})
        our_seconds, peer_seconds, default_seconds = (seconds for seconds, _ in times.values())
        yield [
            name,
            ours.max_iter,
            our_seconds,
            theirs.max_iter,
            peer_seconds,
            peer_seconds / our_seconds,
            default_seconds,
        ]


def measure_averages(cases: Any, only: list[str]) -> Table:
    """(F − F*)/F* after ten epochs: the median of three seeds."""
    plain = {"learning_rate": ts.InverseTime()}
    settings: dict[str, dict[str, Any]] = {
        "auto, Last": {"average": ts.Last()},
        "auto, Suffix(0.1)": {"average": ts.Suffix(0.1)},
        "auto, Suffix(0.5)": {"average": ts.Suffix(0.5)},
        "auto, PolynomialDecay(3)": {"average": ts.PolynomialDecay(3)},
        "auto, Uniform": {"average": ts.Uniform()},
        "1/(alpha·t), Last": plain,
        "1/(alpha·t), Suffix(0.5)": plain | {"average": ts.Suffix(0.5)},
    }
    yield ["case", *settings]
    for name, X, y, known in load_known_cases(cases, only):
        make = partial(ts.SGDClassifier, alpha=known["alpha"], fit_intercept=False, **TEN_EPOCHS)
        objectives = [
            [make(random_state=seed, **s).fit(X, y).objective_ for seed in range(3)]
            for s in settings.values()
        ]
        yield [
            name,
            *(f"{value / known['no_intercept'][0] - 1:.1e}" for value in np.median(objectives, 1)),
        ]


def load_multiclass_cases(cases: Any) -> Iterator[tuple[str, Any, Any, Any, Any]]:
    X, y = cases.fashion()
    X = X.astype(np.float32)
    yield "fashion, f32", X[:50_000], y[:50_000], X[50_000:], y[50_000:]
    directory = Path(cases.__file__).parent
    for name, train, test in [
        ("dna", "dna.scale", "dna.scale.t"),
        ("letter", "letter.scale", "letter.scale.t"),
        ("sector", "sector.scale.bz2", "sector.t.scale.bz2"),
    ]:
        (X, y), (X_test, y_test) = (ts.load_svmlight(directory / file) for file in (train, test))
        X_test.resize(X_test.shape[0], X.shape[1])
        yield name, X, y, X_test, y_test


def measure_classes(cases: Any, only: list[str]) -> Table:
    """Ten epochs of each library's defaults, with the accuracy on rows held out."""
    yield ["data", "classes", "ours, s", "theirs, s", "ratio", "our accuracy", "theirs"]
    for name, X, y, X_test, y_test in load_multiclass_cases(cases):
        models = [kind(random_state=0, **TEN_EPOCHS) for kind in (ts.SGDClassifier, SGDClassifier)]
        times = compare_timings(
            {str(i): partial(model.fit, X, y) for i, model in enumerate(models)}
        )
        our_seconds, peer_seconds = (seconds for seconds, _ in times.values())
        yield [
            name,
            len(set(y)),
            our_seconds,
            peer_seconds,
            peer_seconds / our_seconds,
            *(float(m.score(X_test, y_test)) for m in models),
        ]


def measure_paths(cases: Any, only: list[str]) -> Table:
    yield ["data", "one alpha, s", "twenty, s", "single fits' worth"]
    alphas = np.geomspace(1e-6, 1e-2, 20)
    data = {
        f"dense f32 {n:,} × {d}": make_dense_rows(n, d) for n, d in [(600_000, 54), (160_000, 200)]
    }
    named = [(name, X, make_noisy_labels(X)) for name, X in data.items()]
    for name, X, y in [*named, ("fashion", *cases.load("fashion"))]:
        one = partial(ts.SGDClassifier(alpha=1e-4, **TEN_EPOCHS).fit, X, y)
        times = compare_timings(
            {"one": one, "path": partial(ts.sgd_path, X, y, alphas, **TEN_EPOCHS)}
        )
        single, path = (seconds for seconds, _ in times.values())
        yield [name, single, path, path / single]


def measure_threads(cases: Any, only: list[str]) -> Table:
    """For one model, two threads get the fewest epochs that match one thread's objective."""
    yield ["data", "one thread, s", "two, s", "epochs on two", "speed-up"]
    X, y = cases.fashion()
    dense, sparse = make_dense_rows(1_000_000, 100), make_sparse_rows(400_000, 47_236, 75)
    for name, rows, labels in [
        ("fashion, ten classes", X.astype(np.float32), y),
        ("dense f32 1,000,000 × 100", dense, make_noisy_labels(dense)),
        ("CSR f32 400,000 × 47,236", sparse, make_noisy_labels(sparse)),
        ("imdb", *cases.load("imdb")),
    ]:
        make = partial(ts.SGDClassifier, alpha=1e-5, tol=None)
        one = make(max_iter=10).fit(rows, labels)
        for epochs in range(10, 31):
            two = make(max_iter=epochs, n_jobs=2).fit(rows, labels)
            if np.mean(two.objective_) <= (1 + 1e-6) * np.mean(one.objective_):
                break
        times = compare_timings(
            {"one": partial(one.fit, rows, labels), "two": partial(two.fit, rows, labels)}
        )
        serial_seconds, parallel_seconds = (seconds for seconds, _ in times.values())
        yield [
            name,
            serial_seconds,
            parallel_seconds,
            two.max_iter,
            serial_seconds / parallel_seconds,
        ]


def main() -> None:
    tables = {
        t.__name__.removeprefix("measure_").replace("_", "-"): t
        for t in (
            measure_defaults,
            measure_one_percent,
            measure_averages,
            measure_classes,
            measure_paths,
            measure_threads,
        )
    }
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("table", choices=tables)
    parser.add_argument("only", nargs="*", help="the cases to run")
    add_cases_option(parser)
    arguments = parser.parse_args()
    if arguments.cases is None:
        parser.error("these tables need --cases")
    warnings.simplefilter("ignore", RuntimeWarning)  # InverseTime diverges on unscaled columns
    table = tables[arguments.table](arguments.cases, arguments.only)
    print_table(next(table), table)


if __name__ == "__main__":
    main()
