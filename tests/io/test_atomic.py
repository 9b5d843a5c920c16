import errno
import os
import resource
import stat
import subprocess
import sys
import time

import pytest

from tailsgd.io.atomic import atomic_write, check_writable, remove_file


def test_a_file_is_replaced_only_at_the_end_and_keeps_its_permissions(tmp_path):
    path = tmp_path / "model"
    path.write_bytes(b"old")
    path.chmod(0o640)
    with atomic_write(path) as file:
        file.write(b"new")
        file.flush()
        assert path.read_bytes() == b"old"
    assert path.read_bytes() == b"new"
    assert stat.S_IMODE(path.stat().st_mode) == 0o640
    assert list(tmp_path.iterdir()) == [path]


def test_an_interrupt_leaves_the_earlier_file_and_nothing_else(tmp_path):
    path = tmp_path / "model"
    path.write_bytes(b"old")
    with pytest.raises(KeyboardInterrupt), atomic_write(path) as file:
        file.write(b"new")
        raise KeyboardInterrupt
    assert path.read_bytes() == b"old"
    assert list(tmp_path.iterdir()) == [path]


def test_a_failed_write_names_the_file_and_leaves_the_earlier_one(tmp_path):
    path = tmp_path / "model"
    path.write_bytes(b"old")
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (100, limits[1]))
    try:
        with pytest.raises(OSError) as raised, atomic_write(path) as file:
            file.write(bytes(1000))
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert raised.value.filename == str(path)
    assert path.read_bytes() == b"old"
    assert list(tmp_path.iterdir()) == [path]


@pytest.mark.parametrize("name", ["missing/model", ".", "directory/"])
def test_an_unwritable_path_fails_on_entry(tmp_path, name):
    path = f"{tmp_path}/{name}"
    with pytest.raises(OSError) as raised, atomic_write(path):
        pytest.fail("the block ran")
    assert raised.value.filename == path
    with pytest.raises(OSError):
        check_writable(path)


def test_checking_a_path_creates_nothing(tmp_path):
    check_writable(tmp_path / "model")
    assert not list(tmp_path.iterdir())


def test_a_link_keeps_pointing_at_its_file(tmp_path):
    (tmp_path / "latest").symlink_to("model")
    with atomic_write(tmp_path / "latest") as file:
        file.write(b"new")
    assert (tmp_path / "latest").is_symlink()
    assert (tmp_path / "model").read_bytes() == b"new"


def test_a_pipe_is_written_in_place(tmp_path):
    os.mkfifo(tmp_path / "pipe")
    reader = os.open(tmp_path / "pipe", os.O_RDONLY | os.O_NONBLOCK)
    with atomic_write(tmp_path / "pipe") as file:
        file.write(b"new")
    assert os.read(reader, 10) == b"new"
    os.close(reader)


def test_redirected_standard_output_is_appended_to(tmp_path):
    log = tmp_path / "log"
    log.write_bytes(b"first\n")
    script = (
        "from tailsgd.io.atomic import atomic_write\n"
        "with atomic_write('/dev/stdout') as file: file.write(b'second')"
    )
    with log.open("ab") as output:
        subprocess.run([sys.executable, "-c", script], stdout=output, check=True)
    assert log.read_bytes() == b"first\nsecond"


@pytest.fixture(params=["unnamed", "named"])
def temporary_file_mode(request, monkeypatch):
    """The named mode simulates a file system that rejects O_TMPFILE."""
    open_descriptor = os.open

    def reject_tmpfile(path, flags, *arguments, **options):
        if flags & os.O_TMPFILE == os.O_TMPFILE:
            raise OSError(errno.EOPNOTSUPP, "Operation not supported")
        return open_descriptor(path, flags, *arguments, **options)

    if request.param == "named":
        monkeypatch.setattr(os, "open", reject_tmpfile)
    return request.param


def write_bytes(path, content):
    with atomic_write(path) as file:
        file.write(content)


@pytest.mark.skipif(os.geteuid() != 0, reason="chown requires root")
def test_replacement_keeps_owner_group_and_mode(tmp_path, temporary_file_mode):
    path = tmp_path / "model"
    path.touch()
    os.chown(path, 1234, 1235)
    path.chmod(0o640)
    os.utime(path, (0, 0))
    write_bytes(path, b"")
    status = path.stat()
    assert (status.st_uid, status.st_gid, stat.S_IMODE(status.st_mode)) == (1234, 1235, 0o640)
    assert status.st_mtime > 0
    assert list(tmp_path.iterdir()) == [path]


