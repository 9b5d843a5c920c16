"""The source of rows that stay on a Dask cluster's workers.

Each task is a pure function of its shard, so Dask can run it again anywhere if a worker dies.
"""

import copy
import warnings
from collections import ChainMap, defaultdict
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import distributed

from ..data.coordinates import Coordinates, Origin
from ..data.labels import LabelCounter, LabelEncoding, LabelOptions
from ..data.source import DataSource, Kernel, add_results
from ..utils.validation import Floats
from . import shards

_FAN_IN = 8  # of the tree of sums, so that no machine receives from every worker


class DaskSource(DataSource):
    is_local = False

    def __init__(
        self,
        client: Any,
        batches: Sequence[Any],
        options: LabelOptions,
        infers_index_base: bool = False,
    ) -> None:
        """`batches` are futures. `infers_index_base` drops column 0 if no shard uses it."""
        self._client, self._shards = client, batches
        found = client.gather(self._map(shards.compute_shard_statistics, options.classifies))
        self._shards = [shard for shard, summary in zip(batches, found, strict=True) if summary]
        if not (summaries := list(filter(None, found))):
            raise ValueError("there are no rows to fit")
        self.feature_names = summaries[0].feature_names
        if any(summary.feature_names != self.feature_names for summary in summaries):
            raise ValueError("the partitions' feature names must be equal, and in the same order")
        width = max(summary.feature_count for summary in summaries)
        uses_zero = any(summary.uses_column_zero for summary in summaries)
        skipped_count = int(infers_index_base and width > 1 and not uses_zero)
        self.index_base = skipped_count if infers_index_base else None
        self.row_count = sum(summary.row_count for summary in summaries)
        self.feature_count = width = width - skipped_count
        self.encoding, counter = LabelEncoding(), LabelCounter()
        if options.classifies:
            for summary in summaries:
                counter.add(summary.labels, len(summary.labels), summary.label_weights)
            self.encoding = counter.plan_encoding(options)[0]
        self._shards = self._map(shards.encode_shard, self.encoding, width, skipped_count)
        self.total_weight = self.statistics.total_weight
        if self.total_weight == 0:
            raise ValueError("the weights are all zero")

    def transform(self, *, centers: bool, drops_columns: bool) -> DaskSource:
        if centers:
            sample = self._client.gather(self._map(shards.sample_shard, self.row_count))
            if origin := Origin.estimate(shards.concatenate_shards(sample), self.is_regression):
                source = copy.copy(self)
                source.coordinates = Coordinates(origin)
                source._shards = self._map(shards.center_shard, origin)
                del source.statistics
                return source
        return self

    def map_reduce(self, kernel: Kernel, *arguments: Any) -> list[Floats]:
        """Each worker adds the results of its own shards, so it sends only one."""
        groups = [[*own.values()] for own in self._submit(shards.run_kernel, (kernel, arguments))]
        submit = partial(self._client.submit, add_results, pure=False)
        while True:
            sums = [submit(*terms) if len(terms) > 1 else terms[0] for terms in groups]
            if len(sums) == 1:
                return self._client.gather(sums[0])
            groups = [sums[first : first + _FAN_IN] for first in range(0, len(sums), _FAN_IN)]

    def _map(self, function: Callable[..., Any], *arguments: Any) -> list[Any]:
        futures = ChainMap(*self._submit(function, arguments))
        return [futures[index] for index in range(len(futures))]

    def _submit(self, function: Callable[..., Any], arguments: Any) -> list[dict[int, Any]]:
        """For each worker, a task on each shard that it holds. The arguments are sent once."""
        client = self._client
        with warnings.catch_warnings():
            # Scattering, which Dask suggests for large arguments, would not survive a lost worker.
            warnings.filterwarnings("ignore", "Sending large graph")
            call = shards.Call(function, arguments)
            shared = client.submit(shards.Call.get_self, call, pure=False)
        with client.as_current():
            distributed.wait(self._shards)
        holders, indices_by_worker = client.who_has(self._shards), defaultdict(list)
        for index, shard in enumerate(self._shards):
            indices_by_worker[min(holders.get(shard.key, ()), default=None)].append(index)
        tasks = []
        for worker, indices in indices_by_worker.items():
            placement = {"workers": [worker], "allow_other_workers": True} if worker else {}
            columns = [shared] * len(indices), [self._shards[k] for k in indices]
            futures = client.map(shards.Call.run, *columns, pure=False, **placement)
            tasks.append(dict(zip(indices, futures, strict=True)))
        return tasks
