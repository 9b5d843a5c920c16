"""The state of a streamed fit, kept so that a fit that was killed can resume."""

import time
import zlib
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

from ..data.arrays import get_arrays
from ..data.batches import Batch
from ..io import json_codec
from ..io.atomic import PathLike, check_writable
from ..io.model_file import read_archive, write_archive
from ..utils.state import State

_WORK_PER_SAVE = 20  # so that saving takes a twentieth of the time at most


class Checkpoint:
    """A file that is tied to a fit's settings and data. It never replaces another kind of file.

    `settings` starts with the result of `describe_settings`. The thread count may change, and so
    may a seed that was drawn at random: `seed` is the one to use.
    """

    def __init__(self, path: PathLike, settings: list[Any], has_random_seed: bool) -> None:
        check_writable(path)
        self._path, self._settings, self._next_save_time = path, settings, 0.0
        self.row_count = self._checksum = self.saved_row_count = 0
        json_codec.encode(settings)  # rejects code before any work
        if Path(path).exists():
            header, self._state = read_archive(path, lambda header, arrays: (header, arrays))
            if "checkpoint" not in header:
                raise ValueError(f"{path} is not a checkpoint, so it will not be replaced")
            encoded, self.saved_row_count, self._saved_checksum = header["checkpoint"]
            saved = json_codec.decode(encoded)
            for name in ("threads", "seed") if has_random_seed else ("threads",):
                settings[0][name] = saved[0][name]
            saved[0] = settings[0] | saved[0]  # format 1 lacks newer keys
            if json_codec.encode(saved) != json_codec.encode(settings):
                raise self._make_mismatch_error("settings")
        self.seed: int = settings[0]["seed"]

    def add_batch(self, batch: Batch) -> None:
        """Updates the CRC by which the checkpoint recognises its data."""
        labels = batch.y.astype(object).astype(str) if batch.y.dtype.hasobject else batch.y
        weights = () if batch.sample_weight is None else (batch.sample_weight,)
        for array in *get_arrays(batch.X), labels, *weights:
            content = np.ascontiguousarray(array).reshape(-1).view(np.uint8)
            self._checksum = zlib.crc32(content, self._checksum)
        self.row_count += batch.X.rows

    def load(self) -> State:
        """The saved state, which must come from exactly the batches so far. It is empty if new."""
        if not self.saved_row_count:
            return {}
        if (self.row_count, self._checksum) != (self.saved_row_count, self._saved_checksum):
            raise self._make_mismatch_error("data")
        return vars(self).pop("_state")

    def offer(self, get_state: Callable[[], State]) -> None:
        """Saves the state, unless the last save was too recent."""
        if (start_time := time.monotonic()) >= self._next_save_time:
            identity = [json_codec.encode(self._settings), self.row_count, self._checksum]
            write_archive(self._path, {"checkpoint": identity}, get_state())
            self._next_save_time = start_time + _WORK_PER_SAVE * (time.monotonic() - start_time)

    def _make_mismatch_error(self, cause: str) -> ValueError:
        return ValueError(
            f"{self._path} is the checkpoint of a fit with other {cause}: delete it to start afresh"
        )
