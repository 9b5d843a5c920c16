"""Fits a linear model, and reports its objective and a proven bound on the distance to the optimum.

examples:
  tailsgd train train.svm -o model.npz
  tailsgd train train.svm.bz2 -o model.npz -c 1 --tol 1e-6
  tailsgd train train.svm -o model.npz --epochs 10 --average suffix:0.5
  tailsgd train X.npy --labels y.npy -o model.npz --loss squared_error
  tailsgd train part-*.svm -o model.npz --stream --buffer 1G --checkpoint run.ckpt
  zcat huge.svm.gz | tailsgd train - -o model.npz --no-cache
"""

import argparse
import os
import time
import warnings
from itertools import chain
from typing import Any

import numpy as np

from ..data.batches import Batch
from ..data.labels import LabelOptions, as_label_array
from ..data.memory import MemorySource
from ..io import arrays
from ..io.atomic import remove_file
from ..io.model_file import SavedModel, write_model
from ..io.models import get_sgd_estimator_name
from ..io.streams import BatchStream
from ..io.svmlight import SvmlightFile
from ..io.text import resolve_output, track_read_progress
from ..objectives.objective import Objective
from ..solvers.base import DEFAULT_MAX_ITER, FitOptions
from ..training.fit import FitResult, fit_linear_model
from ..training.streams import DEFAULT_BUFFER_SIZE, StreamOptions, fit_batches
from ..utils.limits import check_model_memory
from . import common, train_options
from .train_options import configure as configure


def run(arguments: argparse.Namespace) -> None:
    start_time = time.perf_counter()
    objective, options = train_options.parse_settings(arguments)
    is_exact = options.solver == "exact"
    labels = LabelOptions(objective.loss.classifies, arguments.class_weight, is_exact)
    common.check_output(arguments.output, [*arguments.data, arguments.labels, arguments.checkpoint])
    if len(arguments.data) > 1 or not arrays.is_array_file(arguments.data[0]):
        common.reject_labels_option(arguments)
    if train_options.is_streamed(arguments):
        size = arguments.buffer or DEFAULT_BUFFER_SIZE
        cache = arguments.cache_dir or not arguments.no_cache
        settings = StreamOptions(labels, size, cache, arguments.checkpoint, arguments.classes)
        result = fit_batches(objective, _open_stream(arguments), options, settings)
    else:
        source = _read_source(arguments, labels)
        source.thread_count = options.thread_count
        result = fit_linear_model(objective, source, options)

    model = result.model
    is_from_text = model.index_base is not None
    if is_from_text and model.classes is not None and model.classes.dtype.kind == "f":
        model.classes = as_label_array([*map(int, model.classes)])  # as the file has them
    saved = _make_saved_model(arguments, objective, options, result)
    write_model(resolve_output(arguments.output), saved)
    if arguments.checkpoint:
        remove_file(arguments.checkpoint)
    if result.warning:
        message = result.warning.replace("max_iter", "--epochs")
        warnings.warn(message.replace("solver='auto'", "--solver auto"), stacklevel=1)
    common.print_report(arguments, *_make_report(result, time.perf_counter() - start_time))


def _read_labelled_arrays(name: str, labels: str | None) -> Batch:
    batch = arrays.read_arrays(name, labels)
    if batch.y is None:
        raise ValueError(f"{name} holds no labels y: give them with --labels FILE.npy")
    return batch


def _read_source(arguments: argparse.Namespace, labels: LabelOptions) -> MemorySource:
    (name,), thread_count = arguments.data, common.resolve_reader_thread_count(arguments.jobs)
    if arrays.is_array_file(name):
        batch = _read_labelled_arrays(name, arguments.labels)
        return MemorySource.from_arrays(*batch, labels, thread_count)
    with track_read_progress([name]) as progress:
        options = {"index_base": arguments.base, "dtype": arguments.dtype}
        file = SvmlightFile(name, thread_count=thread_count, progress=progress, **options)
        batch = file.read_all()
    if file.seems_unlabelled:
        notice = "the first pair of each line was read as label:weight, not as a feature"
        warnings.warn(f"{file.name}: {notice}", stacklevel=1)
    check_model_memory(batch.X.shape[1], 1)
    source = MemorySource.from_arrays(*batch, labels, thread_count)
    source.index_base = file.index_base
    return source


