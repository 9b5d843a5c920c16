"""Applies a model to DATA, a few megabytes at a time, and scores it if DATA has labels.

examples:
  tailsgd predict model.npz test.svm                      print the accuracy
  tailsgd predict model.npz test.svm -o predictions.txt   and write one label a line
  zcat new.svm.gz | tailsgd predict model.npz - -o - --scores
"""

import argparse
import math
import warnings
from collections.abc import Iterator
from contextlib import nullcontext
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .. import _core
from ..data.arrays import as_labels, as_weights
from ..data.batches import Batch
from ..io.arrays import is_array_file, iter_row_slices, read_arrays
from ..io.compression import open_output
from ..io.models import read_any_model
from ..io.svmlight import BLOCK_BYTES, SvmlightFile
from ..io.text import format_table, resolve_input, resolve_output, track_read_progress
from ..models.linear import LinearModel, make_probabilistic_loss
from ..utils.validation import Floats
from . import common

_MAX_SCORE_COUNT = 2**22  # per batch, for any class count
_MIN_ROW_BYTES = 8  # of svmlight text, in practice
# The separators of str.splitlines.
_LINE_ESCAPES = {ord(c): ascii(c)[1:-1] for c in "\n\r\v\f\x1c\x1d\x1e\x85\u2028\u2029"}


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("model", metavar="MODEL", help="from tailsgd, or from liblinear-train")
    parser.add_argument("data", metavar="DATA", help="as for `tailsgd train`; labels are optional")
    parser.add_argument("-o", "--output", metavar="PREDICTIONS", help="or - for standard output")
    output_options = parser.add_mutually_exclusive_group()
    output_options.add_argument("--scores", action="store_true", help="write w.x + b, not labels")
    output_options.add_argument(
        "--probabilities",
        action="store_true",
        help="write each class's probability (log_loss and modified_huber)",
    )
    common.add_data_options(parser, base_default="as in the model's training file")
    parser.add_argument(
        "--labelled",
        action=argparse.BooleanOptionalAction,
        help="whether each line starts with a label (default: as the first lines suggest)",
    )
    parser.add_argument("--jobs", type=int, metavar="N", help="threads (default: every core)")
    common.add_json_option(parser)


def run(arguments: argparse.Namespace) -> None:
    output = arguments.output
    if output is not None:
        common.check_output(output, [arguments.model, arguments.data, arguments.labels])
    elif arguments.scores or arguments.probabilities:
        raise ValueError("--scores and --probabilities require -o FILE or -o -")
    if arguments.model == arguments.data == "-":
        raise ValueError("MODEL and DATA cannot both be standard input")
    model = read_any_model(resolve_input(arguments.model)).model
    if arguments.probabilities:
        make_probabilistic_loss(model.loss)  # rejects other losses before any data is read
    thread_count = common.resolve_reader_thread_count(arguments.jobs)
    metric = _Metric(model.classes)
    with nullcontext() if output is None else open_output(resolve_output(output)) as write:
        for X, y, weights in _iter_batches(arguments, model, thread_count):
            scores = model.compute_scores(X, thread_count)
            predictions: Any = scores if model.classes is None else _core.best_classes(scores)
            metric.add_batch(predictions, y, as_weights(weights, len(scores)))
            if write is None:
                if y is None:
                    raise ValueError("the data has no labels to score: ask for predictions with -o")
            elif arguments.probabilities:
                write(format_table(model.compute_probabilities(X, thread_count)))
            elif arguments.scores or model.classes is None:
                write(format_table(scores))
            else:
                write(b"".join(metric.class_lines.take(predictions).tolist()))
    common.print_report(arguments, *metric.make_report())


def _format_label(label: Any) -> bytes:
    """Return `label` as one line of UTF-8, with line separators and invalid bytes escaped."""
    if isinstance(label, bytes):
        label = label.decode(errors="backslashreplace")
    elif isinstance(label, float | np.floating) and float(label).is_integer():
        label = int(label)
    return str(label).translate(_LINE_ESCAPES).encode(errors="backslashreplace") + b"\n"


