"""Atomic and durable file replacement."""

import errno
import fcntl
import functools
import io
import os
import shutil
import stat
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO, NoReturn

type PathLike = str | os.PathLike[str]

_MAX_SYMLINK_DEPTH = 40  # as in Linux
_STALE_SECONDS = 60  # protects an active writer whose lock this host cannot see


@contextmanager
def atomic_write(path: PathLike) -> Iterator[BinaryIO]:
    """Open a binary file that replaces `path` when the block exits without an exception.

    Parameters
    ----------
    path : path-like
        An unwritable path raises on entry. Symbolic links are followed, and a replaced file keeps
        its owner, group and permissions. Pipes, devices and descriptors are written in place.
    """
    with _attribute_errors(path):
        if (descriptor := find_descriptor(path)) is not None or _is_special_file(path):
            destination = path if descriptor is None else descriptor
            with io.BufferedWriter(_SequentialFile(destination, "w", descriptor is None)) as file:
                yield file
                _sync_file(file)
            return
        with _open_temporary_file(path) as (file, source, temporary, target):
            yield file
            _sync_file(file)
            if source != temporary:
                os.link(source, temporary, follow_symlinks=True)
            temporary.replace(target)
        _sync_directory(target.parent)


def check_writable(path: PathLike) -> None:
    """Raise the OSError that opening `path` with `atomic_write` would, before long work starts."""
    with _attribute_errors(path):
        if (descriptor := find_descriptor(path)) is not None:
            os.write(descriptor, b"")
        elif not _is_special_file(path):
            with _open_temporary_file(path):
                pass


def remove_file(path: PathLike) -> None:
    """Remove the regular file that `atomic_write(path)` wrote, if any. A symbolic link is kept."""
    if find_descriptor(path) is None and (target := Path(path).resolve()).is_file():
        target.unlink(missing_ok=True)


def find_descriptor(path: PathLike) -> int | None:
    """Return the descriptor that `path` names, if any. Reopening it would truncate its file."""
    link = Path(path)
    for _ in range(_MAX_SYMLINK_DEPTH):
        if link.name.isdecimal() and link.parent.resolve() == Path("/dev/fd").resolve():
            return int(link.name)
        if not link.is_symlink():
            break
        link = link.parent / link.readlink()
    return {"/dev/stdout": 1, "/dev/stderr": 2}.get(os.fspath(path))


class _SequentialFile(io.FileIO):
    """Has no position, so zipfile streams: with O_APPEND, a write after a seek would append."""

    def seekable(self) -> bool:
        return False

    def tell(self) -> NoReturn:
        raise io.UnsupportedOperation("tell")


@contextmanager
def _attribute_errors(path: PathLike) -> Iterator[None]:
    """Name `path` in errors that have no file name."""
    try:
        yield
    except OSError as error:
        if error.errno and error.filename is None:
            error.filename = os.fspath(path)
        raise


def _is_special_file(path: PathLike) -> bool:
    return Path(path).exists() and not Path(path).is_file() and not Path(path).is_dir()


def _sync_file(file: BinaryIO) -> None:
    file.flush()
    if stat.S_ISREG(os.fstat(file.fileno()).st_mode):
        os.fsync(file.fileno())


def _sync_directory(directory: Path) -> None:
    try:
        descriptor = os.open(directory, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)
    except OSError as error:  # the directory may be write-only, or not support fsync
        if error.errno not in (errno.EACCES, errno.EINVAL, errno.ENOTSUP):
            raise


@contextmanager
def _open_temporary_file(path: PathLike) -> Iterator[tuple[BinaryIO, Path, Path, Path]]:
    """Yield a new file, its current path, its name before the rename, and the resolved `path`."""
    target = Path(path).resolve()
    if target.is_dir() or os.fspath(path).endswith(os.sep):
        raise OSError(errno.EISDIR, os.strerror(errno.EISDIR))
    if (exists := target.exists()) and not os.access(target, os.W_OK):
        raise OSError(errno.EACCES, os.strerror(errno.EACCES))
    _remove_stale_files(target.parent, time.time() // _STALE_SECONDS)
    source = temporary = target.with_name(f".tailsgd-{os.urandom(8).hex()}.part")
    mode, descriptor = 0o600 if exists else 0o666, None
    try:
        if hasattr(os, "O_TMPFILE") and Path("/proc/self/fd").is_dir():
            with suppress(OSError):  # the kernel frees an unnamed file even after SIGKILL
                descriptor = os.open(target.parent, os.O_WRONLY | os.O_TMPFILE, mode)
                source = Path(f"/proc/self/fd/{descriptor}")
        if descriptor is None:
            descriptor = os.open(temporary, os.O_WRONLY | os.O_CREAT | os.O_EXCL, mode)
        with os.fdopen(descriptor, "wb") as file:
            with suppress(OSError):  # a file system may have no locks
                fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
            if exists:
                _copy_metadata(target, source)
            yield file, source, temporary, target
    except OSError as error:
        if error.filename is not None and str(error.filename) in (str(source), str(temporary)):
            raise OSError(error.errno, error.strerror) from None
        raise
    finally:
        with suppress(OSError):
            temporary.unlink()


def _copy_metadata(original: Path, copy: Path) -> None:
    status = original.stat()
    shutil.copystat(original, copy)  # the mode, and extended attributes such as ACLs
    copy.touch()
    for owner in (-1, status.st_gid), (status.st_uid, -1):
        with suppress(OSError):  # only root may set any owner or group
            os.chown(copy, *owner)
    if copy.stat().st_gid != status.st_gid:  # a different group gets the permissions of others
        copy.chmod(status.st_mode & 0o707 | (status.st_mode & 0o007) << 3)


@functools.lru_cache
def _remove_stale_files(directory: Path, interval_index: float) -> None:
    """Remove the temporary files of killed writers. The cache allows one scan per interval."""
    for path in directory.glob(f".tailsgd-{'[0-9a-f]' * 16}.part"):
        with suppress(OSError):
            status = path.lstat()
            if stat.S_ISREG(status.st_mode) and time.time() - status.st_mtime > _STALE_SECONDS:
                with path.open("rb") as file:
                    fcntl.flock(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
                    path.unlink()
