"""A source that is read a buffer at a time, while another thread fills the next buffer."""

import random
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from itertools import cycle
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ..utils.progress import open_progress_bar
from ..utils.validation import Floats
from .arrays import Rows
from .source import DataSource, Kernel, add_results

# A block takes one segment from each of this many equal ranges of the rows. So in data sorted by
# label, a class's fraction of any block is within about 1/128 of its fraction of the whole.
SEGMENTS_PER_BLOCK = 128


class BlockSource(DataSource):
    segment_starts: NDArray[np.int64]  # the first row of each segment
    block_count: int

    def read_block(self, spans: NDArray[np.int64], buffer_index: int) -> Rows:
        """The rows of these (begin, end) ranges, valid until the same buffer is filled again."""
        raise NotImplementedError

    def plan_blocks(self, seed: int | None, batch_size: int = 1) -> list[NDArray[np.int64]]:
        """Each block's ranges: in order if `seed` is None. All but the last hold whole batches."""
        edges = np.append(self.segment_starts // batch_size * batch_size, self.row_count)
        edges = edges[np.diff(edges, prepend=-1) > 0]
        spans = np.c_[edges[:-1], edges[1:]]
        block_count = min(self.block_count, len(spans))  # long rows make fewer, larger segments
        if seed is None or block_count == 1:
            return np.array_split(spans, block_count)
        firsts = np.arange(0, len(spans), block_count)
        generator = random.Random(seed)  # numpy.random is slow to import
        keys = generator.randbytes(4 * len(firsts) * block_count)
        order = np.frombuffer(keys, "<u4").reshape(len(firsts), -1).argsort(kind="stable")
        return [spans[segments[segments < len(spans)]] for segments in order.T + firsts]

    def visit_blocks(
        self, visit: Callable[[Rows], object], seed: int | None = None, batch_size: int = 1
    ) -> None:
        if self.rows is not None:
            visit(self.rows)
            return
        plan = self.plan_blocks(seed, batch_size)
        progress_bar = open_progress_bar(self.row_count, " rows", large=True)
        with ThreadPoolExecutor(1) as reader, progress_bar as advance:
            for rows in reader.map(self.read_block, plan, cycle((0, 1)), buffersize=1):
                visit(rows)
                advance(rows.matrix.rows, "")

    def map_reduce(self, kernel: Kernel, *arguments: Any) -> list[Floats]:
        totals: list[list[Floats]] = []

        def add_block(rows: Rows) -> None:
            totals[:] = [add_results(*totals, kernel(rows, *arguments))]

        self.visit_blocks(add_block)
        return totals[0]

    def get_sample(self) -> Rows:
        return self.rows or self.read_block(self.plan_blocks(0)[0], 0)