def _iter_batches(
    arguments: argparse.Namespace, model: LinearModel, thread_count: int
) -> Iterator[Batch]:
    model_count, feature_count = model.coef.shape
    max_row_count = _MAX_SCORE_COUNT // model_count
    if is_array_file(arguments.data):
        yield from iter_row_slices(read_arrays(arguments.data, arguments.labels), max_row_count)
        return
    common.reject_labels_option(arguments)
    index_base = model.index_base if arguments.base is None else arguments.base
    with track_read_progress([arguments.data]) as progress:
        file = SvmlightFile(
            arguments.data,
            index_base=1 if index_base is None else index_base,
            feature_count=feature_count,
            has_labels=arguments.labelled,
            thread_count=thread_count,
            progress=progress,
        )
        for batch in file.iter_batches(min(BLOCK_BYTES, max_row_count * _MIN_ROW_BYTES)):
            if index_base is None and file.has_index_zero:
                raise ValueError(
                    f"{file.name} has index 0, and the model was not trained on an svmlight file: "
                    "pass --zero-based if that is its first feature"
                )
            yield batch if file.has_labels else Batch(batch.X, None)
    if arguments.labelled is None and not file.has_labels:
        warnings.warn(
            f"{file.name} was read as having no labels; if its lines start with label:weight, "
            "pass --labelled",
            stacklevel=1,
        )


class _Metric:
    """The running weighted accuracy, or mean squared error if `classes` is None."""

    def __init__(self, classes: NDArray[Any] | None) -> None:
        self._row_count = self._unknown_count = 0
        self._total_weight = self._total = 0.0
        self._is_regression = classes is None
        if classes is not None:
            lines = [_format_label(label) for label in classes]
            if len(set(lines)) < len(lines):  # such as 1 and "1"
                lines = [_format_label(repr(label)) for label in classes.tolist()]
            self.class_lines = np.array(lines, object)
            # Python compares int with float exactly, which NumPy does not above 2**53.
            self._index_by_value = {label: index for index, label in enumerate(classes.tolist())}
            self._index_by_line = {line: index for index, line in enumerate(lines)}

    def add_batch(self, predictions: NDArray[Any], y: Any, weights: Floats | None) -> None:
        """`predictions` holds class indices, or the values of a regression."""
        self._row_count += len(predictions)
        if y is None:
            return
        if self._is_regression:
            terms = (predictions - as_labels(y, len(predictions))) ** 2
        else:
            labels = np.unique(y)
            indices = np.array([*map(self._find_class, labels)])[labels.searchsorted(y)]
            self._unknown_count += int((indices < 0).sum())
            terms = predictions == indices
        self._total_weight += len(y) if weights is None else float(weights.sum())
        self._total += float((terms if weights is None else terms * weights).sum())

    def _find_class(self, label: Any) -> int:
        """Return the index of the class that equals `label` or else has its text, or -1."""
        index = self._index_by_value.get(label.item())
        return self._index_by_line.get(_format_label(label), -1) if index is None else index

    def make_report(self) -> tuple[dict[str, Any], str]:
        fields: dict[str, Any] = {"rows": self._row_count}
        if self._total_weight == 0:
            return fields, f"predicted {self._row_count:,} rows"
        mean = self._total / self._total_weight
        if self._is_regression:
            text = f"root mean squared error {math.sqrt(mean):.6g} on {self._row_count:,} rows"
            return fields | {"rmse": math.sqrt(mean)}, text
        if self._unknown_count:
            classes = ", ".join(line[:-1].decode() for line in self.class_lines[:10])
            warnings.warn(
                f"{self._unknown_count:,} row(s) have a label that is none of the model's classes "
                f"({classes}), and count as errors",
                stacklevel=1,
            )
        count = f"{self._total:.12g}/{self._total_weight:.12g}"
        suffix = "" if self._total_weight == self._row_count else " by weight"
        return fields | {"accuracy": mean}, f"accuracy {mean:.2%} ({count}{suffix})"
