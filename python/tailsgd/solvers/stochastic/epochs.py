"""The order in which an epoch visits a source's rows, and the lengths of the rounds of epochs."""

from collections.abc import Sequence

from ... import _core
from ...data.arrays import Rows
from ...data.blocks import BlockSource
from ...data.source import DataSource
from ...data.statistics import DataStatistics
from ..base import FitOptions
from .row_order import is_shuffled

EPOCHS_WITHOUT_TOL = 1000  # scikit-learn's default max_iter

_ROW_OVERHEAD, _EPOCH_OVERHEAD = 32, 8000  # fixed costs, counted in entries
_BUDGET_ENTRIES = 5e9  # a few seconds, for each model
_MIN_BUDGET_EPOCHS = 512
_FIRST_ROUND_ENTRIES = 2e6  # about a millisecond: a shorter round would be all overhead
_FIRST_ROUND_EPOCHS = 4
_MIN_STREAMED_ENTRIES = 10**6  # fewer stay in cache, where the order costs little


def count_epoch_entries(statistics: DataStatistics) -> float:
    return statistics.row_count * (statistics.row_nonzero_count + _ROW_OVERHEAD) + _EPOCH_OVERHEAD


def plan_round_ends(
    statistics: DataStatistics, options: FitOptions, starts_short: bool
) -> list[int]:
    """Rounds double in length, so that each has a known horizon. The last ends at the budget."""
    if options.tol is None and not starts_short:
        # A long fit learns from short rounds how large its steps can be.
        ends = [options.max_iter or EPOCHS_WITHOUT_TOL]
        while ends[-1] >= 64 and options.schedule is None:
            ends.append(ends[-1] // 16)
        return ends[::-1]
    entries = count_epoch_entries(statistics)
    affordable_count = int(max(_BUDGET_ENTRIES / entries, _MIN_BUDGET_EPOCHS))
    budget = options.max_iter or 1 << affordable_count.bit_length() - 1
    first_length = max(min(_FIRST_ROUND_ENTRIES / entries, budget / 16), _FIRST_ROUND_EPOCHS)
    ends = [budget]
    while ends[-1] >= 2 * (1 if starts_short else first_length):
        ends.append(ends[-1] // 2)
    return ends[::-1]


class BlockEpochs:
    """The runs outlive each block, so their averages and tangents stay exact."""

    replica_count = 1

    def __init__(
        self,
        source: DataSource,
        statistics: DataStatistics,
        options: FitOptions,
        batch_size: int,
        model_count: int,
    ) -> None:
        self._source, self._options, self._batch_size = source, options, batch_size
        self._sampling, self._mean_weight = options.sampling, statistics.mean_weight
        self._thread_count = options.thread_count
        self.steps_per_epoch = -(-source.row_count // batch_size)

    def advance(self, runs: Sequence[_core.sgd.LinearRun], epochs: range) -> None:
        def visit(rows: Rows) -> None:
            # The engine shuffles each epoch of its rows anew, and the step count never repeats.
            visits = self._make_visits(runs[0].steps % 2**24, rows.matrix.rows)
            _core.sgd.advance(runs, rows.native, [visits] * len(runs), 1, self._thread_count)

        assert isinstance(self._source, BlockSource)
        for epoch in epochs:
            seed = self._options.seed + (epoch << 64) if self._options.shuffle else None
            self._source.visit_blocks(visit, seed, self._batch_size)

    def _make_visits(self, epoch: int, row_count: int, min_step_count: int = 0) -> _core.sgd.Visits:
        order = self._sampling, self._options.seed, self._mean_weight
        return _core.sgd.Visits(epoch * row_count, row_count, *order, min_step_count)


class MemoryEpochs(BlockEpochs):
    """A single large model has a replica on each thread. The replicas split each epoch's rows, and
    are averaged as often as that stays cheap."""

    def __init__(
        self,
        source: DataSource,
        statistics: DataStatistics,
        options: FitOptions,
        batch_size: int,
        model_count: int,
    ) -> None:
        super().__init__(source, statistics, options, batch_size, model_count)
        rows, entry_count = source.get_sample(), statistics.nonzero_count
        self._data = rows.native
        may_stream = entry_count >= _MIN_STREAMED_ENTRIES and self._sampling == "mirrored"
        if may_stream and is_shuffled(rows):
            self._sampling = "streaming"
        # The work between two synchronisations, in entries, must dwarf their O(d) cost.
        batch_entry_count = batch_size * statistics.row_nonzero_count
        interval = max(100_000, 12 * source.feature_count, 4 * batch_entry_count)
        interval_count = int(entry_count / interval)
        if model_count == 1:
            max_count = min(self._thread_count, interval_count // 2, entry_count // 1_000_000)
            self.replica_count = max(max_count, 1)
        self._sync_count = 1 if self.replica_count == 1 else interval_count // self.replica_count
        rows_per_step = self.replica_count * self._sync_count * batch_size
        self._interval_steps = -(-source.row_count // rows_per_step)
        self.steps_per_epoch = self._sync_count * self._interval_steps

    def advance(self, runs: Sequence[_core.sgd.LinearRun], epochs: range) -> None:
        for epoch in epochs if self.replica_count > 1 else epochs[:1]:
            visits = self._make_visits(epoch, self._source.row_count, self._interval_steps)
            if self.replica_count > 1:
                _core.sgd.advance_replicas(runs, self._data, visits, self._sync_count)
            else:
                all_visits = [visits] * len(runs)
                _core.sgd.advance(runs, self._data, all_visits, len(epochs), self._thread_count)
