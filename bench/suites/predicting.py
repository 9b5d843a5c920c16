"""Prediction, against scikit-learn's."""

from functools import partial
from typing import Any

from . import OURS, ROWS, STORAGES, Benchmarks, Calls, make_sample
from .training import LAYOUTS, make_estimators

METHODS = "predict", "decision_function", "predict_proba", "score"


def prepare_prediction(
    method: str, layout: str, row_count: int, class_count: int = 2, max_rows: Any = None
) -> Calls:
    storage, convert = LAYOUTS.get(layout, (layout, lambda X: X))
    data = make_sample(storage, row_count)
    y, training_rows = (
        data.get_labels() if class_count == 2 else data.get_multiclass_labels(),
        slice(ROWS["tiny"]),
    )
    models = [
        m.fit(convert(data.X[training_rows]), y[training_rows])
        for m in make_estimators(1, "log_loss")
    ]
    arguments = [convert(data.X[:max_rows]), y[:max_rows]][: 1 + (method == "score")]
    calls = (partial(getattr(model, method), *arguments) for model in models)
    return dict(zip((OURS, "scikit-learn"), calls, strict=True))


def make_benchmarks(row_count: int) -> Benchmarks:
    for storage in STORAGES:
        for method in METHODS:
            yield f"{method} {storage}", partial(prepare_prediction, method, storage, row_count)
            yield (
                f"{method} {storage}, five classes",
                partial(prepare_prediction, method, storage, row_count, 5),
            )
        if row_count == ROWS["tiny"]:
            yield (
                f"predict {storage}, one row",
                partial(prepare_prediction, "predict", storage, row_count, 2, 1),
            )
    for layout in LAYOUTS:
        yield f"predict {layout}", partial(prepare_prediction, "predict", layout, row_count)
