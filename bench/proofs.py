"""Whether default fits are proven, and how soon.

python bench/proofs.py tables|imdb|streams --cases DIR

`tables` needs DIR/tables.py, with list_table_names() and make_tasks(name) -> (kind, X, y).
"""

import argparse
import runpy
import warnings
from collections import Counter
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any

from sklearn.datasets import load_digits
from sklearn.linear_model import SGDClassifier

import tailsgd as ts
from harness import add_cases_option, compare_timings, print_table

Table = Iterator[list[Any]]  # the header, and then the rows


def measure_tables(cases: Any) -> Table:
    """The exact estimators get the same loss and alpha, and their own default tol."""
    yield ["tasks", "proven", "default fits, s", "exact, s", "ratio", "target"]
    tables, totals = runpy.run_path(str(Path(cases.__file__).with_name("tables.py"))), Counter()
    for name in tables["list_table_names"]():
        for kind, X, y in tables["make_tasks"](name):
            default, exact = ts.SGDRegressor(), ts.LinearSVR("squared_error", alpha=1e-4)
            if kind == "classification":
                default, exact = ts.SGDClassifier(), ts.LinearSVM(alpha=1e-4)
            calls = {"default": partial(default.fit, X, y), "exact": partial(exact.fit, X, y)}
            totals.update({key: timing.seconds for key, timing in compare_timings(calls).items()})
            totals.update(tasks=1, proven=default.status_ == "converged")
    seconds = totals["default"], totals["exact"]
    yield [totals["tasks"], totals["proven"], *seconds, seconds[0] / seconds[1], "at most 1.5"]


def measure_imdb(cases: Any) -> Table:
    yield ["alpha", "solver", "status", "ours, s", "scikit-learn, s", "ratio", "target"]
    X, y = cases.load("imdb")
    for alpha in 1e-4, 1e-5, 1e-6:
        ours, theirs = ts.SGDClassifier(alpha=alpha), SGDClassifier(alpha=alpha, random_state=0)
        calls = {"ours": partial(ours.fit, X, y), "theirs": partial(theirs.fit, X, y)}
        own, peer = (seconds for seconds, _ in compare_timings(calls, 5).values())
        yield [alpha, ours.solver_, ours.status_, own, peer, peer / own, "at least 2"]


def measure_streams(cases: Any) -> Table:
    """A buffer of 256K holds only a part of each data set."""
    yield ["data", "buffer", "solver", "status", "seconds", "target"]
    directory = Path(cases.__file__).parent
    sources = {name: directory / f"{name}.scale" for name in ("dna", "letter")}
    for name, source in ({"digits": [load_digits(return_X_y=True)]} | sources).items():
        for size in "32M", "256K":
            call = partial(ts.fit_stream, ts.SGDClassifier(), source, buffer_size=size)
            seconds, clf = compare_timings({"": call})[""]
            yield [name, size, clf.solver_, clf.status_, seconds, "under 2"]


def main() -> None:
    measures = {"tables": measure_tables, "imdb": measure_imdb, "streams": measure_streams}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("measure", choices=measures)
    add_cases_option(parser)
    options = parser.parse_args()
    if options.cases is None:
        parser.error("--cases is required")
    warnings.simplefilter("error", ts.ConvergenceWarning)
    rows = measures[options.measure](options.cases)
    print_table(next(rows), rows)


if __name__ == "__main__":
    main()