def _open_stream(arguments: argparse.Namespace) -> BatchStream:
    if any(map(arrays.is_array_file, arguments.data)):
        batches = (_read_labelled_arrays(name, arguments.labels) for name in arguments.data)
        return BatchStream(chain.from_iterable(map(arrays.iter_row_slices, batches)))
    thread_count = common.resolve_reader_thread_count(arguments.jobs)
    return BatchStream(arguments.data, arguments.base, arguments.dtype, thread_count)


def _make_saved_model(
    arguments: argparse.Namespace, objective: Objective, options: FitOptions, result: FitResult
) -> SavedModel:
    """With the estimator and parameters that `tailsgd.load` gives it."""
    classifies, is_exact = objective.loss.classifies, options.solver == "exact"
    params: dict[str, Any] = {"loss": arguments.loss, "fit_intercept": objective.fit_intercept}
    params |= {"tol": options.tol, "n_jobs": arguments.jobs}
    loss_parameter = "class_weight" if classifies else "epsilon"
    params[loss_parameter] = getattr(arguments, loss_parameter)
    if is_exact:
        params |= {"alpha": arguments.alpha} if arguments.C is None else {"C": arguments.C}
        params["max_iter"] = options.max_iter or DEFAULT_MAX_ITER
        return SavedModel(result.model, "LinearSVM" if classifies else "LinearSVR", params)
    params |= {"alpha": result.alphas[0], "solver": options.solver, "max_iter": options.max_iter}
    params |= {"average": options.average or "auto", "random_state": options.seed}
    attributes = {"t_": result.model.n_iter * result.row_count + 1.0}
    name = get_sgd_estimator_name(arguments.loss)
    return SavedModel(result.model, name, params, attributes=attributes)


def _make_report(result: FitResult, seconds: float) -> tuple[dict[str, Any], str]:
    model, alpha = result.model, result.alphas[0]
    model_count, feature_count = model.coef.shape
    classes = None
    if model.classes is not None:
        classes = [
            x if isinstance(x, int | float) else os.fsdecode(x) if isinstance(x, bytes) else str(x)
            for x in model.classes.tolist()
        ]
    fields = {
        "rows": result.row_count,
        "features": feature_count,
        "classes": classes,
        "index_base": model.index_base,
        "loss": model.loss,
        "alpha": alpha,
        "solver": model.solver,
        "epochs": model.n_iter,
        "objective": model.objective.squeeze().tolist(),
        "gap": model.gap.squeeze().tolist(),
        "status": model.status,
        "converged": model.status == "converged",
        "seconds": seconds,
    }
    task = "regression" if classes is None else f"{len(classes):,} classes"
    unit = ("epoch" if model.solver == "sgd" else "iteration") + "s" * (model.n_iter != 1)
    objective, gap = model.objective.sum(), model.gap.sum()
    summary = "objective and gap unknown (they need a second pass)"
    if not np.isnan(objective):
        percentage = f" ({100 * gap / objective:.2g}%)" if 0 <= gap < objective else ""
        summary = f"objective {objective:.6g}, gap {gap:.3g}{percentage}"
        summary += ", summed over the classes" if model_count > 1 else ""
    return fields, (
        f"{result.row_count:,} rows, {feature_count:,} features, {task}, "
        f"{model.loss} loss, alpha {alpha:.6g}\n{summary}, {model.n_iter:,} {unit}, "
        f"{seconds:.2f} s, solver {model.solver}, status {model.status}"
    )
