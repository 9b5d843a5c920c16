"""Line-oriented input and output, with "-" for the standard streams."""

import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from io import BufferedReader
from pathlib import Path
from typing import Any

from .. import _core
from ..utils.progress import open_progress_bar
from ..utils.validation import Floats
from .atomic import PathLike
from .compression import Progress, Source, get_source_name, is_path

MAX_LINE_BYTES = 2**28  # a dense row of ten million features at full precision


def resolve_input(source: Source) -> Source:
    return sys.stdin.buffer if source == "-" else source


def resolve_output(path: PathLike) -> PathLike:
    return "/dev/stdout" if path == "-" else path


def format_table(table: Floats) -> bytes:
    """Return one line per row or entry of `table`, with the shortest digits that round-trip."""
    return _core.svmlight.format_table(table, table.size // len(table))


@contextmanager
def track_read_progress(sources: Sequence[Any]) -> Iterator[Progress]:
    """Show a progress bar for reading `sources`. A missing file raises here, before any work."""
    files = [Path(source) for source in sources if is_path(resolve_input(source))]
    sizes = [file.stat().st_size for file in files]
    has_total = len(files) == len(sources) and all(file.is_file() for file in files)
    with open_progress_bar(sum(sizes) if has_total else None, "B", large=True) as advance:
        yield lambda byte_count: advance(byte_count, "")


def iter_line_blocks(file: BufferedReader, block_bytes: int) -> Iterator[memoryview]:
    """Yield blocks of whole lines, of about `block_bytes`. Each is overwritten by the next."""
    buffer, size = bytearray(min(block_bytes, 2**16)), 0  # small files need no large allocation
    while (size := size + file.readinto(memoryview(buffer)[size:])) == len(buffer):
        # A final CR may be the first half of a CRLF.
        end = buffer.rfind(b"\n") + 1 or buffer.rfind(b"\r", 0, -1) + 1
        if end and size >= block_bytes:
            yield memoryview(buffer)[:end]
            size -= end
            buffer[:size] = buffer[end:]
        elif size >= MAX_LINE_BYTES:
            limit = f"the limit of {MAX_LINE_BYTES >> 20} MiB"
            raise ValueError(f"{get_source_name(file)}: a line is longer than {limit}")
        else:
            buffer = buffer + bytes(min(3 * size, MAX_LINE_BYTES - size))
    yield memoryview(buffer)[:size]
