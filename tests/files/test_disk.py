"""Writes that fail half-way. Only the failing system call is made up."""

import errno
import os
import subprocess
import sys

import pytest

from agentls.workspace.files import disk
from agentls.workspace.files.disk import Stale, Write, commit
from agentls_protocol.errors import AgentlsError


@pytest.fixture
def writes(tmp_path):
    for name in ("plain", "doomed", "linked"):
        (tmp_path / name).write_bytes(b"old")
    (tmp_path / "twin").hardlink_to(tmp_path / "linked")
    return [
        Write(tmp_path / "plain", b"old", b"new text"),
        Write(tmp_path / "deep/er/made", None, b"new text"),
        Write(tmp_path / "doomed", b"old", None),
        Write(tmp_path / "linked", b"old", b"new text"),
    ]


def contents(folder):
    return {str(path.relative_to(folder)): path.is_file() and path.read_bytes() for path in folder.rglob("*")}


def fail_on(monkeypatch, function, calls):
    real, count = getattr(os, function), iter(range(1000))

    def failing(*args):
        if not os.path.isdir(args[0]) and next(count) in calls:
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
        return real(*args)

    monkeypatch.setattr(os, function, failing)


@pytest.mark.parametrize(
    ("function", "call"), [*(("fsync", n) for n in range(4)), ("replace", 0), ("replace", 1), ("rename", 0)]
)
def test_a_full_disk_at_any_point_changes_nothing(tmp_path, writes, monkeypatch, function, call):
    before = contents(tmp_path)
    fail_on(monkeypatch, function, [call])
    with pytest.raises(AgentlsError, match=r"No space left on device\.$") as caught:
        commit(writes)
    assert caught.value.type == "file.unwritable"
    assert contents(tmp_path) == before


def test_a_file_that_cannot_be_put_back_keeps_a_copy_that_the_error_names(tmp_path, writes, monkeypatch):
    fail_on(monkeypatch, "fsync", [1, 2])
    with pytest.raises(AgentlsError, match="may be damaged") as caught:
        commit(writes[3:])
    [copy] = tmp_path.glob(".linked.agentls-old-*")
    assert str(copy) in caught.value.message and copy.read_bytes() == b"old"


@pytest.mark.parametrize(
    ("found", "is_completed"),
    [
        (b"o" * 512 + b"n" * 512, True),
        (b"n" * 512 + b"o" * 512 + bytes(512), True),
        (b"o" * 512 + b"mine" * 128, False),
    ],
    ids=["a later sector", "the new length", "the user's"],
)
def test_recovery_completes_a_write_in_place_that_a_power_cut_tore(tmp_path, found, is_completed):
    write = Write(tmp_path / "linked", b"o" * 1024, b"n" * 1536)
    write.path.write_bytes(found)
    (tmp_path / ".linked.agentls-old-01234567").write_bytes(write.before)

    assert disk.recover(write) == write.path.read_bytes() == (write.after if is_completed else found)


@pytest.mark.parametrize("name", ["plain", "linked"])
def test_a_crash_in_the_middle_of_a_write_leaves_the_old_bytes(tmp_path, writes, name):
    # Past the limit on file size, the kernel kills the process inside write().
    crash = f"""
import pathlib, resource, signal
from agentls.workspace.files.disk import Write, commit
signal.signal(signal.SIGXFSZ, signal.SIG_DFL)
resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
resource.setrlimit(resource.RLIMIT_FSIZE, (100, 100))
commit([Write(pathlib.Path({str(tmp_path / name)!r}), b"old", b"x" * 1000)])
"""
    assert subprocess.run([sys.executable, "-B", "-c", crash], check=False).returncode < 0
    [kept] = [tmp_path / "plain"] if name == "plain" else tmp_path.glob(".linked.agentls-old-*")
    assert kept.read_bytes() == b"old"


def test_a_file_that_changed_at_the_last_moment_is_not_overwritten(tmp_path, writes):
    (tmp_path / "linked").write_bytes(b"theirs")
    before = contents(tmp_path)
    with pytest.raises(Stale):
        commit(writes)
    assert contents(tmp_path) == before


def test_a_read_only_file_is_not_replaced(tmp_path, writes):
    (tmp_path / "plain").chmod(0o444)
    with pytest.raises(AgentlsError, match="read-only"):
        commit(writes)
    assert disk.read_blocking(tmp_path / "plain") == b"old"


def test_a_folder_that_became_a_symlink_after_consent_is_not_written_through(tmp_path):
    (tmp_path / "outside").mkdir()
    (tmp_path / "allowed").symlink_to("outside")
    with pytest.raises(AgentlsError, match="symlink"):
        commit([Write(tmp_path / "allowed/a", None, b"x")])
    assert not any((tmp_path / "outside").iterdir())


def test_a_file_that_took_no_byte_is_not_called_damaged(tmp_path, writes, monkeypatch):
    def full(path, data):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    monkeypatch.setattr(disk, "_overwrite", full)
    before = contents(tmp_path)
    with pytest.raises(AgentlsError, match=r"No space left on device\.$") as caught:
        commit(writes[3:])
    assert caught.value.type == "file.unwritable"
    assert contents(tmp_path) == before
