"""Fits on batches that can be read only once: through a cache on disk, or in a single pass."""

import re
import time
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass, replace
from typing import Any

from ..data.batches import Batch
from ..data.blocks import SEGMENTS_PER_BLOCK
from ..data.cache import RowCache
from ..data.disk import DiskSource
from ..data.labels import LabelEncoding, LabelOptions, as_label_array, find_classes
from ..data.source import DataSource
from ..domains import Unconstrained
from ..io.atomic import PathLike
from ..io.streams import BatchStream
from ..models.linear import LinearModel
from ..objectives.objective import Objective
from ..solvers.base import DEFAULT_SGD_TOL, FitOptions, Start, Status
from ..utils.validation import check_integer
from .checkpoint import Checkpoint
from .fit import FitResult, fit_linear_model
from .online import OnlineLearner
from .settings import describe_settings
from .tracker import Callback, Progress

DEFAULT_BUFFER_SIZE = "32M"
_MIN_BUFFER_BYTES = 2**12
_CLASSES_ADVICE = "One pass with no cache must know each class from the start: list the classes"


@dataclass(frozen=True)
class StreamOptions:
    """`cache` is a directory, True for the system's temporary one, or False for a single pass."""

    labels: LabelOptions
    buffer_size: int | str = DEFAULT_BUFFER_SIZE
    cache: bool | PathLike = True
    checkpoint: PathLike | None = None
    classes: Any = None
    has_random_seed: bool = False


def parse_byte_count(size: int | str) -> int:
    """A number of bytes, or text such as "64M" or "1.5GB", whose units are powers of 1024."""
    if isinstance(size, str):
        if not (match := re.fullmatch(r"(\d+\.?\d*) *([KMGT]?)(?:I?B)?", size.strip().upper())):
            raise ValueError(f"the buffer's size must be such as 64M or 2G, not {size!r}")
        size = int(float(match[1]) * 1024 ** " KMGT".index(match[2] or " "))
    return check_integer("the buffer's size in bytes", size, minimum=_MIN_BUFFER_BYTES)


