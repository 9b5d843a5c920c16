"""The label encoder: from y and class weights to the targets of one-against-the-rest models."""

import contextlib
import functools
import numbers
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from .. import _core
from ..utils.validation import Floats, check_number, check_unmasked
from .arrays import Rows, as_labels, as_weights

MAX_CLASS_COUNT = 65_536
_MAX_EXACT_INTEGER = 2**53  # larger integers would collide as doubles


def as_label_array(y: Any) -> NDArray[Any]:
    """y as an array, without the conversions that would split, round or stringify a label."""
    check_unmasked("y", y)
    if isinstance(y, list | tuple) and y:
        types = set(map(type, y))
        is_mixed = types & {tuple, frozenset} or (len(types) > 1 and types & {str, bytes})
        may_round = not is_mixed and int in types and np.asarray(y).dtype.kind == "f"
        if is_mixed or (may_round and np.asarray(y).tolist() != list(y)):
            return np.fromiter(y, object, len(y))
    return np.asarray(y)


@dataclass(frozen=True, eq=False)
class Classes:
    """The user's distinct labels, and the increasing codes that represent them in `Rows.labels`."""

    labels: NDArray[Any]
    codes: Floats

    @classmethod
    def from_labels(cls, labels: NDArray[Any]) -> Classes:
        """Small numbers are their own codes, so that y is read in place."""
        if len(labels) > MAX_CLASS_COUNT:
            raise ValueError(f"y has more than {MAX_CLASS_COUNT:,} classes, which is the limit")
        values = labels.tolist() if labels.dtype.kind in "fOTMm" else []
        if labels.dtype.kind in "fO" and all(isinstance(x, numbers.Number) for x in values):  # noqa: SIM102
            if any(value % 1 != 0 for value in values):
                raise ValueError(
                    "Unknown label type: continuous. y holds numbers that are not whole, which "
                    "suggests a regression loss such as squared_error; classes are integers or text"
                )
        codes = labels if _are_own_codes(labels) else np.arange(len(labels))
        return cls(labels, codes.astype(np.float64))

    @functools.cached_property
    def _own_codes(self) -> set[float]:
        return set(self.codes.tolist()) if _are_own_codes(self.labels) else set()

    def encode(self, y: Any, row_count: int) -> NDArray[Any]:
        """The code of each label in y, which must be among the classes."""
        if isinstance(y, np.ndarray) and y.dtype.kind in "biuf" and self._own_codes:
            values = as_labels(y, row_count)
            distinct = _core.distinct_labels(values, len(self.codes))
            if distinct and self._own_codes.issuperset(distinct):
                return values
        found, codes = find_classes(y, row_count)
        known = dict(zip(self.labels.tolist(), self.codes.tolist(), strict=True))
        if unknown := [label for label in found.labels.tolist() if label not in known]:
            raise ValueError(f"y has labels that are not among the classes: {unknown[:5]}")
        own = [known[label] for label in found.labels.tolist()]
        return codes if own == found.codes.tolist() else np.array(own)[found.get_indices(codes)]

    def get_indices(self, codes: NDArray[Any]) -> NDArray[np.intp]:
        return np.searchsorted(self.codes, codes)


def _are_own_codes(labels: NDArray[Any]) -> bool:
    return labels.dtype.kind in "biuf" and np.abs(labels.astype(float)).max() < _MAX_EXACT_INTEGER


def find_classes(y: Any, row_count: int) -> tuple[Classes, NDArray[Any]]:
    """The classes, sorted if they can be ordered, and each row's code."""
    labels = as_label_array(y)
    if labels.shape != (row_count,):
        raise ValueError(
            f"X has {row_count} rows, so y must have shape ({row_count},), not {labels.shape}"
        )
    if labels.dtype.kind in "biufc":
        values = as_labels(labels, row_count)
        distinct = _core.distinct_labels(values, MAX_CLASS_COUNT)
        if distinct is not None and max(-distinct[0], distinct[-1]) < _MAX_EXACT_INTEGER:
            return Classes.from_labels(np.array(distinct).astype(labels.dtype)), values
    if labels.dtype.kind not in "OTMm":  # only those types have a missing value
        found, indices = np.unique(labels, return_inverse=True)
        return Classes.from_labels(found), indices

    items = list(labels) if labels.dtype.kind in "Mm" else labels.tolist()
    ordered = list(dict.fromkeys(items))
    if any(x is None or repr(x) == "<NA>" or x != x for x in ordered):
        raise ValueError("y has missing labels (None, NaN, NaT or NA)")
    with contextlib.suppress(TypeError):  # labels that cannot be ordered keep their first order
        ordered = sorted(ordered)
    index_of = {label: index for index, label in enumerate(ordered)}
    indices = np.fromiter(map(index_of.__getitem__, items), np.int32, row_count)
    distinct_labels = np.fromiter(ordered, object, len(ordered)).astype(labels.dtype)
    return Classes.from_labels(distinct_labels), indices


