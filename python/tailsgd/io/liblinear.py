"""LIBLINEAR's model text: a header, the line `w`, and then a line of weights for each feature."""

import io
import warnings
from collections.abc import Iterator
from itertools import chain
from typing import BinaryIO

import numpy as np
from numpy.typing import NDArray

from ..models.linear import LinearModel
from ..utils.validation import Floats
from .atomic import PathLike
from .compression import get_source_name, open_output
from .text import format_table, resolve_output

# Each of LIBLINEAR's solvers, with its loss. Only the kind of prediction depends on the solver.
_LOSSES = {
    "L2R_L1LOSS_SVC_DUAL": "hinge",
    "MCSVM_CS": "hinge",
    "L2R_L2LOSS_SVC": "squared_hinge",
    "L2R_L2LOSS_SVC_DUAL": "squared_hinge",
    "L1R_L2LOSS_SVC": "squared_hinge",
    "L2R_LR": "log_loss",
    "L2R_LR_DUAL": "log_loss",
    "L1R_LR": "log_loss",
    "L2R_L2LOSS_SVR": "squared_error",
    "L2R_L2LOSS_SVR_DUAL": "squared_error",
    "L2R_L1LOSS_SVR_DUAL": "epsilon_insensitive",
}
_NEAREST_LOSSES = {"modified_huber": "squared_hinge", "huber": "squared_error"}
_HEADER_KEYS = ("solver_type", "nr_class", "label", "nr_feature", "bias")
_MAX_INT32 = 2**31 - 1
_WRITE_BLOCK_WEIGHTS = 2**16


def is_liblinear(head: bytes) -> bool:
    """Return whether a file that starts with `head` is a LIBLINEAR model, in any encoding."""
    first_word = head[:1024].translate(None, b"\0\xef\xbb\xbf\xfe\xff").lstrip()
    return first_word.startswith(tuple(key.encode() for key in _HEADER_KEYS))


def write_liblinear(model: LinearModel, path: PathLike) -> None:
    """Write `model` to `path`, so that `liblinear-predict` makes the same predictions."""
    loss = _NEAREST_LOSSES.get(model.loss, model.loss)
    header = [f"solver_type {next(name for name in _LOSSES if _LOSSES[name] == loss)}"]
    if model.classes is None:
        header.append("nr_class 2")
    else:
        labels = _check_integer_labels(model.classes.tolist())
        labels = labels[::-1] if len(labels) == 2 else labels  # a positive score means the first
        header += [f"nr_class {len(labels)}", f"label {' '.join(map(str, labels))}"]
    model_count, feature_count = model.coef.shape
    if feature_count >= _MAX_INT32:
        raise ValueError(f"LIBLINEAR cannot represent a model of {feature_count:,} features")
    has_bias = bool(model.intercept.any())
    header += [f"nr_feature {feature_count}", f"bias {1 if has_bias else -1}", "w\n"]
    if model.index_base == 0:
        warnings.warn(
            "this model was trained on indices from 0, and LIBLINEAR's start at 1: "
            "add 1 to each index of the data that you give it",
            stacklevel=3,
        )
    with open_output(resolve_output(path)) as write:
        write("\n".join(header).encode())
        step = _WRITE_BLOCK_WEIGHTS // model_count + 1
        for begin in range(0, feature_count, step):
            write(format_table(model.coef[:, begin : begin + step].T))
        if has_bias:
            write(format_table(model.intercept[None]))


def _check_integer_labels(labels: list[object]) -> list[int]:
    integers = [int(x) for x in labels if isinstance(x, int | float) and x == int(x)]
    if len(integers) < len(labels) or max(map(abs, integers)) > _MAX_INT32:
        raise ValueError(f"LIBLINEAR's labels are 32-bit integers, but these are {labels[:5]}")
    return integers


def read_liblinear(file: BinaryIO) -> LinearModel:
    """Read from `file` a model with sorted classes that predicts what `liblinear-predict` does."""
    content = file.read()
    try:
        if b"\0" in content:
            raise ValueError("it has null bytes, so it is corrupt or UTF-16; expected ASCII text")
        if not content[-1:].isspace():
            raise ValueError("its last line has no newline, so it may be truncated")
        lines = io.TextIOWrapper(io.BytesIO(content), "utf-8-sig")
        return _parse_model(_parse_header(lines), lines)
    except (ValueError, OverflowError) as error:
        name = get_source_name(file)
        raise ValueError(f"{name} is not a usable LIBLINEAR model: {error}") from None


def _parse_header(lines: Iterator[str]) -> dict[str, str]:
    header: dict[str, str] = {}
    for line_number, line in enumerate(lines, 1):
        match line.split():
            case ["w"]:
                return header
            case [key, *values]:
                if key not in _HEADER_KEYS or key in header:
                    raise ValueError(f"line {line_number}: {key[:40]!r} is unknown or repeated")
                header[key] = " ".join(values)
    raise ValueError("it is truncated before the line 'w'")


def _parse_model(header: dict[str, str], lines: Iterator[str]) -> LinearModel:
    solver = header.get("solver_type", "")
    if solver not in _LOSSES:
        raise ValueError(f"solver_type {solver[:40]!r} is unknown")
    is_regression = "SVR" in solver
    if missing := set(_HEADER_KEYS) - set(header) - ({"label"} if is_regression else set()):
        raise ValueError(f"its header lacks {min(missing)}")
    feature_count, bias = int(header["nr_feature"]), float(header["bias"])
    if feature_count < 1 or not np.isfinite(bias):
        raise ValueError("nr_feature must be positive, and bias finite")
    labels, model_count = None, 1
    if not is_regression:
        labels = np.array([int(word) for word in header["label"].split()], np.int64)
        if not 2 <= len(np.unique(labels)) == len(labels) == int(header["nr_class"]):
            raise ValueError("it needs nr_class distinct labels, and at least two")
        model_count = 1 if len(labels) == 2 else len(labels)

    shape = (feature_count + (bias >= 0), max(model_count, 2 if solver == "MCSVM_CS" else 1))
    if (first_line := next(filter(str.strip, lines), None)) is None:
        raise ValueError("it is truncated: it has no weights")
    table = np.loadtxt(chain([first_line], lines), ndmin=2, comments=None)
    if table.shape != shape:
        raise ValueError(f"its weights have shape {table.shape}, and its header says {shape}")
    with np.errstate(all="ignore"):
        intercept = bias * table[-1, :model_count] if bias >= 0 else np.zeros(model_count)
    if not (np.isfinite(table).all() and np.isfinite(intercept).all()):
        raise ValueError("a weight is not finite")
    coef = table[:feature_count, :model_count].T
    if labels is not None:
        coef, intercept = _sort_classes(labels, coef, intercept)
        labels.sort()
    return LinearModel(np.ascontiguousarray(coef), intercept, _LOSSES[solver], labels, index_base=1)


def _sort_classes(labels: NDArray[np.int64], coef: Floats, intercept: Floats) -> tuple[Floats, ...]:
    """Return `coef` and `intercept` for the sorted labels.

    LIBLINEAR breaks ties, as on an empty row with no bias, by the order of `labels`. Offsets of a
    few ulps in the intercept preserve that order.
    """
    order = np.argsort(labels)
    if (np.diff(order) == (-1 if len(labels) == 2 else 1)).all():
        return coef, intercept
    ulp = max(np.spacing(np.abs(intercept).max()), np.finfo(float).smallest_normal)
    if len(labels) == 2:
        return -coef, ulp - intercept
    return coef[order], intercept[order] - ulp * order