def fit_batches(
    objective: Objective,
    stream: BatchStream,
    options: FitOptions,
    settings: StreamOptions,
    callback: Callback | None = None,
    make_start: Callable[[DataSource], Start] = lambda _: Start(),
) -> FitResult:
    """The caller removes the checkpoint, once the model is safe."""
    buffer_bytes, is_single_pass = parse_byte_count(settings.buffer_size), settings.cache is False
    if settings.classes is not None and not is_single_pass:
        raise ValueError("only one pass with no cache takes classes; a cached fit finds them all")
    checkpoint = None
    if settings.checkpoint is not None:
        decisive: list[Any] = [describe_settings(objective, options), is_single_pass, buffer_bytes]
        decisive += settings.classes, settings.labels.class_weight, objective.penalties[0].C
        checkpoint = Checkpoint(settings.checkpoint, decisive, settings.has_random_seed)
        options = replace(options, seed=checkpoint.seed)
    if is_single_pass:
        return _SinglePass(objective, stream, options, settings, checkpoint, callback).run()

    directory = None if isinstance(settings.cache, bool) else settings.cache
    with RowCache.open(directory, buffer_bytes // (2 * SEGMENTS_PER_BLOCK)) as cache:  # two buffers
        source = DiskSource(cache, settings.labels, options.thread_count)
        _consume_batches(stream, checkpoint, source.append)
        source.finish(stream.unused_column_count)
        source.feature_names, source.index_base = stream.feature_names, stream.index_base
        start = make_start(source)
        return fit_linear_model(
            objective, source, options, start=start, callback=callback, checkpoint=checkpoint
        )


def _consume_batches(
    stream: BatchStream,
    checkpoint: Checkpoint | None,
    consume: Callable[[Batch], object],
    may_overlap: bool = True,
) -> None:
    """Stops once `consume` returns true. Text is parsed while another thread consumes a batch.

    A user's iterator may refill the same arrays, so it must wait for each batch to be consumed.
    """

    def consume_one(batch: Batch) -> object:
        if checkpoint:
            checkpoint.add_batch(batch)
        return consume(batch)

    if not (stream.is_text and may_overlap):
        any(map(consume_one, stream))
        return
    with ThreadPoolExecutor(1) as consumer:
        pending: Future[object] | None = None
        for batch in stream:  # only this thread can be interrupted, so it is the one that may block
            if pending:
                pending.result()
            pending = consumer.submit(consume_one, batch)
        if pending:
            pending.result()


@dataclass
class _SinglePass:
    """Trains on the batches in the order given. To resume, it reads past those that it has seen."""

    objective: Objective
    stream: BatchStream
    options: FitOptions
    settings: StreamOptions
    checkpoint: Checkpoint | None
    callback: Callback | None
    row_count: int = 0
    status: Status = Status.COMPLETED

    def run(self) -> FitResult:
        (penalty,), checkpoint = self.objective.penalties, self.checkpoint
        if self.options.solver == "exact":
            raise ValueError("the exact solvers need several passes, and so the cache")
        if self.options.max_iter not in (None, 1):
            raise ValueError("with no cache there is one pass: more epochs need the cache")
        if penalty.C is not None or isinstance(self.settings.labels.class_weight, str):
            raise ValueError(
                "C and balanced class weights depend on all the rows, which one pass with no cache "
                "knows too late: give alpha, or use the cache"
            )
        if self.stream.infers_index_base and not isinstance(self.objective.domain, Unconstrained):
            raise ValueError("one pass over a file within a domain needs zero_based=True or False")
        self._start_time = time.perf_counter()
        _consume_batches(self.stream, checkpoint, self._learn, may_overlap=self.callback is None)
        if checkpoint and self.row_count < checkpoint.saved_row_count:
            checkpoint.load()  # rejects a shorter stream
        if self._learner.statistics.total_weight == 0:
            raise ValueError("the weights are all zero")
        is_unproven = self.options.tol not in (None, DEFAULT_SGD_TOL)
        warning = "one pass proves no tol: a proof needs the cache" if is_unproven else None
        return FitResult(self._get_model(), self.row_count, [penalty.alpha], warning)

    def _get_model(self) -> LinearModel:
        model, stream = self._learner.get_model(), self.stream
        model = replace(model, coef=model.coef[:, stream.unused_column_count :].copy())
        model.classes, model.status = self._encoding.labels, self.status.value
        model.feature_names, model.index_base = stream.feature_names, stream.index_base
        return model

    def _learn(self, batch: Batch) -> bool:
        if self.row_count == 0:
            self._encoding = self._plan_encoding(batch)
            positive_classes = [target.positive_class for target in self._encoding.targets]
            self._learner = OnlineLearner(self.objective, self.options, positive_classes, 0)
        checkpoint, earlier_count = self.checkpoint, self.row_count
        self.row_count += batch.X.rows
        if checkpoint and earlier_count < checkpoint.saved_row_count:
            if self.row_count >= checkpoint.saved_row_count:
                settings = self.objective, self.options, self._learner.positive_classes
                self._learner = OnlineLearner.from_state(*settings, checkpoint.load())
            return False
        try:
            rows = self._encoding.make_rows(*batch)
        except ValueError as error:
            raise (
                ValueError(f"{error}. {_CLASSES_ADVICE}") if "among" in str(error) else error
            ) from None
        self._learner.update(rows)
        if checkpoint:
            checkpoint.offer(self._learner.get_state)
        if self.callback:
            model, seconds = self._get_model(), time.perf_counter() - self._start_time
            weights = model.coef, model.intercept.copy()
            if self.callback(Progress(1, seconds, model.objective, model.gap, *weights)):
                self.status = Status.CALLBACK
        return self.status == Status.CALLBACK

    def _plan_encoding(self, batch: Batch) -> LabelEncoding:
        if not self.settings.labels.classifies:
            return LabelEncoding()
        given = self.settings.classes
        labels = batch.y if given is None else as_label_array(list(given))
        classes = find_classes(labels, len(labels))[0]
        if given is None and len(classes.labels) < 2:
            raise ValueError(f"the first rows are all of one class. {_CLASSES_ADVICE}")
        return self.settings.labels.plan_encoding(classes)