class LabelCounter:
    """Numbers the labels of several batches as they first appear, and sums the weight of each."""

    def __init__(self) -> None:
        self.weights: Floats = np.zeros(0)
        self._indices: dict[Any, int] = {}
        self._new_labels: list[NDArray[Any]] = []  # arrays keep the labels' dtype

    def add(self, y: Any, row_count: int, weights: Floats | None) -> NDArray[np.int32]:
        """Returns the number of each row's label."""
        found, codes = find_classes(y, row_count)
        known_count, index_of = len(self._indices), self._indices
        own = np.array([index_of.setdefault(x, len(index_of)) for x in found.labels.tolist()], "i4")
        if len(index_of) > known_count:
            self._new_labels.append(found.labels[own >= known_count])
        if len(index_of) > MAX_CLASS_COUNT:
            Classes.from_labels(self.get_labels())  # raises
        indices = own.take(found.get_indices(codes))
        self.weights = np.pad(self.weights, (0, len(index_of) - known_count))
        self.weights += np.bincount(indices, weights, len(index_of))
        return indices

    def get_labels(self) -> NDArray[Any]:
        with contextlib.suppress(TypeError):  # the batches' dtypes may have no common one
            if (labels := np.concatenate(self._new_labels)).tolist() == list(self._indices):
                return labels
        items = list(self._indices)
        if all(isinstance(item, int | float) for item in items):
            return as_label_array([*map(int, items)])
        return np.fromiter(items, object)

    def plan_encoding(self, options: LabelOptions) -> tuple[LabelEncoding, NDArray[Any]]:
        """The encoding, and the code of each number that `add` returned."""
        classes, codes = find_classes(self.get_labels(), len(self.weights))
        totals = np.bincount(classes.get_indices(codes), self.weights)
        return options.plan_encoding(classes, totals), codes


class Target(NamedTuple):
    """What a model predicts: the label itself, or +1 for one class and −1 for the rest."""

    positive_class: float | None = None
    positive_weight: float = 1.0  # multiplies the weights of that class's rows


@dataclass(frozen=True, eq=False)
class LabelEncoding:
    """The default is that of regression."""

    classes: Classes | None = None  # all that occur
    labels: NDArray[Any] | None = None  # of those that have weight
    targets: tuple[Target, ...] = (Target(),)
    added_weights: tuple[float, ...] = (0.0,)  # what each positive_weight adds to the total weight
    class_factors: Floats | None = None  # multiply the sample weights

    def make_rows(self, matrix: _core.Matrix, y: Any, weights: Floats | None) -> Rows:
        if self.classes is None:
            return Rows(matrix, as_labels(y, matrix.rows), weights)
        return self.apply_class_weights(Rows(matrix, self.classes.encode(y, matrix.rows), weights))

    def apply_class_weights(self, rows: Rows) -> Rows:
        if self.classes is None or self.class_factors is None:
            return rows
        factors = self.class_factors[self.classes.get_indices(rows.labels)]
        with np.errstate(over="ignore"):
            weights = factors if rows.weights is None else factors * rows.weights
        return Rows(rows.matrix, rows.labels, as_weights(weights, len(weights)))


@dataclass(frozen=True)
class LabelOptions:
    """`weighs_only_positives` gives LIBLINEAR's multiclass `class_weight`: a class's weight
    applies only in the model where it is positive."""

    classifies: bool
    class_weight: Any = None
    weighs_only_positives: bool = False

    def plan_encoding(self, classes: Classes, totals: Floats | None = None) -> LabelEncoding:
        """`totals` is each class's sum of sample weights. A class with no weight gets no model."""
        factors = self._compute_class_factors(classes, totals)
        labels, codes = classes.labels, classes.codes
        if totals is not None:
            kept = (totals if factors is None else factors * (totals > 0)) > 0
            if not kept.any():
                raise ValueError("the weights are all zero")
            labels, codes = labels[kept], codes[kept]
        if len(labels) < 2:
            raise ValueError(
                f"y has only one class with any weight ({labels.tolist()}), and a classifier "
                "needs at least 2 classes"
            )
        is_one_sided = self.weighs_only_positives and len(codes) > 2
        if is_one_sided and factors is not None and totals is not None:
            targets = tuple(map(Target, codes.tolist(), factors[kept].tolist(), strict=True))
            added_weights = tuple(((factors - 1) * totals)[kept].tolist())
            mask = None if kept.all() else 1.0 * kept
            return LabelEncoding(classes, labels, targets, added_weights, mask)
        targets = tuple(map(Target, codes.tolist()[len(codes) == 2 :]))  # one model for 2 classes
        return LabelEncoding(classes, labels, targets, (0.0,) * len(targets), factors)

    def _compute_class_factors(self, classes: Classes, totals: Floats | None) -> Floats | None:
        class_weight = self.class_weight
        if class_weight is None:
            return None
        if isinstance(class_weight, Mapping):
            labels = classes.labels.tolist()
            unknown = set(class_weight) - set(labels)
            if unknown and set(labels) - set(class_weight):  # a typo, not a fold that lacks a class
                raise ValueError(
                    f"class_weight names {list(unknown)}, but the classes are {labels}"
                )
            values = (class_weight.get(label, 1) for label in labels)
            return np.array([check_number("a class weight", x, minimum=0) for x in values])
        if not isinstance(class_weight, str) or class_weight != "balanced":
            raise ValueError(
                f"class_weight must be None, 'balanced' or a dict, not {class_weight!r}"
            )
        if totals is None:
            raise ValueError("class_weight='balanced' needs all of y: one pass can take a dict")
        mean_total = totals.sum() / max(int(np.count_nonzero(totals)), 1)
        return mean_total / np.where(totals > 0, totals, np.inf)
