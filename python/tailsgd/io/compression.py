"""Transparent gzip, bzip2, xz and Zstandard, for files and pipes.

`bz2.open` and `lzma.open` ignore a corrupt later stream as trailing data, so this module drives
the decompressors itself.
"""

import io
import os
import re
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from itertools import islice
from pathlib import Path
from typing import Any, BinaryIO, NamedTuple
lazy import bz2
lazy import lzma
lazy from compression import zstd

from .atomic import PathLike, atomic_write

type Source = PathLike | BinaryIO
type Progress = Callable[[int], Any]

_CHUNK_BYTES = 2**17
_LOOKAHEAD_CHUNK_COUNT = 512  # searched for a checksum error after a parse error
_GZIP_WBITS = 16 + zlib.MAX_WBITS  # a gzip header with no member name or time


class _Codec(NamedTuple):
    magic: bytes  # a regular expression
    make_compressor: Callable[[], Any]
    make_decompressor: Callable[[], Any]


_CODECS = {
    ".gz": _Codec(
        rb"\x1f\x8b",
        lambda: zlib.compressobj(wbits=_GZIP_WBITS),
        lambda: zlib.decompressobj(_GZIP_WBITS),
    ),
    ".bz2": _Codec(rb"BZh", lambda: bz2.BZ2Compressor(), lambda: bz2.BZ2Decompressor()),
    ".xz": _Codec(
        rb"\xfd7zXZ|\]\0\0", lambda: lzma.LZMACompressor(), lambda: lzma.LZMADecompressor()
    ),
    ".zst": _Codec(
        rb"\x28\xb5\x2f\xfd|[\x50-\x5f]\x2a\x4d\x18",  # pzstd starts with a skippable frame
        lambda: zstd.ZstdCompressor(options={zstd.CompressionParameter.checksum_flag: 1}),
        lambda: zstd.ZstdDecompressor(options={zstd.DecompressionParameter.window_log_max: 31}),
    ),
}


def is_path(source: Any) -> bool:
    return isinstance(source, str | os.PathLike)


def get_source_name(source: Any) -> str:
    name = os.fspath(source) if is_path(source) else str(getattr(source, "name", "the stream"))
    return "standard input" if name == "<stdin>" else name


@contextmanager
def open_output(path: PathLike) -> Iterator[Callable[[bytes], object]]:
    """Yield the write function of `atomic_write(path)`, compressing as the suffix specifies."""
    codec = _CODECS.get(Path(path).suffix.lower())
    with atomic_write(path) as file:
        if codec is None:
            yield file.write
        else:
            compressor = codec.make_compressor()
            yield lambda data: file.write(compressor.compress(data))
            file.write(compressor.flush())


@contextmanager
def open_input(source: Any, progress: Progress | None = None) -> Iterator[io.BufferedReader]:
    """Open a source for reading, decompressing as its magic number specifies.

    Parameters
    ----------
    source : path-like or binary file
        A file object is read from its current position, and is not closed.
    progress : callable, optional
        Called with the byte count of each read from `source`.
    """
    if not is_path(source) and not hasattr(source, "readinto"):
        raise TypeError(f"expected a path or a file open in binary mode, not {source!r:.80}")
    name = get_source_name(source)
    with Path(source).open("rb") if is_path(source) else nullcontext(source) as file:
        if progress or not (isinstance(file, io.BufferedReader) and file.seekable()):
            file = io.BufferedReader(_RawReader(name, file, iter(()), progress))  # fills `peek`
        head = file.peek(8)
        suffix = next((key for key, codec in _CODECS.items() if re.match(codec.magic, head)), None)
        if suffix is None:
            if not head and Path(name).suffix.lower() in _CODECS:
                raise ValueError(f"{name}: cannot decompress: the file is truncated to 0 bytes")
            yield file
            return
        chunks = _decompress_streams(file, suffix, name)
        try:
            yield io.BufferedReader(_RawReader(name, io.BytesIO(), chunks))
        except ValueError:  # corrupt data can reach the parser before its checksum is verified
            sum(map(len, islice(chunks, _LOOKAHEAD_CHUNK_COUNT)))
            raise


class _RawReader(io.RawIOBase):
    """Reads `file`, and then each of `chunks`."""

    def __init__(
        self, name: str, file: Any, chunks: Iterator[bytes], progress: Progress | None = None
    ) -> None:
        self.name, self._file, self._chunks, self._progress = name, file, chunks, progress

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        while (count := self._file.readinto(buffer)) == 0 and (chunk := next(self._chunks, b"")):
            self._file = io.BytesIO(chunk)
        if count is None:  # would be mistaken for the end of the file
            raise ValueError(f"{self.name} is in non-blocking mode, and has no data available")
        if self._progress:
            self._progress(count)
        return count


def _decompress_streams(file: BinaryIO, suffix: str, name: str) -> Iterator[bytes]:
    """Yield non-empty chunks of all concatenated streams. Every byte must belong to the format."""
    data, stream_number = file.read(_CHUNK_BYTES), 0
    while data:
        stream_number += 1
        prefix = f"{name}: cannot decompress {suffix} stream {stream_number}"
        decompressor = _CODECS[suffix].make_decompressor()
        while not decompressor.eof:
            try:
                chunk = decompressor.decompress(data, _CHUNK_BYTES)
            except (OSError, zlib.error, lzma.LZMAError, zstd.ZstdError) as error:
                raise ValueError(f"{prefix}: corrupt data or trailing garbage ({error})") from None
            data = getattr(decompressor, "unconsumed_tail", b"")  # only zlib returns its input
            if chunk:
                yield chunk
            elif not (decompressor.eof or data or (data := file.read(_CHUNK_BYTES))):
                raise ValueError(f"{prefix}: it is truncated, or is trailing garbage")
        data, padding = decompressor.unused_data, 0
        while data := data or file.read(_CHUNK_BYTES):
            padding += len(data) - len(data := data.lstrip(b"\0"))
            if data:
                break
        # xz defines stream padding, and gzip(1) accepts null bytes at the end of a file.
        if padding and not {".xz": padding % 4 == 0, ".gz": not data}.get(suffix):
            raise ValueError(f"{prefix}: it is followed by {padding:,} invalid null byte(s)")