@pytest.mark.skipif(os.geteuid() != 0, reason="chown requires root")
def test_a_different_group_gains_no_permissions(tmp_path, monkeypatch):
    def deny_chown(*_):
        raise PermissionError(errno.EPERM, "Operation not permitted")

    path = tmp_path / "model"
    path.touch()
    path.chmod(0o664)
    os.chown(path, -1, 1235)
    monkeypatch.setattr(os, "chown", deny_chown)
    write_bytes(path, b"new")
    assert stat.S_IMODE(path.stat().st_mode) == 0o644


def test_a_new_file_has_the_default_mode(tmp_path, temporary_file_mode):
    (tmp_path / "expected").touch()
    write_bytes(tmp_path / "model", b"new")
    assert (tmp_path / "model").stat().st_mode == (tmp_path / "expected").stat().st_mode


def test_the_file_is_synced_before_the_rename_and_the_directory_after(
    tmp_path, monkeypatch, temporary_file_mode
):
    path, calls = tmp_path / "model", []
    monkeypatch.setattr(os, "fsync", lambda fd: calls.append((os.fstat(fd).st_ino, path.exists())))
    write_bytes(path, b"new")
    assert calls == [(path.stat().st_ino, False), (tmp_path.stat().st_ino, True)]


def test_an_error_names_the_path_and_leaves_no_file(tmp_path, temporary_file_mode):
    with pytest.raises(FileNotFoundError) as raised:
        write_bytes(tmp_path / "missing" / "model", b"new")
    assert raised.value.filename == str(tmp_path / "missing" / "model")
    with pytest.raises(TypeError):
        write_bytes(tmp_path / "model", "text")
    assert not list(tmp_path.iterdir())


def kill_during_write(path, setup=""):
    script = (
        f"import os, sys\n{setup}\nfrom tailsgd.io.atomic import atomic_write\n"
        "with atomic_write(sys.argv[1]) as file: file.write(bytes(10**6)); os.kill(os.getpid(), 9)"
    )
    assert subprocess.run([sys.executable, "-c", script, path]).returncode == -9


def test_a_kill_leaves_no_temporary_file(tmp_path):
    try:
        os.close(os.open(tmp_path, os.O_WRONLY | os.O_TMPFILE))
    except OSError:
        pytest.skip("the file system has no O_TMPFILE")
    (tmp_path / "model").write_bytes(b"old")
    kill_during_write(tmp_path / "model")
    assert [path.read_bytes() for path in tmp_path.iterdir()] == [b"old"]


def test_a_later_write_removes_only_the_files_of_dead_writers(tmp_path, monkeypatch):
    monkeypatch.delattr(os, "O_TMPFILE")
    kill_during_write(tmp_path / "killed", "del os.O_TMPFILE")
    (stale_path,) = tmp_path.iterdir()
    (tmp_path / "download.part").touch()
    with atomic_write(tmp_path / "active") as file:
        assert stale_path.exists()
        later = time.time() + 3600
        monkeypatch.setattr(time, "time", lambda: later)
        write_bytes(tmp_path / "model", b"new")
        file.write(b"active")
    assert {path.name for path in tmp_path.iterdir()} == {"active", "model", "download.part"}


def test_a_link_to_a_descriptor_appends(tmp_path):
    (tmp_path / "log").write_bytes(b"first ")
    with (tmp_path / "log").open("ab") as log:
        (tmp_path / "link").symlink_to(f"/dev/fd/{log.fileno()}")
        write_bytes(tmp_path / "link", b"second")
    assert (tmp_path / "log").read_bytes() == b"first second"


def test_a_read_only_descriptor_is_not_writable(tmp_path):
    (tmp_path / "log").touch()
    with (tmp_path / "log").open("rb") as log, pytest.raises(OSError, match="/dev/fd/"):
        check_writable(f"/dev/fd/{log.fileno()}")


def test_remove_file_removes_only_the_regular_target(tmp_path):
    (tmp_path / "link").symlink_to("target")
    write_bytes(tmp_path / "link", b"new")
    os.mkfifo(tmp_path / "pipe")
    for name in "link", "pipe", "missing":
        remove_file(tmp_path / name)
    assert {path.name for path in tmp_path.iterdir()} == {"link", "pipe"}
